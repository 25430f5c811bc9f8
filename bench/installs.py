"""The peers, installed once into Tollway's cache folder."""

import json
import os
import shutil
import subprocess
import sys
import zlib
from collections.abc import Callable
from pathlib import Path

import click
from filelock import FileLock
from platformdirs import user_cache_path

LITELLM = "1.108.22"
LITELLM_RUST = "1.114.3"  # for its Rust front
TENSORZERO = "2026.6.0"
VLLM_ROUTER = "0.1.17"
PORTKEY = "1.15.2"
HONO_SERVER = "1.13.5"  # with a later one, Portkey answers streams with 500


def litellm() -> Path:
    return _from_pypi("litellm", LITELLM, "[proxy]") / "litellm"


def litellm_rust() -> Path:
    """Its extra `proxy` is installed without the package of its paid edition."""
    return _from_pypi("litellm", LITELLM_RUST, "[proxy]", left_out="litellm-enterprise") / "litellm"


def tensorzero() -> Path:
    """A Python that can import it."""
    return _from_pypi("tensorzero", TENSORZERO) / "python"


def vllm_router() -> Path:
    return _from_pypi("vllm-router", VLLM_ROUTER) / "vllm-router"


def portkey() -> Path:
    """Its script, for Node."""

    def install(folder: Path) -> None:
        package = {
            "dependencies": {"@portkey-ai/gateway": PORTKEY},
            "overrides": {"@hono/node-server": HONO_SERVER},
        }
        (folder / "package.json").write_text(json.dumps(package))
        command = ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--silent"]
        subprocess.run(command, cwd=folder, check=True)

    modules = _installed(f"portkey-{PORTKEY}", install) / "node_modules"
    return modules / "@portkey-ai/gateway/build/start-server.js"


def _from_pypi(name: str, version: str, extras: str = "", left_out: str = "") -> Path:
    """The folder of its commands, in a virtual environment of its own."""

    def install(folder: Path) -> None:
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--python", sys.executable, folder], check=True)
        (excluded := folder / "excluded.txt").write_text(left_out)
        options = ["--compile-bytecode", f"--python={folder / 'bin/python'}", f"--excludes={excluded}"]
        subprocess.run([*uv, "pip", "install", *options, f"{name}{extras}=={version}"], check=True)

    python = zlib.crc32(sys.version.encode())  # builds differ in speed, so it must run on the same as Tollway
    return _installed(f"{name}-{version}-{python:08x}", install) / "bin"


def _installed(name: str, install: Callable[[Path], None]) -> Path:
    cache = Path(os.environ.get("TOLLWAY_CACHE") or user_cache_path("tollway")).resolve() / "programs"
    folder = cache / name
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / ".finished").exists():
            click.echo(f"Installing {folder}", err=True)
            if folder.exists():
                shutil.rmtree(folder)  # an install that was cut short
            folder.mkdir()
            install(folder)
            (folder / ".finished").touch()
    return folder
