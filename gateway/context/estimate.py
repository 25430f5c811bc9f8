"""The counter of last resort: a prompt's traits, at the rates that its route has shown."""

import math
import string
from dataclasses import dataclass

import orjson

from ..conversation import Reasoning, Request, Text, ToolCall, ToolResult
from .calibration import Rate, Traits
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
KINDS = {
    "digits": string.digits.encode(),
    "symbols": string.punctuation.encode() + b"\n\t",
    "narrow": bytes(range(0xC0, 0xE0)),  # a character's first byte in UTF-8 tells its length
    "wide": bytes(range(0xE0, 0x100)),
}
GUESS_DOUBT = 0.15  # how far a guess from bytes strays from tiktoken


@dataclass(frozen=True, slots=True)
class Survey:
    traits: Traits
    vagueness: float


def scaffolding_traits(request: Request) -> dict[str, float]:
    opens_with_system = bool(request.messages) and request.messages[0].role == "system"
    return {"fixed": 1, "no_system": not opens_with_system, "has_tools": bool(request.tools)}


def survey(request: Request, count: TextCounter | None) -> Survey:
    """Measures all but the media. Without a tokenizer, tokens are guessed from bytes."""
    texts, thoughts = [], []
    calls = sealed = 0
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
    for tool in request.tools:
        texts += [tool.name, tool.description or "", orjson.dumps(tool.parameters or {}).decode()]
    if request.output_format and request.output_format.schema:
        texts.append(orjson.dumps(request.output_format.schema).decode())

    text, thought = "\n".join(filter(None, texts)), "\n".join(thoughts)
    tokens = (count or guess_tokens)(text)
    traits = scaffolding_traits(request) | _kinds(text.encode())
    traits |= {"tools": len(request.tools), "messages": len(request.messages), "calls": calls}
    # A seal may hold the whole reasoning, encrypted, behind a short summary.
    traits |= {"tokens": tokens, "reasoning": max((count or guess_tokens)(thought), sealed // 6)}
    return Survey(traits, 0 if count else GUESS_DOUBT * tokens)


def guess_tokens(text: str) -> int:
    """About what tiktoken would say."""
    data = text.encode()
    kinds = _kinds(data)
    return math.ceil(len(data) / 5.5 + 0.4 * kinds["digits"] + 0.4 * kinds["symbols"] + 0.25 * kinds["wide"])


def _kinds(data: bytes) -> dict[str, float]:
    return {kind: len(data) - len(data.translate(None, members)) for kind, members in KINDS.items()}
