"""The console over plain HTTP. tests/browser/ drives it in Chromium."""

import csv
import html
import io
import re
import subprocess
import sys

import pytest

from support.console import Visitor, field, log_request, operator_of, words
from support.gateway import PRICE, config_for, events, generation
from support.upstream import Reply
from tollway.console import export, log
from tollway.console.charts import stacked
from tollway.console.figures import exact_usd
from tollway.console.reference import Reference
from tollway.console.rendering import render
from tollway.gateway.accounts import sessions
from tollway.gateway.config.shop import SiteConfig
from tollway.gateway.rates import RATES
from tollway.server.http.contract import read_json

pytestmark = pytest.mark.usefixtures("midday")

MARKUP = "<img src=x onerror=\"go('1')\">"
COOKIE = "tollway_session"
both_stores = pytest.mark.both_stores


@pytest.fixture
def member(gateway):
    return Visitor(gateway.deployment, gateway.key)


@pytest.fixture
def operator(gateway):
    return Visitor(gateway.deployment, operator_of(gateway.deployment).key)


def rows_of(export):
    return list(csv.DictReader(io.StringIO(export.content.decode("utf-8-sig"), newline="")))


def test_the_front_page_has_the_prices_and_names_no_upstream(serve):
    price = {"input": "0.000125", "output": "1200", "training": "0.04"}
    page = Visitor(serve(price=price, name="Model M").deployment).get("/")
    assert "Model M Serving m chat 200,000 context Input $0.000125 Output $1,200.00 Training $0.04" in words(
        page
    )
    assert not re.search("scripted|inner-id", page.text)
    assert page.headers["content-security-policy"].startswith(
        "default-src 'none'; style-src 'self'; script-src 'self';"
    )


def test_pages_draw_on_the_public_quota_and_their_files_do_not(serve):
    visitor = Visitor(serve().deployment)
    page = visitor.get("/")
    files = re.findall(r'"(/console/static/[^"]+)"', page.text)
    assert len(files) >= 3
    assert {visitor.get(path).status_code for path in files} == {200}
    assert ";r=118;" in visitor.get("/console/quickstart").headers["ratelimit"]
    assert visitor.get("/console/static/files.py").status_code == 404


@pytest.mark.parametrize(
    ("text", "printed"), [("Hello!", "Hello!\n"), ("", "No text. The answer ended with: ")]
)
def test_the_quickstarts_examples_run_on_a_model_that_reasons(
    gateway, upstream, monkeypatch, capsys, text, printed
):
    page = Visitor(gateway.deployment).get("/console/quickstart")
    _, curl, *programs = map(html.unescape, re.findall(r"<pre[^>]*><code>(.*?)</code>", page.text, re.S))
    monkeypatch.setenv("TOLLWAY_KEY", gateway.key)
    upstream.will(*[Reply(text, reasoning="A greeting.", finish="stop" if text else "length")] * 3)
    assert f'"content":"{text}' in subprocess.check_output(["sh", "-c", curl], text=True) or not text
    limits = [upstream.body["max_tokens"]]
    for program in programs:
        exec(program, {})
        assert capsys.readouterr().out.startswith(printed)
        limits.append(upstream.body["max_tokens"])
    assert min(limits) >= 4000  # room to reason first
    assert [row["status"] for row in gateway.log()] == [200] * 3


def test_the_reference_is_this_deployments(member):
    assert "createChatCompletion" in member.get("/console/reference").text
    page = member.get("/console/reference?operation=createChatCompletion")
    assert "model required ModelId" in words(page)
    assert "<code>data: [DONE]</code>" in page.text
    assert '"m"' in words(member.get("/console/reference?schema=ModelId"))
    missing = member.get("/console/reference?schema=ModelID")
    assert (missing.status_code, "did you mean 'ModelId'" in words(missing)) == (404, True)


