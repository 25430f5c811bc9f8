"""Writes docs/reference.md from the installed package. With --check, fails if the committed page differs."""

import argparse
import inspect
import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from operator import getitem
from typing import Any, Literal, get_args, get_origin

import click
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from tollway.gateway.config import Config
from tollway.gateway.config.prices import PriceConfig, Rates
from tollway.server.cli import main as cli

from .generate import ROOT
from .lint import Json, operations

PAGE = ROOT / "docs" / "reference.md"
_SUFFIXES: dict[object, str] = {dict: ".NAME", list: "[]"}
_PLACES = ("config", "data", "database_url")
_AS_JSON = "Print a JSON object a line."
_INTEGER = re.compile("INTEGER( RANGE)?")
_RANGE = re.compile(r"\[[01]<=x<=10{9,}\]")  # a bound that nobody meets


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def _options(context: click.Context, *, shared: bool) -> list[tuple[str, str]]:
    options = [each for each in context.command.params if (each.name in _PLACES) == shared]
    records = filter(None, (option.get_help_record(context) for option in options))
    return [
        (f"`{_INTEGER.sub('N', usage)}`", " ".join(_RANGE.sub("", meaning).split()))
        for usage, meaning in records
        if meaning and meaning != _AS_JSON
    ]


def commands(group: click.Group, path: str) -> Iterator[str]:
    for name, command in sorted(group.commands.items()):
        if isinstance(command, click.Group):
            yield from commands(command, f"{path} {name}")
            continue
        context = click.Context(command)
        usage = [path, name, *command.collect_usage_pieces(context)[1:]]
        if any(getattr(each, "help", None) == _AS_JSON for each in command.params):
            usage.append("[--json]")
        yield f"### `{' '.join(usage)}`"
        yield re.sub(r"(?<!\n)\n(?!\n)", " ", inspect.cleandoc(command.help or ""))
        if options := _options(context, shared=False):
            yield _table(("Option", "Meaning"), options)


def _within(annotation: Any) -> Iterator[Any]:
    yield annotation
    for inner in get_args(annotation):
        yield from _within(inner)


def _section_in(field: FieldInfo) -> type[BaseModel] | None:
    classes = (each for each in _within(field.annotation) if inspect.isclass(each) and not get_origin(each))
    return next((each for each in classes if issubclass(each, BaseModel)), None)


def _key_row(section: type[BaseModel], name: str, field: FieldInfo) -> tuple[str, str, str]:
    owner = next(each for each in section.__mro__ if name in inspect.get_annotations(each))
    source = "" if field.description else inspect.getsource(owner)
    found = re.search(rf"^    {name}: .*?  # (.+)$|^    # (.+)\n    {name}: ", source, re.M)
    meaning = field.description or (found and (found[1] or found[2]))
    if not meaning:
        sys.exit(f"{section.__name__}.{name} needs a comment")
    literals = (get_args(each) for each in _within(field.annotation) if get_origin(each) is Literal)
    choices = [choice for choice in next(literals, ()) if choice is not False]
    if choices:
        meaning += ": " + ", ".join(f"`{choice}`" for choice in choices)
    if field.is_required():
        return f"`{name}`", "required", meaning
    unset = field.default in (None, "", [], {}, choices) or isinstance(field.default, BaseModel)
    return f"`{name}`", "" if unset else f"`{json.dumps(field.default, default=str)}`", meaning


def config_keys(section: type[BaseModel], shown: dict[type[BaseModel], str], path: str = "") -> Iterator[str]:
    if path:
        yield f"### `{path}`"
        if shown.setdefault(section, path) != path:
            yield f"As `{shown[section]}`."
            return
        fields = section.model_fields
        if issubclass(section, Rates) and section is not PriceConfig:
            yield "It takes the rates of `price`, and:"
            fields = {name: field for name, field in fields.items() if name not in Rates.model_fields}
        rows = [_key_row(section, name, field) for name, field in fields.items()]
        yield _table(("Key", "Default", "Meaning"), rows)
    for name, field in section.model_fields.items():
        if inner := _section_in(field):
            suffix = _SUFFIXES.get(get_origin(field.annotation), "")
            yield from config_keys(inner, shown, f"{path}.{name}{suffix}".lstrip("."))


def _fields(document: Json, path: str, operation: Json) -> str:
    """The names in an operation's query and JSON body."""

    def resolved(node: Json) -> Json:
        steps = node["$ref"].split("/")[1:] if "$ref" in node else None
        return reduce(getitem, steps, document) if steps else node

    parameters = map(
        resolved, document["paths"][path].get("parameters", []) + operation.get("parameters", [])
    )
    names = [each["name"] for each in parameters if each["in"] == "query"]
    body = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
    schemas = [body.get("schema", {})]
    for schema in map(resolved, schemas):
        names += schema.get("properties", {})
        schemas += schema.get("allOf", [])
    return ", ".join(f"`{name}`" for name in names)


def supported_operations() -> Iterator[str]:
    document = json.loads((ROOT / "openapi.json").read_text(encoding="utf-8-sig"))
    for tag in document["tags"]:
        yield f"### {tag['name']}"
        yield tag["description"]
        rows = [
            (f"`{method.upper()} {path}`", operation["summary"], _fields(document, path, operation))
            for path, method, operation in operations(document)
            if tag["name"] in operation.get("tags", [])
        ]
        if tag["name"] == "Admin":  # no vendor's SDK documents these
            yield _table(("Route", "What it does", "Takes"), rows)
        elif tag["name"] in ("Console", "Resources"):  # their paths say what they do
            yield "\n".join(f"- {row[0]}" for row in rows)
        else:
            yield _table(("Route", "What it does"), [row[:2] for row in rows])


def page() -> str:
    blocks = [
        "# Reference",
        "Generated by `tox -e reference`. Do not edit.",
        "## Commands",
        "Every command but `conformance` takes these, and works while the server runs. "
        "`--json` prints a JSON object a line.",
        _table(("Option", "Meaning"), _options(click.Context(cli.serve), shared=True)),
        *commands(cli.main, "tollway"),
        "## Config keys",
        *config_keys(Config, {}),
        "## Operations",
        "Their Azure, Vertex and unversioned paths are `x-aliases` in [openapi.json](../openapi.json).",
        *supported_operations(),
    ]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    if not parser.parse_args().check:
        PAGE.write_text(page(), encoding="utf-8")
    elif PAGE.read_text(encoding="utf-8") != page():
        sys.exit("docs/reference.md is out of date; run `tox -e reference`")
