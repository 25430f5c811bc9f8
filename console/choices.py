"""What the log's filters offer: keys and models."""

from collections.abc import Iterable

from ..gateway.models.catalog import Model
from ..gateway.store import log, management
from ..gateway.store.rows import Team
from ..gateway.store.transaction import Transaction
from .month import NO_MODEL, key_label


def keys(tx: Transaction, team: Team | None, owner_id: int | None, most: int) -> dict[str, str] | None:
    """Labels by id. None if there are too many for a list."""
    page = management.keys(tx, team, most, owner_id=owner_id)
    if page.has_more:
        return None
    labels = {
        str(key.id): ("" if team else f"{key.team.name}: ")
        + key_label(key)
        + (", revoked" if key.revoked_at else "")
        for key in page.rows
    }
    return dict(sorted(labels.items(), key=lambda each: each[1].casefold()))


def models(offered: Iterable[Model], logged: Iterable[str | None]) -> dict[str, str]:
    """Labels by id. The log may hold models that are not on offer."""
    names = {
        model.id: f"{model.config.name} ({model.id})" if model.config.name else model.id for model in offered
    }
    return names | {name: name for name in logged if name and name not in names} | {log.NONE: NO_MODEL}
