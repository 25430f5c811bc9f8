"""Finding rows in the log, and reading why a request went as it did."""

import html
import itertools
import json
import re

import pytest
import tomli_w

from support.console import Visitor, log_request, operator_of, words
from support.gateway import config_for
from support.upstream import Reply
from tollway.gateway.billing import dates, usage
from tollway.gateway.reports import wording
from tollway.gateway.store import log
from tollway.server.http.contract import read_json

pytestmark = pytest.mark.usefixtures("midday")


def ids(printed):
    return [json.loads(line)["inference_id"] for line in printed.splitlines()]


@pytest.mark.both_stores
def test_filters_find_the_same_rows_everywhere_summed_or_not(gateway):
    deployment, operator = gateway.deployment, operator_of(gateway.deployment)
    second = deployment.run("keys", "create", "--team", gateway.team).strip()
    kinds = itertools.product((gateway.key, second), (2, 1, 0), ("completed", "failed", "refused"), "mn")
    with deployment.transaction() as tx:
        entries = []
        for key, days_ago, outcome, model in kinds:
            labels = {"end_user": "ann", "tags": "a=1,b"} if len(entries) % 5 == 0 else {"tags": "a=12"}
            entries.append(log_request(tx, key, days_ago=days_ago, outcome=outcome, model=model, **labels))
            if len(entries) == 27:
                usage.sum_some(tx, 10**6)
    entries.sort(key=lambda entry: entry.at)
    key_id, yesterday = entries[-1].key_id, dates.today() - 1
    for filters, holds in [
        ({"outcome": "failed"}, lambda each: each.outcome == "failed"),
        (
            {"outcome": "errors", "from": "yesterday", "to": "yesterday"},
            lambda each: each.outcome != "completed" and each.at // 86400 == yesterday,
        ),
        ({"to": "yesterday"}, lambda each: each.at // 86400 <= yesterday),
        ({"key": str(key_id), "model": "n"}, lambda each: (each.key_id, each.model) == (key_id, "n")),
        (
            {"model": "m", "outcome": "completed"},
            lambda each: (each.model, each.outcome) == ("m", "completed"),
        ),
        ({"user": "ann"}, lambda each: each.end_user),
        ({"user": "(none)"}, lambda each: not each.end_user),
        ({"tag": "a=1"}, lambda each: each.end_user),
    ]:
        expected = [each.inference_id for each in entries if holds(each)]
        options = [f"--{name}={value}" for name, value in filters.items()]
        assert ids(deployment.run("log", "--json", "--team", gateway.team, *options)) == expected != []
        found, page = [], {"has_more": True}
        while page["has_more"]:
            query = {"team": gateway.team, "limit": 5, **filters} | ({"after": found[-1]} if found else {})
            page = operator.http.get("/admin/requests", params=query).json()
            found += [row["inference_id"] for row in page["data"]]
        assert found == expected[::-1]
        assert (
            re.findall(r"<code>(inf_\w+)", gateway.http.get("/console/requests", params=filters).text)
            == found
        )
        assert re.findall(r"inf_\w+", gateway.http.get("/console/requests.csv", params=filters).text) == found

    assert deployment.customer().http.get("/console/requests", params={"key": key_id}).status_code == 404
    for query in ("from=soon", "model=%00", "outcome=bad"):
        assert operator.http.get(f"/admin/requests?{query}").status_code == 400


def test_each_filter_reads_an_index_in_order(gateway):
    wanted = {
        "time": log.LogFilter(days=range(5, 6)),
        "team": log.LogFilter(1, days=range(5, 6)),
        "outcome": log.LogFilter(outcomes=("failed",)),
        "team_outcome": log.LogFilter(1, outcomes=("failed",)),
        "team_model": log.LogFilter(1, model="m"),
        "key": log.LogFilter(1, key_id=1),
        "model": log.LogFilter(model="m"),
        "user": log.LogFilter(1, user="ann"),
    }
    with gateway.deployment.transaction() as tx:
        for name, each in wanted.items():
            seen = []
            tx.connection.set_trace_callback(seen.append)
            log.page(tx, each, 50)
            tx.connection.set_trace_callback(None)
            plan = list(tx.run(f"explain query plan {seen[0]}"))
            [step] = [
                step for step in plan if step.detail.startswith(f"SEARCH requests USING INDEX log_by_{name} ")
            ]
            beside = [other.detail for other in plan if other.parent == step.parent and other != step]
            assert all(detail.startswith("CORRELATED") for detail in beside)  # and no sort
            later = [other.detail for other in plan if " later " in f"{other.detail} "]
            assert all("(inference_id>? AND inference_id<?)" in detail for detail in later)


def test_the_figures_on_the_usage_page_link_to_their_rows(gateway):
    with gateway.deployment.transaction() as tx:
        for days_ago, model in ((0, "m"), (3, "m"), (3, None), (40, "m")):
            log_request(tx, gateway.key, days_ago=days_ago, model=model)
    links = re.findall(r'<td[^>]*>\s*<a href="(/console/requests[^"]*)"', gateway.http.get("/console").text)
    counts = [gateway.http.get(html.unescape(link)).text.count("<details") for link in links]
    assert counts == [1, 2, 3, 1, 2]  # no model, `m`, the key, and two days


def test_one_id_explains_a_fallback_and_only_an_operator_sees_upstreams(deploy, upstream):
    config = config_for(upstream, fallbacks=["spare"])
    config["models"]["spare"] = config["models"]["m"] | {"fallbacks": []}
    config["routing"]["retries"] = 0
    customer = deploy(config).customer()
    error = {"error": {"message": "Busy", "code": "engine_overloaded"}}
    upstream.will(Reply(status=503, json=error), Reply(finish="length"))
    inference_id = customer.ask().raise_for_status().headers["inference-id"]
    with customer.deployment.transaction() as tx:
        for suffix in (".10", ".2", "0"):
            log_request(tx, customer.key, inference_id=inference_id + suffix)

    family = [inference_id, f"{inference_id}.2", f"{inference_id}.10"]
    assert ids(customer.deployment.run("log", "--json", "--id", inference_id)) == family
    operator = operator_of(customer.deployment)
    steps = operator.http.get(f"/admin/requests/{inference_id}").json()["steps"]
    assert [step["inference_id"] for step in steps] == family[1:]

    path = f"/console/requests?id={inference_id}"
    printed = " ".join(customer.deployment.run("log", "--id", inference_id).split())
    for text in (printed, words(operator.http.get(path))):
        assert "asked for m, answered by spare Ended At the output limit" in text
        assert "Attempt 1 scripted: 503 engine_overloaded" in text
    page = words(customer.http.get(path))
    assert "Attempt 1 failed Attempt 2 answered" in page
    assert "scripted" not in page + customer.http.get("/console/requests.csv").text
    assert "no such request" in customer.deployment.run("log", "--id", "inf_0", status=1)


@pytest.mark.both_stores
def test_failures_are_requests_and_not_their_attempts_and_are_tallied_in_words(deploy, upstream):
    config = config_for(upstream)
    config["routing"] |= {"retries": 1}
    customer = deploy(config).customer()
    deployment, operator = customer.deployment, operator_of(customer.deployment)
    empty = Reply(json={"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 1}})
    upstream.will(empty, Reply(), empty, empty)
    saved, failed = (customer.ask().headers["inference-id"] for _ in range(2))
    refused = [customer.ask(temperature="hot").headers["inference-id"] for _ in range(2)]
    outcomes = {row["inference_id"]: row["outcome"] for row in customer.log()}
    assert [outcomes[each] for each in (saved, f"{saved}.1", failed, f"{failed}.1")] == [
        "completed",
        *["failed"] * 3,
    ]
    with deployment.transaction() as tx:  # a background response's attempts follow its own row
        for name, outcome in [
            ("a", "completed"),
            ("a.1", "lost"),
            ("a.2", "completed"),
            ("b", "completed"),
            ("b.1", "lost"),
        ]:
            log_request(tx, customer.key, inference_id=f"inf_{name}", outcome=outcome)

    expected, query = {failed, *refused, "inf_b.1"}, {"outcome": "errors"}
    for _ in range(2):
        assert set(ids(deployment.run("log", "--json", "--outcome", "errors"))) == expected
        assert {
            row["inference_id"] for row in operator.http.get("/admin/requests", params=query).json()["data"]
        } == expected
        assert (
            set(re.findall(r"inf_[\w.]+", customer.http.get("/console/requests.csv", params=query).text))
            == expected
        )
        assert (
            "4 requests, by cause The request is not valid 2 The gateway stopped before it ended 1 "
            "The model's server failed 1"
        ) in words(customer.http.get("/console/requests", params=query))
        with deployment.transaction() as tx:
            usage.sum_some(tx, 10**6)
    assert "The request is not valid: 400 invalid_request at temperature" in deployment.run("log")
    assert "No request matches" in deployment.customer().http.get("/console/requests", params=query).text


@pytest.mark.both_stores
def test_a_key_and_a_model_are_found_by_their_names(deploy, upstream, tmp_path):
    config = config_for(upstream, name="Model M", aliases=["old"])
    config["models"] |= {name: config["models"]["m"] | {"name": "Twin", "aliases": []} for name in "ab"}
    deployment = deploy(config)
    customer, other = (deployment.customer(key_options=("--name", "Laptop")) for _ in range(2))
    operator, file = operator_of(deployment), tmp_path / "named.toml"
    file.write_text(tomli_w.dumps(config))
    second = deployment.run("keys", "create", "--team", customer.team).strip()
    with deployment.transaction() as tx:
        rows = [(customer.key, "m"), (second, "m"), (customer.key, "old"), (other.key, "m")]
        wanted, unnamed, retired, _ = (log_request(tx, key, model=model).inference_id for key, model in rows)

    for filters, expected in [
        ({"key": "laptop", "model": "model m"}, [wanted]),
        ({"model": "Model M"}, [wanted, unnamed]),
        ({"model": "old"}, [retired]),
    ]:
        query = filters | {"team": customer.team}
        options = [f"--{name}={value}" for name, value in query.items()]
        assert ids(deployment.run("log", "--json", "--config", str(file), *options)) == expected
        found = operator.http.get("/admin/requests", params=query).json()["data"]
        assert [row["inference_id"] for row in found] == expected[::-1]
        assert (
            re.findall(r"<code>(inf_\w+)", customer.http.get("/console/requests", params=query).text)
            == expected[::-1]
        )
    for query in ({"key": "Laptop"}, {"model": "Twin"}):
        assert "several" in operator.http.get("/admin/requests", params=query).json()["error"]["message"]

    page = customer.http.get("/console/requests", params={"key": customer.key, "model": "Model M"}).text
    assert re.findall(r" selected>([^<]+)", page) == ["Model M (m)", f"Laptop ({customer.key[:12]}…)"]
    assert customer.key not in page and other.key[:12] not in page


@pytest.mark.parametrize(
    ("name", "value", "status", "cause"),
    [
        ("key", "<lost>", 404, "no such key"),
        ("from", "2999-01-01", 400, "later than"),
        ("team", "nobody", 404, "no team"),
    ],
)
def test_a_filters_fault_stands_beside_it_and_the_others_are_kept(gateway, name, value, status, cause):
    operator = Visitor(gateway.deployment, operator_of(gateway.deployment).key)
    page = operator.get("/console/requests", params={name: value, "to": "2030-01-01", "user": "ann"})
    [label] = [each for each in page.text.split("<label>") if "field-fault" in each]
    assert (page.status_code, f'name="{name}"' in label, cause in label) == (status, True, True)
    assert f'value="{html.escape(value)}"' in label
    assert 'value="ann"' in page.text and 'value="2030-01-01"' in page.text


def test_every_paid_operation_has_a_name_for_people():
    specs = (spec for item in read_json("openapi.json")["paths"].values() for spec in item.values())
    paid = {spec["operationId"] for spec in specs if spec["x-header-class"] == "inference"}
    assert paid - set(wording.OPERATIONS) == set()
