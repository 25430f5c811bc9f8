"""Forms that change what is stored. Each saves only what was edited, so an older tab undoes nothing."""

import hashlib
from collections.abc import Mapping
from datetime import UTC, datetime

from ...gateway.accounts import terms
from ...gateway.billing.money import dollars
from ...gateway.errors import BadRequest
from ...gateway.store.rows import Budget, Key, Team
from ._forms import typed

Fields = dict[str, str]  # as a form shows them


def of_team(team: Team) -> Fields:
    allowance = {"allowance": _money(team.allowance), "period": team.period or ""}
    return _of_limits(team) | allowance | {"provider_tools": team.provider_tools}


def of_key(key: Key) -> Fields:
    expires = f"{datetime.fromtimestamp(key.expires_at, UTC):%Y-%m-%d %H:%M:%S}" if key.expires_at else ""
    own = {"name": key.name or "", "expires": expires}
    for_users = {"user_budget": _money(key.user_budget), "user_period": key.user_period or ""}
    return _of_limits(key) | of_budget(key) | own | for_users


def of_budget(budget: Budget | None) -> Fields:
    return (
        {"budget": _money(budget.budget), "period": budget.period or ""}
        if budget
        else {"budget": "", "period": ""}
    )


def _of_limits(row: Team | Key) -> Fields:
    return {"tpm": str(row.tpm or ""), "rpm": str(row.rpm or ""), "models": ", ".join(row.models or ())}


def _money(amount: int | None) -> str:
    return "" if amount is None else dollars(amount)


def _mark(name: str, value: str | None) -> str:
    """Boxes are sent in the page's order, which may not be the stored one."""
    parts = sorted(map(str.strip, (value or "").split(","))) if name == "models" else [value or ""]
    return hashlib.sha256(repr((name, parts)).encode()).hexdigest()[:12]


def marks(fields: Mapping[str, str]) -> str:
    """The value of a form's `shown`: a digest of each field, since a list of models may be long."""
    return " ".join(_mark(name, value) for name, value in fields.items())


def edited(form: Mapping[str, object], stored: Fields) -> dict[str, str | None]:
    """None lifts a term. A form without `shown` sets every field."""
    given, shown = typed(form), str(form.get("shown", "")).split()
    return {name: given.get(name) for name in stored if _mark(name, given.get(name)) not in shown}


def to_save(form: Mapping[str, object], stored: Fields) -> terms.Given:
    """Refuses an edit of a field that somebody else has changed meanwhile."""
    changes, shown = edited(form, stored), str(form.get("shown", "")).split()
    for name, value in changes.items():
        if shown and _mark(name, stored[name]) not in (*shown, _mark(name, value)):
            now = f"set to {stored[name][:200]}" if stored[name] else "lifted"
            message = f"{name}: this was {now} after you opened the page; save again to replace that"
            raise BadRequest(message, code="changed_meanwhile", param=name)
    return changes


def to_show(stored: Fields, refused: Mapping[str, object] | None) -> Fields:
    """What is stored now, under the edits of a form that was refused."""
    changes = edited(refused, stored) if refused is not None else {}
    return stored | {name: value or "" for name, value in changes.items()} | {"shown": marks(stored)}
