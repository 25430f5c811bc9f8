"""Writes the thinking and sampling settings, in the form that the model takes."""

from ...conversation import MAX_OUTPUT_TOKENS, Json, Request, Thinking
from ...errors import Unsupported
from ..codec import ModelAbilities
from ..content import budget_for, is_client_default, sent_budget, sent_effort
from ..fields import name_changed

MINIMUM_BUDGET = 1024

# An unknown model gets what the caller asked for, in the caller's form.
UNKNOWN_MODEL = ModelAbilities(
    ("low", "medium", "high", "max"), (MINIMUM_BUDGET, MAX_OUTPUT_TOKENS), "disabled"
)


def write_settings(request: Request, abilities: ModelAbilities | None, max_tokens: int) -> Json:
    abilities = abilities or UNKNOWN_MODEL
    fields = _thinking(request, request.thinking, abilities, max_tokens) if request.thinking else {}
    kind = fields.get("thinking", {}).get("type")
    if request.thinking and request.thinking.on_mismatch and kind in ("enabled", "adaptive"):
        fields["thinking"]["block_binding"] = {"prefix_mismatch_behavior": request.thinking.on_mismatch}
    if kind == "enabled" and request.tool_choice and request.tool_choice.mode == "required":
        raise Unsupported("tool_choice cannot force a call while this model thinks", param="tool_choice")
    return fields | _sampling(request, abilities, thinks=kind in ("enabled", "adaptive"))


def _thinking(request: Request, thinking: Thinking, abilities: ModelAbilities, max_tokens: int) -> Json:
    if not (abilities.efforts or abilities.budgets):
        name_changed(request, *["thinking"] * (thinking.effort != "none"))
        return {}
    if thinking.effort_only:
        named: Json = {"thinking": {"type": "adaptive"}} if thinking.on_mismatch else {}
        if thinking.effort and abilities.efforts:
            named["output_config"] = {"effort": sent_effort(request, abilities.efforts)}
        elif thinking.effort:
            name_changed(request, "effort")
        return named
    if thinking.effort == "none" and abilities.thinking_off:
        return {"thinking": {"type": abilities.thinking_off}}
    if not abilities.efforts or (abilities.budgets and thinking.budget):
        if max_tokens <= MINIMUM_BUDGET:
            name_changed(request, "thinking")
            return {}
        budget = budget_for(thinking)
        if budget >= max_tokens:
            budget = max_tokens // 2  # the rest is for the answer
        return {
            "thinking": {
                "type": "enabled",
                "budget_tokens": sent_budget(request, max(budget, MINIMUM_BUDGET)),
            }
        }
    # Newer models leave the text out unless it is asked for.
    fields: Json = {"thinking": {"type": "adaptive", "display": "summarized"}}
    if thinking.effort or thinking.budget:
        fields["output_config"] = {"effort": sent_effort(request, abilities.efforts)}
    return fields


def _sampling(request: Request, abilities: ModelAbilities, *, thinks: bool) -> Json:
    # 1 is the default of both, and most models refuse the two together.
    fields = {
        name: value
        for name, value in request.sampling.items()
        if not (name in ("temperature", "top_p") and value == 1)
    }
    for name, value in list(fields.items()):
        if not abilities.sampling or name not in ("temperature", "top_p", "top_k"):
            problem = "is not supported by this model"
        elif thinks and not (name == "top_p" and value >= 0.95):
            problem = "cannot be changed while this model thinks"
        elif name == "temperature" and value > 1:
            problem = "must be at most 1 for this model"
        else:
            continue
        if not is_client_default(name, fields.pop(name)):
            raise Unsupported(f"{name} {problem}", param=name)
        request.notes.drop(name)
    if "temperature" in fields and fields.pop("top_p", None) is not None:
        name_changed(request, "top_p")
    return fields
