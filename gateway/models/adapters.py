"""Serving locally trained models: an engine for each, started on first use, and only so many at once."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import httpx

from ..errors import SetupError, UpstreamFault
from ..store.blobs import Blobs
from ..upstreams.transport.connections import body_of
from ..upstreams.upstream import Payload, Upstream

if TYPE_CHECKING:
    from ..upstreams.embedded.adapter_engine import AdapterEngine

IDLE_LIFE = 600
LOAD_SLOT_TIMEOUT = 30  # seconds that a request waits for another model to fall idle
LOOK_EVERY = 0.05

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Loaded:
    engine: "asyncio.Future[AdapterEngine]"
    users: int = 0
    used_at: float = field(default_factory=time.monotonic)
    expiry: asyncio.TimerHandle | None = None

    @property
    def running(self) -> "AdapterEngine | None":
        started = self.engine.done() and not self.engine.cancelled() and not self.engine.exception()
        return self.engine.result() if started and self.engine.result().alive else None


class Engines:
    """One worker's engines, by their adapters' blobs. One that is answering is never stopped."""

    def __init__(self) -> None:
        self._loaded: dict[str, _Loaded] = {}

    async def borrow(
        self, blob: str, most: int, start: Callable[[], Awaitable["AdapterEngine"]]
    ) -> tuple["AdapterEngine", Callable[[], None]]:
        """Gives the engine, and what to call when done with it."""
        give_up_at = time.monotonic() + LOAD_SLOT_TIMEOUT
        while not self._make_room(blob, most):
            if time.monotonic() > give_up_at:
                raise UpstreamFault("too many fine-tuned models are in use; try again shortly", retry_after=5)
            await asyncio.sleep(LOOK_EVERY)
        if blob not in self._loaded:
            self._loaded[blob] = _Loaded(asyncio.ensure_future(start()))
        loaded = self._loaded[blob]
        loaded.users += 1
        if loaded.expiry:
            loaded.expiry.cancel()

        def give_back() -> None:
            loaded.users -= 1
            loaded.used_at = time.monotonic()
            if not loaded.users and self._loaded.get(blob) is loaded:
                loaded.expiry = asyncio.get_running_loop().call_later(IDLE_LIFE, self._stop, blob)

        try:
            return await asyncio.shield(loaded.engine), give_back
        except BaseException:
            give_back()
            raise

    def _make_room(self, blob: str, most: int) -> bool:
        for name, loaded in list(self._loaded.items()):
            if loaded.engine.done() and not loaded.running:
                self._stop(name)
        idle = [name for name, loaded in self._loaded.items() if loaded.running and not loaded.users]
        idle.sort(key=lambda name: self._loaded[name].used_at)
        while blob not in self._loaded and len(self._loaded) >= most:
            if not idle:
                return False
            self._stop(idle.pop(0))
        return True

    def _stop(self, blob: str) -> None:
        loaded = self._loaded.pop(blob)
        if loaded.expiry:
            loaded.expiry.cancel()
        if engine := loaded.running:
            engine.stop()


class AdapterUpstream(Upstream):
    """The base model's embedded engine over again, with an adapter."""

    def __init__(self, base: Upstream, engines: Engines, most: int, blobs: Blobs, blob: str) -> None:
        super().__init__(base.name, base.config)
        self._transport = base._transport  # which the catalog closes
        self._engines, self._most, self._blobs, self._blob = engines, most, blobs, blob

    async def open(
        self,
        path: str,
        payload: Payload | None,
        *,
        keep_alive: bool = True,
        method: str | None = None,
        extra: dict[str, str] | None = None,
    ) -> httpx.Response:
        engine, give_back = await self._engines.borrow(self._blob, self._most, self._start)
        if engine.api_key != self._key:
            self.base_url, self._key = engine.base_url, engine.api_key
            self._headers["authorization"] = f"Bearer {engine.api_key}"
            self._url.cache_clear()
        try:
            response = await super().open(path, payload, keep_alive=keep_alive, method=method, extra=extra)
        except BaseException:
            give_back()
            raise
        body_of(response).on_close = give_back
        return response

    async def _start(self) -> "AdapterEngine":
        from ..upstreams.embedded.adapter_engine import start_with_adapter

        try:
            with await self._blobs.open(self._blob) as adapter:
                return await asyncio.to_thread(start_with_adapter, self.config, adapter)
        except (SetupError, OSError) as error:
            log.error("a fine-tuned model on upstream %s did not load: %s", self.name, error)
            raise UpstreamFault("the fine-tuned model could not be loaded") from None
