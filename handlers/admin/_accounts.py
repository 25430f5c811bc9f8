"""What the admin API's operations and the console's forms share."""

from typing import NotRequired, TypedDict

from ...gateway.accounts import accounts, credit, key_import, terms
from ...gateway.accounts.credit import Change
from ...gateway.errors import Forbidden, TooLarge
from ...gateway.reports import records
from ...gateway.store.rows import Key
from ...gateway.store.transaction import Transaction
from ...generated.models import AdminKeyImport, AdminNewKey, AdminTeam
from ..call import Call

PAGE_SIZE = 20
MAX_IMPORT_BYTES = 2**20


class _Paged(TypedDict):
    """The parameters of any list."""

    limit: NotRequired[int]


def page_size(parameters: _Paged) -> int:
    return int(parameters.get("limit", PAGE_SIZE))  # JSON Schema lets 5.0 pass as an integer


async def add_team(call: Call, given: terms.Given) -> AdminTeam:
    start, chosen = terms.amount(given.get("credit", "0"), "credit"), terms.of_team(given, _model_ids(call))
    return records.of_team(await call.change(accounts.create_team, given.get("name", ""), start, **chosen))


async def set_limits(call: Call, name: str, given: terms.Given) -> AdminTeam:
    store = call.deployment.store
    chosen = terms.of_team(given, _model_ids(call, (await store.read(accounts.find_team, name)).models))
    team = await call.change(accounts.set_limits, name, chosen)
    record = records.of_team(team)
    if "models" in chosen and (
        warnings := await call.scan(lambda tx: accounts.model_warnings(tx, team, _model_ids(call)))
    ):
        record["warnings"] = warnings
    return record


async def import_keys(
    call: Call, export: str, team: str | None, opening_credit: str | None, accepted: list[str]
) -> AdminKeyImport:
    # Measured without its encoding for the way here, and the CRs that a browser adds.
    if (size := len(export.encode(errors="replace")) - export.count("\r")) > MAX_IMPORT_BYTES:
        message = (
            f"the export has {size:,} bytes, and this takes 1 MiB; split it, or run `tollway keys import`"
        )
        raise TooLarge(message, param="export")
    opening = None if opening_credit is None else terms.amount(opening_credit, "credit")
    models = call.deployment.config.models
    done = await call.change(key_import.import_keys, export, models, team, opening, accepted)
    return {"keys_added": done.keys, "teams_added": done.teams, "keys_known": done.known, "notes": done.notes}


async def top_up(call: Call, team: str, given: terms.Given) -> Change:
    amount, reference = terms.amount(given.get("amount", "")), given.get("reference", "")
    return await call.change(credit.top_up, team, amount, reference, call.author)


async def adjust(call: Call, team: str, given: terms.Given) -> Change:
    amount = terms.signed_amount(given["amount"]) if "amount" in given else None
    details = given.get("note", ""), given.get("reference", ""), given.get("inference_id")
    return await call.change(
        credit.adjust, team, amount, *details, call.author, bool(given.get("chargeback"))
    )


async def create_key(call: Call, team: str, given: terms.Given, secret: str | None = None) -> AdminNewKey:
    chosen, reference = terms.of_key(given, _model_ids(call)), given.get("reference")

    def write(tx: Transaction) -> AdminNewKey:
        payer = accounts.find_team(tx, team)
        made = accounts.create_key(
            tx, payer, reference=reference, secret=secret, owner=given.get("owner"), **chosen
        )
        return _shown(tx, made)

    call.reply_headers["cache-control"] = "no-store"
    return await call.change(write)


async def edit_key(call: Call, key_id: str, given: terms.Given) -> Key:
    def write(tx: Transaction) -> Key:
        key = _customer_key(tx, key_id)
        return accounts.set_key_terms(tx, key, terms.of_key(given, _model_ids(call, key.models)))

    return await call.change(write)


async def rotate_key(call: Call, key_id: str, grace: str | None, secret: str | None = None) -> AdminNewKey:
    seconds = terms.grace(accounts.DEFAULT_GRACE if grace is None else grace)
    call.reply_headers["cache-control"] = "no-store"
    return await call.change(
        lambda tx: _shown(tx, accounts.rotate_key(tx, _customer_key(tx, key_id), seconds, secret))
    )


def _model_ids(call: Call, kept: list[str] | None = None) -> terms.ModelIds:
    """A list may keep a model that has left the config, or it could not be saved again."""
    return {name: name for name in kept or ()} | call.deployment.models.ids()


def _customer_key(tx: Transaction, key_id: str) -> Key:
    """An operator's key that leaks must not be able to renew itself, or to take another over."""
    key = accounts.find_key(tx, key_id)
    if key.grant == accounts.OPERATOR_GRANT:
        raise Forbidden("only the command line changes or rotates an operator's key")
    return key


def _shown(tx: Transaction, secret: str) -> AdminNewKey:
    return {**records.of_key(accounts.find_key(tx, secret)), "key": secret}
