"""Reading JSON, within the limits on what it holds. Values are counted before any object is built."""

import gc
import json
import re
import sys
from array import array
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any, Self

import orjson

from ..errors import BadRequest, TooLarge
from .limiter import HEAVY, SMALL, Share

SLICE = 256 * 1024  # bytes scanned at a time, so that no step holds the GIL for long
HEAVY_VALUES = 20_000
MAX_COPIED_TEXT = 12 * 2**20

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"{[,'))
_NOT_VALUE_STARTS = _NOT_STRUCTURE + b'"'
_MANY = 1000
_STEPS = [(byte in b"[{") - (byte in b"]}") for byte in range(256)]
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_LONG_DIGITS = b"0" * 19
_LONG_INTEGER = re.compile(rb"[:,\[]\s{0,999}-?0{19,4000}\s{0,999}[,\]}]")
_OVERLAP = 4096  # of slices, so that no such integer is cut in two
_TOOL_FIELDS = ("input", "args", "arguments", "response", "json")  # a call's or a result's, as an object


@dataclass(frozen=True, slots=True)
class JsonLimits:
    """The most that one request may hold. Its fields are named as in the document's `x-request-limits`."""

    containers: int  # objects and arrays
    strings: int  # names of fields too
    values: int  # of any type
    depth: int
    text_bytes: int  # that its strings take in memory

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


class JsonTally:
    """Counts the brackets, commas and quotes of a request's JSON, and refuses past a limit.

    What stands inside a string is not counted. The text need not be valid: the parser judges that.
    """

    def __init__(self, limits: JsonLimits) -> None:
        self._limits = limits
        self.containers = self.strings = self.values = self._size = 0
        self._quoted_marks = 0  # brackets and commas inside strings

    @property
    def weight(self) -> int:
        """In bytes of text that would take as much memory, with all the copies that a request makes of it."""
        return self._size + 40 * self.containers + 8 * self.strings + 24 * self.values

    def add(self, text: bytes | bytearray) -> None:
        """Counts a whole text, which shares the limits with those before it."""
        self._size += len(text)
        strings, quotes, ends_in_escape = self.strings, 0, False
        for start in range(0, len(text), SLICE):
            piece = bytes(text[start + ends_in_escape : start + SLICE])
            if b"\\" in piece:
                piece = piece.replace(b"\\\\", b"").replace(b'\\"', b"")
            ends_in_escape, first_outside = piece.endswith(b"\\"), quotes % 2
            marks = piece.translate(None, _NOT_STRUCTURE)
            runs = marks.split(b'"')
            outside = b"".join(runs[first_outside::2])
            quotes += len(runs) - 1
            self._quoted_marks += len(marks) - len(outside) - (len(runs) - 1)
            self.strings = strings + quotes // 2
            self.values += len(outside)  # a value follows each comma and each opening bracket
            self.containers += len(outside) - outside.count(b",")
            if refusal := self._excess():
                structure = b"".join(piece.split(b'"')[first_outside::2])
                is_deep = max(accumulate(map(_STEPS.__getitem__, structure)), default=0) > self._limits.depth
                raise _too_deep(self._limits.depth) if is_deep else refusal

    def parse(self, text: bytes | bytearray, max_depth: int | None = None) -> Any:
        """For a text that has been counted, or is too short to pass a limit."""
        depth = max_depth or self._limits.depth
        try:
            body = loads(text[3:] if text.startswith(BOM_UTF8) else text)
        except orjson.JSONDecodeError as error:
            if "depth" in error.msg:
                raise _too_deep(depth) from None
            raise BadRequest(f"the body is not valid JSON: {error}", code="invalid_json") from error
        # Some routes parse a tool call's arguments; and one emoji makes each character of a string take 4.
        may_hide_values = self._quoted_marks > self._limits.containers // 10
        may_widen = len(text) > self._limits.text_bytes // 16 and self.values <= self._limits.strings
        text_bytes = 0
        for number, level in enumerate(_levels(body)):
            if number == depth and any(type(each) in (dict, list) for each in level):
                raise _too_deep(depth)
            for node in level if may_hide_values else ():
                if type(node) is dict and type(arguments := node.get("arguments")) is str:
                    self.add(arguments.encode())
                    self._size -= len(arguments)
            if may_widen:
                text_bytes += sum(_memory_of(each) for each in level if type(each) is str)
        if text_bytes > self._limits.text_bytes:
            message = f"the text and media take more than {self._limits.text_bytes} bytes"
            raise TooLarge(f"{message}, where the widest character of a string sets the size of all of them")
        self._size += max(0, text_bytes - len(text)) // 2
        return body

    def _excess(self) -> TooLarge | None:
        for count, limit, what in (
            (self.containers, self._limits.containers, "objects and arrays"),
            (self.strings, self._limits.strings, "strings"),
            (self.values, self._limits.values, "values"),
        ):
            if count > limit:
                message = f"the JSON holds more than {limit} {what}; send less in one request"
                return TooLarge(message, code="too_many_values")
        return None


