"""`tollway keys import`: no key arrives looser than it was."""

import csv
import hashlib
import io
import json
import re
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest
import tomli_w

from support import stores
from support.console import Visitor, operator_of, words
from support.gateway import Customer, Deployment, config_for
from support.installs import uv

MANUAL = Path(__file__).parents[2] / "docs" / "litellm.md"
MIGRATIONS = "litellm-proxy-extras==0.4.126.post2"
GROUPS = {"a": ["cheap"], "b": ["cheap"], "c": []}


def token(name):
    return hashlib.sha256(f"sk-{name}".encode()).hexdigest()


class Site:
    def __init__(self, folder):
        self._folder, self.run = folder, Deployment(folder, None).run
        models = {name: {"routes": [{"upstream": "u"}], "access_groups": GROUPS[name]} for name in GROUPS}
        config = {"upstreams": {"u": {"base_url": "http://gpu/v1"}}, "models": models}
        (folder / "models.toml").write_text(tomli_w.dumps(config))

    def load(self, export, *options, status=0):
        if not isinstance(export, str):
            rows = ({"token": token(each.get("key_alias", "k")), "key_alias": "k"} | each for each in export)
            export = "\n".join(map(json.dumps, rows))
        (file := self._folder / "export").write_bytes(export.encode())
        options = ("--team", "personal", "--credit", "5", "--config", f"{self._folder}/models.toml", *options)
        return self.run("keys", "import", str(file), *options, status=status, with_errors=True)

    def listed(self, what):
        rows = map(json.loads, self.run(what, "list", "--json").splitlines())
        return {each.get("name") or each["team"]: each for each in rows}


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def window(amount, duration):
    return {"max_budget": amount, "budget_duration": duration}


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (window(1, "1h"), {"budget": "1", "period": "day"}),
        (window(90, "90d"), {"budget": "30", "period": "month"}),
        (window(10, "14d") | {"spend": 7}, {"budget": "5", "period": "week", "budget_used": "2"}),
        (window(10, "fortnightly"), {"budget": "10", "period": None}),
        ({"budget_limits": [window(10, "1d"), window(62, "30d")]}, {"budget": "2", "period": "day"}),
        (window(100, "30d") | {"budget_limits": [window(500, "1d")]}, {"budget": "100", "period": "month"}),
        ({"rpm_limit": 50, "budget": {"rpm_limit": 7, "tpm_limit": 900}}, {"rpm": 7, "tpm": 900}),
        ({"rpm_limit": 0}, {"state": "expired"}),
        ({"max_budget": 0}, {"budget": "0"}),
        ({"user_max_budget": 3, "user_spend": 1, "user_rpm_limit": 4}, {"budget_used": "1", "rpm": 4}),
        ({"user_models": ["a", "c"], "models": ["cheap"]}, {"models": ["a"]}),
        ({"user_models": ["no-default-models"], "team_alias": "t"}, {"models": None}),
        ({"access_group_ids": ["g"], "access_groups": {"g": ["c"], "other": ["a"]}}, {"models": ["c"]}),
        ({"allowed_routes": ["llm_api_routes"], "metadata": {"guardrails": []}}, {"state": "active"}),
        ({"team_alias": "ML/Platform"}, {"team": "ML-Platform"}),
        ({"key_alias": "my\u00a0bot\u200b"}, {"name": "my bot"}),
    ],
)
def test_an_odd_row_is_imported_and_no_looser(site, row, expected):
    site.load([row])
    [key] = site.listed("keys").values()
    assert {name: key.get(name) for name in expected} == expected
    site.run("audit")


def test_a_long_budget_that_is_spent_renews_no_sooner_than_it_would_have(site):
    reset = datetime.fromtimestamp(datetime.now(UTC).timestamp() + 80 * 86_400, UTC).replace(microsecond=0)
    site.load([window(90, "90d") | {"spend": 90, "budget_reset_at": reset.isoformat()}])
    key = site.listed("keys")["k"]
    assert (key["budget_used"], datetime.fromisoformat(key["renews_at"])) == ("30", reset)


