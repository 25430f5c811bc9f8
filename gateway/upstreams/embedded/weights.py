"""From a model's name or path to a GGUF file on this machine."""

import hashlib
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from ... import extras
from ...errors import SetupError, first_line
from .templates import TOOLS_TEMPLATE

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

_CONVERSION_VERSION = 1  # raise when convert.py's output changes, so that cached conversions are made again
_HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(/(?P<file>.+\.gguf))?")
_METADATA_FILES = [
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
    "modules.json",
    "1_Pooling/config.json",
]


def fetch_model(source: str) -> Path:
    """`source` is a GGUF file or a folder of safetensors, on this machine or on Hugging Face."""
    extras.require({"local": "the embedded engine"})
    local = Path(os.path.expanduser(source))  # noqa: PTH111 - pathlib's raises for an unknown user
    try:
        if local.is_file():
            return local.resolve()
        if source and local.is_dir():
            return _from_folder(local.resolve())
        if name := _HUB_NAME.fullmatch(source):
            if name["file"]:
                return _download_file(name["repository"], name["file"])
            return _converted(source, source, lambda: _download_checkpoint(source))
    except OSError as error:
        raise SetupError(f"{source}: {first_line(error)}") from None
    raise SetupError(
        f"{source!r}: no such file or folder; for Hugging Face, write owner/repo or owner/repo/file.gguf"
    )


def _from_folder(folder: Path) -> Path:
    files = sorted(file for kind in ("json", "jinja", "safetensors") for file in folder.glob(f"*.{kind}"))
    stamps = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return _converted(str(folder), repr(stamps), lambda: folder)


def _converted(source: str, version: str, locate: Callable[[], Path]) -> Path:
    digest = hashlib.sha256(
        repr((_CONVERSION_VERSION, version, TOOLS_TEMPLATE.read_bytes())).encode()
    ).hexdigest()
    cache = Path(os.environ.get("TOLLWAY_CACHE") or user_cache_path("tollway")).resolve()
    target = cache / "models" / digest[:16] / f"{Path(source).name}-Q8_0.gguf"
    if target.exists():
        return target

    from filelock import FileLock

    from .convert import convert

    with FileLock(cache / "models" / f"{digest[:16]}.lock"):
        if not target.exists():
            folder = locate()
            print(f"Converting {source} to GGUF, once", file=sys.stderr)
            target.parent.mkdir(exist_ok=True)
            partial = target.with_suffix(".partial")
            try:
                with _explaining_conversion(source):
                    convert(folder, partial)
                with partial.open("r+b") as written:
                    os.fsync(written.fileno())
                partial.replace(target)
            finally:
                partial.unlink(missing_ok=True)
    return target


def _download_file(repository: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    with _explaining_download(f"{repository}/{file}"):
        cached = try_to_load_from_cache(repository, file)
        return Path(cached if isinstance(cached, str) else hf_hub_download(repository, file))


def _download_checkpoint(repository: str) -> Path:
    from huggingface_hub import snapshot_download

    from .convert import examine

    print(f"Downloading {repository}", file=sys.stderr)
    with _explaining_download(repository):
        folder = Path(snapshot_download(repository, allow_patterns=_METADATA_FILES))
    with _explaining_conversion(repository):
        examine(folder)  # refuses an unsupported model before its gigabytes are fetched
    with _explaining_download(repository):
        return Path(snapshot_download(repository, allow_patterns=[*_METADATA_FILES, "model*.safetensors"]))


@contextmanager
def _explaining_download(source: str) -> Iterator[None]:
    from huggingface_hub.errors import RemoteEntryNotFoundError, RepositoryNotFoundError

    try:
        yield
    except (RepositoryNotFoundError, RemoteEntryNotFoundError):
        raise SetupError(
            f"{source}: not found here or on Hugging Face; check the name, or set HF_TOKEN if it is private"
        ) from None
    except Exception as error:  # the hub's client lets its transports' own errors through
        raise SetupError(f"{source}: download failed: {first_line(error.__cause__ or error)}") from None


@contextmanager
def _explaining_conversion(source: str) -> Iterator[None]:
    try:
        yield
    except SetupError as error:
        raise SetupError(f"{source}: {error}; use a GGUF file of this model") from None
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise SetupError(
            f"{source}: broken model files ({type(error).__name__}: {first_line(error)})"
        ) from None
