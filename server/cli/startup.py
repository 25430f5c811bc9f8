"""Completing the config: the default model, a discovered server, embedded engines."""

import asyncio
import logging
import os
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import httpx

from ...gateway import extras
from ...gateway.alerts.service import receivers_of
from ...gateway.config import Config, TaskName, UpstreamConfig, parse_config
from ...gateway.conversation import Json
from ...gateway.errors import SetupError, StoreUnavailable
from ...gateway.generation.tools.hosted import checks_of
from ...gateway.identity.settings import Auth
from ...gateway.models.prices import list_schedule
from ...gateway.sandbox.sandboxes import checked_recipe
from ...gateway.shop.settings import Shop
from ...gateway.store import objects
from ...gateway.store.blobs import Blobs
from ...gateway.store.database import Store
from ...gateway.upstreams.embedded import (
    DEFAULT_EMBEDDER,
    DEFAULT_MODEL,
    MULTILINGUAL_EMBEDDER,
    Engine,
    OnDemand,
    fetch_model,
)
from ...gateway.upstreams.providers.registry import identify
from ...gateway.upstreams.tasks import require_task
from ...gateway.upstreams.transport.failures import QUERY_FAILURES
from ...gateway.upstreams.upstream import Upstream

logger = logging.getLogger(__name__)

UPSTREAM_KEY_VARIABLE = "TOLLWAY_UPSTREAM_KEY"
_MINILM: Json = {
    "routes": [{"upstream": "local-embedder", "model": "all-minilm-l6-v2"}],
    "owned_by": "Sentence Transformers",
    "context_window": 512,
    "price": {"input": "0.01"},
}
_DEFAULT: Json = {
    "upstreams": {
        "local": {"kind": "embedded", "source": DEFAULT_MODEL},
        "local-embedder": {"kind": "embedded", "source": DEFAULT_EMBEDDER},
        "local-multilingual": {"kind": "embedded", "source": MULTILINGUAL_EMBEDDER},
    },
    "models": {
        "smollm2-360m": {
            "routes": [{"upstream": "local"}],
            "name": "SmolLM2 360M Instruct",
            "owned_by": "Hugging Face",
            "best_for": "Trying Tollway on any computer; too small for real work.",
            "price": {"input": "0.10", "cached_input": "0.02", "output": "0.40"},
        },
        # The first embedding model is that of new vector stores.
        "multilingual-minilm-l12-v2": {
            **_MINILM,
            "routes": [{"upstream": "local-multilingual", "model": "multilingual-minilm-l12-v2"}],
            "task": "embedding",
            "name": "paraphrase-multilingual-MiniLM-L12-v2",
            "best_for": "Searching sentences and short paragraphs in about 50 languages.",
        },
        "all-minilm-l6-v2": {
            **_MINILM,
            "task": "embedding",
            "name": "all-MiniLM-L6-v2",
            "best_for": "Searching sentences and short paragraphs of English.",
        },
        "rerank": {
            **_MINILM,
            "task": "rerank",
            "name": "Rerank by all-MiniLM-L6-v2",
            "best_for": "Ordering short English texts by their similarity to a query.",
        },
    },
}


def _extended(config: Config, additions: Json) -> Config:
    """What the config says itself comes first."""
    extra = parse_config(additions, "the defaults")
    tables = {"upstreams": extra.upstreams | config.upstreams, "models": extra.models | config.models}
    return config.model_copy(update=tables)


def check(config: Config, file: Path | None, *, needs_models: bool) -> None:
    """What the file alone cannot show: whether its kinds, keys, extras and list prices exist."""
    try:
        if needs_models and config.upstreams and not config.models:
            raise SetupError("models: none is defined; add a [models.NAME] table with routes")
        extras.require(needed_extras(config))
        Auth(config.auth)
        Shop(config)
        for name, upstream in config.upstreams.items():
            if upstream.kind != "embedded":
                Upstream(name, upstream)
        for model_id in config.models:
            list_schedule(model_id, config)
        for receiver in receivers_of(config):
            receiver.check()
        for tool_check in checks_of(config):
            tool_check()
    except SetupError as error:
        raise SetupError(f"{file}: {error}") from None
    # Only a warning: a replica without it still serves the models that were trained.
    trains_locally = any(model.fine_tuning == "local" for model in config.models.values())
    if trains_locally and not extras.is_installed("finetune"):
        logger.warning("%s: local fine-tuning jobs are refused until the extra `finetune` is installed", file)


def check_sandbox(config: Config) -> None:
    """Each worker checks too, but one that fails would be started again and again."""
    if config.tools.code_interpreter:
        asyncio.run(checked_recipe(config, ()))


def needed_extras(config: Config) -> dict[extras.Extra, str]:
    """Each with the first key that needs it. A provider that signs in asks for its own."""
    needs: dict[extras.Extra, str] = {}
    for name, upstream in config.upstreams.items():
        if upstream.kind == "embedded":
            needs.setdefault("local", f"upstreams.{name}: the embedded engine")
    for name, model in config.models.items():
        if model.tokenizer:
            needs.setdefault("tokenizers", f"models.{name}.tokenizer")
        if model.task in ("image", "transcription"):
            needs.setdefault("media", f"models.{name}: task {model.task!r}")
    if config.payments.stripe:
        needs["stripe"] = "payments.stripe"
    if config.export.langfuse:
        needs["telemetry"] = "export.langfuse"
    if config.mcp_servers:
        needs["mcp"] = "mcp_servers"
    if config.auth.oidc:
        needs["sso"] = "auth.oidc"
    if config.vector_stores.embedding_model:
        needs["documents"] = "vector_stores.embedding_model"
    return needs