@pytest.mark.parametrize(
    "row",
    [
        {"models": [], "access_group_ids": ["g"]},
        {"team_alias": "t", "team_access_group_ids": ["g"]},
        {"user_models": ["no-default-models"]},
        {"user_models": ["a"], "models": ["b"]},
        {"allowed_routes": ["info_routes"]},
        {"project": {"blocked": True}},
        {"user": {"metadata": {"scim_active": False}}},
        {"key_type": "read_only"},
    ],
)
def test_a_key_that_may_call_nothing_is_left_out(site, row):
    assert "line 1: left out" in site.load([row])
    assert site.listed("keys") == {}


@pytest.mark.parametrize(
    ("row", "name"),
    [
        ({"tpd_limit": 1000}, "tpd_limit"),
        ({"team_alias": "t", "team_max_parallel_requests": 2}, "max_parallel_requests"),
        ({"budget": {"model_max_budget": {"a": {"budget_limit": 1}}}}, "model_max_budget"),
        ({"metadata": {"guardrails": ["pii"]}}, "guardrails"),
        ({"metadata": {"turn_off_message_logging": True}}, "turn_off_message_logging"),
        ({"metadata": {"logging": [{"callback_vars": {"turn_off_message_logging": True}}]}}, "logging"),
        ({"metadata": {"litellm_disabled_callbacks": ["langfuse"]}}, "litellm_disabled_callbacks"),
        ({"team": {"metadata": {"callback_settings": {"success_callback": []}}}}, "callback_settings"),
        ({"metadata": {"disable_fallbacks": True, "department": "Sales"}}, "disable_fallbacks"),
        ({"aliases": {"a": "c"}}, "aliases"),
        ({"hours_of_use": "9-17"}, "hours_of_use"),
        ({"metadata": {"model_rpm_limit": {"a": 1}}}, "model_rpm_limit"),
        ({"allowed_routes": ["/v1/embeddings"]}, "allowed_routes"),
        ({"policies": ["hipaa"]}, "policies"),
        ({"max_things_of_next_year": 1}, "max_things_of_next_year"),
        ({"budget_id": "not-exported"}, "budget"),
        ({"team_id": "not-exported"}, "team"),
        ({"max_budget": 100, "budget_limits": [window(1, "1d")]}, "budget_limits"),
        ({"user_id": "u", "user_rpm_limit": 5}, "user_rpm_limit"),
        ({"organization": {"organization_id": "o", "max_budget": 5}}, "organization_max_budget"),
    ],
)
def test_a_loss_comes_first_and_stops_the_import_until_it_is_accepted(site, row, name):
    rows = [{"key_alias": "noted", "aliases": {"x": "a"}}, row, row | {"key_alias": "second"}]
    printed = site.load(rows, "--accept-loss", "another", status=1)
    assert printed.splitlines()[1].startswith(f"LOST ({name}) lines 2, 3:")
    assert printed.endswith(f"--accept-loss {name}\n")
    assert site.listed("keys") == site.listed("teams") == {}
    assert site.load(rows, "--accept-loss", name).startswith(f"LOST ({name})")
    assert "Keys already here: 3." in site.load(rows)


@pytest.mark.parametrize("state", [{"team_blocked": True}, {"team_spend": 10}, {"team_rpm_limit": 0}])
def test_a_stopped_teams_key_does_not_get_a_namesakes_credit(site, state):
    site.run("teams", "create", "shop", "--credit", "1000")
    row = {"team_id": "1", "team_alias": "shop", "team_max_budget": 10}
    assert "left out, since its team" in site.load([row | state], "--accept-loss", "existing_team")
    assert "--accept-loss existing_team" in site.load([row], status=1)
    assert site.listed("keys") == {}


