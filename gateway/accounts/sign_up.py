"""Open sign-up: a verified address gets a team of its own, or claims a trial's."""

import re
import secrets

from .. import clock
from ..billing.rate_limits import Policy, require_quota
from ..config import Config
from ..errors import BadRequest, Forbidden, NotFound, Unauthorized
from ..store import controls, outbox, trial_terms, users
from ..store.rows import Author, Team
from ..store.transaction import Transaction
from ..store.users import Grant, Person
from . import events, links, people, sessions, trials
from .accounts import digest

BY_CALLER = Policy("sign-ups", 10, 3600)
IN_ALL = Policy("sign-up mails", 1000, 3600)  # or a botnet could get the mail server blacklisted
MAX_TEAMS = 20  # of a person who claims a trial


def check_open(config: Config, *addresses: str | None) -> None:
    """`addresses` are the client's, and the mail address."""
    if config.auth.sign_up != "open":
        raise NotFound("this deployment has no open sign-up; people are invited")
    trials.check_not_blocked(config, *addresses)


def mail_link(tx: Transaction, email: str, caller: str, config: Config, public_url: str) -> None:
    """Nothing but the link is stored until it is used, and a known address is treated as a new one is."""
    check_open(config, tx.author.address, email)
    if "." not in email.partition("@")[2]:
        raise BadRequest("email: should be an address such as name@example.com", param="email")
    for policy, whose in ((BY_CALLER, caller), (IN_ALL, "")):
        require_quota(tx, policy, whose, clock.now())
    if links.may_mail(tx, email) and _may_enter(users.with_email(tx, email), config):
        token, now, name = secrets.token_urlsafe(32), clock.now(), config.site.name
        expires_at = now + links.ASKED_MINUTES * 60
        users.add_link(tx, digest(token), email, expires_at, now)
        text = (
            f"Open this link to finish signing up to {name}. It works once, within {links.ASKED_MINUTES} "
            f"minutes. If you have an account already, it signs you in.\n\n"
            f"{public_url}/console/sign-up/link#{token}\n\nIf you did not ask for it, you need do nothing.\n"
        )
        outbox.add_mail(tx, email, f"Finish signing up to {name}", text, expires_at)


def finish(tx: Transaction, link: str, trial_key: str | None, accepts_terms: bool, config: Config) -> str:
    """Gives a session's token. A refusal leaves the link unused."""
    email = users.address_of_link(tx, links.digest_of(link), clock.now())
    check_open(config, tx.author.address, email)
    person = users.with_email(tx, email) if email else None
    if email is None or not _may_enter(person, config):
        raise Unauthorized("this link has been used, or has expired; ask for another", code="invalid_link")
    if config.site.terms_url and not accepts_terms:
        raise BadRequest("to sign up, accept the terms of service", param="terms")
    with events.authored(tx, Author(email, address=tx.author.address)):
        person = person or people.add(tx, email)
        # An invitation that was never taken up must not cost anyone a team of their own.
        is_new = not person.role and not (person.signed_in_at and "admin" in person.teams.values())
        if is_new:
            events.record(tx, "user.signed_up", after={"terms": config.site.terms_url}, user_id=person.id)
        if trial_key:
            claim(tx, person.email, trial_key, config)
        elif is_new:
            _make_admin(tx, person, trials.create_unpaid_team(tx, _team_name(email), config.trial))
    users.remove_links(tx, person.id)
    return sessions.begin_for(tx, people.find(tx, email), "link")


def claim(tx: Transaction, email: str, secret: str, config: Config) -> Team:
    """Makes the person the admin of a trial's team and the owner of its key, even if that has expired."""
    check_open(config, tx.author.address, email)
    person, key = people.find(tx, email), tx.key_with_hash(digest(secret.strip()))
    if key and key.owner_id == person.id and person.teams.get(key.team.name) == "admin":
        return key.team  # the form was sent twice
    if key is None or key.revoked_at or key.team.suspended_at or not trial_terms.is_unclaimed(tx, key):
        message = "that is not a trial key, or it has been claimed or paid for already"
        raise BadRequest(message, code="not_a_trial_key", param="trial_key")
    if len(person.teams) >= MAX_TEAMS:
        raise Forbidden(f"a person who is in {MAX_TEAMS} teams can claim no more trials")
    trials.keep_open(tx, key.team)
    controls.set_owner(tx, key, person.id)
    _make_admin(tx, person, key.team)
    events.record(tx, "key.claimed", after={"owner": person.email}, key=tx.key(key.id))
    return key.team


def _may_enter(person: Person | None, config: Config) -> bool:
    return person is None or (not person.disabled_at and links.is_for(person, config))


def _make_admin(tx: Transaction, person: Person, team: Team) -> None:
    with people.changing(tx, person):
        person.grants.append(Grant(team.id, team.name, "admin", by_group=False))


def _team_name(email: str) -> str:
    """Nobody chooses it, so nobody can take another's name, or find out which names exist."""
    words = re.findall("[a-z0-9]+", re.split("[+@]", email)[0])
    return f"{'-'.join(words)[:24].rstrip('-') or 'team'}-{secrets.token_hex(4)}"
