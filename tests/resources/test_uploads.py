"""Files that arrive in parts, and files through Anthropic's SDK."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

import anthropic
import openai
import pytest

from support.gateway import Customer, config_for, eventually

pytestmark = pytest.mark.both_stores


def begin(customer, size):
    return customer.openai.uploads.create(
        bytes=size, filename="a.txt", mime_type="text/plain", purpose="user_data"
    ).id


def add(customer, upload, data):
    return customer.openai.uploads.parts.create(upload, data=data).id


def test_the_sdks_helper_uploads_a_file(gateway):
    content = bytes(range(256)) * 10
    upload = gateway.openai.uploads.upload_file_chunked(
        file=content,
        filename="a.bin",
        bytes=len(content),
        mime_type="model/x",
        purpose="batch",
        part_size=1000,
        md5=hashlib.md5(content).hexdigest(),
    )
    assert (upload.status, upload.file.bytes, upload.file.purpose) == ("completed", 2560, "batch")
    assert gateway.openai.files.content(upload.file.id).content == content
    assert [each.mime_type for each in gateway.anthropic.files.list()] == ["model/x"]


def test_parts_are_joined_in_the_order_given_once_they_are_right(gateway):
    uploads, upload = gateway.openai.uploads, begin(gateway, 4)
    second, first, _spare = (add(gateway, upload, data) for data in (b"cd", b"ab", b"zz"))
    foreign = add(gateway, begin(gateway, 2), b"xy")
    for fields, named in [
        ({"part_ids": [first]}, "have 2 bytes"),
        ({"part_ids": [first, first]}, "part_ids"),
        ({"part_ids": [first, foreign]}, "no upload part"),
        ({"part_ids": [first, second], "md5": "0" * 32}, "md5"),
    ]:
        with pytest.raises(openai.APIStatusError, match=named):
            uploads.complete(upload, **fields)
    file = uploads.complete(upload, part_ids=[first, second]).file
    assert gateway.openai.files.content(file.id).content == b"abcd"
    with pytest.raises(openai.BadRequestError, match="already completed"):
        add(gateway, upload, b"e")


def test_parts_count_against_the_quota_until_they_are_joined_or_cancelled(deploy, upstream):
    customer = deploy(config_for(upstream) | {"storage": {"quota_bytes": 100_000}}).customer()
    with pytest.raises(openai.BadRequestError, match="quota"):
        begin(customer, 100_001)
    first, second = begin(customer, 60_000), begin(customer, 60_000)
    add(customer, first, bytes(60_000))
    with pytest.raises(openai.BadRequestError, match="quota"):
        add(customer, second, bytes(60_000))
    assert customer.openai.uploads.cancel(first).status == "cancelled"
    customer.openai.uploads.complete(second, part_ids=[add(customer, second, bytes(60_000))])
    customer.openai.files.create(file=("b", bytes(30_000)), purpose="user_data")


@pytest.mark.parametrize("beta", [False, True])
def test_anthropics_sdk_works_on_the_same_files(gateway, beta):
    files = gateway.anthropic.beta.files if beta else gateway.anthropic.files
    older = gateway.openai.files.create(file=("a.pdf", b"%PDF-"), purpose="assistants")
    made = files.upload(file=("notes", b"Bins.", "text/markdown"), expires_in_seconds=3600)
    assert (made.filename, made.mime_type, made.size_bytes) == ("notes", "text/markdown", 5)
    assert (made.expires_at - made.created_at).total_seconds() == 3600
    assert files.retrieve_metadata(made.id) == made
    assert files.download(made.id).read() == b"Bins."
    assert [(each.id, each.mime_type) for each in files.list(limit=1)] == [
        (made.id, "text/markdown"),
        (older.id, "application/pdf"),
    ]
    assert [each.id for each in files.list(ids=[older.id, "file-none"])] == [older.id]
    assert gateway.openai.files.retrieve(made.id).purpose == "user_data"
    assert files.delete(made.id).type == "file_deleted"
    with pytest.raises(anthropic.NotFoundError) as refused:
        files.retrieve_metadata(made.id)
    assert refused.value.body["type"] == "error"


def test_an_upload_can_be_completed_after_its_worker_was_killed_at_it(launch, upstream, tmp_path):
    # The first worker stops for good once it has begun to join the parts.
    hang = "import asyncio, pathlib, tollway.gateway.resources.uploads as uploads\n"
    hang += "uploads._join = lambda *_: pathlib.Path('joining').touch() or asyncio.Event().wait()\n"
    (tmp_path / "sitecustomize.py").write_text(hang)
    first = launch(config_for(upstream), PYTHONPATH=str(tmp_path))
    customer = first.customer()
    parts = [add(customer, upload := begin(customer, 3), b"abc")]
    with ThreadPoolExecutor(1) as pool:
        pool.submit(customer.openai.uploads.complete, upload, part_ids=parts)
        eventually((first.data / "joining").exists)
        first.kill()
    client = Customer(launch(config_for(upstream)), customer.team, customer.key).openai
    assert client.files.content(client.uploads.complete(upload, part_ids=parts).file.id).read() == b"abc"


def test_an_upload_that_is_completed_twice_at_once_makes_one_file(gateway):
    parts = [add(gateway, upload := begin(gateway, 3), b"abc")]
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(
            lambda _: gateway.http.post(f"/v1/uploads/{upload}/complete", json={"part_ids": parts}), range(4)
        )
    assert sorted(answer.status_code for answer in answers) == [200, 400, 400, 400]
    assert len(gateway.openai.files.list().data) == 1
