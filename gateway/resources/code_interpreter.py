"""The code interpreter's toolset: a team's files go into a sandbox, and what the code makes is stored."""

import asyncio
import base64
import io
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import IO

from ..config.tools import CodeInterpreterConfig
from ..conversation import Tool, ToolCall, ToolResult
from ..dialects import code_calls
from ..dialects.code_calls import CodeCall, MadeFile
from ..errors import BadRequest, DiskFull
from ..generation.tools.priced import Fee, PricedToolset
from ..generation.tools.toolset import NotRun, ToolFailed
from ..models.catalog import Model
from ..sandbox.sandbox import FileOut, Reply, Sandbox, SandboxEnded
from ..scope import Scope
from ..store.disk import temporary_file
from ..store.transaction import Transaction
from .files import FILES, StoredFile, add_file
from .objects import Repository, Storage

MAX_FILES = 100  # that are given to one sandbox; and again of those that earlier answers made
MAX_NAME = 200  # bytes
PLACE_TIMEOUT = 60  # seconds for which a call waits for a sandbox
_LOST = "Variables and imports from earlier calls are gone; saved files remain."


@dataclass(frozen=True, slots=True)
class FileIn:
    """A file for the sandbox: a stored one, or one that the request holds."""

    name: str
    size: int
    id: str = ""
    blob: str | None = None
    data: str = ""  # base64

    @classmethod
    def of(cls, stored: StoredFile, name: str | None = None) -> "FileIn":
        return cls(name or stored.data["filename"], stored.blob_size, stored.id, stored.blob)


def _by_name(files: Iterable[FileIn]) -> dict[str, FileIn]:
    """Under names that a folder can hold, no two alike."""
    named: dict[str, FileIn] = {}
    for file in dict.fromkeys(files):
        name = "".join(filter(str.isprintable, file.name.replace("\\", "/").rpartition("/")[2]))
        name = stem = name.encode()[-MAX_NAME:].decode(errors="ignore") if name.strip(". ") else "file"
        number = 1
        while name in named:
            name = f"{(number := number + 1)}-{stem}"
        named[name] = file
    return named


