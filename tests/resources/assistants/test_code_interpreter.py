"""An assistant's `code_interpreter`: files in and out, state, failures and charges."""

import io
from decimal import Decimal

import openai
import pytest
from PIL import Image

from support.assistants import STOCK, Desk, checked_events, quiet_sdk
from support.code import PICTURE, SUM, code_rows, needs_bubblewrap, python, results, upload, with_sandbox
from support.gateway import ThreadDeployment, eventually
from support.upstream import Call, Reply

pytestmark = [quiet_sdk, needs_bubblewrap]
CODE = {"type": "code_interpreter"}
CHART = """
import matplotlib.pyplot as plt
plt.bar([r['region'] for r in rows], [int(r['amount']) for r in rows], color='#ff0000')
plt.show()
_ = open('/mnt/data/total.txt', 'w').write('242')
"""
ASK = Reply("", calls=[Call("stock", {})])


@pytest.fixture(scope="module")
def deployment(_upstream, tmp_path_factory):
    started = ThreadDeployment(with_sandbox(_upstream, timeout=300), tmp_path_factory.mktemp("data"))
    yield started
    started.stop()


@pytest.fixture
def customer(deployment, upstream):
    yield (customer := deployment.customer())
    customer.let_jobs_end()


def attached(file_id):
    return {"role": "user", "content": "Sum it.", "attachments": [{"file_id": file_id, "tools": [CODE]}]}


def test_a_run_sums_a_csv_and_returns_a_chart(customer, upstream):
    text = "Voilà 🐈: 242, in [a file](sandbox:/mnt/data/total.txt); not sandbox:/mnt/data/total.txt.gz."
    upstream.will(python(SUM), python(CHART), Reply(text))
    desk = Desk(customer, attached(upload(customer)), tools=[CODE])
    run = desk.run()

    assert run.status == "completed"
    assert "/mnt/data/sales.csv" in upstream.body["tools"][0]["function"]["description"]
    summed, drawn = results(upstream.requests[-1])
    assert summed == "242\n" and "[A picture was shown to the user.]\n[Saved /mnt/data/total.txt]" in drawn
    words, picture = (message := desk.last()).content
    chart = Image.open(io.BytesIO(customer.openai.files.content(picture.image_file.file_id).content))
    assert (255, 0, 0) in {colour for _, colour in chart.convert("RGB").getcolors(10**6)}
    (link,) = words.text.annotations
    assert link.text == text[link.start_index : link.end_index] == "sandbox:/mnt/data/total.txt"
    assert [each.file_id for each in message.attachments] == [link.file_path.file_id]
    assert customer.openai.files.content(link.file_path.file_id).text == "242"
    assert customer.openai.files.retrieve(link.file_path.file_id).purpose == "assistants_output"

    first, second = (step.step_details.tool_calls[0].code_interpreter for step in desk.steps(run)[:2])
    assert (first.input, first.outputs[0].logs) == (SUM, "242\n")
    assert second.outputs[-1].image.file_id == picture.image_file.file_id
    assert {row["inference_id"] for row in code_rows(customer)} == {first.inference_id, second.inference_id}
    tokens = run.usage.prompt_tokens + 2 * run.usage.completion_tokens
    assert Decimal(customer.account()["balance"]) == 100 - Decimal("0.06") - Decimal(tokens) / 10**6


def test_a_stream_has_the_code_its_outputs_and_the_picture(customer, upstream):
    class Handler(openai.AssistantEventHandler):
        def on_tool_call_delta(self, delta, snapshot):
            seen.append(snapshot.code_interpreter.model_copy(deep=True))

        def on_image_file_done(self, image_file):
            pictures.append(image_file.file_id)

    seen, pictures, code = [], [], f"print('é')\n{PICTURE}"
    upstream.will(*[python(code), Reply("Here.")] * 2)
    desk = Desk(customer, tools=[CODE])
    with desk.runs.stream(**desk.both, event_handler=Handler()) as stream:
        stream.until_done()
    assert (seen[-1].input, seen[-1].outputs[0].logs) == (code, "é\n")
    assert pictures == [seen[-1].outputs[1].image.file_id] == [desk.last().content[1].image_file.file_id]

    body = {"assistant_id": desk.assistant.id, "stream": True}
    names = checked_events(customer.http.post(f"/v1/threads/{desk.thread.id}/runs", json=body).text)
    assert names[-2:] == ["thread.run.completed", "done"]


