import json
import re
import tomllib

import pytest
import yaml
from click.testing import CliRunner

from tollway.server.cli.main import main

CONFIG = """
include: [more.yaml]
credential_list:
  - credential_name: west
    credential_values: {api_key: os.environ/WEST_KEY, api_base: os.environ/WEST_BASE}
model_list:
  - model_name: gpt-4.1
    litellm_params: {model: azure/blue, litellm_credential_name: west, rpm: 900}
    model_info: {base_model: azure/gpt-4}
  - model_name: gpt-4.1
    litellm_params: {model: gpt-4, rpm: 300, drop_params: true}
  - model_name: gpt-4.1
    litellm_params: {model: openai/gpt-4}
  - model_name: own
    litellm_params:
      model: hosted_vllm/lab/own
      api_base: http://gpu:8000/v1
      input_cost_per_token: 1e-7
      output_cost_per_token: 0.0000029
      input_cost_per_token_above_200k_tokens: 1.1000000000000002e-06
  - model_name: vectors
    litellm_params: {model: text-embedding-3-small}
  - model_name: "anthropic/*"
    litellm_params: {model: "anthropic/*"}
  - model_name: strange
    litellm_params: {model: sagemaker/x}
router_settings:
  model_group_alias: {best: gpt-4.1}
  fallbacks: [{own: [best, strange, vectors]}, {gpt-4.1: [claude]}]
  context_window_fallbacks: [{own: [claude]}]
  content_policy_fallbacks: [{own: [claude]}]
  num_retries: 1
"""
MORE = """
model_list:
  - model_name: claude
    litellm_params:
      model: bedrock/converse/us.anthropic.claude-sonnet-4-5-20250929-v1:0
      aws_region_name: us-east-1
      api_key: os.environ/BEDROCK_KEY
"""


