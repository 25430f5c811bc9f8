"""`code_interpreter` in Responses: items, events, citations, later turns, bounds and charges."""

import base64
import json
from decimal import Decimal

import jsonschema_rs
import openai
import pytest

from support.code import (
    PICTURE,
    SALES,
    SUM,
    code_rows,
    needs_bubblewrap,
    python,
    results,
    upload,
    with_sandbox,
)
from support.gateway import ThreadDeployment, events, eventually
from support.money import hung_up_on
from support.responses import check_stream
from support.upstream import Reply
from tollway.gateway.sandbox.sandbox import Sandbox
from tollway.server.http.contract import read_json

pytestmark = needs_bubblewrap
OUTPUTS = ["code_interpreter_call.outputs"]
SAVE = "_ = open('my total.txt', 'w').write('242')"
LINK = "It is in [é](sandbox:/mnt/data/my%20total.txt)."


@pytest.fixture(scope="module")
def deployment(_upstream, tmp_path_factory):
    config = with_sandbox(_upstream, timeout=300, disk_mb=4, max_concurrency=2)
    started = ThreadDeployment(config, tmp_path_factory.mktemp("data"))
    yield started
    started.stop()


@pytest.fixture
def customer(deployment, upstream):
    return deployment.customer()


def tool(*file_ids, **container):
    return {"type": "code_interpreter", "container": {"type": "auto", "file_ids": [*file_ids], **container}}


def ask(customer, *file_ids, **fields):
    return customer.openai.responses.create(
        **{"model": "m", "input": "Go", "tools": [tool(*file_ids)]} | fields
    )


@pytest.mark.parametrize("way", [{}, {"store": True}, {"background": True}])
def test_a_response_sums_a_csv_and_cites_what_it_made(customer, upstream, way):
    upstream.will(python(SUM), python(f"{SAVE}; print(len(rows))\n{PICTURE}"), Reply(LINK))
    response = ask(customer, upload(customer), include=OUTPUTS, **way)
    if "background" in way:
        eventually(lambda: customer.openai.responses.retrieve(response.id).status == "completed", 120)
        response = customer.openai.responses.retrieve(response.id)

    summed, drawn, message = response.output
    assert (summed.status, summed.code, summed.outputs[0].logs) == ("completed", SUM, "242\n")
    assert drawn.outputs[0].logs == "3\n"
    assert drawn.outputs[1].url == "data:image/png;base64," + base64.b64encode(b"\x89PNG picture").decode()
    link, picture = message.content[0].annotations
    assert LINK[link.start_index : link.end_index] == "sandbox:/mnt/data/my%20total.txt"
    content = customer.openai.containers.files.content
    assert content.retrieve(link.file_id, container_id=summed.container_id).text == "242"
    assert customer.openai.files.content(picture.file_id).content == b"\x89PNG picture"
    stranger = customer.deployment.customer().openai.containers.files.content
    for reader, container in ((stranger, link.container_id), (content, "cntr_other")):
        with pytest.raises(openai.NotFoundError):
            reader.retrieve(link.file_id, container_id=container)
    stored = customer.openai.files.retrieve(link.file_id)
    assert round((stored.expires_at - stored.created_at) / 3600) == (720 if way else 1)

    inference_id = response.id.removeprefix("resp_") + ".1" * ("background" in way)
    assert sorted(row["inference_id"] for row in code_rows(customer)) == [
        f"{inference_id}.{n}" for n in (2, 4)
    ]
    tokens = response.usage.input_tokens + 2 * response.usage.output_tokens
    assert Decimal(customer.account()["balance"]) == 100 - Decimal("0.06") - Decimal(tokens) / 10**6


def test_a_streams_events_are_those_of_the_document(customer, upstream):
    upstream.will(python(SAVE), Reply(LINK))
    answer = customer.ask("responses", stream=True, tools=[tool()], max_tokens=None)
    *received, _ = events(answer)
    check_stream(received)
    schema = {
        "$ref": "#/components/schemas/ResponsesEventData",
        "components": read_json("openapi.json")["components"],
    }
    assert all(map(jsonschema_rs.validator_for(schema).is_valid, received))
    assert [each["type"].partition("code_interpreter_call")[2] for each in received[3:8]] == [
        *(".in_progress", "_code.delta", "_code.done", ".interpreting", ".completed")
    ]
    done = [each["item"] for each in received if each["type"] == "response.output_item.done"]
    assert done == received[-1]["response"]["output"] and done[0]["outputs"] is None
    assert [each["annotation"] for each in received if "annotation" in each] == done[1]["content"][0][
        "annotations"
    ]
    assert "x-dropped-fields" not in answer.headers


@pytest.mark.parametrize("stored", [True, False])
def test_a_later_turn_has_the_calls_and_the_files_but_no_variables(customer, upstream, stored):
    upstream.will(python(f"{SAVE}; x = 5; x"), Reply("Saved."))
    first = ask(customer, store=stored, include=[] if stored else OUTPUTS)
    upstream.will(python("open('my total.txt').read(), 'x' in dir()"), Reply())
    history = [] if stored else [item.model_dump(exclude_none=True) for item in first.output]
    more = {"previous_response_id": first.id} if stored else {}
    ask(customer, input=[*history, {"role": "user", "content": "More"}], **more)
    earlier, later = results(upstream.requests[-1])
    assert earlier.endswith("5\n") and later == "('242', False)\n"
    call = next(each for each in upstream.body["messages"] if each.get("tool_calls"))["tool_calls"][0]
    assert json.loads(call["function"]["arguments"]) == {"code": f"{SAVE}; x = 5; x"}


