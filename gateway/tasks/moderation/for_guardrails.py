"""A moderation model as a guardrail's judge. The check is the operator's, so no team is charged for it."""

from collections.abc import Sequence
from contextlib import suppress

from ....generated.models import ModerationResult
from ...billing.ticket import Ticket
from ...conversation import Text
from ...dialects.content import media_from_url
from ...errors import Unavailable, UpstreamFault
from ...guardrails.texts import Item
from ...models.catalog import Destination
from ...pipeline.task import Task
from ...scope import Scope
from ...store.rows import Entry
from ...upstreams.providers.errors import EngineOverflow
from ...upstreams.workarounds import WorkaroundNeeded
from .by_chat import ChatModeration
from .native import ModerationTask, Submission, Verdicts

OPERATION = "guardrail"


async def moderate(scope: Scope, model_id: str, items: Sequence[Item]) -> list[ModerationResult]:
    """A result for each text or picture. The model need not be one that the key may use."""
    texts = [item for item in items if item.kind == "text"]
    # A picture goes alone, or there would be one verdict on them all.
    groups = [*filter(None, [texts]), *([item] for item in items if item.kind != "text")]
    results: dict[Item, ModerationResult] = {}
    for group in groups:
        submissions: list[Submission] = [
            [Text(content) if kind == "text" else media_from_url("image", content, "image")]
            for kind, content in group
        ]
        results |= dict(zip(group, await _ask(scope, model_id, submissions), strict=True))
    return [results[item] for item in items]


async def _ask(scope: Scope, model_id: str, submissions: list[Submission]) -> list[ModerationResult]:
    if not (model := scope.deployment.catalog.names.get(model_id)):
        raise Unavailable("the model is gone from the config")
    kind = ChatModeration if model.config.task == "chat" else ModerationTask
    *first, last = [each for one in (model, *model.fallbacks) for each in one.in_order(None)] or [
        model.preferred
    ]
    for destination in first:
        with suppress(UpstreamFault):
            return await _run(scope, kind(submissions, {}), destination)
    return await _run(scope, kind(submissions, {}), last)


async def _run(scope: Scope, task: Task[Verdicts], destination: Destination) -> list[ModerationResult]:
    """Its ticket never reaches the ledger. The metrics get the usage, and the provider's cost."""
    ledger, key = scope.deployment.ledger, scope.key
    task.scope = Scope(scope.deployment, scope.share, scope.caller)
    ticket = Ticket(ledger, key, OPERATION, scope.caller)
    task.scope.key, task.scope.ticket = key, ticket
    await task.claim(destination, counted=False)
    while True:
        try:
            [verdicts] = [each async for each in task.run(destination)]
            break
        except (EngineOverflow, WorkaroundNeeded) as cause:
            await task.refit(cause)
    entry = Entry(ticket.id, ticket.created_at, key.team.id, key.id, OPERATION, destination.model.id)
    entry.upstream, entry.duration_ms = destination.route.upstream.name, ticket.trace.elapsed_ms
    entry.usage, entry.usage_source = await task.measure()
    if costs := destination.list_rates:
        entry.provider_cost = costs.cost_if_known(entry.usage)
    ledger.report(entry, ticket.trace)
    return verdicts.results
