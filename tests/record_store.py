"""Records a small store, on SQLite and on PostgreSQL, for tests/store/test_released_stores.py.

Run it once for each release, with that release installed, and commit what it writes:

    python tests/with_servers.py python tests/record_store.py tests/cases/released-stores/VERSION

For each database it writes a SQL dump, and a JSON file with the blobs, the keys and the release's own
answers. The dump is taken from a running gateway, so it is what a crash would leave.
"""

import asyncio
import io
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from contextlib import closing
from pathlib import Path
from unittest import mock

from support import batches, stores, tuning
from support.assistants import SEARCH, STOCK, Desk
from support.console import Visitor, operator_of
from support.documents import embed_topics
from support.encodings import fill_tiktoken_cache
from support.gateway import PRICE, ThreadDeployment, config_for, eventually
from support.installs import from_conda_forge
from support.shop import Shop
from support.upstream import Call, Reply
from tollway.gateway.store import jobs, objects, usage
from tollway.gateway.store.blobs import FolderBlobs


def record_settled_team(team, operator, provider):
    """Makes objects that no job will change. Gives the paths that show them, and what a test goes on with."""
    team.ask().raise_for_status()
    team.ask(model="unknown")
    admin = f"/admin/teams/{team.team}"
    operator.http.post(f"{admin}/top-ups", json={"amount": "2.50", "reference": "order-1"}).raise_for_status()
    spare = operator.http.post(f"{admin}/keys", json={"name": "spare", "budget": "1"}).json()
    operator.http.post(f"/admin/keys/{spare['id']}/revoke").raise_for_status()

    batch = batches.run(team, batches.numbered(2))
    shop = Shop(team, name="notes", expires_after={"anchor": "last_active_at", "days": 7})
    cats = shop.add("The kitten sleeps by the café.", "cats.txt", attributes={"year": 2020})
    ships = [shop.upload("The ship sails at dawn.", "ships.txt")]
    file_batch = shop.stores.file_batches.create_and_poll(**shop.at, file_ids=ships, poll_interval_ms=10)

    resources = {"file_search": {"vector_store_ids": [shop.id]}}
    desk = Desk(team, "Where is the cat?", tools=[SEARCH, STOCK], tool_resources=resources)
    replies = [
        Reply("", calls=[Call("file_search", {"query": "kitten"})]),
        Reply("By the café【0:0†source】."),
        Reply("Let me look.", calls=[Call("stock", {"bin": "A"})]),
    ]
    provider.default = lambda seen: embed_topics(seen) if "input" in seen.body else replies.pop(0)
    searched, waiting = desk.run(), desk.run()
    assert (searched.status, waiting.status) == ("completed", "requires_action")

    job = tuning.start(team)
    provider.finish(provider.job(), steps=(5, 10))
    job = tuning.settled(team, job)

    provider.default = lambda seen: embed_topics(seen) if "input" in seen.body else Reply("Noted.")
    conversation = team.openai.conversations.create(items=[{"role": "user", "content": "Bin A is red."}]).id
    team.openai.responses.create(model="m", input="Bin B is blue.", conversation=conversation)
    first = team.openai.responses.create(model="m", input="The door code is 12.", store=True).id
    team.ask(user="u1", metadata={"project": "search"}).raise_for_status()

    store, thread = f"/v1/vector_stores/{shop.id}", f"/v1/threads/{desk.thread.id}"
    paths = [
        *(f"/v1/{name}" for name in ("files", "batches", "vector_stores", "assistants", "fine_tuning/jobs")),
        *(f"/v1/files/{file}/content" for file in (batch.input_file_id, batch.output_file_id, cats.id)),
        *(
            f"{store}/{rest}"
            for rest in ("files", f"files/{cats.id}/content", f"file_batches/{file_batch.id}")
        ),
        *(thread, f"{thread}/messages", f"{thread}/runs"),
        *(f"{thread}/runs/{run.id}/steps" for run in (searched, waiting)),
        *(f"/v1/fine_tuning/jobs/{job.id}/{rest}" for rest in ("events", "checkpoints")),
        *(f"/v1/responses/{first}", f"/v1/responses/{first}/input_items"),
        f"/v1/conversations/{conversation}/items",
        f"/v1/models/{job.fine_tuned_model}",
        *(admin, f"{admin}/top-ups", f"{admin}/keys"),
        *(f"/admin/{name}?team={team.team}" for name in ("requests", "usage")),
    ]
    found = team.http.post(f"{store}/search", json={"query": "feline"}).json()["data"]
    return paths, {
        "vector_store": shop.id,
        "found": found,
        "waiting_run": f"{thread}/runs/{waiting.id}",
        "response": first,
        "conversation": conversation,
        "tuned_model": job.fine_tuned_model,
    }


