"""What a sandbox sees of the host, as bubblewrap's command line, and how its first process is started."""

import asyncio
import json
import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from ..errors import SetupError

DATA = "/mnt/data"
NOBODY = 65534
MAX_LINE = 2**21  # bytes of one message from a sandbox
_PROGRAMS = "/opt/tollway"
# Not all of /usr or /etc, where operators keep applications and their secrets.
_SYSTEM = (
    *(
        "/usr/bin",
        "/usr/lib",
        "/usr/lib64",
        "/bin",
        "/lib",
        "/lib64",
        "/etc/ld.so.cache",
        "/etc/alternatives",
    ),
    *("/usr/share/fonts", "/usr/share/fontconfig", "/etc/fonts", "/usr/share/zoneinfo"),
    *("/usr/share/matplotlib", "/etc/matplotlibrc"),  # where Debian's package keeps its data
)
_VARIABLES = {
    "HOME": "/tmp",
    "USER": "sandbox",
    "LANG": "C.UTF-8",
    "PYTHONPATH": _PROGRAMS,
    "PYTHONUTF8": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
    "MPLBACKEND": "module://tollway_sandbox.figures",
    # The code has one core, and threads count as processes.
    **dict.fromkeys(("PYTHON_CPU_COUNT", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
    "MALLOC_ARENA_MAX": "1",
}
_DESCRIBE = (
    "import json, sys; print(json.dumps([sys.version_info[:2], sys.executable, sys.prefix, sys.base_prefix]))"
)


def command(python: str, disk: int, private: Iterable[Path]) -> list[str]:
    """bubblewrap's command. The `private` paths stay unseen even within the environment. It blocks."""
    if not (bwrap := shutil.which("bwrap")):
        raise SetupError("bubblewrap is not installed: there is no bwrap on the PATH")
    executable, prefixes = _describe(python)
    program = executable.resolve()
    # Nor all of a prefix, which may be a project's folder, with variables in its `activate` script.
    shown = [*map(Path, _SYSTEM), program]
    shown += [prefix / name for prefix in prefixes for name in ("lib", "lib64", "pyvenv.cfg")]
    shown = [path for path in dict.fromkeys(shown) if path.exists()]
    shown = [path for path in shown if not any(other in path.parents for other in shown)]

    words = [bwrap, "--unshare-user", "--unshare-all", "--hostname", "sandbox", "--cap-drop", "ALL"]
    words += ["--as-pid-1", "--die-with-parent", "--new-session"]
    # One file system holds all that can be written, so one size bounds it.
    words += ["--size", str(disk), "--tmpfs", "/", "--proc", "/proc", "--chdir", "/"]
    for folder in ("/tmp", "/dev/shm", DATA):
        words += ["--perms", "0777", "--dir", folder]
    for device in ("null", "random", "urandom"):
        words += ["--dev-bind", f"/dev/{device}", f"/dev/{device}"]
    for name, target in (("fd", ""), ("stdin", "/0"), ("stdout", "/1"), ("stderr", "/2")):
        words += ["--symlink", f"/proc/self/fd{target}", f"/dev/{name}"]
    folders = {parent for path in (*shown, executable) for parent in path.parents}
    for parent in sorted(folders):  # bubblewrap would make some of them for their owner alone
        words += ["--dir", str(parent)]
    for path in shown:
        words += ["--ro-bind", str(path), str(path)]
    if not any(executable.is_relative_to(path) for path in shown):
        words += ["--symlink", str(program), str(executable)]
    words += _covers(shown, private)
    words += ["--dir", _PROGRAMS, "--ro-bind", str(Path(__file__).with_name("inside"))]
    words += [f"{_PROGRAMS}/tollway_sandbox"]
    for name, value in {**_VARIABLES, "PATH": f"{executable.parent}:/usr/bin:/bin"}.items():
        words += ["--setenv", name, value]
    return [*words, str(executable), "-u", "-s", "-c", "from tollway_sandbox.supervisor import main; main()"]


def _describe(python: str) -> tuple[Path, list[Path]]:
    """The interpreter's path and its prefixes. `python` may also be its environment's folder."""
    path = Path(python).expanduser()
    found = shutil.which(path / "bin/python" if path.is_dir() else path)
    try:
        said = subprocess.check_output([found or path, "-I", "-c", _DESCRIBE], env={}, timeout=60)
        version, executable, *prefixes = json.loads(said)
    except (OSError, ValueError, subprocess.SubprocessError):
        raise SetupError(f"{python} is not a Python that can be run") from None
    if version < [3, 10]:
        raise SetupError(f"{python} is older than Python 3.10")
    return Path(executable), [each for prefix in map(Path, prefixes) for each in (prefix, prefix.resolve())]


def _covers(shown: list[Path], private: Iterable[Path]) -> Iterator[str]:
    hidden = {path.resolve() for path in private if path.exists()}
    for path in sorted(each for each in hidden if hidden.isdisjoint(each.parents)):
        for mount in (each for each in shown if path.is_relative_to(each.resolve())):
            inside = str(mount / path.relative_to(mount.resolve()))
            if path.is_dir():
                yield from ("--tmpfs", inside, "--remount-ro", inside)
            else:
                yield from ("--ro-bind", os.devnull, inside)


async def start(words: list[str]) -> asyncio.subprocess.Process:
    """Under root, the sandbox also gets the user `nobody`, which its first process then becomes.

    bubblewrap itself stays root, since the environment may be in a folder that only root can enter.
    """
    if os.getuid():
        return await _spawn(words)
    (info, info_end), (gate_end, gate) = os.pipe(), os.pipe()
    more = ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
    more += ["--info-fd", str(info_end), "--userns-block-fd", str(gate_end)]
    at = words.index("--as-pid-1")
    with os.fdopen(info, "rb") as told, os.fdopen(gate, "wb"):  # closing the gate lets bubblewrap go on
        try:
            process = await _spawn([*words[:at], *more, *words[at:]], info_end, gate_end)
        finally:
            os.close(info_end)
            os.close(gate_end)
        with suppress(ValueError, OSError):  # bubblewrap then fails, and says why
            child = json.loads(await asyncio.to_thread(told.read))["child-pid"]
            await asyncio.to_thread(_map_users, child)
    return process


def _map_users(pid: int) -> None:
    for name in ("uid_map", "gid_map"):
        Path(f"/proc/{pid}/{name}").write_text(f"0 0 1\n{NOBODY} {NOBODY} 1\n")


async def _spawn(words: list[str], *descriptors: int) -> asyncio.subprocess.Process:
    pipe = subprocess.PIPE
    return await asyncio.create_subprocess_exec(
        *words, stdin=pipe, stdout=pipe, stderr=pipe, env={}, pass_fds=descriptors, limit=MAX_LINE
    )