def test_every_operation_and_schema_has_a_page_and_every_link_leads_to_one():
    document = read_json("openapi.json")
    reference, schemas = Reference(document), document["components"]["schemas"]
    common = {"reference": reference, "root": "", "url": "", "viewer": None, "person": None}
    operations = [operation for _, group in reference.by_tag() for operation in group]
    assert len(operations) == sum(map(len, document["paths"].values()))
    common |= {"site": SiteConfig(), "logo": None, "sign_up": False, "short_teams": [], "exported_teams": []}
    pages = [render("reference_operation", common | {"operation": each}) for each in operations]
    pages += [
        render("reference_schema", common | {"name": name, "schema": schemas[name]}) for name in schemas
    ]
    linked = set(re.findall(r"\?schema=(\w+)", b"".join(pages).decode()))
    assert {"ChatMessage", "AdminTeam"} <= linked <= set(schemas)


@pytest.mark.parametrize(
    ("public_url", "attributes", "location"),
    [
        (None, "Path=/; Max-Age=43200; HttpOnly; SameSite=Lax", "/console"),
        ("https://llm.example/in", "Path=/in/; Max-Age=43200; HttpOnly; SameSite=Lax; Secure", "/in/console"),
    ],
)
def test_the_cookie_is_guarded_and_holds_no_key(deploy, upstream, public_url, attributes, location):
    deployment = deploy(config_for(upstream) | {"server": {"public_url": public_url}})
    key = deployment.customer().key
    response = Visitor(deployment).post("/console/sign-in", data={"key": f" {key} "}, follow_redirects=False)
    token, _, rest = response.headers["set-cookie"].removeprefix(f"{COOKIE}=").partition("; ")
    assert (response.status_code, response.headers["location"], rest) == (303, location, attributes)
    assert key[12:] not in token
    assert not any(token.encode() in path.read_bytes() for path in deployment.data.glob("tollway.db*"))


def test_a_stranger_is_asked_to_sign_in_and_a_wrong_key_is_not_echoed(gateway):
    visitor = Visitor(gateway.deployment)
    for page in (
        visitor.get("/console/requests"),
        visitor.post("/console/sign-in", data={"key": "sk-mistyped"}),
    ):
        assert (page.status_code, 'name="key"' in page.text) == (401, True)
    assert "The API key is not valid" in page.text
    assert "sk-mistyped" not in page.text
    assert visitor.get("/console", headers={"accept": "*/*"}).json()["error"]["code"] == "not_signed_in"


@both_stores
@pytest.mark.parametrize("end", ["signing out", "revoking", "time", "newer sessions"])
def test_a_session_works_on_every_replica_until_it_ends(monkeypatch, deploy, upstream, end):
    first = deploy(config_for(upstream))
    customer = first.customer()
    visitor = Visitor(first, customer.key)
    replica = Visitor(deploy(config_for(upstream), first.data))
    replica.headers["cookie"] = f"{COOKIE}={visitor.cookies[COOKIE]}"
    assert customer.team in replica.get("/console").text
    if end == "signing out":
        assert visitor.submit("/console/sign-out").url.path == "/console/sign-in"
        assert not visitor.cookies
    elif end == "revoking":
        first.run("keys", "revoke", customer.key)
    elif end == "time":
        with first.transaction() as tx:
            tx.run("update sessions set expires_at = expires_at - ?", sessions.LIFETIME)
    else:
        monkeypatch.setattr(sessions, "PER_KEY", 1)
        Visitor(first, customer.key)
    assert replica.get("/console").status_code == 401
    assert "Sign in" in replica.get("/").text


def test_a_key_in_a_header_has_no_session_to_end(gateway):
    assert gateway.http.post("/console/sign-out").json()["error"]["code"] == "no_session"


def test_the_cookie_opens_nothing_outside_the_console(operator):
    assert operator.get("/console/teams").status_code == 200
    assert operator.get("/admin/teams").status_code == operator.get("/v1/models").status_code == 401


