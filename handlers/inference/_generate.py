"""What the handlers of every dialect do once its codec has read the request."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar
from urllib.parse import quote

from ...gateway.conversation import Answer, Request
from ...gateway.dialects.codec import CallerCodec
from ...gateway.limits.limiter import off_loop_if_heavy
from ...gateway.models.catalog import Model
from ...gateway.pipeline.pipeline import perform, perform_stream
from ...gateway.resources.attachments import attach_files
from ...gateway.tasks.chat.task import Chat, StreamedChat
from ...gateway.upstreams.adapt import media_in
from ...generated.models import TokenCount
from ..call import Call, Stream
from ..resources._storage import storage
from ._streams import event_stream, write_events

Whole = TypeVar("Whole")

MAX_OMISSIONS_HEADER = 1000
MAX_BETAS = 64


async def generate(call: Call, codec: CallerCodec, write_whole: Callable[[Answer], Whole]) -> Whole | Stream:
    """`write_whole` is `codec.whole`, which gives the answer its dialect's type."""
    if codec.request.stream:
        return await generate_stream(call, codec)
    return write_whole(await generate_whole(call, codec))


async def generate_whole(call: Call, codec: CallerCodec) -> Answer:
    model = await model_for(call, codec.request, codec.omitted_tools)
    return await perform(call.deployment, call.ticket, model, Chat(codec.request, call.ticket))


async def generate_stream(call: Call, codec: CallerCodec) -> Stream:
    model = await model_for(call, codec.request, codec.omitted_tools)
    events = perform_stream(call.deployment, call.ticket, model, StreamedChat(codec.request, call.ticket))
    return event_stream(codec.stream_type, events, partial(write_events, codec), codec.failure)


async def model_for(call: Call, request: Request, omitted_tools: Sequence[str] = ()) -> Model:
    model = await call.model(request.model, "chat")
    _read_betas(call, request)
    await _attach_files(call, model, request)
    if omitted_tools:
        names = ", ".join(quote(name, safe="") for name in dict.fromkeys(omitted_tools))
        call.reply_headers["x-omitted-tools"] = names[:MAX_OMISSIONS_HEADER].rstrip(", ")
    return model


async def _attach_files(call: Call, model: Model, request: Request) -> None:
    if any(media_in(request)):
        await attach_files(storage(call), model, request)


def _read_betas(call: Call, request: Request) -> None:
    if header := call.headers.get("anthropic-beta"):
        request.betas = tuple(dict.fromkeys(header.replace(",", " ").split()))[:MAX_BETAS]


async def count_tokens(call: Call, request: Request) -> TokenCount:
    model = await call.model(request.model, "chat")
    destination = model.preferred
    await _attach_files(call, model, request)
    _read_betas(call, request)
    known = destination.route.workarounds.of(call.key.team.id)
    prompt = await off_loop_if_heavy(destination.route.prepare, request, known)
    window = await destination.checked_window()
    count = await destination.counter.count(prompt)
    count = window.with_room_for(count, request.max_tokens)
    parts = await destination.counter.breakdown(prompt, count)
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
