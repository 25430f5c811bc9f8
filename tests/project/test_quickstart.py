"""docs/quickstart.md, from top to bottom, against `tollway serve` with no config."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.checkout import CHECKOUT

PAGE = (CHECKOUT / "docs/quickstart.md").read_text(encoding="utf-8")


@pytest.mark.model
@pytest.mark.skipif(not (shutil.which("bash") and shutil.which("curl")), reason="needs bash and curl")
def test_the_quickstart_works(launch):
    server = launch(None)
    steps = [
        code if language == "sh" else f"python - <<'END'\n{code}END\n"
        for language, code in re.findall(r"```(sh|python)\n(.*?)```", PAGE, re.S)
    ]
    assert len(steps) == PAGE.count("```") / 2
    script = "".join(steps).replace("http://127.0.0.1:8400", server.url)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | server.environment | {"PATH": path}
    done = subprocess.run(
        ["bash", "-ec", script], cwd=server.data, env=environment, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stdout + done.stderr
    for shown in (
        "Paris",
        "x-response-cost: 0.0000",
        "384 dimensions",
        '"context_window":8192',
        "Clean",
        "model_context_window = 8192",
    ):
        assert shown in done.stdout
    assert done.stdout.count("completed") == 4
