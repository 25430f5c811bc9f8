"""The one way to a chat model, for handlers, Responses, Assistants, batches and compaction."""

from collections.abc import Sequence
from contextlib import aclosing
from functools import partial

from ..conversation import Answer, AnswerEnd, Events, Request
from ..errors import ContextOverflow, Unsupported
from ..models.catalog import Model
from ..pipeline.pipeline import perform, perform_stream
from ..scope import Scope
from ..tasks.chat.task import Chat
from .access import identify
from .hooks import Hook, hooked
from .tools.citations import hooks_of
from .tools.steps import Steps
from .tools.toolset import Toolset
from .window import Truncation


def generate(
    scope: Scope,
    model: Model,
    request: Request,
    *,
    hooks: Sequence[Hook] = (),
    tools: Sequence[Toolset] = (),
    truncation: Truncation | None = None,
) -> Events:
    """The answer's events, in batches, from its start to its end. Unless it is streamed, that may be all.

    A refusal is raised, even after the first events. From the outside in: the hooks, the truncation of
    `request`, the loop over `tools`, and the paid path, on which guardrails check each call.
    """
    identify(scope, request)

    def answer(request: Request) -> Events:
        if not tools:
            return _call_model(model, scope, request)
        return Steps(scope, model, request, tools, partial(_call_model, model)).events()

    async def truncated(truncation: Truncation) -> Events:
        await truncation.fit(scope, model)
        has_begun = False
        while True:
            try:
                async with aclosing(answer(truncation.request)) as batches:
                    async for batch in batches:
                        has_begun = True
                        yield batch
                return
            except ContextOverflow:
                if has_begun or not truncation.halve():
                    raise

    def start() -> Events:
        return truncated(truncation) if truncation else answer(request)

    hooks = [*hooks_of(tools, request), *hooks]
    request.is_edited = bool(tools) or any(hook.edits for hook in hooks)
    return hooked(scope, model, request, hooks, start) if hooks else start()


async def check_carried(scope: Scope, model: Model, request: Request) -> None:
    """Raises if none of the model's routes can carry the request. For work that is done later."""
    identify(scope, request)
    request, refusals = await scope.screened(model, request), []
    for destination in model.destinations:
        try:
            await scope.share.run_if_heavy(destination.route.prepare, request)
            return
        except Unsupported as refusal:
            refusals.append(refusal)
    raise refusals[0]


async def whole_answer(events: Events) -> Answer:
    end = [batch async for batch in events][-1][-1]
    assert isinstance(end, AnswerEnd)
    return end.answer


def _call_model(model: Model, scope: Scope, request: Request) -> Events:
    async def whole() -> Events:
        yield await perform(scope, model, Chat(request))

    return perform_stream(scope, model, Chat(request)) if request.stream else whole()
