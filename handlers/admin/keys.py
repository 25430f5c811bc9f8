"""Managing keys with an operator's key."""

from ...gateway.accounts import accounts, key_search
from ...gateway.reports import records
from ...gateway.store.transaction import Transaction
from ...generated import operations as op
from ...generated.models import (
    AdminKey,
    AdminKeyChange,
    AdminKeyImport,
    AdminKeyImportRequest,
    AdminKeyList,
    AdminKeyLookup,
    AdminKeyRequest,
    AdminNewKey,
    AdminRotationRequest,
)
from ..call import Call, handles
from . import _accounts


@handles(op.list_keys)
async def list_keys(call: Call[None, op.ListKeysParameters]) -> AdminKeyList:
    return await _listing(call, None)


@handles(op.list_team_keys)
async def list_team_keys(call: Call[None, op.ListTeamKeysParameters]) -> AdminKeyList:
    return await _listing(call, call.parameters["team"])


@handles(op.create_team_key)
async def create_team_key(call: Call[AdminKeyRequest, op.CreateTeamKeyParameters]) -> AdminNewKey:
    return await _accounts.create_key(call, call.parameters["team"], call.body)


@handles(op.import_keys)
async def import_keys(call: Call[AdminKeyImportRequest]) -> AdminKeyImport:
    body = call.body
    return await _accounts.import_keys(
        call, body["export"], body.get("team"), body.get("credit"), body.get("accept_loss", [])
    )


@handles(op.look_up_key)
async def look_up_key(call: Call[AdminKeyLookup]) -> AdminKeyList:
    key = await call.deployment.store.read(key_search.pasted_key, None, call.body["key"])
    return {"data": [records.of_key(key)] if key else [], "has_more": False}


@handles(op.get_key)
async def get_key(call: Call[None, op.GetKeyParameters]) -> AdminKey:
    return records.of_key(await call.deployment.store.read(accounts.find_key, call.parameters["key_id"]))


@handles(op.edit_key)
async def edit_key(call: Call[AdminKeyChange, op.EditKeyParameters]) -> AdminKey:
    return records.of_key(await _accounts.edit_key(call, call.parameters["key_id"], call.body))


@handles(op.rotate_key)
async def rotate_key(call: Call[AdminRotationRequest, op.RotateKeyParameters]) -> AdminNewKey:
    return await _accounts.rotate_key(call, call.parameters["key_id"], call.body.get("grace"))


@handles(op.revoke_key)
async def revoke_key(call: Call[None, op.RevokeKeyParameters]) -> AdminKey:
    return records.of_key(await call.change(accounts.revoke_key, call.parameters["key_id"]))


async def _listing(call: Call[None, op.ListKeysParameters], team: str | None) -> AdminKeyList:
    query = call.parameters

    def read(tx: Transaction) -> AdminKeyList:
        owner = None if team is None else accounts.find_team(tx, team)
        page = key_search.search(
            tx, owner, _accounts.page_size(query), query.get("after"), query.get("find", "")
        )
        return {"data": list(map(records.of_key, page.rows)), "has_more": page.has_more}

    return await call.scan(read)
