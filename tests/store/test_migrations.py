"""A released migration has run on users' stores, so a change to it would reach new stores only."""

import ast
import hashlib
from pathlib import Path

from tollway import __version__
from tollway.gateway.store import migrations
from tollway.gateway.store.migrations import MIGRATIONS

# Digests of what each runs on SQLite and on PostgreSQL. A release adds lines here, and changes none.
RELEASED = {
    "m001_ledger": ("a954a4af836f6481", "6e0791f4d9fd1739"),
    "m002_resources": ("7c5dd51f6c5e6dd7", "b76a6e8fd1e76f49"),
    "m003_vectors": ("abd59dbce4338541", "8acf9bc2d6cd7213"),
    "m004_console": ("8dc7c5c4ee858422", "358b9cde2a09e35b"),
    "m005_recent_prompts": ("5fca2bc6df0bfc05", "17de13ff822ce38e"),
    "m006_prices": ("56e2d16fc47a64d2", "19f1e520fe7ed13f"),
    "m007_attempts": ("db3e0349d3cf0562", "b3967f1c48524a0f"),
    "m008_controls": ("b012bd80841684b0", "10cc5381647230e0"),
    "m009_statements": ("d56df2ee11af38eb", "417aece83a53ea19"),
    "m010_responses": ("91f63ea6ead6b2df", "04183824b0b30e2d"),
}
FILES = sorted(Path(migrations.__file__).parent.glob("m*.py"))


def digest(statements):
    return hashlib.sha256(" ".join(";".join(statements).split()).encode()).hexdigest()[:16]


def test_released_migrations_come_first_and_run_what_they_always_did():
    found = [
        (each.name, (digest(each.statements_for("sqlite")), digest(each.statements_for("postgres"))))
        for each in MIGRATIONS
    ]
    assert found[: len(RELEASED)] == list(RELEASED.items())


def test_each_migration_has_a_file_that_imports_nothing():
    assert [file.stem for file in FILES] == [each.name for each in MIGRATIONS]
    for file in FILES:
        nodes = ast.walk(ast.parse(file.read_text()))
        assert not any(isinstance(node, ast.Import | ast.ImportFrom) for node in nodes), file.name


def test_after_the_first_rolling_release_a_new_migration_says_which_release_can_use_it():
    if __version__ != "0.3.0":
        assert all(each.usable_by for each in MIGRATIONS if each.name not in RELEASED)
