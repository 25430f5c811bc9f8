"""On resources and dear models, the suite leaves a paid deployment as it found it."""

import json
import re
from decimal import Decimal

import pytest

from support.conformance import every_task_config, judge
from support.console import operator_of
from support.tuning import TuningProvider, start
from tollway.conformance import runner, samples
from tollway.conformance.options import Options
from tollway.conformance.resources import Resources
from tollway.conformance.validation import validate
from tollway.gateway.reports import records

pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")


@pytest.fixture
def provider():
    server = TuningProvider()
    yield server
    server.stop()


@pytest.fixture
def owner(deploy, provider):
    return deploy(every_task_config(provider)).customer()


def holdings(customer):
    kinds = ("files", "vector_stores", "assistants", "fine_tuning/jobs")
    listings = {kind: customer.http.get(f"/v1/{kind}").json()["data"] for kind in kinds}
    return {
        kind: [(each["id"], each["status"] == "cancelled" if "status" in each else None) for each in found]
        for kind, found in listings.items()
    }


def connected(customer, **options):
    return runner.connected(Options(customer.url, customer.key, profile="full", examples=2, **options))


def test_resources_are_removed_their_work_is_budgeted_and_the_owners_are_kept(owner):
    owner.openai.vector_stores.create(name="theirs")
    owner.openai.beta.assistants.create(model="m")
    start(owner)
    before = holdings(owner)
    chosen = ("links.createBatch", "links.getRun", "links.sequences", "sdk.batches")
    with connected(owner) as target:
        results = [runner.run(check, target) for check in runner.choose("full", chosen)]
    assert [(result.id, result.reason) for result in results if result.outcome != "pass"] == []
    assert holdings(owner) == before
    assert 0 < Decimal(owner.account()["spent"]) <= target.client.spent
    threads = {
        found for answer in target.client.history for found in re.findall(r'"(thread_\w{12,})"', answer.text)
    }
    assert {owner.http.get(f"/v1/threads/{thread}").status_code for thread in threads} == {404}


def test_what_the_deployment_made_on_the_way_is_removed_too(owner):
    before = holdings(owner)
    with connected(owner) as target:
        made = Resources(target.client, target.document, 60)
        with made.tidying():
            file = target.call("POST", "/v1/files", {"file": samples.batch("m"), "purpose": "batch"}).json[
                "id"
            ]
            wish = {"input_file_id": file, "endpoint": "/v1/chat/completions", "completion_window": "24h"}
            batch = target.call("POST", "/v1/batches", wish).json["id"]
            assert made.settled(f"/v1/batches/{batch}").json["output_file_id"]
            thread = {"tool_resources": {"file_search": {"vector_stores": [{}]}}}
            target.call("POST", "/v1/threads", thread)
            assert holdings(owner)["vector_stores"]
    assert holdings(owner) == before


@pytest.mark.parametrize(
    "check", ["schema.createFineTuningJob", "links.pauseFineTuningJob", "sdk.fine-tuning"]
)
def test_no_fine_tuning_starts_unless_allowed(owner, check):
    result = judge(owner.url, owner.key, check)
    assert (result.outcome, "needs --allow train" in result.reason) == ("skip", True)
    assert holdings(owner)["fine_tuning/jobs"] == []


def test_fine_tuning_that_is_allowed_is_cancelled(owner):
    assert judge(owner.url, owner.key, "links.pauseFineTuningJob", allow=("train",)).outcome == "pass"
    assert {cancelled for _, cancelled in holdings(owner)["fine_tuning/jobs"]} == {True}


def test_background_work_stops_at_the_budget(owner, provider):
    result = judge(owner.url, owner.key, "links.getRun", max_spend=Decimal("0.0001"))
    assert (result.outcome, "stopped at --max-spend" in result.reason) == ("error", True)
    assert not provider.requests
    assert holdings(owner)["assistants"] == []


def test_a_task_that_the_budget_cannot_cover_is_skipped_with_its_price(owner, provider):
    result = judge(owner.url, owner.key, "schema.createImage", max_spend=Decimal("0.05"))
    assert (result.outcome, result.reason) == ("skip", "judging image could cost $0.18; raise --max-spend")
    assert not provider.requests


def test_an_operators_operation_is_skipped_once_it_has_refused_the_key(owner):
    operator = operator_of(owner.deployment)
    teams = operator.http.get("/admin/teams").json()
    result = judge(owner.url, owner.key, "schema.createTeam", operator_key=operator.key)
    assert (result.outcome, result.reason.startswith("needs --allow manage")) == ("skip", True)
    assert operator.http.get("/admin/teams").json() == teams


def test_managing_changes_only_the_teams_that_the_suite_made(owner):
    operator, before = operator_of(owner.deployment), owner.account()
    allowed = {"operator_key": operator.key, "allow": ("manage",)}
    for operation in ("createTopUp", "limitTeam", "revokeKey"):
        assert judge(owner.url, owner.key, f"schema.{operation}", **allowed).outcome == "pass"
    assert (owner.account(), owner.http.get("/v1/models").status_code) == (before, 200)
    keys = json.loads(owner.deployment.run("keys", "list", "--json").splitlines()[-1])
    assert keys["state"] == "revoked"


def test_a_wrong_key_record_is_a_violation_that_shows_no_key(owner, monkeypatch):
    operator, of_key = operator_of(owner.deployment), records.of_key
    monkeypatch.setattr(records, "of_key", lambda key: of_key(key) | {"spent": 5})
    result = judge(owner.url, owner.key, "schema.createTeamKey", operator_key=operator.key, allow=("manage",))
    assert (result.outcome, "`spent` is a number" in result.reason) == ("fail", True)
    assert "$MINTED_KEY" in result.details
    assert not re.search("sk-tw-[0-9a-f]{48}", result.details)


def test_a_declared_redirect_and_a_refusal_as_a_page_are_no_violations(owner):
    form = {"content-type": "application/x-www-form-urlencoded", "accept": "text/html"}
    with connected(owner) as target:
        for key, status in ((owner.key, 303), ("wrong", 401)):
            answer = target.call("POST", "/console/sign-in", f"key={key}".encode(), headers=form)
            assert validate(answer, target.document).status == status
        assert answer.media_type == "text/html"
        (shape,) = runner.choose("full", ("errors.shape",))
        assert runner.run(shape, target).outcome == "pass"
