import codecs
import io
import json
import threading
import time
from decimal import Decimal

import openai
import pypdf
import pytest

from support import stores
from support.documents import docx, embed_topics, embedding_config, pdf
from support.gateway import Customer, ThreadDeployment, config_for, eventually
from support.upstream import Reply
from tollway.gateway.resources import documents, jobs, objects, vector_batches, vector_indexing, vector_stores
from tollway.gateway.upstreams.embedded import DEFAULT_EMBEDDER

SMALL = {"type": "static", "static": {"max_chunk_size_tokens": 100, "chunk_overlap_tokens": 0}}
WORDS = [f"w{number}" for number in range(9000)]  # several blocks of small chunks
LONG = " ".join(WORDS)
NOTE = "Der Bäcker öffnet früh.\nThe café’s loaf costs 3 €, and it’s très bon.\n"


@pytest.fixture(scope="module")
def _sqlite_deployment(_upstream, tmp_path_factory):
    deployment = ThreadDeployment(embedding_config(_upstream), tmp_path_factory.mktemp("data"))
    yield deployment
    deployment.stop(wait=False)


@pytest.fixture
def shared(_sqlite_deployment, store_kind, deploy, upstream):
    return _sqlite_deployment if store_kind == "sqlite" else deploy(embedding_config(upstream))


@pytest.fixture(autouse=True)
def _topics(upstream):
    upstream.default = embed_topics


@pytest.fixture
def shop(shared):
    return Shop(shared.customer())


class Shop:
    """A customer with one vector store."""

    def __init__(self, customer, **options):
        self.customer, self.stores = customer, customer.openai.vector_stores
        self.id = self.stores.create(**options).id
        self.at = {"vector_store_id": self.id}

    def upload(self, content, name="note.txt"):
        content = content.encode() if isinstance(content, str) else content
        return self.customer.openai.files.create(file=(name, content), purpose="assistants").id

    def add(self, content, name="note.txt", **options):
        return self.stores.files.create_and_poll(self.upload(content, name), **self.at, **options)

    def text(self, file):
        return "".join(part.text for part in self.stores.files.content(file.id, **self.at))

    def find(self, query, **options):
        return self.stores.search(self.id, query=query, **options).data

    def names(self, query, **options):
        return [result.filename for result in self.find(query, **options)]

    def now(self):
        return self.stores.retrieve(self.id)


def count(deployment, table):
    with deployment.transaction() as tx:
        return tx.one(f"select count(*) from {table}")[0]


def sent(upstream):
    return [text for seen in upstream.requests for text in seen.body["input"]]


def hold_back(upstream, gate, word):
    """Gives a check of whether the chunk with that word has been sent."""
    upstream.default = lambda seen: embed_topics(seen, gate=gate if word in str(seen.body) else None)
    return lambda: word in " ".join(sent(upstream))


def test_a_store_is_made_changed_listed_and_deleted(shop):
    expiry = {"anchor": "last_active_at", "days": 2}
    store = shop.stores.create(name="Docs", description="All", metadata={"a": "b"}, expires_after=expiry)
    assert (store.name, store.metadata, store.status) == ("Docs", {"a": "b"}, "completed")
    assert store.expires_at == store.last_active_at + 2 * 86400
    changed = shop.stores.update(store.id, name="Papers", expires_after=None)
    assert (changed.name, changed.metadata, changed.expires_at) == ("Papers", {"a": "b"}, None)
    assert [each.id for each in shop.stores.list(limit=1)] == [store.id, shop.id]
    assert shop.stores.delete(store.id).deleted
    with pytest.raises(openai.NotFoundError):
        shop.stores.retrieve(store.id)


@pytest.mark.both_stores
def test_a_store_indexes_the_files_that_it_starts_with(shop):
    other = Shop(shop.customer, file_ids=[shop.upload("A kitten sleeps.")], chunking_strategy=SMALL)
    eventually(lambda: other.now().status == "completed")
    (file,) = other.stores.files.list(other.id)
    assert file.chunking_strategy.to_dict() == SMALL
    assert other.now().usage_bytes == file.usage_bytes == 16 + 16 + 4 * 4
    assert [result.content[0].text for result in other.find("cat")] == ["A kitten sleeps."]
    assert shop.find("cat") == []


