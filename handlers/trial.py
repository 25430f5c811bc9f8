"""The trial offer."""

import time

from ..gateway.billing import trials
from ..gateway.billing.money import PICO
from ..generated.models import AgentKey, AgentKeyOffer, TrialTerms
from .call import Call


async def describe_agent_key(call: Call[None]) -> AgentKeyOffer:
    deployment = call.deployment
    await deployment.store.read(trials.check_open, deployment.config.trial)
    return {
        **_terms(deployment.public_url),
        "method": "POST",
        "url": f"{deployment.public_url}/api/agent-key",
    }


async def create_agent_key(call: Call[None]) -> AgentKey:
    deployment = call.deployment
    key = await deployment.store.write(trials.mint, deployment.config.trial, time.time())
    call.reply_headers["cache-control"] = "no-store"
    return {**_terms(deployment.public_url), "key": key}


def _terms(public_url: str) -> TrialTerms:
    return {
        "baseUrl": f"{public_url}/v1",
        "budgetUsd": trials.BUDGET / PICO,
        "docs": f"{public_url}/openapi.json",
        "expiresInHours": trials.HOURS,
        "rpmLimit": trials.RPM,
        "tpmLimit": trials.TPM,
    }