class CodeInterpreter(PricedToolset):
    """Its sandbox starts with the first call. One that is lost is made again, with the files so far."""

    kind = "code_execution"
    max_rounds = 20  # code is often mended step by step
    calls = 0  # that have run in this run or response
    lifetime: int | None = None  # of the files that it makes, in seconds
    picture_bytes = 0  # how much of its pictures the caller still gets inline

    def __init__(
        self,
        storage: Storage,
        model: Model,
        settings: CodeInterpreterConfig,
        container: str,
        given: Sequence[FileIn],
        earlier: Sequence[FileIn] = (),
    ) -> None:
        """`container` names the state. `earlier` are files that the conversation's code has made."""
        super().__init__(model, Fee(code_calls.NAME, "per_code_execution", settings))
        self.names: Sequence[str] = [code_calls.NAME]
        self.container = container
        self.made: list[MadeFile] = []
        self._storage, self._sandboxes = storage, storage.deployment.sandboxes
        self._owner = storage.team_id, container
        self._given = _by_name(given)
        self._earlier = {file.name: file for file in sorted(earlier, key=lambda file: file.id)}
        self._disk = settings.disk_mb * 2**20
        self._unrecorded = 0  # bytes that may not count against the quota yet
        self._notes: list[str] = []
        if len(self._given) > MAX_FILES:
            raise BadRequest(f"code_interpreter takes at most {MAX_FILES} files", code="too_many_files")
        if sum(file.size for file in self._given.values()) > self._disk * 3 // 4:
            message = f"code_interpreter's files may come to {self._disk * 3 // 4} bytes"
            raise BadRequest(message, code="files_too_large")

    @property
    def function(self) -> Tool:
        return code_calls.function([*self._given])

    def accept(self, call: ToolCall) -> CodeCall:
        if not code_calls.code_of(call.arguments).strip():
            raise NotRun('Nothing was run: the arguments must be JSON, as in {"code": "print(1 + 1)"}.')
        return CodeCall(call.id, call.name, call.arguments, container=self.container)

    async def run(self, scope: Scope, call: ToolCall, room: int | None) -> tuple[ToolCall, ToolResult]:
        """The wait for a place, and the copying of files, do not count against the code's time."""
        scope.ticket.note_request(self.fee.name, streamed=False, max_tokens=None)
        sandbox = self._sandboxes.find(self._owner)
        if sandbox is None or sandbox.version != self.calls:  # or another worker has run some of the calls
            try:
                sandbox = await self._sandboxes.open(self._owner, scope.caller, PLACE_TIMEOUT)
                await self._fill(sandbox)
            except SandboxEnded as ended:
                raise ToolFailed(f"The code was not run: {ended}.") from None
            sandbox.version, self._notes = self.calls, [_LOST] if self.calls else []
        self._sandbox = sandbox
        return await super().run(scope, call, room)

    async def perform(self, scope: Scope, call: ToolCall) -> tuple[CodeCall, str]:
        assert isinstance(call, CodeCall)
        sandbox, notes, self._notes = self._sandbox, self._notes, []
        sandbox.version = None

        def stop(_: object) -> None:
            sandbox.close()

        scope.caller.gone.add_done_callback(stop)
        try:
            async with sandbox.run(code_calls.code_of(call.arguments)) as reply:
                files = await self._store(scope, reply, notes)
        except SandboxEnded as ended:
            scope.caller.check()
            raise ToolFailed(f"The code was stopped: {ended}. {_LOST}") from None
        finally:
            scope.caller.gone.remove_done_callback(stop)
        sandbox.version = self.calls = self.calls + 1
        self.made += files
        return replace(call, logs=reply.output, files=files), code_calls.show(reply.output, files, notes)

    def shown(self, call: ToolCall, text: str) -> CodeCall:
        assert isinstance(call, CodeCall)
        return replace(call, told=text)

    async def close(self) -> None:
        self._sandboxes.close(self._owner)

    async def _fill(self, sandbox: Sandbox) -> None:
        """A made file replaces an older one of its name. The newest come first, up to half of the disk."""
        files = dict(self._given)
        room = self._disk // 2 - sum(file.size for file in files.values())
        for file in sorted(self._earlier.values(), key=lambda file: file.id, reverse=True)[:MAX_FILES]:
            replaced = files.get(file.name, FileIn("", 0))
            clashes = any(
                name.startswith(f"{file.name}/") or file.name.startswith(f"{name}/") for name in files
            )
            if replaced.id < file.id and file.size - replaced.size <= max(room, 0) and not clashes:
                files[file.name], room = file, room - file.size + replaced.size
        for name, file in files.items():
            try:
                content = await self._open(file)
            except FileNotFoundError:  # deleted since the request began
                continue
            with content:
                size = content.seek(0, io.SEEK_END)
                content.seek(0)
                await sandbox.put(name, content, size)

    async def _open(self, file: FileIn) -> IO[bytes]:
        if file.blob:
            return await self._storage.deployment.blobs.open(file.blob)
        try:
            return io.BytesIO(await self._storage.scope.share.run(base64.b64decode, file.data))
        except ValueError:
            raise BadRequest(f"the data of {file.name[:100]!r} is not base64") from None

    async def _store(self, scope: Scope, reply: Reply, notes: list[str]) -> list[MadeFile]:
        """The files become the team's in the transaction of the call's charge."""
        stored: list[tuple[MadeFile, FileIn]] = []
        if reply.omitted:
            notes.append(f"{reply.omitted} more files were not saved: too many or too large; zip them.")
        for file in reply.files:
            try:
                await self._storage.read(self._quota_check(file.size))
            except (BadRequest, DiskFull):
                notes.append(f"{file.name} was not saved: the user's storage is full.")
                await self._sandbox.take(file, None)
            else:
                stored.append(await self._take(scope, file))

        def record(tx: Transaction) -> None:
            repo = self._storage.repo(tx)
            for _, file in stored:
                assert file.blob
                name, container = file.name, self.container
                add_file(
                    repo,
                    file.blob,
                    file.size,
                    name,
                    "assistants_output",
                    self.lifetime,
                    file_id=file.id,
                    container=container,
                )

        if stored:
            scope.ticket.attach(record)
        self._earlier |= {file.name: file for made, file in stored if not made.is_picture}
        if not scope.ticket.is_deferred:
            self._unrecorded = 0
        return [made for made, _ in stored]

    def _quota_check(self, size: int) -> Callable[[Repository], None]:
        return lambda repo: repo.check_quota(self._unrecorded + size, in_blob=True)

    async def _take(self, scope: Scope, file: FileOut) -> tuple[MadeFile, FileIn]:
        url = ""
        with temporary_file() as content:
            await self._sandbox.take(file, content)
            if file.is_picture and 0 < file.size <= self.picture_bytes:
                self.picture_bytes -= file.size
                await scope.reserve(file.size * 4 // 3)
                content.seek(0)
                url = (
                    "data:image/png;base64,"
                    + base64.b64encode(await asyncio.to_thread(content.read)).decode()
                )
            content.seek(0)
            async with self._storage.new_blob(content) as blob:
                self._unrecorded += file.size
        file_id = FILES.new_id()
        url = url or f"{scope.deployment.public_url}/v1/files/{file_id}/content"
        return MadeFile(file_id, file.name, file.is_picture, url), FileIn(file.name, file.size, file_id, blob)
