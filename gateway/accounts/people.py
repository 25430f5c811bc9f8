"""People: inviting them, their roles and budgets, and their leaving."""

from ..store import users
from ..store.transaction import Transaction


def addresses(
    tx: Transaction, *, user_id: int | None = None, team_id: int | None = None, operators: bool = False
) -> list[str]:
    """The mail addresses of that person, that team's admins and the operators; never of the disabled."""
    return users.addresses(tx, user_id, team_id, operators)
