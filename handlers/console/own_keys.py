"""A person's own page: their teams, budget and keys, and coding agents' settings."""

from ...gateway.accounts import accounts
from ...gateway.billing import budgets
from ...gateway.errors import BadRequest, Forbidden
from ...gateway.models.catalog import Model
from ...gateway.models.lookup import allows
from ...gateway.store import management
from ...gateway.store.rows import Key, Team
from ...gateway.store.transaction import Transaction
from ...gateway.store.users import Person
from ...generated import operations as op
from ...generated.models import OwnKeyForm
from ..admin import _accounts as admin
from ..call import Call, Content, handles
from ._forms import form_page, secret_of_form, typed

PAGE_SIZE = 50


@handles(op.show_own_keys)
async def show_own_keys(call: Call[None, op.ShowOwnKeysParameters]) -> Content:
    return await _own_page(call, call.parameters.get("model"), call.parameters.get("after"))


@handles(op.submit_own_key)
async def submit_own_key(call: Call[OwnKeyForm, op.SubmitOwnKeyParameters]) -> Content:
    team, form = call.parameters["team"], typed(call.body)
    given = {name: form[name] for name in ("name", "expires") if name in form} | {
        "owner": _person(call).email
    }
    try:
        key = await admin.create_key(call, team, given, secret_of_form(call, f"own {team}"))
    except BadRequest as problem:
        return await _own_page(call, form.get("model"), problem=problem, form=team)
    return await _own_page(call, form.get("model"), secret=key["key"])


def _person(call: Call) -> Person:
    if call.person is None:
        raise Forbidden("this is a person's own page, and a key is no person")
    return call.person


async def _own_page(
    call: Call,
    model_id: str | None,
    after: int | None = None,
    problem: BadRequest | None = None,
    form: str = "",
    secret: str = "",
) -> Content:
    from ...console.agent_settings import Offer, Target, claude_code, codex

    person = _person(call)

    def read(tx: Transaction) -> tuple[list[Team], Key | None, dict[str, object]]:
        teams = [accounts.find_team(tx, name) for name in person.teams]
        keys = management.keys(tx, None, PAGE_SIZE, after, owner_id=person.id)
        values = {"teams": teams, "keys": keys, "budget": budgets.of_person(tx, person.id)}
        return teams, accounts.find_key(tx, secret) if secret else None, dict(values)

    teams, new_key, values = await call.scan(read)
    models = _chat_models(call, [new_key.team] if new_key else teams)
    settings = {}
    if model := models.get(model_id or "") or next(iter(models.values()), None):
        offer = Offer(model.preferred.window.size, model.config.max_output_tokens, model.supports)
        target = Target(call.deployment.public_url, model.id, offer, secret or None)
        settings = {"claude_code": claude_code(target), "codex": codex(target)}
    values |= {"models": list(models), "model": model and model.id, "settings": settings}
    return await form_page(call, "own_keys", problem, form, secret=secret, notice=None, **values)


def _chat_models(call: Call, teams: list[Team]) -> dict[str, Model]:
    return {
        model.id: model
        for model in call.deployment.catalog.models.values()
        if model.config.task == "chat" and any(allows(team, model) for team in teams)
    }
