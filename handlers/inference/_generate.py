"""What the handlers of every dialect do once its codec has read the request."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from ...gateway.conversation import Answer, Events, Request, media_in
from ...gateway.dialects.codec import CallerCodec
from ...gateway.generation.access import identify
from ...gateway.generation.generate import generate, whole_answer
from ...gateway.generation.hooks import Hook
from ...gateway.generation.tools.hosted import open_hosted
from ...gateway.generation.window import Truncation
from ...gateway.models.catalog import Model
from ...gateway.resources.attachments import Attachments
from ...gateway.scope import Scope
from ...generated.models import TokenCount
from ..call import Call, Stream
from ..resources._storage import storage
from ._streams import event_stream, write_events

Whole = TypeVar("Whole")

MAX_BETAS = 64


async def respond(call: Call, codec: CallerCodec, write_whole: Callable[[Answer], Whole]) -> Whole | Stream:
    """`write_whole` is `codec.whole`, which gives the answer its dialect's type."""
    if codec.request.stream:
        return await generate_stream(call, codec)
    return write_whole(await generate_whole(call, codec))


async def generate_whole(call: Call, codec: CallerCodec) -> Answer:
    return await whole_answer(await _events(call, codec))


async def generate_stream(call: Call, codec: CallerCodec) -> Stream:
    events, write = await _events(call, codec), partial(write_events, codec)
    return event_stream(events, write, codec.failure, codec.stream_type, codec.keep_alive)


async def _events(call: Call, codec: CallerCodec) -> Events:
    model = await model_for(call, codec.request)
    hooks: Sequence[Hook] = [Attachments(storage(call))] if any(media_in(codec.request)) else ()
    if tools := await open_hosted(call, model, codec.request):
        hooks = [*hooks, _RaisesFailure()]
    return generate(call, model, codec.request, hooks=hooks, tools=tools)


class _RaisesFailure(Hook):
    """These dialects have no answer that says it failed, as a Response can."""

    async def after(self, scope: Scope, answer: Answer) -> None:
        if failure := answer.failure:
            failure.message += "; the steps before this one are charged"
            failure.final = True  # or an SDK would run the tools, and pay for the steps, again
            raise failure


async def model_for(call: Call, request: Request) -> Model:
    model = await call.model(request.model, "chat")
    if header := call.headers.get("anthropic-beta"):
        request.betas = tuple(dict.fromkeys(header.replace(",", " ").split()))[:MAX_BETAS]
    return model


async def count_tokens(call: Call, request: Request, truncation: Truncation | None = None) -> TokenCount:
    model = await model_for(call, request)
    destination = model.preferred
    await open_hosted(call, model, request)
    identify(call, request)
    await Attachments(storage(call)).before(call, model, request)
    if truncation:
        await truncation.fit(call, model)
        request = truncation.request
    request = await call.screened(model, request)
    known = destination.route.workarounds.of(call.key.team.id)
    prompt = await call.share.run_if_heavy(destination.route.prepare, request, known)
    window = await destination.checked_window()
    count = await destination.counter.count(call.share, prompt)
    count = window.with_room_for(count, request.max_tokens)
    parts = await destination.counter.breakdown(call.share, prompt, count)
    return {
        "input_tokens": count.tokens,
        "context_window": window.size,
        "safety_margin": window.margin,
        "max_output_tokens_available": window.available(count.tokens),
        "granted_max_tokens": window.grant(count.tokens, request.max_tokens),
        "breakdown": {
            "content": parts.content,
            "tools": parts.tools,
            "scaffolding": parts.scaffolding,
            "images": parts.images,
        },
        "fits": window.fits(count.tokens),
        "exact": count.exact,
    }
