"""What a team can make a guardrail's service do at the operator's cost."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support import batches, tuning
from support.gateway import PRICE, ThreadDeployment, config_for, eventually
from support.guardrails import Service, guarded_config, presidio, vendor
from tollway.gateway.guardrails import admission

BAD = "A forbidden punch, and I am Ann"
MODELS = {"moderation": "chat", "presidio": "m", "http": "messages"}


def judge(path, body):
    return (presidio if path == "/analyze" else vendor)(path, body)


@pytest.fixture(scope="module")
def _site(_upstream, tmp_path_factory):
    service = Service(judge)
    rules = {kind: {"kind": kind, "url": service.url, "action": "block"} for kind in ("presidio", "http")}
    rules["moderation"] = {"kind": "moderation", "model": "moderation"}
    config = guarded_config(_upstream, **{kind: rules[kind] | {"models": [MODELS[kind]]} for kind in rules})
    deployment = ThreadDeployment(config, tmp_path_factory.mktemp("data"))
    yield deployment, service
    deployment.stop()
    service.stop()


@pytest.fixture
def checker(_site):
    service = _site[1]
    service.answer = judge
    service.bodies.clear()
    return service


@pytest.fixture
def deployment(_site):
    return _site[0]


@pytest.fixture
def checks(checker, upstream):
    return lambda: len(checker.bodies) + sum(each.path == "/v1/moderations" for each in upstream.requests)


@pytest.mark.parametrize("model", MODELS.values())
def test_a_key_without_credit_has_nothing_checked(deployment, checks, model):
    customer = deployment.customer("0")
    count = customer.http.post("/v1/responses/input_tokens", json={"model": model, "input": BAD})
    codes = {each.json()["error"]["code"] for each in (count, customer.ask(text=BAD, model=model))}
    assert (codes, checks()) == ({"insufficient_quota"}, 0)


@pytest.mark.parametrize("model", MODELS.values())
def test_blocked_requests_count_against_the_limits_though_they_come_at_once(deployment, checks, model):
    customer = deployment.customer(key_options=("--rpm", "3"))
    with ThreadPoolExecutor(6) as pool:
        statuses = pool.map(lambda n: customer.ask(text=f"{BAD} {n}", model=model).status_code, range(6))
    assert (sorted(statuses), checks()) == ([400] * 3 + [429] * 3, 3)
    assert {row["cost"] for row in customer.log()} == {"0"}


def test_their_text_counts_against_a_limit_of_tokens(deployment, checks):
    customer = deployment.customer("1", "--tpm", "200")
    statuses = [customer.ask(text=f"{BAD} {n}" + " word" * 200).status_code for n in range(3)]
    assert (statuses, checks()) == ([400, 400, 429], 2)


def test_a_request_that_passes_counts_once_and_one_past_the_limit_is_not_checked(deployment, checks):
    customer = deployment.customer("1", "--rpm", "3")
    statuses = [customer.ask(text=text).status_code for text in ("One", "Two", "One", "Three")]
    assert (statuses, checks()) == ([200, 200, 200, 429], 2)


@pytest.mark.parametrize("model", MODELS.values())
def test_a_text_that_is_blocked_again_is_not_judged_again(deployment, checks, model):
    customer = deployment.customer()
    [message] = {customer.ask(text=BAD, model=model).json()["error"]["message"] for _ in range(3)}
    assert "blocked the request" in message and checks() == 1


def test_a_text_that_is_being_judged_is_waited_for(deployment, checker, checks, gate):
    checker.answer = lambda *asked: (gate.wait(), judge(*asked))[1]
    customer = deployment.customer()
    with ThreadPoolExecutor(4) as pool:
        answers = [pool.submit(customer.ask, text=BAD) for _ in range(4)]
        eventually(checks)
        assert customer.ask(model="gemini").status_code == 200
        gate.set()
    assert ({each.result().status_code for each in answers}, checks()) == ({400}, 1)


def test_a_batch_within_its_limits_is_checked_and_served(deployment, checks):
    customer = deployment.customer("1", "--rpm", "8")
    lines = [batches.request(f"n{n}", messages=[{"role": "user", "content": f"Line {n}"}]) for n in range(4)]
    assert (batches.run(customer, lines).request_counts.completed, checks()) == (4, 4)


def test_a_training_file_is_no_request(deploy, checker, monkeypatch):
    monkeypatch.setattr(admission, "MOST_AT_ONCE", 1)
    provider = tuning.TuningProvider()
    try:
        config = config_for(provider, fine_tuning="provider", price=PRICE | {"training": "8"})
        config["guardrails"] = {"people": {"kind": "presidio", "url": checker.url}}
        tuning.start(deploy(config).customer(), tuning.jsonl(tuning.example("I am Ann")))
        provider.job()
        assert "I am PERSON_" in str(provider.files)
    finally:
        provider.stop()


def test_a_team_without_limits_has_only_so_much_checked_that_it_does_not_pay_for(
    deployment, checker, checks, monkeypatch
):
    monkeypatch.setattr(admission, "FREE_AN_HOUR", 2500)
    greedy, paying, words = deployment.customer(), deployment.customer(), " word" * 300
    answers = [greedy.ask(text=f"{BAD} {n}{words}") for n in range(4)]
    assert ([each.status_code for each in answers], checks()) == ([400, 400, 429, 429], 2)
    assert 0 < int(answers[2].headers["retry-after"]) <= 3601
    checker.answer = lambda *_: (500, {})  # an outage is not held against a team
    assert {paying.ask(text=f"{n}{words}").status_code for n in range(4)} == {503}
    checker.answer = judge
    assert {paying.ask(text=f"{n}{words}").status_code for n in range(4)} == {200}
