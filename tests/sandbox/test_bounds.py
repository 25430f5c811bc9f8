"""What sandboxed code can reach and use. Each test asks for a fixed amount, a little over its bound."""

import asyncio
import io
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import uuid
from functools import partial
from pathlib import Path

import psutil
import pytest
import uvloop

from support.code import needs_bubblewrap
from support.gateway import eventually
from tollway.gateway.caller import Caller
from tollway.gateway.config import parse_config
from tollway.gateway.sandbox import bubblewrap
from tollway.gateway.sandbox.sandbox import SandboxEnded
from tollway.gateway.sandbox.sandboxes import Sandboxes, checked_recipe

pytestmark = needs_bubblewrap
SYSTEM_PYTHON = "/usr/bin/python3"
BOUNDS = {"sandbox": "bubblewrap", "memory_mb": 128, "disk_mb": 8, "max_processes": 6, "max_concurrency": 4}


class Host:
    """A worker's sandboxes, driven from a test."""

    def __init__(self, wait, python, private=()):
        config = parse_config({"tools": {"code_interpreter": BOUNDS | {"python": python}}}, "test")
        self.wait, self.python = wait, python
        self.sandboxes = Sandboxes(wait(checked_recipe(config, private)))

    def open(self, team=1, name=None, seconds=0):
        async def opened():
            return await self.sandboxes.open((team, name or uuid.uuid4().hex), Caller(), seconds)

        return self.wait(opened())

    def call(self, sandbox, code):
        async def called():
            files = {}
            async with sandbox.run(code) as reply:
                for file in reply.files:
                    await sandbox.take(file, content := io.BytesIO())
                    files[file.name] = content.getvalue()
            return reply, files

        return self.wait(called())

    def run(self, code, sandbox=None):
        return self.call(sandbox or self.open(), code)[0].output.strip()

    def do(self, method, *arguments):
        async def done():
            method(*arguments)

        self.wait(done())

    def close(self):
        self.wait(self.sandboxes.__aexit__())


@pytest.fixture
def folder():
    """One that any user can read, so that only the sandbox keeps the code out."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.fixture(params=["as this user", "unprivileged"])
def host(request, monkeypatch, folder):
    """Under root, each test runs again with bubblewrap started as another user."""
    python = sys.executable
    if request.param == "unprivileged":
        if os.getuid() or not Path(SYSTEM_PYTHON).exists():
            pytest.skip("only root can start a sandbox as another user, on the system's Python")
        python = SYSTEM_PYTHON
        shutil.copytree(Path(bubblewrap.__file__).with_name("inside"), folder / "inside")
        monkeypatch.setattr(bubblewrap, "__file__", str(folder / "bubblewrap.py"))
        monkeypatch.setattr(os, "getuid", lambda: 4321)
        spawn = partial(asyncio.create_subprocess_exec, user=4321, group=4321, extra_groups=[])
        monkeypatch.setattr(asyncio, "create_subprocess_exec", spawn)
    monkeypatch.setenv("MARKER_SECRET", "marker-value")
    # The gateway runs on uvloop, which cannot start a process as another user.
    with asyncio.Runner(loop_factory=uvloop.new_event_loop if python == sys.executable else None) as runner:
        yield (host := Host(runner.run, python))
        host.close()


def sleeper():
    """A command by which a test finds its own process."""
    return ["sleep", f"30.{uuid.uuid4().int % 10**9}"]


def running(command):
    found = psutil.process_iter(["cmdline"])
    return [each for each in found if each.info["cmdline"] == command]


def test_state_lasts_through_errors_and_files_go_in_and_out(host):
    sandbox = host.open()
    host.wait(sandbox.put("in.bin", io.BytesIO(b"\0\xff" * 300_000), 600_000))
    assert host.run("data = open('in.bin', 'rb').read(); len(data)", sandbox) == "600000"
    assert host.run("x = 1\n1 / 0", sandbox).startswith(
        'Traceback (most recent call last):\n  File "<call 2>"'
    )
    assert host.run("display(x, 'a')", sandbox) == "1\n'a'"
    assert "SyntaxError" in host.run("def", sandbox)
    assert "EOFError" in host.run("input()", sandbox)
    assert host.run("import sys; sys.stdout.close(); sys.exit()", sandbox) == ""
    reply, files = host.call(sandbox, "import os; os.mkdir('a'); open('a/é.bin', 'wb').write(data[x:])")
    assert (reply.output, files) == ("599999\n", {"a/é.bin": (b"\0\xff" * 300_000)[1:]})
    assert host.call(sandbox, "None")[1] == {}


def test_ordinary_ways_to_work_in_parallel_still_work(host):
    code = """
