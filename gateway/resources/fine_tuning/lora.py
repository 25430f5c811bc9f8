"""The trainer's process: reads a line of settings, prints a report a line, and ends when its input does."""

import json
import os
import shutil
import sys
import threading


def main() -> None:
    line = sys.stdin.buffer.readline()
    if not line:
        return
    settings = json.loads(line)
    reports = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def end_with_the_gateway() -> None:
        sys.stdin.buffer.read()
        shutil.rmtree(settings["folder"], ignore_errors=True)
        os._exit(0)

    def report(facts: dict[str, object]) -> None:
        print(json.dumps(facts), file=reports, flush=True)

    watcher = threading.Thread(target=end_with_the_gateway)
    watcher.start()
    try:
        from .learning import learn

        learn(settings, report)
    except Exception as error:
        # Only an error of set-up is quoted; any other may hold an example's text.
        detail = f": {str(error)[:300]}" if isinstance(error, ImportError | OSError) else ""
        report({"crashed": type(error).__name__ + detail})
    watcher.join()


if __name__ == "__main__":
    main()
