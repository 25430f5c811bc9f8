import base64
import json
import logging
import os
import socket
import time

import psutil
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from support.gateway import config_for
from support.network import HOST, ConnectProxy, private_authority
from support.upstream import Reply, ScriptedUpstream
from tollway.gateway.config import UpstreamConfig, parse_config
from tollway.gateway.errors import SetupError
from tollway.gateway.upstreams.transport.proxies import proxy_for
from tollway.gateway.upstreams.upstream import Upstream

LOGIN = "staff:open%40sesame"


@pytest.fixture(autouse=True)
def _no_proxy_variables(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def proxy():
    server = ConnectProxy(b"staff:open@sesame")
    yield server
    server.stop()


@pytest.fixture
def secure(tmp_path):
    ca_file, context = private_authority(tmp_path)
    ca_file.write_bytes(b"\xef\xbb\xbf" + ca_file.read_bytes().replace(b"\n", b"\r\n"))
    server = ScriptedUpstream(context)
    server.settings = {"base_url": f"https://{HOST}:{server.port}/v1", "ca_file": str(ca_file)}
    yield server
    server.stop()


@pytest.fixture
def customer_with(deploy, upstream):
    def start(**settings):
        config = config_for(upstream)
        config["upstreams"]["scripted"] |= settings
        return deploy(config).customer()

    return start


@pytest.mark.parametrize("by", ["HTTPS_PROXY", "config"])
def test_a_call_goes_through_a_connect_proxy_to_a_private_ca(customer_with, secure, proxy, monkeypatch, by):
    address = f"http://{LOGIN}@{proxy.address}"
    if by == "config":
        secure.settings["proxy"] = address
    else:
        monkeypatch.setenv(by, address)
    customer = customer_with(**secure.settings)
    assert customer.ask().json()["choices"][0]["message"]["content"] == "Done"
    assert customer.ask(stream=True).text.endswith("data: [DONE]\n\n")
    assert set(proxy.tunnels) == {f"{HOST}:{secure.port}"}
    assert "proxy-authorization" not in secure.requests[0].headers


def test_a_private_ca_is_not_trusted_unless_it_is_named(customer_with, secure):
    assert (customer_with(base_url=secure.url).ask().status_code, secure.requests) == (503, [])


def test_a_proxys_password_reaches_no_log_and_no_caller(customer_with, secure, proxy, caplog):
    caplog.set_level(logging.DEBUG)
    refused = customer_with(**secure.settings, proxy=f"staff:wrong-sesame@{proxy.address}")
    echoed = customer_with(proxy=f"{LOGIN}@{proxy.address}")
    answers = [refused.ask(), echoed.ask()]
    assert [answer.status_code for answer in answers] == [503, 400]
    seen = caplog.text + "".join(answer.text for answer in answers) + json.dumps(refused.log() + echoed.log())
    assert "sesame" not in seen
    assert base64.b64encode(b"staff:").decode() not in seen


def test_signing_in_to_google_takes_the_same_proxy_and_ca(customer_with, secure, proxy, tmp_path):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"client_email": "a@b.test", "private_key": key.decode(), "token_uri": f"{secure.origin}/token"}
    (tmp_path / "account.json").write_text(json.dumps(account))
    secure.pages["/token"] = {"access_token": "through-the-proxy", "expires_in": 3600}
    vertex = {"kind": "vertex", "project": "shop", "credentials_file": str(tmp_path / "account.json")}
    customer_with(**secure.settings, **vertex, proxy=f"{LOGIN}@{proxy.address}").ask()
    assert proxy.tunnels[:2] == [f"127.0.0.1:{secure.port}", f"{HOST}:{secure.port}"]


