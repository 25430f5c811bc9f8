"""One request's masked values, and their placeholders."""

import hmac
import re
from bisect import bisect_left
from dataclasses import replace
from functools import cached_property

import orjson
from ahocorasick_rs import AhoCorasick

from ..conversation import Reasoning
from ..dialects.content import escaped
from ..errors import BadRequest
from .spans import Span, is_json, spliced

MAX_VALUES = 200_000
SHORTEST_SOUGHT = 3  # a shorter value is masked only where a detector finds it
_DIGITS = 12
_ENDING = re.compile(rf"_[0-9a-f]{{{_DIGITS}}}")
_CAPITAL = re.compile("[A-Z]")
_LONGEST = 41 + _DIGITS


class Vault:
    """A placeholder, such as `PERSON_3fa91c07be52`, is a keyed digest of its value.

    So it is the same on every turn and replica with nothing stored, and differs between teams. It has no
    sign that JSON, a URL, a shell or a tool's name would treat apart.
    """

    def __init__(self, secret: bytes, team_id: int) -> None:
        self._key = hmac.digest(secret, b"placeholders %d" % team_id, "sha256")
        self._by_ending: dict[str, tuple[str, str]] = {}  # each placeholder, and its value
        self._placeholders: dict[tuple[str, str], str] = {}
        self._labels: dict[str, str] = {}  # by value
        self._withheld: dict[str, str] = {}  # the placeholders of values that the caller may not see

    def __bool__(self) -> bool:
        return bool(self._by_ending)

    def hide(self, label: str, value: str) -> str:
        if (placeholder := self._placeholders.get((label, value))) is None:
            if len(self._placeholders) >= MAX_VALUES:
                message = f"the request has more than {MAX_VALUES} values to mask; send less at once"
                raise BadRequest(message, code="too_much_to_mask")
            withheld = self._withheld.get(value)
            placeholder = self._placeholders[label, value] = withheld or self._placeholder(label, " ", value)
            self._by_ending[placeholder[-_DIGITS - 1 :]] = placeholder, withheld or value
            if len(value) >= SHORTEST_SOUGHT:
                self._labels.setdefault(value, label)
            for stale in ("_sorted", "_finder"):
                self.__dict__.pop(stale, None)
        return placeholder

    def withhold(self, label: str, value: str) -> str:
        """For an answer or a tool's result. It is restored only if the request had the value already.

        Otherwise it differs from what `hide` gives, or a caller could send guesses and see which comes back.
        """
        if own := self._placeholders.get((self._labels.get(value, label), value)):
            return own
        return self._withheld.setdefault(value, self._placeholder(label, ":", value))

    def _placeholder(self, label: str, sign: str, value: str) -> str:
        return f"{label}_{self._digest(f'{label}{sign}{value}'.encode())[:_DIGITS]}"

    def values_in(self, text: str) -> list[Span]:
        """Where known values stand as whole words. A detector may miss a name that an answer has repeated."""
        if not self._labels:
            return []
        found = self._finder.find_matches_as_indexes(text, overlapping=True)
        return [
            Span(start, end, self._labels[text[start:end]])
            for _, start, end in found
            if not (_is_within_word(text, start) or _is_within_word(text, end))
        ]

    def placeholders_in(self, text: str) -> list[Span]:
        """Each is labelled with its value."""
        known = ((each.end(), self._by_ending.get(each[0])) for each in _ENDING.finditer(text))
        return [
            Span(end - len(entry[0]), end, entry[1])
            for end, entry in known
            if entry and text.endswith(entry[0], 0, end)
        ]

    def restored(self, text: str, *, in_json: bool | None = None) -> str:
        """A piece of a stream cannot tell whether it is `in_json`."""
        if not (spans := self.placeholders_in(text)):
            return text
        in_json = is_json(text) if in_json is None else in_json
        return spliced(text, spans, lambda value, _: escaped(value) if in_json else value)

    def settled(self, text: str) -> int:
        """How much of a growing text is sure not to end within a placeholder."""
        for capital in _CAPITAL.finditer(text, max(0, len(text) - _LONGEST)) if self._by_ending else ():
            start = text[capital.start() :]
            at = bisect_left(self._sorted, start)
            if at < len(self._sorted) and self._sorted[at] != start and self._sorted[at].startswith(start):
                return capital.start()
        return len(text)

    def vouched(self, written: Reasoning, shown: str) -> Reasoning:
        """Reasoning as the caller gets it. A provider takes it back only exactly as its model wrote it."""
        if not (written.seal and written.text):
            return replace(written, text=shown)
        note = [self._proof(written), *([written.text] if shown != written.text else ())]
        return Reasoning(shown, replace(written.seal, data=written.seal.data | {"vouched": note}))

    def as_written(self, reasoning: Reasoning) -> Reasoning | None:
        """The reverse. None if it is not vouched for, since a caller can make a seal."""
        if not (seal := reasoning.seal):
            return None
        data = {name: value for name, value in seal.data.items() if name != "vouched"}
        match seal.data.get("vouched"):
            case [str(proof)]:
                text = reasoning.text
            case [str(proof), str(text)]:
                pass
            case _:
                return None
        written = Reasoning(text, replace(seal, data=data))
        return written if hmac.compare_digest(proof.encode(), self._proof(written).encode()) else None

    def _proof(self, written: Reasoning) -> str:
        return self._digest(orjson.dumps(written, option=orjson.OPT_SORT_KEYS))[:32]

    def _digest(self, message: bytes) -> str:
        return hmac.digest(self._key, message, "sha256").hex()

    @cached_property
    def _sorted(self) -> list[str]:
        return sorted(self._placeholders.values())

    @cached_property
    def _finder(self) -> AhoCorasick:
        return AhoCorasick(list(self._labels))


def _is_within_word(text: str, at: int) -> bool:
    """Scripts from U+0E00 on have few spaces, so there a word may end anywhere."""
    pair = text[max(0, at - 1) : at + 1]
    return len(pair) == 2 and pair.isalnum() and max(pair) < "\u0e00"
