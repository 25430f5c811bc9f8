"""Handing out the alerts that have been noted: a message in the outbox for each who is to be told."""

import logging
from urllib.parse import urlencode

from .. import clock
from ..accounts.people import addresses
from ..billing.rate_limits import Policy
from ..config import Config
from ..store import alerts, outbox, users
from ..store.alerts import Alert
from ..store.transaction import Transaction
from .webhooks import Webhook
from .wording import describe

AT_ONCE = 50
WRITE_OFFS = Policy("alerts of write-offs", 5, 3600)  # for all teams together
BUDGETS = Policy("alerts of keys' and end users' budgets", 600, 3600)  # for each team, which can make many

log = logging.getLogger(__name__)


def hand_out(tx: Transaction, config: Config, public_url: str) -> None:
    """An alert that nobody wants ends here."""
    webhooks = [Webhook(place, each) for place, each in enumerate(config.webhooks)]
    for alert in alerts.take_pending(tx, AT_ONCE):
        wanting = [each for each in webhooks if alert.type in each.config.events]
        people = _concerned(tx, alert) if config.mail and alert.type in config.mail.events else []
        if not (wanting or people) or _is_one_too_many(tx, alert):
            continue
        if alert.type.startswith("budget."):
            owner = users.numbered(tx, alert.user_id) if alert.user_id else None
            alert.data["owner"] = owner and owner.email
        message_id = outbox.new_id()
        for webhook in wanting:
            outbox.add(tx, webhook.id, message_id, webhook.body(alert))
        headline, details = describe(alert)
        is_for_sale = alert.type == "balance.low" and config.payments.stripe
        page = f"/console/billing?{urlencode({'team': alert.data['team']})}" if is_for_sale else "/console"
        for address in people:
            outbox.add_mail(tx, address, headline, f"{headline}.\n\n{details}\n\n{public_url}{page}\n")


def _concerned(tx: Transaction, alert: Alert) -> list[str]:
    match alert.type, alert.data.get("kind"):
        case (("budget.threshold" | "budget.exhausted"), "key"):
            return addresses(tx, user_id=alert.user_id, team_id=alert.team_id)
        case (("budget.threshold" | "budget.exhausted"), "person"):
            return addresses(tx, user_id=alert.user_id)  # it counts what other teams' keys have spent
        case (("budget.threshold" | "budget.exhausted"), _):
            return []  # end users are too many for mail
        case "balance.low", _:
            return addresses(tx, team_id=alert.team_id, operators=True)
    return addresses(tx, operators=True)


def _is_one_too_many(tx: Transaction, alert: Alert) -> bool:
    if alert.type == "request.written_off":
        policy, whose = WRITE_OFFS, "the deployment"
    elif alert.data.get("kind") in ("key", "end_user"):
        policy, whose = BUDGETS, f"team {alert.data['team']!r}"
    else:
        return False
    used, _ = tx.use_quota(policy.name, whose, policy.window, clock.now())
    if used == policy.quota + 1:
        log.warning("%s has had %d %s within an hour; the rest are dropped", whose, policy.quota, policy.name)
    return used > policy.quota