@pytest.fixture
def convert(tmp_path):
    """Gives the config and the notes, once `config check` has passed the config."""

    def run(source, *options, status=0):
        (tmp_path / "more.yaml").write_text(MORE)
        text = source if isinstance(source, str) else yaml.safe_dump(source)
        (file := tmp_path / "config.yaml").write_text(text, encoding="utf-8")
        environment = {"WEST_BASE": "https://west.openai.azure.com/", "OPENAI_BASE_URL": None}
        result = CliRunner().invoke(
            main, ["import", "litellm", str(file), *options], env=environment, catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        if status:
            return None, result.output
        (tmp_path / "t.toml").write_bytes(result.stdout_bytes)
        keys = dict.fromkeys(re.findall(r'_env = "(\w+)"', result.stdout), "k")
        checked = CliRunner().invoke(main, ["config", "check", "--config", f"{tmp_path}/t.toml"], env=keys)
        assert checked.exit_code == 0, checked.output
        return tomllib.loads(result.stdout), result.output

    return run


def group(*all_params):
    served = {"model": "hosted_vllm/x", "api_base": "http://gpu/v1"}
    return {"model_list": [{"model_name": "m", "litellm_params": served | each} for each in all_params]}


@pytest.mark.parametrize("text", [CONFIG, "\ufeff" + CONFIG.replace("\n", "\r\n")], ids=["plain", "windows"])
def test_groups_prices_fallbacks_and_clouds_are_carried_over(convert, text):
    config, _ = convert(text, "--model", "anthropic/claude-haiku-4-5")
    models = config["models"]
    assert [
        (each["upstream"], each["model"], each.get("weight")) for each in models["gpt-4.1"]["routes"]
    ] == [
        ("azure", "blue", 3),
        ("openai", "gpt-4", 1),
        ("openai", "gpt-4", None),
    ]
    assert models["gpt-4.1"]["price"] == {"input": "30", "output": "60"}
    assert models["gpt-4.1"]["aliases"] == ["best"]
    assert models["own"] == {
        "routes": [{"upstream": "vllm", "model": "lab/own"}],
        "price": {"input": "0.1", "output": "2.9", "above": [{"tokens": 200_000, "input": "1.1"}]},
        "fallbacks": ["gpt-4.1", "claude"],
    }
    assert models["vectors"]["task"] == "embedding"
    assert models["anthropic/claude-haiku-4-5"]["routes"][0]["model"] == "claude-haiku-4-5"
    assert models["claude"]["routes"][0]["model"] == "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
    assert config["upstreams"]["azure"] == {
        "kind": "azure",
        "base_url": "https://west.openai.azure.com",
        "api_key_env": "WEST_KEY",
    }
    assert config["upstreams"]["bedrock"]["region"] == "us-east-1"
    assert config["routing"] == {"retries": 1}


def test_a_model_whose_task_its_kind_lacks_does_not_stop_the_rest(convert):
    params = {"model": "gemini/imagen-4.0-generate-001", "api_key": "k", "output_cost_per_image": 0.04}
    odd = {"model_name": "odd", "litellm_params": params, "model_info": {"mode": "image_generation"}}
    usual = {"model_name": "usual", "litellm_params": {"model": "gpt-4"}}
    config, notes = convert(yaml.safe_dump({"model_list": [odd, usual]}))
    assert list(config["models"]) == ["usual"]
    assert "(odd): left out, since kind gemini cannot serve" in notes


def test_all_that_is_left_out_is_named(convert):
    _, notes = convert(CONFIG)
    for named in (
        "(gpt-4.1).litellm_params.drop_params: not carried over",
        "(anthropic/*): a wildcard",
        "(strange): left out, since Tollway has no provider 'sagemaker'",
        "fallbacks of own: strange is left out",
        "fallbacks of own: vectors is left out",
        "router_settings.context_window_fallbacks",
        "router_settings.content_policy_fallbacks",
        "rpm and tpm set a route's weight at most",
    ):
        assert named in notes


@pytest.mark.parametrize(
    ("params", "weights"),
    [
        ([{}, {}], [1, 1]),
        ([{"weight": 0.7, "rpm": 1}, {"weight": 0.3, "rpm": 9}], [7, 3]),
        ([{"tpm": 2000}, {"tpm": 4000}], [1, 2]),
        ([{"order": 2}, {"order": 1}, {"order": 1}], [1, 1, None]),
    ],
)
def test_weights(convert, params, weights):
    config, _ = convert(group(*params))
    assert [route.get("weight") for route in config["models"]["m"]["routes"]] == weights


def test_no_secret_is_printed(convert):
    source = group(
        {"api_key": "hush-1"},
        {"api_key": "hush-2", "api_base": "https://me:hush-3@gpu/v1?key=hush-4"},
        {"api_base": "https://gpu/sk-hush-5/v1", "extra_headers": {"X-Auth": "hush-6", "X-Title": "Shop"}},
        {"api_base": "https://me:hush/7@gpu/v1"},
        {"model": "bedrock/x", "aws_secret_access_key": "hush-8"},
        {"model": "vertex_ai/x", "vertex_project": "p", "vertex_credentials": '{"private_key": "hush-9"}'},
    )
    source |= {"general_settings": {"master_key": "hush-10"}, "environment_variables": {"KEY": "hush-11"}}
    config, printed = convert(source)
    assert "hush" not in printed
    upstreams = list(config["upstreams"].values())
    variables = [each.get("api_key_env") for each in upstreams]
    assert variables == ["HOSTED_VLLM_SECRET_1", "HOSTED_VLLM_SECRET_2", None]
    assert upstreams[2]["headers"] == {"X-Title": "Shop"}


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("model_list:\n  - api_key: hush: x", "not valid YAML at line 2"),
        ("model_list:\n\t- hush", "indent with spaces"),
        ("a:\n  b: 1\n  c:\xa0hush\n  d: 2", "line 3 has a no-break space"),
        ("- hush", "not a LiteLLM config"),
        ("model_list: hush", "model_list: should be a list"),
        ("include: [gone.yaml]", "gone.yaml: No such file"),
        ("include: [config.yaml]", "no model of its model_list"),
        (group({"api_base": "os.environ/NOT_SET"}), "os.environ/NOT_SET, which is not set"),
        (group({"input_cost_per_token": "hush"}), "input_cost_per_token should be a number"),
        (group({"model": "anthropic/unheard-of"}), "a hosted model is never free"),
    ],
)
def test_a_file_that_cannot_be_used_says_why(convert, source, cause):
    _, printed = convert(source, status=1)
    assert cause in printed
    assert "hush" not in printed


def test_the_headers_that_name_an_end_user_are_carried_over(convert):
    roles = {"X-Customer": "customer", "X-Staff": "internal_user"}
    mappings = [{"header_name": name, "litellm_user_role": role} for name, role in roles.items()]
    general = {"user_header_name": "X-OpenWebUI-User-Id", "user_header_mappings": mappings}
    config, printed = convert(yaml.safe_load(MORE) | {"general_settings": general})
    assert "only a customer's header" in printed
    assert config["server"] == {"user_headers": ["X-Customer", "X-OpenWebUI-User-Id"]}


def alone(info=None, **params):
    return {"model_list": [{"model_name": "m", "litellm_params": params, "model_info": info}]}


