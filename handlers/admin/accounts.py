"""Managing the deployment with an operator's key."""

import os
import socket

from ...gateway.accounts import accounts
from ...gateway.accounts.credit import Change
from ...gateway.reports import records, runways
from ...gateway.store import management
from ...generated import operations as op
from ...generated.models import (
    AdminAdjustmentRequest,
    AdminBalanceList,
    AdminLimitsRequest,
    AdminRouteList,
    AdminSuspensionRequest,
    AdminTeam,
    AdminTeamList,
    AdminTeamRequest,
    AdminTopUp,
    AdminTopUpList,
    AdminTopUpRequest,
)
from ..call import Call, handles
from ._accounts import add_team, adjust, page_size, set_limits, top_up


@handles(op.list_teams)
async def list_teams(call: Call[None, op.ListTeamsParameters]) -> AdminTeamList:
    query = call.parameters
    page = await call.deployment.store.read(
        management.teams, page_size(query), query.get("after", ""), with_deleted=query.get("deleted", False)
    )
    return {"data": list(map(records.of_team, page.rows)), "has_more": page.has_more}


@handles(op.list_balances)
async def list_balances(call: Call[None, op.ListBalancesParameters]) -> AdminBalanceList:
    query = call.parameters
    found = await call.scan(lambda tx: runways.read_runways(tx, query.get("sort", runways.DEFAULT_ORDER)))
    page = runways.page_of(found, page_size(query), query.get("after", ""))
    return {"data": runways.records(page.rows), "has_more": page.has_more}


@handles(op.create_team)
async def create_team(call: Call[AdminTeamRequest]) -> AdminTeam:
    return await add_team(call, call.body)


@handles(op.get_team)
async def get_team(call: Call[None, op.GetTeamParameters]) -> AdminTeam:
    return records.of_team(await call.deployment.store.read(accounts.find_team, call.parameters["team"]))


@handles(op.limit_team)
async def limit_team(call: Call[AdminLimitsRequest, op.LimitTeamParameters]) -> AdminTeam:
    return await set_limits(call, call.parameters["team"], call.body)


@handles(op.suspend_team)
async def suspend_team(call: Call[AdminSuspensionRequest, op.SuspendTeamParameters]) -> AdminTeam:
    team, reason = call.parameters["team"], call.body.get("reason")
    return records.of_team(await call.change(accounts.set_suspended, team, True, reason))


@handles(op.resume_team)
async def resume_team(call: Call[None, op.ResumeTeamParameters]) -> AdminTeam:
    return records.of_team(await call.change(accounts.set_suspended, call.parameters["team"], False))


@handles(op.delete_team)
async def delete_team(call: Call[None, op.DeleteTeamParameters]) -> AdminTeam:
    return records.of_team(await call.change(accounts.delete_team, call.parameters["team"]))


@handles(op.list_top_ups)
async def list_top_ups(call: Call[None, op.ListTopUpsParameters]) -> AdminTopUpList:
    store = call.deployment.store
    team = await store.read(accounts.find_team, call.parameters["team"])
    page = await store.read(
        management.top_ups, team, page_size(call.parameters), call.parameters.get("after")
    )
    return {"data": list(map(records.of_top_up, page.rows)), "has_more": page.has_more}


@handles(op.create_top_up)
async def create_top_up(call: Call[AdminTopUpRequest, op.CreateTopUpParameters]) -> AdminTopUp:
    return _recorded(call, await top_up(call, call.parameters["team"], call.body))


@handles(op.create_adjustment)
async def create_adjustment(
    call: Call[AdminAdjustmentRequest, op.CreateAdjustmentParameters],
) -> AdminTopUp:
    return _recorded(call, await adjust(call, call.parameters["team"], call.body))


def _recorded(call: Call, change: Change) -> AdminTopUp:
    if change.repeated:
        call.reply_headers["idempotent-replayed"] = "true"
    return records.of_top_up(change.record)


@handles(op.list_routes)
async def list_routes(call: Call[None]) -> AdminRouteList:
    return {
        "worker": f"{socket.gethostname()}:{os.getpid()}",
        "data": [
            {
                "model": model.id,
                "upstream": each.route.upstream.name,
                "kind": each.route.upstream.config.kind,
                "upstream_model": each.route.model,
                "state": "cooling" if each.route.health.is_down else "serving",
                "failed_calls": each.route.health.failed_calls,
                "last_failure": {"at": int(failure.at), "kind": failure.kind}
                if (failure := each.route.health.last_failure)
                else None,
                "weight": each.weight,
                "running": each.route.upstream.slots.used,
                "queued": each.route.upstream.slots.queued,
                "context_window": each.window.size,
                "counts": [
                    {
                        "counter": counter,
                        "compared": seen.compared,
                        "equal": seen.equal,
                        "below": seen.below,
                        "most_below": seen.most_below,
                        "most_above": seen.most_above,
                    }
                    for counter, seen in each.counter.statistics.items()
                ],
            }
            for model in call.deployment.catalog.models.values()
            for each in model.destinations
        ],
    }
