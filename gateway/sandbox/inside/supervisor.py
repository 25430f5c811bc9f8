"""A sandbox's first process. It confines the kernel, watches what the code uses, and speaks to the gateway.

The code cannot signal, trace or slow the first process of its namespace, and dies with it.
Each message, in either direction, is a line of JSON and then the bytes of the files that it lists.
"""

import contextlib
import ctypes
import json
import os
import resource
import select
import signal
import stat
import struct
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NoReturn

from . import figures, kernel

DATA = Path("/mnt/data")
NOBODY = 65534
CHUNK = 2**16
MAX_OUTPUT = 2**16  # bytes of one call's output that are kept: its start and its end
MAX_FILES = 10_000  # in the whole sandbox; an empty one takes no disk, but the host's memory
MAX_FILES_OUT = 32  # from one call
MAX_OPEN_FILES = 256
SOCKET_BYTES = 2**19  # that each end of a socket pair can leave in the kernel, where no process shows it
WATCH_EVERY = 0.05  # seconds
PR_SET_PDEATHSIG, PR_SET_DUMPABLE, PR_SET_SECCOMP, SECCOMP_MODE_FILTER = 1, 4, 22, 2


class Output:
    """What a call prints, less its middle if it is long."""

    def __init__(self) -> None:
        self._kept, self._omitted = bytearray(), 0

    def add(self, data: bytes) -> None:
        self._kept += data
        if (excess := len(self._kept) - MAX_OUTPUT) > 0:
            del self._kept[MAX_OUTPUT // 2 : MAX_OUTPUT // 2 + excess]
            self._omitted += excess

    def __str__(self) -> str:
        gap = f"\n[{self._omitted} bytes omitted]\n".encode() if self._omitted else b""
        return (self._kept[: MAX_OUTPUT // 2] + gap + self._kept[MAX_OUTPUT // 2 :]).decode(errors="replace")


class Supervisor:
    """Answers the gateway's messages. Between calls, all other processes are stopped."""

    def __init__(self, bounds: dict[str, Any]) -> None:
        self._bounds = bounds
        self._known: dict[Path, tuple[int, int]] = {}  # the files that the gateway has, as they then were
        self._watch_at = 0.0
        (calls, self._calls), (self._done, done), (self._output, output) = os.pipe(), os.pipe(), os.pipe()
        self._kernel = os.fork()
        if not self._kernel:
            try:
                os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
                os.dup2(output, 1)
                os.dup2(output, 2)
                for descriptor in (self._calls, self._done, self._output, output):
                    os.close(descriptor)
                _confine(bounds)
                kernel.serve(calls, done)
            finally:
                os._exit(1)
        os.set_blocking(self._calls, False)

    def serve(self) -> None:
        while True:
            while not select.select([0], [], [], 10 * WATCH_EVERY)[0]:
                _signal_all(signal.SIGSTOP)
                self._watch()
            if not (line := sys.stdin.buffer.readline()):
                return
            message = json.loads(line)
            if "code" in message:
                self._send_results(self._run(message["code"]))
            else:
                self._receive(DATA / message["name"], message["size"])

    def _receive(self, path: Path, size: int) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                _copy(sys.stdin.buffer, file, size)
        except OSError as error:
            _end(f"{path} could not be written: {error.strerror}")
        self._known[path] = _version(path.stat())
        _send({})

    def _run(self, code: str) -> str:
        unsent, output = json.dumps(code).encode() + b"\n", Output()
        _signal_all(signal.SIGCONT)
        while True:
            readable, writable, _ = select.select(
                [0, self._output, self._done], [self._calls] if unsent else [], [], WATCH_EVERY
            )
            if 0 in readable:
                _end("the gateway has gone")
            if writable:
                unsent = unsent[os.write(self._calls, unsent[:CHUNK]) :]
            if self._output in readable:
                output.add(os.read(self._output, CHUNK))
            if self._done in readable:
                os.read(self._done, CHUNK)
                break
            if time.monotonic() >= self._watch_at:
                self._watch()
        _signal_all(signal.SIGSTOP)
        self._watch()
        while select.select([self._output], [], [], 0)[0]:
            output.add(os.read(self._output, CHUNK))
        return str(output)

    def _watch(self) -> None:
        """Enforces the bounds that Linux has no limit for, short of a control group."""
        self._watch_at = time.monotonic() + WATCH_EVERY
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == self._kernel:
                _end(f"Python exited with status {os.waitstatus_to_exitcode(ended[1])}")
        sockets = int(
            Path("/proc/net/sockstat").read_bytes().split()[2]
        )  # "sockets: used N", in this sandbox
        if sum(map(_memory, Path("/proc").glob("[0-9]*"))) + sockets * SOCKET_BYTES > self._bounds["memory"]:
            _end(f"the code used more than {self._bounds['memory'] >> 20} MiB of memory")
        disk = os.statvfs("/")
        if disk.f_files - disk.f_ffree > MAX_FILES:
            _end(f"the code made more than {MAX_FILES} files")

    def _send_results(self, output: str) -> None:
        """With the files that are new or changed. A sparse or linked file counts at its full size."""
        listed: list[dict[str, Any]] = []
        sources: list[IO[bytes]] = []
        room, omitted = self._bounds["disk"], 0
        for path, status in (*_files_in(figures.FOLDER), *_files_in(DATA)):
            if self._known.get(path) == _version(status):
                continue
            self._known[path] = _version(status)
            if len(listed) == MAX_FILES_OUT or status.st_size > room or not os.access(path, os.R_OK):
                omitted += 1
                continue
            room -= status.st_size
            is_picture = path.parent == figures.FOLDER
            name = path.name if is_picture else str(path.relative_to(DATA))
            listed.append({"name": name, "size": status.st_size, "is_picture": is_picture})
            sources.append(path.open("rb"))
        _send({"output": output, "files": listed, "omitted": omitted})
        for entry, source in zip(listed, sources, strict=True):
            with source:
                _copy(source, sys.stdout.buffer, entry["size"])
        sys.stdout.buffer.flush()


def _confine(bounds: dict[str, Any]) -> None:
    """Binds the kernel, and all that it starts."""
    _prctl(PR_SET_DUMPABLE, 1)
    Path("/proc/self/oom_score_adj").write_text("1000")  # a host that is short of memory ends this first
    os.chdir(DATA)
    os.sched_setaffinity(0, [bounds["core"]])
    os.nice(5)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for limit, most in (
        (resource.RLIMIT_DATA, bounds["memory"]),  # so that one large array is a MemoryError, and no more
        (resource.RLIMIT_NPROC, bounds["processes"] + 1),  # this process counts too
        (resource.RLIMIT_FSIZE, bounds["disk"]),
        (resource.RLIMIT_NOFILE, MAX_OPEN_FILES),
        (resource.RLIMIT_SIGPENDING, 256),
        (resource.RLIMIT_CORE, 1),  # unlike 0, this also keeps a dump from the host's crash handler
    ):
        hard = resource.getrlimit(limit)[1]
        resource.setrlimit(limit, (most, most) if hard == resource.RLIM_INFINITY else (min(most, hard),) * 2)
    rules = bytes.fromhex(bounds["filter"])
    buffer = ctypes.create_string_buffer(rules)
    program = ctypes.create_string_buffer(struct.pack("HP", len(rules) // 8, ctypes.addressof(buffer)))
    _prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, ctypes.addressof(program))


def _prctl(option: int, first: int, second: int = 0) -> None:
    if ctypes.CDLL(None, use_errno=True).prctl(option, *map(ctypes.c_ulong, (first, second, 0, 0))):
        raise OSError(ctypes.get_errno(), f"prctl {option} failed")


def _memory(process: Path) -> int:
    """Bytes. It asks the threads, since a process whose first thread has ended reports nothing."""
    with contextlib.suppress(OSError):  # it has just ended
        for thread in (process / "task").iterdir():
            with contextlib.suppress(OSError):
                lines = (thread / "status").read_bytes().split(b"\n")
                sizes = [each for each in lines if each.startswith((b"RssAnon:", b"VmSwap:", b"VmPTE:"))]
                if sizes:
                    return 1024 * sum(int(each.split()[1]) for each in sizes)
    return 0


def _files_in(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Regular files, but for hidden ones and those whose names are not text."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            with contextlib.suppress(OSError):
                if str(path).isprintable() and stat.S_ISREG((status := path.lstat()).st_mode):
                    yield path, status


def _version(status: os.stat_result) -> tuple[int, int]:
    return status.st_ctime_ns, status.st_size


def _copy(source: IO[bytes], target: IO[bytes], size: int) -> None:
    while size:
        if not (data := source.read(min(size, CHUNK))):
            sys.exit(1)
        size -= target.write(data)


def _signal_all(number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(-1, number)  # within the sandbox's namespace, and not this process


def _send(message: dict[str, Any]) -> None:
    sys.stdout.buffer.write(json.dumps(message).encode() + b"\n")
    sys.stdout.buffer.flush()


def _end(reason: str) -> NoReturn:
    _send({"ended": reason})
    os._exit(1)


def main() -> None:
    if os.getpid() != 1:
        sys.exit("this runs only as the first process of a sandbox")
    # uvloop passes on every inheritable descriptor, such as the gateway's listener, and copies of its pipes.
    os.closerange(3, 1 + max(int(each.name) for each in Path("/proc/self/fd").iterdir()))
    if os.getuid() == 0:  # Linux holds root to no limit on processes
        os.setgroups([])
        os.setresgid(NOBODY, NOBODY, NOBODY)
        os.setresuid(NOBODY, NOBODY, NOBODY)
    _prctl(PR_SET_PDEATHSIG, signal.SIGKILL)  # a change of user clears it
    _prctl(PR_SET_DUMPABLE, 0)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a first process gets only the signals that it handles
    supervisor = Supervisor(json.loads(sys.stdin.buffer.readline()))
    _send({})
    supervisor.serve()
