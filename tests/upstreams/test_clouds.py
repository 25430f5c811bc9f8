"""Signing in to AWS and to Entra ID, and Claude on Vertex AI. Every credential and address is the test's own."""

import hashlib
import os
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web

from support.gateway import PROMPT, config_for
from support.network import HOST, ConnectProxy, private_authority
from support.upstream import Call, Reply, ScriptedUpstream, Tokens, bedrock, gemini, media
from tollway.gateway.config import UpstreamConfig
from tollway.gateway.dialects import seals
from tollway.gateway.errors import SetupError
from tollway.gateway.upstreams.providers import aws
from tollway.gateway.upstreams.upstream import Upstream

ARN = "arn:aws:bedrock:eu-west-3:123456789012:inference-profile/eu.anthropic.claude-haiku-4-5-20251001-v1:0"
FIXED_KEYS = "aws_access_key_id = AKIDFIXED\naws_secret_access_key = fixed-secret\n"
APPLICATION = {"tenant_id": "shop", "client_id": "gateway", "client_secret_env": "APP_SECRET"}


@pytest.fixture(autouse=True)
def _only_the_tests_credentials(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("AWS_", "AZURE_", "BOTO_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        (tmp_path / name).touch()
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "EnvironmentCredential")
    monkeypatch.setenv("APP_SECRET", "sesame")


class TokenService(ScriptedUpstream):
    """AWS's STS and Entra ID, beside the models, behind a private CA and a proxy."""

    def __init__(self, folder):
        ca_file, context = private_authority(folder)
        super().__init__(context)
        self.proxy = ConnectProxy(b"staff:open")
        self.address = f"https://{HOST}:{self.port}"
        self.network = {"ca_file": str(ca_file), "proxy": f"http://staff:open@{self.proxy.address}"}
        self.network["base_url"] = self.address
        self.forms, self.lifetime, self.status = [], 3600, 200

    async def _handle(self, request):
        if request.path.startswith(("/model/", "/openai/")):
            return await super()._handle(request)
        tenant = f"{self.address}/shop"
        if request.path.endswith("/openid-configuration"):
            endpoints = {"token_endpoint": f"{tenant}/token", "authorization_endpoint": f"{tenant}/authorize"}
            return web.json_response(endpoints | {"issuer": f"{tenant}/v2.0"})
        self.forms.append(form := dict(await request.post()))
        if form.get("Action") == "AssumeRole":
            return web.Response(text=self._role(), status=self.status)
        if self.status != 200:
            error = {"error": "invalid_client", "error_description": "AADSTS7000215: Bad secret for shop."}
            return web.json_response(error, status=401) if self.status < 500 else web.Response(status=503)
        token = {"access_token": f"access-{len(self.forms)}", "expires_in": self.lifetime}
        return web.json_response(token | {"token_type": "Bearer"})

    def _role(self):
        if self.status != 200:
            return (
                "<ErrorResponse><Error><Code>No</Code><Message>Not for shop</Message></Error></ErrorResponse>"
            )
        expiry = (datetime.now(UTC) + timedelta(seconds=self.lifetime)).isoformat()
        return (
            "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>ASIATEMPORARY</AccessKeyId>"
            f"<SecretAccessKey>temporary-secret</SecretAccessKey><SessionToken>access-{len(self.forms)}</SessionToken>"
            f"<Expiration>{expiry}</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>"
        )


@pytest.fixture
def tokens(tmp_path, monkeypatch):
    service = TokenService(tmp_path)
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", service.address)
    monkeypatch.setenv("AZURE_AUTHORITY_HOST", service.address)
    yield service
    service.proxy.stop()
    service.stop()


@pytest.fixture
def customer_of(deploy, upstream):
    def start(kind, models, **settings):
        config = config_for(upstream, kind)
        config["upstreams"]["scripted"] |= {"base_url": upstream.origin, "probe": False, **settings}
        config["routing"]["retries"] = 0
        model = config["models"].pop("m")
        for name, own_id in models.items():
            config["models"][name] = model | {"routes": [{"upstream": "scripted", "model": own_id}]}
        return deploy(config).customer()

    return start


@pytest.fixture
def signed_in(customer_of, tokens, tmp_path):
    """Starts a gateway whose token comes from the token service."""

    def start(kind):
        if kind == "azure":
            return customer_of(kind, {"m": "deployment"}, **APPLICATION, **tokens.network)
        role = "role_arn = arn:aws:iam::123456789012:role/gateway\nsource_profile = base\n"
        (tmp_path / "keys").write_text(f"[base]\n{FIXED_KEYS}[shop]\n{role}")
        profile = {"aws_profile": "shop", "credentials_file": str(tmp_path / "keys")}
        return customer_of(kind, {"m": ARN}, region=bedrock.REGION, **profile, **tokens.network)

    return start


def test_aws_keys_in_the_environment_sign_each_request(customer_of, upstream, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDFIXED")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "fixed-secret")
    customer = customer_of("bedrock", {"m": ARN}, region=bedrock.REGION)
    assert [customer.ask("chat", "倉?", stream=stream).status_code for stream in (False, True)] == [200, 200]
    assert upstream.requests[0].headers["authorization"].startswith("AWS4-HMAC-SHA256 Credential=AKIDFIXED/")


def test_a_credentials_file_wins_and_is_read_again(customer_of, tmp_path, monkeypatch):
    monkeypatch.setattr(aws, "ASK_EVERY", 0)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDOTHER")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "other")
    keys = tmp_path / "keys"
    keys.write_text(f"[default]\n{FIXED_KEYS.replace('fixed-secret', 'old')}")
    customer = customer_of("bedrock", {"m": ARN}, region=bedrock.REGION, credentials_file=str(keys))
    assert customer.ask().json()["error"]["code"] == "upstream_auth_failed"
    keys.write_text(f"[default]\n{FIXED_KEYS}")
    assert customer.ask().status_code == 200


@pytest.mark.parametrize("kind", ["bedrock", "azure"])
@pytest.mark.parametrize(("lifetime", "renewed"), [(3600, False), (100, True)])
def test_a_token_comes_through_the_proxy_and_is_kept_until_near_its_end(
    signed_in, tokens, monkeypatch, kind, lifetime, renewed
):
    monkeypatch.setattr(aws, "ASK_EVERY", 0)
    tokens.lifetime = lifetime
    customer = signed_in(kind)
    assert [customer.ask().status_code for _ in range(2)] == [200, 200]
    header = "authorization" if kind == "azure" else "x-amz-security-token"
    first, second = (seen.headers[header].removeprefix("Bearer ") for seen in tokens.requests)
    assert first.startswith("access-")
    assert (second != first) == renewed
    assert set(tokens.proxy.tunnels) == {f"{HOST}:{tokens.port}"}


@pytest.mark.parametrize("kind", ["bedrock", "azure"])
@pytest.mark.parametrize(("status", "code"), [(403, "upstream_auth_failed"), (503, "upstream_error")])
def test_a_refusal_is_final_and_an_outage_is_not(signed_in, tokens, kind, status, code):
    tokens.status = status
    response = signed_in(kind).ask()
    assert (response.status_code, response.json()["error"]["code"]) == (503, code)
    assert tokens.forms
    assert "shop" not in response.text
    assert not tokens.requests


def test_entra_takes_the_usual_variables(customer_of, tokens, monkeypatch):
    for name, value in {"TENANT_ID": "shop", "CLIENT_ID": "gateway", "CLIENT_SECRET": "sesame"}.items():
        monkeypatch.setenv(f"AZURE_{name}", value)
    assert customer_of("azure", {"m": "deployment"}, entra=True, **tokens.network).ask().status_code == 200
    [form] = tokens.forms
    assert (form["grant_type"], form["client_secret"]) == ("client_credentials", "sesame")
    assert form["scope"] == "https://cognitiveservices.azure.com/.default"
    assert tokens.requests[0].headers["authorization"] == "Bearer access-1"


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        (
            {"kind": "bedrock", "region": "r", "aws_profile": "nobody"},
            r"profile \(nobody\) could not be found",
        ),
        (
            {"kind": "bedrock", "region": "r", "credentials_file": "absent"},
            "credentials_file: there is no file",
        ),
        ({"kind": "azure", "tenant_id": "shop"}, "client_id: add it"),
        ({"kind": "azure", **APPLICATION, "client_secret_env": "UNSET"}, "UNSET is not set"),
        ({"kind": "azure", **APPLICATION, "tenant_id": "a b"}, "tenant ID"),
    ],
)
def test_a_bad_setting_stops_the_start(upstream, settings, problem):
    with pytest.raises(SetupError, match=problem):
        Upstream("cloud", UpstreamConfig(base_url=upstream.origin, **settings))


