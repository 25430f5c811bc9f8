"""Google's Gemini models."""

import re
from typing import Literal

from ...dialects.codec import ModelAbilities
from .family import Family

_ID = re.compile(r"gemini-(\d{1,2})(?:\.(\d{1,2}))?(?!\d)")
_EFFORTS = ("low", "medium", "high")
_UNTHINKING = Family("gemini", {"gemini": ModelAbilities(media_in_tool_results=False)}, "never")
_DOUBTFUL = frozenset({"frequency_penalty", "presence_penalty", "logprobs"})


def recognise(model: str) -> Family | None:
    found = _ID.search(model)
    if found is None:
        return _unnumbered(model)
    version = int(found[1]), int(found[2] or 0)
    abilities = _abilities(version, pro="-pro" in model, lite="-lite" in model)
    if "-image" in model:  # from 3 on it thinks, but takes no level for that
        is_later = version >= (3, 0)
        abilities = ModelAbilities(media_in_tool_results=is_later, signs_turns=is_later)
        return Family(
            "gemini", {"gemini": abilities}, "always" if is_later else "never", _DOUBTFUL, draws=True
        )
    if version < (2, 5):
        return _UNTHINKING
    hidden: Literal["by default", "always"] = "by default" if abilities.thinking_off else "always"
    return Family("gemini", {"gemini": abilities}, hidden, doubtful=_DOUBTFUL)


def _unnumbered(model: str) -> Family | None:
    if re.search(r"gemini-[a-z-]+-latest", model):  # every model that these have named takes both efforts
        return Family("gemini", {"gemini": ModelAbilities(("low", "high"))}, "always", doubtful=_DOUBTFUL)
    return None


def _abilities(version: tuple[int, int], *, pro: bool, lite: bool) -> ModelAbilities:
    if version < (3, 0):
        return ModelAbilities(
            budgets=(128, 32768) if pro else (512 if lite else 1, 24576),
            thinking_off=None if pro else "zero_budget",
            media_in_tool_results=False,
        )
    if pro:
        return ModelAbilities(efforts=("low", "high") if version == (3, 0) else _EFFORTS)
    return ModelAbilities(efforts=("minimal", *_EFFORTS) if lite or version <= (3, 5) else _EFFORTS)
