"""Reading a batch's input file, and checking all of it before anything is paid for."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import IO

from ....generated.models import Batch, BatchError
from ... import clock
from ...errors import BadRequest, NotFound
from ...store import batches
from .. import jsonl
from ..files import open_file
from ..jsonl import BadLine, Line
from ..objects import Repository
from .private import BatchJob, files_parent

MAX_LINES = 100_000
MAX_FAULTS = 100
INPUT_GONE: BatchError = {"code": "input_file_gone", "message": "the input file was deleted or has expired"}


def route_of(url: str) -> str:
    """Azure's programs leave out the version."""
    return "/v1" + url.removeprefix("/v1")


async def pages(file: IO[bytes]) -> AsyncIterator[list[Line]]:
    def next_page(lines: Iterator[Line]) -> list[Line]:
        page, size = [], 0
        for line in lines:
            page.append(line)
            if (size := size + len(line.text)) > batches.PAGE_SIZE or len(page) == batches.PAGE_ROWS:
                break
        return page

    lines = jsonl.lines(file)
    while page := await asyncio.to_thread(next_page, lines):
        yield page


class InputValidator:
    """Checks each line's form, URL, custom id and `stream`. Any other bad body fails only its line."""

    def __init__(self, job: BatchJob, batch: Batch) -> None:
        self._job = job
        self._batch = batch
        self._total = 0
        self._models: set[str | None] = set()
        self._faults: list[BadLine] = []

    async def run(self) -> None:
        try:
            _, file = await open_file(self._job, self._batch["input_file_id"], files_parent(self._batch))
        except NotFound:
            await self._job.write(partial(self._conclude, [INPUT_GONE]))
            return
        with file:
            async for page in pages(file):
                custom_ids = await asyncio.to_thread(self._check_page, page)
                await self._job.write(partial(self._register, custom_ids))
                if len(self._faults) >= MAX_FAULTS or self._total > MAX_LINES:
                    break
        errors: list[BatchError] = [
            {"code": fault.code, "message": fault.message, "param": fault.param, "line": fault.line}
            for fault in sorted(self._faults, key=lambda fault: fault.line)[:MAX_FAULTS]
        ]
        if not self._total:
            errors.append({"code": "empty_file", "message": "the input file holds no request"})
        await self._job.write(partial(self._conclude, errors))

    def _check_page(self, page: list[Line]) -> dict[int, str]:
        custom_ids = {}
        for line in page:
            try:
                custom_ids[line.number] = self._custom_id(line)
            except BadLine as fault:
                self._faults.append(fault)
        return custom_ids

    def _custom_id(self, line: Line) -> str:
        self._total += 1
        if self._total == MAX_LINES + 1:
            cause = f"a batch takes at most {MAX_LINES} requests; split the file"
            raise BadLine(line.number, cause, code="too_many_lines")
        record, endpoint = line.record(), self._batch["endpoint"]
        try:
            self._job.routes.check("BatchLine", record)
        except BadRequest as error:
            raise BadLine(line.number, error.message, code=error.code, param=error.param) from None
        if route_of(record["url"]) != route_of(endpoint):
            cause = f"url: must be the batch's endpoint, {endpoint}"
            raise BadLine(line.number, cause, code="url_mismatch", param="url")
        # As at OpenAI. A Message Batch cannot fail as a whole, so there the route refuses the line.
        if record["body"].get("stream") is True and route_of(endpoint) != route_of("/v1/messages"):
            cause = "body.stream: streaming is not supported in a batch, whose answers go into a file"
            raise BadLine(line.number, cause, code="streaming_unsupported", param="body.stream")
        if len(self._models) < 2:
            model = record["body"].get("model")
            self._models.add(model[:200] if isinstance(model, str) else None)
        return str(record["custom_id"])

    def _register(self, custom_ids: dict[int, str], repo: Repository) -> None:
        repo.check_room(2 * sum(map(len, custom_ids.values())))  # each is indexed too
        for number, custom_id in custom_ids.items():
            if (first := batches.add_line(repo.tx, self._batch["id"], number, custom_id)) != number:
                cause = f"custom_id: line {first} has the same one"
                self._faults.append(BadLine(number, cause, code="duplicate_custom_id", param="custom_id"))

    def _conclude(self, errors: list[BatchError], repo: Repository) -> None:
        stored = self._job.subject(repo)
        batch, now = stored.data, int(clock.now())
        if errors:
            batch["status"], batch["failed_at"] = "failed", now
            batch["errors"] = {"object": "list", "data": errors}
        else:
            batch["request_counts"]["total"] = self._total
            batch["model"] = self._models.pop() if len(self._models) == 1 else None
            if batch["status"] == "validating":
                batch["status"], batch["in_progress_at"] = "in_progress", now
        repo.save(stored)