@pytest.mark.parametrize(("query", "version"), [("", "preview"), ("?api-version=v2", "v2")])
def test_azures_images_and_audio_name_a_version(deploy, upstream, query, version):
    config = config_for(upstream, "azure")
    config["upstreams"]["scripted"]["base_url"] = upstream.origin + query
    for task, rate in {"image": "per_image", "speech": "per_million_characters"}.items():
        config["models"][task] = {"task": task, "routes": [{"upstream": "scripted"}], "price": {rate: "1"}}
    customer = deploy(config).customer()
    customer.openai.images.generate(model="image", prompt="A booth")
    upstream.will(media.spoken())
    customer.openai.audio.speech.create(model="speech", input="Halt", voice="alloy")
    customer.ask()
    assert [seen.path.removeprefix("/openai/v1") for seen in upstream.requests] == [
        f"/images/generations?api-version={version}",
        f"/audio/speech?api-version={version}",
        f"/chat/completions{query}",
    ]


@pytest.mark.parametrize(
    ("settings", "start"),
    [
        ({"location": "global"}, "https://aiplatform.googleapis.com/v1/projects/p/locations/global/"),
        ({"location": "us"}, "https://aiplatform.us.rep.googleapis.com/v1/projects/p/locations/us/"),
        ({"location": "eu"}, "https://aiplatform.eu.rep.googleapis.com/v1/projects/p/locations/eu/"),
        ({"location": "us-east5"}, "https://us-east5-aiplatform.googleapis.com/v1/projects/p/"),
        ({"kind": "bedrock", "region": "eu-west-3"}, "https://bedrock-runtime.eu-west-3.amazonaws.com"),
    ],
)
def test_the_address_follows_the_location(settings, start):
    config = UpstreamConfig(**{"kind": "vertex", "project": "p", "api_key_env": "APP_SECRET", **settings})
    assert Upstream("cloud", config).base_url.startswith(start)


