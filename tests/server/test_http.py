"""What the document enforces on every route: keys, headers, validation and deprecation."""

import http.client
import json
from contextlib import closing
from datetime import date

import httpx
import pytest

from support import batches
from support.gateway import GENERATIONS, config_for, eventually, generation
from support.upstream import Reply
from tollway.gateway.errors import SetupError
from tollway.server.http import streaming, validation
from tollway.server.http.app import find_handlers
from tollway.server.http.contract import operations, read_json

IDS = {"inference-id", "x-request-id"}
MONEY = {"x-response-cost", "x-key-spend"}
CHAT = GENERATIONS["chat"]
every_dialect = pytest.mark.parametrize("dialect", GENERATIONS)


def table_row(response):
    assert response.headers.get("inference-id") == response.headers.get("x-request-id")
    return response.status_code, (IDS | MONEY) & set(response.headers)


def refusal(response, status=400):
    assert response.status_code == status, response.text
    error = response.json()["error"]
    assert all(isinstance(error[field], str) for field in ("message", "type", "code"))
    return error


@every_dialect
def test_the_header_table_of_inference(gateway, upstream, dialect):
    assert table_row(gateway.ask(dialect)) == (200, IDS | MONEY)
    assert table_row(gateway.ask(dialect, stream=True)) == (200, IDS)
    for stream in (False, True):
        assert table_row(gateway.ask(dialect, model="nobody", stream=stream)) == (400, IDS)
        assert table_row(gateway.deployment.customer("0").ask(dialect, stream=stream)) == (
            429,
            IDS | {"x-key-spend"},
        )
        assert table_row(gateway.ask(dialect, stream=stream, headers={"authorization": "Bearer no"})) == (
            401,
            set(),
        )
        upstream.will(Reply(status=500))
        assert table_row(gateway.ask(dialect, stream=stream)) == (503, IDS)
    assert [row["status"] for row in gateway.log()] == [200, 200, 400, 503, 400, 503]
    assert len({row["inference_id"] for row in gateway.log()}) == 6


def test_utility_routes_have_none_of_those_headers(gateway):
    body = generation("messages")[1]
    for path in ("/v1/models", "/v1/models/m", "/v1/model/info"):
        assert table_row(gateway.http.get(path)) == (200, set())
    assert table_row(gateway.http.get("/v1/models/nobody")) == (404, set())
    assert table_row(gateway.http.post("/v1/messages/count_tokens", json=body)) == (200, set())
    assert table_row(gateway.http.post("/v1/messages/count_tokens", json={})) == (400, set())
    assert gateway.log() == []


def test_every_keyed_operation_refuses_a_caller_without_a_key(gateway):
    document = read_json("openapi.json")
    keyed = [
        (method, path)
        for path, item in document["paths"].items()
        for method, spec in item.items()
        if spec["x-required-permissions"]
    ]
    assert len(keyed) >= 8
    for method, path in keyed:
        assert table_row(gateway.http.request(method, path, headers={"authorization": ""})) == (401, set())


def test_a_key_is_taken_from_any_of_its_headers(gateway):
    for header in ("x-api-key", "api-key", "x-goog-api-key"):
        assert gateway.ask(headers={"authorization": "Bearer stale", header: gateway.key}).status_code == 200
    assert gateway.ask(headers={"authorization": f"bearer {gateway.key}"}).status_code == 200
    assert gateway.ask(headers={"authorization": f"Basic {gateway.key}"}).status_code == 401


def test_revoked_and_expired_keys_stop_at_once(gateway):
    assert gateway.ask().status_code == 200
    gateway.deployment.run("keys", "revoke", gateway.key)
    assert "revoked" in refusal(gateway.ask(), 401)["message"]
    expiring = gateway.deployment.customer(key_options=("--expires", "1h"))
    assert expiring.ask().status_code == 200
    with gateway.deployment.transaction() as tx:
        tx.run("update keys set expires_at = 1 where expires_at is not null")
    assert "expired" in refusal(expiring.ask(), 401)["message"]


