"""The estimate, when nothing can count: a prompt's features, times the rates learned for its route."""

import math
import string
from dataclasses import dataclass

import orjson

from ..conversation import Opaque, Reasoning, Request, Text, ToolCall, ToolResult
from ..limits.json_text import json_as_text
from .calibration import Features, Rate
from .vocabulary import TextCounter

RATES = {
    "fixed": Rate(8, 16),
    "no_system": Rate(4, 10),  # many templates then add a system prompt of their own
    "has_tools": Rate(80, 90, 0.02),
    "tools": Rate(12, 8, 0.15),
    "messages": Rate(4, 1.5, 0.1),
    "calls": Rate(12, 8, 0.15),
    "tokens": Rate(1, 0.1, 0.075),  # by tiktoken
    "reasoning": Rate(1, 0.3, 0.25),  # some templates drop it
    # What a less efficient tokenizer spends beyond tiktoken, by the character:
    "digits": Rate(0, 0.25, 0.15),
    "symbols": Rate(0, 0.15, 0.4),
    "narrow": Rate(0, 0.3, 0.3),  # two bytes long: Cyrillic, Greek, Arabic, accents
    "wide": Rate(0, 0.6, 0.25),  # longer: Chinese, Japanese, Indic scripts, emoji
}
CHARACTER_CLASSES = {
    "digits": string.digits.encode(),
    "symbols": string.punctuation.encode() + b"\n\t",
    "narrow": bytes(range(0xC0, 0xE0)),  # a character's first byte in UTF-8 tells its length
    "wide": bytes(range(0xE0, 0x100)),
}
RUN = 2**22  # characters that are joined into one text
GUESS_ERROR = 0.15  # how far a guess from bytes strays from tiktoken


@dataclass(frozen=True, slots=True)
class PromptFeatures:
    """What is measured in a prompt to estimate it, by the names in RATES."""

    values: Features
    noise: float  # the standard deviation of these measurements, in tokens


def overhead_features(request: Request) -> dict[str, float]:
    opens_with_system = bool(request.messages) and request.messages[0].role == "system"
    return {"fixed": 1, "no_system": not opens_with_system, "has_tools": bool(request.tools)}


def measure(request: Request, count: TextCounter | None) -> PromptFeatures:
    """Measures all but the media. Without a tokenizer, tokens are guessed from bytes."""
    texts, thoughts = [], []
    calls = sealed = 0
    for tool in request.tools:  # first, so that the next turn's text begins as this one's
        texts += [tool.name, tool.description or "", json_as_text(tool.parameters or {})]
    if request.output_format and request.output_format.schema:
        texts.append(json_as_text(request.output_format.schema))
    for message in request.messages:
        texts.append(message.name or "")
        for part in message.parts:
            if isinstance(part, Text):
                texts.append(part.text)
            elif isinstance(part, ToolCall):
                calls += 1
                texts += [part.name, part.arguments]
            elif isinstance(part, ToolResult):
                calls += 1
                texts += [item.text for item in part.content if isinstance(item, Text)]
            elif isinstance(part, Reasoning):
                thoughts.append(part.text)
                sealed += len(orjson.dumps(part.seal.data)) if part.seal else 0
            elif isinstance(part, Opaque):
                sealed += len(orjson.dumps(part.wire))  # most of it is encrypted, or a picture

    runs = _joined([text for text in texts if text])
    tokens = sum(map(count or guess_tokens, runs))
    values = overhead_features(request) | _character_counts(*runs)
    thought = sum(map(count or guess_tokens, _joined(thoughts)))
    values |= {"tools": len(request.tools), "messages": len(request.messages), "calls": calls}
    # A seal may hold the whole reasoning, encrypted, behind a short summary.
    values |= {"tokens": tokens, "reasoning": max(thought, sealed // 6)}
    return PromptFeatures(values, 0 if count else GUESS_ERROR * tokens)


def _joined(texts: list[str]) -> list[str]:
    """As lines of one text; or, if they are long, of several, so that no long text is copied."""
    if sum(map(len, texts)) <= RUN:
        return ["\n".join(texts)]
    half = len(texts) // 2
    return _joined(texts[:half]) + _joined(texts[half:]) if half else texts


def guess_tokens(text: str) -> int:
    """About what tiktoken would say."""
    size, kinds = len(text.encode(errors="replace")), _character_counts(text)
    return math.ceil(size / 5.5 + 0.4 * kinds["digits"] + 0.4 * kinds["symbols"] + 0.25 * kinds["wide"])


def _character_counts(*texts: str) -> dict[str, float]:
    counts: dict[str, float] = dict.fromkeys(CHARACTER_CLASSES, 0)
    for data in (text.encode(errors="replace") for text in texts):
        for kind, members in CHARACTER_CLASSES.items():
            counts[kind] += len(data) - len(data.translate(None, members))
    return counts