@pytest.mark.parametrize(
    ("more", "name"),
    [
        ({"guardrails": [{"guardrail_name": "cards", "litellm_params": {"api_key": "hush"}}]}, "guardrails"),
        (group({"guardrails": ["cards"]}), "guardrails"),
        (group({"guardrailConfig": {"guardrailIdentifier": "x"}}), "guardrailconfig"),
        (group({"max_budget": 0}), "max_budget"),
        (group({"input_cost_per_second": 0.01}), "input_cost_per_second"),
        (group({"rpm": 5}) | {"router_settings": {"enable_pre_call_checks": True}}, "rpm"),
        ({"litellm_settings": {"callbacks": ["langfuse", "hide_secrets"]}}, "callbacks"),
        ({"litellm_settings": {"max_budget": 100, "budget_duration": "30d"}}, "max_budget"),
        (
            {"litellm_settings": {"default_key_generate_params": {"models": ["m"]}}},
            "default_key_generate_params",
        ),
        (
            {"router_settings": {"provider_budget_config": {"openai": {"budget_limit": 1}}}},
            "provider_budget_config",
        ),
        (alone({"discoverable": False}, model="gpt-4"), "discoverable"),
        (alone({"access_windows": [{"team_ids": ["t"]}]}, model="gpt-4"), "access_windows"),
        (group({"store": False}), "store"),
        ({"litellm_settings": {"validate_end_user_id_in_db": True}}, "validate_end_user_id_in_db"),
        ({"litellm_settings": {"a_setting_of_next_year": 1}}, "a_setting_of_next_year"),
        ({"router_settings": {"default_litellm_params": {"timeout": 5, "guardrails": ["a"]}}}, "guardrails"),
        ({"general_settings": {"disable_custom_api_keys": True}}, "disable_custom_api_keys"),
        ({"general_settings": {"allowed_ips": ["10.0.0.1"]}}, "allowed_ips"),
        ({"general_settings": {"custom_auth": "hush.check"}}, "custom_auth"),
    ],
)
def test_a_lost_protection_comes_first_and_stops_the_import_until_it_is_accepted(convert, more, name):
    source = group({"api_key": "hush"}) | more
    _, printed = convert(source, "--accept-loss", "another", status=1)
    assert printed.startswith(f"LOST ({name})") and printed.endswith(f"--accept-loss {name}\n")
    assert "[models" not in printed
    _, printed = convert(source, "--accept-loss", f"another,{name}")
    assert f"# To review:\n# - LOST ({name})" in printed and "hush" not in printed


def test_what_only_looks_like_a_protection_stops_nothing(convert):
    general = {"enforce_user_param": False, "database_connection_pool_limit": 5}
    general |= {"maximum_spend_logs_retention_period": "7d", "disable_requester_ip_address_logging": True}
    source = group({"max_tokens": 100, "max_retries": 1, "rpm": 5, "max_parallel_requests": 3})
    source |= {"guardrails": [], "general_settings": general, "litellm_settings": {"callbacks": ["otel"]}}
    config, _ = convert(source)
    assert config["log"] == {"retention_days": 7, "client_addresses": False}
    assert config["upstreams"]["vllm"]["max_concurrency"] == 3
    assert "defaults" not in config["models"]["m"]


def test_a_price_of_ones_own_inherits_the_listed_cache_rates(convert):
    costs = {"input_cost_per_token": 2.7e-6, "output_cost_per_token": 1e-5}
    config, _ = convert(alone(model="anthropic/claude-sonnet-4-5", **costs))
    price = config["models"]["m"]["price"]
    assert (price["input"], price["cached_input"], price["cache_write"]) == ("2.7", "0.3", "3.75")


@pytest.mark.parametrize(
    ("source", "rates"),
    [
        (alone(model="openrouter/lab/unheard-of:free"), ("0", "0")),
        (alone(model="openai/unheard-of", api_base="https://api.groq.com/openai/v1"), ("0", "0")),
        (alone(model="openai/gpt-4", api_base="https://relay.example/v1"), ("30", "60")),
        (
            alone({"base_model": "openai/gpt-4"}, model="hosted_vllm/x", api_base="http://gpu/v1"),
            ("30", "60"),
        ),
    ],
)
def test_a_model_that_its_provider_does_not_list_costs_what_it_did(convert, source, rates):
    price = convert(source)[0]["models"]["m"]["price"]
    assert (price["input"], price["output"]) == rates


def test_litellms_own_list_prices_what_ours_lacks(convert, tmp_path):
    entry = {"litellm_provider": "mistral", "input_cost_per_token": 4e-7, "output_cost_per_token": 2e-6}
    (file := tmp_path / "prices.json").write_text(json.dumps({"mistral/unheard-of": entry}))
    config, _ = convert(alone(model="mistral/unheard-of"), "--prices", str(file))
    assert config["models"]["m"]["price"] == {"input": "0.4", "output": "2"}


