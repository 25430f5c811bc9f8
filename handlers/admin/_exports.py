"""Long answers, written and sent a few lines at a time."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator, Mapping
from typing import IO

from ...gateway.limits.json_text import dump_answer
from ...gateway.reports.spreadsheets import csv_chunks, in_groups
from ...gateway.store import disk
from ...gateway.store.transaction import Transaction
from ..call import Call, Stream

_CHUNK = 256 * 1024
JSON_END = b"]}"


async def spooled(call: Call, write: Callable[[Transaction], Iterable[bytes]]) -> AsyncGenerator[bytes]:
    """All from one snapshot. It goes by way of a file, so that a slow client does not keep that open."""

    def spool(tx: Transaction, file: IO[bytes]) -> None:
        for chunk in write(tx):
            file.write(chunk)
        file.seek(0)

    with disk.temporary_file() as file:
        await call.scan(lambda tx: spool(tx, file))
        while chunk := await asyncio.to_thread(file.read, _CHUNK):
            yield chunk


def json_start(record: Mapping[str, object]) -> bytes:
    """All but the record's `data`, whose lines follow."""
    rest = {name: value for name, value in record.items() if name != "data"}
    return dump_answer(rest | {"data": []}).removesuffix(JSON_END)


def json_chunks(record: Mapping[str, object], lines: Iterable[object]) -> Iterator[bytes]:
    """The record, with the lines as its `data`."""
    yield json_start(record)
    for number, group in enumerate(in_groups(lines)):
        yield b"," * bool(number) + dump_answer(group)[1:-1]
    yield JSON_END


def csv_file(call: Call, name: str, rows: Callable[[Transaction], Iterable[Iterable[object]]]) -> Stream:
    """The first row is the header."""
    call.reply_headers["content-disposition"] = f'attachment; filename="{name}.csv"'
    return Stream("text/csv; charset=utf-8", spooled(call, lambda tx: csv_chunks(rows(tx))))