def record_busy_team(team, provider, gate):
    """Leaves a job of each kind unfinished."""

    def answer(seen):
        if "input" in seen.body:
            return embed_topics(seen)
        return Reply("Before", gate=gate if batches.prompt_of(seen) == "n1" else None)

    provider.default = answer
    shop = Shop(team)
    dropped = shop.add("A comet passes.")
    job = tuning.until(team, tuning.start(team), lambda now: now.status == "running")
    batch = batches.start(team, batches.numbered(2))
    batches.until(team, batch, lambda now: now.request_counts.completed == 1)

    # Only local training keeps this kind, and that needs torch. So the row is saved here, with a dummy blob.
    asyncio.run(FolderBlobs(team.deployment.data / "blobs").put("0" * 32, io.BytesIO(b"state")))
    with team.deployment.transaction() as tx:
        owner, state = tx.team_named(team.team).id, {"tokens": 10, "last": False}
        stored = objects.Stored(owner, "training state", job.id, "1", state, blob="0" * 32, blob_size=5)
        tx.add_to_total(f"stored_bytes:{owner}", objects.save(tx, stored))

    mock.patch.object(jobs, "is_due", return_value=False).start()  # from here on, new jobs wait
    time.sleep(1)
    shop.stores.files.delete(dropped.id, **shop.at)
    shop.stores.files.create(file_id=shop.upload("The loaf is baking.", "bread.txt"), **shop.at)
    desk = Desk(team)
    stream = desk.start(stream=True)
    run = next(stream).data
    return stream, {
        "vector_store": shop.id,
        "batch": batch.id,
        "background": team.openai.responses.create(model="m", input="Hi", background=True).id,
        "run": f"/v1/threads/{desk.thread.id}/runs/{run.id}",
        "fine_tuning_job": job.id,
        "provider_job": provider.job(1),
    }


def all_summed(deployment):
    with deployment.transaction() as tx:
        return not usage.any_unsummed(tx)


def dump(database):
    if isinstance(database, Path):
        with closing(sqlite3.connect(database)) as connection:
            # The full-text index is restored from its own tables, which are in the dump too.
            return [
                line for line in connection.iterdump() if not line.startswith('INSERT INTO "chunk_terms" ')
            ]
    cache = Path("/var/cache/tollway-tests") if os.geteuid() == 0 else None
    program = from_conda_forge("postgresql", "pgvector", cache=cache) / "pg_dump"
    text = subprocess.check_output([program, "--inserts", "--no-owner", "--no-comments", database], text=True)
    return [line for line in text.split("\n") if line and not line.startswith(("--", "\\", "SET "))]


def record(kind, data, target):
    stores.kind, provider, gate = kind, tuning.TuningProvider(), threading.Event()
    provider.default = lambda seen: embed_topics(seen) if "input" in seen.body else Reply()
    config = config_for(provider, fine_tuning="provider", price=PRICE | {"training": "8"})
    config["models"]["e"] = {
        "routes": [{"upstream": "scripted"}],
        "task": "embedding",
        "price": {"input": "1"},
    }
    with mock.patch.object(stores, "with_storage", lambda config, _: config):  # blobs go to the folder
        deployment = ThreadDeployment(config, data)
    try:
        operator, settled, busy = operator_of(deployment), deployment.customer(), deployment.customer()
        paths, settled_facts = record_settled_team(settled, operator, provider)
        session = dict(Visitor(deployment, settled.key).cookies)
        eventually(lambda: all_summed(deployment))
        answers = {
            path: (operator if path.startswith("/admin") else settled).http.get(path).raise_for_status().text
            for path in paths
        }
        stream, busy_facts = record_busy_team(busy, provider, gate)
        with stream:
            (target / f"{kind}.sql").write_text("\n".join(dump(deployment.database)) + "\n", "utf-8")
            facts = {
                "recorded_at": time.time(),
                "config": json.loads(json.dumps(config).replace(provider.url, "")),
                "operator_key": operator.key,
                "settled": {"team": settled.team, "key": settled.key, "session": session, **settled_facts},
                "busy": {"team": busy.team, "key": busy.key, **busy_facts},
                "answers": answers,
                "blobs": {blob.name: blob.read_text("utf-8") for blob in sorted((data / "blobs").iterdir())},
            }
        (target / f"{kind}.json").write_text(json.dumps(facts, indent=1, ensure_ascii=False) + "\n", "utf-8")
    finally:
        gate.set()
        deployment.stop()
        provider.stop()
        mock.patch.stopall()


if __name__ == "__main__":
    warnings.simplefilter("ignore", DeprecationWarning)
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        fill_tiktoken_cache(Path(scratch))
        os.environ["TIKTOKEN_CACHE_DIR"] = scratch
        for database_kind in ("sqlite", "postgres"):
            record(database_kind, Path(scratch, database_kind), folder)
