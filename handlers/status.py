"""The deployment's health and its contract."""

from ..gateway.conversation import Json
from ..gateway.errors import StoreUnavailable
from ..generated.models import Health
from .call import Call


async def get_health(call: Call[None]) -> Health:
    return {"status": "ok"}


async def get_readiness(call: Call[None]) -> Health:
    # The worker's heartbeat is a write, so this is at most a few seconds old, and costs the store nothing.
    if call.deployment.store.failing:
        raise StoreUnavailable("the gateway cannot write to its store", retry_after=5)
    return {"status": "ok"}


async def get_open_api_document(call: Call[None]) -> Json:
    deployment = call.deployment
    components = deployment.document["components"]
    schemas = dict(components["schemas"])
    if names := list(deployment.catalog.names):
        schemas["ModelId"] = schemas["ModelId"] | {"enum": names, "examples": names[:1]}
    servers = [{"url": deployment.public_url}]
    return deployment.document | {"servers": servers, "components": components | {"schemas": schemas}}
