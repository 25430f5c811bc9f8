"""How much of a prompt its upstream has cached, for a bill that has to do without the upstream's report.

The store keeps digests of what each team has just sent on each route, and none of its text.
"""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import orjson

from ... import clock
from ...billing.ticket import Ticket
from ...errors import StoreUnavailable
from ...store import recent_prompts
from .plan import Plan

BLOCK = 4096  # bytes; about the least that providers cache
DIGEST = 8  # bytes
_MESSAGES = ("messages", "input", "contents", "prompt")  # the field's name in each protocol


async def remember(ticket: Ticket, plan: Plan) -> None:
    """It is written along with the charge, and nobody waits for it."""
    if _matters(plan):
        digests = await plan.share.run_if_heavy(_all_digests, ticket, plan)
        team_id = ticket.key.team.id
        add = partial(
            recent_prompts.add, team_id=team_id, route=_route(plan), at=clock.now(), digests=digests
        )
        ticket.ledger.store.post(team_id, add).add_done_callback(lambda written: written.exception())


async def cached_share(ticket: Ticket, plan: Plan) -> float:
    if not _matters(plan):
        return 0
    rows: list[bytes] = []
    with suppress(StoreUnavailable):
        rows = await ticket.ledger.store.read(
            recent_prompts.latest, ticket.key.team.id, _route(plan), clock.now()
        )
    return await plan.share.run_if_heavy(_share_in, rows, ticket, plan)


def _all_digests(ticket: Ticket, plan: Plan) -> bytes:
    return b"".join(digest for section in _sections(plan) for digest in _digests(ticket, section))


def _share_in(rows: list[bytes], ticket: Ticket, plan: Plan) -> float:
    known = {row[start : start + DIGEST] for row in rows for start in range(0, len(row), DIGEST)}
    cached = total = 0
    for section in _sections(plan):
        total += len(section)
        if blocks := sum(digest in known for digest in _digests(ticket, section)):
            cached += min(len(section), (blocks + 1) * BLOCK)  # the block that differs counts for the caller
    return cached / (total or 1)


def _matters(plan: Plan) -> bool:
    rates = plan.destination.model.rates
    return len(plan.prompt.payload) > BLOCK and rates is not None and rates.discounts_cached_input


def _route(plan: Plan) -> str:
    route = plan.destination.route
    return f"{route.upstream.name} {route.model}"


def _sections(plan: Plan) -> Iterator[memoryview]:
    """The tools, the system prompt and the messages each begin as they did, wherever a body puts them."""
    body, payload = plan.prompt.body, memoryview(plan.prompt.payload)
    # The messages are not written again to measure them: they take what the rest leaves of the payload.
    messages = next((name for name in _MESSAGES if name in body), "")
    sizes = {name: _json_size(value) for name, value in body.items() if name != messages}
    labels = {name: len(orjson.dumps(name)) + len(",:") for name in body}
    sizes[messages] = len(payload) - len("}") - sum(sizes.values()) - sum(labels.values())
    end = 0
    for name, value in body.items():
        start = end + labels[name]
        end = start + sizes[name]
        if isinstance(value, (list, dict, str)):
            yield payload[start:end]


def _json_size(value: object) -> int:
    return len(orjson.dumps(value))


def _digests(ticket: Ticket, section: memoryview) -> Iterator[bytes]:
    """Of each longer and longer start of the section."""
    running = hashlib.sha256(b"%d" % ticket.key.team.id)
    for start in range(0, len(section), BLOCK):
        running.update(section[start : start + BLOCK])
        yield running.digest()[:DIGEST]