def test_teams_that_share_a_name_stay_apart_and_a_later_import_finds_them(site):
    rows = [
        {"key_alias": "own"},
        {"key_alias": "rich", "team_id": "1", "team_alias": "personal", "team_max_budget": 100},
        {"key_alias": "barred", "team_id": "2", "team_alias": "personal", "team_blocked": True},
        {"key_alias": "staff", "team_id": "3", "team_alias": "operators"},
    ]
    site.load(rows)
    site.load([rows[1] | {"key_alias": "new"}, rows[1]])
    keys, teams = site.listed("keys"), site.listed("teams")
    assert [teams[keys[name]["team"]]["balance"] for name in ("own", "rich", "new")] == ["5", "100", "100"]
    assert (keys["barred"]["state"], len(teams), "operators" in teams) == ("suspended", 4, False)


def test_an_owner_with_a_looser_budget_here_is_a_loss(site):
    site.load([{"user_email": "a@example.com", "user_max_budget": 100}])
    row = {"key_alias": "second", "user_email": "a@example.com", "user_max_budget": 1}
    assert "--accept-loss existing_user" in site.load([row], status=1)


@pytest.mark.parametrize(("delimiter", "amount"), [(",", "12.5"), (";", "12,5"), ("\t", "12.5")])
def test_a_spreadsheets_file_reads_like_a_clean_one(site, delimiter, amount):
    rows = [
        ["Our keys"],
        [],
        ["Token", "Key Alias", "Max Budget", "models"],
        [token(1), "k", amount, "{a,c}"],
    ]
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
    site.load("\ufeff" + text.getvalue())
    key = site.listed("keys")["k"]
    assert (key["budget"], key["models"]) == ("12.5", ["a", "c"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"token;max_budget\n{token(1)};1,500", "max_budget should be dollars"),
        (f"token,max_budget,max_budget\n{token(1)},1,", "two columns are called 'max_budget'"),
        (f'token,key\n{token(1)},"{{""max_budget"": 1"', "key is not a JSON object"),
        (f"token,max_budget\n{token(1)},1\n{token(1)},2", "the same token"),
    ],
)
def test_an_ambiguous_file_says_why(site, text, cause):
    assert cause in site.load(text, status=1)


def test_a_teams_access_group_is_its_models_and_the_api_and_console_accept_losses(deploy, upstream):
    config = config_for(upstream)
    config["models"]["other"] = dict(config["models"]["m"])
    config["models"]["m"]["access_groups"] = ["cheap"]
    deployment = deploy(config)
    operator = operator_of(deployment)
    export = f"token,team_alias,team_max_budget,team_models,tpd_limit\n{token(1)},t,9,{{cheap}},5"
    refused = operator.http.post("/admin/key-imports", json={"export": export})
    assert (refused.status_code, refused.json()["error"]["code"]) == (400, "losses_not_accepted")
    operator.http.post("/admin/key-imports", json={"export": export, "accept_loss": ["tpd_limit"]})
    assert [Customer(deployment, "t", "sk-1").ask(model=name).status_code for name in ("m", "other")] == [
        200,
        403,
    ]

    visitor, export = Visitor(deployment, operator.key), f"token,team_alias,tpd_limit\n{token(2)},t,5"
    assert "LOST (tpd_limit)" in words(visitor.submit("/console/key-imports", export=export))
    page = visitor.submit("/console/key-imports", export=export, accept_loss="tpd_limit")
    assert "Keys added: 1." in words(page)


