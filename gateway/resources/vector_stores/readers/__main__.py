"""Reads the file on standard input, whose name ends as the argument does, and prints the result as JSON."""

import json
import os
import sys

from .document import MAX_SECONDS, MAX_TEXT_BYTES, TOO_MUCH_TEXT, Unreadable
from .formats import read

MAX_MEMORY = 2 * 2**30


def _result(name: str) -> dict[str, str]:
    try:
        with open(0, "rb") as file:
            file.seek(0)
            document = read(file.read(), name)
        text = document.text.replace("\0", "").strip()
        if len(text.encode(errors="replace")) > MAX_TEXT_BYTES:
            raise Unreadable(TOO_MUCH_TEXT)
    except MemoryError:
        reason = f"the file takes more than {MAX_MEMORY} bytes of memory to read; split it"
        return {"reason": reason, "code": "invalid_file"}
    except Unreadable as unreadable:
        return {"reason": unreadable.reason, "code": unreadable.code}
    return {"text": text, "unread": document.unread}


if __name__ == "__main__":
    # LiteParse would start a thread for each core, and on a large machine their heaps alone fill the limit.
    os.environ["TOKIO_WORKER_THREADS"] = "1"
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))
        resource.setrlimit(resource.RLIMIT_CPU, (2 * MAX_SECONDS, 2 * MAX_SECONDS))  # should the gateway die
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sys.stdout.buffer.write(json.dumps(_result(sys.argv[1]), ensure_ascii=False).encode(errors="replace"))
