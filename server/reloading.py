"""Reloading a changed config file while serving."""

import logging
from dataclasses import dataclass
from pathlib import Path

from ..gateway.accounts import config_events
from ..gateway.config import Config, load_config
from ..gateway.deployment import Deployment
from ..gateway.errors import SetupError
from ..gateway.models.prices import warn_of_prices
from ..gateway.store import events
from .cli import startup

POLL_INTERVAL = 1
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ConfigFile:
    """The config file of a running server, which is reloaded when it changes."""

    path: Path
    as_written: Config  # at start-up
    completed: Config  # with the engines running, and the default or discovered models

    def load(self, written: Config | None = None) -> Config:
        config, before = written or load_config(self.path), self.as_written
        startup.check(config, self.path, needs_models=bool(before.models))
        if before.models and not config.models:
            raise SetupError(f"{self.path}: models: none is defined")
        if (config.storage.url, config.storage.endpoint) != (before.storage.url, before.storage.endpoint):
            raise SetupError(f"{self.path}: storage.url: moving the files needs a restart")

        added = {
            name: each for name, each in self.completed.upstreams.items() if name not in before.upstreams
        }
        models = {name: each for name, each in self.completed.models.items() if name not in before.models}
        if config.models and any(upstream.source for upstream in added.values()):
            added, models = {}, {}  # configured models replace the default ones, as at start-up
        upstreams = added | config.upstreams
        for name, upstream in config.upstreams.items():
            if upstream.kind == "embedded":
                if upstream != before.upstreams.get(name):
                    raise SetupError(f"{self.path}: upstreams.{name}: a new embedded engine needs a restart")
                in_use = any(
                    route.upstream == name for model in config.models.values() for route in model.routes
                )
                if in_use and startup.task_of(name, config) != startup.task_of(name, self.completed):
                    raise SetupError(f"{self.path}: upstreams.{name}: a new task for it needs a restart")
                upstreams[name] = self.completed.upstreams[name]
        return config.model_copy(update={"upstreams": upstreams, "models": models | config.models})


class Reloader:
    """Every worker watches for itself. The file is read only once it has stopped changing."""

    _seen: tuple[int, ...] | None = None
    _applied: tuple[int, ...] | None = None

    def __init__(self, file: ConfigFile, deployment: Deployment) -> None:
        self._file, self._deployment = file, deployment
        self._unrecorded: Config | None = file.as_written

    async def check(self) -> None:
        try:
            await self._record()
        finally:  # a store that is out must not hold up a change
            await self._reload()

    async def _record(self) -> None:
        if self._unrecorded:
            store, values = self._deployment.store, config_events.values_of(self._unrecorded)
            if await store.read(events.recorded_config) != values:
                await store.write(config_events.record, values)
            self._unrecorded = None

    async def _reload(self) -> None:
        deployment, earlier, self._seen = self._deployment, self._seen, self._version()
        if self._seen != earlier or self._seen == self._applied:
            return
        self._applied = self._seen
        try:
            written = load_config(self._file.path)
            config = self._file.load(written)
            if config != deployment.config:
                await deployment.reload(config)
                self._unrecorded = written
                log.warning("%s has changed, and is now in force", self._file.path)
                warn_of_prices(config)
            deployment.monitor.reload_refused = False
        except Exception as error:
            deployment.monitor.reload_refused = True
            if not isinstance(error, SetupError):
                raise
            log.error("%s; the config from before stays in force", error)

    def _version(self) -> tuple[int, ...]:
        try:
            status = self._file.path.stat()
        except OSError:
            return ()
        return status.st_ino, status.st_mtime_ns, status.st_size
