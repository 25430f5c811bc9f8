"""One sandbox, as the gateway speaks to it. Nothing that comes out of it is trusted."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Annotated

from pydantic import BaseModel, Field

from ..config.tools import CodeInterpreterConfig
from . import bubblewrap
from .syscalls import seccomp_filter

CHUNK = 2**18


class SandboxEnded(Exception):
    """Its processes are gone, and its state with them. The message may be shown to a caller."""


class FileOut(BaseModel):
    """A file that a call made or changed."""

    name: Annotated[str, Field(max_length=4096)]  # within /mnt/data, unless it is a picture
    size: Annotated[int, Field(ge=0)]
    is_picture: bool  # the code showed it


class Reply(BaseModel):
    """A message from the sandbox. The bytes of its files follow it."""

    output: str = ""
    files: Annotated[list[FileOut], Field(max_length=32)] = []
    omitted: int = 0  # files past the limits of one call
    ended: str | None = None


@dataclass(slots=True, eq=False)
class Sandbox:
    """A Python process that keeps its variables and files from one call to the next."""

    settings: CodeInterpreterConfig
    _process: asyncio.subprocess.Process
    _on_close: Callable[[], object] = lambda: None
    is_closed: bool = False
    version: int | None = None  # its user's own mark of the state that it has

    @classmethod
    async def start(cls, command: list[str], settings: CodeInterpreterConfig, core: int) -> "Sandbox":
        """Raises OSError, with a cause that is for the operator."""
        bounds = {
            "memory": settings.memory_mb * 2**20,
            "disk": settings.disk_mb * 2**20,
            "processes": settings.max_processes,
            "core": core,
            "filter": seccomp_filter().hex(),
        }
        sandbox = cls(settings, await bubblewrap.start(command))
        try:
            with sandbox._speaking():
                await sandbox._send(bounds)
                await sandbox._reply()
        except SandboxEnded:
            assert sandbox._process.stderr
            said = (await sandbox._process.stderr.read(CHUNK)).decode(errors="replace").strip()
            raise OSError(said.rpartition("\n")[2] or "bubblewrap ended at once") from None
        return sandbox

    def when_closed(self, callback: Callable[[], object]) -> None:
        self._on_close = callback

    async def put(self, name: str, content: IO[bytes], size: int) -> None:
        """Copies a file into /mnt/data."""
        with self._speaking():
            await self._send({"name": name, "size": size})
            while data := await asyncio.to_thread(content.read, CHUNK):
                await self._write(data)
            await self._reply()

    @asynccontextmanager
    async def run(self, code: str) -> AsyncIterator[Reply]:
        """The block must `take` each of the reply's files, in order. If it raises, the sandbox closes."""
        try:
            with self._speaking():
                await self._send({"code": code})
                reply = await self._reply()
                if sum(each.size for each in reply.files) > self.settings.disk_mb * 2**20:
                    raise ValueError("more than its disk holds")
            yield reply
        except BaseException:
            self.close()
            raise

    async def take(self, file: FileOut, target: IO[bytes] | None) -> None:
        """Copies a file of the latest reply out; or passes over it."""
        assert self._process.stdout
        for start in range(0, file.size, CHUNK):
            with self._speaking():
                data = await self._process.stdout.readexactly(min(CHUNK, file.size - start))
            if target:
                await asyncio.to_thread(target.write, data)

    def close(self) -> None:
        """Every process in it dies with bubblewrap."""
        if not self.is_closed:
            self.is_closed = True
            with suppress(ProcessLookupError):
                self._process.kill()
            assert self._process.stdin and self._process.stdout
            self._process.stdin.close()
            self._on_close()

    async def wait_closed(self) -> None:
        """Reads what is left in its pipe, which would otherwise stay open."""
        assert self._process.stdout
        with suppress(RuntimeError):  # a call is reading it still, and will meet its end
            while await self._process.stdout.read(CHUNK):
                pass
        await self._process.wait()

    @contextmanager
    def _speaking(self) -> Iterator[None]:
        """An exchange that is broken off cannot be taken up again."""
        try:
            yield
        except BaseException as error:
            self.close()
            if isinstance(error, OSError | EOFError | ValueError):
                raise SandboxEnded("the sandbox stopped") from None
            raise

    async def _send(self, message: object) -> None:
        await self._write(json.dumps(message).encode() + b"\n")

    async def _write(self, data: bytes) -> None:
        assert self._process.stdin
        if self._process.stdin.is_closing():
            await self._reply()  # which may say why
            raise EOFError
        self._process.stdin.write(data)
        with suppress(ConnectionError):
            await self._process.stdin.drain()

    async def _reply(self) -> Reply:
        assert self._process.stdout
        reply = Reply.model_validate_json(await self._process.stdout.readline())
        if reply.ended:
            raise SandboxEnded(reply.ended[:500])
        return reply
