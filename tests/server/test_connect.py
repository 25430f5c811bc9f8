"""`tollway connect`. The real agents read its output in tests/agents/."""

import json
import os
import socket
import subprocess
import sys
import tomllib

import pytest
import tomli_w
from click.testing import CliRunner

from support.gateway import config_for
from tollway.server.cli import main as cli

AGENTS = ["codex", "claude-code", "opencode", "gemini-cli"]
ODD = "a/b 'c' \"d\" $(touch oops) `touch oops` $HOME \\ {env:HOME} {file:x}\n模型"


@pytest.fixture
def nowhere():
    """An address of ours at which nothing listens."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}"


@pytest.fixture
def connect(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TOLLWAY_API_KEY", raising=False)

    def run(*arguments, config=None):
        if config:
            (tmp_path / "tollway.toml").write_text(tomli_w.dumps(config))
        return CliRunner().invoke(cli.main, ["connect", *arguments], catch_exceptions=False)

    return run


def sourced(script, home, **variables):
    dump = '; "$0" -c "import json, os; print(json.dumps(dict(os.environ)))"'
    env = {"HOME": str(home), "PATH": os.defpath, **variables}
    return subprocess.run(
        ["sh", "-c", script.rstrip() + dump, sys.executable], env=env, capture_output=True, text=True
    )


@pytest.fixture
def read(tmp_path):
    """What an agent would take from the settings, with `from-env` in $TOLLWAY_API_KEY."""

    def parse(agent, result):
        assert result.exit_code == 0, result.stderr
        if agent == "codex":
            settings = tomllib.loads(result.stdout)
            provider = settings["model_providers"][settings["model_provider"]]
            key = (
                provider.get("experimental_bearer_token")
                or {"TOLLWAY_API_KEY": "from-env"}[provider["env_key"]]
            )
            return provider["base_url"], key, settings["model"], settings.get("model_context_window"), None
        if agent == "opencode":
            text = result.stdout.replace("{env:TOLLWAY_API_KEY}", "from-env")
            assert "{env:" not in text and "{file:" not in text
            settings = json.loads(text)
            name, _, model = settings["model"].partition("/")
            provider = settings["provider"][name]
            options, limit = provider["options"], provider["models"][model].get("limit", {})
            return options["baseURL"], options["apiKey"], model, limit.get("context"), limit.get("output")
        env = json.loads(sourced(result.stdout, tmp_path, TOLLWAY_API_KEY="from-env").stdout)
        if agent == "claude-code":
            limits = [env.get(f"CLAUDE_CODE_MAX_{kind}_TOKENS") for kind in ("CONTEXT", "OUTPUT")]
            [model] = {value for name, value in env.items() if name.endswith("_MODEL")}
            url = env["ANTHROPIC_BASE_URL"] + "/v1"
            return url, env["ANTHROPIC_AUTH_TOKEN"], model, *(each and int(each) for each in limits)
        settings = json.loads((tmp_path / ".gemini-tollway/.gemini/settings.json").read_text())
        window = settings["model"]["compressionThreshold"] * 2 * 2**20 if "model" in settings else None
        last = settings["modelConfigs"]["customOverrides"][-1]["modelConfig"]
        output = last.get("generateContentConfig", {}).get("maxOutputTokens")
        return (
            env["GOOGLE_GEMINI_BASE_URL"] + "/v1",
            env["GEMINI_API_KEY"],
            env["GEMINI_MODEL"],
            window,
            output,
        )

    return parse


@pytest.mark.parametrize("agent", AGENTS)
def test_a_running_deployment_gives_its_own_limits(agent, connect, read, deploy, upstream):
    upstream.pages["/v1/models"] = {"data": [{"id": "vendor/inner-id", "max_model_len": 65_536}]}
    url = deploy(config_for(upstream, "vllm", max_output_tokens=4000)).url
    outdated = config_for(upstream) | {"server": {"public_url": url}}

    result = connect(agent, config=outdated)

    assert read(agent, result) == (f"{url}/v1", "from-env", "m", 65_536, None if agent == "codex" else 4000)
    assert "TOLLWAY_API_KEY" in result.stderr


@pytest.mark.parametrize("agent", AGENTS)
def test_the_config_stands_in_for_a_stopped_deployment(agent, connect, read, upstream, nowhere):
    result = connect(agent, "--url", f"{nowhere}/v1/", config=config_for(upstream, max_output_tokens=4000))

    assert read(agent, result) == (
        f"{nowhere}/v1",
        "from-env",
        "m",
        200_000,
        None if agent == "codex" else 4000,
    )
    assert "Nothing answers" in result.stderr


@pytest.mark.parametrize("agent", AGENTS)
def test_odd_names_and_keys_stay_text(agent, connect, read, upstream, nowhere, tmp_path):
    config = config_for(upstream)
    config["models"][ODD] = config["models"]["m"]

    result = connect(agent, "--url", nowhere, "--model", ODD, "--key", ODD, config=config)

    assert read(agent, result)[1:3] == (ODD, ODD)
    assert not (tmp_path / "oops").exists()
    assert "oops" not in result.stderr


@pytest.mark.parametrize("agent", AGENTS)
def test_an_unknown_window_is_left_out_and_said(agent, connect, read, deploy, upstream):
    result = connect(agent, "--url", deploy(config_for(upstream, context_window=None)).url)

    assert read(agent, result)[2:] == ("m", None, None)
    assert "window of 'm' is unknown" in result.stderr


@pytest.mark.parametrize(
    ("window", "limit", "reserved"), [(200_000, None, 32_000), (32_768, None, 8192), (32_768, 32_768, 16_384)]
)
def test_the_output_limit_leaves_room_for_a_prompt(window, limit, reserved, connect, read, upstream, nowhere):
    config = config_for(upstream, context_window=window, max_output_tokens=limit)

    assert read("opencode", connect("opencode", "--url", nowhere, config=config))[3:] == (window, reserved)


@pytest.mark.parametrize("running", [True, False])
def test_an_alias_has_its_models_window(running, connect, read, deploy, upstream, nowhere):
    config = config_for(upstream, aliases=["short"])
    url = deploy(config).url if running else nowhere

    assert read("codex", connect("codex", "--url", url, "--model", "short", config=config))[2:4] == (
        "short",
        200_000,
    )


def test_opencode_learns_that_a_model_sees(connect, deploy, upstream):
    result = connect("opencode", "--url", deploy(config_for(upstream, supports=["vision"])).url)

    assert "image" in json.loads(result.stdout)["provider"]["tollway"]["models"]["m"]["modalities"]["input"]


@pytest.mark.parametrize("agent", ["claude-code", "gemini-cli"])
def test_a_shell_without_the_key_is_told(agent, connect, gateway, tmp_path):
    shell = sourced(connect(agent, "--url", gateway.url).stdout, tmp_path)

    assert (shell.stdout, "TOLLWAY_API_KEY" in shell.stderr) == ("", True)


def test_a_key_for_anthropic_is_not_sent_to_the_gateway(connect, gateway, tmp_path):
    script = connect("claude-code", "--url", gateway.url, "--key", gateway.key).stdout

    assert "ANTHROPIC_API_KEY" not in json.loads(sourced(script, tmp_path, ANTHROPIC_API_KEY="theirs").stdout)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--url", "{gateway}", "--model", "mm"], "did you mean 'm'?"),
        (["--url", "{gateway}/elsewhere"], "answered 404"),
        (["--url", "{other}"], "does not answer as Tollway does"),
        (["--url", "{nowhere}"], "run `tollway serve`"),
        (["--url", "{gateway}", "--key", "sk-wrong"], "refuses the key"),
        (["--url", "example"], "should be an address"),
    ],
)
def test_a_mistake_is_named_and_prints_no_settings(arguments, complaint, connect, gateway, upstream, nowhere):
    upstream.pages["/api/catalog"] = {"data": [1]}
    places = {"gateway": gateway.url, "other": upstream.origin, "nowhere": nowhere}

    result = connect("codex", *(argument.format(**places) for argument in arguments))

    assert (result.exit_code, result.stdout) == (1, "")
    assert complaint in result.stderr


@pytest.mark.parametrize("by", ["option", "variable"])
def test_a_key_finds_its_own_models_though_none_is_published(
    by, connect, read, deploy, upstream, monkeypatch
):
    config = config_for(upstream, published=False)
    config["models"]["mine"] = config["models"]["m"] | {"context_window": 50_000, "aliases": ["short"]}
    deployment = deploy(config)
    assert "give --key" in connect("codex", "--url", deployment.url).stderr
    key = deployment.run("keys", "create", "--team", deployment.customer().team, "--models", "mine").split()[
        0
    ]
    if by == "variable":
        monkeypatch.setenv("TOLLWAY_API_KEY", key)
    arguments = ["codex", "--url", deployment.url, *(["--key", key] if by == "option" else [])]

    assert read("codex", connect(*arguments))[1:4] == (key if by == "option" else "from-env", "mine", 50_000)
    assert read("codex", connect(*arguments, "--model", "short"))[2:4] == ("short", 50_000)
    assert "no chat model 'm'" in connect(*arguments, "--model", "m").stderr
