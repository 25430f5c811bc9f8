"""What the handlers of every dialect do once its codec has read the request."""

from typing import Any
from urllib.parse import quote

from ..gateway.conversation import Request
from ..gateway.dialects.codec import CallerCodec
from ..gateway.inference import Generation
from ..generated.models import TokenCount
from .call import Call, Reply, Stream

MAX_OMISSIONS_HEADER = 1000


async def generate(call: Call[Any], codec: CallerCodec) -> Reply:
    request = codec.request
    generation = Generation(call.deployment, call.ticket, call.model(request.model, "chat"), request)
    if codec.omitted_tools:
        names = ", ".join(quote(name, safe="") for name in dict.fromkeys(codec.omitted_tools))
        call.reply_headers["x-omitted-tools"] = names[:MAX_OMISSIONS_HEADER].rstrip(", ")
    if request.stream:
        return Stream(codec.stream_type, generation.stream(codec))
    return codec.whole(await generation.whole())


async def count_tokens(call: Call[Any], request: Request) -> TokenCount:
    destination = call.model(request.model, "chat").preferred
    prompt = destination.route.prepare(request)
    window = await destination.sure_window()
    count = await destination.counter.count(prompt)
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
