"""The pages of teams and keys. Each form does what the admin API's operation does."""

import secrets
from urllib.parse import quote, urlencode

from ...gateway.accounts import accounts, key_search
from ...gateway.accounts.credit import Change
from ...gateway.errors import BadRequest, Refusal, TooLarge
from ...gateway.reports import runways
from ...gateway.store import management
from ...gateway.store.transaction import Transaction
from ...generated import operations as op
from ...generated.models import (
    AdjustmentForm,
    AdminKeyImport,
    ConsoleForm,
    DeletionForm,
    KeyForm,
    KeyImportForm,
    LimitsForm,
    RotationForm,
    SearchForm,
    SuspensionForm,
    TeamForm,
    TopUpForm,
)
from ..admin import _accounts as admin
from ..admin import accounts as operations
from ..call import Call, Content, Redirect, handles
from . import _edits
from ._forms import form_page, secret_of_form, sent, typed
from ._pages import go_to, may, page, team_in_view

TEAMS_PAGE_SIZE = 50
LIST_PAGE_SIZE = 20
MAX_SEARCH_LENGTH = 100


@handles(op.show_teams)
async def show_teams(call: Call[None, op.ShowTeamsParameters]) -> Content:
    return await _teams_page(call, call.parameters)


@handles(op.submit_search)
async def submit_search(call: Call[SearchForm, op.SubmitSearchParameters]) -> Redirect:
    team, text = await team_in_view(call), call.body.get("find", "")
    if key := await call.deployment.store.read(key_search.pasted_key, team, text):
        return go_to(call, f"/console/keys/{key.id}")
    query = f"?{urlencode({'find': key_search.searched_for(text)[:MAX_SEARCH_LENGTH]})}"
    return _to_team(call, team.name, query) if team else go_to(call, f"/console/teams{query}")


@handles(op.submit_team)
async def submit_team(call: Call[TeamForm]) -> Content | Redirect:
    try:
        team = await admin.add_team(call, typed(call.body))
    except BadRequest as problem:
        return await _teams_page(call, {}, problem)
    return _to_team(call, team["name"])


@handles(op.submit_key_import)
async def submit_key_import(call: Call[KeyImportForm]) -> Content:
    given = typed(call.body)
    try:
        done = await admin.import_keys(
            call,
            call.body.get("export", ""),
            given.get("team"),
            given.get("credit"),
            [given.get("accept_loss", "")],
        )
    except (BadRequest, TooLarge) as problem:
        problem.param = problem.param or "export"
        return await _teams_page(call, {}, problem, "import")
    return await _teams_page(call, {}, imported=done)


@handles(op.show_team)
async def show_team(call: Call[None, op.ShowTeamParameters]) -> Content:
    return await _team_page(call, call.parameters)


@handles(op.submit_top_up)
async def submit_top_up(call: Call[TopUpForm, op.SubmitTopUpParameters]) -> Content | Redirect:
    try:
        return _after_payment(call, await admin.top_up(call, call.parameters["team"], typed(call.body)))
    except BadRequest as problem:
        return await _team_page(call, {"team": call.parameters["team"]}, problem, "top-up")


@handles(op.submit_adjustment)
async def submit_adjustment(call: Call[AdjustmentForm, op.SubmitAdjustmentParameters]) -> Content | Redirect:
    try:
        return _after_payment(call, await admin.adjust(call, call.parameters["team"], typed(call.body)))
    except BadRequest as problem:
        return await _team_page(call, {"team": call.parameters["team"]}, problem, "adjustment")


@handles(op.submit_limits)
async def submit_limits(call: Call[LimitsForm, op.SubmitLimitsParameters]) -> Content | Redirect:
    try:
        stored = await call.deployment.store.read(accounts.find_team, call.parameters["team"])
        team = await admin.set_limits(call, stored.name, _edits.to_save(call.body, _edits.of_team(stored)))
    except BadRequest as problem:
        return await _team_page(call, {"team": call.parameters["team"]}, problem, "limits")
    return _to_team(call, team["name"], "?notice=saved")


@handles(op.submit_suspension)
async def submit_suspension(call: Call[SuspensionForm, op.SubmitSuspensionParameters]) -> Redirect:
    reason = typed(call.body).get("reason")
    team = await call.change(accounts.set_suspended, call.parameters["team"], True, reason)
    return _to_team(call, team.name)


@handles(op.submit_resumption)
async def submit_resumption(call: Call[ConsoleForm, op.SubmitResumptionParameters]) -> Redirect:
    team = await call.change(accounts.set_suspended, call.parameters["team"], False)
    return _to_team(call, team.name)


@handles(op.submit_deletion)
async def submit_deletion(call: Call[DeletionForm, op.SubmitDeletionParameters]) -> Content | Redirect:
    name = call.parameters["team"]
    if call.body.get("name", "").strip() != name:
        problem = BadRequest(f"to delete the team, type its name, {name}", param="name")
        return await _team_page(call, {"team": name}, problem, "deletion")
    await call.change(accounts.delete_team, name)
    return _to_team(call, name)


