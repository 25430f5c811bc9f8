"""Behind PgBouncer in transaction mode, where each transaction may get another connection."""

from concurrent.futures import ThreadPoolExecutor

import psycopg

from support.crowd import Crowd
from support.gateway import config_for, eventually


def test_responses_are_stored_read_and_continued(pooled, deploy, upstream, tmp_path):
    server = deploy(config_for(upstream))
    customer = server.customer()
    results = Crowd([server.url], customer.key, 150, at_once=12, dialect="responses", store=True).wait()
    assert [each.status for each in results] == [200] * 150

    def converse(_):
        first = customer.openai.responses.create(model="m", input="Hello", background=True)
        eventually(lambda: customer.openai.responses.retrieve(first.id).status == "completed")
        second = customer.openai.responses.create(
            model="m", input="Go on", store=True, previous_response_id=first.id
        )
        return len(customer.openai.responses.input_items.list(second.id).data)

    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(converse, range(12))) == {3}
    assert sum(row["cost"] != "0" for row in customer.log()) == 174
    assert "Clean" in server.run("audit")

    server.run("store", "backup", str(tmp_path / "backup"))
    assert "Clean" in server.run("audit", "--database-url", f"sqlite:///{tmp_path}/backup/tollway.db")
    with psycopg.connect(pooled, autocommit=True) as connection:
        assert connection.execute("select name from pg_prepared_statements").fetchall() == []


def test_a_snapshot_hands_its_connection_back(pooled, deploy, upstream):
    customer = deploy(config_for(upstream)).customer()
    previous = customer.openai.responses.create(model="m", input="Hello", store=True).id

    def connections():
        with psycopg.connect(pooled, autocommit=True) as connection:
            rows = connection.execute("select pid from pg_stat_activity where datname = current_database()")
            return set(rows.fetchall())

    before = connections()
    for _ in range(10):
        previous = customer.openai.responses.create(
            model="m", input="More", store=True, previous_response_id=previous
        ).id
    assert before <= connections()
