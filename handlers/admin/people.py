"""Managing people, and reading events, with an operator's key."""

from ...gateway.accounts import people
from ...gateway.reports import event_records, records
from ...gateway.store import events, users
from ...gateway.store.transaction import Transaction
from ...generated import operations as op
from ...generated.models import (
    AdminEventList,
    AdminInvitation,
    AdminInvitationRequest,
    AdminUser,
    AdminUserChange,
    AdminUserList,
)
from ..call import Call, handles
from ..console._pages import team_in_view
from . import _people
from ._accounts import page_size


@handles(op.list_users)
async def list_users(call: Call[None, op.ListUsersParameters]) -> AdminUserList:
    team, query = await team_in_view(call), call.parameters

    def read(tx: Transaction) -> AdminUserList:
        team_id = team.id if team else None
        page = users.page(tx, team_id, page_size(query), query.get("after", ""), query.get("find", ""))
        return {"data": [records.of_person(tx, each) for each in page.rows], "has_more": page.has_more}

    return await call.scan(read)


@handles(op.invite_user)
async def invite_user(call: Call[AdminInvitationRequest]) -> AdminInvitation:
    return await _people.invite(call, call.body)


@handles(op.get_user)
async def get_user(call: Call[None, op.GetUserParameters]) -> AdminUser:
    user_id = call.parameters["user_id"]
    return await call.deployment.store.read(lambda tx: records.of_person(tx, people.find(tx, user_id)))


@handles(op.edit_user)
async def edit_user(call: Call[AdminUserChange, op.EditUserParameters]) -> AdminUser:
    return await _people.edit(call, call.parameters["user_id"], call.body)


@handles(op.disable_user)
async def disable_user(call: Call[None, op.DisableUserParameters]) -> AdminUser:
    return await _people.set_disabled(call, call.parameters["user_id"], True)


@handles(op.enable_user)
async def enable_user(call: Call[None, op.EnableUserParameters]) -> AdminUser:
    return await _people.set_disabled(call, call.parameters["user_id"], False)


@handles(op.list_events)
async def list_events(call: Call[None, op.ListEventsParameters]) -> AdminEventList:
    team, query = await team_in_view(call), call.parameters

    def read(tx: Transaction) -> AdminEventList:
        page = events.page(
            tx, event_records.read_filter(tx, team, query), page_size(query), query.get("after")
        )
        return {"data": list(map(event_records.of_event, page.rows)), "has_more": page.has_more}

    return await call.scan(read)
