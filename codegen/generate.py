"""Formats openapi.json, and writes generated/ from it. With --check, fails if either would change."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from . import readers, signatures
from .formatting import formatted, parsed
from .lint import operations, problems

ROOT = Path(__file__).resolve().parent.parent
HEADER = "# Generated from openapi.json by `tox -e codegen`. Do not edit."
MODEL_OPTIONS = [
    "--input-file-type=openapi",
    "--output-model-type=typing.TypedDict",
    "--target-python-version=3.11",
    "--openapi-scopes=schemas",
    "--use-operation-id-as-name",
    "--use-schema-description",
    "--strict-nullable",
    "--no-use-closed-typed-dict",
    "--disable-timestamp",
    f"--custom-file-header={HEADER}",
    "--formatters=builtin",
]


def models(document: Path) -> str:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "models.py")
        command = [sys.executable, "-m", "datamodel_code_generator", *MODEL_OPTIONS]
        subprocess.run([*command, f"--input={document}", f"--output={output}"], check=True, cwd=folder)
        return output.read_text(encoding="utf-8")


def routing_view(document: dict[str, Any]) -> str:
    """What Connexion needs, in the OpenAPI 3.0 that it reads: paths, methods and operation ids.

    It tries them in order: the document's own paths, then the aliases, with those that name a model last.
    """
    declared = list(operations(document))
    aliased = [(alias, method, op) for _, method, op in declared for alias in op.get("x-aliases", [])]
    aliased.sort(key=lambda alias: "{model}" in alias[0])
    paths: dict[str, Any] = {}
    for path, method, operation in declared + aliased:
        parameters = [
            # Only a model's id may hold a slash.
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
            | ({"schema": {"type": "string", "format": "path"}} if name == "model" else {})
            for name in re.findall(r"{(\w+)}", path)
        ]
        paths.setdefault(path, {})[method] = {
            "operationId": operation["operationId"],
            "parameters": parameters,
            "responses": {"default": {"description": ""}},
        }
    info = {"title": HEADER.removeprefix("# "), "version": document["info"]["version"]}
    return json.dumps({"openapi": "3.0.3", "info": info, "paths": paths}, indent=1) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check

    source = ROOT / "openapi.json"
    try:
        document = parsed(source.read_text(encoding="utf-8-sig"))
        canonical = formatted(document).encode()
    except ValueError as error:
        sys.exit(f"openapi.json: {error}")
    if found := problems(document):
        sys.exit("\n".join(f"openapi.json: {problem}" for problem in found))
    if source.read_bytes() != canonical:
        if check:
            sys.exit("openapi.json is not formatted; run `tox -e codegen`")
        source.write_bytes(canonical)

    outputs = {
        "__init__.py": HEADER + "\n",
        "models.py": models(source),
        "operations.py": f"{HEADER}\n\n{signatures.module(document)}",
        "routing.json": routing_view(document),
    }
    for name, text in outputs.items():
        path = ROOT / "generated" / name
        if path.exists() and path.read_text(encoding="utf-8") == text:
            continue
        if check:
            sys.exit(f"generated/{name} does not match openapi.json; run `tox -e codegen`")
        path.write_text(text, encoding="utf-8")

    # Last, since the code that reads a new field needs its type.
    if unread := readers.unread(document, ROOT):
        advice = "Read each, or mark it `x-unread` or `x-read-by`: see docs/regenerating.md."
        sys.exit("\n".join([*(f"openapi.json: no code reads {place}" for place in unread), advice]))
