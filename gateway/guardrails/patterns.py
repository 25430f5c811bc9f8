"""The operator's regular expressions, and ready ones for common secrets."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice

import regex

from ..config.guardrails import GuardrailConfig, Side
from .detector import CLEAN, Detector, Failed, Subject, Verdict
from .spans import Span, merged, reading
from .texts import Item
from .vault import MAX_VALUES

SECONDS, SECONDS_A_MEGABYTE = 2, 2  # of CPU, for all of a guardrail's expressions on one request
SHORT = 1000  # characters
AT_ONCE = 0.001  # seconds that a short text may take on the event loop

_START = r"(?<![A-Za-z0-9](?<!\\[nrt]))"  # of a word; in source code, `\n` ends one
PRESETS = {
    "api_key": rf"{_START}sk-(?=[\w-]{{0,200}}\d)[\w-]{{32,}}",  # OpenAI's, Anthropic's, and many after them
    "aws_key": rf"{_START}(?:AKIA|ASIA)[A-Z0-9]{{16}}\b"
    r"|(?i:secret_?access_?key)\W{1,8}(?P<value>[A-Za-z0-9/+]{40})",
    "github_token": r"gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{50,}",
    "google_key": r"AIza[\w-]{35}",
    "jwt": rf"{_START}(?<![_-])eyJ[\w-]{{8,}}+\.eyJ[\w-]{{8,}}+\.[\w-]*",
    "private_key": r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----(?:[^-]++|-(?!----)){0,500}+"
    r"(?:-----END [A-Z ]{1,50}-----)?",
    "slack_token": r"xox[abeprs]-[\w-]{10,}|xapp-\d-[\w-]{10,}",
    "stripe_key": r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}|whsec_[A-Za-z0-9+/]{24,}={0,2}",
    "url_password": r"://[^\s/:@\"']{0,100}+:(?P<value>[^\s/@\"']{3,200}+)@",
}


class Patterns(Detector):
    """A group named `value` is what is masked of a match."""

    def __init__(self, name: str, config: GuardrailConfig) -> None:
        super().__init__(name, config)
        ready = PRESETS if "secrets" in config.presets else {each: PRESETS[each] for each in config.presets}
        written = [*ready.items(), *config.patterns.items()]
        self._patterns = [(label.upper(), regex.compile(text)) for label, text in written]
        # These never match, so a partial search tells where the first attempt starts that reaches the end.
        self._unfinished = [regex.compile(rf"(?:{text})[^\s\S]") for _, text in written]

    def reads(self, subject: Subject) -> Collection[str]:
        return ("text", "name")

    async def judge(self, subject: Subject, items: Mapping[Item, str], side: Side) -> list[Verdict]:
        return await subject.share.run(self._judge, items)

    def _judge(self, items: Collection[Item]) -> list[Verdict]:
        verdicts, room = [], 5 * MAX_VALUES
        with _time_limit(sum(len(item.content) + 100 for item in items)) as end:
            for kind, content in items:
                text = reading(content)
                matches = list(islice(self._matches(text, 0, end), room))
                if not (room := room - len(matches)):
                    raise Failed("there were too many matches", is_inputs_doing=True)
                spans = merged(_spans(matches))
                if kind == "name":  # an id's random characters would match by chance
                    spans = [span for span in spans if _stands_alone(text, span)]
                verdicts.append(Verdict(spans) if spans else CLEAN)
        return verdicts

    def settled(self, text: str, start: int, *, is_whole: bool) -> tuple[int, list[Span]]:
        """For a growing text: how far its matches after `start` are final, and those matches."""
        with _time_limit(len(text)) as end:
            return self._settled(text, start, is_whole, end)

    def settled_at_once(self, text: str, start: int, *, is_whole: bool) -> tuple[int, list[Span]] | None:
        """The same, unless it needs a thread. For most chunks, that would cost more than the search."""
        if len(text) <= SHORT:
            with suppress(TimeoutError):
                return self._settled(text, start, is_whole, time.thread_time() + AT_ONCE)
        return None

    def _settled(self, text: str, start: int, is_whole: bool, end: float) -> tuple[int, list[Span]]:
        cut, matches, is_long = len(text), list(self._matches(text, start, end)), len(text) > SHORT
        for pattern in () if is_whole else self._unfinished:
            if found := pattern.search(text, start, partial=True, concurrent=is_long, timeout=_left(end)):
                cut = min(cut, found.start())
        for _, match in sorted(matches, key=lambda each: -each[1].start()):
            cut = match.start() if match.start() < cut < match.end() else cut
        return cut, merged(_spans(each for each in matches if each[1].end() <= cut))

    def _matches(self, text: str, start: int, end: float) -> Iterator[tuple[str, regex.Match[str]]]:
        for label, pattern in self._patterns:
            for match in pattern.finditer(text, start, concurrent=len(text) > SHORT, timeout=_left(end)):
                yield label, match


def _spans(matches: Iterable[tuple[str, regex.Match[str]]]) -> Iterator[Span]:
    for label, match in matches:
        yield Span(*match.span("value" if match.groupdict().get("value") else 0), label)


def _stands_alone(text: str, span: Span) -> bool:
    return not regex.search(r"\w", text[max(0, span.start - 1) : span.start] + text[span.end : span.end + 1])


def _left(end: float) -> float:
    if (left := end - time.thread_time()) <= 0:
        raise TimeoutError
    return left


@contextmanager
def _time_limit(size: int) -> Iterator[float]:
    try:
        yield time.thread_time() + SECONDS + SECONDS_A_MEGABYTE * size / 2**20
    except (TimeoutError, MemoryError):
        raise Failed("its expressions took too long", is_inputs_doing=True) from None