@pytest.mark.parametrize(
    ("variables", "address", "expected"),
    [
        ({"https_proxy": "a:1", "HTTPS_PROXY": "b:1"}, "https://x.test", "http://a:1/"),
        ({"HTTPS_PROXY": "a:1"}, "http://x.test", None),
        ({"HTTP_PROXY": "a:1", "ALL_PROXY": "b:1"}, "http://x.test", "http://a:1/"),
        *(
            ({"ALL_PROXY": "a:1"}, f"http://{host}:80", None)
            for host in ("localhost", "127.0.0.2", "[::1]", "0.0.0.0", "gpu.localhost")
        ),
        *(
            ({"ALL_PROXY": "a:1", "no_proxy": f"other, {entry}"}, "https://gpu.x.test", None)
            for entry in ("*", "x.test", ".X.test", "*.x.test", "gpu.x.test:443")
        ),
        ({"ALL_PROXY": "a:1", "NO_PROXY": "x.test,box.test:1"}, "https://box.test", "http://a:1/"),
        ({"ALL_PROXY": "a:1", "NO_PROXY": "192.0.2.0/25"}, "http://192.0.2.7:8000", None),
        ({"ALL_PROXY": "a:1", "NO_PROXY": "192.0.2.0/25"}, "http://192.0.2.200", "http://a:1/"),
    ],
)
def test_the_usual_variables_choose_the_proxy(monkeypatch, variables, address, expected):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert proxy_for("u", UpstreamConfig(), address) == expected
    assert proxy_for("u", UpstreamConfig(proxy=False), address) is None
    assert proxy_for("u", UpstreamConfig(proxy="own:1"), address) == "http://own:1/"


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"proxy": "socks5://a:sesame@proxy:1"}, "proxy: should be an HTTP proxy"),
        ({"proxy": "http://a:1/sesame@proxy:1"}, "URL-encoded"),
        ({"base_url": "https://x.test"}, "HTTPS_PROXY should be an HTTP proxy"),
        ({"headers": {"a": "sesame\r\nb: c"}}, "one line of ASCII"),
        ({"headers": {"Content-Length": "1"}}, "set by the gateway"),
        ({"ca_file": "missing.pem"}, "ca_file: cannot read"),
        ({"ca_file": __file__}, "holds no PEM certificate"),
        ({"api_key_file": "missing"}, "api_key_file: cannot read"),
        ({"api_key_file": __file__}, "the key alone"),
        ({"api_key_file": "key", "api_key_env": "KEY"}, "remove one"),
    ],
)
def test_a_bad_setting_stops_the_start_and_quotes_no_secret(monkeypatch, settings, problem):
    monkeypatch.setenv("HTTPS_PROXY", "socks5://a:sesame@proxy:1")
    document = {"upstreams": {"u": {"base_url": "http://127.0.0.1:1", **settings}}}
    with pytest.raises(SetupError, match=problem) as raised:
        Upstream("u", parse_config(document, "test").upstreams["u"])
    assert "sesame" not in str(raised.value)


def test_a_key_file_is_read_again_when_it_changes(customer_with, upstream, tmp_path):
    path = tmp_path / "key"
    path.write_bytes(b"\xef\xbb\xbffirst-key\r\n\r\n")
    customer = customer_with(api_key_file=str(path))
    customer.ask()
    for change in (lambda: path.write_text("second-key\r\n", "utf-16"), path.unlink, path.touch):
        change()
        customer.ask()
    sent = [seen.headers["authorization"] for seen in upstream.requests]
    assert sent == ["Bearer first-key", *["Bearer second-key"] * 3]
    upstream.will(Reply(status=400, json={"error": {"message": "not first-key or second-key"}}))
    assert "not [hidden] or [hidden]" in customer.ask().text


def test_headers_and_a_query_go_with_every_request(customer_with, upstream):
    headers = {"OpenAI-Project": "research", "User-Agent": "shop"}
    assert customer_with(base_url=f"{upstream.url}/?api-version=2024-10-21", headers=headers).ask().is_success
    [seen] = upstream.requests
    assert seen.path == "/v1/chat/completions?api-version=2024-10-21"
    assert (seen.headers["openai-project"], seen.headers["user-agent"]) == ("research", "shop")


def test_a_query_joins_that_of_the_path(customer_with, upstream):
    customer_with(kind="gemini", base_url=f"{upstream.origin}?tenant=a").ask(stream=True)
    assert upstream.requests[0].path.endswith(":streamGenerateContent?alt=sse&tenant=a")


@pytest.mark.parametrize(
    ("kind", "idle", "connections"), [("vllm", 2, 1), ("vllm", 5, 2), ("groq", 30, 1), ("groq", 55, 2)]
)
def test_only_a_hosted_providers_connection_is_kept_for_long(
    deploy, upstream, monkeypatch, kind, idle, connections
):
    customer, now = deploy(config_for(upstream, kind)).customer(), [time.monotonic()]
    monkeypatch.setattr("aiohttp.connector.monotonic", lambda: now[0])
    assert customer.ask().status_code == 200
    now[0] += idle
    assert customer.ask().status_code == 200
    assert len({seen.peer for seen in upstream.requests}) == connections


def test_connections_have_tcp_keep_alive(gateway, upstream):
    def inspect(seen):
        [own] = [each for each in psutil.Process().net_connections() if each.laddr == seen.peer]
        with socket.fromfd(own.fd, own.family, own.type) as connection:
            return Reply(str(bool(connection.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE))))

    upstream.will(inspect)
    assert gateway.ask().json()["choices"][0]["message"]["content"] == "True"
