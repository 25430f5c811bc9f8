"""Matching a request to an operation, with Connexion's router.

This is the only module that imports Connexion. It uses parts that Connexion does not document, so
pyproject.toml caps the version: read this file again before you raise the cap.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import orjson
from connexion.lifecycle import ConnexionRequest, ConnexionResponse
from connexion.middleware.abstract import ROUTING_CONTEXT
from connexion.middleware.exceptions import ExceptionMiddleware
from connexion.middleware.routing import RoutingMiddleware
from connexion.resolver import Resolver
from connexion.spec import OpenAPISpecification
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from ...gateway.conversation import Json
from ...gateway.dialects.refusals import body_for
from ...gateway.errors import MethodNotAllowed, NotFound, Refusal
from .contract import Operation, read_json
from .pages import MissingPage, is_browsing_console


class _RoutingView(OpenAPISpecification):  # type: ignore[misc]
    @classmethod
    def _validate_spec(cls, spec: Json) -> None:
        """It is generated, so a test checks it, and not every start: that takes a fifth of a second."""


@cache
def _routing_view() -> _RoutingView:
    return _RoutingView(read_json("generated/routing.json"))


@dataclass(slots=True)
class _Match:
    """Travels in the ASGI scope, to bring the router's result back out of its middleware."""

    operations: Mapping[str, Operation]
    operation: Operation | None = None
    path_parameters: dict[str, str] | None = None


async def _record_match(scope: Scope, receive: Receive, send: Send) -> None:
    match: _Match = scope["match"]
    operation = match.operations.get(scope["extensions"][ROUTING_CONTEXT]["operation_id"])
    if operation is None:
        raise HTTPException(404)
    match.operation, match.path_parameters = operation, scope["path_params"]


@cache
def _routing() -> RoutingMiddleware:
    routing = RoutingMiddleware(_record_match)
    # Connexion wants a function for each operation, but its routing never calls one.
    routing.add_api(_routing_view(), resolver=Resolver(lambda operation_id: _record_match))
    routing.router.routes[0].app.redirect_slashes = False
    return routing


class Router:
    """Finds each request's operation, and answers 404 or 405 where there is none."""

    def __init__(self, operations: Mapping[str, Operation], missing_page: MissingPage) -> None:
        self._missing_page = missing_page
        self._operations = operations
        # By method and path, the routes without parameters that `find` has matched.
        self.fixed_routes: dict[tuple[str, str], Operation] = {}
        # Path prefixes, by which a request that matches no operation is still refused in its own dialect.
        self._dialects = {
            path: operations[spec["operationId"]].dialect
            for path, item in _routing_view().raw["paths"].items()
            for spec in item.values()
        }
        self._stack = ExceptionMiddleware(_routing())
        self._stack.add_exception_handler(HTTPException, self._refuse)

    async def find(self, scope: Scope, receive: Receive, send: Send) -> Operation | None:
        """Sets the scope's `path_params`. None if there is no such route, and the refusal has been sent."""
        match = _Match(self._operations)
        # With an `app`, the router raises its 405, where it would send plain text.
        await self._stack({**scope, "app": self, "match": match}, receive, send)
        if match.path_parameters:
            scope["path_params"] = match.path_parameters
        elif match.operation:
            self.fixed_routes[scope["method"], scope["path"]] = match.operation
        return match.operation

    async def _refuse(self, request: ConnexionRequest, error: HTTPException) -> ConnexionResponse:
        path = request.scope["path"]
        route = f"{request.method} {path[:200]}"
        refusal: Refusal = NotFound(f"there is no route {route}; see /openapi.json", code="route_not_found")
        if error.status_code == 405:
            refusal = MethodNotAllowed(f"{route} is not allowed; see /openapi.json")
        if error.status_code == 404 and is_browsing_console(request.scope):
            status, fields, html = await self._missing_page(request.scope)
            return ConnexionResponse(status, mimetype="text/html", body=html, headers=fields)
        dialect = self._dialects.get(
            max(filter(path.startswith, self._dialects), key=len, default=""), "openai"
        )
        body = orjson.dumps(body_for(refusal, dialect, request.headers))
        return ConnexionResponse(
            refusal.status, mimetype="application/json", body=body, headers=error.headers
        )
