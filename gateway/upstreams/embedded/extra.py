"""The `local` extra, without which there is no embedded engine."""

import json
import sys
from importlib.metadata import distributions
from importlib.util import find_spec

from ...errors import SetupError


def require_extra() -> None:
    if not all(map(find_spec, ("gguf", "numpy", "xllamacpp"))):
        raise SetupError(f"the embedded engine is not installed; {_remedy()}")


def _remedy() -> str:
    # The bare name would find nothing on PyPI, or a stranger's package. Installers record the origin.
    install = f'"{sys.executable}" -m pip install'
    for distribution in distributions(name="tollway"):
        if record := distribution.read_text("direct_url.json"):
            origin = json.loads(record)
            url = origin["url"]
            if checkout := origin.get("vcs_info"):
                url = f"{checkout['vcs']}+{url}@{checkout['commit_id']}"
            return f'run: {install} "tollway[local] @ {url}"'
    return f'in a clone of Tollway, run: {install} ".[local]"'
