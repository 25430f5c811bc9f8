"""What an operator does to teams and keys: corrections, renewals, limits, rotation, suspension and deletion."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from support import batches
from support.assistants import Desk, quiet_sdk
from support.console import Visitor, field, log_request, operator_of, words
from support.gateway import Customer, config_for, eventually, generation
from support.upstream import Reply, Tokens
from tollway.gateway import clock
from tollway.gateway.accounts import accounts
from tollway.gateway.billing.dates import period_around
from tollway.gateway.billing.ledger import sweep
from tollway.gateway.billing.renewals import renew_due
from tollway.gateway.billing.retention import prune

pytestmark = pytest.mark.usefixtures("midday")

both_stores = pytest.mark.both_stores
A_DOLLAR = {"usage": {"input": 10**6}, "rates": {"input": "1"}}


@pytest.fixture
def admin(gateway):
    yield operator_of(gateway.deployment).http
    assert "Clean" in gateway.deployment.run("audit")


def spend_a_dollar(customer, **fields):
    with customer.deployment.transaction() as tx:
        return log_request(tx, customer.key, **A_DOLLAR, **fields).inference_id


def key_of(customer):
    return json.loads(customer.deployment.run("keys", "list", "--team", customer.team, "--json"))


def test_unknown_names_are_refused_with_the_right_ones(gateway, admin):
    keys = f"/admin/teams/{gateway.team}/keys"
    refused = admin.post(keys, json={"max_budget": 1, "models": ["m"], "duration": "1d"}).json()["error"]
    assert (refused["code"], refused["param"]) == ("unknown_parameter", "max_budget")
    assert all(f"did you mean {name!r}" in refused["message"] for name in ("budget", "expires"))
    assert "did you mean 'limit'" in admin.get("/admin/teams?limt=5").text
    assert admin.get("/admin/routes?model=m").status_code == 400
    assert "already passed" in admin.post(keys, json={"expires": "2020-01-01"}).text
    made = admin.post(keys, json={"expires_at": "2999-01-01T00:00:00Z", "reference": "alice"}).json()
    assert made["expires_at"] == "2999-01-01T00:00:00Z"
    assert f"already made key {made['id']}" in admin.post(keys, json={"reference": "alice"}).text
    assert len(admin.get(keys).json()["data"]) == 2


@both_stores
def test_an_adjustment_counts_once_and_never_takes_what_is_held(gateway, admin, upstream, gate):
    path = f"/admin/teams/{gateway.team}/adjustments"
    body = {"amount": "-49.50", "note": "Typed 100 for 50.50", "reference": gateway.team}
    first, again = (admin.post(path, json=body) for _ in range(2))
    assert first.json() == again.json()
    assert [each.headers.get("idempotent-replayed") for each in (first, again)] == [None, "true"]
    assert (first.json()["note"], first.json()["author"][:6]) == (body["note"], "sk-tw-")
    assert "already taken $49.5" in admin.post(path, json=body | {"amount": "-1"}).text

    upstream.will(Reply(gate=gate))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(gateway.ask)
        eventually(lambda: upstream.requests)
        take_all = ("teams", "adjust", gateway.team, "--note", "Leaving", "--", "-50.50")
        assert "running requests hold" in gateway.deployment.run(*take_all, status=1)
        gate.set()
        assert running.result().status_code == 200
    gateway.deployment.run("teams", "adjust", gateway.team, f"-{gateway.account()['balance']}", "--note", "x")
    assert gateway.account()["balance"] == "0"


@both_stores
def test_refunds_come_to_the_charge_at_most_and_give_the_budget_back(gateway, admin):
    run, request = gateway.deployment.run, spend_a_dollar(gateway)
    spend_a_dollar(gateway, inference_id=f"{request}.1")
    refund = ("teams", "adjust", gateway.team, "--note", "Bad answer", "--inference-id", request)
    run(*refund, "0.25")
    assert "$1.75 is left" in run(*refund, "2", status=1)
    assert "has no request" in run(
        "teams", "adjust", gateway.deployment.customer().team, *refund[3:], status=1
    )
    run(*refund)
    assert "$0 is left" in run(*refund, status=1)
    assert (gateway.account()["balance"], key_of(gateway)["budget_used"]) == ("100", "0")
    assert run("teams", "history", gateway.team).count("Bad answer") == 2
    with gateway.deployment.transaction() as tx:
        tx.run("update top_ups set inference_id = ? where team_id = ?", request, tx.entry(request).team_id)
    assert "$102 is refunded, of $2 charged" in run("audit", status=1)
    with gateway.deployment.transaction() as tx:
        tx.run("update top_ups set inference_id = null where kind = 'top_up'")
        prune(tx, clock.now())


@pytest.mark.parametrize(
    ("period", "start", "end"),
    [
        ("day", "2026-12-31", "2027-01-01"),
        ("week", "2026-12-28", "2027-01-04"),
        ("month", "2026-12-01", "2027-01-01"),
    ],
)
def test_periods_follow_the_calendar(period, start, end):
    bounds = period_around(period, datetime(2026, 12, 31, 23, 59, tzinfo=UTC).timestamp())
    assert [f"{datetime.fromtimestamp(each, UTC):%F %T}" for each in bounds] == [
        f"{day} 00:00:00" for day in (start, end)
    ]


@both_stores
def test_an_allowance_and_a_budget_renew_once_a_period(gateway, admin):
    monthly = ("--period", "month")
    customer = gateway.deployment.customer(
        "0", "--allowance", "5", *monthly, key_options=["--budget", "1", *monthly]
    )
    spend_a_dollar(customer)
    assert "the key's budget" in customer.ask().text
    for change in ({"allowance": "6"}, {"allowance": "5", "period": "month"}):
        assert admin.patch(f"/admin/teams/{customer.team}", json=change).json()["balance"] == "4"

    with customer.deployment.transaction() as tx:
        key = accounts.find_key(tx, customer.key)
        tx.run("update teams set renews_at = 1 where id = ?", key.team.id)
        tx.run("update keys set renews_at = 1 where id = ?", key.id)
        sweep(tx, clock.now())
    assert (customer.account()["balance"], key_of(customer)["budget_used"]) == ("5", "0")
    spend_a_dollar(customer)
    with customer.deployment.transaction() as tx:
        renew_due(tx, clock.now())
    assert (customer.account()["balance"], key_of(customer)["budget_used"]) == ("4", "1")


@both_stores
def test_a_key_has_its_own_limits(gateway, admin):
    made = admin.post(f"/admin/teams/{gateway.team}/keys", json={"rpm": 2, "tpm": 500}).json()
    limited = Customer(gateway.deployment, gateway.team, made["key"])
    assert "can never fit the key's 500" in limited.ask(max_tokens=600).text
    assert [limited.ask().status_code for _ in range(2)] == [200, 200]
    assert "the key's limit of 2 requests" in limited.ask().text
    assert gateway.ask(max_tokens=600).status_code == 200
    admin.patch(f"/admin/keys/{made['id']}", json={"rpm": None})
    assert limited.ask().status_code == 200


def test_a_budget_that_is_lowered_still_pays_for_what_is_running(gateway, admin, upstream, gate):
    upstream.will(Reply(gate=gate, usage=Tokens(10, 5)))
    spend_a_dollar(gateway)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(gateway.ask)
        eventually(lambda: upstream.requests)
        gateway.deployment.run("keys", "edit", gateway.key, "--budget", "0.5")
        gate.set()
        assert running.result().status_code == 200
    assert gateway.account()["spent"] == "1.00002"
    assert "has $0 left" in gateway.ask().text


@both_stores
def test_a_rotated_key_keeps_its_batch_and_its_old_secret_ends_with_the_grace(gateway, admin, upstream, gate):
    deployment, key_id = gateway.deployment, key_of(gateway)["id"]
    upstream.default = Reply(gate=gate)
    batch = batches.start(gateway, batches.numbered(30))
    second = Customer(deployment, gateway.team, deployment.run("keys", "rotate", gateway.key).strip())
    assert [each.http.get("/v1/models").status_code for each in (gateway, second)] == [200, 200]
    visitor = Visitor(deployment, second.key)
    third = admin.post(f"/admin/keys/{key_id}/rotate", json={"grace": "0"}).json()
    assert "rotated" in second.http.get("/v1/models").text
    assert [gateway.ask().status_code, visitor.get("/console").status_code] == [401, 401]
    gate.set()
    assert batches.counts(batches.ended(Customer(deployment, gateway.team, third["key"]), batch)) == (
        30,
        30,
        0,
    )
    assert {row["key_id"] for row in gateway.log()} == {third["id"]} == {key_id}


def test_an_operators_key_cannot_renew_itself_or_lock_the_others_out(admin):
    own = admin.get("/admin/teams/operators/keys").json()["data"][0]["id"]
    assert admin.post(f"/admin/keys/{own}/rotate").status_code == 403
    assert admin.patch(f"/admin/keys/{own}", json={"expires": None}).status_code == 403
    assert admin.post("/admin/teams/operators/suspend").status_code == 400
    assert admin.delete("/admin/teams/operators").status_code == 400


@both_stores
@pytest.mark.parametrize(
    ("dialect", "word"), [("chat", "revoked"), ("messages", "suspended"), ("responses", "revoked")]
)
def test_a_stream_is_stopped_and_charged_as_if_its_caller_had_left(gateway, upstream, gate, dialect, word):
    upstream.will(Reply("One two three", piece=4, usage=Tokens(10, 5), gate=gate, gate_after=2))
    path, body = generation(dialect, stream=True)
    with gateway.http.stream("POST", path, json=body) as response:
        lines = response.iter_lines()
        assert any("One" in line for line in lines)
        command = ("keys", "revoke", gateway.key) if word == "revoked" else ("teams", "suspend", gateway.team)
        gateway.deployment.run(*command)
        rest = "".join(lines)
    assert (f"is {word}" in rest, "two" in rest) == (True, False)
    gate.set()
    [row] = eventually(gateway.log)
    assert (row["outcome"], row["usage_source"], row["cost"]) == ("abandoned", "counted", "0.000016")


def test_a_stream_that_has_not_begun_is_refused(gateway, upstream, gate):
    upstream.will(Reply(gate=gate))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(gateway.ask, stream=True)
        eventually(lambda: upstream.requests)
        gateway.deployment.run("keys", "revoke", gateway.key)
        assert running.result().status_code == 401
    gate.set()
    assert eventually(gateway.log)[0]["outcome"] == "abandoned"


@quiet_sdk
def test_a_run_is_stopped(gateway, upstream, gate):
    upstream.will(Reply("One two three", gate=gate, gate_after=2))
    desk = Desk(gateway)
    run = desk.start()
    desk.await_writing(run)
    gateway.deployment.run("teams", "suspend", gateway.team)
    assert eventually(gateway.log)[0]["outcome"] == "abandoned"
    gateway.deployment.run("teams", "resume", gateway.team)
    assert "suspended" in desk.wait(run).last_error.message


def test_a_suspended_teams_waiting_request_is_not_dispatched(gateway, admin, upstream, gate, queued):
    customer = gateway.deployment.customer("0.003")
    upstream.will(Reply(gate=gate))
    with ThreadPoolExecutor() as pool:
        pool.submit(customer.ask, max_tokens=1000)
        eventually(lambda: upstream.requests)
        waiting = pool.submit(customer.ask, max_tokens=1000)
        assert queued.wait(30)
        assert admin.post(f"/admin/teams/{customer.team}/suspend").json()["state"] == "suspended"
        refused = waiting.result()
        gate.set()
    assert (refused.status_code, refused.json()["error"]["code"]) == (403, "team_suspended")
    assert len(upstream.requests) == 1
    admin.post(f"/admin/teams/{customer.team}/resume")
    assert customer.ask().status_code == 200


@both_stores
def test_a_deleted_team_keeps_only_its_books(deploy, upstream):
    deployment = deploy(config_for(upstream))
    customer, other, admin = deployment.customer(), deployment.customer(), operator_of(deployment).http
    batches.run(customer, batches.numbered(1))
    kept = other.openai.files.create(file=("a.txt", b"kept"), purpose="assistants")
    team = f"/admin/teams/{customer.team}"
    assert admin.delete(team).json()["state"] == "deleted"

    def objects():
        with deployment.transaction() as tx:
            return [row.id for row in tx.run("select id from objects")]

    eventually(lambda: objects() == [kept.id])
    assert (customer.ask().status_code, len(customer.log())) == (401, 1)
    assert customer.team not in admin.get("/admin/teams").text + deployment.run("teams", "list")
    for path, body in (("keys", {}), ("top-ups", {"amount": "1", "reference": "r"}), ("resume", None)):
        assert admin.post(f"{team}/{path}", json=body).json()["error"]["code"] == "team_deleted"
    assert "Clean" in deployment.run("audit")


def test_the_consoles_forms_count_once_and_keep_what_was_typed(gateway, admin):
    visitor = Visitor(gateway.deployment, operator_of(gateway.deployment).key)
    team = f"/console/teams/{gateway.team}"
    nonce = field(visitor.get(team), "nonce")
    shown = [words(visitor.submit(f"{team}/keys", name="Alice's app", nonce=nonce)) for _ in range(2)]
    [key] = admin.get("/admin/keys?find=ALICE's").json()["data"]
    assert shown[0] == shown[1]
    assert f"Copy {key['hint']}" in shown[0]
    for page in (team, "/console/teams"):
        found = words(visitor.get(page, params={"find": "alice"}))
        assert (key["hint"] in found, gateway.key[:12] in found) == (True, False)

    here = f"/console/keys/{key['id']}"
    rotated = [words(visitor.submit(f"{here}/rotate", grace="1h", nonce=nonce)) for _ in range(2)]
    assert rotated[0] == rotated[1]
    assert "Saved" in words(visitor.submit(here, budget="5", period="week", models="m"))
    assert admin.get(f"/admin/keys/{key['id']}").json()["models"] == ["m"]
    paid = [visitor.submit(f"{team}/top-ups", amount="1", reference=gateway.team) for _ in range(2)]
    assert ["Nothing changed" in words(page) for page in paid] == [False, True]

    for path, name in (
        ("/console/teams", "tpm"),
        (f"{team}/limits", "rpm"),
        (f"{team}/keys", "budget"),
        (here, "tpm"),
    ):
        page = visitor.submit(path, **{name: "1,5"})
        assert (page.status_code, "'1,5' is not" in words(page)) == (400, True)
        assert re.search(f'<input aria-invalid="true"[^>]* name="{name}"[^>]* value="1,5"', page.text)
    assert visitor.submit(f"{team}/delete", name="another").status_code == 400
    assert "Resume team" in words(visitor.submit(f"{team}/suspend"))
    assert "Only its books" in words(visitor.submit(f"{team}/delete", name=gateway.team))
