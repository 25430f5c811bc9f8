"""The console in the `chromium` that is on PATH. Run by `tox -e browser`."""

import csv
import io
import json
from decimal import Decimal

import pytest
from PIL import Image
from playwright.sync_api import expect

from support.console import log_request, operator_of
from support.gateway import PRICE, Customer, config_for, eventually
from support.llama import SMALL_MODEL
from support.upstream import Reply
from support.upstream.script import Call
from tollway.gateway.billing import dates


def sign_in(page, customer):
    page.goto(f"{customer.url}/console/sign-in")
    page.get_by_label("API key").fill(customer.key)
    page.keyboard.press("Enter")
    page.wait_for_url("**/console")


def open_playground(page, customer):
    sign_in(page, customer)
    page.get_by_role("link", name="Playground", exact=True).click()
    expect(page.locator("#room")).to_contain_text("tokens")


def say(page, text):
    page.get_by_label("Message", exact=True).fill(text)
    page.keyboard.press("Enter")


@pytest.mark.model
def test_from_a_new_team_to_the_cost_of_a_chat_on_the_embedded_model(launch, page):
    engine = {"kind": "embedded", "source": SMALL_MODEL, "context_window": 1024, "threads": 1}
    model = {"routes": [{"upstream": "local"}], "price": {"input": "0.13", "output": "0.47"}}
    deployment = launch({"upstreams": {"local": engine}, "models": {"small": model}})

    sign_in(page, operator_of(deployment))
    page.get_by_role("navigation").get_by_role("link", name="Teams").click()
    page.get_by_label("Name", exact=True).fill("acme")
    page.get_by_label("Credit in dollars").fill("5")
    page.get_by_role("button", name="Create team").click()
    page.get_by_role("button", name="Create key").click()
    customer = Customer(deployment, "acme", page.locator(".secret code").inner_text())
    page.wait_for_url("**/console/teams/acme")
    page.reload()
    assert json.loads(deployment.run("keys", "list", "--json", "--team", "acme"))["state"] == "active"
    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url("**/sign-in")

    open_playground(page, customer)
    assert page.evaluate("document.cookie") == ""
    expect(page.locator("#room")).to_contain_text("of 1,024 tokens")
    page.get_by_label("Most output tokens").fill("12")
    say(page, "What is the capital of France?")
    inference_id = page.locator(".inference-id").inner_text()
    assert page.locator(".assistant .said").inner_text().strip()

    page.get_by_role("link", name="Requests").click()
    page.get_by_label("Inference-Id").fill(inference_id)
    page.keyboard.press("Enter")
    [row] = customer.log()
    assert (row["inference_id"], row["streamed"], row["usage_source"]) == (inference_id, True, "reported")
    assert row["cost"] == customer.account()["spent"] != "0"
    expect(page.locator(".request[open] .total .number")).to_have_text(f"${row['cost']}")


def test_an_answer_appears_as_it_streams_stays_text_and_can_be_stopped(gateway, upstream, page):
    markup = "<img src=x><b>bold</b>"
    upstream.will(Reply(markup * 3, piece=len(markup), stall_after=2))
    open_playground(page, gateway)
    say(page, markup)
    expect(page.locator(".assistant .said")).to_contain_text(markup)
    assert (page.locator("#transcript :is(img, b)").count(), gateway.log()) == (0, [])
    page.get_by_role("button", name="Stop").click()
    expect(page.locator(".assistant .note")).to_contain_text("stopped")
    assert eventually(gateway.log)[0]["outcome"] == "abandoned"