def test_permissions_come_from_the_document(deploy, upstream):
    document = read_json("openapi.json")
    document["paths"]["/v1/models"]["get"]["x-required-permissions"] = ["accounts:write"]
    response = deploy(config_for(upstream), document=document).customer().http.get("/v1/models")
    assert "accounts:write" in refusal(response, 403)["message"]


def test_operations_and_handlers_must_match():
    ids = list(operations(read_json("openapi.json")))
    with pytest.raises(SetupError, match=r"operation makeTea has no handler; add make_tea\(\)"):
        find_handlers([*ids, "makeTea"])
    with pytest.raises(SetupError, match=r"handler get_health\(\) has no operation"):
        find_handlers([each for each in ids if each != "getHealth"])


@every_dialect
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not valid JSON"),
        (b'{"model": "m",', "not valid JSON"),
        (b'{"model": "\xff"}', "UTF-8"),
        (b'{"model": "\\ud800"}', "surrogate"),
        (b'{"temperature": NaN}', "not valid JSON"),
        (b"[]", "the body: must be object"),
        (b'{"a":' * 100 + b"[]" + b"}" * 100, "more than 100 levels"),
        (b"[" * 100_000, "more than 100 levels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_body_is_a_400_that_names_the_cause(gateway, dialect, content, cause):
    response = gateway.http.post(GENERATIONS[dialect], content=content)
    assert cause in refusal(response)["message"]
    assert response.json().get("type") == ("error" if dialect == "messages" else None)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"max_tokens": "5"}, "max_tokens: must be integer or null"),
        ({"max_tokens": 0}, "max_tokens: the value is less than the minimum of 1"),
        ({"messages": [{"content": "Hi"}]}, "messages[0].role: this field is required"),
        ({"messages": [{"role": "robot"}]}, "messages[0].role: must be "),
        ({"text": [{"type": "text", "text": 5}]}, "messages[0].content[0].text: must be string"),
        ({"text": [{"type": "smell"}]}, 'messages[0].content[0].type: must be "text" or '),
        ({"text": 5}, "messages[0].content: must be "),
        ({"model": "n"}, "there is no model 'n'"),
        ({"model": "mm"}, "there is no model 'mm'; did you mean 'm'?"),
    ],
)
def test_a_wrong_value_is_named(gateway, fields, message):
    assert refusal(gateway.ask(**fields))["message"].startswith(message)


def test_odd_but_valid_bodies_are_served(gateway, upstream):
    body = json.dumps(generation("chat", max_tokens=5.0, n=2.0, unknown={"a": [[]] * 500})[1]).encode()
    assert gateway.http.post(CHAT, content=b"\xef\xbb\xbf" + body).status_code == 200
    assert '"max_tokens": 5,' in json.dumps(upstream.body | {"z": 0})
    assert gateway.http.post(CHAT, content=iter([body[:9], body[9:]])).status_code == 200
    assert gateway.ask(max_tokens=10**30).status_code == 200


def test_a_body_past_the_limit_is_refused_before_it_is_read(gateway):
    url = httpx.URL(gateway.url)
    with closing(http.client.HTTPConnection(url.host, url.port)) as connection:
        connection.request("POST", CHAT, headers={"x-api-key": gateway.key, "content-length": str(2**26 + 1)})
        response = connection.getresponse()
        assert (response.status, json.load(response)["error"]["code"]) == (413, "request_too_large")


def test_a_chunked_body_is_held_to_the_same_limit(deploy, upstream):
    document = read_json("openapi.json")
    document["x-request-limits"]["bytes"] = 1000
    client = deploy(config_for(upstream), document=document).customer().http
    assert "1000 bytes" in refusal(client.post(CHAT, content=iter([b" " * 600] * 2)), 413)["message"]


def test_unknown_routes_and_methods_are_refused_in_the_contracts_shape(gateway):
    for path in ("/nothing", "/v1/nothing", f"{CHAT}/"):
        assert refusal(gateway.http.post(path), 404)["code"] == "route_not_found"
    wrong_method = gateway.http.get("/v1/messages")
    assert refusal(wrong_method, 405)["code"] == "method_not_allowed"
    assert (wrong_method.headers["allow"], wrong_method.json()["type"]) == ("POST", "error")
    assert "serving" in refusal(gateway.http.get("/api/catalog?serving=perhaps"))["message"]


