"""Usage, refunds in the log, the playground's calls and the reference's search, over plain HTTP."""

import csv
import html
import io
import re

import pytest

from support.console import Visitor, field, log_request, operator_of, words
from support.gateway import PRICE, generation
from tollway.console import markdown
from tollway.server.http import access

pytestmark = pytest.mark.usefixtures("midday")


def in_playground(customer):
    visitor = Visitor(customer.deployment, customer.key)
    visitor.headers["x-csrf-token"] = visitor.csrf
    return visitor


def test_typing_in_the_playground_leaves_a_teams_free_requests_and_has_a_limit_of_its_own(
    gateway, monkeypatch
):
    monkeypatch.setattr(access, "LEAST_PLAYGROUND_CALLS", 5)
    customer, body = gateway.deployment.customer("1", "--rpm", "2"), generation("messages")[1]
    visitor = in_playground(customer)
    assert [visitor.post("/console/playground/count", json=body).status_code for _ in range(6)] == [
        200
    ] * 5 + [429]
    assert [customer.http.get("/v1/models").status_code for _ in range(3)] == [200, 200, 429]
    assert customer.http.post("/console/playground/count", json=body).status_code == 429


def test_an_answers_cost_is_told_only_to_the_key_that_paid(gateway):
    answer = gateway.ask()
    body = {"inference_id": answer.headers["inference-id"], "text": ""}
    own, stranger = (
        in_playground(each).post("/console/playground/answers", json=body).json()
        for each in (gateway, gateway.deployment.customer())
    )
    assert own["cost"] == answer.headers["x-response-cost"] != "0"
    assert stranger == {"pieces": []}


def test_markdown_gives_no_markup_no_image_and_only_links_to_the_web():
    text = "<script>go()</script> ![a](https://a.example/i) [b](javascript:go()) [c](/console/sign-out) [d](data:,x)"
    pieces = markdown.pieces(text)
    assert {piece["tag"] for piece in pieces if "tag" in piece} == {"p", "a"}
    assert [piece["href"] for piece in pieces if "href" in piece] == ["https://a.example/i"]
    assert pieces[1]["text"].startswith("<script>go()</script>")
    assert markdown.pieces(">" * 30 + " deep") == []  # so it is shown as it was written


def test_usage_shows_the_limits_and_budgets_that_bind_the_key(gateway):
    deployment, email = gateway.deployment, "limited@example.com"
    team = deployment.customer("100", "--rpm", "60", "--tpm", "9000").team
    deployment.run("users", "invite", email, "--team", team, "--budget", "5", "--period", "month")
    terms = ("--rpm", "7", "--tpm", "20000", "--budget", "2", "--user-budget", "0.25", "--owner", email)
    key = deployment.run("keys", "create", "--team", team, *terms).strip()
    with deployment.transaction() as tx:
        key_id = log_request(tx, key, usage={"input": 10**5}, rates=PRICE).key_id
    page = words(Visitor(deployment, key).get("/console"))
    for text in (
        "9,000 / min 7 requests a minute",
        "This key's budget $0.10 spent of $2.00",
        "Its owner's budget $0.10 spent of $5.00 a month, over all keys · renews on",
        "Each end user's budget $0.25",
        "This key's rate 7 requests and 20,000 tokens a minute The team's rate 60 requests and 9,000 tokens",
    ):
        assert text in page
    assert "9,000 / min 7 requests" in words(operator_of(deployment).http.get(f"/console/keys/{key_id}"))


def test_usage_and_the_log_offer_spans_of_days(gateway):
    with gateway.deployment.transaction() as tx:
        for days_ago in (0, 1, 6, 7, 89, 90):
            log_request(tx, gateway.key, days_ago=days_ago, usage={"input": 10**6}, rates=PRICE)

    def follow(path, name):
        link = html.unescape(re.search(rf'href="([^"]*)"[^>]*>{name}<', gateway.http.get(path).text)[1])
        page = gateway.http.get(path + link.removeprefix(path))
        assert f'aria-current="true">{name}<' in page.text
        return page

    for name, spend in (("7 days", 3), ("30 days", 4), ("90 days", 5)):
        assert f"Spend ${spend}.00" in words(follow("/console", name))
    for name, rows in (("Today", 1), ("7 days", 3), ("30 days", 4)):
        assert follow("/console/requests", name).text.count("<details") == rows


@pytest.mark.both_stores
def test_a_refund_is_made_from_its_row_once_and_shown_there(gateway):
    operator = Visitor(gateway.deployment, operator_of(gateway.deployment).key)
    with gateway.deployment.transaction() as tx:
        entry = log_request(tx, gateway.key, usage={"input": 10**6}, rates={"input": "1.000001"})
        log_request(tx, gateway.key, usage={"input": 1}, rates=PRICE, inference_id=f"{entry.inference_id}.1")
    row, path = f"/console/requests?id={entry.inference_id}", f"/console/teams/{gateway.team}/refunds"

    def form(page):
        assert page.text.count(f'action="{path}"') == 1  # a step has none
        return {"note": "Goodwill"} | {name: field(page, name) for name in ("inference_id", "reference")}

    refused = operator.submit(path, amount="2", **form(operator.get(row)))
    assert (refused.status_code, field(refused, "amount"), field(refused, "note")) == (400, "2", "Goodwill")
    assert re.search(r"field-fault[^>]*>[^<]*\$1.000002 is left to refund", refused.text)
    for _ in range(2):
        page = operator.submit(path, amount="0.25", **form(refused))
        assert re.search(r"partly refunded .* Refunded −\$0.25 ", words(page))
    assert operator.submit(path, amount="5", note="No request", reference="r").status_code == 400
    assert "/refunds" not in gateway.http.get(row).text
    assert "/refunds" not in operator.submit(path, amount="", **form(page)).text

    assert gateway.account()["balance"] == "100"
    seen = words(gateway.http.get(row))
    assert "Refunded −$1.000002" in seen and "Goodwill" not in seen
    export = io.StringIO(gateway.http.get("/console/requests.csv").content.decode("utf-8-sig"))
    assert [each["refunded"] for each in csv.DictReader(export)] == ["0", "1.000002"]
    assert "Refunded: $1.000002" in gateway.deployment.run("log", "--id", entry.inference_id)


def test_the_reference_is_searched_by_words_and_fields(gateway):
    def found(text):
        return re.findall(
            r"\?(?:operation|schema)=(\w+)",
            gateway.http.get("/console/reference", params={"find": text}).text,
        )

    assert {"createSpeech", "createTranscription"} <= set(found("AUDIO post"))
    assert "createEmbeddings" not in found("audio post")
    assert "createEmbeddings" in found("encoding_format")
    assert "TokenCount" in found("safety_margin")
    page = gateway.http.get("/console/reference", params={"find": '"><b>zzz'})
    assert "Nothing has all of those words" in page.text and "<b>zzz" not in page.text
