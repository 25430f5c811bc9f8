"""Both vendors' lists of models, which share a path."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from ...answer import Answer
from ...check import Check
from ...document import Document
from ...exchange import value_at
from ...options import VENDORS
from ...target import Target
from ...verdicts import Skip, Violation, at_least_one
from .api import accepted, items, served
from .sdks import against, sdk_of

_TYPES = {"openai": "openai.types.Model", "anthropic": "anthropic.types.ModelInfo"}


def from_document(_: Document) -> Iterator[Check]:
    for vendor in VENDORS:
        yield Check(f"{vendor}.models.list", "The list of models has the SDK's type.", vendor, _listed)
        yield Check(f"{vendor}.models.retrieve", "A listed model is found by its id.", vendor, _retrieved)


def _fetched(target: Target, ask: Callable[[Any], object]) -> Answer:
    """Through the SDK, since a server with both lists at one path tells callers apart by their headers."""
    with suppress(Violation), sdk_of(target) as sdk:  # the answer itself is judged
        ask(sdk.models.with_raw_response)
    return served(target.client.history[-1])


def _listing(target: Target) -> Answer:
    """A server with both APIs often has only one vendor's list, and so does not serve the other's."""
    answer = accepted(_fetched(target, lambda models: models.list()), "the list of models")
    first = value_at(answer.json, "data.0")
    shapes = {"openai": value_at(first, "object"), "anthropic": value_at(first, "display_name")}
    if not shapes[target.options.profile] and any(shapes.values()):
        raise Skip("/v1/models has only the other vendor's list")
    return answer


def _listed(target: Target) -> None:
    answer = _listing(target)
    for entry in answer.field("data", list):
        target.violations += against(_TYPES[target.options.profile], entry, answer)
    if target.options.profile == "openai":
        answer.expect_equal("`object` of the list", value_at(answer.json, "object"), "list")
    elif answer.field("has_more", bool):
        answer.field("last_id", str)


def _retrieved(target: Target) -> None:
    wanted = at_least_one([str(each.get("id")) for each in items(_listing(target).json, "data")], "model")[0]
    answer = accepted(_fetched(target, lambda models: models.retrieve(wanted)), "a listed model")
    target.violations += against(_TYPES[target.options.profile], answer.json, answer)
    answer.expect_equal("`id`", value_at(answer.json, "id"), wanted)
