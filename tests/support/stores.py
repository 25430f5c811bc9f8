"""Which database and file storage a test's data folder stands on.

TOLLWAY_TEST_POSTGRES is the URL of a server with pgvector, on which tests may create databases.
TOLLWAY_TEST_S3 is the address of an S3 server with the bucket and key below. `python tests/with_servers.py` sets both.
"""

import hashlib
import os
from contextlib import suppress
from functools import cache

import pytest

POSTGRES, S3 = os.environ.get("TOLLWAY_TEST_POSTGRES"), os.environ.get("TOLLWAY_TEST_S3")
BUCKET = "tollway"
CREDENTIALS = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_REGION": "us-east-1"}
WHY_SKIPPED = "The tests on PostgreSQL and S3 need those servers: run under `python tests/with_servers.py`."
needs_servers = pytest.mark.skipif(not (POSTGRES and S3), reason=WHY_SKIPPED)
kind = "sqlite"  # set for each test by the fixture `store_kind`

if S3:
    os.environ.update(CREDENTIALS)


def _name(data):
    return f"t{hashlib.sha256(str(data).encode()).hexdigest()[:16]}"


@cache
def new_database(name, server=POSTGRES):
    import psycopg

    with psycopg.connect(server, autocommit=True) as connection, suppress(psycopg.errors.DuplicateDatabase):
        connection.execute(f"create database {name}")
    return f"{server.rpartition('/')[0]}/{name}"


def database_of(data):
    return new_database(_name(data)) if kind == "postgres" else data / "tollway.db"


def s3_storage(data):
    return {"url": f"s3://{BUCKET}/{_name(data)}", "endpoint": S3}


def with_storage(config, data):
    return (
        config | {"storage": s3_storage(data) | config.get("storage", {})} if kind == "postgres" else config
    )
