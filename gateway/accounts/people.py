"""People: adding them, their roles and budgets, and their leaving."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, cast, get_args

from .. import clock
from ..billing import budgets
from ..billing.money import dollars
from ..errors import BadRequest, NotFound
from ..store import controls, management, users
from ..store.events import Values
from ..store.transaction import Transaction
from ..store.users import EVERYWHERE, Grant, Person, Role
from . import events, roles, terms
from .accounts import OPERATORS, find_live_team, revoke_key

MAX_EMAIL_LENGTH = 254
# ASCII alone, since other scripts have letters that look like it, or that become it in lower case.
_EMAIL = re.compile(r"[a-z0-9!#$%&'*+/=?^_`{|}~.-]+@[a-z0-9-]+(\.[a-z0-9-]+)*", re.ASCII | re.IGNORECASE)


def email_in(text: object) -> str | None:
    text = text.strip() if isinstance(text, str) else ""
    is_address = len(text) <= MAX_EMAIL_LENGTH and _EMAIL.fullmatch(text) and "=?" not in text
    return text.lower() if is_address else None


def read_email(text: str) -> str:
    if not (email := email_in(text)):
        raise BadRequest("email: should be an address such as name@example.com, in ASCII", param="email")
    return email


def name_in(text: object) -> str | None:
    """A name from elsewhere is only for display, so it is made to fit and never refused."""
    words = "".join(each for each in text[:1000] if each.isprintable()) if isinstance(text, str) else ""
    return " ".join(words.split())[: terms.MAX_NAME_LENGTH] or None


def find(tx: Transaction, reference: str) -> Person:
    """`reference` is an address or an id."""
    person = roles.person_numbered(tx, reference) or users.with_email(tx, email_in(reference) or "")
    if person is None:
        raise NotFound("there is no such person; `tollway users list` has their addresses")
    return person


def addresses(
    tx: Transaction, *, user_id: int | None = None, team_id: int | None = None, operators: bool = False
) -> list[str]:
    """The mail addresses of that person, that team's admins and the operators; never of the disabled."""
    return users.addresses(tx, user_id, team_id, operators)


def add(tx: Transaction, email: str) -> Person:
    person = users.add(tx, email, clock.now())
    events.record(tx, "user.created", after={"email": email}, user_id=person.id)
    return person


@contextmanager
def changing(tx: Transaction, person: Person) -> Iterator[None]:
    """Saves what the block does to a person, records it, and stops whatever they may no longer use."""
    details, held, was_disabled = _details(person), _roles_by_team(person), bool(person.disabled_at)
    yield
    users.save(tx, person)
    events.record(tx, "user.changed", details, _details(person), user_id=person.id)
    if was_disabled != bool(person.disabled_at):
        events.record(tx, "user.enabled" if was_disabled else "user.disabled", user_id=person.id)
    holds = _roles_by_team(person)
    for team_id in held | holds:
        before, after = {"role": held.get(team_id)}, {"role": holds.get(team_id)}
        events.record(tx, "user.role_changed", before, after, team_id=team_id or None, user_id=person.id)

    controls.copy_owner(tx, person.id, person.email, () if person.disabled_at else holds)
    is_another = any(details[name] not in (None, _details(person)[name]) for name in ("email", "subject"))
    if person.disabled_at or not holds or is_another:
        management.remove_sessions_of(tx, person.id)
        users.remove_links(tx, person.id)


def _details(person: Person) -> Values:
    names = ("email", "name", "issuer", "subject", "scim_name", "scim_external_id")
    return {name: getattr(person, name) for name in names}


def _roles_by_team(person: Person) -> dict[int, Role]:
    return {grant.team_id: grant.role for grant in person.grants}


