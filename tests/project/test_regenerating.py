"""docs/regenerating.md, followed on a copy of the tree; and the lint's rules."""

import json
import re
import sys

import httpx
import pytest
import tomli_w

from support.checkout import CHECKOUT, from_codegen
from support.gateway import config_for
from support.process import tollway
from support.tree import Tree, codegen, merged

lint = from_codegen("lint")

ROOM = "/v1/model/room"
VERBOSE = {"name": "verbose", "in": "query", "schema": {"type": "boolean"}}


@pytest.fixture(scope="module", autouse=True)
def shared_bytecode(tmp_path_factory):
    """Where Python may not write bytecode, compiling the same modules is most of each process's time."""
    with pytest.MonkeyPatch.context() as patch:
        if sys.dont_write_bytecode:
            patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
            patch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.mktemp("bytecode")))
        yield


def block(heading, language):
    page = (CHECKOUT / "docs/regenerating.md").read_text(encoding="utf-8")
    return re.search(rf"^## {heading}\n.*?^```{language}\n(.*?)^```", page, re.S | re.M)[1]


def test_the_walkthrough_ends_in_a_served_operation(launch, upstream, tmp_path):
    tree = Tree(tmp_path / "copy")
    config = config_for(upstream, context_window=1000, safety_margin=0)
    question = {"model": "m", "input_tokens": 300}

    tree.edit(json.loads(block("Add an operation", "json")))
    tree.codegen()
    (tmp_path / "plain.toml").write_text(tomli_w.dumps(config))
    unhandled = tollway(
        "serve", "--port", 0, "--config", tmp_path / "plain.toml", data=tmp_path / "data", **tree.environment
    )
    assert "add measure_room() to handlers/" in unhandled.stderr

    tree.write_handler(block("Add an operation", "python"))
    customer = launch(config, **tree.environment).customer()
    answer = customer.http.post(ROOM, json=question)
    assert answer.json() == {"output_tokens": 700}
    assert "deprecation" not in answer.headers
    assert httpx.post(customer.url + ROOM, json=question).status_code == 401
    assert "input_tokens" in customer.http.post(ROOM, json={"model": "m"}).json()["error"]["message"]

    tree.edit(json.loads(block("Add a field or a parameter", "json")))
    tree.edit(json.loads(block("Send a field upstream", "json")))
    assert sorted(re.findall("no code reads (.*)", tree.codegen(status=1))) == [
        "ChatCompletionRequest.min_tokens",
        "RoomRequest.reserve",
        "the parameter cap of measureRoom",
    ]

    tree.write_handler(block("Add a field or a parameter", "python"))
    tree.patch(block("Send a field upstream", "diff"))
    tree.edit(json.loads(block("Deprecate", "json")))
    tree.codegen()
    assert re.search(
        r"class RoomRequest\(.*?reserve: NotRequired\[int\]", tree.generated()["models.py"], re.S
    )

    config["upstreams"]["engine"] = {"kind": "vllm", "base_url": upstream.url}
    config["models"]["v"] = config["models"]["m"] | {
        "routes": [{"upstream": "engine", "model": "vendor/inner-id"}]
    }
    customer = launch(config, **tree.environment).customer()
    answer = customer.ask(model="v", min_tokens=3)
    assert (answer.status_code, answer.headers.get("x-dropped-fields")) == (200, None)
    assert upstream.requests[-1].body["min_tokens"] == 3
    assert customer.ask(min_tokens=3).json()["error"]["param"] == "min_tokens"

    assert customer.http.post(f"{ROOM}?cap=100", json=question).json() == {"output_tokens": 100}
    assert customer.http.post(f"{ROOM}?cap=0", json=question).json()["error"]["param"] == "cap"
    answer = customer.http.post(ROOM, json=question | {"reserve": 50})
    assert answer.json() == {"output_tokens": 650}
    assert block("Deprecate", "http") == "".join(
        f"{name}: {answer.headers[name]}\n" for name in ("Deprecation", "Sunset")
    )
    without = customer.http.post(ROOM, json=question).headers
    assert (without["deprecation"], without.get("sunset")) == ("@1780272000", None)
    refused = customer.http.post(ROOM, json=question | {"reserve": -1})
    assert (refused.status_code, refused.json()["error"]["param"]) == (400, "reserve")


