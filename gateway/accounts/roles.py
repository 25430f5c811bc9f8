"""Who may do what. Each operation's `x-roles` names the roles that may call it; the finer rules are here."""

from collections.abc import Collection, Mapping
from contextlib import suppress

from ..errors import BadRequest, Forbidden, NotFound
from ..store import trial_terms, users
from ..store.rows import Key
from ..store.transaction import Transaction
from ..store.users import Person, Role
from .accounts import find_key

OVER_ALL_TEAMS = frozenset({"operator", "auditor"})
Roles = frozenset[str]


def anywhere(person: Person) -> Roles:
    return frozenset(filter(None, (person.role, *person.teams.values())))


def in_team(person: Person, team: str) -> Roles:
    return frozenset(filter(None, (person.role, person.teams.get(team))))


def over_key(person: Person, key: Key) -> Roles:
    roles = in_team(person, key.team.name)
    return roles if key.owner_id == person.id else roles - {"member"}


def over_person(person: Person, other: Person) -> Roles:
    return frozenset(filter(None, (person.role,))).union(
        *(in_team(person, team) - {"member"} for team in other.teams)
    )


def for_request(tx: Transaction, person: Person, parameters: Mapping[str, object]) -> Roles:
    """The roles that count for the key, person or team that a request names.

    What does not exist is refused as another team's is, so that no name can be probed for.
    """
    if "key_id" in parameters:
        with suppress(NotFound):
            return over_key(person, find_key(tx, str(parameters["key_id"])))
    elif "user_id" in parameters:
        if other := person_numbered(tx, str(parameters["user_id"])):
            return over_person(person, other)
    elif team := parameters.get("team"):
        return in_team(person, str(team))
    else:
        return anywhere(person)
    return anywhere(person) & OVER_ALL_TEAMS


def person_numbered(tx: Transaction, text: str) -> Person | None:
    return users.numbered(tx, int(text)) if text.isascii() and text.isdigit() and len(text) < 19 else None


def require(held: Roles, wanted: Collection[str]) -> None:
    if not wanted:
        raise Forbidden("this takes a key, and not a person's session")
    if held.isdisjoint(wanted):
        raise Forbidden(f"this needs the role {' or '.join(wanted)} here, which you do not have")


def _limited_author(tx: Transaction) -> Person | None:
    """The person who makes the change, unless that is an operator, an operator's key or the command line."""
    person = None if tx.author.user_id is None else users.numbered(tx, tx.author.user_id)
    return None if person is None or person.role == "operator" else person


def check_may_give_role(tx: Transaction, email: str, team: str | None, role: Role | None) -> None:
    if role == "operator":
        check_may_admit_operator(tx)
    if author := _limited_author(tx):
        require(in_team(author, team or ""), ("operator", "admin") if team else ("operator",))
        # Or anyone could have strangers mailed, and find out which of them have accounts.
        if (found := tx.team_named(team or "")) and trial_terms.bind(tx, found.id):
            raise Forbidden("a team can invite people once it has added credit", code="not_for_trials")
        if author.email == email:
            raise Forbidden("your own role is changed by another admin, or by an operator")


def check_may_set_budget(tx: Transaction, person: Person) -> None:
    if (author := _limited_author(tx)) and (refusal := refusal_to_set_budget(author, person)):
        raise refusal


def check_may_bind_stranger(tx: Transaction, person: Person) -> None:
    """Where anyone can be an admin, a budget on a stranger's address would bind the team that they open."""
    if not person.signed_in_at and _limited_author(tx):
        raise BadRequest("budget: it can be set once they have accepted the invitation", param="budget")


def refusal_to_set_budget(author: Person, person: Person) -> Forbidden | None:
    """It is one figure over all the person's teams."""
    if author.role == "operator":
        return None
    if author.id == person.id:
        return Forbidden("your own budget is changed by another admin, or by an operator")
    if person.role or {author.teams.get(team) for team in person.teams} != {"admin"}:
        return Forbidden("this person has a role outside your teams, so an operator sets their budget")
    return None


def check_may_admit_operator(tx: Transaction) -> None:
    """An operator's key or session that leaks must not be able to leave a way back in."""
    if tx.author.key_id is not None or tx.author.user_id is not None:
        raise Forbidden("only the command line or the identity provider makes or restores an operator")
