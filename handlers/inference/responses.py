"""Generating, compacting and counting in the Responses dialect."""

from typing import NoReturn

from ...gateway.dialects.responses.caller_request import input_items
from ...gateway.dialects.responses.stream import as_sse
from ...gateway.errors import UpgradeRefused
from ...gateway.resources.responses.compaction import open_compaction
from ...gateway.resources.responses.history import gather
from ...gateway.resources.responses.progress import failure, follow
from ...gateway.resources.responses.turn import Turn, open_turn
from ...generated import operations as op
from ...generated.models import (
    CompactedResponse,
    CompactRequest,
    Response,
    ResponsesRequest,
    ResponseTokenCount,
)
from ..call import Call, Stream, handles
from ..resources._storage import storage
from ._generate import count_tokens, model_for
from ._streams import event_stream
from ._websocket import answer_message


@handles(op.create_response)
async def create_response(call: Call[ResponsesRequest]) -> Response | Stream:
    if call.memory is not None:
        return await answer_message(call, call.memory)
    turn = await open_turn(storage(call), call.body)
    model = await model_for(call, turn.request)
    if call.body.get("background"):
        queued = await turn.queue(call, model)
        return (
            event_stream(follow(storage(call), queued["id"]), bytes, failure)
            if turn.request.stream
            else queued
        )
    if not turn.request.stream:
        return await turn.whole(call, model)
    events = turn.events(call, model)
    return event_stream(events, as_sse, lambda refusal: as_sse(turn.failure(call, model, refusal)))


@handles(op.compact_response)
async def compact_response(call: Call[CompactRequest]) -> CompactedResponse:
    compaction = await open_compaction(storage(call), call.body)
    return await compaction.run(call, await model_for(call, compaction.request))


@handles(op.decline_responses_web_socket)
async def decline_responses_web_socket(call: Call[None]) -> NoReturn:
    raise UpgradeRefused("this GET must open a WebSocket, and a proxy must pass `Upgrade` on; or use POST")


@handles(op.count_response_input_tokens)
async def count_response_input_tokens(call: Call[ResponsesRequest]) -> ResponseTokenCount:
    body = call.body
    found = await gather(storage(call), body, input_items(body), {})
    turn = await call.share.run_if_heavy(Turn, storage(call), body, found)
    return {"object": "response.input_tokens", **await count_tokens(call, turn.request, turn.truncation)}
