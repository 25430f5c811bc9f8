"""Three replicas behind PgBouncer go to the next release one at a time, and back, under load."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from itertools import count
from pathlib import Path

import httpx

import tollway
from support import process
from support.crowd import Crowd
from support.gateway import config_for, eventually
from support.upstream import Reply, Tokens

COST = Decimal("0.000213")
NEXT = "99.0.0"
# On the tables that every request uses.
PLANTED = f"""
MIGRATIONS.append(Migration("m999_planted", (
    "alter table requests add column region text",
    "alter table keys add column level integer not null default 0",
    "alter table teams add column note text",
    "alter table objects add column pinned integer",
    "create table regions (name text primary key)",
), usable_by="{tollway.__version__}"))
"""


def next_release(folder):
    """The environment of this release's code, with a later version and one more migration."""
    left_out = shutil.ignore_patterns(".*", "tests", "build")
    package = shutil.copytree(Path(tollway.__file__).parent, folder / "tollway", ignore=left_out)
    (package / "__init__.py").write_text(f'__version__ = "{NEXT}"\n')
    with (package / "gateway/store/migrations/__init__.py").open("a") as file:
        file.write(PLANTED)
    return {"PYTHONPATH": str(folder)}


def test_no_request_fails_and_the_audit_is_clean(pooled, launch, upstream, tmp_path):
    config, newer = config_for(upstream, "vllm"), next_release(tmp_path / "next")
    with ThreadPoolExecutor() as pool:
        (tmp_path / "data").mkdir()
        replicas = list(pool.map(launch, [config] * 3))
    started, urls, first = list(replicas), [replica.url for replica in replicas], replicas[0]
    upstream.default = Reply(usage=Tokens(13, 100), pause=0.02)
    customers = [first.customer() for _ in range(4)]
    operator = {"authorization": f"Bearer {first.run('keys', 'create', '--admin').strip()}"}
    kinds = [
        {},
        {"stream": True},
        {"dialect": "responses", "store": True},
        {"dialect": "responses", "background": True},
    ]
    crowds = [
        Crowd(urls, customer.key, 10**5, at_once=2, pause=0.2, **kind)
        for customer, kind in zip(customers, kinds, strict=True)
    ]
    top_ups, has_ended = [], threading.Event()

    def keep_topping_up():
        with httpx.Client(headers=operator, timeout=120) as client:
            for number in count():
                address = f"{urls[number % 3]}/admin/teams/{customers[0].team}/top-ups"
                top_ups.append(client.post(address, json={"amount": "1", "reference": str(number)}))
                if has_ended.wait(0.15):
                    return

    def goes_on():
        """Long enough for every sender to have begun a request since."""
        lists = [top_ups, *(crowd.results for crowd in crowds)]
        goals = [len(each) + 5 for each in lists]
        eventually(lambda: all(len(each) >= goal for each, goal in zip(lists, goals, strict=True)), 120)

    def roll(**release):
        """As a Deployment does: start one more, send to it, and stop an old one with its requests running."""
        for place, old in enumerate(replicas):
            replicas[place] = launch(config, **release)
            started.append(replicas[place])
            urls[place] = replicas[place].url
            goes_on()
            old.process.terminate()
            assert old.process.wait(60) == 0

    def as_next_release(*arguments):
        return process.tollway(*arguments, data=first.data, TOLLWAY_DATABASE_URL=pooled, **newer)

    with ThreadPoolExecutor() as pool:
        topping_up = pool.submit(keep_topping_up)
        try:
            goes_on()
            assert "tollway store migrate" in as_next_release("teams", "list").stderr
            migrated = as_next_release("store", "migrate").stdout.splitlines()
            assert migrated[0] == "Applied m999_planted" and migrated[1].endswith(f"Tollway {NEXT}.")
            goes_on()
            roll(**newer)
            roll()
        finally:
            has_ended.set()
            for crowd in crowds:
                crowd.stopping = True
        topping_up.result()

    assert {each.status_code for each in top_ups} == {200}
    assert Decimal(customers[0].account()["credit"]) == 100 + len(top_ups)
    for customer, crowd in zip(customers, crowds, strict=True):
        results = crowd.wait()
        assert {each.status for each in results} == {200}
        if crowd is crowds[1]:
            assert all(each.text.endswith("[DONE]\n\n") and '"error"' not in each.text for each in results)
        elif crowd is not crowds[0]:
            for each in results:
                address = f"{urls[0]}/v1/responses/{json.loads(each.text)['id']}"
                eventually(lambda at=address, by=customer: by.http.get(at).json()["status"] == "completed")
        eventually(lambda customer=customer: customer.account()["held"] == "0")
        assert Decimal(customer.account()["spent"]) == len(results) * COST
    assert "Clean" in first.run("audit")
    assert not any("Traceback" in replica.output or "ERROR" in replica.output for replica in started)
