"""The ASGI application: it routes each request to the handler named after its operationId."""

import asyncio
import importlib
import inspect
import pkgutil
import traceback
from typing import Any, cast

from starlette.types import Receive, Scope, Send

from ... import handlers
from ...gateway.config import Config
from ...gateway.conversation import Json
from ...gateway.deployment import Deployment, Site, running
from ...gateway.errors import InternalError, Refusal, SetupError, TollwayError, Unavailable
from ...gateway.logs import log_failure
from ...gateway.resources.registry import KINDS, RUNNERS
from ...gateway.resources.scheduler import JobScheduler
from ...gateway.tasks.moderation.for_guardrails import moderate
from ...handlers.call import handler_name
from ..reloading import ConfigFile
from ..upkeep import upkeep
from . import contract
from .cors import answer_preflight
from .exchange import Exchange, Handler
from .inner_routes import InnerRoutes
from .pages import missing_page
from .routing import Router
from .websocket import WebSockets


def find_handlers(operation_ids: list[str]) -> dict[str, Handler]:
    """Every public coroutine in handlers/ is the handler of one operation, and the reverse."""
    modules = [
        importlib.import_module(info.name)
        for info in pkgutil.walk_packages(handlers.__path__, f"{handlers.__name__}.")
        if "._" not in info.name
    ]
    functions = {
        name: function
        for module in modules
        for name, function in vars(module).items()
        if getattr(function, "__module__", None) == module.__name__
        and inspect.iscoroutinefunction(function)
        and not name.startswith("_")
    }
    wanted = {handler_name(operation_id): operation_id for operation_id in operation_ids}
    for name in wanted.keys() - functions.keys():
        raise SetupError(f"operation {wanted[name]} has no handler; add {name}() to handlers/")
    for name in functions.keys() - wanted.keys():
        raise SetupError(f"handler {name}() has no operation; add it to openapi.json")
    for name, function in functions.items():
        if not hasattr(function, "signature"):
            raise SetupError(f"handler {name}() is not type-checked; decorate it with @handles(op.{name})")
    return {operation_id: functions[name] for name, operation_id in wanted.items()}


class App:
    """One worker's server. Its lifespan opens the deployment and runs the background jobs."""

    def __init__(
        self, config: Config, site: Site, file: ConfigFile | None = None, document: Json | None = None
    ) -> None:
        document, self._operations = contract.load(document) if document else contract.load_own()
        self._handlers = find_handlers(list(self._operations))
        self._running = running(config, site, document, moderate)
        self._file = file
        self._has_started = False
        self._serving: set[asyncio.Task[Any]] = set()
        self._websockets = WebSockets(document, self._operations, self._serve)
        self._deployment: Deployment
        self._router = Router(self._operations, lambda scope: missing_page(self._deployment, scope))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            scope["path_params"] = {}
            operation = self._router.fixed_routes.get((scope["method"], scope["path"]))
            if scope["method"] == "OPTIONS" and await answer_preflight(
                self._deployment, self._router, scope, receive, send
            ):
                return
            if operation or (operation := await self._router.find(scope, receive, send)):
                for header, meant in operation.for_sdks.items():
                    if header in dict(scope["headers"]):
                        operation = self._operations[meant]
                await self._serve(operation, scope, receive, send)
        elif scope["type"] == "websocket":
            await self._websockets(self._deployment, scope, receive, send)
        elif scope["type"] == "lifespan":
            await self._run_lifespan(receive, send)

    async def _run_lifespan(self, receive: Receive, send: Send) -> None:
        await receive()
        try:
            await self._run_until_shutdown(receive, send)
        except Exception as error:
            # Told nothing, a server takes the app to have no lifespan, and serves it.
            phase = "shutdown" if self._has_started else "startup"
            cause = str(error) if isinstance(error, TollwayError) else traceback.format_exc()
            await send({"type": f"lifespan.{phase}.failed", "message": cause})
        else:
            await send({"type": "lifespan.shutdown.complete"})

    async def _run_until_shutdown(self, receive: Receive, send: Send) -> None:
        async with (
            self._running as self._deployment,
            JobScheduler(
                self._deployment,
                InnerRoutes(self._deployment, self._operations, self._handlers),
                KINDS,
                RUNNERS,
            ),
            upkeep(self._deployment, self._file),
        ):
            self._has_started = True
            await send({"type": "lifespan.startup.complete"})
            await receive()
            # Requests that were cut off when the drain ended have yet to settle.
            await asyncio.gather(*self._serving, return_exceptions=True)

    async def _serve(self, operation: contract.Operation, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = Exchange(self._deployment, scope, receive, send)
        task = cast("asyncio.Task[Any]", asyncio.current_task())
        self._serving.add(task)
        try:
            await exchange.serve(operation, self._handlers[operation.id])
            return
        except Refusal as error:
            refusal = error
        except asyncio.CancelledError:  # only the end of a drain cancels a request
            refusal = Unavailable("the gateway is shutting down", retry_after=1)
        except Exception as error:
            ticket = getattr(exchange.call, "ticket", None)
            log_failure(operation.id, error, ticket and ticket.id)
            refusal = InternalError("the gateway failed; its log has the details")
        finally:
            self._serving.discard(task)
        if not exchange.started:
            await exchange.refuse(refusal, operation.dialect)
