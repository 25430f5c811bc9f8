"""Sizing raw prompts. They have no chat template, so they read a route's calibration and never update it."""

import asyncio
from dataclasses import dataclass

from ..conversation import Message, RawPrompts, Request, Text
from ..limits.limiter import Share
from .calibration import Calibration
from .estimate import measure
from .vocabulary import TextCounter

SPECIAL_TOKENS = 2  # that an engine may put round text, such as the start of a document
GAP_TOKENS = 4  # that mark out a prefix, a suffix and the gap between them
_TEMPLATE_FEATURES = {"fixed": 0, "no_system": 0, "messages": 0}


@dataclass(frozen=True, slots=True, order=True)
class Size:
    """One raw prompt's tokens: a figure that errs high, and the best guess."""

    high: int
    likely: int


def bounds(raw: RawPrompts, scaffolding: int) -> list[int]:
    extra = _markers(raw) + len(raw.suffix.encode()) + scaffolding
    if isinstance(raw.prompts[0], list):
        return [len(ids) + (extra if raw.suffix else 0) for ids in raw.prompts]
    return [len(text.encode()) + extra for text in raw.texts]


async def by_vocabulary(share: Share, raw: RawPrompts, count: TextCounter) -> list[Size]:
    counts = await share.run(lambda: [count(text + raw.suffix) for text in raw.texts])
    return [Size(tokens + _markers(raw), tokens) for tokens in counts]


async def by_estimate(
    share: Share, raw: RawPrompts, count: TextCounter | None, calibration: Calibration, *, templated: bool
) -> list[Size]:
    turns = (Request("", [Message("user", [Text(text + raw.suffix)])]) for text in raw.texts)
    sizes = []
    for features in await share.run(lambda: [measure(turn, count) for turn in turns]):
        values = features.values if templated else {**features.values, **_TEMPLATE_FEATURES}
        likely, high = calibration.predict(values, features.noise)
        sizes.append(Size(max(high, int(values["tokens"])) + _markers(raw), likely))
        await asyncio.sleep(0)  # there may be thousands
    return sizes


def _markers(raw: RawPrompts) -> int:
    return SPECIAL_TOKENS + (GAP_TOKENS if raw.suffix else 0)
