import codecs
import io
import threading
import time
from decimal import Decimal

import openai
import pypdf
import pytest

from support.documents import docx, embed_topics, embedding_config, pdf
from support.gateway import eventually
from support.shop import LONG, NOTE, SMALL, WORDS, Shop, count, hold_back, sent
from support.upstream import Reply
from tollway.gateway.resources import objects, scheduler
from tollway.gateway.resources.vector_stores import documents, file_batches, indexing, vector_stores


def locked_pdf():
    writer, output = pypdf.PdfWriter(io.BytesIO(pdf(["Secret"]))), io.BytesIO()
    writer.encrypt("password")
    writer.write(output)
    return output.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "text"),
    [
        ("a.md", "# Title\n\n*Text*", "# Title\n\n*Text*"),
        ("a.py", "def f():\n\treturn '<b>'\n", "def f():\n\treturn '<b>'\n"),
        ("bom.txt", codecs.BOM_UTF8 + NOTE.replace("\n", "\r\n").encode(), NOTE),
        ("notepad.txt", NOTE.encode("utf-16"), NOTE),
        (
            "a.HTML",
            "<style>p{}</style><h1>Tom &amp; 猫</h1><script>x()</script><p>Two</p>",
            "# Tom & 猫\n\nTwo",
        ),
        ("unclosed.html", "<font>w " * 400 + "end", "w " * 400 + "end"),
        ("joined.html", "<html><body>One</body></html><p>Two</p>", "One\n\nTwo"),
        ("no-suffix", pdf(["First page"], ["Second page"]), "First page\n\nSecond page"),
        ("a.docx", docx("Größe", "In a cell"), "Größe\n\n| In a cell |\n| --- |"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 12 else "",
)
def test_each_format_is_read(shop, name, content, text):
    file = shop.add(content, name)
    assert (file.status, file.last_error) == ("completed", None)
    assert shop.text(file) == text


def test_a_file_that_cannot_be_read_fails_alone_with_the_reason(shop):
    bad = {
        ("a.pdf", b"%PDF-1.7 and no more"): ("invalid_file", "cannot be read as PDF"),
        ("scan.pdf", pdf([])): ("invalid_file", "needs OCR"),
        ("locked.pdf", locked_pdf()): ("invalid_file", "needs a password"),
        ("deep.html", b"<div>w" * 5000): ("invalid_file", "depth"),
        ("a.docx", b"not a zip"): ("invalid_file", "cannot be read as DOCX"),
        ("a.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256))): (
            "unsupported_file",
            "format is PNG",
        ),
        ("old.txt", "très".encode("cp1252")): ("unsupported_file", "byte 2 is not UTF-8"),
        ("nul.txt", b"a\0b"): ("unsupported_file", "NUL"),
        ("blank.txt", b" \n"): ("invalid_file", "no text"),
    }
    batch = shop.stores.file_batches.upload_and_poll(shop.id, files=[*bad, ("good.txt", b"A comet.")])
    assert (batch.status, batch.file_counts.failed, batch.file_counts.completed) == ("completed", 9, 1)
    reasons = {name: reason for (name, _), reason in bad.items()}
    for file in shop.stores.file_batches.list_files(batch.id, **shop.at, filter="failed"):
        code, words = reasons.pop(shop.customer.openai.files.retrieve(file.id).filename)
        assert (file.last_error.code, words in file.last_error.message) == (code, True), file.last_error
    assert not reasons
    assert shop.names("star") == ["good.txt"]


@pytest.mark.parametrize(
    ("limit", "name", "reason"),
    [
        ("MAX_FILE_BYTES", "a.pdf", "larger than"),
        ("MAX_TEXT_BYTES", "a.txt", "of text"),
        ("MAX_SECONDS", "a.html", "seconds"),
    ],
)
def test_a_file_past_a_limit_fails(shop, monkeypatch, limit, name, reason):
    monkeypatch.setattr(documents, limit, 0)
    file = shop.add("text", name)
    assert reason in file.last_error.message
    with pytest.raises(openai.BadRequestError, match="no text has been read"):
        shop.text(file)


def test_a_batch_gives_each_file_its_own_options(shop):
    shop.add("Outside the batch.")
    files = [
        {"file_id": shop.upload("one"), "attributes": {"n": 1}},
        {"file_id": shop.upload("two"), "chunking_strategy": SMALL},
    ]
    batch = shop.stores.file_batches.create_and_poll(shop.id, files=files, attributes={"n": 0})
    listed = shop.stores.file_batches.list_files(batch.id, **shop.at, order="asc", limit=1)
    assert [(file.attributes, file.chunking_strategy.static.max_chunk_size_tokens) for file in listed] == [
        ({"n": 1}, 800),
        ({"n": 0}, 100),
    ]
    assert shop.stores.file_batches.cancel(batch.id, **shop.at).status == "completed"
    assert shop.stores.file_batches.create_and_poll(shop.id, file_ids=[shop.upload("")]).status == "failed"


def test_cancelling_a_batch_drops_its_unfinished_chunks(deploy, upstream, gate):
    shop = Shop(deploy(embedding_config(upstream)).customer())
    at_last_block = hold_back(upstream, gate, WORDS[-1])
    batch = shop.stores.file_batches.create(shop.id, file_ids=[shop.upload(LONG)], chunking_strategy=SMALL)
    eventually(at_last_block)
    blocks = len(shop.customer.log())
    assert count(shop.customer.deployment, "chunks") == 64 * blocks > 0
    assert (shop.now().status, shop.find("w1")) == ("in_progress", [])
    cancelled = shop.stores.file_batches.cancel(batch.id, **shop.at)
    assert (cancelled.status, cancelled.file_counts.cancelled, shop.now().status) == (
        "cancelled",
        1,
        "completed",
    )
    gate.set()
    eventually(lambda: count(shop.customer.deployment, "chunks") == 0)
    eventually(lambda: len(shop.customer.log()) == blocks + 2)


def test_indexing_and_searching_are_charged_as_embeddings(shop):
    shop.add("five words are in here")
    response = shop.stores.with_raw_response.search(shop.id, query=["two words", "one"])
    assert response.headers["x-response-cost"] == "0.000003"
    assert [(entry["operation"], entry["cost"]) for entry in shop.customer.log()] == [
        ("indexVectorStoreFile", "0.000005"),
        ("searchVectorStore", "0.000003"),
    ]


def test_without_credit_a_file_fails_and_can_be_added_again(shared):
    shop = Shop(shared.customer("0"))
    file = shop.add("A boat.")
    assert (file.status, "credit" in file.last_error.message) == ("failed", True)
    shared.run("teams", "credit", shop.customer.team, "1")
    assert shop.stores.files.create_and_poll(file.id, **shop.at).status == "completed"


def test_indexing_waits_for_the_teams_limit_and_its_other_files_do_not_try_meanwhile(shared):
    shop = Shop(shared.customer("1", "--tpm", "1000"))
    ids = [shop.upload("word " * 3000) for _ in range(6)]
    shop.stores.file_batches.create(shop.id, file_ids=ids, chunking_strategy=SMALL)

    def all_wait():
        with shared.transaction() as tx:
            due = "select count(*) from jobs where parent = ? and token is null and due_at > ?"
            return tx.one(due, shop.id, time.time()) == (6,)

    eventually(all_wait)
    statuses = [entry["status"] for entry in shop.customer.log()]
    assert 200 in statuses and 1 <= statuses.count(429) <= 2  # two files are indexed at once
    assert shop.now().file_counts.in_progress == 6
    shop.stores.delete(shop.id)


def test_indexing_outlasts_any_number_of_faults_with_progress_between_them(shop, upstream, monkeypatch):
    monkeypatch.setattr(scheduler, "MAX_FAILURES", 2)
    monkeypatch.setattr(indexing, "BLOCK_CHUNKS", 1)
    upstream.will(Reply(status=500), embed_topics, Reply(status=500))
    assert shop.add(" ".join(WORDS[:200]), chunking_strategy=SMALL).status == "completed"
    assert [entry["status"] for entry in shop.customer.log()][:4] == [503, 200, 503, 200]


@pytest.mark.both_stores
def test_one_teams_many_files_do_not_keep_anothers_waiting(shop, shared, upstream, gate):
    released = threading.Event()
    upstream.will(lambda seen: embed_topics(seen, gate=released))
    hold_back(upstream, gate, "many")
    shop.stores.file_batches.create(shop.id, file_ids=[shop.upload("many") for _ in range(4)])
    eventually(lambda: len(upstream.requests) == 2)
    other = Shop(shared.customer())
    other.stores.files.create(other.id, file_id=other.upload("one"))
    released.set()
    eventually(lambda: len(upstream.requests) > 2)
    assert sent(upstream)[2] == "one"
    gate.set()
    eventually(lambda: shop.now().status == other.now().status == "completed")


@pytest.mark.both_stores
@pytest.mark.parametrize("ending", ["delete", "expire"])
def test_a_large_store_is_filled_cancelled_and_emptied_in_short_transactions(
    shop, shared, upstream, gate, monkeypatch, ending
):
    upstream.default = lambda seen: embed_topics(seen, gate=gate)
    ids, changed, count_file = [shop.upload("text") for _ in range(7)], {}, vector_stores._count

    def note(repo, member, step):
        changed.setdefault(repo, set()).add(member.id)
        count_file(repo, member, step)

    monkeypatch.setattr(vector_stores, "_count", note)
    for module in (objects, file_batches):
        monkeypatch.setattr(module, "SLICE", 2)
    batch = shop.stores.file_batches.create(shop.id, file_ids=ids)
    assert (batch.status, batch.file_counts.in_progress) == ("in_progress", 7)
    batch = shop.stores.file_batches.cancel(batch.id, **shop.at)
    assert (batch.status, batch.file_counts.cancelled) == ("cancelled", 7)
    if ending == "delete":
        shop.stores.delete(shop.id)
    else:
        with shared.transaction() as tx:
            tx.run("update objects set expires_at = 1 where id = ?", shop.id)
        eventually(lambda: shop.now().file_counts.total == 0)
        assert shop.now().status == "expired"
    assert count(shared, f"objects where parent = '{shop.id}' and id like 'of:%'") == 0
    assert max(map(len, changed.values())) == 2


def test_a_batch_that_the_quota_stops_midway_is_cancelled(deploy, upstream, gate, monkeypatch):
    monkeypatch.setattr(file_batches, "SLICE", 1)
    upstream.default = lambda seen: embed_topics(seen, gate=gate)
    shop = Shop(deploy(embedding_config(upstream) | {"storage": {"quota_bytes": 3000}}).customer())
    with pytest.raises(openai.BadRequestError, match="quota"):
        shop.stores.file_batches.create(shop.id, file_ids=[shop.upload("text") for _ in range(6)])
    assert 0 < shop.now().file_counts.cancelled == shop.now().file_counts.total < 6


@pytest.mark.parametrize("window", [64, None], ids=["known", "unknown"])
def test_chunks_fit_a_small_window_and_nothing_is_lost(deploy, upstream, window):
    accepted = []

    def picky(seen):
        """A character is a token here, so the gateway's own count is far too low."""
        if max(map(len, seen.body["input"])) > 64:
            return Reply(
                status=400, json={"error": {"message": "This model's maximum context length is 64 tokens"}}
            )
        accepted.extend(seen.body["input"])
        return embed_topics(seen)

    upstream.default = picky
    shop = Shop(deploy(embedding_config(upstream, context_window=window)).customer())
    assert shop.add(" ".join(WORDS[:300]), chunking_strategy=SMALL).status == "completed"
    assert set(" ".join(accepted).split()) >= set(WORDS[:300])


def test_a_store_keeps_its_model_and_never_falls_back(deploy, upstream):
    config = embedding_config(upstream, fallbacks=["second"])
    config["models"]["second"] = {"task": "embedding", "routes": [{"upstream": "scripted"}]}
    shop = Shop(deploy(config).customer())
    shop.add("A boat.")
    later = deploy(config | {"vector_stores": {"embedding_model": "second"}}, shop.customer.deployment.data)
    stores = shop.customer.openai.with_options(base_url=f"{later.url}/v1").vector_stores
    for store_id, model in ((stores.create().id, "second"), (shop.id, "vendor/inner-id")):
        stores.search(store_id, query="ship")
        assert upstream.body["model"] == model
    upstream.will(Reply(status=500), Reply(json={"data": [{"index": 0, "embedding": [1, 0]}]}))
    with pytest.raises(openai.InternalServerError):
        stores.search(shop.id, query="ship")
    with pytest.raises(openai.BadRequestError, match="vectors of 4 numbers"):
        stores.search(shop.id, query="ship")


def test_indexing_goes_on_after_a_kill_and_is_charged_once(launch, deploy, upstream, gate):
    at_last_block = hold_back(upstream, gate, WORDS[-1])
    first = launch(embedding_config(upstream))
    shop = Shop(first.customer())
    file = shop.stores.files.create(shop.id, file_id=shop.upload(LONG), chunking_strategy=SMALL)
    eventually(at_last_block)
    first.kill()
    gate.set()
    with first.transaction() as tx:
        tx.run("update jobs set due_at = 0")  # spares the wait for the lease's end
    second = deploy(embedding_config(upstream), first.data)
    stores = shop.customer.openai.with_options(base_url=f"{second.url}/v1").vector_stores
    assert stores.files.poll(file.id, **shop.at).status == "completed"
    with second.transaction() as tx:
        assert " ".join(text for (text,) in tx.run("select text from chunks order by id")) == LONG
    assert Decimal(shop.customer.account()["spent"]) == Decimal(len(WORDS)) / 10**6
