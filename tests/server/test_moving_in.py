import hashlib
import json
import tomllib

import openai
import pytest

from support.console import Visitor, operator_of, words
from support.gateway import PROMPT, Customer, Deployment, config_for
from support.upstream import Reply
from support.upstream.script import Tokens

OLD_KEY = "sk-Zq3vT1xLr8mPw0aYb7Kd_g"
HASH = hashlib.sha256(OLD_KEY.encode()).hexdigest()
EXPORT = (
    "\ufefftoken,key_alias,spend,max_budget,budget_duration,expires,models,blocked,team_alias,"
    "team_max_budget,team_spend,team_budget_duration\r\n\r\n"
    f'{HASH},bot,2.5000000000000004,10,30d,2999-01-01 00:00:00.5,"{{chat,gone}}",,shop,100,40,30d\r\n'
    f"{'a' * 64},old,0,,,,{{}},t,shop,100,40,30d\r\n"
)


def test_a_config_and_a_key_move_over_and_the_caller_changes_nothing(deploy, upstream, tmp_path, monkeypatch):
    params = {"model": "openai/inner", "api_base": upstream.url, "api_key": "os.environ/ENGINE_KEY"}
    params |= {"input_cost_per_token": "1e-6", "output_cost_per_token": 2e-6}
    source = {"model_list": [{"model_name": name, "litellm_params": params} for name in ("chat", "other")]}
    (tmp_path / "config.yaml").write_text(json.dumps(source))
    (tmp_path / "keys.csv").write_bytes(EXPORT.encode())
    monkeypatch.setenv("ENGINE_KEY", "engine-secret")
    converted = Deployment(tmp_path, None).run("import", "litellm", f"{tmp_path}/config.yaml")
    deployment = deploy(tomllib.loads(converted))
    assert "Keys added: 1. Teams added: 1." in deployment.run("keys", "import", f"{tmp_path}/keys.csv")
    assert "Keys added: 0. Teams added: 0." in deployment.run("keys", "import", f"{tmp_path}/keys.csv")

    upstream.will(Reply("Hello", usage=Tokens(input=10, output=5)))
    with openai.OpenAI(base_url=deployment.url, api_key=OLD_KEY, max_retries=0) as client:
        answer = client.chat.completions.create(model="chat", messages=PROMPT, max_tokens=50)
        with pytest.raises(openai.PermissionDeniedError):
            client.chat.completions.create(model="other", messages=PROMPT)
    assert answer.choices[0].message.content == "Hello"
    team = Customer(deployment, "shop", OLD_KEY).account()
    assert (team["balance"], team["allowance"], team["period"]) == ("59.99998", "100", "month")
    key = json.loads(deployment.run("keys", "list", "--json"))
    assert (key["name"], key["budget"], key["budget_used"]) == ("bot", "10", "2.50002")
    deployment.run("audit")


def test_one_bad_line_imports_nothing_and_each_is_named(tmp_path):
    rows = [{"token": HASH}, {"token": OLD_KEY}, {"token": "b" * 64, "max_budget": "1,5"}]
    (file := tmp_path / "keys.jsonl").write_text("\n".join(map(json.dumps, rows)))
    offline = Deployment(tmp_path, None)
    printed = offline.run("keys", "import", str(file), "--team", "t", "--credit", "1", status=1)
    assert [line[:13] for line in printed.splitlines()[1:]] == ["line 2: token", "line 3: max_b"]
    assert OLD_KEY not in printed
    assert offline.run("keys", "list", "--json") == offline.run("teams", "list", "--json") == ""


def test_a_model_past_its_sunset_is_refused_unlisted_and_no_fallback(deploy, upstream):
    config = config_for(upstream, fallbacks=["old"])
    config["models"]["old"] = {"routes": [{"upstream": "scripted"}], "sunset_at": "2020-01-01"}
    config["routing"]["retries"] = 0
    customer = deploy(config).customer()
    error = customer.ask(model="old").json()["error"]
    assert (error["code"], "was removed on 2020-01-01" in error["message"]) == ("model_not_found", True)
    assert [model.id for model in customer.openai.models.list()] == ["m"]
    assert "2020-01-01" not in words(Visitor(customer.deployment).get("/"))
    upstream.will(Reply(status=500))
    assert (customer.ask().status_code >= 500, len(upstream.requests)) == (True, 1)


def test_keys_are_imported_by_the_admin_api_and_the_console_too(deploy, upstream):
    deployment = deploy(config_for(upstream))
    operator = operator_of(deployment)
    refused = operator.http.post("/admin/key-imports", json={"export": f"token\n{OLD_KEY}"})
    assert refused.status_code == 400 and "line 2" in refused.text and OLD_KEY not in refused.text
    done = operator.http.post("/admin/key-imports", json={"export": EXPORT}).json()
    assert (done["keys_added"], done["teams_added"], len(done["notes"])) == (1, 1, 3)

    visitor = Visitor(deployment, operator.key)
    many = "\n".join(["token", HASH, *(f"{number:064x}" for number in range(400))])
    page = visitor.submit("/console/key-imports", export=many, team="personal", credit="5")
    assert "Keys added: 400. Teams added: 1. Keys already here: 1." in words(page)
    page = visitor.submit("/console/key-imports", export=f"token\n{OLD_KEY}")
    assert page.status_code == 400 and "line 2" in words(page) and OLD_KEY not in page.text


def test_a_misspelt_limit_is_refused_and_other_columns_are_passed_over(tmp_path):
    file, offline = tmp_path / "keys.csv", Deployment(tmp_path, None)
    arguments = ("keys", "import", str(file), "--team", "t", "--credit", "1")
    file.write_text(f"token,max_budgt\n{HASH},5")
    assert "did you mean 'max_budget'" in offline.run(*arguments, status=1)
    others = ["soft_budget", "model_spend", "budget_reset_at", "rotation_count", "tpm_limit_type"]
    file.write_text(f"token,{','.join(others)}\n{HASH}{',1' * len(others)}")
    assert "Keys added: 1." in offline.run(*arguments)


@pytest.mark.parametrize("form", ["csv", "json"])
def test_limits_may_be_written_as_whole_floats(tmp_path, form):
    deployment, export = Deployment(tmp_path, None), tmp_path / "keys"

    def write(rpm):
        row = {"token": HASH, "team_alias": "shop", "team_max_budget": 1, "tpm_limit": 20000.0}
        row |= {"rpm_limit": rpm, "team_tpm_limit": 50000.0}
        lines = [",".join(row), ",".join(map(str, row.values()))]
        export.write_text(json.dumps(row) if form == "json" else "\n".join(lines))

    write(10.5)
    assert "'10.5' is not a whole number" in deployment.run("keys", "import", str(export), status=1)
    write(10.0)
    deployment.run("keys", "import", str(export))
    key = json.loads(deployment.run("keys", "list", "--json"))
    assert (key["tpm"], key["rpm"], json.loads(deployment.run("teams", "show", "shop", "--json"))["tpm"]) == (
        20000,
        10,
        50000,
    )
