"""Where the calling key stands."""

from ..gateway import clock
from ..gateway.billing.budgets import Funds, funds_of, subjects_of
from ..gateway.billing.labels import with_body
from ..gateway.generation.tools.offers import tool_offers
from ..gateway.reports import records
from ..gateway.store.transaction import Transaction
from ..generated import operations as op
from ..generated.models import KeyStanding
from .call import Call, handles


@handles(op.get_key_standing)
async def get_key_standing(call: Call[None, op.GetKeyStandingParameters]) -> KeyStanding:
    end_user = with_body(call.labels, dict(call.parameters)).end_user

    def read(tx: Transaction) -> Funds:
        key = tx.key(call.key.id)
        return funds_of(tx, key, subjects_of(key, end_user), clock.now())

    models = [model.id for model in await call.serving_models()]
    standing = records.of_standing(await call.deployment.store.read(read), models)
    if tools := tool_offers(call.deployment.config, call.key.team):
        standing["tools"] = tools
    return standing
