"""Long answers, written and sent a few lines at a time."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator, Mapping
from itertools import islice
from typing import TypeVar

from ...gateway.limits.json_text import dump_answer
from ...gateway.reports.spreadsheets import BYTE_ORDER_MARK, as_csv
from ..call import Call, Stream, StreamedJson

LINES_AT_A_TIME = 2000

Line = TypeVar("Line")
Record = TypeVar("Record", bound=Mapping[str, object])


async def in_groups(call: Call, lines: Iterator[Line]) -> AsyncGenerator[list[Line]]:
    """The lines are made in a thread."""
    while group := await call.share.run(lambda: list(islice(lines, LINES_AT_A_TIME))):
        yield group


def json_answer(call: Call, record: Record, groups: AsyncIterator[list[Line]]) -> StreamedJson[Record]:
    """The record, with the lines of the groups as its `data`."""

    async def chunks() -> AsyncGenerator[bytes]:
        rest = {name: value for name, value in record.items() if name != "data"}
        start, comma = dump_answer(rest | {"data": []}).removesuffix(b"]}"), b""
        async for group in groups:
            yield start + comma + (await call.share.run(dump_answer, group))[1:-1]
            start, comma = b"", b","
        yield start + b"]}"

    return StreamedJson("application/json", chunks())


def csv_file(call: Call, name: str, rows: Iterator[Iterable[object]]) -> Stream:
    """The first row is the header."""

    async def chunks() -> AsyncGenerator[bytes]:
        start = BYTE_ORDER_MARK
        async for group in in_groups(call, rows):
            yield start + await call.share.run(as_csv, group)
            start = b""

    call.reply_headers["content-disposition"] = f'attachment; filename="{name}.csv"'
    return Stream("text/csv; charset=utf-8", chunks())