async def read_body(share: Share, text: bytearray, limits: JsonLimits, accept: Callable[[Any], None]) -> None:
    """The one way in for a request's JSON. It empties `text`, and hands the parsed body to `accept`."""
    tally = JsonTally(limits)

    def parse() -> None:
        body = tally.parse(text)
        text.clear()
        accept(body)

    if marks := _few_marks(text):
        share.grow_to(len(text) + 40 * marks)
    elif marks is None:
        await share.run(tally.add, text)
        share.grow_to(tally.weight)
        share.is_heavy |= tally.values >= HEAVY_VALUES
    if not share.is_heavy:
        return parse()
    async with share.turn("parse"):
        await share.run(parse)
    return share.grow_to(tally.weight)


def loads(text: bytes | bytearray, is_tools: bool = False) -> Any:
    """As `orjson.loads`, but a tool's arguments and results keep their integers of more than 64 bits."""
    value = orjson.loads(text)
    if len(text) <= _OVERLAP:  # as each event of a stream is
        if _LONG_DIGITS not in text.translate(_DIGITS_AS_ZEROS):
            return value
    elif not _may_be_rounded(value):
        return value
    for start in range(0, len(text), SLICE):
        zeros = text[start : start + SLICE + _OVERLAP].translate(_DIGITS_AS_ZEROS)
        if _LONG_DIGITS in zeros and _LONG_INTEGER.search(zeros):
            _restore_integers(value, json.loads(text), is_tools)
            break
    return value


def load_embedded(text: bytes) -> Any:
    """Parses JSON that came encoded in a string, and so was not counted. It must be mostly text."""
    most = 64 + len(text) // 8
    if len(text.translate(None, _NOT_STRUCTURE)) > most:
        JsonTally(JsonLimits(most, len(text), most, len(text), 0)).add(text)
    return orjson.loads(text)


def check_text_size(size: int, what: str) -> None:
    """For a text of which the gateway makes many copies."""
    if size > MAX_COPIED_TEXT:
        raise TooLarge(f"{what} may come to at most {MAX_COPIED_TEXT} bytes")


def dump_answer(answer: object) -> bytes:
    """A vector is written as a list, by a Python function, so that other threads get a turn between two."""
    return orjson.dumps(answer, default=lambda vector: array.tolist(vector))


def json_as_text(value: Any) -> str:
    return orjson.dumps(value).decode()


def _few_marks(text: bytearray) -> int | None:
    """Its brackets and commas, if even with those in strings it is far within every limit. Else None.

    So it is with most turns of a coding agent, for which a tally would cost twice as much as parsing.
    """
    if len(text) <= SMALL:
        return 0
    marks = len(text.translate(None, _NOT_VALUE_STARTS)) if len(text) <= HEAVY // 2 else HEAVY_VALUES
    return marks if marks < HEAVY_VALUES else None


def _may_be_rounded(value: Any) -> bool:
    """Whether it has a float that may have been a long integer. Of many floats, the text tells sooner."""
    return any(
        len(level) > _MANY or any(type(each) is float and abs(each) >= 2**63 for each in level)
        for level in _levels(value)
        if float in map(type, level)
    )


def _levels(value: Any) -> Iterator[list[Any]]:
    level = [value]
    while level:
        yield level
        level = gc.get_referents(*level)  # what dicts and lists hold, with no loop in Python


def _memory_of(string: str) -> int:
    return len(string) if string.isascii() else sys.getsizeof(string)


def _restore_integers(rounded: Any, exact: Any, is_tools: bool) -> None:
    """In place. orjson has read them as floats, and can write them only as fragments."""
    unread = [(rounded, exact, is_tools)] if type(rounded) in (dict, list) else []
    while unread:
        node, original, is_tools = unread.pop()
        for key, child in node.items() if type(node) is dict else enumerate(node):
            if type(child) in (dict, list):
                inside = is_tools or (key in _TOOL_FIELDS and type(child) is dict)
                unread.append((child, original[key], inside))
            elif is_tools and type(child) is float and type(original[key]) is int:
                node[key] = orjson.Fragment(str(original[key]))


def _too_deep(depth: int) -> BadRequest:
    return BadRequest(f"the body is nested more than {depth} levels deep", code="nesting_too_deep")
