"""The ledger's rows as the admin API, the command line and the CSV give them."""

from dataclasses import fields
from typing import cast

from ...generated.models import (
    AdminKey,
    AdminLogRow,
    AdminPayment,
    AdminTeam,
    AdminTopUp,
    AdminUser,
    KeyStanding,
)
from ..accounts.accounts import grace_end, team_state
from ..billing import budgets
from ..billing.budgets import Funds
from ..billing.dates import moment
from ..billing.money import dollars
from ..billing.standing import key_state
from ..store.management import TopUp
from ..store.payments import Payment
from ..store.rows import Entry, Key, Team
from ..store.transaction import Transaction
from ..store.users import Person

_LOGGED = [field.name for field in fields(Entry) if field.name not in ("team_id", "end_user")]


def of_team(team: Team) -> AdminTeam:
    return {
        "name": team.name,
        "balance": dollars(team.balance),
        "held": dollars(team.held),
        "spent": dollars(team.spent),
        "credit": dollars(team.credit),
        "tpm": team.tpm,
        "rpm": team.rpm,
        "state": team_state(team),
        "suspension_reason": team.suspension_reason,
        "models": team.models,
        "allowance": None if team.allowance is None else dollars(team.allowance),
        "period": team.period,
        "renews_at": moment(team.renews_at) if team.period and team.renews_at else None,
        "store_responses": team.store_responses,
        "provider_tools": team.provider_tools,
        "retention_days": team.retention_days,
    }


def of_key(key: Key) -> AdminKey:
    grace_ends_at = grace_end(key)
    return {
        "id": key.id,
        "hint": key.hint,
        "team": key.team.name,
        "name": key.name,
        "grant": key.grant,
        "state": key_state(key),
        "spent": dollars(key.spent),
        "budget": None if key.budget is None else dollars(key.budget),
        "created_at": moment(key.created_at),
        "expires_at": None if key.expires_at is None else moment(key.expires_at),
        "period": key.period,
        "budget_used": dollars(key.budget_used),
        "renews_at": None if key.renews_at is None else moment(key.renews_at),
        "models": key.models,
        "tpm": key.tpm,
        "rpm": key.rpm,
        "old_secret_expires_at": moment(grace_ends_at) if grace_ends_at else None,
        "owner": key.owner,
        "user_budget": None if key.user_budget is None else dollars(key.user_budget),
        "user_period": key.user_period,
    }


def of_standing(funds: Funds, models: list[str]) -> KeyStanding:
    key, team = of_key(funds.key), of_team(funds.key.team)
    return {
        "id": key["id"],
        "hint": key["hint"],
        "name": key["name"],
        "expires_at": key["expires_at"],
        "models": models,
        "tpm": key["tpm"],
        "rpm": key["rpm"],
        "left": dollars(funds.left),
        "team": {
            "name": team["name"],
            "balance": team["balance"],
            "renews_at": team["renews_at"],
            "tpm": team["tpm"],
            "rpm": team["rpm"],
        },
        "budgets": [
            {
                "of": each.kind,
                "budget": dollars(each.budget),
                "used": dollars(each.budget_used),
                "left": dollars(each.left),
                "period": each.period,
                "renews_at": None if each.renews_at is None else moment(each.renews_at),
            }
            for each in funds.budgets
            if each.budget is not None
        ],
    }


def of_person(tx: Transaction, person: Person) -> AdminUser:
    budget = budgets.of_person(tx, person.id)
    counting = {grant.team: grant for grant in person.grants if grant.team}
    return {
        "id": person.id,
        "email": person.email,
        "name": person.name,
        "state": "disabled" if person.disabled_at else "active",
        "role": person.role,
        "teams": [
            {"team": team, "role": each.role, "by_group": each.by_group} for team, each in counting.items()
        ],
        "budget": dollars(budget.budget or 0) if budget else None,
        "budget_used": dollars(budget.budget_used) if budget else None,
        "period": budget.period if budget else None,
        "renews_at": moment(budget.renews_at) if budget and budget.renews_at else None,
        "created_at": moment(person.created_at),
        "signed_in_at": moment(person.signed_in_at) if person.signed_in_at else None,
    }


def of_payment(payment: Payment) -> AdminPayment:
    return {
        "id": payment.id,
        "team": payment.team,
        "at": moment(payment.at),
        "author": payment.author,
        "state": payment.state,
        "amount": dollars(payment.amount),
        "paid": dollars(payment.paid),
        "refunded": dollars(payment.refunded),
        "disputed": dollars(payment.disputed),
        "payment_intent": payment.intent_id,
        "receipt_url": payment.receipt_url,
    }


def of_top_up(top_up: TopUp) -> AdminTopUp:
    return {
        "id": top_up.id,
        "team": top_up.team,
        "amount": dollars(top_up.amount),
        "at": moment(top_up.at),
        "reference": top_up.reference,
        "key_id": top_up.key_id,
        "kind": top_up.kind,
        "note": top_up.note,
        "author": top_up.author,
        "inference_id": top_up.inference_id,
    }


def of_entry(entry: Entry, key: Key) -> AdminLogRow:
    record = {"team": key.team.name, "owner": key.owner} | {name: getattr(entry, name) for name in _LOGGED}
    record |= {"at": moment(entry.at), "cost": dollars(entry.cost), "write_off": dollars(entry.write_off)}
    record["provider_cost"] = None if entry.provider_cost is None else dollars(entry.provider_cost)
    record |= {"user": entry.end_user, "tags": entry.tags.split(",") if entry.tags else []}
    return cast(AdminLogRow, record)
