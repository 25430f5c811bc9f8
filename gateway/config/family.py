"""The config keys that say what a model takes, where its id does not."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, StrictBool

from .values import Section

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


def _has_a_level(efforts: list[Effort]) -> list[Effort]:
    if set(efforts) == {"none"}:
        raise ValueError("needs an effort beside 'none'; write [] for a model that does not reason")
    return efforts


Efforts = Annotated[list[Effort], AfterValidator(_has_a_level)]


class FamilyConfig(Section):
    """A route's `family`. Each key that is set overrules what is known of the model."""

    like: str | None = None  # the id of a known model whose rules it follows; `family = "ID"` is short for it
    protocol: Literal["chat", "responses"] | None = None  # openai and azure: the only protocol to use
    efforts: Efforts | None = None  # the reasoning efforts that it takes
    sampling: StrictBool | None = None  # whether it takes `temperature` and the like
    forced_tools: StrictBool | None = None  # whether `tool_choice` may demand a call


FamilyOrId = Annotated[
    FamilyConfig, BeforeValidator(lambda value: {"like": value} if isinstance(value, str) else value)
]
