"""The document's schemas and the handlers, for requests that arrive in a file and not over HTTP."""

from collections.abc import Mapping
from typing import Any

import orjson

from ...gateway.billing import labels
from ...gateway.conversation import Json
from ...gateway.deployment import Deployment
from ...gateway.errors import Refusal, Unsupported
from ...gateway.limits.json_text import read_body
from ...gateway.scope import Scope
from ...handlers.call import Call
from . import deprecations
from .contract import Operation
from .exchange import Handler
from .validation import Validator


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

    async def perform(self, scope: Scope, body: Json) -> Json:
        ticket, operation = scope.ticket, self._operations[scope.ticket.operation]
        call: Call[Json, Json] = Call(self._deployment, {}, scope.caller)
        call.share, call.key, call.ticket, call.parameters, call.body = (
            scope.share,
            scope.key,
            ticket,
            {},
            body,
        )
        ticket.note_labels(labels.with_body(ticket.labels, body))
        try:
            text = bytearray(orjson.dumps(body))  # to be read within its operation's own limits
            await call.reserve(len(text))
            assert operation.body
            await read_body(call.share, text, operation.limits, operation.body.check)
            deprecations.check([*operation.deprecation, *operation.deprecated_fields], body, call.notices)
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
