"""The package's optional extras: whether each is installed, and what to say when it is not."""

import json
import sys
from importlib.metadata import distributions
from importlib.util import find_spec
from typing import Literal

from .errors import BadRequest, SetupError

Extra = Literal[
    "azure",
    "bedrock",
    "documents",
    "finetune",
    "local",
    "mcp",
    "media",
    "postgres",
    "sso",
    "stripe",
    "telemetry",
    "tokenizers",
    "vertex",
]

# The modules that each extra's features import.
MODULES: dict[Extra, tuple[str, ...]] = {
    "azure": ("azure.identity",),
    "bedrock": ("botocore",),
    "documents": ("anydoc", "html_to_markdown", "liteparse", "lxml", "numpy", "puremagic", "w3lib"),
    "finetune": ("peft", "torch", "transformers"),
    "local": ("gguf", "huggingface_hub", "numpy", "xllamacpp"),
    "mcp": ("mcp",),
    "media": ("PIL", "av"),
    "postgres": ("numpy", "obstore", "psycopg"),
    "sso": ("cryptography", "jwt"),
    "stripe": ("stripe",),
    "telemetry": ("opentelemetry.exporter.otlp.proto.http", "opentelemetry.sdk.trace"),
    "tokenizers": ("huggingface_hub", "tokenizers"),
    "vertex": ("google.auth",),
}


def is_installed(extra: Extra) -> bool:
    """Imports none of the extra's modules, so it is cheap enough for start-up."""
    try:
        return all(map(find_spec, MODULES[extra]))
    except ModuleNotFoundError:  # the parent of a dotted name is missing
        return False


def require(needs: dict[Extra, str]) -> None:
    """For start-up. `needs` names the feature that needs each extra; one command installs all that lack."""
    if missing := [extra for extra in needs if not is_installed(extra)]:
        causes = "; ".join(f"{needs[extra]} needs the extra `{extra}`" for extra in missing)
        raise SetupError(f"{causes}; {_install_command(','.join(missing))}")


def refuse_without(extra: Extra, feature: str) -> None:
    """For a request. The message goes to the caller, so it holds no path of this machine."""
    if not is_installed(extra):
        message = f"for {feature}, the operator must install Tollway's extra `{extra}`"
        raise BadRequest(message, code="extra_not_installed")


def _install_command(names: str) -> str:
    # The bare name would find nothing on PyPI, or a stranger's package. Installers record the origin.
    install = f'"{sys.executable}" -m pip install'
    for distribution in distributions(name="tollway"):
        if record := distribution.read_text("direct_url.json"):
            origin = json.loads(record)
            url = origin["url"]
            if checkout := origin.get("vcs_info"):
                url = f"{checkout['vcs']}+{url}@{checkout['commit_id']}"
            return f'run: {install} "tollway[{names}] @ {url}"'
    return f'in a clone of Tollway, run: {install} ".[{names}]"'