import asyncio, multiprocessing, subprocess, sys
def double(x): return 2 * x
with multiprocessing.get_context("fork").Pool(1) as pool: print(pool.map(double, [1, 2]))
print(asyncio.run(asyncio.sleep(0, "awaited")))
_ = subprocess.run([sys.executable, "-c", "print('child')"])
"""
    assert host.run(code).split("\n") == ["[2, 4]", "awaited", "child"]


def test_the_code_has_no_network(host):
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.socket(socket.AF_UNIX) as local:
        local.bind(name := f"\0marker-{uuid.uuid4().hex}")
        local.listen()
        sandbox = host.open()
        assert "Error" in host.run(
            f"import socket; socket.create_connection({listener.getsockname()}, 5)", sandbox
        )
        assert "Error" in host.run(f"socket.socket(socket.AF_UNIX).connect({name!r})", sandbox)
        for each in (listener, local):
            each.setblocking(False)
            with pytest.raises(BlockingIOError):
                each.accept()
    assert host.run("import os; print(os.readlink('/proc/self/ns/net'))", sandbox) != str(
        Path("/proc/self/ns/net").readlink()
    )


def test_the_code_has_none_of_the_gateways_files_variables_or_processes(host, folder):
    (marker := folder / "marker.txt").write_text("marker-value")
    sandbox = host.open()
    for path in (marker, Path(bubblewrap.__file__)):
        assert "FileNotFoundError" in host.run(f"open({str(path)!r}).read()", sandbox)
    assert "marker" not in host.run(
        "import os; print(os.environ, open('/proc/self/environ').read())", sandbox
    )
    assert host.run("[each for each in os.listdir('/proc') if each.isdigit()]", sandbox) == "['1', '2']"
    assert host.run("os.getuid() != 0, os.statvfs(os.__file__).f_flag & os.ST_RDONLY", sandbox) == "(True, 1)"
    status = host.run("print(open('/proc/self/status').read())", sandbox)
    assert all(line in status for line in ("CapPrm:\t" + "0" * 16, "NoNewPrivs:\t1", "Seccomp:\t2"))
    reply, files = host.call(sandbox, f"os.symlink({str(marker)!r}, 'link.txt'); os.mkfifo('pipe')")
    assert (reply.output, files) == ("", {})


def test_the_code_inherits_no_descriptor_of_the_gateways(host, folder):
    with (folder / "marker").open("w") as marker:
        os.set_inheritable(marker.fileno(), True)
        listed = host.run("import glob, os; print(*map(os.path.realpath, glob.glob('/proc/self/fd/*')))")
    assert "pipe" in listed and "marker" not in listed and "socket" not in listed


def test_secrets_within_the_environment_are_covered(host, folder):
    subprocess.run([host.python, "-m", "venv", "--without-pip", folder / "env"], check=True)
    markers = [folder / "env" / name for name in ("lib/key", "lib/data/ledger", ".env", "bin/activate")]
    for marker in (*markers, folder / "env/lib/open"):
        marker.parent.mkdir(exist_ok=True)
        marker.write_text("marker-value")
    other = Host(host.wait, str(folder / "env"), [markers[0], markers[1].parent])
    sandbox = other.open()
    read = [
        other.run(f"print(open({str(each)!r}).read())", sandbox)
        for each in (*markers, folder / "env/lib/open")
    ]
    other.close()
    assert ["marker-value" in each for each in read] == [False, False, False, False, True]


def test_one_sandbox_has_nothing_of_another(host):
    first, second = host.open(team=1), host.open(team=2)
    paths = ["/mnt/data/marker", "/tmp/marker", "/dev/shm/marker"]
    assert host.run(f"secret = [open(each, 'w').write('x') for each in {paths}]", first) == ""
    assert (
        host.run(f"import os; any(map(os.path.exists, {paths})), 'secret' in dir()", second)
        == "(False, False)"
    )


def test_memory_is_bounded_in_one_process_and_in_all_together(host):
    sandbox = host.open()
    assert "MemoryError" in host.run("kept = 1; b'x' * 140 * 2**20", sandbox)
    assert "PermissionError" in host.run("import mmap; mmap.mmap(-1, 4096)", sandbox)
    assert "PermissionError" in host.run("import os; os.memfd_create('unseen')", sandbox)
    assert host.run("kept", sandbox) == "1"
    hold = "import time; held = b'x' * 50 * 2**20; time.sleep(30)"
    code = f"import subprocess as s, sys; [p.wait() for p in [s.Popen([sys.executable, '-c', {hold!r}]) for _ in range(3)]]"
    with pytest.raises(SandboxEnded, match="more than 128 MiB of memory"):
        host.run(code, sandbox)


def test_the_buffers_of_sockets_count_as_memory(host):
    pairs = "import os, socket, time; child = os.fork(); held = [socket.socketpair() for _ in range(70)]"
    with pytest.raises(SandboxEnded, match="more than 128 MiB of memory"):
        host.run(f"{pairs}; time.sleep(30)")


def test_processes_are_bounded_for_each_sandbox_and_end_with_it(host):
    command = sleeper()
    code = f"""
