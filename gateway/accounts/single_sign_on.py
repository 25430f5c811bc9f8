"""From whom an identity provider vouches for, to a person with their groups' roles and a session."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

from .. import clock
from ..billing.rate_limits import use_quota
from ..config.auth import OidcConfig
from ..errors import Forbidden
from ..store import users
from ..store.transaction import Transaction
from ..store.users import EVERYWHERE, Grant, Person, Role
from . import events, people, sessions
from .accounts import OPERATORS

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Identity:
    """What the provider says of one who has signed in there."""

    issuer: str
    subject: str
    email: str | None  # only if it is verified
    name: str | None
    groups: frozenset[str]


def sign_in(tx: Transaction, identity: Identity, config: OidcConfig) -> str | Forbidden:
    """Gives a session's token. A refusal is returned, not raised, so that the loss of a group is kept."""
    grants = list(_grants(tx, identity, config))
    person = users.with_identity(tx, identity.issuer, identity.subject)
    holder = users.with_email(tx, identity.email) if identity.email else None
    if person is None:
        if identity.email is None:
            message = "the identity provider has not verified your address, so it opens no account"
            return Forbidden(message, code="email_not_verified")
        if holder and holder.subject:
            message = "your address belongs to another identity here; an operator can release it"
            return _refused(tx, holder, Forbidden(message, code="email_taken"))
        if not (holder or grants):
            return _no_role()
        person = holder or people.add(tx, identity.email)
    if person.disabled_at:
        return _refused(tx, person, Forbidden("your account is disabled", code="user_disabled"))
    with people.changing(tx, person):
        person.issuer, person.subject = identity.issuer, identity.subject
        if not person.scim_name:  # or the two would undo each other's changes
            person.name = identity.name or person.name
            person.email = person.email if holder else identity.email or person.email
        person.grants = [grant for grant in person.grants if not grant.by_group] + grants
    return sessions.begin_for(tx, person, "oidc") if person.grants else _refused(tx, person, _no_role())


def _no_role() -> Forbidden:
    return Forbidden("none of your groups has a role here; ask a team's admin to invite you", code="no_role")


def _refused(tx: Transaction, person: Person, refusal: Forbidden) -> Forbidden:
    if use_quota(tx, events.REFUSALS, f"person {person.id}", clock.now()).granted:
        events.record(tx, "user.refused", after={"reason": refusal.code}, user_id=person.id)
    return refusal


def _grants(tx: Transaction, identity: Identity, config: OidcConfig) -> Iterator[Grant]:
    given: dict[str | None, list[Role]] = {}
    for group in identity.groups & config.groups.keys():
        given.setdefault(config.groups[group].team, []).append(config.groups[group].role)
    for name, roles in given.items():
        team = None if name is None else tx.team_named(name)
        if name is None or (team and not team.deleted_at and name != OPERATORS):
            yield Grant(team.id if team else EVERYWHERE, name, users.highest(roles), by_group=True)
        else:
            log.warning("auth.oidc.groups: there is no team %r; create it with `tollway teams create`", name)