def test_variables_last_for_a_run_and_files_for_a_thread(customer, upstream):
    resources = {"code_interpreter": {"file_ids": [upload(customer, b"old", "../a.txt")]}}
    desk = Desk(customer, tools=[CODE, STOCK], tool_resources=resources)
    upstream.will(python("x = 41; open('a.txt', 'a').write('er')"), ASK, python("x + 1"), Reply())
    assert desk.answer(desk.run(), "7").status == "completed"
    assert results(upstream.requests[-1])[-1] == "42\n"

    upstream.will(python("print(open('a.txt').read(), 'x' in dir())"), Reply())
    desk.say("Again")
    desk.run()
    assert results(upstream.requests[-1])[-1] == "older False\n"


def test_a_waiting_run_gives_up_its_place_and_is_told_so(deploy, upstream):
    deployment = deploy(with_sandbox(upstream, max_concurrency=1))
    first, second = (Desk(deployment.customer(), tools=[CODE, STOCK]) for _ in range(2))
    upstream.will(python("x = open('kept', 'w').write('1')"), ASK, python("1 + 1"), Reply())
    waiting = first.run()
    assert second.run().status == "completed" and results(upstream.requests[-1]) == ["2\n"]
    upstream.will(python("open('kept').read(), 'x' in dir()"), Reply())
    first.answer(waiting, "7")
    told = results(upstream.requests[-1])[-1]
    assert "Variables and imports from earlier calls are gone" in told and told.endswith("('1', False)\n")


def test_an_error_in_the_code_is_a_result_and_a_failure_is_free(customer, upstream):
    bad = Reply("", calls=[Call("code_interpreter", "print(1")])
    upstream.will(python("1 / 0", "import os; os._exit(1)"), bad, Reply())
    assert Desk(customer, tools=[CODE]).run(tool_choice=CODE).status == "completed"
    raised, exited, unread = results(upstream.requests[-1])
    assert "ZeroDivisionError" in raised and "was stopped" in exited and "Nothing was run" in unread
    assert upstream.requests[0].body["tool_choice"]["function"]["name"] == "code_interpreter"
    assert sorted(Decimal(row["cost"] or 0) for row in code_rows(customer)) == [0, Decimal("0.03")]


def test_cancelling_a_run_stops_its_code(customer, upstream):
    upstream.will(python("import time; time.sleep(280)"))
    desk = Desk(customer, tools=[CODE])
    run = desk.start()
    eventually(lambda: any(step.usage for step in desk.steps(run)))
    desk.runs.cancel(run.id, **desk.at)
    eventually(lambda: desk.now(run).status == "cancelled", 120)
    assert not any(Decimal(row["cost"] or 0) for row in code_rows(customer))


@pytest.mark.parametrize("way", ["run", "response"])
def test_guardrails_see_the_code_before_it_runs_and_its_result(deploy, upstream, way):
    cards = {"kind": "patterns", "patterns": {"CARD": r"\d{4}(-\d{4}){3}"}, "action": "mask"}
    words = {"kind": "patterns", "patterns": {"WORD": "forbidden"}, "action": "block"}
    customer = deploy(with_sandbox(upstream) | {"guardrails": {"cards": cards, "words": words}}).customer()
    upstream.will(python("print('card', '-'.join(['1234'] * 4))"), python("print('forbidden')"), Reply())
    if way == "run":
        Desk(customer, tools=[CODE]).run()
    else:
        customer.ask("responses", tools=[CODE], max_tokens=None)
    (told,) = results(upstream.requests[1])
    assert told.startswith("card ") and "1234" not in told
    assert sum(Decimal(row["cost"] or 0) for row in code_rows(customer)) == Decimal("0.03")


def test_another_teams_file_is_not_found(customer, deployment):
    theirs = upload(deployment.customer())
    with pytest.raises(openai.NotFoundError):
        Desk(customer, attached(theirs), tools=[CODE])
    with pytest.raises(openai.NotFoundError):
        Desk(customer, tools=[CODE], tool_resources={"code_interpreter": {"file_ids": [theirs]}})
