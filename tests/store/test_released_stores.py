"""Stores that released versions wrote still open. tests/record_store.py says how one is recorded."""

import json
import sqlite3
import time
from contextlib import closing, suppress
from decimal import Decimal
from pathlib import Path

import pytest

from support import batches, stores, tuning
from support.assistants import quiet_sdk
from support.console import Visitor, words
from support.documents import embed_topics
from support.gateway import Customer, ThreadDeployment, eventually
from support.upstream import Reply

pytestmark = [quiet_sdk, pytest.mark.both_stores]
RELEASES = sorted((Path(__file__).parents[1] / "cases" / "released-stores").iterdir())
DOWNTIME = 120  # seconds: the old worker's leases have run out, and nothing has expired
# These names are in users' stores.
KINDS = {
    *("file", "batch", "assistant", "thread", "message", "run", "run step", "stream", "stream's events"),
    *("vector store", "vector store file", "file batch", "link to a vector store", "discarded document"),
    *("fine-tuning job", "fine-tuning event", "fine-tuning checkpoint", "fine-tuned model", "training state"),
}


def restore(script, blobs, data):
    """Without Tollway's own code, which would migrate the store first. Gives the kinds of its objects."""
    database, query = stores.database_of(data), "select kind from objects"
    if stores.kind == "sqlite":
        (data / "blobs").mkdir()
        for name, text in blobs.items():
            (data / "blobs" / name).write_bytes(text.encode())
        with closing(sqlite3.connect(database)) as connection:
            connection.executescript(script)
            return {kind for (kind,) in connection.execute(query)}

    import psycopg
    from obstore.store import S3Store

    url = stores.s3_storage(data)["url"]
    bucket = S3Store.from_url(url, endpoint=stores.S3, client_options={"allow_http": True})
    for name, text in blobs.items():
        bucket.put(name, text.encode())
    with psycopg.connect(database) as connection:
        connection.execute(f"{script} set search_path = public")
        return {kind for (kind,) in connection.execute(query)}


