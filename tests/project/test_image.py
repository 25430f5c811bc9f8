"""The Dockerfile's steps, run without an engine: on the Python that it names, with its paths in a folder."""

import json
import os
import re
import shlex
import shutil
import subprocess

import pytest
import tomli_w

from support.checkout import CHECKOUT
from support.gateway import Customer, Deployment, config_for, eventually
from support.installs import from_conda_forge, run
from support.ports import free_port
from tollway import __version__

pytestmark = pytest.mark.slow

# Stands in for tiktoken's download, which only the build may make.
DOWNLOAD = """
import hashlib, os, pathlib, tiktoken.load

def download(address):
    return pathlib.Path(os.environ["ENCODINGS"], hashlib.sha1(address.encode()).hexdigest()).read_bytes()

tiktoken.load.read_file = download
"""
LOAD_ENCODINGS = """
from tollway.gateway.context import vocabulary
assert vocabulary.general_vocabulary()._loaded.result() and vocabulary.embedding_vocabulary()._loaded.result()
"""


def instructions(root, port):
    text = re.sub(r"\\\n|(?m:^#.*)", "", (CHECKOUT / "Dockerfile").read_text())
    text = re.sub(r'(?<=[ "=])/(?=source|data|opt)', f"{root}/", text).replace("8400", str(port))
    return [line.split(" ", 1) for line in text.splitlines() if line]


def test_the_steps_make_a_server_that_is_healthy_and_downloads_nothing(tmp_path, upstream):
    port, image, commands = free_port(), tmp_path / "image", {}
    environment = os.environ | {"PYTHONPATH": "", "ENCODINGS": os.environ["TIKTOKEN_CACHE_DIR"]}
    environment |= {"PATH": f"{image}/bin:{os.environ['PATH']}", "PIP_COMPILE": "0"}
    del environment["TIKTOKEN_CACHE_DIR"]

    def call(*command):
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    for name, rest in instructions(tmp_path, port):
        if name == "FROM":
            version = re.fullmatch(r"python:([\d.]+)-slim", rest)[1]
            run(
                from_conda_forge(f"python={version}", "python-gil") / "python",
                "-m",
                "venv",
                image,
                cwd=tmp_path,
            )
        elif name == "COPY":
            ignored = (CHECKOUT / ".dockerignore").read_text().replace("**/", "").split()
            shutil.copytree(CHECKOUT, rest.removeprefix(". "), ignore=shutil.ignore_patterns(*ignored))
        elif name == "ENV":
            environment |= dict(pair.split("=") for pair in shlex.split(rest))
        elif name == "RUN" and not rest.startswith(("useradd", "apt-get")):  # which would change this machine
            call("sh", "-c", rest)
            (image / f"lib/python{version}/site-packages/sitecustomize.py").write_text(DOWNLOAD)
        elif name in ("HEALTHCHECK", "ENTRYPOINT", "CMD"):
            commands[name] = json.loads(rest[rest.index("[") :])

    del environment["ENCODINGS"]
    call("python", "-c", LOAD_ENCODINGS)
    assert call(*commands["ENTRYPOINT"], "--version").split()[-1] == __version__
    assert (
        call("python", "-c", "import importlib.metadata as m; print(m.version('tollway'))")
        == f"{__version__}\n"
    )

    (tmp_path / "tollway.toml").write_text(tomli_w.dumps(config_for(upstream)))
    command = [*commands["ENTRYPOINT"], *commands["CMD"], "--host", "127.0.0.1", "--port", str(port)]
    output, deployment = tmp_path / "output", Deployment(tmp_path / "data", f"http://127.0.0.1:{port}")
    with output.open("w") as sink:
        server = subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=sink, stderr=sink)
    try:
        eventually(lambda: "is serving" in output.read_text() or server.poll() is not None, timeout=120)
        call(*commands["HEALTHCHECK"])
        customer = Customer(deployment, "default", re.search(r"sk-tw-\w+", output.read_text())[0])
        assert customer.ask().status_code == customer.ask("responses", stream=True).status_code == 200
    finally:
        deployment.stop()
        server.terminate()
        assert server.wait(60) == 0, output.read_text()
    assert "Warning" not in output.read_text() and "Traceback" not in output.read_text()
