"""A Responses turn that came as a message on a WebSocket."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import cast

from ...gateway.conversation import Json
from ...gateway.dialects.responses.caller_request import input_items
from ...gateway.dialects.responses.stream import as_sse
from ...gateway.resources.responses.memory import EVENT_FIELDS, ConnectionMemory, check_event
from ...gateway.resources.responses.turn import open_turn
from ...generated.models import ResponsesRequest
from ..call import Call, Stream
from ..resources._storage import storage
from ._generate import model_for
from ._streams import event_stream


async def answer_message(call: Call[ResponsesRequest], memory: ConnectionMemory) -> Stream:
    body = call.body
    memory.begin(body)
    check_event(body)
    call.unknown_fields = [name for name in call.unknown_fields if name not in EVENT_FIELDS]
    only_prepares = dict(body).get("generate") is False
    body = cast(ResponsesRequest, {name: value for name, value in body.items() if name not in EVENT_FIELDS})
    if only_prepares:  # its input may be empty as yet, and the added message is not remembered
        body = {**body, "store": False, "input": [*input_items(body), {"role": "user", "content": "."}]}
    turn = await open_turn(storage(call), body, memory)
    model = await model_for(call, turn.request)

    async def events() -> AsyncGenerator[list[Json]]:
        if only_prepares:
            yield await turn.skip(call, model)
            memory.remember(turn.response["id"], turn.transcript[:-1])
            return
        async with aclosing(turn.events(call, model)) as batches:
            async for batch in batches:
                yield batch
        if turn.response["status"] in ("completed", "incomplete"):
            memory.remember(turn.response["id"], turn.transcript)

    return event_stream(events(), as_sse, lambda refusal: as_sse(turn.failure(call, model, refusal)))