@handles(op.submit_key)
async def submit_key(call: Call[KeyForm, op.SubmitKeyParameters]) -> Content:
    team, given = call.parameters["team"], typed(call.body)
    try:
        key = await admin.create_key(call, team, given, secret_of_form(call, team))
    except BadRequest as problem:
        return await _team_page(call, {"team": team}, problem, "key")
    return await _team_page(call, {"team": team}, secret=key["key"])


@handles(op.show_key)
async def show_key(call: Call[None, op.ShowKeyParameters]) -> Content:
    return await _key_page(call, call.parameters)


@handles(op.submit_key_change)
async def submit_key_change(call: Call[KeyForm, op.SubmitKeyChangeParameters]) -> Content | Redirect:
    key_id = call.parameters["key_id"]
    try:
        stored = await call.deployment.store.read(accounts.find_key, key_id)
        key = await admin.edit_key(call, key_id, _edits.to_save(call.body, _edits.of_key(stored)))
    except BadRequest as problem:
        return await _key_page(call, {"key_id": key_id}, problem, "key")
    return go_to(call, f"/console/keys/{key.id}?notice=saved")


@handles(op.submit_rotation)
async def submit_rotation(call: Call[RotationForm, op.SubmitRotationParameters]) -> Content:
    key_id = call.parameters["key_id"]
    try:
        key = await admin.rotate_key(
            call, key_id, typed(call.body).get("grace"), secret_of_form(call, key_id)
        )
    except BadRequest as problem:
        return await _key_page(call, {"key_id": key_id}, problem, "rotation")
    return await _key_page(call, {"key_id": str(key["id"])}, secret=key["key"])


@handles(op.submit_revocation)
async def submit_revocation(call: Call[ConsoleForm, op.SubmitRevocationParameters]) -> Redirect:
    key = await call.change(accounts.revoke_key, call.parameters["key_id"])
    return _to_team(call, key.team.name) if may(call, "showTeam") else go_to(call, "/console/me")


@handles(op.show_routes)
async def show_routes(call: Call[None]) -> Content:
    return await page(call, "routes", routes=await operations.list_routes(call))


def _to_team(call: Call, name: str, query: str = "") -> Redirect:
    return go_to(call, f"/console/teams/{quote(name, safe='')}{query}")


def _after_payment(call: Call, change: Change) -> Redirect:
    return _to_team(call, change.record.team, f"?notice={'repeated' if change.repeated else 'paid'}")


async def _teams_page(
    call: Call,
    query: op.ShowTeamsParameters,
    problem: Refusal | None = None,
    form: str = "team",
    imported: AdminKeyImport | None = None,
) -> Content:
    find, after = key_search.searched_for(query.get("find", "")), query.get("after", "")
    sort = query.get("sort", runways.DEFAULT_ORDER)

    def read(tx: Transaction) -> dict[str, object]:
        teams = runways.read_runways(tx, sort, find)
        return {
            "teams": runways.page_of(teams, TEAMS_PAGE_SIZE, after),
            "low": sum(each.is_low for each in teams),
            "keys": management.keys(tx, None, LIST_PAGE_SIZE, find=find) if find and not after else None,
        }

    found = await call.scan(read)
    return await form_page(call, "teams", problem, form, find=find, sort=sort, imported=imported, **found)


async def _team_page(
    call: Call,
    query: op.ShowTeamParameters,
    problem: BadRequest | None = None,
    form: str = "",
    secret: str = "",
) -> Content:
    find = key_search.searched_for(query.get("find", ""))

    def read(tx: Transaction) -> dict[str, object]:
        team = accounts.find_team(tx, query["team"])
        return {
            "team": team,
            "limits": _edits.to_show(_edits.of_team(team), sent(call) if form == "limits" else None),
            "warnings": accounts.model_warnings(tx, team, call.deployment.models.ids()),
            "keys": management.keys(tx, team, LIST_PAGE_SIZE, query.get("keys_after"), find),
            "top_ups": management.top_ups(tx, team, LIST_PAGE_SIZE, query.get("top_ups_after")),
        }

    values = await call.scan(read)
    # A form comes with its idempotency key, so that sending it twice pays once.
    values["references"] = [f"console-{secrets.token_hex(8)}" for _ in range(2)]
    values |= {"find": find, "notice": query.get("notice"), "secret": secret}
    return await form_page(call, "team", problem, form, **values)


async def _key_page(
    call: Call,
    query: op.ShowKeyParameters,
    problem: BadRequest | None = None,
    form: str = "",
    secret: str = "",
) -> Content:
    key = await call.deployment.store.read(accounts.find_key, query["key_id"])
    fields = _edits.to_show(_edits.of_key(key), sent(call) if form == "key" else None)
    return await form_page(
        call, "key", problem, form, key=key, fields=fields, notice=query.get("notice"), secret=secret
    )
