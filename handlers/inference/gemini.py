"""Generating and counting in Google's dialect."""

from typing import NotRequired, TypedDict

from ...gateway.dialects.gemini.caller_answer import GeminiArrayCaller, GeminiCaller
from ...gateway.dialects.gemini.caller_request import read_count_request
from ...generated import operations as op
from ...generated.models import GeminiAnswer, GeminiCountRequest, GeminiRequest, GeminiTokenCount
from ..call import Call, Stream, handles
from ._generate import count_tokens, generate_stream, generate_whole


class _ModelInPath(TypedDict):
    """The parameters of Google's paths that name a model."""

    model: str
    publisher: NotRequired[str]


@handles(op.generate_gemini_content)
async def generate_gemini_content(
    call: Call[GeminiRequest, op.GenerateGeminiContentParameters],
) -> GeminiAnswer:
    codec = await call.share.run_if_heavy(GeminiCaller, _model(call), call.body)
    return codec.whole(await generate_whole(call, codec))


@handles(op.stream_gemini_content)
async def stream_gemini_content(call: Call[GeminiRequest, op.StreamGeminiContentParameters]) -> Stream:
    kind = GeminiCaller if call.parameters.get("alt") == "sse" else GeminiArrayCaller
    codec = await call.share.run_if_heavy(kind, _model(call), call.body, stream=True)
    return await generate_stream(call, codec)


@handles(op.count_gemini_tokens)
async def count_gemini_tokens(
    call: Call[GeminiCountRequest, op.CountGeminiTokensParameters],
) -> GeminiTokenCount:
    count = await count_tokens(
        call, await call.share.run_if_heavy(read_count_request, _model(call), call.body)
    )
    return {"totalTokens": count["input_tokens"], **count}


def _model(call: Call[object, _ModelInPath]) -> str:
    """In Vertex mode, Google's SDK sends the id `lab/name` as the model `name` of the publisher `lab`."""
    publisher, name = call.parameters.get("publisher", "google"), call.parameters["model"]
    return name if publisher == "google" else f"{publisher}/{name}"