def test_no_form_is_taken_without_its_sessions_token(gateway, member, operator):
    paths = read_json("openapi.json")["paths"]
    forms = [
        path for path in paths if re.match("/console/(teams|keys|sign-out)", path) and "post" in paths[path]
    ]
    assert len(forms) >= 6
    fields = {"name": "unwanted", "amount": "1", "reference": "unwanted", "tpm": "1"}
    for path in forms:
        for token in ("", "é", member.csrf):
            page = operator.post(
                path.format(team=gateway.team, key_id=1), data=fields | {"csrf_token": token}
            )
            assert (page.status_code, "invalid_csrf_token" in page.text) == (403, True), path
    assert (gateway.account()["balance"], gateway.account()["tpm"]) == ("100", None)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"sec-fetch-site": "same-site"}, 403),
        ({"origin": "http://elsewhere.example"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "{url}"}, 200),
        ({"sec-fetch-site": "same-origin"}, 200),
    ],
)
def test_only_our_own_page_signs_anyone_in(gateway, headers, status):
    headers = {name: value.format(url=gateway.url) for name, value in headers.items()}
    page = Visitor(gateway.deployment).post("/console/sign-in", data={"key": gateway.key}, headers=headers)
    assert page.status_code == status


@pytest.mark.parametrize(
    ("body", "media_type", "status", "cause"),
    [
        (b"", "application/x-www-form-urlencoded", 400, "this field is required"),
        (b"key=%ff", "application/x-www-form-urlencoded", 400, "UTF-8"),
        (b"key[a]=1&key=2", "application/x-www-form-urlencoded", 400, "ey"),
        (b'{"key": "k"}', "application/json", 400, "urlencoded"),
        (b"key=" + b"k" * 20_000, "application/x-www-form-urlencoded", 413, "larger"),
    ],
    ids=["empty", "encoding", "shape", "json", "size"],
)
def test_a_malformed_form_is_named(gateway, body, media_type, status, cause):
    headers = {"content-type": media_type}
    response = gateway.http.post("/console/sign-in", content=body, headers=headers)
    assert response.status_code == status
    assert cause in response.json()["error"]["message"]


def test_the_playground_is_the_paid_path_of_the_sessions_key(gateway, member, upstream):
    body = generation("messages", stream=True)[1]
    for path in ("messages", "count"):
        assert member.post(f"/console/playground/{path}", json=body).status_code == 403
    assert (gateway.log(), upstream.requests) == ([], [])

    member.headers["x-csrf-token"] = member.csrf
    count = member.post("/console/playground/count", json=body).json()
    assert count == gateway.http.post("/v1/messages/count_tokens", json=body).json()
    answer = member.post("/console/playground/messages", json=body)
    assert events(answer)[-1]["type"] == "message_stop"
    [row] = gateway.log()
    assert (row["inference_id"], row["cost"]) == (answer.headers["inference-id"], gateway.account()["spent"])
    assert row["cost"] != "0"


@both_stores
def test_the_operators_forms_do_what_the_commands_do(gateway, operator):
    name = f"{gateway.team} #2"
    page = operator.submit("/console/teams", name=name, credit="5", tpm="", rpm="7")
    path = page.url.raw_path.decode()
    form = {"amount": "1.25", "reference": field(page, "reference")}
    for _ in range(2):
        assert "Balance $6.25" in words(operator.submit(f"{path}/top-ups", **form))
    refused = operator.submit(f"{path}/top-ups", **form | {"amount": "9"})
    assert (refused.status_code, field(refused, "amount")) == (400, "9")
    assert "has already paid $1.25" in words(refused)
    assert "1,000 / min No limit on requests" in words(operator.submit(f"{path}/limits", tpm="1000", rpm=""))

    page = operator.submit(f"{path}/keys", name="laptop", budget="2", expires="30d")
    secret = re.search(r"sk-tw-\w{48}", page.text)[0]
    assert secret not in operator.get(path).text
    holder = Visitor(gateway.deployment, secret)
    assert "This key's budget $0.00 spent of $2.00" in words(holder.get("/console"))
    assert "revoked" in operator.submit(re.search(r"/console/keys/\d+/revoke", page.text)[0]).text
    assert holder.get("/console").status_code == 401

    found = words(operator.get("/console/teams", params={"find": name[5:].upper()}))
    assert (name in found, "operators" in found) == (True, False)
    assert "already a team" in words(operator.submit("/console/teams", name=name))