def test_codex_is_turned_away_at_once_if_a_proxy_drops_its_upgrade(gateway):
    assert refusal(gateway.http.get("/v1/responses"), 426)


def test_the_published_document_has_this_deployments_models_and_address(deploy, upstream):
    config = config_for(upstream, aliases=["org/other"]) | {
        "server": {"public_url": "https://llm.example.com/"}
    }
    document = deploy(config).customer().http.get("/openapi.json").json()
    assert document["servers"] == [{"url": "https://llm.example.com"}]
    assert document["components"]["schemas"]["ModelId"]["enum"] == ["m", "org/other"]
    assert list(document["paths"]) == list(read_json("openapi.json")["paths"])


def test_the_published_document_lists_each_status_that_a_default_stands_for(gateway):
    paths = gateway.http.get("/openapi.json").json()["paths"]
    assert " ".join(paths["/v1/batches"]["get"]["responses"]) == "200 400 401 429 503"
    assert " ".join(paths["/v1/batches/{batch_id}"]["get"]["responses"]) == "200 400 401 404 429 503"
    assert " ".join(paths["/v1/embeddings"]["post"]["responses"]) == "200 400 401 408 413 429 503"
    assert not [spec for item in paths.values() for spec in item.values() if "default" in spec["responses"]]


def notices(response):
    return response.headers.get("deprecation"), response.headers.get("sunset")


@pytest.mark.parametrize(
    ("dates", "expected"),
    [
        ({}, (None, None)),
        ({"deprecated_at": date(2020, 1, 1)}, ("@1577836800", None)),
        ({"deprecated_at": date(2999, 1, 1)}, (None, None)),
        (
            {"deprecated_at": "2020-01-01T01:00:00+01:00", "sunset_at": "2999-01-01"},
            ("@1577836800", "Tue, 01 Jan 2999 00:00:00 GMT"),
        ),
    ],
)
def test_a_deprecated_model_says_so(serve, dates, expected):
    customer = serve(**dates)
    counted = customer.http.post("/v1/messages/count_tokens", json=generation("messages")[1])
    for response in (customer.ask(), customer.ask(stream=True), counted, customer.http.get("/v1/models/m")):
        assert notices(response) == expected


def test_operations_and_fields_are_deprecated_in_the_document(deploy, upstream):
    document = read_json("openapi.json")
    mark = {"deprecated": True, "x-deprecated-at": "2020-01-01", "x-sunset-at": "2999-01-01"}
    document["paths"]["/v1/model/info"]["get"] |= mark
    document["paths"]["/api/catalog"]["get"]["parameters"][0] |= mark
    document["components"]["schemas"]["ChatMessage"]["properties"]["name"] |= mark
    customer = deploy(config_for(upstream), document=document).customer()
    named = [{"role": "user", "content": "Hi", "name": "clerk"}]
    for response in (
        customer.http.get("/v1/model/info"),
        customer.http.get("/api/catalog?serving=true"),
        customer.ask(messages=named),
    ):
        assert notices(response) == ("@1577836800", "Tue, 01 Jan 2999 00:00:00 GMT")
    for response in (customer.http.get("/v1/models"), customer.http.get("/api/catalog"), customer.ask()):
        assert notices(response) == (None, None)


def test_the_bad_item_of_a_large_body_is_named_and_no_other_is_explained(gateway, monkeypatch):
    explained = []
    explain = validation._explain
    monkeypatch.setattr(
        validation, "_explain", lambda error: explained.append(error.instance) or explain(error)
    )
    good = {"role": "user", "content": [{"type": "text", "text": "Hi"}] * 3}
    bad = {"role": "user", "content": [*good["content"], *[{"type": "text"}] * 30_000]}
    error = refusal(gateway.ask(messages=[*[good] * 777, bad, *[good] * 50]))
    assert error["param"] == "messages[777].content[3].text"
    assert len(json.dumps(explained)) < 1000


