"""Real PostgreSQL and S3 servers from conda-forge, on loopback, with throw-away data."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
from obstore.exceptions import BaseError
from obstore.store import S3Store

from .gateway import eventually
from .installs import from_conda_forge
from .ports import free_ports
from .stores import BUCKET, CREDENTIALS


class PostgresServer:
    def __init__(self, *settings):
        self._folder = Path(tempfile.mkdtemp(prefix="tollway-postgres-"))
        self._user = cache = None
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root, and nobody else can read root's cache.
            self._user, cache = "nobody", Path("/var/cache/tollway-tests")
            shutil.chown(self._folder, self._user)
        self._programs = from_conda_forge("postgresql", "pgvector", cache=cache)
        [port] = free_ports(1)
        self.port, self.url = port, f"postgresql://tollway@127.0.0.1:{port}/postgres"
        settings = (f"port={port}", "listen_addresses=127.0.0.1", "unix_socket_directories=", *settings)
        self._options = " ".join(f"-c {setting}" for setting in settings)
        self._run(
            "initdb", "--username=tollway", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"
        )
        self.start()

    @property
    def pid(self):
        return int((self._folder / "data" / "postmaster.pid").read_text().split()[0])

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--log=log", f"--options={self._options}")

    def crash(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def close(self):
        self.crash()
        shutil.rmtree(self._folder)

    def _run(self, program, *arguments):
        command = [self._programs / program, "--pgdata=data", *arguments]
        environment = {"PATH": os.environ["PATH"], "TZ": "UTC"}
        result = subprocess.run(
            command, cwd=self._folder, user=self._user, env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr


@contextmanager
def s3_server():
    parts = ("master", "volume", "filer", "s3")
    ports = dict(
        zip(
            [f"{part}.{kind}" for part in parts for kind in ("port", "port.grpc")], free_ports(8), strict=True
        )
    )
    url = f"http://127.0.0.1:{ports['s3.port']}"

    bucket = S3Store(
        BUCKET,
        endpoint=url,
        client_options={"allow_http": True},
        retry_config={"max_retries": 0},
        config=CREDENTIALS,
    )

    def has_bucket():
        try:
            httpx.post(f"http://127.0.0.1:{ports['filer.port']}/buckets/{BUCKET}/")
            return bucket.put("ready", b"yes")
        except (httpx.TransportError, BaseError):
            time.sleep(0.2)

    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        command = [
            from_conda_forge("seaweedfs") / "weed",
            "server",
            "-s3",
            f"-dir={folder}",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
        ]
        command += [
            "-master.volumeSizeLimitMB=1024",
            "-master.telemetry=false",
            "-volume.max=50",
            "-s3.port.iceberg=0",
            *(f"-{name}={port}" for name, port in ports.items()),
        ]
        environment = {"PATH": os.environ["PATH"], "HOME": folder, **CREDENTIALS}
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        try:
            eventually(lambda: process.poll() is not None or has_bucket(), timeout=120)
            assert process.poll() is None, Path(folder, "log").read_text()
            yield url
        finally:
            process.kill()
            process.wait()


@contextmanager
def pgbouncer(server):
    """Debian's PgBouncer in transaction mode, with few connections, which it takes in turn. Gives its URL."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "install PgBouncer, such as Debian's package pgbouncer"
    [port] = free_ports(1)
    settings = f"""[databases]
* = host=127.0.0.1 port={server.port} user=tollway
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 10
server_round_robin = 1
"""

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        Path(folder, "pgbouncer.ini").write_text(settings)
        user = ["--user", "nobody"] if os.geteuid() == 0 else []  # it refuses to run as root
        process = subprocess.Popen([program, *user, "pgbouncer.ini"], cwd=folder, stdout=log, stderr=log)
        try:
            eventually(lambda: process.poll() is not None or is_listening())
            assert process.poll() is None, Path(folder, "log").read_text()
            yield f"postgresql://tollway@127.0.0.1:{port}/postgres"
        finally:
            process.kill()
            process.wait()