def test_an_unread_field_or_parameter_is_named_in_every_operation():
    document = json.loads((CHECKOUT / "openapi.json").read_bytes())
    schemas, expected = document["components"]["schemas"], set()
    for _, _, operation in lint.operations(document):
        operation.setdefault("parameters", []).append(VERBOSE | {"name": "quince"})
        expected.add(f"the parameter quince of {operation['operationId']}")
        for body in operation.get("requestBody", {}).get("content", {}).values():
            name = body["schema"]["$ref"].rpartition("/")[2]
            if "x-read-by" not in schemas[name]:
                schemas[name].setdefault("properties", {})["medlar"] = {"type": "string"}
                expected.add(f"{name}.medlar")
    schemas["ChatFunction"]["properties"] |= {
        "medlar": {"type": "string"},
        "hint": {"type": "string", "x-unread": True},
        "fixed": {"const": "always"},
    }

    assert set(from_codegen("readers").unread(document, CHECKOUT)) == expected | {"ChatFunction.medlar"}


def test_the_check_passes_on_the_committed_files():
    assert codegen(CHECKOUT, "--check") == ""


@pytest.fixture(scope="module")
def small_original(tmp_path_factory):
    """The generator, with a document of one operation: its cost grows with the number of schemas."""
    tree = Tree(tmp_path_factory.mktemp("small"), ["codegen", "generated"])
    document = json.loads((CHECKOUT / "openapi.json").read_bytes())
    check = document["paths"]["/api/health"]["get"]
    check["responses"] = {"200": check["responses"]["200"]}
    small = {key: document[key] for key in ("openapi", "info")} | {
        "paths": {"/api/health": {"get": check}},
        "components": {"schemas": {"Health": document["components"]["schemas"]["Health"]}},
    }
    (tree.root / "openapi.json").write_text(json.dumps(small))
    tree.codegen()
    return tree


@pytest.fixture
def small(small_original, tmp_path):
    return Tree(tmp_path, ["codegen", "generated"], small_original.root)


@pytest.mark.parametrize(
    ("stale", "patch"),
    [
        (
            "models.py",
            {"components": {"schemas": {"Health": {"properties": {"since": {"type": "integer"}}}}}},
        ),
        ("routing.json", {"paths": {"/api/health": {"get": {"x-aliases": ["/api/up"]}}}}),
        ("operations.py", {"paths": {"/api/health": {"get": {"parameters": [VERBOSE]}}}}),
    ],
)
def test_the_check_fails_on_a_stale_file_and_writes_nothing(small, stale, patch):
    before = small.generated()
    small.edit(patch)

    assert f"generated/{stale} does not match" in small.codegen("--check", status=1)
    assert small.generated() == before


def test_the_document_gets_its_form_back_from_another_tool(small):
    file = small.root / "openapi.json"
    small.edit(health_schema(description="Café", properties={"load": {"type": "number", "maximum": 1}}))
    canonical = file.read_bytes()
    saved = json.dumps(json.loads(canonical), indent=4).replace('"maximum": 1', '"maximum": 1.0')
    file.write_text(saved, encoding="utf-8-sig", newline="\r\n")

    assert "openapi.json is not formatted" in small.codegen("--check", status=1)
    small.codegen()
    assert file.read_bytes() == canonical


def test_a_repeated_key_is_refused_and_kept(small):
    file = small.root / "openapi.json"
    twice = file.read_text().replace('"paths": {', '"paths": {"/api/health": {},')
    file.write_text(twice)

    assert "'/api/health' stands twice" in small.codegen(status=1)
    assert file.read_text() == twice