def test_files_are_paged_filtered_and_deleted_while_listing(shop):
    ids = [shop.add(text).id for text in ("one", "two", "", "four")]
    assert [file.id for file in shop.stores.files.list(shop.id, limit=1, order="asc")] == ids
    assert [file.id for file in shop.stores.files.list(shop.id, before=ids[1]).data] == [ids[3], ids[2]]
    assert [file.id for file in shop.stores.files.list(shop.id, filter="failed")] == [ids[2]]
    page = shop.customer.http.get(f"/v1/vector_stores/{shop.id}/files").json()
    assert (page["first_id"], page["last_id"]) == (ids[3], ids[0])
    for file in shop.stores.files.list(shop.id, limit=1):
        assert shop.stores.files.delete(file.id, **shop.at).deleted
    assert (shop.now().file_counts.total, shop.now().usage_bytes) == (0, 0)
    assert len(shop.customer.openai.files.list().data) == 4


def test_azure_clients_reach_the_same_stores(shop):
    azure = openai.AzureOpenAI(azure_endpoint=shop.customer.url, api_key=shop.customer.key, api_version="1")
    with azure:
        file = azure.vector_stores.files.upload_and_poll(file=("a.txt", b"A boat."), **shop.at)
        assert azure.vector_stores.search(shop.id, query="ship").data[0].file_id == file.id
    assert shop.customer.http.get(f"/openai/v1/vector_stores/{shop.id}").json()["id"] == shop.id


def test_adding_a_file_again_costs_nothing_unless_it_is_cut_another_way(shop, upstream):
    file = shop.add("A boat.", attributes={"a": 1})
    assert shop.stores.files.create(shop.id, file_id=file.id) == file
    again = shop.stores.files.create_and_poll(file.id, **shop.at, chunking_strategy=SMALL)
    assert (again.status, len(upstream.requests), shop.now().file_counts.total) == ("completed", 2, 1)
    assert len(shop.find("boat")) == 1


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
            "Tom & 猫\n\nTwo",
        ),
        ("unclosed.html", "<font>w " * 400 + "end", "w " * 400 + "end"),
        ("joined.html", "<html><body>One</body></html><p>Two</p>", "One\n\nTwo"),
        ("no-suffix", pdf(["First page"], ["Second page"]), "First page\n\nSecond page"),
        ("a.docx", docx("Größe", "In a cell"), "Größe\n\nIn a cell"),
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
            "read PDF, DOCX",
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


@pytest.mark.both_stores
def test_search_finds_by_meaning_and_by_words(shop):
    for name, text in {
        "cat": "The kitten sleeps.",
        "ship": "The vessel ZX-81 sails.",
        "other": "The vessel Ada sails.",
    }.items():
        shop.add(text, name)
    assert [(result.filename, result.score) for result in shop.find("feline", max_num_results=1)] == [
        ("cat", 0.6)
    ]
    assert shop.names("boat zx-81") == ["ship", "other", "cat"]
    assert shop.names("boat ADA") == ["other", "ship", "cat"]
    assert shop.find("the kitten sleeps")[0].score == 1
    assert shop.names("boat ada", ranking_options={"score_threshold": 0.7}) == ["other"]
    assert shop.names(["ada", "cat"], ranking_options={"score_threshold": 0.1}) == ["cat", "other"]


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("仓库的钥匙放在二楼办公室。", "钥匙在哪里"),
        ("我有一只猫。", "猫"),
        ("使用Tollway网关", "tollway"),
        ("창고 열쇠는 사무실에 있다", "열쇠"),
        ("Ключ от склада", "КЛЮЧ"),
        ("गोदाम की चाबी", "चाबी"),
        ("Le café de la Straße", "CAFE strasse"),
        ("call load_config now", "config"),
        ("NEAR the gate", 'NEAR("a" b) OR terms:* ^-{ \\ \0 \''),
        ("Do NOT enter", "NOT"),
    ],
)
def test_words_are_found_in_any_script_and_queries_stay_text(shop, text, query):
    shop.add("别的 चीज़ text", "other")
    shop.add(text, "wanted")
    assert shop.names(query, ranking_options={"score_threshold": 0.01}) == ["wanted"]


@pytest.mark.both_stores
def test_another_teams_words_do_not_move_a_score(shop, shared):
    shop.add("red apple")
    shop.add("green pear")
    before = shop.find("red pear apple")
    Shop(shared.customer()).add("red " * 2000, chunking_strategy=SMALL)
    assert shop.find("red pear apple") == before


