"""What a trial may store, and that it goes when the trial ends."""

import time

import httpx
import openai
import pytest

from support import batches, tuning
from support.documents import embed_topics, embedding_config
from support.gateway import Customer, config_for, eventually
from support.shop import LONG, SMALL, Shop, count
from support.upstream import Reply
from tollway.gateway.accounts import accounts, trials
from tollway.gateway.billing import ledger
from tollway.gateway.resources import erasure

TABLES = ("objects", "jobs", "batch_lines", "chunks")


@pytest.fixture
def deployment(deploy, upstream, monkeypatch):
    monkeypatch.setattr(erasure, "POLL_EVERY", 0.05)
    monkeypatch.setattr(ledger, "HEARTBEAT", 0.2)
    config = embedding_config(upstream) | {"trial": {"enabled": True}}
    for model in config["models"].values():
        model["price"] = {"input": "0.01"}
    price = {"input": "0.01", "output": "0.01", "training": "0"}
    config["models"]["chat"] = config_for(upstream, fine_tuning="provider", price=price)["models"]["m"]
    upstream.default = embed_topics
    return deploy(config)


def mint(deployment):
    key = httpx.post(f"{deployment.url}/api/agent-key", verify=False).json()["key"]
    with deployment.transaction() as tx:
        team = accounts.find_key(tx, key).team.name
        accounts.set_limits(tx, team, {"rpm": None, "tpm": None})
    return Customer(deployment, team, key)


def upload(customer, size):
    return customer.openai.files.create(file=("a", bytes(size)), purpose="user_data").id


def top_up(customer):
    customer.deployment.run("teams", "credit", customer.team, "0.000001")


def expire(deployment):
    """The keys stay active, like that of a request which began in time."""
    with deployment.transaction() as tx:
        tx.run("update trials set expires_at = ?", time.time())
    eventually(lambda: count(deployment, "trials") == 0)


def test_a_trial_has_a_few_megabytes_and_no_training_until_it_is_topped_up(deployment):
    trial = mint(deployment)
    upload(trial, trials.STORAGE_BYTES - 10_000)
    with pytest.raises(openai.BadRequestError, match="quota of 5242880 bytes"):
        upload(trial, 10_000)
    with pytest.raises(openai.BadRequestError, match="a trial key cannot fine-tune"):
        tuning.start(trial, model="chat")
    top_up(trial)
    upload(trial, 10_000)
    assert tuning.start(trial, model="chat").status == "validating_files"


@pytest.mark.both_stores
def test_all_that_a_trial_stored_goes_when_it_expires(deployment, upstream, store_kind):
    convert, customer = mint(deployment), deployment.customer()
    kept = [(each, upload(each, 5)) for each in (convert, customer)]
    top_up(convert)
    before = {table: count(deployment, table) for table in TABLES}

    trial = mint(deployment)
    assert Shop(trial).add(LONG, chunking_strategy=SMALL, poll_interval_ms=20).status == "completed"
    messages = [{"role": "user", "content": "Hello."}] * 30
    assert trial.http.post("/v1/threads", json={"messages": messages}).status_code == 200
    # Validated, and then waiting for a limit with most of its lines unanswered.
    upstream.default = Reply()
    with deployment.transaction() as tx:
        accounts.set_limits(tx, trial.team, {"tpm": 400})
    batch = batches.start(trial, batches.numbered(300, model="chat"))
    batches.until(trial, batch, lambda now: now.status == "in_progress")
    assert all(count(deployment, table) > before[table] for table in TABLES)

    expire(deployment)
    eventually(lambda: count(deployment, "jobs") == before["jobs"])  # a stopped run has a row until it ends
    assert {table: count(deployment, table) for table in TABLES} == before
    if store_kind == "sqlite":
        eventually(lambda: len(list(deployment.data.glob("blobs/*"))) == 2)
    for owner, file in kept:
        assert owner.openai.files.content(file).content == bytes(5)
    assert "Clean" in deployment.run("audit")


def test_an_upload_that_arrives_after_the_end_is_not_kept(deployment):
    trial = mint(deployment)
    expire(deployment)
    with pytest.raises(openai.BadRequestError, match="quota of 0 bytes"):
        upload(trial, 1)
    top_up(trial)
    upload(trial, 1)
