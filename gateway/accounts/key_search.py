"""Finding keys by whatever was pasted, which may hold a secret."""

import re

from ..store import management
from ..store.management import Page
from ..store.rows import Key, Team
from ..store.transaction import Transaction
from .accounts import HINT_LENGTH, key_with

_SECRET = re.compile(r"sk-tw-[0-9a-f]{7,}|(?<![\w-])sk-[\w-]{20,}", re.ASCII)
_MAX_WORDS = 20


def pasted_key(tx: Transaction, team: Team | None, text: str) -> Key | None:
    """The key whose secret is in the text, as in `Bearer KEY`. An imported key's may have any shape."""
    words = [text.strip(), *_SECRET.findall(text), *re.findall(r"[^\s\"'=:,;]+", text)][:_MAX_WORDS]
    keys = filter(None, (key_with(tx, word) for word in words))
    return next((key for key in keys if team is None or key.team.id == team.id), None)


def search(tx: Transaction, team: Team | None, size: int, after: int | None, text: str) -> Page[Key]:
    if key := pasted_key(tx, team, text):
        return Page([key] if after is None else [], False)
    return management.keys(tx, team, size, after, searched_for(text))


def searched_for(text: str) -> str:
    """The text, safe to put in a URL. Of a secret only the start is left, which still finds a cut one."""
    secret = _SECRET.search(text)
    return _start_of(secret) if secret else text.strip()


def without_secrets(text: str) -> str:
    return _SECRET.sub(lambda secret: f"{_start_of(secret)}…", text)


def _start_of(secret: re.Match[str]) -> str:
    return secret[0][: HINT_LENGTH if secret[0].startswith("sk-tw-") else 7]