def invite(tx: Transaction, given: terms.Given) -> Person:
    """Adds the person if they are new. In a team they become a member, unless they have a role there."""
    email, team, role = read_email(given.get("email", "")), given.get("team"), given.get("role")
    roles.check_may_give_role(tx, email, team, role)
    person = users.with_email(tx, email) or add(tx, email)
    if person.disabled_at:
        raise BadRequest(f"{email} is disabled, until an operator enables them", code="user_disabled")
    if role or (team and team not in person.teams):
        set_role(tx, person, team, role or "member")
    if not person.grants:
        raise BadRequest("a new person needs a team, or the role auditor or operator", param="team")
    if budget := {name: given[name] for name in ("budget", "period") if given.get(name) is not None}:
        set_budget(tx, person, budget)
    return person


def edit(tx: Transaction, reference: str, given: terms.Given) -> Person:
    person = find(tx, reference)
    if "role" in given:
        set_role(tx, person, given.get("team"), given["role"])
    elif "team" in given:
        raise BadRequest("say which role they have in that team, or that they have none", param="role")
    if given.keys() & {"budget", "period"}:
        set_budget(tx, person, given)
    return person


def set_role(tx: Transaction, person: Person, team: str | None, role: str | None) -> None:
    """What a group gave stays beside it. None takes both, and the next sign-in may give the group's back."""
    if role not in (*get_args(Role), None):
        raise BadRequest("role: must be member, admin, auditor or operator", param="role")
    chosen = cast(Role | None, role)
    roles.check_may_give_role(tx, person.email, team, chosen)
    if role and (role in roles.OVER_ALL_TEAMS) == bool(team):
        problem = "is over all teams, so it takes no team" if team else "needs a team"
        raise BadRequest(f"the role {role} {problem}", param="team")
    if team == OPERATORS:
        raise BadRequest(
            "that team only holds operators' keys; the role operator needs no team", param="team"
        )
    team_id = find_live_team(tx, team).id if team else EVERYWHERE
    with changing(tx, person):
        person.grants = [
            each for each in person.grants if each.team_id != team_id or (role and each.by_group)
        ]
        if chosen:
            person.grants.append(Grant(team_id, team or None, chosen, by_group=False))


def set_budget(tx: Transaction, person: Person, given: terms.Given) -> None:
    """Of `budget` and `period`, one that is left out stays as it is."""
    roles.check_may_set_budget(tx, person)
    chosen = terms.of_key({name: given[name] for name in given.keys() & {"budget", "period"}}, {})
    earlier, before = budgets.of_person(tx, person.id), _budget(tx, person)
    amount = chosen.get("budget", earlier.budget if earlier else None)
    period = chosen.get("period", earlier.period if earlier and amount is not None else None)
    budgets.set_for_person(tx, person.id, amount, period)
    # One for each team, whose admins see only their own team's events.
    for team_id in sorted(_roles_by_team(person).keys() - {EVERYWHERE}) or [EVERYWHERE]:
        after = _budget(tx, person)
        events.record(tx, "user.budget_changed", before, after, team_id=team_id or None, user_id=person.id)


def _budget(tx: Transaction, person: Person) -> Values:
    budget = budgets.of_person(tx, person.id)
    return {"budget": dollars(budget.budget or 0), "period": budget.period} if budget else {}


def set_disabled(
    tx: Transaction, reference: str, disabled: bool, by: Literal["operator", "scim"] = "operator"
) -> Person:
    """Providers send `active` with every update, so SCIM does not undo what an operator did."""
    person = find(tx, reference)
    if by == "scim" and person.disabled_by == "operator":
        return person
    if person.disabled_at and not disabled and person.role == "operator":
        roles.check_may_admit_operator(tx)
    with changing(tx, person):
        person.disabled_at = (person.disabled_at or clock.now()) if disabled else None
        person.disabled_by = by if disabled else None
        person.scim_deleted_at = person.scim_deleted_at if disabled else None  # or SCIM could not stop them
    return person


def forget_identity(tx: Transaction, person: Person) -> None:
    """The next to sign in with their verified address takes the account, as after a change of provider."""
    with changing(tx, person):
        person.issuer = person.subject = None
        person.grants = [grant for grant in person.grants if not grant.by_group]


def revoke_keys(tx: Transaction, person: Person) -> None:
    for key in management.keys(tx, None, sys.maxsize - 1, owner_id=person.id).rows:
        revoke_key(tx, str(key.id))