def test_a_name_from_the_environment_an_unasked_key_and_a_host_that_ends_in_a_number(convert):
    source = alone({"access_groups": ["cheap"]}, model="openai/llama", api_base="http://llama3.1:8000/v1")
    source["model_list"][0]["model_name"] = "os.environ/NAME"
    source |= {"environment_variables": {"NAME": "llama"}}
    config, _ = convert(source | {"router_settings": {"model_group_alias": {"l": "os.environ/NAME"}}})
    assert (config["models"]["llama"]["aliases"], config["models"]["llama"]["access_groups"]) == (
        ["l"],
        ["cheap"],
    )
    [upstream] = config["upstreams"].values()
    assert (upstream["base_url"], upstream["api_key_env"]) == ("http://llama3.1:8000/v1", "OPENAI_API_KEY")


def test_a_deployments_request_fields_become_defaults(convert):
    extra = {"top_k": 20, "provider": {"zdr": True}, "max_tokens": 5, "api_key": "hush"}
    thinking = {"type": "enabled", "budget_tokens": 2048}
    config, printed = convert(group({"thinking": thinking, "extra_body": extra, "stream_timeout": 20}))
    model = config["models"]["m"]
    assert model["defaults"] == {"top_k": 20, "thinking": 2048, "extra_body": {"provider": {"zdr": True}}}
    assert model["routes"][0]["stream_timeout"] == 20
    assert "extra_body.max_tokens" in printed and "extra_body.api_key" in printed and "hush" not in printed

    config, _ = convert(group({"reasoning_effort": "high"}, {"reasoning_effort": "disable", "stop": "END"}))
    assert [route["defaults"] for route in config["models"]["m"]["routes"]] == [
        {"reasoning_effort": "high"},
        {"reasoning_effort": "none", "stop": ["END"]},
    ]


def guardrail(name, kind, mode="pre_call", **params):
    return {"guardrail_name": name, "litellm_params": {"guardrail": kind, "mode": mode, **params}}


def test_presidio_and_generic_guardrails_are_carried_over(convert):
    presidio = {
        "presidio_analyzer_api_base": "presidio:3000",
        "pii_entities_config": {"PERSON": "MASK", "EMAIL_ADDRESS": "MASK", "CREDIT_CARD": "BLOCK"},
        "presidio_score_thresholds": {"ALL": 0.7, "PERSON": 0.5},
        "presidio_filter_scope": "input",
        "output_parse_pii": True,
    }
    vendor = {"api_base": "https://vendor.example", "api_key": "hush", "unreachable_fallback": "fail_open"}
    vendor["additional_provider_specific_params"] = {"threshold": 0.8}
    guardrails = [
        guardrail("pii", "presidio", default_on=True, **presidio),
        guardrail("my vendor", "generic_guardrail_api", ["during_call", "post_call"], **vendor),
        guardrail("on-request", "generic_guardrail_api", api_base="http://a", api_key="os.environ/A_KEY"),
    ]
    config, printed = convert(group({"guardrails": ["my vendor"]}) | {"guardrails": guardrails})
    shared = {"kind": "presidio", "url": "http://presidio:3000", "check": ["input"], "language": "en"}
    assert config["guardrails"] == {
        name: table | {"unreadable": "allow"}
        for name, table in {
            "pii-mask": shared
            | {"action": "mask", "score_threshold": 0.5, "entities": ["EMAIL_ADDRESS", "PERSON"]},
            "pii-block": shared | {"action": "block", "score_threshold": 0.7, "entities": ["CREDIT_CARD"]},
            "my-vendor": {"kind": "http", "url": "https://vendor.example", "check": ["input", "output"]}
            | {
                "api_key_env": "GUARDRAIL_SECRET_2",
                "params": {"threshold": 0.8},
                "on_error": "allow",
                "models": ["m"],
            },
            "on-request": {"kind": "http", "url": "http://a", "check": ["input"], "api_key_env": "A_KEY"},
        }.items()
    }
    assert (
        "(on-request): it now binds everyone" in printed and "hush" not in printed and "LOST" not in printed
    )


@pytest.mark.parametrize(
    "entry",
    [
        guardrail("g", "lakera_v2"),
        guardrail("g", "generic_guardrail_api"),
        guardrail("g", "generic_guardrail_api", "logging_only", api_base="http://a"),
        guardrail("g", "generic_guardrail_api", api_base="http://user:hush@a"),
        guardrail("g", "generic_guardrail_api", api_base="http://a", headers={"authorization": "hush"}),
        guardrail("g", "presidio", presidio_analyzer_api_base="a", presidio_ad_hoc_recognizers="own.json"),
    ],
)
def test_a_guardrail_that_would_be_weaker_is_a_loss(convert, entry):
    _, printed = convert(group({}) | {"guardrails": [entry]}, status=1)
    assert printed.startswith("LOST") and "hush" not in printed
