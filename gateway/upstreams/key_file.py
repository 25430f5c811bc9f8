"""An API key in a file, which a secret manager may replace at any time."""

import codecs
import logging
import re
from pathlib import Path

from ..errors import SetupError

MAX_BYTES = 2**16

log = logging.getLogger(__name__)


class KeyFile:
    """Gives the key that the file holds now; while it is missing or holds none, the last one."""

    def __init__(self, where: str, path: str) -> None:
        self._where, self._path = where, Path(path)  # `where` is the config's key, for errors
        self._version = self._current_version()
        self._key = self._read()

    def key(self) -> str:
        if (version := self._current_version()) != self._version:
            self._version = version
            try:
                self._key = self._read()
            except SetupError as error:
                log.warning("%s; the last key stays in use", error)
        return self._key

    def _current_version(self) -> tuple[int, ...] | None:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _read(self) -> str:
        try:
            with self._path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise SetupError(f"{self._where}: cannot read {self._path}: {error.strerror}") from None
        is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as PowerShell writes it
        key = content.decode("utf-16" if is_wide else "utf-8-sig", errors="replace").strip()
        if len(content) > MAX_BYTES or not re.fullmatch(r"[ -~]+", key):
            raise SetupError(f"{self._where}: {self._path} should hold the key alone, on one line")
        return key
