"""Finds a model's family. A new vendor's models are one more module with a `recognise` function."""

from dataclasses import replace

from ...config.family import FamilyConfig
from ...dialects.codec import ModelAbilities
from ...errors import SetupError
from . import claude, gemini, openai
from .family import Family

_RECOGNISERS = (openai.recognise, claude.recognise, gemini.recognise)


def family_of(model: str) -> Family:
    """`model` is the upstream's own id, which may have a provider's prefix or suffix."""
    return next(filter(None, (recognise(model) for recognise in _RECOGNISERS)), Family())


def configured_family(model: str, config: FamilyConfig, public_id: str) -> Family:
    family = family_of(config.like or model)
    if config.like and family == Family():
        raise SetupError(
            f"models.{public_id}.routes: family {config.like!r} is not known; "
            "name a GPT, Claude or Gemini model, such as 'gpt-5.5'"
        )
    if config.efforts:
        return replace(family, hidden_reasoning="by default" if "none" in config.efforts else "always")
    return family


def overruled(abilities: ModelAbilities, config: FamilyConfig) -> ModelAbilities | None:
    """None if the config says nothing of them."""
    changes = config.model_dump(include={"sampling", "forced_tools"}, exclude_none=True)
    if config.efforts is not None:
        can_stop = "none" in config.efforts
        # Where a switch turns thinking off, `none` is no effort that could be sent.
        efforts = [each for each in config.efforts if each != "none" or not abilities.thinking_off]
        changes |= {
            "efforts": tuple(efforts),
            "budgets": None,
            "thinking_off": abilities.thinking_off if can_stop else None,
            "thinks_by_default": abilities.thinks_by_default or not can_stop,
        }
    return replace(abilities, **changes) if changes else None
