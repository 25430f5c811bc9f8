"""A copy of the source tree, for tests that edit it."""

import json
import re
import shutil
import subprocess
import sys

from .checkout import CHECKOUT, from_codegen

SOURCES = [path.parent.name for path in CHECKOUT.glob("*/__init__.py")]


def merged(document, patch):
    """A JSON merge patch, in which null removes a key."""
    if not isinstance(patch, dict):
        return patch
    changed = {key: merged(document.get(key, {}), value) for key, value in patch.items() if value is not None}
    return {key: value for key, value in document.items() if key not in patch or key in changed} | changed


def codegen(root, *arguments, status=0):
    command = [sys.executable, "-m", "codegen", *arguments]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stderr


class Tree:
    """A copy that is imported as `tollway` by whatever has `environment`."""

    def __init__(self, folder, packages=SOURCES, original=CHECKOUT):
        self.root, self.environment = folder / "tollway", {"PYTHONPATH": str(folder)}
        for name in packages:
            shutil.copytree(original / name, self.root / name)
        for name in ("__init__.py", "__main__.py", "openapi.json"):
            shutil.copy(original / name, self.root)

    def edit(self, patch):
        file = self.root / "openapi.json"
        document = merged(json.loads(file.read_bytes()), patch)
        file.write_text(from_codegen("formatting").formatted(document), encoding="utf-8")

    def write_handler(self, code):
        (self.root / code.partition("\n")[0].removeprefix("# ")).write_text(code)

    def patch(self, diff):
        """Each hunk is a file's name, a text to replace, and its replacement."""
        for name, old, new in re.findall(r"^--- (.*)\n-(.*)\n\+(.*)", diff, re.M):
            source = (self.root / name).read_text(encoding="utf-8")
            assert source.count(old) == 1, f"{name} does not hold {old!r} once"
            (self.root / name).write_text(source.replace(old, new), encoding="utf-8")

    def codegen(self, *arguments, status=0):
        return codegen(self.root, *arguments, status=status)

    def generated(self):
        return {file.name: file.read_text() for file in (self.root / "generated").glob("*.*")}
