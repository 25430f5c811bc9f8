"""What teams store never takes the room that the ledger needs."""

import asyncio
import io
import os
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from support import batches
from support.documents import embed_topics, embedding_config
from support.gateway import config_for, eventually
from support.shop import LONG, SMALL, Shop, count, hold_back
from support.upstream import Reply
from tollway.gateway.errors import DiskFull
from tollway.gateway.resources import jobs, scheduler
from tollway.gateway.resources.batches import worker
from tollway.gateway.resources.vector_stores import indexing
from tollway.gateway.store import disk
from tollway.gateway.store.blobs import FolderBlobs

MB = 2**20
TOTAL, RESERVE = 40 * MB, 10 * MB


class SmallDisk:
    """The reading of a 40 MB disk that holds one folder, and `other` bytes beside it."""

    def __init__(self, folder):
        self.folder, self.other, self.least_free = folder, 0, TOTAL

    def free(self):
        used = self.other
        for path in self.folder.rglob("*"):
            with suppress(FileNotFoundError):
                used += path.stat().st_size
        self.least_free = min(self.least_free, TOTAL - used)
        return TOTAL - used

    def leave(self, free):
        self.other += self.free() - free

    def usage(self, path):
        is_here = Path(path).is_relative_to(self.folder)
        return SimpleNamespace(total=TOTAL, free=self.free() if is_here else TOTAL)


@pytest.fixture
def small(tmp_path, monkeypatch):
    small = SmallDisk(tmp_path)
    monkeypatch.setattr(disk, "disk_usage", small.usage)
    monkeypatch.setattr(scheduler, "RENEW_EVERY", 0.1)
    monkeypatch.setattr(worker, "DISK_FULL_PAUSE", 0.1)
    return small


@pytest.fixture
def customer(small, deploy, upstream):
    return deploy(config_for(upstream), small.folder).customer()


def upload(customer, size):
    return customer.http.post("/v1/files", files={"file": ("a", bytes(size))}, data={"purpose": "batch"})


def is_refused(response):
    return (response.status_code, response.json()["error"]["code"]) == (503, "storage_full")


def blobs(folder):
    return sorted(path.name for path in folder.glob("blobs/*"))


def test_an_upload_that_would_take_the_reserve_is_refused_and_leaves_nothing(customer, small):
    small.leave(RESERVE + 2 * MB)
    assert is_refused(upload(customer, 3 * MB))
    assert blobs(small.folder) == []
    eventually(lambda: count(customer.deployment, "doomed_blobs") == 0)
    assert upload(customer, MB).status_code == customer.ask().status_code == 200


def test_uploads_that_each_fit_alone_do_not_fill_the_disk_together(customer, small, monkeypatch):
    small.leave(RESERVE + 6 * MB)
    together, new_file = threading.Barrier(4), disk.new_file

    def once_all_are_admitted(path):
        together.wait(30)
        return new_file(path)

    monkeypatch.setattr(disk, "new_file", once_all_are_admitted)
    with ThreadPoolExecutor(4) as pool:
        responses = list(pool.map(lambda _: upload(customer, 4 * MB), range(4)))
    assert sum(each.is_error and is_refused(each) for each in responses) >= 3
    assert len(blobs(small.folder)) == len(customer.openai.files.list().data) <= 1
    assert small.least_free > RESERVE - MB


@pytest.mark.parametrize("declares_length", [True, False])
def test_an_upload_is_not_spooled_into_the_reserve(customer, small, monkeypatch, declares_length):
    request = customer.http.build_request(
        "POST", "/v1/files", files={"file": ("a", bytes(MB))}, data={"purpose": "batch"}
    )
    body = request.read()
    full = SimpleNamespace(total=TOTAL, free=RESERVE)
    monkeypatch.setattr(
        disk, "disk_usage", lambda path: full if path == tempfile.gettempdir() else small.usage(path)
    )
    content, headers = body if declares_length else iter([body]), request.headers["content-type"]
    assert is_refused(customer.http.post("/v1/files", content=content, headers={"content-type": headers}))
    with disk.temporary_file() as file, pytest.raises(DiskFull):
        file.writelines([bytes(1000)] * 100)


