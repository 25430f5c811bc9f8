"""HTTP that is legal, but is not what the official SDKs send."""

import gzip
import http.client
import json
import shutil
import subprocess
import zlib
from contextlib import closing

import httpx
import pytest

from support.gateway import config_for, events, generation
from support.money import chunk, usage
from support.upstream import Reply
from tollway.server.http.encodings import zstd

CHAT, BODY = generation("chat")
COMPRESSORS = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstd.compress}
H2C = {
    "connection": "Upgrade, HTTP2-Settings",
    "upgrade": "h2c",
    "http2-settings": "AAMAAABkAAQCAAAAAAIAAAAA",
}
JAVA = """
import java.net.URI;
import java.net.http.*;

public class Ask {
    public static void main(String[] given) throws Exception {
        var client = HttpClient.newHttpClient();
        var request = HttpRequest.newBuilder(URI.create(given[0])).header("Authorization", "Bearer " + given[1])
            .header("Content-Type", "application/json").POST(HttpRequest.BodyPublishers.ofString(given[2])).build();
        for (int i = 0; i < 2; i++) System.out.println(client.send(request, HttpResponse.BodyHandlers.ofString()).body());
    }
}
"""


def text_of(body):
    return json.loads(body)["choices"][0]["message"]["content"]


@pytest.mark.parametrize("words", [1, 30_000])
@pytest.mark.parametrize("in_chunks", [False, True])
def test_an_offer_of_http_2_is_declined_and_its_body_kept(gateway, upstream, words, in_chunks):
    url, body = httpx.URL(gateway.url), json.dumps(generation("chat", "word " * words)[1]).encode()
    with closing(http.client.HTTPConnection(url.host, url.port)) as connection:
        for _ in range(2):
            content = iter([body[:9], body[9:]]) if in_chunks else body
            connection.request("POST", CHAT, content, {"x-api-key": gateway.key, **H2C})
            assert text_of(connection.getresponse().read()) == "Done"
            assert upstream.body["messages"][0]["content"] == "word " * words
        connection.request("GET", "/api/health", headers=H2C)
        assert connection.getresponse().status == 200


@pytest.mark.skipif(not shutil.which("javac"), reason="needs a JDK")
def test_java_s_own_client_gets_an_answer(gateway, tmp_path):
    (tmp_path / "Ask.java").write_text(JAVA)
    command = ["java", tmp_path / "Ask.java", gateway.url + CHAT, gateway.key, json.dumps(BODY)]
    assert list(map(text_of, subprocess.check_output(command).splitlines())) == ["Done", "Done"]


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_curl_gets_an_answer_when_it_prefers_http_2(gateway):
    command = ["curl", "-sS", "--http2", "--noproxy", "*", "-H", f"x-api-key: {gateway.key}"]
    assert text_of(subprocess.check_output([*command, "-d", json.dumps(BODY), gateway.url + CHAT])) == "Done"


@pytest.mark.parametrize("words", [1, 600_000])
@pytest.mark.parametrize("encoding", COMPRESSORS)
def test_a_compressed_body_is_expanded(serve, upstream, encoding, words):
    body = COMPRESSORS[encoding](json.dumps(generation("chat", "word " * words)[1]).encode())
    answer = serve(context_window=10**8).http.post(CHAT, content=body, headers={"content-encoding": encoding})
    assert text_of(answer.text) == "Done"
    assert upstream.body["messages"][0]["content"] == "word " * words


def test_a_compressed_upload_is_expanded(gateway):
    plain = httpx.Request("POST", "/", data={"purpose": "user_data"}, files={"file": ("a.txt", b"a" * 10**6)})
    headers = {"content-type": plain.headers["content-type"], "content-encoding": "gzip"}
    assert (
        gateway.http.post("/v1/files", content=gzip.compress(plain.read()), headers=headers).json()["bytes"]
        == 10**6
    )


@pytest.mark.parametrize("encoding", COMPRESSORS)
def test_the_limits_hold_for_what_a_body_expands_to(gateway, encoding):
    def post(body, path=CHAT, http=gateway.http):
        answer = http.post(path, content=body, headers={"content-encoding": encoding})
        return answer.status_code, answer.json()["error"]["code"]

    compress = COMPRESSORS[encoding]
    bomb, whole = compress(b" " * (2**26 + 1)), compress(json.dumps(BODY).encode())
    assert post(bomb) == post(bomb, "/ask") == (413, "request_too_large")
    assert post(bomb, http=gateway.deployment.customer("0").http) == (429, "insufficient_quota")
    assert post(compress(b"[" + b"{}," * 50_000 + b"0]")) == (413, "too_many_values")
    assert {post(each) for each in (whole[:-3], whole + b"x", b"plain text")} == {(400, "invalid_encoding")}


def test_an_unknown_encoding_is_named(gateway):
    answer = gateway.http.post(CHAT, json=BODY, headers={"content-encoding": "br"})
    assert (answer.status_code, "'br'" in answer.json()["error"]["message"]) == (400, True)


def test_an_upstream_s_compressed_stream_is_read(gateway, upstream):
    frames = b"".join(
        b"data: %b\n\n" % json.dumps(each).encode()
        for each in (chunk("Hi"), chunk("", "stop", usage=usage(9, 1)))
    )
    packed = gzip.compress(frames + b"data: [DONE]\n\n")
    upstream.will(Reply(raw=[packed[:30], packed[30:]], headers={"content-encoding": "gzip"}))
    *chunks, done = events(gateway.ask(stream=True))
    assert ("".join(each["choices"][0]["delta"].get("content") or "" for each in chunks), done) == (
        "Hi",
        "[DONE]",
    )
    assert len(upstream.requests) == 1


def test_google_s_routes_take_a_key_in_the_query_and_no_log_holds_it(launch, upstream):
    deployment = launch(config_for(upstream) | {"log": {"requests": True}})
    key, body = deployment.customer().key, {"contents": [{"parts": [{"text": "Hi"}]}]}

    def status(path, key, body=body):
        return httpx.post(deployment.url + path, params={"key": key}, json=body, verify=False).status_code

    assert [status("/v1beta/models/m:generateContent", each) for each in (key, key[:-1])] == [200, 401]
    assert status("/v1beta/models/none:streamGenerateContent", key) == 400
    assert status(CHAT, key, BODY) == 401
    assert key[:-1] not in deployment.output + deployment.run("log", "--json")
