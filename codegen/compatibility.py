"""Fails if openapi.json would break a client of the baseline contract, or of the latest release."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from .lint import Json, operations, responses
from .schema_changes import Comparison, resolved

ROOT = Path(__file__).resolve().parent.parent
BASELINE = "conformance/baseline.openapi.json"
# A copy, because a shallow clone or a source archive has no history to read it from.
RELEASED = "codegen/released.openapi.json"
# The baseline declares these on a route where its own table of headers forbids them.
BASELINE_MISTAKES = {
    f"POST /v1/messages/count_tokens: 429: header {name} is removed"
    for name in ("inference-id", "x-request-id", "x-key-spend")
}


def breaks(old: Json, new: Json) -> list[str]:
    schemas, routes = Comparison(old, new), _routes(new)
    found = []
    for route, before in _routes(old).items():
        if route not in routes:
            found.append(f"{route}: the operation is removed")
        elif route == before["route"] or routes[route]["operationId"] != before["operationId"]:
            found += [f"{route}: {change}" for change in _operation_breaks(before, routes[route], schemas)]
    return list(dict.fromkeys(found))


def _routes(document: Json) -> dict[str, Json]:
    """Each operation under its path and its aliases, with what it inherits."""
    routes = {}
    for path, method, operation in operations(document):
        parameters = document["paths"][path].get("parameters", []) + operation.get("parameters", [])
        whole = {"security": document.get("security", []), **operation, "parameters": parameters}
        whole["responses"] = responses(document, operation)
        for each in (path, *operation.get("x-aliases", [])):
            routes[f"{method.upper()} {each}"] = whole | {"route": f"{method.upper()} {path}"}
    return routes


def _operation_breaks(old: Json, new: Json, schemas: Comparison) -> Iterator[str]:
    if old["operationId"] != new["operationId"]:
        yield f"operationId {old['operationId']} is renamed"
    for permission in new.get("x-required-permissions", []):
        if permission not in old.get("x-required-permissions", []):
            yield f"permission {permission} is now required"
    if ways := _key_places(schemas.new, new):
        for way in sorted((_key_places(schemas.old, old) or {"no key"}) - ways):
            yield f"a request with {way} is now refused"
    yield from _request_breaks(old, new, schemas)
    for status, response in old["responses"].items():
        if status not in new["responses"]:
            yield f"status {status} is removed"
            continue
        pair = resolved(schemas.old, response), resolved(schemas.new, new["responses"][status])
        yield from (f"{status}: {change}" for change in _response_breaks(*pair, schemas))


def _key_places(document: Json, operation: Json) -> set[str]:
    schemes = [
        document["components"]["securitySchemes"][name] for way in operation["security"] for name in way
    ]
    return {f"a key in {scheme.get('name', 'authorization').lower()}" for scheme in schemes}


def _parameters(document: Json, operation: Json) -> Json:
    """As one object's schema, since they can break in the same ways."""
    named = {f"{p['in']}.{p['name']}": p for p in (resolved(document, p) for p in operation["parameters"])}
    return {
        "type": "object",
        "properties": {name: parameter.get("schema", {}) for name, parameter in named.items()},
        "required": [name for name, parameter in named.items() if parameter.get("required")],
    }


def _request_breaks(old: Json, new: Json, schemas: Comparison) -> Iterator[str]:
    for change in schemas.narrowings(_parameters(schemas.old, old), _parameters(schemas.new, new)):
        yield f"parameter {change.removeprefix('.')}"
    before = resolved(schemas.old, old.get("requestBody", {}))
    after = resolved(schemas.new, new.get("requestBody", {}))
    if after.get("required") and not before.get("required"):
        yield "a body is now required"
    for media_type, content in before.get("content", {}).items():
        if media_type not in after.get("content", {}):
            yield f"a body of {media_type} is now refused"
            continue
        pair = content.get("schema", {}), after["content"][media_type].get("schema", {})
        yield from (f"request{change}" for change in schemas.narrowings(*pair))


def _response_breaks(old: Json, new: Json, schemas: Comparison) -> Iterator[str]:
    kept = {name.lower() for name in new.get("headers", {})}
    yield from (
        f"header {name} is removed" for name in map(str.lower, old.get("headers", {})) if name not in kept
    )
    for media_type, content in old.get("content", {}).items():
        schema = content.get("schema", {})
        if media_type not in new.get("content", {}):
            yield f"{media_type} is removed"
        elif media_type != "text/event-stream" or schema != {"type": "string"}:  # a stream left undescribed
            changes = schemas.losses(schema, new["content"][media_type].get("schema", {}))
            yield from (f"answer{change}" for change in changes)


def _git(root: Path, *arguments: str) -> str:
    done = subprocess.run(["git", *arguments], cwd=root, capture_output=True, encoding="utf-8-sig")
    if done.returncode:
        sys.exit(f"cannot read the latest release from git: {done.stderr.strip()}")
    return done.stdout


def _latest_tag(root: Path) -> list[str]:
    """At most one. It covers a release whose document was not copied to RELEASED."""
    if not (root / ".git").exists():
        return []
    # With the suffix, v1.0.0-rc1 sorts before v1.0.0.
    tags = _git(
        root, "-c", "versionsort.suffix=-", "tag", "--list", "v[0-9]*", "--merged", "HEAD", "--sort=v:refname"
    )
    return tags.split()[-1:]


def main(root: Path = ROOT) -> None:
    current, released, baseline = (
        json.loads((root / name).read_text(encoding="utf-8-sig"))
        for name in ("openapi.json", RELEASED, BASELINE)
    )
    found = {
        "the release": breaks(released, current),
        "the baseline": [each for each in breaks(baseline, current) if each not in BASELINE_MISTAKES],
    }
    for tag in _latest_tag(root):
        found[tag] = breaks(json.loads(_git(root, "show", f"{tag}:./openapi.json")), current)
    if any(found.values()):
        sys.exit("\n".join(f"breaks {name}: {each}" for name, changes in found.items() for each in changes))
    print(f"openapi.json is compatible with {' and '.join(found)}")


if __name__ == "__main__":
    main()