def test_a_double_click_sends_once_and_the_answer_has_its_layout_and_its_cost(gateway, upstream, page, gate):
    text = "# Plan\n\n3. **Pack** `a<b`\n\n| x |\n|--:|\n| 1 |\n\n```\n<i>\n```\n<img src=x> ![p](http://127.0.0.1:1/p)"
    upstream.will(Reply(text, gate=gate))
    open_playground(page, gateway)
    page.get_by_label("Message", exact=True).fill("Hello")
    page.get_by_role("button", name="Send").dblclick(delay=30)
    gate.set()
    for selector, shown in {
        "h3": "Plan",
        "ol[start='3'] strong": "Pack",
        "code": "a<b",
        "td": "1",
        "pre": "<i>",
    }.items():
        expect(page.locator(f".markdown {selector}")).to_have_text(shown)
    expect(page.locator(".markdown")).to_contain_text("<img src=x>")
    assert page.locator("#transcript :is(img, i)").count() == 0
    [row] = gateway.log()
    assert row["outcome"] == "completed"
    expect(page.locator(".cost")).to_have_attribute("title", f"${row['cost']}")


def test_a_conversation_outlasts_a_visit_to_usage_and_not_its_session(gateway, upstream, page):
    def visit(*tabs):
        for name in tabs:
            page.get_by_role("navigation", name="Pages").get_by_role("link", name=name).click()

    asked = []
    page.on("dialog", lambda dialog: (asked.append(dialog.type), dialog.accept()))
    upstream.will(Reply("**Paris**"), Reply("Rome, then more", piece=4, stall_after=2))
    open_playground(page, gateway)
    page.get_by_label("System prompt").fill("Be brief")
    say(page, "France?")
    expect(page.locator(".cost")).to_have_count(1)
    page.get_by_label("Message", exact=True).fill("Italy?")
    visit("Usage", "Playground")
    expect(page.locator(".said")).to_have_text(["France?", "Paris"])
    assert asked == []

    page.get_by_role("button", name="Send").click()
    expect(page.locator(".said").last).to_contain_text("Rome")
    visit("Usage", "Playground")
    expect(page.locator(".assistant .note").last).to_contain_text("stopped")
    assert asked == ["beforeunload"]
    say(page, "Spain?")
    expect(page.locator(".inference-id")).to_have_count(3)
    sent = [message["content"][:4] for message in upstream.body["messages"]]
    assert sent == ["Be b", "Fran", "**Pa", "Ital", "Rome", "Spai"]

    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url("**/sign-in")
    assert page.evaluate("sessionStorage.length") == 0
    open_playground(page, gateway)
    say(page, "Secret")
    expect(page.locator(".cost")).to_have_count(1)
    open_playground(page, gateway.deployment.customer())  # without signing out
    assert (page.locator(".turn").count(), page.evaluate("sessionStorage.length")) == (0, 0)


def test_the_bar_follows_the_draft_the_tools_and_the_images(serve, upstream, page):
    open_playground(page, serve(context_window=8000, supports=["tools", "vision"]))
    picture = io.BytesIO()
    Image.new("RGB", (64, 64)).save(picture, "PNG")
    page.get_by_label("Tools").fill('[{"name": "get_time", "input_schema": {"type": "object"}}]')
    page.get_by_label("Images").set_input_files(
        {"name": "a.png", "mimeType": "image/png", "buffer": picture.getvalue()}
    )
    for part in ("content", "tools", "scaffolding", "images"):
        expect(page.locator(f"#count-{part}")).not_to_have_text("0")
        expect(page.locator(f"#bar-{part}")).to_be_visible()

    upstream.will(Reply("", calls=[Call("get_time", {"zone": "UTC"})]))
    say(page, "What time is it?")
    expect(page.get_by_placeholder("Write the tool's result")).to_be_visible()
    say(page, "noon")
    expect(page.locator(".inference-id")).to_have_count(2)
    result = upstream.body["messages"][-1]
    assert (result["role"], result["content"]) == ("tool", "noon")

    page.get_by_label("Message", exact=True).fill("word " * 20_000)
    expect(page.locator("#room")).to_contain_text("too long to answer")


