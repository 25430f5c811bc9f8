"""Sign-in links, and the mail that carries them. A link works once, and is stored as a hash."""

import re
import secrets

from .. import clock
from ..billing.rate_limits import Policy, require_quota, use_quota
from ..config import Config
from ..errors import Unauthorized
from ..store import outbox, users
from ..store.transaction import Transaction
from ..store.users import Person
from . import events, sessions
from .accounts import digest

ASKED_MINUTES = 15
INVITED_HOURS = 24
MAILS = Policy("sign-in mails", 5, 3600)  # to one mailbox
INVITATIONS = Policy("invitations", 100, 3600)  # by one person


def create(tx: Transaction, person: Person, public_url: str, seconds: int) -> str:
    """The token is in the fragment, which reaches no proxy's log."""
    token, now = secrets.token_urlsafe(32), clock.now()
    users.add_link(tx, digest(token), person.id, now + seconds, now)
    events.record(tx, "user.link_made", user_id=person.id)
    return f"{public_url}/console/sign-in/link#{token}"


def digest_of(text: str) -> str:
    """`text` is a link, or its token."""
    return digest(text.strip().rpartition("#")[2])


def redeem(tx: Transaction, text: str) -> str:
    """Gives a session's token."""
    person = users.of_link(tx, digest_of(text), clock.now())
    if person is None or not sessions.may_sign_in(person):
        raise Unauthorized("this link has been used, or has expired; ask for another", code="invalid_link")
    users.remove_links(tx, person.id)
    return sessions.begin_for(tx, person, "link")


def is_for(person: Person, config: Config) -> bool:
    """One whom the provider knows always signs in there, so that their groups are looked at."""
    return config.auth.allows_mailed_links and not (config.auth.oidc and person.subject)


def mail_on_request(tx: Transaction, email: str, config: Config, public_url: str) -> None:
    person = users.with_email(tx, email)
    if person and sessions.may_sign_in(person) and is_for(person, config) and may_mail(tx, person.email):
        link = create(tx, person, public_url, ASKED_MINUTES * 60)
        text = (
            f"Open this link to sign in. It works once, within {ASKED_MINUTES} minutes.\n\n{link}\n\n"
            "If you did not ask for it, you need do nothing.\n"
        )
        outbox.add_mail(
            tx, person.email, f"Sign in to {config.site.name}", text, clock.now() + ASKED_MINUTES * 60
        )


def mail_invitation(tx: Transaction, person: Person, config: Config, public_url: str) -> bool:
    """False if nothing is sent."""
    author, now = tx.author, clock.now()
    if author.user_id:
        require_quota(tx, INVITATIONS, str(author.user_id), now)
    if not (config.mail and (is_for(person, config) or config.auth.oidc) and may_mail(tx, person.email)):
        return False
    way_in = f"Sign in with your organization's account:\n\n{public_url}/console/sign-in"
    if is_for(person, config):
        link = create(tx, person, public_url, INVITED_HOURS * 3600)
        way_in = f"Open this link to sign in. It works once, within {INVITED_HOURS} hours.\n\n{link}"
    inviter = author.name if author.user_id else "An operator"
    name = config.site.name
    text = f"{inviter} has invited you to {name}, where you get keys for language models.\n\n{way_in}\n"
    outbox.add_mail(tx, person.email, f"You are invited to {name}", text, now + INVITED_HOURS * 3600)
    return True


def may_mail(tx: Transaction, email: str) -> bool:
    """Counts one mail. An address with a +tag reaches the same mailbox as one without."""
    return use_quota(tx, MAILS, digest(re.sub(r"\+[^@]*", "", email)), clock.now()).granted