@pytest.mark.both_stores
def test_filters_choose_files_by_attributes(shop):
    def where(how, key, value):
        return {"type": how, "key": key, "value": value}

    shop.add("text", "a", attributes={"year": 2020, "lang": "de", "draft": True})
    shop.add("text", "b", attributes={"year": 2024.0, "lang": "en", "draft": 1})
    last = shop.add("text", "c", attributes={"gone": "soon"})
    assert shop.stores.files.update(last.id, **shop.at, attributes={"year": "2024"}).attributes == {
        "year": "2024"
    }
    either = {"type": "or", "filters": [where("eq", "lang", "de"), where("eq", "year", "2024")]}
    for filters, names in [
        (where("eq", "year", 2024), "b"),
        (where("eq", "draft", True), "a"),
        (where("ne", "lang", "de"), "bc"),
        (where("gt", "year", 2020), "b"),
        (where("gte", "year", 2020), "ab"),
        (where("lt", "lang", "en"), "a"),
        (where("lte", "year", "2024"), "c"),
        (where("in", "lang", ["en", "fr"]), "b"),
        (where("nin", "year", [2020, 2024]), "c"),
        (where("eq", "gone", "soon"), ""),
        (either, "ac"),
        ({"type": "and", "filters": [either, where("lt", "year", 3000)]}, "a"),
    ]:
        assert "".join(sorted(shop.names("text", filters=filters))) == names, filters


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("/search", {"query": " "}, 400, "blank"),
        ("/search", {"query": "a", "rewrite_query": True}, 400, "rewrite_query"),
        ("/search", {"query": "a", "filters": {"type": "in", "key": "k", "value": 1}}, 400, "takes a list"),
        (
            "/search",
            {"query": "a", "filters": {"type": "or", "filters": [{"type": "or", "filters": []}] * 200}},
            400,
            "at most 200",
        ),
        ("/files", {"file_id": "file-none"}, 404, "file-none"),
        ("/file_batches", {}, 400, "either file_ids or files"),
        ("/file_batches", {"file_ids": ["FILE", "file-none"]}, 404, "file-none"),
        (
            "/files",
            {
                "file_id": "FILE",
                "chunking_strategy": {
                    "type": "static",
                    "static": {"max_chunk_size_tokens": 100, "chunk_overlap_tokens": 51},
                },
            },
            400,
            "at most half",
        ),
    ],
)
def test_a_bad_request_is_refused_and_changes_nothing(shop, upstream, path, body, status, words):
    content = json.dumps(body).replace("FILE", shop.upload("text"))
    response = shop.customer.http.post(f"/v1/vector_stores/{shop.id}{path}", json=json.loads(content))
    assert (response.status_code, words in response.text) == (status, True), response.text
    assert (shop.now().file_counts.total, upstream.requests) == (0, [])


def test_a_full_store_takes_no_more_files(shop, monkeypatch):
    monkeypatch.setattr(vector_stores, "MAX_FILES", 1)
    shop.add("one")
    with pytest.raises(openai.BadRequestError, match="at most 1 files"):
        shop.add("two")
    with pytest.raises(openai.BadRequestError, match="at most 1 files"):
        shop.stores.file_batches.create(shop.id, file_ids=[shop.upload("two")])


def test_every_route_hides_another_teams_store(shop, shared):
    batch = shop.stores.file_batches.create_and_poll(shop.id, file_ids=[file_id := shop.upload("text")])
    other = Shop(shared.customer())
    own = other.upload("text")
    body = {"query": "text", "file_id": own, "file_ids": [own], "attributes": {}}
    routes = [
        (method, path.format(vector_store_id=shop.id, file_id=file_id, batch_id=batch.id))
        for path, item in other.customer.http.get("/openapi.json").json()["paths"].items()
        if path.startswith("/v1/vector_stores/")
        for method in item
    ]
    assert [other.customer.http.request(*route, json=body).status_code for route in routes] == [404] * 14
    with pytest.raises(openai.NotFoundError):
        other.stores.files.create(other.id, file_id=file_id)
    assert [store.id for store in other.stores.list()] == [other.id]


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
    monkeypatch.setattr(jobs, "MAX_FAILURES", 2)
    monkeypatch.setattr(vector_indexing, "BLOCK_CHUNKS", 1)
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

    def note(shelf, member, step):
        changed.setdefault(shelf, set()).add(member.id)
        count_file(shelf, member, step)

    monkeypatch.setattr(vector_stores, "_count", note)
    for module in (objects, vector_batches):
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
    monkeypatch.setattr(vector_batches, "SLICE", 1)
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


def test_a_deployment_without_an_embedding_model_says_so(deploy, upstream):
    with pytest.raises(openai.BadRequestError, match="has none"):
        Shop(deploy(config_for(upstream)).customer())


