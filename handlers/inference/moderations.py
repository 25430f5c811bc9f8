"""Judging content, with a moderation model or with any chat model."""

from ...gateway.dialects.chat.caller_answer import write_usage
from ...gateway.errors import BadRequest
from ...gateway.pipeline.pipeline import perform
from ...gateway.tasks.moderation.by_chat import ChatModeration
from ...gateway.tasks.moderation.native import ModerationTask, read_submissions
from ...generated import operations as op
from ...generated.models import Moderation, ModerationRequest
from ..call import Call, handles


@handles(op.create_moderation)
async def create_moderation(call: Call[ModerationRequest]) -> Moderation:
    name = call.body["model"] if "model" in call.body else _first_moderation_model(call)
    model = await call.model(name, "moderation", "chat")
    kind = ChatModeration if model.config.task == "chat" else ModerationTask
    verdicts = await perform(call, model, kind(read_submissions(call.body), call.body))
    return {
        "id": call.ticket.id,
        "model": verdicts.model,
        "results": verdicts.results,
        "usage": write_usage(verdicts.usage),
    }


def _first_moderation_model(call: Call[ModerationRequest]) -> str:
    for model in call.deployment.models.configured(call.key, "moderation"):
        return model.id
    raise BadRequest(
        "model is required, as there is no moderation model here; name a chat model", param="model"
    )