def test_a_client_that_stops_reading_is_taken_to_have_left(serve, upstream, monkeypatch):
    monkeypatch.setattr(streaming, "SEND_TIMEOUT", 0.1)
    customer = serve()
    upstream.will(Reply("a " * 10_000_000, piece=100_000, stall_after=199))
    path, body = generation("chat", stream=True)
    with customer.http.stream("POST", path, json=body):
        assert [row["outcome"] for row in eventually(customer.log, timeout=120)] == ["abandoned"]


@pytest.mark.parametrize("name", ["7", "007"])
def test_a_wrong_value_under_a_name_of_digits_is_a_400(gateway, name):
    response = gateway.http.post("/v1/conversations", json={"metadata": {name: 5}})
    assert (response.status_code, response.json()["error"]["param"]) == (400, "metadata.7")


def test_what_is_past_its_sunset_is_refused(deploy, upstream):
    document = read_json("openapi.json")
    mark = {"deprecated": True, "x-deprecated-at": "2020-01-01", "x-sunset-at": "2021-01-01"}
    schemas = document["components"]["schemas"]
    document["paths"]["/v1/model/info"]["get"] |= mark
    document["paths"]["/api/catalog"]["get"]["parameters"][0] |= mark
    schemas["ChatCompletionRequest"]["properties"]["seed"] |= mark
    schemas["MessagesImageBlock"]["properties"]["cache_control"] |= mark
    customer = deploy(config_for(upstream), document=document).customer()
    cached = {"cache_control": {"type": "ephemeral"}}
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}

    def send(block):
        return customer.ask("messages", messages=[{"role": "user", "content": [block | cached]}])

    for param, response in {
        None: customer.http.get("/v1/model/info"),
        "serving": customer.http.get("/api/catalog?serving=true"),
        "seed": customer.ask(seed=0),
        "messages[].content[].cache_control": send(image),
    }.items():
        error = refusal(response)
        assert (error["code"], error.get("param")) == ("removed", param)
        assert "removed on 2021-01-01" in error["message"]
        assert notices(response)[1] == "Fri, 01 Jan 2021 00:00:00 GMT"
    batch = batches.run(customer, [batches.request("a", seed=1)])
    assert "removed on" in str(batches.results(customer, batch.error_file_id))
    assert not upstream.requests
    for response in (customer.ask(seed=None), send({"type": "text", "text": "Hi"})):
        assert (response.status_code, notices(response)) == (200, (None, None))


def test_the_view_for_generators_keeps_every_name_field_and_media_type(gateway):
    def names(document):
        found = set()
        for name, schema in document["components"]["schemas"].items():
            parts = [schema, *schema.get("allOf", ())]
            found |= {name, *((name, field) for part in parts for field in part.get("properties", ()))}
        for spec in (spec for item in document["paths"].values() for spec in item.values()):
            for status, body in (spec["responses"] | {"request": spec.get("requestBody", {})}).items():
                kinds = {
                    *body.get("content", ()),
                    *body.get("x-other-content", ()),
                    "application/octet-stream",
                }
                found |= {(spec["operationId"], status, kind) for kind in kinds}
        return found

    view, exact = (gateway.http.get(f"/openapi.json{query}").json() for query in ("", "?view=exact"))
    assert names(view) == names(exact)
    answers = (each["paths"]["/v1/responses"]["post"]["responses"]["200"] for each in (view, exact))
    assert [len(answer["content"]) for answer in answers] == [1, 2]


def test_a_documented_field_that_no_code_reads_is_named_as_dropped(deploy, upstream):
    document = read_json("openapi.json")
    fields = document["components"]["schemas"]["CompletionRequest"]["properties"]
    fields["mood"] = {"type": "string", "x-unread": True}
    customer = deploy(config_for(upstream), document=document).customer()
    body = {"model": "m", "prompt": "Hi", "max_tokens": 5}
    assert (
        customer.http.post("/v1/completions", json=body | {"mood": "calm"}).headers["x-dropped-fields"]
        == "mood"
    )
    assert refusal(customer.http.post("/v1/completions", json=body | {"mood": 1}))["param"] == "mood"