@pytest.mark.both_stores
def test_chunks_count_against_the_quota(deploy, upstream):
    shop = Shop(
        deploy(embedding_config(upstream) | {"storage": {"quota_bytes": int(2.5 * len(LONG))}}).customer()
    )
    file = shop.add(LONG, chunking_strategy=SMALL)
    assert (file.status, "storage quota" in file.last_error.message) == ("failed", True)
    assert upstream.requests
    eventually(lambda: count(shop.customer.deployment, "chunks") == 0)


def test_each_way_of_deleting_removes_the_chunks(deploy, upstream):
    deployment = deploy(embedding_config(upstream))
    customer = deployment.customer()
    file_id = (first := Shop(customer)).upload(" ".join(WORDS[:5000]))
    shops = [first, Shop(customer), Shop(customer), Shop(customer)]
    for shop in shops:
        shop.stores.files.create_and_poll(file_id, **shop.at, chunking_strategy=SMALL)
    each = len(sent(upstream)) // 4
    first.stores.files.delete(file_id, **first.at)
    first.stores.delete(shops[1].id)
    eventually(lambda: count(deployment, "chunks") == 2 * each)
    assert [len(shop.find("w1")) for shop in (first, *shops[2:])] == [0, 10, 10]
    customer.openai.files.delete(file_id)
    for shop in (first, *shops[2:]):
        assert (shop.now().file_counts.total, shop.now().usage_bytes, shop.find("w1")) == (0, 0, [])
        shop.stores.delete(shop.id)
    eventually(lambda: count(deployment, "chunks") == count(deployment, "objects") == 0)
    assert count(deployment, "totals where name like 'stored_bytes:_' and amount = '0'") == 1
    assert not list(deployment.data.glob("blobs/*"))


def test_an_idle_store_expires_and_loses_its_files(deploy, upstream):
    deployment = deploy(embedding_config(upstream))
    shop = Shop(deployment.customer(), expires_after={"anchor": "last_active_at", "days": 1})
    shop.add("A boat.")
    with deployment.transaction() as tx:
        tx.run("update objects set expires_at = ? where id = ?", time.time(), shop.id)
    eventually(lambda: shop.now().status == "expired" and count(deployment, "chunks") == 0)
    assert shop.now().usage_bytes == 0
    with pytest.raises(openai.BadRequestError, match="has expired"):
        shop.find("boat")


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


@pytest.mark.model
def test_the_real_model_finds_the_right_passage_of_a_pdf(launch):
    subjects = [
        "Invoices are paid at the end of each month by bank transfer, once the accountant has approved them.",
        "The orchard is pruned in February, and its apples and pears are picked in early autumn.",
        "If the building catches fire, leave by the north stairs and gather beside the fountain.",
        "Passwords must be long, and laptops must be locked whenever their owner walks away.",
    ]
    # Each page is longer than the model's window.
    manual = pdf(*([subject] * 30 for subject in subjects))
    model = {"task": "embedding", "routes": [{"upstream": "local"}]}
    engine = {"kind": "embedded", "source": DEFAULT_EMBEDDER, "threads": 1}
    shop = Shop(launch({"upstreams": {"local": engine}, "models": {"embed": model}}).customer())
    assert shop.add(manual, "manual.pdf").status == "completed"
    # Neither question shares a word with its answer.
    for question, answer in (("emergency evacuation route", "fountain"), ("harvesting fruit", "orchard")):
        assert shop.find(question)[0].content[0].text.count(answer) > 5


@stores.needs_servers
def test_a_store_scores_alike_after_a_move_to_postgres_and_a_backup_from_it(
    deploy, upstream, tmp_path, monkeypatch
):
    shop = Shop(deploy(embedding_config(upstream)).customer())
    file = shop.add(" ".join(WORDS[:900]), chunking_strategy=SMALL)
    shop.add(NOTE)

    def found(deployment):
        client = Customer(deployment, None, shop.customer.key).openai
        results = client.vector_stores.search(shop.id, query=["w7 w8", "Bäcker"], max_num_results=2).data
        return [(result.content[0].text, round(result.score, 4)) for result in results]

    before = found(shop.customer.deployment)
    assert len(before) == 2
    monkeypatch.setattr(stores, "kind", "postgres")
    shop.customer.deployment.run("store", "move", stores.database_of(tmp_path))
    moved = deploy(embedding_config(upstream), tmp_path)
    assert found(moved) == before

    moved.run("store", "backup", str(tmp_path / "backup"), "--data", str(shop.customer.deployment.data))
    Customer(moved, None, shop.customer.key).openai.vector_stores.files.delete(file.id, **shop.at)
    eventually(lambda: count(moved, "chunks") == 1)
    monkeypatch.setattr(stores, "kind", "sqlite")
    assert found(deploy(embedding_config(upstream), tmp_path / "backup")) == before
