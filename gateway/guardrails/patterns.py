"""The operator's regular expressions, and ready ones for common secrets."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice, starmap
from typing import NamedTuple

import regex
from ahocorasick_rs import AhoCorasick

from ..config.guardrails import GuardrailConfig, Side
from .detector import CLEAN, Detector, Failed, Subject, Verdict
from .spans import Span, merged, reading
from .texts import Item
from .vault import MAX_VALUES

SECONDS, SECONDS_A_MEGABYTE = 2, 2  # of CPU, for all of a guardrail's expressions on one request
SHORT, LONG = 1000, 2**20  # characters
AT_ONCE = 0.001  # seconds that an expression may take for a short text, on the event loop
_MORE = "\0"  # stands for what a growing text has yet to get

_START = r"(?<![A-Za-z0-9](?<!\\[nrt]))"  # of a word; in source code, `\n` ends one
_STAND_IN = (
    r"(?:\$?\{[^}@]{0,99}\}|<[^>@]{0,99}>|\$[A-Z_]{1,99}|(?i:pass(?:word)?)|\*{1,99})@"  # in docs and code
)
# Each with the texts that a match can begin with, without which it is not run.
PRESETS = {
    "api_key": ("sk-", rf"{_START}sk-(?=[\w-]{{0,200}}\d)[\w-]{{32,}}"),  # OpenAI's, Anthropic's and others'
    "aws_key": (
        "AKIA ASIA secret Secret SECRET",
        rf"{_START}(?:AKIA|ASIA)[A-Z0-9]{{16}}\b"
        r"|(?:[Ss]ecret|SECRET)(?i:_?access_?key)\W{1,8}(?P<value>[A-Za-z0-9/+]{40})",
    ),
    "github_token": (
        "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_",
        r"gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{50,}",
    ),
    "google_key": ("AIza", r"AIza[\w-]{35}"),
    "jwt": ("eyJ", rf"{_START}(?<![_-])eyJ[\w-]{{8,}}+\.eyJ[\w-]{{8,}}+\.[\w-]*"),
    "private_key": (
        "-----BEGIN",
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----(?:[^-]++|-(?!----)){0,500}+"
        r"(?:-----END [A-Z ]{1,50}-----)?",
    ),
    "slack_token": ("xox xapp-", r"xox[abeprs]-[\w-]{10,}|xapp-\d-[\w-]{10,}"),
    "stripe_key": ("sk_ rk_ whsec_", r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}|whsec_[A-Za-z0-9+/]{24,}={0,2}"),
    "url_password": ("://", rf"://[^\s/:@\"']{{0,100}}+:(?!{_STAND_IN})(?P<value>[^\s/@\"']{{3,200}}+)@"),
}


class _Pattern(NamedTuple):
    label: str
    whole: regex.Pattern[str]
    # It never matches, so a partial search tells where the first attempt starts that reaches the end.
    unfinished: regex.Pattern[str]


def _compiled(label: str, text: str) -> _Pattern:
    return _Pattern(label.upper(), regex.compile(text), regex.compile(rf"(?:{text})[^\s\S]"))


class Patterns(Detector):
    """A group named `value` is what is masked of a match."""

    is_service = False

    def __init__(self, name: str, config: GuardrailConfig) -> None:
        super().__init__(name, config)
        self._own = list(starmap(_compiled, config.patterns.items()))
        self._ready: list[tuple[set[str], _Pattern]] = []
        for label in PRESETS if "secrets" in config.presets else config.presets:
            openings, text = PRESETS[label][0].split(), PRESETS[label][1]
            unfinished = (each[:end] + _MORE for each in openings for end in range(1, len(each)))
            self._ready.append(({*openings, *unfinished}, _compiled(label, text)))
        self._finder = AhoCorasick(list({each for openings, _ in self._ready for each in openings}))

    def reads(self, subject: Subject) -> Collection[str]:
        return ("text", "name")

    async def judge(self, subject: Subject, items: Mapping[Item, str], side: Side) -> list[Verdict]:
        return await subject.share.run(self._judge, items)

    def _judge(self, items: Collection[Item]) -> list[Verdict]:
        verdicts, room = [], 5 * MAX_VALUES
        with _time_limit(sum(len(item.content) + 100 for item in items)) as left:
            for kind, content in items:
                patterns = self._for(text := reading(content))
                matches = list(islice(_matches(patterns, text, 0, left()), room)) if patterns else []
                if not matches:
                    verdicts.append(CLEAN)
                    continue
                if not (room := room - len(matches)):
                    raise Failed("there were too many matches", is_inputs_doing=True)
                spans = merged(_spans(matches))
                if kind == "name":  # an id's random characters would match by chance
                    spans = [span for span in spans if _stands_alone(text, span)]
                verdicts.append(Verdict(spans) if spans else CLEAN)
        return verdicts

    def _for(self, text: str) -> list[_Pattern]:
        """Those that may match in it."""
        if len(text) > LONG:  # the list of what was found could be huge
            return [pattern for _, pattern in self._ready] + self._own
        if not (found := self._finder.find_matches_as_strings(text, overlapping=True)):
            return self._own
        return [pattern for openings, pattern in self._ready if not openings.isdisjoint(found)] + self._own

    def settled(self, text: str, start: int, *, is_whole: bool) -> tuple[int, list[Span]]:
        """For a growing text: how far its matches after `start` are final, and those matches."""
        with _time_limit(len(text)) as left:
            return self._settled(text, start, is_whole, left())

    def settled_at_once(self, text: str, start: int, *, is_whole: bool) -> tuple[int, list[Span]] | None:
        """The same, unless it needs a thread. For most chunks, that would cost more than the search."""
        if len(text) <= SHORT:
            with suppress(TimeoutError):
                return self._settled(text, start, is_whole, AT_ONCE)
        return None

    def _settled(self, text: str, start: int, is_whole: bool, seconds: float) -> tuple[int, list[Span]]:
        patterns, is_long = self._for(text[start:] + _MORE), len(text) > SHORT
        cut, matches = len(text), list(_matches(patterns, text, start, seconds))
        for each in () if is_whole else patterns:
            if found := each.unfinished.search(
                text, start, partial=True, concurrent=is_long, timeout=seconds
            ):
                cut = min(cut, found.start())
        if not matches:
            return cut, []
        for _, match in sorted(matches, key=lambda each: -each[1].start()):
            cut = match.start() if match.start() < cut < match.end() else cut
        return cut, merged(_spans(each for each in matches if each[1].end() <= cut))


def _matches(
    patterns: list[_Pattern], text: str, start: int, seconds: float
) -> Iterator[tuple[str, regex.Match[str]]]:
    for label, pattern, _ in patterns:
        for match in pattern.finditer(text, start, concurrent=len(text) > SHORT, timeout=seconds):
            yield label, match


def _spans(matches: Iterable[tuple[str, regex.Match[str]]]) -> Iterator[Span]:
    for label, match in matches:
        yield Span(*match.span("value" if match.groupdict().get("value") else 0), label)


def _stands_alone(text: str, span: Span) -> bool:
    return not regex.search(r"\w", text[max(0, span.start - 1) : span.start] + text[span.end : span.end + 1])


@contextmanager
def _time_limit(size: int) -> Iterator[Callable[[], float]]:
    """Gives a function that tells the seconds which are left, or raises."""
    end = time.thread_time() + SECONDS + SECONDS_A_MEGABYTE * size / 2**20

    def left() -> float:
        if (seconds := end - time.thread_time()) <= 0:
            raise TimeoutError
        return seconds

    try:
        yield left
    except (TimeoutError, MemoryError):
        raise Failed("its expressions took too long", is_inputs_doing=True) from None
