"""Getting verdicts for one request: from memory, or else from the detector."""

import asyncio
import hashlib
import re
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager

from ..caller import Caller
from ..config.guardrails import Side
from ..limits.patience import wait_out
from ..limits.pool import take_any
from ..upstreams.transport.failures import MALFORMED, NETWORK_FAILURES
from .admission import admit
from .detector import CLEAN, Detector, Failed, Rejected, Subject, Verdict
from .rules import CALLS_A_TEAM, Guardrails, Rule
from .spans import Span, merged, reading
from .texts import Item

OVERLAP = 200  # characters that two pieces of a long text share, so that nothing is cut in two unseen
PICTURE = 4000  # characters that one counts as
_WORD_START = re.compile(r"(?<=\s)")


class Asker:
    """`judging` makes the context in which a detector may raise."""

    is_limited = True  # what it has services check counts against the key's limits, and the team's advance
    is_admitted = False  # the key's credit and limits have been checked

    def __init__(
        self,
        guardrails: Guardrails,
        subject: Subject,
        judging: Callable[[Rule, Side], AbstractContextManager[None]],
    ) -> None:
        self._guardrails, self.subject, self._judging = guardrails, subject, judging

    async def verdicts(self, rule: Rule, items: Mapping[Item, str], side: Side) -> dict[Item, Verdict]:
        """Those that found something. Only what is not remembered is asked about."""
        memory, team_id, size = self._guardrails.memory, self.subject.key.team.id, rule.detector.piece
        context = f"{team_id} {rule.id} {side} {rule.detector.context(self.subject)}"

        def cut() -> tuple[dict[Item, list[tuple[int, Item]]], Mapping[Item, str], dict[Item, bytes]]:
            pieces = {item: list(_pieces(item, size)) for item in items} if size else {}
            speakers = {each: items[item] for item in pieces for _, each in pieces[item]} if size else items
            return pieces, speakers, memory.digests(context, speakers)

        pieces, speakers, digests = await self.subject.share.run_if_heavy(cut)
        known, new = memory.recall(team_id, digests)
        asking = self._guardrails.asking
        if others := {asking[digest] for digest in new.values() if digest in asking}:
            await asyncio.wait(others)
            known, new = memory.recall(team_id, digests)
        if new:
            asking |= dict.fromkeys(new.values(), done := asyncio.Future[None]())
            try:
                with self._judging(rule, side):
                    await self._judge(rule, new, speakers, side, known)
            finally:
                done.set_result(None)
                for digest in new.values():
                    asking.pop(digest, None)
        if not (size and known):
            return known
        found = {item: [(at, known[each]) for at, each in pieces[item] if each in known] for item in pieces}
        return {item: _joined(each) for item, each in found.items() if each}

    async def _judge(
        self,
        rule: Rule,
        new: dict[Item, bytes],
        speakers: Mapping[Item, str],
        side: Side,
        found: dict[Item, Verdict],
    ) -> None:
        """Adds to `found` as verdicts come, since those count even if a later call fails open."""
        memory, team_id, detector = self._guardrails.memory, self.subject.key.team.id, rule.detector
        # A service's refusal is of the items together, and is remembered so, with its reason as the text.
        first, together = next(iter(new)), hashlib.sha256(b"".join(new.values())).digest()
        if refusal := memory.recall(team_id, {first: together})[0].get(first):
            raise Rejected(refusal.rewritten)
        batches = list(_batches(new, detector))
        waiting, is_metered = iter(batches), detector.is_service and side == "input"
        unspent = await self._admit(rule, _cost(new, detector)) if is_metered else 0

        async def work() -> None:
            nonlocal unspent
            for batch in waiting:
                verdicts = await self._ask(rule, {each: speakers[each] for each in batch}, side)
                unspent -= _cost(batch, detector) if unspent else 0
                for item, verdict in zip(batch, verdicts, strict=True):
                    verdict = CLEAN if verdict == CLEAN else found.setdefault(item, verdict)
                    memory.keep(team_id, new[item], item, verdict)

        try:
            await _all_of([work() for _ in batches[: CALLS_A_TEAM // 2]])
        except Rejected as rejected:
            memory.keep(team_id, together, first, Verdict(rewritten=str(rejected), is_flagged=True))
            raise
        except Failed as failure:
            if unspent and not failure.is_inputs_doing:  # or retries in an outage would shut the team out
                rule.advance.add(team_id, unspent)
            raise

    async def _admit(self, rule: Rule, cost: int) -> int:
        """Gives what it has taken of the team's advance."""
        subject, key = self.subject, self.subject.key

        async def attempt() -> None:
            if not self.is_admitted:
                await subject.ledger.store.write_within(
                    key.scopes, admit, subject, cost if self.is_limited else None
                )
                self.is_admitted = True
            if self.is_limited:
                rule.advance.take(key.team.id, cost)

        await wait_out(attempt, subject.caller.pause)
        return cost if self.is_limited else 0

    async def _ask(self, rule: Rule, items: Mapping[Item, str], side: Side) -> Sequence[Verdict]:
        """One call to the detector."""
        subject, team_id = self.subject, self.subject.key.team.id
        if not rule.detector.is_service:  # it has the team's threads, and a time limit of its own
            return await rule.detector.judge(subject, items, side)
        if side == "input":
            subject.caller.check()
        # A team that fills its own places must not make the guardrail fail open.
        if not await take_any([rule.calls], team_id, Caller(), 1, rule.config.timeout):
            raise Failed("too many calls were waiting for it", is_inputs_doing=True)
        try:
            async with asyncio.timeout(rule.config.timeout):
                return await rule.detector.judge(subject, items, side)
        except (*NETWORK_FAILURES, *MALFORMED) as error:
            cause = "its answer was malformed" if isinstance(error, MALFORMED) else type(error).__name__
            raise Failed(cause) from None
        finally:
            rule.calls.release(team_id)


def _pieces(item: Item, size: int) -> Iterator[tuple[int, Item]]:
    """Each with its place in the text's reading. A text that grows keeps its first pieces."""
    if item.kind != "text":
        yield 0, item
        return
    text, start = reading(item.content), 0
    while len(text) - start > size:
        half, most = start + size // 2, start + size
        end = text.rfind("\n", half, most) + 1 or text.rfind(" ", half, most) + 1 or most
        yield start, Item("text", text[start:end])
        word = _WORD_START.search(text, end - OVERLAP, end - OVERLAP // 2)
        start = word.start() if word else end - OVERLAP
    yield start, Item("text", text[start:])


def _batches(items: Iterable[Item], detector: Detector) -> Iterator[list[Item]]:
    batch, size = list[Item](), 0
    for item in items:
        if batch and (len(batch) == detector.batch or size + len(item.content) > detector.batch_size):
            yield batch
            batch, size = [], 0
        batch.append(item)
        size += len(item.content)
    yield batch


def _cost(items: Iterable[Item], detector: Detector) -> int:
    return sum(detector.overhead + (PICTURE if kind == "image" else len(text)) for kind, text in items)


def _joined(pieces: list[tuple[int, Verdict]]) -> Verdict:
    if pieces[-1][0] == 0:
        return pieces[0][1]
    spans = (Span(s.start + start, s.end + start, s.label) for start, each in pieces for s in each.spans)
    return Verdict(merged(spans), is_flagged=any(each.is_flagged for _, each in pieces))


async def _all_of(works: list[Coroutine[None, None, None]]) -> None:
    """Raises the first failure, and ends the rest."""
    if len(works) == 1:
        return await works[0]
    tasks = list(map(asyncio.ensure_future, works))
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
