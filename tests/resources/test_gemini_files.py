"""Google's SDK uploads files, and names them in prompts to any model."""

import base64
import io
import json

import httpx
import pytest
from google.genai import errors, types

from support.gateway import PRICE, ThreadDeployment
from support.google import generate, google

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
MEDIA = {
    "image/png": PNG,
    "audio/wav": b"RIFF\x24\0\0\0WAVEfmt " + bytes(30),
    "audio/mpeg": b"ID3\x04" + bytes(30),
    "audio/webm": b"\x1a\x45\xdf\xa3" + bytes(30),
    "video/mp4": b"\0\0\0\x18ftypmp42" + bytes(30),
    "application/pdf": b"%PDF-1.7 bins",
    "text/plain": "Bin A: 3 écrous.".encode(),
}
START = {
    "x-goog-upload-protocol": "resumable",
    "x-goog-upload-command": "start",
    "x-goog-upload-header-content-length": "6",
}


@pytest.fixture(scope="module")
def deployment(_upstream, tmp_path_factory):
    kinds = ("gemini", "vllm", "anthropic")
    config = {
        "upstreams": {kind: {"kind": kind, "base_url": _upstream.url} for kind in kinds},
        "models": {
            kind: {"routes": [{"upstream": kind}], "context_window": 200_000, "price": PRICE}
            for kind in kinds
        },
    }
    started = ThreadDeployment(config, tmp_path_factory.mktemp("data"))
    yield started
    started.stop()


@pytest.fixture
def team(deployment, upstream):
    return deployment.customer()


def upload(team, content=PNG, mime_type="image/png", **config):
    return google(team).files.upload(file=io.BytesIO(content), config={"mime_type": mime_type, **config})


def begin(team):
    return team.http.post("/upload/v1beta/files", headers=START).headers["x-goog-upload-url"]


def send(address, command, content=b"", offset=0):
    headers = {"x-goog-upload-command": command, "x-goog-upload-offset": str(offset)}
    return httpx.post(address, headers=headers, content=content, verify=False)


@pytest.mark.parametrize("mode", ["gemini-v1", "gemini-v1beta"])
def test_a_file_of_several_chunks_is_stored_listed_and_deleted(team, tmp_path, mode):
    content, files = bytes(range(251)) * 35_000, google(team, mode).files
    (tmp_path / "film.mp4").write_bytes(content)
    file = files.upload(file=tmp_path / "film.mp4")
    assert (file.display_name, file.mime_type, file.size_bytes) == ("film.mp4", "video/mp4", len(content))
    assert (file.expiration_time - file.create_time).days == 2
    assert files.get(name=file.name).uri == file.uri
    assert team.openai.files.content(file.name.replace("files/", "file-")).read() == content
    names = [file.name, *(upload(team).name for _ in range(2))]
    assert [each.name for each in files.list(config={"page_size": 2})] == names[::-1]
    files.delete(name=file.name)
    with pytest.raises(errors.ClientError, match="404"):
        files.get(name=file.name)


@pytest.mark.parametrize("media_type", MEDIA)
def test_google_gets_the_bytes_and_the_rest_of_the_part(team, upstream, media_type):
    file = upload(team, MEDIA[media_type], media_type)
    part = types.Part.from_uri(file_uri=file.uri, mime_type=file.mime_type)
    part.video_metadata = types.VideoMetadata(fps=2)
    generate(team, [part, "What is it?"], model="gemini")
    assert upstream.requests[-1].body["contents"][0]["parts"][0] == {
        "inlineData": {"mimeType": media_type, "data": base64.b64encode(MEDIA[media_type]).decode()},
        "videoMetadata": {"fps": 2},
    }
    assert google(team).models.count_tokens(model="gemini", contents=[file]).total_tokens


@pytest.mark.parametrize(
    ("model", "media_type"),
    [("vllm", each) for each in ("image/png", "audio/wav", "video/mp4", "text/plain")]
    + [("anthropic", each) for each in ("image/png", "application/pdf", "text/plain")],
)
def test_other_models_get_the_content_and_never_the_address(team, upstream, model, media_type):
    content = MEDIA[media_type]
    file = upload(team, content, media_type)
    generate(team, [file, "What is it?"], model=model)
    sent = json.dumps(upstream.requests[-1].body, ensure_ascii=False)
    assert (content if media_type == "text/plain" else base64.b64encode(content)).decode() in sent
    assert file.name.removeprefix("files/") not in sent


@pytest.mark.parametrize("model", ["gemini", "vllm"])
def test_another_team_cannot_use_the_address(deployment, team, upstream, model):
    with pytest.raises(errors.ClientError, match="no file"):
        generate(deployment.customer(), [upload(team), "What is it?"], model=model)
    assert not upstream.requests


def test_an_upload_resumes_and_takes_no_byte_twice(team):
    address = begin(team)
    assert send(address, "upload", b"abc").headers["x-goog-upload-status"] == "active"
    for command, content, offset in [("upload", b"abc", 0), ("upload", b"defg", 3), ("finalize", b"", 3)]:
        assert send(address, command, content, offset).status_code == 400
    assert send(address, "query").headers["x-goog-upload-size-received"] == "3"
    file = send(address, "upload, finalize", b"def", 3).json()["file"]
    assert send(address, "query").json()["file"] == file
    assert team.openai.files.content(file["name"].replace("files/", "file-")).read() == b"abcdef"


def test_an_address_serves_one_upload_while_its_key_works(deployment, team):
    first, second = begin(team), begin(team)
    path, _, query = first.partition("?")
    for address in (path, f"{second.partition('?')[0]}?{query}", f"{team.url}/v1beta/files?{query}"):
        assert httpx.request("POST" if "upload_" in address else "GET", address).status_code == 401
    assert send(second, "cancel").headers["x-goog-upload-status"] == "cancelled"
    assert send(second, "upload", b"abc").status_code == 400
    key = json.loads(deployment.run("keys", "list", "--team", team.team, "--json"))
    deployment.run("keys", "revoke", str(key["id"]))
    assert send(first, "upload", b"abc").status_code == 401


def test_the_address_is_where_the_caller_reached_the_gateway(team):
    headers = START | {"host": "llm.example.com", "x-forwarded-proto": "https"}
    started = team.http.post("/upload/v1beta/files", headers=headers)
    assert started.headers["x-goog-upload-url"].startswith("https://llm.example.com/upload/")


@pytest.mark.parametrize(
    ("content", "config", "said"), [(b"", {}, "1 byte"), (PNG, {"name": "a"}, "file.name")]
)
def test_what_cannot_be_stored_is_refused_at_the_start(team, content, config, said):
    with pytest.raises(errors.ClientError, match=said):
        upload(team, content, **config)