@both_stores
def test_a_team_sees_only_its_own(gateway, member, operator):
    other = gateway.deployment.customer()
    own, theirs = (each.ask().headers["inference-id"] for each in (gateway, other))
    for path in ("/console", "/console/requests", "/console/requests.csv"):
        assert member.get(path, params={"team": other.team}).status_code == 403
        assert not re.search(f"{other.team}|{theirs}|scripted", member.get(path).text)
    assert "No request has that id" in member.get("/console/requests", params={"id": theirs}).text
    for inference_id in (own, theirs):
        assert "Upstream scripted" in words(operator.get("/console/requests", params={"id": inference_id}))


def test_a_row_shows_its_arithmetic_its_lowering_and_its_timings(gateway):
    customer = gateway.deployment.customer("0.0001")
    used, rates = {"input": 50, "cached_input": 800, "output": 10}, PRICE | {"cached_input": "0.1"}
    facts = {"asked_max_tokens": 4000, "granted_max_tokens": 10, "first_token_ms": 80, "duration_ms": 1500}
    with gateway.deployment.transaction() as tx:
        entry = log_request(tx, customer.key, usage=used, rates=rates, **facts)
    page = words(customer.http.get("/console/requests", params={"id": f" {entry.inference_id} "}))
    assert (
        "50 input tokens × $1.00 / 1M = $0.00005 800 cached input tokens × $0.10 / 1M = $0.00008 "
        "10 output tokens × $2.00 / 1M = $0.00002 Written off −$0.00005 Charged $0.0001 "
    ) in page
    assert "Output limit lowered from 4,000 to 10 Timing first token in 80 ms, 1.50 s in all" in page


def test_a_row_shows_every_rate_and_the_tier_that_they_came_from(gateway):
    customer = gateway.deployment.customer("1000")
    used = {name: 2 * kind.per for name, kind in RATES.items()}
    rates = {name: str(place) for place, name in enumerate(RATES, 1)}
    with gateway.deployment.transaction() as tx:
        entry = log_request(tx, customer.key, usage=used, rates=rates, tier="priority, above 200000")
    page = words(customer.http.get("/console/requests", params={"id": entry.inference_id}))
    assert "Rates: priority, above 200,000 prompt tokens" in page
    for place, kind in enumerate(RATES.values(), 1):
        assert re.search(rf"{2 * kind.per:,} {kind.label} × \${place}.00 [^=]+= \${2 * place}.00", page)


def test_the_catalog_shows_each_tier_and_variant(deploy, upstream):
    tiers = {"priority": {"audio_input": "7"}}
    config = config_for(upstream, price=PRICE | {"above": [{"tokens": 1000, "output": "4"}], "tiers": tiers})
    price = {"variants": [{"quality": "low", "size": "8x8", "per_image": "0.01"}]}
    config["models"]["painter"] = {"task": "image", "price": price, "routes": [{"upstream": "scripted"}]}
    page = words(Visitor(deploy(config)).get("/"))
    assert "Above 1,000 prompt tokens Input $1.00 Output $4.00" in page
    assert "Priority Input $1.00 Output $2.00 Audio input $7.00" in page
    assert "Low 8x8 Per image $0.01" in page and "No charge" not in page


