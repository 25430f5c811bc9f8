"""Where spans go: the collector that `OTEL_*` names, and Langfuse."""

import base64
import logging
import os
from dataclasses import dataclass, field

from .. import extras
from ..config.export import ExportConfig, LangfuseConfig
from ..errors import SetupError

LANGFUSE_PATH = "/api/public/otel/v1/traces"
log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Destination:
    """With no address, the SDK's variables say all."""

    url: str | None = None
    headers: dict[str, str] = field(default_factory=dict, repr=False)


def destinations(config: ExportConfig) -> list[Destination]:
    found = [langfuse(config.langfuse)] if config.langfuse else []
    if _setting("SDK_DISABLED") == "true":
        return []
    return [*found, Destination()] if _has_collector() else found


def langfuse(config: LangfuseConfig) -> Destination:
    extras.require({"telemetry": "export.langfuse"})
    keys = []
    for key, variable in ("public_key_env", config.public_key_env), ("secret_key_env", config.secret_key_env):
        keys.append(os.environ.get(variable, "").strip())
        if not keys[-1]:
            raise SetupError(f"export.langfuse.{key}: the variable {variable} is not set")
    url = config.url.removesuffix("/v1/traces").removesuffix("/api/public/otel") + LANGFUSE_PATH
    return Destination(url, {"authorization": f"Basic {base64.b64encode(':'.join(keys).encode()).decode()}"})


def _setting(*names: str) -> str:
    return next(filter(None, (os.environ.get(f"OTEL_{name}", "").strip().lower() for name in names)), "")


def _has_collector() -> bool:
    """A cluster may set these variables for every program, so an unsupported value does not stop start-up."""
    has_endpoint = _setting("EXPORTER_OTLP_TRACES_ENDPOINT", "EXPORTER_OTLP_ENDPOINT")
    exporter = _setting("TRACES_EXPORTER") or ("otlp" if has_endpoint else "none")
    if exporter == "none":
        return False
    protocol = _setting("EXPORTER_OTLP_TRACES_PROTOCOL", "EXPORTER_OTLP_PROTOCOL") or "http/protobuf"
    if (exporter, protocol) != ("otlp", "http/protobuf"):
        log.warning(
            "no traces are sent: OTEL_* asks for %s by %s; use otlp by http/protobuf", exporter, protocol
        )
        return False
    if not extras.is_installed("telemetry"):
        log.warning("no traces are sent: OTEL_* asks for them, but the extra `telemetry` is not installed")
        return False
    return True
