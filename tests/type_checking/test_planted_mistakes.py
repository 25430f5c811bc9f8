"""Plants type mistakes in a copy of the tree, and has one run of mypy find them all.

`tox -e lint` runs this after its own run of mypy, whose cache makes it quick.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from support.checkout import CHECKOUT, from_codegen
from support.tree import Tree


class Mistake(NamedTuple):
    file: str
    right: str
    wrong: str
    complaint: str


MISTAKES = {
    "a list that is not the operation's answer": Mistake(
        "handlers/resources/batches.py",
        "return await storage(call).read(lambda repo: repo.page(BATCHES, call.parameters))",
        'return {"nonsense": 1}',
        'Extra key "nonsense" for TypedDict "BatchList"',
    ),
    "a list of another kind of object": Mistake(
        "handlers/resources/runs.py", "repo.page(RUNS,", "repo.page(ASSISTANTS,", "Assistant"
    ),
    "a misspelt parameter": Mistake(
        "handlers/resources/assistants.py",
        'call.parameters["assistant_id"]',
        'call.parameters["assistant_idd"]',
        'has no key "assistant_idd"',
    ),
    "a misspelt optional field of an answer": Mistake(
        "handlers/models.py", 'served["owned_by"]', 'served["ownd_by"]', 'has no key "ownd_by"'
    ),
    "a wrong key in a shared helper": Mistake(
        "handlers/inference/gemini.py", 'call.parameters["model"]', 'call.parameters["modl"]', 'no key "modl"'
    ),
    "a helper that takes any body": Mistake(
        "handlers/resources/_storage.py",
        "def storage(call: Call,",
        "from typing import Any\ndef storage(call: Call[Any],",
        'Explicit "Any" is not allowed',
    ),
    "a misspelt private field of a stored object": Mistake(
        "gateway/resources/assistants/worker.py",
        'private["search_rounds"]',
        'private["serch_rounds"]',
        'has no key "serch_rounds"',
    ),
    "a GET handler with another operation's body": Mistake(
        "handlers/resources/files.py",
        "async def get_file(call: Call[None,",
        "async def get_file(call: Call[FileUpload,",
        "Call[FileUpload, GetFileParameters]",
    ),
}
ANOTHER_ANSWER = {
    "200": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Batch"}}}}
}


@pytest.fixture(scope="module")
def errors(tmp_path_factory):
    """mypy's errors, by file."""
    folder = tmp_path_factory.mktemp("planted")
    tree = Tree(folder)
    for mistake in MISTAKES.values():
        file = tree.root / mistake.file
        source = file.read_text(encoding="utf-8")
        assert mistake.right in source, f"{mistake.file} has changed; plant the mistake elsewhere"
        file.write_text(source.replace(mistake.right, mistake.wrong, 1), encoding="utf-8")
    tree.edit({"paths": {"/api/health": {"get": {"responses": ANOTHER_ANSWER}}}})
    document = json.loads((tree.root / "openapi.json").read_bytes())
    (tree.root / "generated/operations.py").write_text(from_codegen("signatures").module(document))

    cache = Path(os.environ.get("MYPY_CACHE_DIR", CHECKOUT / ".mypy_cache"))
    if cache.exists():
        shutil.copytree(cache, folder / "cache")
    options = [f"--config-file={CHECKOUT / 'pyproject.toml'}", "--cache-dir=cache", "--output=json"]
    command = [sys.executable, "-I", "-m", "mypy", *options, "--exclude=^tollway/(bench|codegen)/", "tollway"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 1, done.stdout + done.stderr
    found = {}
    for report in map(json.loads, done.stdout.splitlines()):
        if report["severity"] == "error":
            found.setdefault(report["file"].removeprefix("tollway/"), []).append(report["message"])
    return found


@pytest.mark.parametrize("name", MISTAKES)
def test_mypy_catches(errors, name):
    mistake = MISTAKES[name]
    assert mistake.complaint in "\n".join(errors.get(mistake.file, []))


def test_a_change_to_the_document_points_at_the_handler(errors):
    [error] = errors["handlers/status.py"]
    assert "Health" in error
    assert "Batch" in error


def test_nothing_else_is_reported(errors):
    assert errors.keys() <= {"handlers/status.py", *(mistake.file for mistake in MISTAKES.values())}