def test_a_months_figures_are_exact_however_many_models_there_are(gateway, member):
    with gateway.deployment.transaction() as tx:
        for number in range(1, 13):
            used, rates = {"input": number * 10**6 + 1}, {"input": "1.000001"}
            log_request(tx, gateway.key, days_ago=number, model=f"m{number}", usage=used, rates=rates)
        log_request(tx, gateway.key, days_ago=31, usage={"input": 10**6}, rates=PRICE)
    page = words(member.get("/console"))
    assert "Balance $21.00 of $100.00 paid in Spend $78.00" in page
    assert "m12: $12.00" in page
    assert "7 others: $1.00" in page
    assert "3 others 3 6M $6.00" in page


def test_columns_are_stacked_to_the_scale_of_their_grid():
    chart = stacked(["a", "b"], {"x": [30, 0], "y": [45, 20]}, str)
    assert chart.grid == ["80", "60", "40", "20", "0"]
    blocks = [[(each.series, each.top, each.height) for each in column.blocks] for column in chart.columns]
    assert blocks == [[(0, 62.5, 37.5), (1, 6.25, 56.25)], [(1, 75, 25)]]
    assert exact_usd(10**30 + 1) == "$1,000,000,000,000,000,000.000000000001"


@both_stores
def test_the_log_and_its_export_are_whole_across_pages(monkeypatch, gateway, member):
    monkeypatch.setattr(export, "ROWS_AT_A_TIME", 2)
    monkeypatch.setattr(log, "PAGE_SIZE", 2)
    assert rows_of(member.get("/console/requests.csv")) == []
    for _ in range(5):
        gateway.ask()
    ledger = gateway.log()[::-1]
    response = member.get("/console/requests.csv")
    assert response.headers["transfer-encoding"] == "chunked"
    assert [
        (row["inference_id"], row["cost"], row["output_quantity"], row["output_rate"])
        for row in rows_of(response)
    ] == [(row["inference_id"], row["cost"], str(row["usage"]["output"]), "2") for row in ledger]
    shown, older = [], [""]
    while older:
        page = member.get(f"/console/requests{html.unescape(older[0])}").text
        shown += re.findall(r"<code>(inf_\w+)", page)
        older = re.findall(r'rel="next" href="([^"]+)"', page)
    assert shown == [row["inference_id"] for row in ledger]


def test_what_others_wrote_stays_text_in_pages(gateway, operator):
    path = operator.submit("/console/teams", name=MARKUP, credit="1").url.raw_path.decode()
    secret = re.search(r"sk-tw-\w{48}", operator.submit(f"{path}/keys", name=MARKUP).text)[0]
    operator.submit(f"{path}/top-ups", amount="1", reference=MARKUP)
    with gateway.deployment.transaction() as tx:
        log_request(tx, secret, model=MARKUP, error_code=MARKUP, usage={"input": 1}, rates=PRICE)
    parameters = dict.fromkeys(("team", "find", "schema"), MARKUP)
    pages = [
        operator.get(each, params=parameters)
        for each in ("/console", "/console/requests", "/console/teams", "/console/reference")
    ]
    pages += [operator.get(path), operator.get("/console/requests", params={"id": MARKUP})]
    for page in pages:
        assert "&lt;img src=x" in page.text
        assert "<img src=x" not in page.text


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@A1", "\t=1", "\r\n=1", "＝1"])
def test_a_formula_stays_text_in_the_csv(gateway, member, text):
    with gateway.deployment.transaction() as tx:
        log_request(tx, gateway.key, model=text, error_code='a;=1,"b"')
    [row] = rows_of(member.get("/console/requests.csv"))
    assert (row["model"], row["error_code"]) == (f"'{text}", 'a;=1,"b"')


def test_the_renderer_is_not_loaded_until_a_page_is_asked_for(tmp_path):
    program = (
        "import sys; from tollway.server.http import app, contract;"
        "app.find_handlers(list(contract.operations(contract.read_json('openapi.json'))));"
        "print([name in sys.modules for name in ('tollway.handlers.console._pages', 'tollway.console.rendering')])"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True) == "[True, False]\n"
    )
