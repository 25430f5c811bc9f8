"""The document's schemas and the handlers, for requests that arrive in a file and not over HTTP."""

import asyncio
from collections.abc import Mapping
from typing import Any

import orjson

from ...gateway.billing import labels
from ...gateway.billing.ticket import Ticket
from ...gateway.conversation import Json
from ...gateway.deployment import Deployment
from ...gateway.errors import Refusal, Unsupported
from ...gateway.limits.json_text import JsonTally, body_tally
from ...handlers.call import Call
from .body import SMALL
from .contract import Operation
from .exchange import Handler
from .validation import Validator, parse_json


class InnerRoutes:
    """Validates and runs the requests of background jobs, such as a batch's lines."""

    def __init__(
        self, deployment: Deployment, operations: dict[str, Operation], handlers: dict[str, Handler]
    ) -> None:
        self._deployment, self._operations, self._handlers = deployment, operations, handlers
        self._validators: dict[str, Validator] = {}

    def check(self, schema: str, value: Any) -> None:
        if schema not in self._validators:
            reference = {"$ref": f"#/components/schemas/{schema}"}
            self._validators[schema] = Validator(reference, self._deployment.document)
        self._validators[schema].check(value)

    def operation_at(self, path: str) -> str:
        return str(self._deployment.document["paths"][path]["post"]["operationId"])

    async def perform(self, ticket: Ticket, body: Json) -> Json:
        operation = self._operations[ticket.operation]
        call: Call[Json, Json] = Call(self._deployment, {})
        call.key, call.ticket, call.parameters = ticket.key, ticket, {}
        call.body = body
        ticket.note_labels(labels.with_body(ticket.labels, body))
        try:
            raw, tally = orjson.dumps(body), JsonTally(operation.limits)
            body_tally.set(tally)
            if len(raw) > SMALL:
                call.body = await asyncio.to_thread(self._read, operation, raw, tally)
            else:
                call.body = self._read(operation, raw, tally)
            if body.get("stream"):
                raise Unsupported(
                    "stream: an answer that goes into a file cannot be streamed", param="stream"
                )
            reply = await self._handlers[operation.id](call)
        except Refusal:
            await call.note_refused_model()
            raise
        assert isinstance(reply, Mapping)
        return reply if isinstance(reply, dict) else dict(reply)

    def _read(self, operation: Operation, raw: bytes, tally: JsonTally) -> Json:
        tally.add(raw)
        body: Json = parse_json(raw, self._deployment.document["x-request-limits"]["depth"])
        if tally.may_hide_values:
            tally.add_arguments(body)
        assert operation.body
        operation.body.check(body)
        return body
