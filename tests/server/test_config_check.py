import pytest
from click.testing import CliRunner

from tollway.server.cli.main import main

BROKEN = """
[server]
drain_second = 5

[upstreams.gpu]
kind = "vlm"
base_url = "http://127.0.0.1:9"
api_key_env = "NO_SUCH_VARIABLE"
ca_file = "/no/such/ca.pem"

[upstreams.typo]
base_url = "not an address"

[upstreams.aws]
kind = "bedrock"

[upstreams.openai]
kind = "openai"

[models.a]
routes = [{ upstream = "gpuu" }, { upstream = "aws" }]
fallbacks = ["b", "c", "gone"]
context_window = "large"
price = { input = "1" }

[models.b]
routes = []

[models.c]
routes = [{ upstream = "openai", model = "unheard-of", family = "unknown" }]
tokenizer = "/no/such/folder"

[models.d]
routes = [{ upstream = "openai", model = "unheard-of" }]
price = { input = "x", output = "1" }
"""


@pytest.fixture
def check(tmp_path):
    def run(text):
        (file := tmp_path / "t.toml").write_text(text)
        result = CliRunner().invoke(main, ["config", "check", "--config", str(file)], catch_exceptions=False)
        return result.exit_code, result.output.replace(f"{file}: ", "").splitlines()

    return run


def test_every_problem_is_reported_once_and_none_that_only_follows_from_another(check):
    status, lines = check(BROKEN)
    assert (status, lines[-1]) == (1, "Error: 15 problems")
    assert sorted(line.partition(": ")[0] for line in lines[:-1]) == [
        "models.a",
        "models.a.context_window",
        "models.a.fallbacks",
        "models.a.routes",
        "models.b.routes",
        "models.c",
        "models.c.routes",
        "models.c.tokenizer",
        "models.d.price.input",
        "server.drain_second",
        "upstreams.aws",
        "upstreams.gpu.api_key_env",
        "upstreams.gpu.ca_file",
        "upstreams.gpu.kind",
        "upstreams.typo.base_url",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# to do",
        "models = 3",
        "x = 1",
        "models.m = 3",
        "[models.m]",
        "server = []",
        "[models.glm-5.2]",
        "[upstreams.u]",
    ],
)
def test_a_file_of_the_wrong_shape_is_a_problem_and_no_crash(check, text):
    status, lines = check(text)
    assert status == 1
    assert "problem" in lines[-1]


def test_a_good_file_lists_its_models_and_contacts_nothing(check, upstream):
    status, lines = check(
        f'[upstreams.gpu]\nkind = "vllm"\nbase_url = "{upstream.url}"\n[upstreams.openai]\nkind = "openai"\n'
        '[models.own]\nroutes = [{ upstream = "gpu" }]\nprice = { input = "1.50", output = "2" }\n'
        '[models.gpt-4]\nroutes = [{ upstream = "openai" }]\nmarkup = "0.5"\n'
    )
    assert (status, upstream.requests) == (0, [])
    assert [" ".join(line.split()) for line in lines[1:3]] == [
        "own chat gpu: own - config input 1.5, output 2",
        "gpt-4 chat openai: gpt-4 - price list input 45, output 90",
    ]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('[guardrails]\nkind = "patterns"', "write [guardrails.NAME] above its keys"),
        ('[guardrails.g]\nkind = "patterns"\npresets = ["jwt"]\nteams = ["*"]', 'teams: "*" is no team'),
        ('[mcp_servers.s]\nurl = "http://a"\nteams = ["*"]', 'teams: "*" is no team'),
        ('[export]\ncontent = "*"', "export.content: should be a list, in square brackets"),
        ("[export]\ncontent =\xa0[]", "line 2 has a no-break space"),
        ("[tools]\nweb_search = true", "tools.web_search: should be a table"),
        ('[langfuse]\nurl = "http://a"', "langfuse: unknown key; it belongs in [export]"),
        ("[models.m]\ntemperature = 1", "it belongs in [models.NAME.defaults]"),
        ('[models.m]\ndefaults = {thinking = {type = "enabled"}}', "thinking: should be true, false, or a"),
        ("[models.m]\nroutes = [{defaults = {top_kk = 1}}]", "top_kk: unknown key; did you mean 'top_k'"),
    ],
)
def test_a_usual_slip_is_explained_in_the_files_own_terms(check, text, problem):
    status, lines = check(text)
    assert status == 1 and any(problem in line for line in lines), lines