def test_the_inputs_files_are_there_under_names_of_their_own(customer, upstream):
    inline = "data:text/csv;base64," + base64.b64encode(b"a,b").decode()
    content = [
        {"type": "input_file", "file_id": upload(customer, b"x,y")},
        {"type": "input_file", "filename": "../../inline.csv", "file_data": inline},
    ]
    upstream.will(python("import os; {n: os.path.getsize(n) for n in sorted(os.listdir())}"), Reply())
    ask(customer, upload(customer), input=[{"role": "user", "content": content}])
    assert results(upstream.requests[-1]) == [
        f"{{'2-sales.csv': 3, 'inline.csv': 3, 'sales.csv': {len(SALES)}}}\n"
    ]


def test_a_guardrail_of_text_lets_a_picture_out_and_back_in(deploy, upstream):
    # The second pattern would match any id of the gateway's own making that it was shown.
    rule = {"kind": "patterns", "patterns": {"WORD": "forbidden", "HEX": "^[0-9a-f]{24}$"}, "action": "block"}
    customer = deploy(with_sandbox(upstream) | {"guardrails": {"words": rule}}).customer()
    upstream.will(python(PICTURE), Reply("Here."))
    first = ask(customer, include=OUTPUTS)
    assert (first.status, first.output[0].outputs[0].type) == ("completed", "image")
    history = [item.model_dump(exclude_none=True) for item in first.output]
    assert ask(customer, input=[*history, {"role": "user", "content": "More"}]).status == "completed"


def test_code_that_hangs_is_stopped_and_costs_nothing(deploy, upstream):
    customer = deploy(with_sandbox(upstream, timeout=0.2)).customer()
    upstream.will(python(f"{SAVE}; import time; time.sleep(200)"), Reply("Sorry."))
    response = ask(customer)
    assert [item.status for item in response.output] == ["failed", "completed"]
    assert "no result in 0.2 seconds" in results(upstream.requests[-1])[0]
    assert [Decimal(row["cost"] or 0) for row in code_rows(customer)] == [0]
    assert customer.openai.files.list().data == []


def test_a_caller_who_leaves_frees_its_place_at_once(customer, upstream, called):
    started = called(Sandbox, "run")
    upstream.will(python("import time; time.sleep(280)"), python("1 + 1"), Reply())
    with hung_up_on(customer, "responses", tools=[tool()]):
        assert started.wait(120)
    assert ask(customer, include=OUTPUTS).output[0].outputs[0].logs == "2\n"


def test_code_is_not_run_unless_its_price_can_be_held(deployment, upstream, called):
    started, customer = called(Sandbox, "run"), deployment.customer("0.02")
    upstream.will(python(SAVE))
    assert ask(customer, max_output_tokens=100).status == "incomplete"
    assert not started.is_set() and Decimal(customer.account()["balance"]) > Decimal("0.019")


def test_a_result_is_cut_to_the_window_and_files_to_the_quota(deploy, upstream):
    config = with_sandbox(upstream) | {"storage": {"quota_bytes": 5000}}
    config["models"]["m"]["context_window"] = 4000
    customer = deploy(config).customer()
    code = "for n in 'ab': open(n, 'w').write('x' * 3000)\nprint(*range(10_000))"
    upstream.will(python(code), Reply())
    assert ask(customer).status == "completed"
    (told,) = results(upstream.requests[-1])
    assert told.startswith("[b was not saved") and told.endswith("cut off.]") and len(told) < 4000
    assert [file.filename for file in customer.openai.files.list()] == ["a"]


@pytest.mark.parametrize(
    "asked, status, words",
    [
        ({"type": "code_interpreter", "container": "cntr_1"}, 400, "keeps no container"),
        (tool("file-missing"), 404, "no file"),
        (tool(7), 400, "file_ids"),
        (tool(memory_limit="4g"), 400, "1024 MiB"),
        (tool(network_policy={"type": "allowlist", "allowed_domains": []}), 400, "no network"),
        (lambda customer: tool(upload(customer, b"x" * 4 * 2**20)), 400, "may come to 3145728 bytes"),
    ],
)
def test_what_cannot_work_is_refused_before_a_step(customer, upstream, asked, status, words):
    answer = customer.ask("responses", tools=[asked(customer) if callable(asked) else asked])
    assert (answer.status_code, upstream.requests) == (status, []) and words in answer.json()["error"][
        "message"
    ]


def test_it_is_closed_to_a_team_that_is_not_listed(deploy, upstream):
    customer = deploy(with_sandbox(upstream, teams=["analysts"])).customer()
    with pytest.raises(openai.BadRequestError, match="not open to your team"):
        ask(customer)
    answer = customer.http.post(
        "/v1/assistants", json={"model": "m", "tools": [{"type": "code_interpreter"}]}
    )
    assert answer.status_code == 400 and "not open to your team" in answer.text