def check_files_are_reachable(store: Store, blobs: Blobs, data: Path) -> None:
    """A backup that is served in place has its files in its folder, whatever `storage.url` says."""
    with store.transaction(write=False) as tx:
        name = objects.any_blob(tx)
    if name is None or not (data / "blobs" / name).exists():
        return
    with suppress(StoreUnavailable):
        try:
            asyncio.run(blobs.open(name)).close()
        except FileNotFoundError:
            raise SetupError(
                f"storage.url: the store's files are in {data / 'blobs'}, and not there; "
                "copy them there, or leave storage.url out"
            ) from None


def with_default_model(config: Config) -> Config:
    return _extended(config, _DEFAULT)


def with_discovered_server(config: Config, url: str) -> Config:
    """Serves every model of the server at `url` under its own id: unpriced, or at a provider's list price."""
    settings: Json = {"base_url": url}
    if os.environ.get(UPSTREAM_KEY_VARIABLE):
        settings["api_key_env"] = UPSTREAM_KEY_VARIABLE
    name = "discovered"
    upstream = Upstream(name, parse_config({"upstreams": {name: settings}}, "--upstream").upstreams[name])
    settings["kind"], model_ids = asyncio.run(_ask(upstream))
    if not model_ids:
        raise SetupError(f"--upstream: {upstream.base_url}/models lists no model")
    models = {
        model_id: {"routes": [{"upstream": name}], "task": _task_by_name(model_id)}
        for model_id in sorted(model_ids, key=lambda model_id: _task_by_name(model_id) != "chat")
    }
    found = _extended(Config(), {"upstreams": {name: settings}, "models": models})
    if unlisted := [each for each in models if each not in config.models and not _can_be_served(each, found)]:
        logger.warning(
            "--upstream: left out, since the price list lacks them or their task: %s", ", ".join(unlisted)
        )
    models = {each: models[each] for each in models if each not in unlisted and each not in config.models}
    if not (models or config.models):
        raise SetupError("--upstream: the price list has none of its models; price them in tollway.toml")
    return _extended(config, {"upstreams": {name: settings}, "models": models})


def _can_be_served(model_id: str, config: Config) -> bool:
    model = config.models[model_id]
    try:
        list_schedule(model_id, config)
        require_task(model_id, model, model.routes[0], config.upstreams[model.routes[0].upstream])
    except SetupError:
        return False
    return True


def _task_by_name(model_id: str) -> TaskName:
    """Servers do not list their models' tasks."""
    name = model_id.rpartition("/")[2].lower()
    return "rerank" if "rerank" in name else "embedding" if "embed" in name else "chat"


async def _ask(upstream: Upstream) -> tuple[str, list[str]]:
    try:
        return await identify(upstream), list(await upstream.provider.discovery.list_models(upstream))
    except QUERY_FAILURES as error:
        if isinstance(error, httpx.HTTPStatusError):
            status = error.response.status_code
            cause = f"it answered {status}" + (
                f"; put its key in {UPSTREAM_KEY_VARIABLE}" if status in (401, 403) else ""
            )
        elif isinstance(error, httpx.HTTPError | OSError):
            cause = "nothing answers there"
        else:
            cause = "its answer is not an OpenAI-style list"
        raise SetupError(
            f"--upstream: cannot list the models at {upstream.base_url}/models: {cause}"
        ) from None
    finally:
        await upstream.close()


def with_running_engines(config: Config, data: Path, cleanup: ExitStack) -> Config:
    """Starts each embedded engine. From then on it is a llama.cpp upstream like any other."""
    upstreams = dict(config.upstreams)
    for number, (name, upstream) in enumerate(config.upstreams.items()):
        if upstream.kind != "embedded":
            continue
        make = partial(_engine, upstream, task_of(name, config), data / f"engine-{number}.log")
        # Any other source may be mistyped, which should stop the start and not a caller's request.
        is_default = upstream.source in (DEFAULT_EMBEDDER, MULTILINGUAL_EMBEDDER)
        engine: Engine | OnDemand = OnDemand(make) if is_default else make()
        cleanup.enter_context(engine)
        variable = f"TOLLWAY_ENGINE_KEY_{number}"
        os.environ[variable] = engine.api_key
        probe = upstream.probe and not isinstance(engine, OnDemand)  # which is no worse for not running yet
        upstreams[name] = upstream.model_copy(
            update={"kind": "llama.cpp", "base_url": engine.base_url, "api_key_env": variable, "probe": probe}
        )
    return config.model_copy(update={"upstreams": upstreams})


def _engine(upstream: UpstreamConfig, task: TaskName, log: Path, api_key: str | None = None) -> Engine:
    model, window = fetch_model(upstream.source or ""), upstream.context_window
    return Engine(model, context_window=window, threads=upstream.threads, log=log, task=task, api_key=api_key)


def task_of(name: str, config: Config) -> TaskName:
    """llama.cpp runs in one mode. An embedder also ranks, by similarity, and a chat model also moderates."""
    tasks = {
        model.task
        for model in config.models.values()
        if any(route.upstream == name for route in model.routes)
    }
    modes: list[TaskName] = [task for task in ("embedding", "rerank") if task in tasks]
    if modes and len(tasks) > len(modes):
        raise SetupError(
            f"upstreams.{name}: cannot serve {' and '.join(sorted(tasks))} at once; add an upstream"
        )
    return modes[0] if modes else "chat"
