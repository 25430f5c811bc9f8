"""Events as the command line, the admin API and the console filter and show them."""

import json
import re
from collections.abc import Mapping

from ...generated.models import AdminEvent
from ..accounts import people
from ..billing import dates
from ..errors import BadRequest, NotFound
from ..store.events import Event, EventFilter
from ..store.rows import Team
from ..store.transaction import Transaction
from .log_filters import key_id_of

FILTERS = ("from", "to", "action", "key", "user")
ACTION_NAMES = {
    "team.created": "Team created",
    "team.changed": "Team's limits changed",
    "team.credit_changed": "Credit changed",
    "team.suspended": "Team suspended",
    "team.resumed": "Team resumed",
    "team.deleted": "Team deleted",
    "key.created": "Key created",
    "key.imported": "Key imported",
    "key.changed": "Key changed",
    "key.rotated": "Key rotated",
    "key.revoked": "Key revoked",
    "key.signed_in": "Signed in with a key",
    "key.refused": "Key refused",
    "user.created": "Person added",
    "user.changed": "Person changed",
    "user.role_changed": "Role changed",
    "user.budget_changed": "Person's budget changed",
    "user.disabled": "Person disabled",
    "user.enabled": "Person enabled",
    "user.link_made": "Sign-in link made",
    "user.signed_in": "Person signed in",
    "user.refused": "Sign-in refused",
    "config.changed": "Config changed",
}
COLUMNS = ("id", "at", "action", "author", "address", "team", "key_id", "user", "before", "after")


def given(parameters: Mapping[str, object]) -> dict[str, str]:
    return {name: text for name in FILTERS if (text := str(parameters.get(name) or "").strip())}


def read_filter(tx: Transaction, team: Team | None, parameters: Mapping[str, object]) -> EventFilter:
    text = given(parameters)
    if not re.fullmatch(r"[a-z_.]*", text.get("action", "")):
        raise BadRequest("action: should be such as key.revoked, or key for all of keys", param="action")
    return EventFilter(
        team_id=team.id if team else None,
        key_id=key_id_of(tx, team, text["key"]) if "key" in text else None,
        user_id=_user_id(tx, team, text["user"]) if "user" in text else None,
        action=text.get("action"),
        days=dates.between(text.get("from"), text.get("to")) if "from" in text or "to" in text else None,
    )


def _user_id(tx: Transaction, team: Team | None, reference: str) -> int:
    try:
        return people.find(tx, reference).id
    except NotFound as problem:
        if team is None:
            problem.param = "user"
            raise
        return 0  # nobody's, so that a team's admin cannot probe for who else is here


def of_event(event: Event, *, with_address: bool = True) -> AdminEvent:
    return {
        "id": event.id,
        "at": dates.moment(event.at),
        "action": event.action,
        "author": event.author,
        "author_key_id": event.author_key_id,
        "address": event.address if with_address else None,
        "team": event.team,
        "key_id": event.key_id,
        "user": event.user,
        "before": event.before,
        "after": event.after,
    }


def as_row(event: Event, *, with_address: bool) -> list[object]:
    cells = map(dict(of_event(event, with_address=with_address)).get, COLUMNS)
    return [json.dumps(cell, ensure_ascii=False) if isinstance(cell, dict) else cell for cell in cells]


def changes(event: Event) -> list[str]:
    """A line for each field, such as `allowance: 50 → 90000`."""
    sides = [side for side in (event.before, event.after) if side]
    names = dict.fromkeys(name for side in sides for name in side)
    return [f"{name}: {' → '.join(_text(side.get(name)) for side in sides)}" for name in names]


def _text(value: object) -> str:
    return "none" if value is None else ", ".join(map(str, value)) if isinstance(value, list) else str(value)