def test_reasoning_is_shown_and_a_blank_answer_is_explained(gateway, upstream, page, gate):
    upstream.will(Reply("", reasoning="Let me weigh it", finish="length", gate=gate))
    open_playground(page, gateway)
    say(page, "Hello")
    expect(page.locator(".assistant")).to_contain_text("Waiting for the model")
    gate.set()
    expect(page.locator(".reasoning p")).to_have_text("Let me weigh it")
    expect(page.locator(".assistant .alert")).to_contain_text("reached the output limit")
    assert page.locator(".waiting").count() == 0
    assert "reasoning_effort" not in upstream.body


def test_tools_in_openais_formats_reach_the_model_and_others_are_refused(gateway, upstream, page):
    schema = {"type": "object", "properties": {"zone": {"type": "string"}}}
    tools = [
        {"type": "function", "function": {"name": "chat_style", "parameters": schema}},
        {"type": "function", "name": "responses_style", "parameters": schema},
    ]
    open_playground(page, gateway)
    page.get_by_label("Tools").fill(json.dumps([*tools, {"type": "web_search"}]))
    say(page, "Hello")
    expect(page.get_by_role("alert")).to_contain_text("tool 3 is not a function")
    page.get_by_label("Tools").fill(json.dumps(tools))
    say(page, "Hello")
    expect(page.locator(".inference-id")).to_have_count(1)
    sent = {tool["function"]["name"]: tool["function"]["parameters"] for tool in upstream.body["tools"]}
    assert sent == {"chat_style": schema, "responses_style": schema}


def test_a_long_model_id_leaves_a_routes_state_in_view(deploy, upstream, page):
    config = config_for(upstream)
    config["models"] = {"w" * 90: config["models"]["m"]}
    operator = operator_of(deploy(config))
    page.set_viewport_size({"width": 320, "height": 700})
    sign_in(page, operator)
    page.goto(f"{operator.url}/console/routes")
    state = page.get_by_text("serving", exact=True).bounding_box()
    assert state["x"] + state["width"] < 304


def test_a_refusal_is_shown_and_the_draft_is_kept(gateway, page):
    open_playground(page, gateway.deployment.customer("0"))
    say(page, "Hello")
    expect(page.get_by_role("alert")).to_contain_text("credit has $0 left")
    expect(page.get_by_label("Message", exact=True)).to_have_value("Hello")


def test_an_operator_finds_yesterdays_failures_and_downloads_the_months_statement(deploy, upstream, page):
    config = config_for(upstream)
    config["routing"]["retries"] = 0
    deployment = deploy(config)
    customer = deployment.customer()
    customer.ask(temperature="hot")
    upstream.will(Reply(status=500, json={"error": {"message": "Down", "code": "engine_crashed"}}))
    customer.ask()
    customer.ask()
    last_month = dates.month_around(dates.month_around(dates.today()).start - 1)
    with deployment.transaction() as tx:
        tx.run("update requests set at = at - 86400")
        for number in range(70):
            days_ago = dates.today() - last_month[number % 20]
            used = {"input": 10**5 + number, "output": 7 * number}
            user = ("ann", "bob", "=cy")[number % 3]
            log_request(tx, customer.key, days_ago=days_ago, end_user=user, usage=used, rates=PRICE)
    customer.ask(model="missing")

    sign_in(page, operator_of(deployment))
    page.get_by_role("navigation").get_by_role("link", name="Requests").click()
    page.get_by_role("link", name="Yesterday's failures").click()
    expect(page.locator(".reason")).to_have_text(
        [
            "The model's server failed (scripted: 500 engine_crashed)",
            "The request is not valid at temperature",
        ]
    )
    expect(page.locator(".request")).to_have_count(2)

    page.get_by_role("navigation").get_by_role("link", name="Statement").click()
    page.get_by_role("link", name=f"{dates.date_of(last_month[0]):%B}").click()
    page.get_by_role("combobox", name="Team").fill(customer.team)
    page.get_by_label("Group by").select_option("user")
    page.get_by_role("button", name="Show").click()
    page.wait_for_url("**by=user")
    table = page.get_by_role("region", name="Charges").locator("tr:has(td)")
    *shown, total = [
        [cell.replace(",", "").strip() for cell in row.split("\t")] for row in table.all_inner_texts()
    ]
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    _, *saved = csv.reader(download.value.path().read_text("utf-8-sig").splitlines())
    # Yesterday's requests, which name no user, are among them on the first of a month.
    assert shown == [
        [name.lstrip("'") or "(none)", *counts, f"${Decimal(cost):.2f}"] for name, *counts, cost in saved
    ]
    logged = deployment.run("log", "--json", "--to", str(dates.date_of(last_month[-1]))).splitlines()
    charged = sum(Decimal(json.loads(row)["cost"]) for row in logged)
    assert sum(Decimal(row[-1]) for row in saved) == charged > 0
    assert total[-1] == f"${charged:.2f}"

    table.filter(has_text="bob").get_by_role("link").click()
    expect(page.locator(".request")).to_have_count(23)


