"""What the kinds of guardrail have in common."""

import math
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..billing.ledger import Ledger
from ..billing.notes import Notes
from ..caller import Caller
from ..config.guardrails import GuardrailConfig, Side
from ..limits.limiter import Share
from ..models.catalog import Model
from ..store.rows import Key
from .spans import Span
from .texts import Item

Moderate = Callable[[str, Sequence[Item]], Awaitable[Sequence[Mapping[str, Any]]]]
# The same, with a scope first. Models are called far above this package, so the server hands it down.
Judge = Callable[[Any, str, Sequence[Item]], Awaitable[Sequence[Mapping[str, Any]]]]


@dataclass(frozen=True, slots=True)
class Subject:
    """The request that is checked."""

    key: Key
    model: Model | None  # a direct call of an MCP server has none
    share: Share
    caller: Caller
    ledger: Ledger
    ticket: Notes | None  # a count has none
    moderate: Moderate  # asks a model of the catalog for a result on each item


class Verdict(NamedTuple):
    """What a detector says of one item. By default, that it found nothing."""

    spans: Sequence[Span] = ()
    rewritten: str | None = None  # a service's own text in its place
    is_flagged: bool = False  # as a whole
    holdback: int = 0  # characters at the end of a stream's text that may yet change


CLEAN = Verdict()


class Rejected(Exception):
    """A service blocks the items together, so nothing is learnt of any one. It may give a reason."""


class Failed(Exception):
    """No verdict could be had. The message is logged, so it quotes neither the text nor an answer."""

    def __init__(self, cause: str, *, is_inputs_doing: bool = False) -> None:
        super().__init__(cause)
        self.is_inputs_doing = is_inputs_doing  # then it never lets the input through


class Detector(ABC):
    """One kind of guardrail."""

    batch: float = math.inf  # the most items for one call
    batch_size: float = math.inf  # and the most characters
    piece: int | None = None  # a longer text is cut into pieces, which are remembered apart
    finds_spans = True  # otherwise it judges a text whole, and a stream by all of it so far
    is_service = True  # its work is the operator's cost
    reads_seams = True
    overhead = 0  # what each item costs beside its own length, in characters

    def __init__(self, name: str, config: GuardrailConfig) -> None:
        self.name, self.config = name, config

    def reads(self, subject: Subject) -> Collection[str]:
        """The kinds of item that it is given."""
        return ("text",)

    def context(self, subject: Subject) -> str:
        """What a verdict depends on, beside the team and the item."""
        return ""

    @abstractmethod
    async def judge(self, subject: Subject, items: Mapping[Item, str], side: Side) -> Sequence[Verdict]:
        """A verdict for each item, which comes with its speaker. Raises Rejected or Failed."""

    async def close(self) -> None:  # noqa: B027
        """Ends its connections."""