def test_on_a_nearly_full_disk_nothing_is_stored_and_all_else_works(small, deploy, upstream):
    upstream.default = embed_topics
    config = embedding_config(upstream)
    config["models"]["chat"] = config_for(upstream)["models"]["m"]
    shop = Shop(deploy(config, small.folder).customer())
    customer, file = shop.customer, shop.add("A cat.")
    thread = customer.http.post("/v1/threads", json={}).json()["id"]
    small.leave(MB)

    assert is_refused(upload(customer, 1))
    for path, body in {
        "threads": {},
        f"threads/{thread}/messages": {"role": "user", "content": "Hello."},
        "assistants": {"model": "chat"},
        "vector_stores": {},
    }.items():
        assert is_refused(customer.http.post(f"/v1/{path}", json=body)), path

    upstream.will(Reply())
    assert customer.ask(model="chat").status_code == customer.http.get("/api/ready").status_code == 200
    assert customer.openai.files.content(file.id).content == b"A cat."
    assert customer.openai.files.delete(file.id).deleted
    assert customer.http.delete(f"/v1/threads/{thread}").status_code == 200
    assert blobs(small.folder) == []
    customer.deployment.run("keys", "revoke", customer.key)
    assert customer.ask(model="chat").status_code == 401


def test_a_large_row_is_refused_before_it_is_written(customer, small):
    small.leave(RESERVE + 2 * MB)
    parts = [{"type": "text", "text": "a" * 200_000}] * 30
    assert is_refused(
        customer.http.post("/v1/threads", json={"messages": [{"role": "user", "content": parts}]})
    )
    assert small.free() > RESERVE + MB


def test_the_pages_of_deleted_rows_count_as_room(customer, small):
    def status_without_room_for_the_log():
        small.leave(RESERVE + (small.folder / "tollway.db-wal").stat().st_size - MB)
        return customer.http.post("/v1/threads", json={}).status_code

    messages = [{"role": "user", "content": "a" * 200_000}] * 10
    thread = customer.http.post("/v1/threads", json={"messages": messages}).json()["id"]
    assert status_without_room_for_the_log() == 503
    customer.http.delete(f"/v1/threads/{thread}")
    assert status_without_room_for_the_log() == 200


def test_a_batch_waits_for_room_and_loses_no_line(customer, small, upstream, gate):
    upstream.default = Reply(gate=gate)
    batch = batches.start(customer, batches.numbered(20))
    eventually(lambda: len(upstream.requests) == 8)
    small.leave(RESERVE - MB)
    gate.set()
    batches.until(customer, batch, lambda now: now.request_counts.completed == 8)
    time.sleep(0.3)
    assert len(upstream.requests) == 8
    small.other = 0
    assert len(batches.results(customer, batches.ended(customer, batch).output_file_id)) == 20
    assert len(upstream.requests) == 20


def test_indexing_waits_for_room(small, deploy, upstream, gate, monkeypatch):
    monkeypatch.setattr(jobs, "LEASE", 1)  # it tries again when its lease has run out
    shop = Shop(deploy(embedding_config(upstream), small.folder).customer())
    has_begun = hold_back(upstream, gate, "w0 ")
    file = shop.stores.files.create(file_id=shop.upload(LONG), **shop.at, chunking_strategy=SMALL)
    eventually(has_begun)
    small.leave(RESERVE - MB)
    gate.set()
    eventually(lambda: count(shop.customer.deployment, "chunks"))
    time.sleep(0.3)
    assert count(shop.customer.deployment, "chunks") == indexing.BLOCK_CHUNKS
    small.other = 0
    assert shop.stores.files.poll(file.id, **shop.at, poll_interval_ms=50).status == "completed"


def test_a_write_that_fails_half_way_is_removed_without_the_database(tmp_path):
    class Breaks(io.BytesIO):
        def read(self, size):
            if self.tell():
                raise OSError(28, "No space left on device")
            return super().read(size)

    with pytest.raises(OSError, match="No space"):
        asyncio.run(FolderBlobs(tmp_path / "blobs").put("name", Breaks(bytes(MB))))
    assert blobs(tmp_path) == []


def test_a_partial_blob_that_a_crash_left_is_removed(deploy, upstream, tmp_path):
    (tmp_path / "blobs").mkdir()
    for name, age in {"dead.partial": 100, "growing.partial": 0, "whole": 100}.items():
        (tmp_path / "blobs" / name).write_bytes(b"some")
        os.utime(tmp_path / "blobs" / name, (time.time() - age,) * 2)
    deploy(config_for(upstream), tmp_path)
    eventually(lambda: blobs(tmp_path) == ["growing.partial", "whole"])
