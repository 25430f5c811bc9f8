"""The engine's process: reads a line of settings, prints its address, and ends when its input does."""

import json
import os
import subprocess
import sys
from functools import reduce

# Loading holds the GIL, so no thread here could notice the gateway die. Until it ends, a process watches.
_WATCH = "import os, sys; sys.stdin.buffer.read(); os.kill(int(sys.argv[1]), 9)"


def main() -> None:
    line = sys.stdin.buffer.readline()
    if not line:
        return
    watch = [sys.executable, "-I", "-S", "-c", _WATCH, str(os.getpid())]
    watcher = subprocess.Popen(watch, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    report = os.dup(1)
    os.dup2(2, 1)

    import xllamacpp

    params = xllamacpp.CommonParams()
    settings = json.loads(line)
    params.lora_adapters = [
        xllamacpp.CommonAdapterLoraInfo(path, 1.0) for path in settings.pop("adapters", [])
    ]
    for name, value in settings.items():
        *path, field = name.split(".")
        setattr(reduce(getattr, path, params), field, value)
    server = xllamacpp.Server(params)

    # llama.cpp's errors quote requests and answers, so the log ends before the first request.
    silence = os.open(os.devnull, os.O_WRONLY)
    os.dup2(silence, 1)
    os.dup2(silence, 2)
    watcher.kill()
    watcher.wait()
    try:
        os.write(report, f"{server.listening_address}\n".encode())
        sys.stdin.buffer.read()
    finally:
        os._exit(0)  # an orderly shutdown would wait for running requests


if __name__ == "__main__":
    main()
