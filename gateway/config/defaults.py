"""The config keys for what a chat request is given where its caller sends nothing."""

from decimal import Decimal
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, JsonValue, StrictBool, StrictInt, model_validator

from .family import Effort
from .values import Positive, Section

OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


def _as_json(value: object) -> object:
    """The file's fractions are read as decimals."""
    if isinstance(value, dict):
        return {name: _as_json(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_as_json, value))
    return float(value) if isinstance(value, Decimal) else value


def _switch_or_budget(value: object) -> object:
    if value is None or value is False or (isinstance(value, int) and value > 0):
        return value
    raise ValueError("should be true, false, or a number of tokens")


class DefaultsConfig(Section):
    """A chat model's or a route's `defaults`. What the caller sends outranks them."""

    temperature: Annotated[float, Field(ge=0, le=2)] | None = None  # as in a chat request
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None  # likewise
    top_k: Positive | None = None  # likewise
    frequency_penalty: Annotated[float, Field(ge=-2, le=2)] | None = None  # likewise
    presence_penalty: Annotated[float, Field(ge=-2, le=2)] | None = None  # likewise
    seed: StrictInt | None = None  # likewise
    stop: list[str] | None = None  # likewise
    reasoning_effort: Effort | None = None  # likewise; `none` turns thinking off
    # whether it thinks, or its budget for that in tokens
    thinking: Annotated[StrictBool | Positive | None, BeforeValidator(_switch_or_budget)] = None
    # the provider's own fields, added to the body as they are
    extra_body: Annotated[dict[str, JsonValue], BeforeValidator(_as_json)] = {}

    @model_validator(mode="before")
    @classmethod
    def _sets_no_output_limit(cls, given: Any) -> Any:
        if isinstance(given, dict) and (
            name := next((each for each in OUTPUT_LIMITS if each in given), None)
        ):
            raise ValueError(f"{name} would cut answers short that could fit; remove it")
        return given

    def under(self, other: "DefaultsConfig") -> "DefaultsConfig":
        """These, with what the other sets in their place."""
        own = other.model_dump(exclude_unset=True)
        if own.keys() & {"reasoning_effort", "thinking"}:  # the two say one thing
            own = {"reasoning_effort": None, "thinking": None} | own
        return self.model_copy(update=own | {"extra_body": self.extra_body | other.extra_body})
