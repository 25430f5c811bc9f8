"""Limits on what a JSON text holds, checked before any object is built from it."""

import gc
import io
import sys
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, fields
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any, Self

import orjson

from ..errors import BadRequest, TooLarge
from ..json_pieces import LONGEST_UNCUT, NoPlaceToCut, PieceReader, dump_in_pieces, pieces_of

SLICE = 256 * 1024  # bytes scanned at a time, so that no step holds the GIL for long
HEAVY_WEIGHT = 2**21
HEAVY_VALUES = 20_000
HUGE_WEIGHT = 12 * 2**20  # from here, one call of orjson could take over 50 ms
_MEDIA_FIELDS = frozenset({"data", "url", "image_url", "file_data"})  # where any dialect has base64
_STRING_HEADER = sys.getsizeof("\xe9\xe9") - 3
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"{[,'))
_STEPS = [(byte in b"[{") - (byte in b"]}") for byte in range(256)]


@dataclass(frozen=True, slots=True)
class JsonLimits:
    """The most that one request may hold. Its fields are named as in the document's `x-request-limits`."""

    containers: int  # objects and arrays
    strings: int  # names of fields too
    values: int  # of any type
    depth: int
    text_bytes: int  # base64 media, and all other characters as if each took as much memory as the widest
    embedded_bytes: int  # of tool calls' JSON; and of attached text files

    @classmethod
    def of(cls, document: dict[str, Any], *, takes_token_ids: bool = False) -> Self:
        stated = document["x-request-limits"]
        values = stated["values_with_token_ids" if takes_token_ids else "values"]
        return cls(**{each.name: stated[each.name] for each in fields(cls)} | {"values": values})


@cache
def line_limits() -> JsonLimits:
    """For a line of a file, whose operation is not known until it is parsed."""
    document = orjson.loads((Path(__file__).parents[2] / "openapi.json").read_text(encoding="utf-8-sig"))
    return JsonLimits.of(document, takes_token_ids=True)


def is_plainly_light(text: bytes) -> bool:
    """Whether it is far within every limit, even if the marks inside its strings are counted too."""
    return len(text) <= SLICE and len(text.translate(None, _NOT_STRUCTURE)) < HEAVY_VALUES // 2