def cut_to(now, then):
    """An answer without the fields that have been added since the release."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: cut_to(now[name], then[name]) for name in then if name in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(cut_to, now, then))
    return now


def parsed(path, text):
    if path.startswith("/admin/usage"):  # in 0.1.0, one day's rows came in no set order
        return sorted(json.loads(text)["data"], key=lambda row: (row["day"], row["model"] or ""))
    with suppress(ValueError):
        return json.loads(text)
    return text


def count(deployment, rows):
    with deployment.transaction() as tx:
        return tx.one(f"select count(*) as found from {rows}").found


def check_settled_team(deployment, provider, recorded):
    facts = recorded["settled"]
    team = Customer(deployment, facts["team"], facts["key"])
    operator = Customer(deployment, None, recorded["operator_key"])
    for path, text in recorded["answers"].items():
        answer = (operator if path.startswith("/admin") else team).http.get(path).raise_for_status()
        expected = parsed(path, text)
        assert cut_to(parsed(path, answer.text), expected) == expected, path

    statement = operator.http.get("/admin/statement", params={"team": team.team, "from": "2000-01-01"}).json()
    assert (statement["opening_balance"], statement["charged"]) == ("0", team.account()["spent"])

    visitor = Visitor(deployment)
    visitor.cookies.update(facts["session"])
    assert team.team in words(visitor.get("/console"))

    search = team.http.post(f"/v1/vector_stores/{facts['vector_store']}/search", json={"query": "feline"})
    assert cut_to(search.json()["data"], facts["found"]) == facts["found"]
    by_word = team.openai.vector_stores.search(facts["vector_store"], query="dawn").data[0]
    assert (by_word.filename, by_word.score > 0) == ("ships.txt", True)

    run = facts["waiting_run"]
    [call] = team.http.get(run).json()["required_action"]["submit_tool_outputs"]["tool_calls"]
    outputs = [{"tool_call_id": call["id"], "output": "7 left"}]
    team.http.post(f"{run}/submit_tool_outputs", json={"tool_outputs": outputs}).raise_for_status()
    eventually(lambda: team.http.get(run).json()["status"] == "completed")
    [prompt] = [str(seen.body) for seen in provider.requests if "7 left" in str(seen.body)]
    assert all(text in prompt for text in ("Where is the cat?", "kitten", "By the café", "Let me look."))

    if "response" in facts:
        team.openai.responses.create(model="m", input="And?", previous_response_id=facts["response"])
        assert "The door code is 12." in str(provider.requests[-1].body)
        team.openai.responses.create(model="m", input="Bin C is green.", conversation=facts["conversation"])
        items = team.openai.conversations.items.list(facts["conversation"], order="asc")
        texts = ["Bin A is red.", "Bin B is blue.", "Noted.", "Bin C is green.", "After"]
        assert [item.content[0].text for item in items] == texts
        asked = {"team": team.team, "from": "2000-01-01", "by": "user,tag:project"}
        assert "project=search" in operator.http.get("/admin/statement", params=asked).text

    for model in ("m", facts["tuned_model"]):
        before = Decimal(team.account()["balance"])
        team.ask(model=model).raise_for_status()
        assert before - Decimal(team.account()["balance"]) == Decimal(team.log()[-1]["cost"]) > 0


def check_busy_team(deployment, provider, facts):
    team = Customer(deployment, facts["team"], facts["key"])
    batch = batches.ended(team, team.openai.batches.retrieve(facts["batch"]))
    bodies = [line["response"]["body"] for line in batches.results(team, batch.output_file_id)]
    assert [body["choices"][0]["message"]["content"] for body in bodies] == ["Before", "After"]

    eventually(lambda: team.http.get(facts["run"]).json()["status"] == "completed")

    if "background" in facts:
        eventually(lambda: team.openai.responses.retrieve(facts["background"]).output_text == "After")

    vector_stores = team.openai.vector_stores
    eventually(lambda: vector_stores.retrieve(facts["vector_store"]).status == "completed")
    assert [each.filename for each in vector_stores.search(facts["vector_store"], query="bread")] == [
        "bread.txt"
    ]

    provider.finish(provider.job())
    job = tuning.settled(team, team.openai.fine_tuning.jobs.retrieve(facts["fine_tuning_job"]))
    assert (job.status, len(provider.jobs)) == ("succeeded", 1)

    eventually(lambda: count(deployment, "jobs") == 0)
    assert count(deployment, "objects where kind in ('discarded document', 'training state')") == 0


@pytest.fixture
def provider():
    server = tuning.TuningProvider()
    server.default = lambda seen: embed_topics(seen) if "input" in seen.body else Reply("After")
    yield server
    server.stop()


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_a_released_store_reads_as_it_did_and_its_work_goes_on(
    release, store_kind, provider, tmp_path, monkeypatch
):
    recorded = json.loads((release / f"{store_kind}.json").read_text("utf-8"))
    assert restore((release / f"{store_kind}.sql").read_text("utf-8"), recorded["blobs"], tmp_path) >= KINDS

    # The clock is set back, so that the store's expiry times never pass.
    clock, offset = time.time, recorded["recorded_at"] + DOWNTIME - time.time()
    monkeypatch.setattr(time, "time", lambda: clock() + offset)
    remote = recorded["busy"]["provider_job"]
    provider.jobs, provider.events, provider.checkpoints = [remote], {remote["id"]: []}, {}
    recorded["config"]["upstreams"]["scripted"]["base_url"] = provider.url

    deployment = ThreadDeployment(recorded["config"], tmp_path)
    try:
        deployment.run("audit")
        check_settled_team(deployment, provider, recorded)
        check_busy_team(deployment, provider, recorded["busy"])
        deployment.run("audit")
    finally:
        deployment.stop()