def test_no_page_is_wider_than_a_phone(gateway, page):
    deployment, name = gateway.deployment, "w" * 100
    deployment.run("teams", "create", name, "--credit", "123456789.123456789012")
    customer = Customer(
        deployment, name, deployment.run("keys", "create", "--team", name, "--name", name).strip()
    )
    with deployment.transaction() as tx:
        entry = log_request(tx, customer.key, model=name, usage={"input": 10**9 + 1}, rates=PRICE)
    own = ["", f"/requests?id={entry.inference_id}", "/playground", "/quickstart", "/reference", "/.."]
    managing = ["", "/requests", "/teams", f"/teams/{name}", "/routes", "/reference?operation=createMessage"]
    own += ["/statement?by=day,key,model"]
    managing += ["/statement"]
    page.set_viewport_size({"width": 360, "height": 700})
    for visitor, paths in ((customer, own), (operator_of(deployment), managing)):
        sign_in(page, visitor)
        for path in paths:
            assert page.goto(f"{gateway.url}/console{path}").status == 200
            assert page.evaluate("document.documentElement.scrollWidth") == 360, path

    page.set_viewport_size({"width": 320, "height": 700})
    page.goto(f"{gateway.url}/console/requests?id={entry.inference_id}")
    edges = page.locator(".sum td").evaluate_all(
        "cells => cells.map(each => each.getBoundingClientRect().right)"
    )
    assert max(edges) < 320 - 16  # the card's edge, which hides what passes it


def test_an_operator_corrects_a_top_up_and_a_double_click_makes_one_key(gateway, page):
    sign_in(page, operator_of(gateway.deployment))
    page.goto(f"{gateway.url}/console/teams/{gateway.team}")
    page.get_by_label("Amount in dollars").fill("55")
    page.get_by_role("button", name="Add credit").click()
    expect(page.locator(".tile").first).to_contain_text("$155.00")

    page.get_by_label("Correction in dollars").fill("-495")
    page.get_by_label("Why").fill("Typed 55 for 5.50")
    page.get_by_role("button", name="Adjust credit").click()
    expect(page.get_by_role("alert")).to_contain_text("at most $155 can be taken")
    expect(page.get_by_role("alert")).to_be_in_viewport()
    page.get_by_label("Correction in dollars").fill("-49.50")
    page.get_by_role("button", name="Adjust credit").click()
    expect(page.locator(".tile").first).to_contain_text("$105.50")
    expect(page.get_by_role("row", name="Adjustment: Typed 55 for 5.50")).to_contain_text("−$49.50")

    page.get_by_role("button", name="Create key").dblclick(delay=30)
    secret = page.locator(".secret code").inner_text()
    assert Customer(gateway.deployment, gateway.team, secret).ask().status_code == 200
    expect(page.get_by_role("button", name="Revoke")).to_have_count(2)
    assert "Clean" in gateway.deployment.run("audit")
