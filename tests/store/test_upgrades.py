"""Who may migrate a store, and which releases may use it afterwards."""

import re
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from support.checkout import CHECKOUT
from support.gateway import Deployment, config_for
from tollway import __version__
from tollway.gateway.store import postgres
from tollway.gateway.store.database import Store
from tollway.gateway.store.migrations import MIGRATIONS, Migration, release

NEWEST, PREVIOUS = re.findall(r"(?m)^## (\S+)", (CHECKOUT / "CHANGELOG.md").read_text())[:2]
FIRST_ROLLING = "0.3.0"  # the first release that opens a later one's store
NEW_COLUMN = ("alter table teams add column note text",)
on_both = pytest.mark.both_stores


@pytest.fixture
def offline(tmp_path):
    deployment = Deployment(tmp_path, None)
    deployment.run("teams", "create", "acme", "--credit", "5")
    return deployment


@pytest.fixture
def plant():
    """Makes this the next release, which has one more migration; with no statements, this one again."""
    known = list(MIGRATIONS)

    def with_migration(statements=(), usable_by=__version__):
        planted = [Migration("m999_planted", statements, usable_by=usable_by)] if statements else []
        MIGRATIONS[:] = known + planted

    yield with_migration
    with_migration()


@pytest.fixture
def only_postgres(store_kind):
    if store_kind != "postgres":
        pytest.skip("One machine has a SQLite store to itself.")


def is_planted(deployment):
    with closing(Store(deployment.database)) as store:
        return "m999_planted" in store.migrations_found


def test_the_version_heads_the_changelog(offline):
    assert offline.run("--version").split()[-1] == __version__ == NEWEST
    assert release(NEWEST) > release(PREVIOUS)


@on_both
@pytest.mark.parametrize("command", ["teams list", "teams create other", "audit", "store backup {}/backup"])
def test_a_newer_release_s_command_leaves_a_shared_store_as_it_is(only_postgres, offline, plant, command):
    plant(NEW_COLUMN)
    assert "`tollway store migrate`" in offline.run(*command.format(offline.data).split(), status=1)
    plant()
    assert not is_planted(offline)


@on_both
def test_migrating_says_what_it_did_and_can_be_repeated(offline, plant):
    plant(NEW_COLUMN)
    assert offline.run("store", "migrate").splitlines()[0] == "Applied m999_planted"
    assert "Applied" not in offline.run("store", "migrate")
    assert "acme" in offline.run("teams", "list")


@on_both
def test_serving_migrates_and_the_release_before_can_serve_afterwards(offline, plant, deploy, upstream):
    plant(NEW_COLUMN)
    deploy(config_for(upstream), offline.data).stop()
    plant()
    assert is_planted(offline)
    assert deploy(config_for(upstream), offline.data).customer().ask().status_code == 200
    assert "a later release's schema" in offline.run("store", "migrate")
    assert "Clean" in offline.run("audit")
    assert "would leave out" in offline.run("store", "backup", str(offline.data / "backup"), status=1)


@on_both
@pytest.mark.parametrize(("usable_by", "advice"), [("10.0.0", "needs 10.0.0 or later"), (None, "upgrade")])
def test_a_release_that_is_too_old_for_the_store_refuses_it(offline, plant, usable_by, advice):
    plant(NEW_COLUMN, usable_by)
    offline.run("store", "migrate")
    plant()
    for command in ("teams list", "store migrate"):
        assert advice in offline.run(*command.split(), status=1)


@on_both
def test_a_migration_that_waits_for_a_long_read_lets_requests_pass(
    only_postgres, offline, plant, deploy, upstream, monkeypatch
):
    customer, gave_way = deploy(config_for(upstream), offline.data).customer(), threading.Event()
    monkeypatch.setattr(postgres, "MIGRATION_PAUSE", 0.2)
    monkeypatch.setattr(postgres.log, "warning", lambda _: gave_way.set())
    with closing(Store(offline.database)) as store, ThreadPoolExecutor() as pool:
        with store.transaction(write=False) as backup:
            backup.teams()
            plant(NEW_COLUMN)
            with monkeypatch.context() as patch:
                patch.setattr(postgres, "MIGRATION_ATTEMPTS", 1)
                assert "nothing has changed" in offline.run("store", "migrate", status=1)
            migrating = pool.submit(Store, offline.database, may_upgrade=True)
            assert gave_way.wait(60)
            assert [customer.ask().status_code for _ in range(3)] == [200] * 3
            assert not migrating.done()
        migrating.result().close()
    assert is_planted(offline)


def breaches(earlier, later):
    """What the later migrations do that code written for the earlier ones may not survive."""
    with closing(sqlite3.connect(":memory:")) as connection:

        def schema_after(applied):
            for statement in (each for migration in applied for each in migration.statements_for("sqlite")):
                connection.execute(statement)
            columns = """select t.name, c.name, c.type, c."notnull" and c.dflt_value is null
                from sqlite_schema t, pragma_table_info(t.name) c where t.type = 'table'"""
            rules = (
                "select tbl_name, name from sqlite_schema where type = 'trigger' or sql like 'create unique%'"
            )
            return set(connection.execute(columns)), set(connection.execute(rules))

        (old_columns, old_rules), (columns, rules) = schema_after(earlier), schema_after(later)
    tables = {table for table, *_ in old_columns}
    required = {each for each in columns - old_columns if each[0] in tables and each[3]}
    changed = {each for each in old_rules ^ rules if each[0] in tables}
    return {f"{table}.{name}" for table, name, *_ in (old_columns - columns) | required | changed}


@pytest.mark.parametrize(
    ("statement", "found"),
    [
        ("alter table teams add column level integer not null default 0", set()),
        ("create table notes (id integer primary key, body text not null)", set()),
        ("create index teams_by_credit on teams (credit)", set()),
        ("alter table teams drop column rpm", {"teams.rpm"}),
        ("alter table teams rename column rpm to per_minute", {"teams.rpm"}),
        ("alter table teams add column level integer not null", {"teams.level"}),
        ("create unique index one_each on keys (team_id)", {"keys.one_each"}),
        ("drop table recorded_config", {"recorded_config.name", "recorded_config.value"}),
    ],
)
def test_a_planted_breach_of_the_rule_is_found(statement, found):
    assert breaches(MIGRATIONS, [Migration("m999_planted", (statement,))]) == found


# Columns, as `table.name`, that a release has stopped using, so that the one after it may drop them.
RETIRED = set()


def test_each_migration_leaves_the_store_usable_by_the_release_before():
    bound = [place for place, each in enumerate(MIGRATIONS) if each.usable_by]
    if release(PREVIOUS) < release(FIRST_ROLLING):
        assert not bound, f"{PREVIOUS} opens no store that has a migration it does not know"
    for place in bound:
        assert release(FIRST_ROLLING) <= release(MIGRATIONS[place].usable_by) <= release(PREVIOUS)
        assert breaches(MIGRATIONS[:place], [MIGRATIONS[place]]) <= RETIRED
