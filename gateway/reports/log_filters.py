"""The log's filters, as the command line, the admin API and the console take them."""

from collections.abc import Mapping
from contextlib import suppress
from typing import get_args

from ..accounts import accounts
from ..billing import dates
from ..errors import BadRequest, NotFound
from ..store.log import LogFilter
from ..store.rows import Outcome, Team
from ..store.transaction import Transaction

NAMES = ("from", "to", "outcome", "model", "key", "user", "tag")
OUTCOMES = {"errors": ("refused", "failed", "lost")} | {name: (name,) for name in get_args(Outcome)}


def given(parameters: Mapping[str, object]) -> dict[str, str]:
    """A form sends its empty fields too."""
    return {name: text for name in NAMES if (text := str(parameters.get(name) or "").strip())}


def read_filter(
    tx: Transaction, team: Team | None, parameters: Mapping[str, object], only_of: int | None = None
) -> LogFilter:
    """`only_of` is the person to whose keys the viewer is confined."""
    text = given(parameters)
    for name, value in text.items():
        if not value.isprintable():
            raise BadRequest(f"`{name}` holds a control character", param=name)
    return LogFilter(
        team_id=team.id if team else None,
        days=dates.between(text.get("from"), text.get("to")) if "from" in text or "to" in text else None,
        outcomes=OUTCOMES[text["outcome"]] if "outcome" in text else (),
        key_id=key_id_of(tx, team, text["key"]) if "key" in text else None,
        model=text.get("model"),
        user=text.get("user"),
        tag=text.get("tag"),
        owner_id=only_of,
    )


def key_id_of(tx: Transaction, team: Team | None, reference: str) -> int:
    with suppress(NotFound):
        key = accounts.find_key(tx, reference.removesuffix("…"))
        if team is None or key.team.id == team.id:
            return key.id
    whose = f"team {team.name!r} has" if team else "there is"
    raise NotFound(f"{whose} no such key; give its id, or the characters that it is listed by", param="key")
