"""Writes `generationConfig`, with thinking in the form that the model takes."""

from ...conversation import Json, Request, Thinking, media_in
from ..codec import ModelAbilities
from ..content import budget_for, sent_budget, sent_effort
from ..fields import name_changed
from .caller_request import SAMPLING_FIELDS
from .upstream_request import without_schema_keyword

# An unknown model gets what the caller asked for, in the caller's form.
UNKNOWN_MODEL = ModelAbilities(("low", "medium", "high"), (1, 32768), "zero_budget")
_PICTURE_FIELDS = {"aspect_ratio": "aspectRatio", "image_size": "imageSize"}


def write_settings(request: Request, abilities: ModelAbilities) -> Json:
    # Most models refuse a penalty, even one of 0.
    config = {
        SAMPLING_FIELDS[name]: value
        for name, value in request.sampling.items()
        if value or "penalty" not in name
    }
    if request.max_tokens:
        config["maxOutputTokens"] = request.max_tokens
    if request.n > 1:
        config["candidateCount"] = request.n
    if request.stop:
        config["stopSequences"] = request.stop
    if request.logprobs is not None:
        config["responseLogprobs"] = True
    if request.logprobs:
        config["logprobs"] = request.logprobs
    if output := request.output_format:
        name_changed(request, "format_name")
        config["responseMimeType"] = "application/json"
        if output.schema:
            described = {"description": output.description} if output.description else {}
            config["responseJsonSchema"] = described | without_schema_keyword(output.schema)
    if (pictures := request.pictures) is not None:
        config["responseModalities"] = ["TEXT", "IMAGE"]
        if pictures:
            config["imageConfig"] = {_PICTURE_FIELDS[name]: value for name, value in pictures.items()}
    if request.thinking and (abilities.efforts or abilities.budgets):
        config["thinkingConfig"] = _thinking(request, request.thinking, abilities)
    elif request.thinking and request.thinking.effort != "none":
        name_changed(request, "thinking")
    if request.tools and request.parallel_tool_calls is False:
        name_changed(request, "parallel_tool_calls")
    details = {media.detail for media in media_in(request)}
    if details == {"low"}:
        config["mediaResolution"] = "MEDIA_RESOLUTION_LOW"
    return config


def _thinking(request: Request, thinking: Thinking, abilities: ModelAbilities) -> Json:
    """A model that cannot stop thinking does the least that it can."""
    if thinking.effort == "none" and abilities.thinking_off:
        return {"thinkingBudget": 0}
    config: Json = {} if thinking.effort == "none" else {"includeThoughts": True}
    if not (thinking.effort or thinking.budget):
        # -1 lets the model choose. Without it, Flash-Lite 2.5 would not think.
        return config if abilities.efforts else config | {"thinkingBudget": -1}
    if abilities.budgets and (thinking.budget or not abilities.efforts):
        least, most = abilities.budgets
        return config | {"thinkingBudget": sent_budget(request, min(max(budget_for(thinking), least), most))}
    return config | {"thinkingLevel": sent_effort(request, abilities.efforts).upper()}
