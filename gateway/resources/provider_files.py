"""Files that a provider's own code has made. They stay there, and a signed id says whose each one is."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any
from urllib.parse import quote

import orjson

from ..dialects.provider_ids import ProviderIds
from ..errors import NotFound, Unsupported, UpstreamFault
from ..scope import Scope
from ..upstreams.transport.connections import body_of
from ..upstreams.transport.failures import NETWORK_FAILURES
from ..upstreams.upstream import Upstream


def content(scope: Scope, file_id: str, container_id: str | None = None) -> AsyncGenerator[bytes]:
    """Anthropic's by its id, and OpenAI's with its container's."""
    upstream, path = _place(scope, file_id, container_id)
    return _read(upstream, f"{path}/content")


async def description(scope: Scope, file_id: str) -> dict[str, Any]:
    """As Anthropic gives it."""
    async with aclosing(_read(*_place(scope, file_id, None))) as chunks:
        body = b"".join([chunk async for chunk in chunks])
    try:
        return {**orjson.loads(body), "id": file_id}
    except (ValueError, TypeError):
        raise UpstreamFault("the provider sent a malformed description of the file") from None


def _place(scope: Scope, file_id: str, container_id: str | None) -> tuple[Upstream, str]:
    """The upstream for which the ids were signed, and the file's path there."""
    deployment = scope.deployment
    routes = (each.route for model in deployment.catalog.models.values() for each in model.destinations)
    for issuer, route in {route.issuer: route for route in routes}.items():
        ids = ProviderIds(deployment.secret, scope.key.team.id, issuer)
        with suppress(Unsupported):
            path = f"/files/{quote(ids.checked(file_id, 'file_id'), safe='')}"
            if container_id:
                path = f"/containers/{quote(ids.checked(container_id, 'container_id'), safe='')}{path}"
            return route.upstream, route.profile.files_root + path
    raise NotFound(f"there is no file {file_id[:200]!r}")


async def _read(upstream: Upstream, path: str) -> AsyncGenerator[bytes]:
    try:
        async with asyncio.timeout(upstream.config.first_token_timeout):
            response = await upstream.open(path, None)
        async with aclosing(response):
            if response.status_code in (404, 410):
                raise NotFound("the provider no longer has this file; its container may have expired")
            if response.status_code != 200:
                raise UpstreamFault(f"the provider answered {response.status_code} for this file")
            while chunk := await asyncio.wait_for(body_of(response).read(), upstream.config.silence_timeout):
                yield chunk
    except NETWORK_FAILURES as error:
        raise UpstreamFault("the connection to the file's provider failed") from error