@pytest.fixture
def on_vertex(customer_of):
    models = {"m": "claude-opus-4-6@20260205", "gemini": "gemini-2.5-pro"}
    return customer_of("vertex", models, project="shop", location="eu", api_key_env="APP_SECRET")


def test_claude_on_vertex(on_vertex, upstream):
    upstream.scaffolding = 300
    messages = on_vertex.anthropic.messages
    counted = messages.count_tokens(model="m", messages=PROMPT)
    whole = messages.create(model="m", messages=PROMPT, max_tokens=50, service_tier="standard_only")
    with messages.stream(model="m", messages=PROMPT, max_tokens=50) as stream:
        assert stream.get_final_text() == whole.content[0].text == "Done"
    assert counted.input_tokens == whole.usage.input_tokens
    assert "service_tier" not in upstream.requests[0].body
    models = "/v1/projects/shop/locations/eu/publishers/anthropic/models"
    assert [seen.path for seen in upstream.side_requests[:1] + upstream.requests] == [
        f"{models}/count-tokens:rawPredict",
        f"{models}/claude-opus-4-6@20260205:rawPredict",
        f"{models}/claude-opus-4-6@20260205:streamRawPredict",
    ]


def test_geminis_seals_keep_their_issuer_and_do_not_reach_claude(on_vertex, upstream):
    upstream.will(Reply("", "Hm.", [Call("stock", {})]))
    fields = {"tools": [{"name": "stock", "input_schema": {"type": "object"}}], "max_tokens": 2000}
    content = on_vertex.ask("messages", model="gemini", thinking={"type": "adaptive"}, **fields).json()[
        "content"
    ]
    [seal] = filter(
        None, (seals.unpack(block.get("signature") or block["data"]).seal for block in content[:-1])
    )
    address = f"{upstream.origin}/v1/projects/shop/locations/eu/publishers/google"
    assert seal.issuer == hashlib.sha256(f"scripted {address}".encode()).hexdigest()[:12]
    result = {"type": "tool_result", "tool_use_id": content[-1]["id"], "content": "3"}
    turns = [*PROMPT, {"role": "assistant", "content": content}, {"role": "user", "content": [result]}]
    for model in ("gemini", "m"):
        assert on_vertex.ask("messages", model=model, messages=turns, **fields).status_code == 200
        assert (gemini.SIGNATURE in str(upstream.body)) == (model == "gemini")


def test_a_region_of_vertex_is_charged_its_premium(deploy, upstream):
    route = {"upstream": "scripted", "model": "claude-sonnet-5-5"}
    config = config_for(upstream, "vertex", routes=[route], price=None)
    config["upstreams"]["scripted"] |= {"project": "shop", "location": "eu", "api_key_env": "APP_SECRET"}
    customer = deploy(config).customer()
    upstream.will(Reply(usage=Tokens(1000, 100)))
    assert customer.ask().headers["x-response-cost"] == customer.log()[0]["provider_cost"] == "0.0033"


@pytest.mark.parametrize("stream", [False, True])
def test_claude_on_azure_is_called_as_at_anthropic(deploy, upstream, monkeypatch, stream):
    monkeypatch.setenv("AZURE_KEY", "azure-key")
    config = config_for(upstream, routes=[{"upstream": "scripted", "model": "claude-opus-4-6"}])
    config["upstreams"]["scripted"] = {
        "kind": "azure",
        "base_url": upstream.origin,
        "api_key_env": "AZURE_KEY",
    }
    deploy(config).customer().ask(stream=stream).raise_for_status()
    [seen] = upstream.requests
    assert (seen.raw_path, seen.headers["x-api-key"]) == ("/anthropic/v1/messages", "azure-key")
    assert seen.headers["anthropic-version"] == "2023-06-01"


@pytest.mark.parametrize("model", ["meta/llama-4-maverick-17b-128e-instruct-maas", "xai/grok-4.20-reasoning"])
def test_a_partners_model_on_vertex_is_called_in_the_chat_protocol(deploy, upstream, monkeypatch, model):
    monkeypatch.setenv("VERTEX_KEY", "vertex-key")
    config = config_for(upstream, routes=[{"upstream": "scripted", "model": model}])
    vertex = {"kind": "vertex", "project": "shop", "location": "us-east5", "api_key_env": "VERTEX_KEY"}
    config["upstreams"]["scripted"] = vertex | {"base_url": upstream.origin}
    deploy(config).customer().ask().raise_for_status()
    path = "/v1/projects/shop/locations/us-east5/endpoints/openapi/chat/completions"
    assert (upstream.requests[0].raw_path, upstream.body["model"]) == (path, model)