class JsonTally:
    """Counts the brackets, commas and quotes of a request's JSON as it comes, and refuses past a limit.

    What stands inside a string is not counted. The text need not be valid: the parser judges that.
    """

    def __init__(self, limits: JsonLimits) -> None:
        self._limits = limits
        self.containers = self.values = self._quotes = self.size = 0
        self._ends_in_escape = False
        self._quoted_marks = 0  # brackets and commas inside strings
        self.characters, self._width, self._media, self._embedded = 0, 1, 0, 0

    @property
    def strings(self) -> int:
        return self._quotes // 2

    @property
    def weight(self) -> int:
        """In bytes of text that would take as much memory, with all the copies that a request makes of it."""
        widening = self.characters * (self._width - 1) // 2
        return self.size + widening + 40 * self.containers + 8 * self.strings + 24 * self.values

    @property
    def is_heavy(self) -> bool:
        """Whether a pass over it would keep other requests waiting."""
        return self.weight >= HEAVY_WEIGHT or self.values >= HEAVY_VALUES

    @property
    def is_huge(self) -> bool:
        """Whether it must be read and written in pieces. Short of that, it is within the limits on text."""
        return self.weight >= HUGE_WEIGHT

    @property
    def may_hide_values(self) -> bool:
        """Whether its strings could hold enough JSON of their own to matter."""
        return self._quoted_marks > self._limits.containers // 10 or self.is_huge

    def add(self, piece: bytes) -> None:
        """Takes the next piece of a text, cut anywhere."""
        self.size += len(piece)
        for start in range(0, len(piece), SLICE):
            self._scan(piece[start : start + SLICE])

    def add_text(self, text: bytes) -> None:
        """Takes another whole text, which shares the limits with those before it."""
        self._quotes, self._ends_in_escape = self._quotes + self._quotes % 2, False
        self.add(text)

    def add_arguments(self, body: object) -> None:
        """Takes the arguments of the parsed body's tool calls: strings that some routes must parse."""
        level = [body]
        while level:
            for node in level:
                if type(node) is dict and type(arguments := node.get("arguments")) is str:
                    self.add_embedded(len(arguments))
                    self.add_text(arguments.encode())
            level = [child for child in gc.get_referents(*level) if type(child) in (dict, list)]

    def add_stored(self, size: int) -> None:
        """Takes the bytes that the request has drawn from the store, which make it as heavy as its own."""
        self.size += size

    def add_embedded(self, size: int) -> None:
        """Takes the size of JSON that goes from a string to values or back, in one step."""
        self._embedded += size
        self.check_embedded(self._embedded, "tool calls' arguments and other JSON that is passed as text")

    def check_embedded(self, size: int, what: str) -> None:
        if size > self._limits.embedded_bytes:
            raise TooLarge(f"{what} may come to at most {self._limits.embedded_bytes} bytes")

    def add_string(self, field: object, parts: Sequence[str]) -> None:
        """Takes a parsed string, in parts."""
        if field not in _MEDIA_FIELDS or not all(map(str.isascii, parts)):
            self.characters, self._width = self.check_text(parts)
        else:
            self._media += sum(map(len, parts))
            self.check_text(())

    def take_as_text(self, string: str) -> None:
        """Corrects the count of a string that is text, although its field is named as media's are."""
        if string.isascii():
            self._media -= len(string)
            self.add_string(None, [string])

    def check_text(self, more: Sequence[str]) -> tuple[int, int]:
        """The characters and the greatest width with these too. Any texts may be joined, and so widened."""
        characters, width = self.characters + sum(map(len, more)), max([self._width, *map(_width, more)])
        if characters * width + self._media > self._limits.text_bytes:
            message = f"the text and media take more than {self._limits.text_bytes} bytes"
            raise TooLarge(f"{message}, where the widest character makes each one of the text take {width}")
        return characters, width

    def load(self, chunks: deque[bytearray]) -> Any:
        """Parses the text that was counted, in pieces. Each chunk is freed as it is read."""
        chunks[0] = chunks[0].removeprefix(BOM_UTF8)
        try:
            return PieceReader(self.add_string).read(bytes(chunks.popleft()) for _ in range(len(chunks)))
        except NoPlaceToCut:
            message = f"the JSON has a name, a number or white space of more than {LONGEST_UNCUT} bytes"
            raise TooLarge(message) from None
        except orjson.JSONDecodeError as error:
            if "depth" in error.msg:
                raise too_deep(self._limits.depth) from None
            message = f"the body is not valid JSON: {error.msg}, at byte {error.pos}"
            raise BadRequest(message, code="invalid_json") from None

    def _scan(self, piece: bytes) -> None:
        if self._ends_in_escape:
            piece = piece[1:]
        if b"\\" in piece:
            piece = piece.replace(b"\\\\", b"").replace(b'\\"', b"")
        self._ends_in_escape = piece.endswith(b"\\")
        marks = piece.translate(None, _NOT_STRUCTURE)
        runs = marks.split(b'"')
        first_outside = self._quotes % 2
        outside = b"".join(runs[first_outside::2])
        self._quotes += len(runs) - 1
        self._quoted_marks += len(marks) - len(outside) - (len(runs) - 1)
        self.values += len(outside)  # a value follows each comma and each opening bracket
        self.containers += len(outside) - outside.count(b",")
        for count, limit, what in (
            (self.containers, self._limits.containers, "objects and arrays"),
            (self.strings, self._limits.strings, "strings"),
            (self.values, self._limits.values, "values"),
        ):
            if count > limit:
                if _rise(b"".join(piece.split(b'"')[first_outside::2])) > self._limits.depth:
                    raise too_deep(self._limits.depth)
                message = f"the JSON holds more than {limit} {what}; send less in one request"
                raise TooLarge(message, code="too_many_values")


# Of the running request's body. A short one has none.
body_tally: ContextVar[JsonTally | None] = ContextVar("body_tally", default=None)


def load_embedded(text: bytes) -> Any:
    """Parses JSON that came inside one of a body's strings. It shares the body's limits."""
    if b"[" in text or b"{" in text:
        (body_tally.get() or JsonTally(line_limits())).add_text(text)
    return orjson.loads(text)


def huge_tally() -> JsonTally | None:
    """That of the running request's body, if the body is huge."""
    tally = body_tally.get()
    return tally if tally and tally.is_huge else None


def note_stored(size: int) -> None:
    """Notes the bytes of history or files that the running request has drawn from the store."""
    if size > SLICE:
        body_tally.set(tally := body_tally.get() or JsonTally(line_limits()))
        tally.add_stored(size)


def dump_json(value: Any) -> bytes:
    """For a part of the running request."""
    return dump_in_pieces(value) if huge_tally() else orjson.dumps(value)


def dump_request(body: Any) -> bytes:
    """For the whole of the running request, in any dialect."""
    tally = huge_tally()
    return dump_in_pieces(body, tally.size + SLICE) if tally else orjson.dumps(body)


def json_as_text(value: Any) -> str:
    """For a part of the running request that a model is given as text."""
    if not (tally := huge_tally()):
        return orjson.dumps(value).decode()
    text = io.BytesIO()
    for piece in pieces_of(value):
        tally.add_embedded(text.write(piece))
    return text.getvalue().decode()


def too_deep(depth: int) -> BadRequest:
    return BadRequest(f"the body is nested more than {depth} levels deep", code="nesting_too_deep")


def _width(text: str) -> int:
    """The bytes that Python takes for each of its characters, which the widest decides."""
    if text.isascii():
        return 1
    size = (sys.getsizeof(text) - _STRING_HEADER) // (len(text) + 1)  # more, if it also holds its UTF-8
    return 4 if size > 2 else size


def _rise(structure: bytes) -> int:
    """How much deeper than its start it goes. Too slow for every body, so it only explains a refusal."""
    return max(accumulate(map(_STEPS.__getitem__, structure)), default=0)
