"""Every problem of a config at once, where start-up stops at the first. It contacts nothing."""

import re
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ...gateway import extras
from ...gateway.alerts.service import receivers_of
from ...gateway.config import PARTIAL, Config, UpstreamConfig, describe
from ...gateway.errors import SetupError
from ...gateway.generation.tools.hosted import checks_of
from ...gateway.guardrails.rules import Rule
from ...gateway.identity.settings import Auth
from ...gateway.models.prices import list_schedule
from ...gateway.monitoring.destinations import langfuse
from ...gateway.shop.settings import Shop
from ...gateway.store.blobs import blobs_for
from ...gateway.upstreams.defaults import Defaults
from ...gateway.upstreams.families.registry import configured_family
from ...gateway.upstreams.tasks import require_task
from ...gateway.upstreams.upstream import Upstream
from .startup import check_sandbox, needed_extras, task_of

_NAMED_TABLES = ("upstreams", "models")
_ENVIRONMENT_KEYS = ("api_key_env", "api_key_file", "ca_file")
_ANY_ADDRESS = "http://localhost"


class _Remainder:
    """A document from which the faulty keys are taken out, so that what they hide can be checked."""

    def __init__(self, document: dict[str, Any]) -> None:
        self.document = deepcopy(document)
        self._echoes: list[str] = []  # patterns of the problems that only a removal causes

    def is_echo(self, problem: str) -> bool:
        return any(re.match(pattern, problem) for pattern in self._echoes)

    def remove(self, error: ErrorDetails) -> None:
        location = [str(step) for step in error["loc"]]
        if location[0] == "webhooks" and location[1:]:  # a sound one takes its place, so the rest keep theirs
            stand_in = {"url": f"{_ANY_ADDRESS}/{location[1]}", "format": "slack"}
            self.document["webhooks"][int(location[1])] = stand_in
            return
        if location[0] == "mail":  # its keys depend on each other
            self.document.pop("mail", None)
            return
        path = location[: 3 if location[0] in _NAMED_TABLES else 2]
        if error["type"] == "missing" and path == location:
            path.pop()
        table = self.document
        for step in path[:-1]:
            table = table.get(step, {})
        if len(path) == 2 and error["type"] == "value_error" and isinstance(table.get(path[-1]), dict):
            # A rule over several keys names the one to fix. The others mean nothing without these two.
            keys = table[path[-1]].keys() - {"kind", "task"}
            if named := [word for word in re.findall(r"\w+", error["msg"]) if word in keys]:
                table, path = table[path[-1]], [*path, named[0]]
        table.pop(path[-1], None)
        name = re.escape(path[-1])
        if len(path) == 3:
            self._echoes.append(rf"{re.escape('.'.join(path[:2]))}(\.\w+)?[.:].*?(?<![\w']){name}\b")
        elif path[0] in _NAMED_TABLES:
            self._echoes.append(rf".*: there is no .*{path[0][:-1]} '{name if path[1:] else '.*'}'")


def inspect(document: dict[str, Any]) -> tuple[Config, list[str]]:
    """The part of the config that is valid, and all problems."""
    remainder = _Remainder(document)
    problems: list[str] = []
    while True:
        try:
            config = Config.model_validate(remainder.document, context=PARTIAL)
            break
        except ValidationError as invalid:
            errors = invalid.errors()
        problems += [each for each in map(describe, errors) if not remainder.is_echo(each)]
        for error in errors:
            remainder.remove(error)
    later = list(config.reference_problems())
    if not document:
        later.append("the file is empty; add an [upstreams.NAME] and a [models.NAME] table")
    elif config.upstreams and not document.get("models"):
        later.append("models: none is defined; add a [models.NAME] table with routes")
    for check in _checks(config):
        try:
            check()
        except SetupError as error:
            later.append(str(error))
    return config, list(dict.fromkeys(problems + [each for each in later if not remainder.is_echo(each)]))


def _checks(config: Config) -> Iterator[Callable[[], object]]:
    """Each raises SetupError, or passes."""
    yield partial(extras.require, needed_extras(config))
    yield partial(Auth, config.auth)
    yield partial(Shop, config)
    if config.export.langfuse:
        yield partial(langfuse, config.export.langfuse)
    yield partial(check_sandbox, config)
    yield from (partial(Rule, name, config) for name in config.guardrails)
    if (config.storage.url or "").startswith("s3://"):
        yield partial(blobs_for, config.storage, Path())
    yield from (receiver.check for receiver in receivers_of(config))
    yield from checks_of(config)
    for name, upstream in config.upstreams.items():
        if upstream.kind == "embedded":
            yield partial(task_of, name, config)
            yield partial(_require_path, f"upstreams.{name}.source", upstream.source)
            continue
        yield partial(Upstream, name, upstream)
        for key in _ENVIRONMENT_KEYS:  # each alone, since an upstream stops at its first fault
            if value := getattr(upstream, key):
                yield partial(Upstream, name, UpstreamConfig(base_url=_ANY_ADDRESS, **{key: value}))
    for model_id, model in config.models.items():
        yield partial(_require_path, f"models.{model_id}.tokenizer", model.tokenizer)
        if all(route.upstream in config.upstreams for route in model.routes):
            yield partial(list_schedule, model_id, config)
        for route in model.routes:
            yield partial(configured_family, route.model or model_id, route.family, model_id)
            yield partial(Defaults, model_id, model, route)
            if (served_by := config.upstreams.get(route.upstream)) and served_by.kind != "embedded":
                yield partial(require_task, model_id, model, route, served_by)


def _require_path(key: str, source: str | None) -> None:
    """Any other source may be a repository, which only the network could confirm."""
    if source and source.startswith(("/", ".", "~")) and not Path(source).expanduser().exists():
        raise SetupError(f"{key}: there is no file or folder {source}")