def test_nothing_is_generated_from_a_document_that_fails_the_lint(small):
    before = small.generated()
    small.edit(health_schema(description=None))

    assert "schema Health needs a description" in small.codegen(status=1)
    assert small.generated() == before


def health(**keys):
    return {"paths": {"/api/health": {"get": keys}}}


def health_schema(**keys):
    return {"components": {"schemas": {"Health": keys}}}


def body(schema, media_type="application/json"):
    return {"content": {media_type: {"schema": schema}}}


INLINE = {"type": "object", "properties": {"a": {"type": "string"}}}
DATED = {"deprecated": True, "x-deprecated-at": "2026-01-01", "x-sunset-at": "2027-01-01"}
UNTYPED = "must refer to a named schema that has fields"
FAULTS = {
    **{f"GET /api/health needs {key}": health(**{key: None}) for key in lint.REQUIRED_KEYS},
    "operationId listModelCatalog is used twice; use x-aliases": health(operationId="listModelCatalog"),
    f"GET /api/health: application/json of the request {UNTYPED}": health(requestBody=body(INLINE)),
    f"GET /api/health: multipart/form-data of the request {UNTYPED}": health(
        requestBody=body({}, "multipart/form-data")
    ),
    f"GET /api/health: text/event-stream of 200 {UNTYPED}": health(
        responses={"200": body({"type": "string"}, "text/event-stream")}
    ),
    f"GET /openapi.json: application/json of 200 {UNTYPED}": {
        "components": {"schemas": {"OpenApiDocument": {"properties": None}}}
    },
    "GET /api/health: query parameter verbose needs one of the types string, integer, number, boolean, array, object": health(
        parameters=[VERBOSE | {"schema": {}}]
    ),
    f"GET /api/health: application/x-www-form-urlencoded of the request {UNTYPED}": health(
        requestBody=body(INLINE, "application/x-www-form-urlencoded")
    ),
    "schema Health needs a description": health_schema(description=""),
    "Health.more is an object without a name": health_schema(properties={"more": INLINE}),
    "Health.more.items is an object without a name": health_schema(properties={"more": {"items": INLINE}}),
    "Health.additionalProperties is an object without a name": health_schema(additionalProperties=INLINE),
    "Health.anyOf[0] is an object without a name": health_schema(anyOf=[INLINE]),
    "Health.oneOf[0] is an object without a name": health_schema(oneOf=[INLINE]),
    "paths./api/health.get is deprecated, and needs x-deprecated-at": health(deprecated=True),
    "paths./api/health.get.parameters.0 is deprecated, and needs x-deprecated-at": health(
        parameters=[VERBOSE | {"deprecated": True}]
    ),
    "schemas.Health.since is deprecated, and needs x-deprecated-at": health_schema(
        properties={"since": {"deprecated": True}}
    ),
    "schemas.Health has a day of deprecation or sunset, and needs deprecated: true": health_schema(
        **DATED | {"deprecated": None}
    ),
    "schemas.Health: x-sunset-at must be a day such as 2027-01-31": health_schema(
        **DATED | {"x-sunset-at": "2027-02-30"}
    ),
    "schemas.Health: x-sunset-at is before x-deprecated-at": health_schema(
        **DATED | {"x-sunset-at": "2020-01-01"}
    ),
    "schemas.Health.status is required, so it cannot have a sunset": health_schema(
        properties={"status": DATED}
    ),
    "#/components/schemas/Nope does not exist": health_schema(anyOf=[{"$ref": "#/components/schemas/Nope"}]),
}


@pytest.mark.parametrize("complaint", FAULTS)
def test_each_rule_of_the_lint_can_fail(complaint):
    document = json.loads((CHECKOUT / "openapi.json").read_bytes())

    assert lint.problems(merged(document, FAULTS[complaint])) == [complaint]
