from contextlib import closing

import pytest

from support import stores
from support.servers import PostgresServer, pgbouncer


@pytest.fixture(scope="session")
def _pooler():
    with closing(PostgresServer("fsync=off")) as server, pgbouncer(server) as url:
        yield url


@pytest.fixture
def pooled(_pooler, monkeypatch, tmp_path):
    """A new database behind PgBouncer, on which all of the test's deployments stand."""
    url = stores.new_database(stores._name(tmp_path), _pooler)
    monkeypatch.setattr(stores, "database_of", lambda data: url)
    return url
