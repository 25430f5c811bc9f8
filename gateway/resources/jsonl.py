"""The one JSON Lines reader, so that a file is checked, run and charged as the same records."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

import orjson

from ..conversation import Json
from ..errors import BadRequest, TooLarge
from ..limits.json_text import JsonTally, line_limits

MAX_LINE = 16 * 2**20  # characters
MAX_DEPTH = 250  # about the most that orjson can write back


class BadLine(BadRequest):
    """A refusal that names the line at fault."""

    def __init__(self, line: int, cause: str, *, code: str = "invalid_json_line", param: str | None = None):
        super().__init__(f"line {line}: {cause}", code=code, param=param)
        self.line = line


@dataclass(frozen=True, slots=True)
class Line:
    """One line of a file, not yet parsed."""

    number: int  # as an editor shows it: from 1, with blank lines counted
    text: str

    def record(self) -> Json:
        """Raises BadLine unless the line is one JSON object."""
        if self.text.lstrip().startswith("["):
            cause = "it starts a JSON array, but the file must be JSON Lines"
            raise BadLine(self.number, f"{cause}; put one object on each line, with no commas between them")
        if len(self.text) > MAX_LINE:
            raise BadLine(self.number, f"it is longer than {MAX_LINE} characters", code="line_too_long")
        tally, text = JsonTally(line_limits()), self.text.encode(errors="surrogateescape")
        try:
            tally.add(text)
            record = tally.parse(text, MAX_DEPTH)
        except (BadRequest, TooLarge) as refusal:
            if not isinstance(error := refusal.__cause__, orjson.JSONDecodeError):
                raise BadLine(
                    self.number, refusal.message.replace("the body", "it"), code=refusal.code
                ) from None
            if "UTF-8" in error.msg or "\0" in self.text:
                raise BadLine(self.number, "it is not UTF-8 text; save the file as UTF-8") from None
            cause = f"it is not valid JSON ({error.msg}, at column {error.colno})"
            raise BadLine(self.number, f"{cause}; put one whole object on each line") from None
        if not isinstance(record, dict):
            raise BadLine(self.number, "it is not a JSON object; put one object on each line")
        return record


def lines(file: IO[bytes]) -> Iterator[Line]:
    """The lines that are not blank, from the file's start. It blocks, and leaves the file open."""
    file.seek(0)
    # Bad bytes are kept, so that they fail their own line.
    reader = io.TextIOWrapper(file, encoding="utf-8", errors="surrogateescape")
    try:
        for number, text in enumerate(iter(lambda: reader.readline(MAX_LINE + 1), ""), 1):
            if len(text) > MAX_LINE and not text.endswith("\n"):
                yield Line(number, text)
                while (rest := reader.readline(MAX_LINE)) and not rest.endswith("\n"):
                    pass
            # Files that were joined end to end have a byte-order mark at each seam.
            elif content := text.removeprefix("\ufeff").rstrip():
                yield Line(number, content)
    finally:
        if not file.closed:
            reader.detach()
