"""What is known of a model from its id."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from ...dialects.codec import ModelAbilities


@dataclass(frozen=True, slots=True)
class Family:
    """What the models of one line and version take. The defaults assume nothing."""

    name: str = "unknown"  # a provider may choose its profile, and so the protocol, by this
    # By protocol, because one model takes different fields and efforts over each.
    abilities: Mapping[str, ModelAbilities] = field(default_factory=dict)
    # When it reasons without showing all of it; None leaves it to the profile.
    hidden_reasoning: Literal["never", "on request", "by default", "always"] | None = None
    doubtful: frozenset[str] = frozenset()  # fields that only some of its models take: sent, but not listed
    draws: bool = False  # it may answer with pictures, unasked
    caches_on_request: bool = False  # only up to cache marks
    output_limit: int | None = None  # if it is below the limit that is sent by default
    image_tokens: int | None = None  # the most that it bills for one image, if that is unusually many
    takes_image_format: bool | None = None  # `response_format` on images; None leaves it to the profile