@stores.needs_servers
def test_the_manuals_query_on_litellms_own_schema_in_postgres(site, tmp_path):
    import psycopg
    from psycopg.types.json import Jsonb

    uv(
        "pip",
        "install",
        "--python",
        sys.executable,
        "--no-deps",
        "--target",
        "theirs",
        MIGRATIONS,
        cwd=tmp_path,
    )
    url = stores.new_database(f"litellm_{token(tmp_path)[:12]}")
    with psycopg.connect(url, autocommit=True) as database:
        for migration in sorted(tmp_path.glob("theirs/*/migrations/*/migration.sql")):
            database.execute(migration.read_bytes().replace(b"CONCURRENTLY", b""))

        def add(table, **cells):
            if table in ("BudgetTable", "OrganizationTable", "ProjectTable"):
                cells |= {"created_by": "test", "updated_by": "test"}
            names, places = ", ".join(cells), ", ".join(["%s"] * len(cells))
            database.execute(f'insert into "LiteLLM_{table}" ({names}) values ({places})', [*cells.values()])

        def key(name, **cells):
            add("VerificationToken", token=token(name), key_alias=name, **cells)

        def export():
            query = re.search(r"```sql\n(.*?);\n```", MANUAL.read_text(), re.DOTALL)[1]
            with database.cursor().copy(f"copy ({query}) to stdout csv header") as copy:
                return b"".join(copy).decode()

        now = datetime.now(UTC)
        add("BudgetTable", budget_id="tier", max_budget=8, budget_duration="30d", rpm_limit=7, tpm_limit=900)
        add("BudgetTable", budget_id="seat", max_budget=4)
        add("AccessGroupTable", access_group_id="g", access_group_name="g", access_model_names=["c"])
        add("OrganizationTable", organization_id="o", organization_alias="o", budget_id="seat", models=["b"])
        add("ProjectTable", project_id="p", budget_id="tier", spend=6)
        add("TeamTable", team_id="t", team_alias="ML/Platform", models=["cheap"], max_budget=50, spend=20)
        add("TeamTable", team_id="s", team_alias="seats", metadata=Jsonb({"team_member_budget_id": "seat"}))
        add("TeamTable", team_id="of-o", organization_id="o")
        add("UserTable", user_id="u", user_email="u@example.com", models=["a"], max_budget=3, password="hush")
        add("UserTable", user_id="v", user_email="v@example.com")
        add("TeamMembership", user_id="v", team_id="s", spend=1)
        add("EndUserTable", user_id="plain")
        key("plain", team_id="t")
        key("tier", budget_id="tier", spend=2)
        key("grouped", models=[], access_group_ids=["g"])
        key("owned", user_id="u")
        key("seated", user_id="v", team_id="s")
        key("organised", team_id="of-o")
        key("projected", project_id="p")
        key("windowed", spend=500, budget_limits=Jsonb([window(10, "1d")]))
        spent = {"window_duration": "1d", "window_start": now, "updated_at": now, "spend": 3}
        add("BudgetWindowSpend", entity_type="key", entity_id=token("windowed"), **spent)
        key("blocked", blocked=True)
        assert "hush" not in export()
        assert "Keys added: 8. Teams added: 4." in site.load(export())

        key("daily", tpd_limit=5)
        add("EndUserTable", user_id="capped", budget_id="seat")
        add("GuardrailsTable", guardrail_id="g", guardrail_name="g", litellm_params=Jsonb({}), updated_at=now)
        add("Config", param_name="general_settings", param_value=Jsonb({"allowed_ips": ["10.0.0.1"]}))
        losses = "tpd_limit,stored_settings,stored_guardrails,end_user_limits"
        assert site.load(export(), status=1).endswith(f" {losses}\n")

    terms = ("budget", "budget_used", "rpm", "models")
    assert {
        name: [each.get(term) for term in terms]
        for name, each in site.listed("keys").items()
        if name != "plain"
    } == {
        "tier": ["8", "2", 7, None],
        "grouped": [None, "0", None, ["c"]],
        "owned": [None, "0", None, ["a"]],
        "seated": ["4", "1", None, None],
        "organised": ["4", "0", None, ["b"]],
        "projected": ["8", "6", 7, None],
        "windowed": ["10", "3", None, None],
    }
    team = json.loads(site.run("teams", "show", "ML-Platform", "--json"))
    assert (team["balance"], team["models"]) == ("30", ["a", "b"])
    people = map(json.loads, site.run("users", "list", "--json").splitlines())
    assert {each["email"]: each["budget"] for each in people} == {"u@example.com": "3", "v@example.com": None}
