"""Completing the config: the default model, a discovered server, embedded engines."""

import asyncio
import os
from contextlib import ExitStack
from pathlib import Path

import httpx

from ..gateway.config import Config, parse_config
from ..gateway.conversation import Json
from ..gateway.errors import SetupError
from ..gateway.upstreams import discovery
from ..gateway.upstreams.upstream import SIDE_FAILURES, Upstream

UPSTREAM_KEY_VARIABLE = "TOLLWAY_UPSTREAM_KEY"
_DEFAULT: Json = {
    "upstreams": {"local": {"kind": "embedded", "source": "HuggingFaceTB/SmolLM2-360M-Instruct"}},
    "models": {
        "smollm2-360m": {
            "routes": [{"upstream": "local"}],
            "name": "SmolLM2 360M Instruct",
            "owned_by": "Hugging Face",
            "best_for": "Trying Tollway on any computer; too small for real work.",
            "price": {"input": "0.10", "cached_input": "0.02", "output": "0.40"},
        }
    },
}


def _extended(config: Config, additions: Json) -> Config:
    """What the config says itself comes first."""
    extra = parse_config(additions, "the defaults")
    tables = {"upstreams": extra.upstreams | config.upstreams, "models": extra.models | config.models}
    return config.model_copy(update=tables)


def check(config: Config, file: Path | None, *, needs_models: bool) -> None:
    """What the file alone cannot show: whether its kinds exist, and its keys are in the environment."""
    try:
        if needs_models and config.upstreams and not config.models:
            raise SetupError("models: none is defined; add a [models.NAME] table with routes")
        for name, upstream in config.upstreams.items():
            if upstream.kind != "embedded":
                Upstream(name, upstream)
    except SetupError as error:
        raise SetupError(f"{file}: {error}") from None


def with_default_model(config: Config) -> Config:
    return _extended(config, _DEFAULT)


def with_discovered_server(config: Config, url: str) -> Config:
    """Serves every model of the server at `url` under its own id, unpriced."""
    settings: Json = {"base_url": url}
    if os.environ.get(UPSTREAM_KEY_VARIABLE):
        settings["api_key_env"] = UPSTREAM_KEY_VARIABLE
    name = "discovered"
    upstream = Upstream(name, parse_config({"upstreams": {name: settings}}, "--upstream").upstreams[name])
    settings["kind"], model_ids = asyncio.run(_ask(upstream))
    if not model_ids:
        raise SetupError(f"--upstream: {upstream.base_url}/models lists no model")
    models = {model_id: {"routes": [{"upstream": name}]} for model_id in model_ids}
    return _extended(config, {"upstreams": {name: settings}, "models": models})


async def _ask(upstream: Upstream) -> tuple[str, list[str]]:
    try:
        return await discovery.identify(upstream), list(await discovery.list_models(upstream))
    except SIDE_FAILURES as error:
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
        from ..gateway.upstreams.embedded import Engine, fetch_model

        model = fetch_model(upstream.source or "")
        log = data / f"engine-{number}.log"
        engine = cleanup.enter_context(
            Engine(model, context_window=upstream.context_window, threads=upstream.threads, log=log)
        )
        variable = f"TOLLWAY_ENGINE_KEY_{number}"
        os.environ[variable] = engine.api_key
        upstreams[name] = upstream.model_copy(
            update={"kind": "llama.cpp", "base_url": engine.base_url, "api_key_env": variable}
        )
    return config.model_copy(update={"upstreams": upstreams})
