"""What `tox -e conformance` runs.

With arguments, it passes them to `tollway conformance`. With none, it holds Tollway to `full`, `openai` and
`anthropic` on the scripted upstream and to `baseline` on the embedded model, and leaves the reports in
build/conformance/.
"""

import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import get_args

from support.conformance import every_task_config, with_code
from support.console import operator_of
from support.encodings import fill_tiktoken_cache
from support.gateway import Deployment, ThreadDeployment, eventually
from support.tuning import TuningProvider
from tollway.conformance import runner
from tollway.conformance.options import VENDORS, Permission

REPORTS = Path("build/conformance")
READY = re.compile(r"is serving .* at (http://127.0.0.1:\d+)\n")
SEED = "1"


def conformance(*arguments, output=None, **environment):
    command = [sys.executable, "-m", "tollway.conformance", *arguments]
    return subprocess.run(command, env=os.environ | environment, stdout=output, stderr=output).returncode


def judge(deployment, name, *arguments, **environment):
    """Its output comes in one piece, since another run may be going on."""
    reports = [
        f"--{kind}={REPORTS / name}.{kind.replace('junit', 'xml')}" for kind in ("junit", "json", "html")
    ]
    environment["TOLLWAY_KEY"] = deployment.customer().key
    with tempfile.TemporaryFile("w+", encoding="utf-8") as output:
        given = ("--url", deployment.url, "--seed", SEED, *reports, *arguments)
        code = conformance(*given, output=output, **environment)
        output.seek(0)
        print(f"== {name}\n{output.read()}", flush=True)
    return code


def halves():
    """The checks of `full`, as two runs of about the same length. Most time goes into generating requests.

    The checks that come after the generated requests judge every answer of their run, so both have them.
    """
    checks = runner.choose("full")
    generated = [check for check in checks if check.id.startswith("schema.") and not check.needs]
    moved = [check for place, check in enumerate(generated) if place % 5 < 3]
    closing = [check for check in checks[checks.index(generated[-1]) + 1 :] if not check.needs]
    return [
        [check.id for check in half]
        for half in ([check for check in checks if check not in moved], moved + closing)
    ]


def on_scripted_upstream(data, number, checks, vendor):
    with ExitStack() as cleanup:
        upstream = TuningProvider()
        cleanup.callback(upstream.stop)
        deployment = ThreadDeployment(with_code(every_task_config(upstream)), data)
        cleanup.callback(deployment.stop)
        as_vendor = judge(deployment, vendor, f"--profile={vendor}", "--allow=uncapped")
        in_full = judge(
            deployment,
            f"scripted-{number}",
            "--profile=full",
            *(f"--check={check}" for check in checks),
            *(f"--allow={name}" for name in get_args(Permission)),
            TOLLWAY_OPERATOR_KEY=operator_of(deployment).key,
        )
        return max(as_vendor, in_full)


def on_embedded_model(data):
    output = data / "output"
    with output.open("w") as sink:
        server = subprocess.Popen(
            [sys.executable, "-m", "tollway", "serve", "--port", "0"],
            cwd=data,
            env=os.environ | {"TOLLWAY_DATA": str(data)},
            stdout=sink,
            stderr=sink,
        )
    try:
        eventually(lambda: READY.search(output.read_text()) or server.poll() is not None, timeout=900)
        if server.poll() is not None:
            sys.exit(f"the gateway did not start:\n{output.read_text()}")
        deployment = Deployment(data, READY.search(output.read_text())[1])
        return judge(deployment, "embedded", "--profile=baseline", "--timeout=600")
    finally:
        server.terminate()
        server.wait()


def main():
    if sys.argv[1:]:
        return conformance(*sys.argv[1:])
    for name in ("TOLLWAY_CONFIG", "TOLLWAY_DATA", "TOLLWAY_DATABASE_URL"):
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory() as folder:
        fill_tiktoken_cache(folder)
        os.environ["TIKTOKEN_CACHE_DIR"] = folder
        first, second, third = (Path(tempfile.mkdtemp(dir=folder)) for _ in range(3))
        with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
            codes = list(pool.map(on_scripted_upstream, (first, second), (1, 2), halves(), VENDORS))
        # Alone, since the engine's threads slow down many times over when they share their cores.
        return max(*codes, on_embedded_model(third))


if __name__ == "__main__":
    sys.exit(main())
