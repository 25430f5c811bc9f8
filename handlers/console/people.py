"""The pages of people. Each form does what the admin API's operation does."""

from collections.abc import Collection

from ...gateway.accounts import people, roles, terms
from ...gateway.billing import budgets
from ...gateway.errors import BadRequest
from ...gateway.store import management, users
from ...gateway.store.rows import Team
from ...gateway.store.transaction import Transaction
from ...generated import operations as op
from ...generated.models import ConsoleForm, InvitationForm, PersonalBudgetForm, RoleForm
from ..admin import _people as admin
from ..call import Call, Content, Redirect, handles
from . import _edits
from ._forms import form_page, sent, typed
from ._pages import go_to, sees_all, team_in_view

PAGE_SIZE = 50


@handles(op.show_people)
async def show_people(call: Call[None, op.ShowPeopleParameters]) -> Content:
    query = call.parameters
    return await _people_page(call, await team_in_view(call), query.get("after", ""), query.get("find", ""))


@handles(op.submit_invitation)
async def submit_invitation(call: Call[InvitationForm]) -> Content | Redirect:
    given = typed(call.body)
    try:
        invited = await admin.invite(call, given)
    except BadRequest as problem:
        team = None
        if own := _administered(call):
            name = given["team"] if given.get("team") in own else next(iter(own))
            team = await call.deployment.store.read(Transaction.team_named, name)
        return await _people_page(call, team, problem=problem)
    return go_to(
        call, f"/console/people/{invited['id']}?notice={'mailed' if invited['mailed'] else 'unmailed'}"
    )


@handles(op.show_person)
async def show_person(call: Call[None, op.ShowPersonParameters]) -> Content:
    return await _person_page(call, call.parameters["user_id"], notice=call.parameters.get("notice"))


@handles(op.submit_role)
async def submit_role(call: Call[RoleForm, op.SubmitRoleParameters]) -> Content | Redirect:
    form = typed(call.body)
    given = {"team": form.get("team"), "role": form.get("role")}
    if not _edits.edited(call.body, dict.fromkeys(given, "")):
        given = {}
    return await _edit(call, call.parameters["user_id"], given, "role")


@handles(op.submit_personal_budget)
async def submit_personal_budget(
    call: Call[PersonalBudgetForm, op.SubmitPersonalBudgetParameters],
) -> Content | Redirect:
    user_id = call.parameters["user_id"]
    stored = await call.deployment.store.read(lambda tx: budgets.of_person(tx, people.find(tx, user_id).id))
    try:
        given = _edits.to_save(call.body, _edits.of_budget(stored))
    except BadRequest as problem:
        return await _person_page(call, user_id, problem, "budget")
    return await _edit(call, user_id, given, "budget")


@handles(op.submit_disabling)
async def submit_disabling(call: Call[ConsoleForm, op.SubmitDisablingParameters]) -> Redirect:
    person = await admin.set_disabled(call, call.parameters["user_id"], True)
    return go_to(call, f"/console/people/{person['id']}")


@handles(op.submit_enabling)
async def submit_enabling(call: Call[ConsoleForm, op.SubmitEnablingParameters]) -> Redirect:
    person = await admin.set_disabled(call, call.parameters["user_id"], False)
    return go_to(call, f"/console/people/{person['id']}")


async def _edit(call: Call, user_id: str, given: terms.Given, form: str) -> Content | Redirect:
    try:
        person = await admin.edit(call, user_id, given)
    except BadRequest as problem:
        return await _person_page(call, user_id, problem, form)
    own = _administered(call)
    if own is not None and not any(each["team"] in own for each in person["teams"]):
        return go_to(call, "/console/people")  # their page is no longer this admin's to see
    return go_to(call, f"/console/people/{person['id']}?notice=saved")


def _administered(call: Call) -> Collection[str] | None:
    """The teams that a team's admin is shown; None for one who sees all."""
    if sees_all(call) or call.person is None:
        return None
    return [team for team, role in call.person.teams.items() if role == "admin"]


async def _people_page(
    call: Call, team: Team | None, after: str = "", find: str = "", problem: BadRequest | None = None
) -> Content:
    def read(tx: Transaction) -> dict[str, object]:
        found = users.page(tx, team.id if team else None, PAGE_SIZE, after, find.strip())
        return {"people": found, "budgets": {each.id: budgets.of_person(tx, each.id) for each in found.rows}}

    values = await call.scan(read) | {"team": team, "find": find, "shown_teams": _administered(call)}
    return await form_page(call, "people", problem, "invitation", **values)


async def _person_page(
    call: Call,
    user_id: str,
    problem: BadRequest | None = None,
    form: str = "",
    notice: str | None = None,
) -> Content:
    own = _administered(call)

    def read(tx: Transaction) -> dict[str, object]:
        subject = people.find(tx, user_id)
        teams = [None] if own is None else [tx.team_named(name) for name in own if name in subject.teams]
        pages = (management.keys(tx, team, PAGE_SIZE, owner_id=subject.id) for team in teams)
        budget = budgets.of_person(tx, subject.id)
        return {
            "subject": subject,
            "budget": budget,
            "budget_fields": _edits.to_show(
                _edits.of_budget(budget), sent(call) if form == "budget" else None
            ),
            "marks": _edits.marks,
            "keys": [key for page in pages for key in page.rows],
            "sets_budget": call.person is None or roles.refusal_to_set_budget(call.person, subject) is None,
        }

    values = await call.scan(read) | {"shown_teams": own, "notice": notice, "secret": ""}
    return await form_page(call, "person", problem, form, **values)
