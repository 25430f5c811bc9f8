"""The trial offer."""

from ..gateway import clock
from ..gateway.accounts import trials
from ..gateway.store.rows import Author
from ..generated import operations as op
from ..generated.models import AgentKey, AgentKeyOffer
from .call import Call, handles


@handles(op.describe_agent_key)
async def describe_agent_key(call: Call[None]) -> AgentKeyOffer:
    deployment = call.deployment
    return await deployment.store.read(trials.offer, deployment.config.trial, deployment.public_url)


@handles(op.create_agent_key)
async def create_agent_key(call: Call[None]) -> AgentKey:
    deployment = call.deployment
    trials.check_not_blocked(deployment.config, call.address)
    call.author = Author("a trial's visitor", address=call.address)
    key = await call.change(trials.mint, deployment.config.trial, clock.now())
    call.reply_headers["cache-control"] = "no-store"
    return {**trials.terms(deployment.config.trial, deployment.public_url), "key": key}
