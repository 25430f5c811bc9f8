"""Setting up the gateways that Tollway is compared with."""

import json
import os
import socket
from pathlib import Path

import click

from tests.support.ports import free_port

from . import installs
from .servers import Server
from .workloads import CLAUDE, MODEL

_TENSORZERO_CONFIG = """
[gateway]
disable_pseudonymous_usage_analytics = true
observability.enabled = false

[models.{model}]
routing = ["scripted"]

[models.{model}.providers.scripted]
type = "openai"
model_name = "scripted"
api_base = "{upstream}/v1"
api_key_location = "none"
"""
_RUN_TENSORZERO = """
import signal, tensorzero
gateway = tensorzero._start_http_gateway(
    config_file="tensorzero.toml", clickhouse_url=None, postgres_url=None, valkey_url=None, async_setup=False
)
signal.pause()
"""


def litellm(folder: Path, upstream_url: str) -> Server:
    key, port = "sk-bench-0123456789abcdef0123456789abcdef", free_port()
    route = {"model": "openai/scripted", "api_base": f"{upstream_url}/v1", "api_key": "none"}
    config = {
        "model_list": [{"model_name": MODEL, "litellm_params": route}],
        # Without the second, it would send Messages requests to the upstream's /responses.
        "litellm_settings": {"num_retries": 0, "use_chat_completions_url_for_anthropic_messages": True},
        "router_settings": {"num_retries": 0},
        "general_settings": {"master_key": key},
    }
    (folder / "litellm.yaml").write_text(json.dumps(config))
    command = [str(installs.litellm()), "--config=litellm.yaml", "--host=127.0.0.1", f"--port={port}"]
    environment = {
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_MODE": "PRODUCTION",
        "LITELLM_LOG": "ERROR",
    }
    headers = {"authorization": f"Bearer {key}"}
    return Server("LiteLLM", folder, port, [*command, "--num_workers=1"], environment, headers)


def litellm_rust(folder: Path, upstream_url: str) -> Server:
    """Its Rust front serves only /v1/messages."""
    key, port, program = "sk-bench-0123456789abcdef0123456789abcdef", free_port(), installs.litellm_rust()
    route = {"model": "anthropic/scripted", "api_base": upstream_url, "api_key": "none"}
    config = {
        "model_list": [{"model_name": CLAUDE, "litellm_params": route}],
        "general_settings": {"master_key": key},
    }
    (folder / "litellm-rust.yaml").write_text(json.dumps(config))
    command = [str(program), "--config=litellm-rust.yaml", "--host=127.0.0.1", f"--port={port}"]
    lists = (
        "MODEL_COST_MAP",
        "ANTHROPIC_BETA_HEADERS",
        "AUTOROUTER_PRESETS",
        "BLOG_POSTS",
        "POLICY_TEMPLATES",
    )
    environment = {
        **{f"LITELLM_LOCAL_{name}": "True" for name in lists},
        "LITELLM_RUST_FIRST": "true",
        "LITELLM_TELEMETRY_DISABLED": "true",
        "LITELLM_MODE": "PRODUCTION",
        "LITELLM_LOG": "ERROR",
        "PATH": f"{program.parent}:{os.environ['PATH']}",
    }
    headers = {"authorization": f"Bearer {key}", "anthropic-version": "2023-06-01"}
    mark = ("x-litellm-gateway", "rust")
    return Server(
        "LiteLLM's Rust front", folder, port, command, environment, headers, models=(CLAUDE,), mark=mark
    )


def portkey(folder: Path, upstream_url: str) -> Server:
    """It listens on every address, so it is started only where loopback is the only one."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise click.ClickException("Portkey runs only in a network namespace that has nothing but loopback")
    port = free_port()
    command = ["node", str(installs.portkey()), f"--port={port}", "--headless"]
    headers = {"x-portkey-provider": "openai", "x-portkey-custom-host": f"{upstream_url}/v1"}
    return Server("Portkey", folder, port, command, headers=headers | {"authorization": "Bearer none"})


def tensorzero(folder: Path, upstream_url: str) -> Server:
    (folder / "tensorzero.toml").write_text(_TENSORZERO_CONFIG.format(model=MODEL, upstream=upstream_url))
    command = [str(installs.tensorzero()), "-c", _RUN_TENSORZERO]
    prefixes = {"path_prefix": "/openai", "model_prefix": "tensorzero::model_name::"}
    return Server("TensorZero", folder, None, command, {"RUST_LOG": "error"}, **prefixes)


def vllm_router(folder: Path, upstream_url: str) -> Server:
    port = free_port()
    command = [str(installs.vllm_router()), "--host=127.0.0.1", f"--port={port}", "--log-level=error"]
    command += [f"--worker-urls={upstream_url}", "--policy=round_robin", f"--prometheus-port={free_port()}"]
    return Server("vllm-router", folder, port, command)


# How each is installed, and set up.
PEERS = {
    "litellm": (installs.litellm, litellm),
    "litellm-rust": (installs.litellm_rust, litellm_rust),
    "portkey": (installs.portkey, portkey),
    "tensorzero": (installs.tensorzero, tensorzero),
    "vllm-router": (installs.vllm_router, vllm_router),
}