import subprocess
started = []
try:
    for _ in range(8): started.append(subprocess.Popen({command}, start_new_session=True))
except BlockingIOError: print(len(started))
"""
    assert [host.run(code, host.open(team)) for team in (1, 2)] == ["5", "5"]
    eventually(lambda: [each.status() for each in running(command)] == [psutil.STATUS_STOPPED] * 10)
    host.close()
    eventually(lambda: not running(command))


def test_the_code_has_one_core_and_cannot_raise_its_limits(host):
    sandbox = host.open()
    assert host.run("import os, resource; len(os.sched_getaffinity(0))", sandbox) == "1"
    assert "PermissionError" in host.run("os.sched_setaffinity(0, [0, 1])", sandbox)
    assert "ValueError" in host.run("resource.setrlimit(resource.RLIMIT_NPROC, (9, 9))", sandbox)


def test_disk_is_bounded_over_all_folders_in_bytes_and_in_files(host):
    sandbox = host.open()
    code = (
        "for folder in ('/tmp', '/dev/shm', '/mnt/data'): open(folder + '/f', 'wb').write(b'x' * 3 * 2**20)"
    )
    assert "No space left" in host.run(code, sandbox)
    assert "File too large" in host.run("open('sparse', 'wb').truncate(9 * 2**20)", sandbox)
    with pytest.raises(SandboxEnded, match="more than 10000 files"):
        host.run("for n in range(10_100): open(f'/tmp/{n}', 'w').close()", sandbox)


def test_output_is_bounded_in_text_and_in_files(host):
    sandbox = host.open()
    output = host.run("print('start' + 'x' * 200_000 + 'end')", sandbox)
    assert (
        (output[:5], output[-3:]) == ("start", "end") and "bytes omitted" in output and len(output) < 66_000
    )
    reply, files = host.call(sandbox, "for n in range(35): open(f'{n}.txt', 'w').close()")
    assert (len(files), reply.omitted) == (32, 3)
    reply, files = host.call(sandbox, "for n in range(3): open(f'{n}.sparse', 'w').truncate(3 * 2**20)")
    assert (len(files), reply.omitted) == (2, 1)


def test_an_interpreter_that_exits_ends_its_sandbox_and_frees_its_place(host):
    for _ in range(3):
        with pytest.raises(SandboxEnded, match="exited with status 3"):
            host.run("import os; os._exit(3)")


def test_a_team_takes_half_of_the_places_that_others_leave(host):
    first, _ = host.open(1, "run"), host.open(1)
    with pytest.raises(SandboxEnded, match="in use"):
        host.open(1)
    host.open(2), host.open(3)
    with pytest.raises(SandboxEnded, match="in use"):
        host.open(4)
    host.do(host.sandboxes.rest, (1, "run"), 600)
    assert not first.is_closed
    assert host.run("1 + 1", host.open(4)) == "2" and first.is_closed
