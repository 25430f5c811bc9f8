"""The guardrails that bind one request, at work on its input or on a whole piece of output."""

import asyncio
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

from ..caller import Caller
from ..config.guardrails import Side
from ..conversation import ToolCall
from ..errors import BadRequest, Unavailable
from ..limits.pool import take_any
from ..logs import about
from ..upstreams.controls import Source, extra_fields
from ..upstreams.transport.failures import MALFORMED, NETWORK_FAILURES
from .detector import CLEAN, Failed, Rejected, Subject, Verdict
from .rules import CALLS_A_TEAM, Guardrails, Rule
from .spans import Span, merged, reading, replaced, without
from .texts import Item, Walk
from .vault import Vault

T = TypeVar("T")
log = logging.getLogger(__name__)

OVERLAP = 200  # characters that two pieces of a long text share, so that nothing is cut in two unseen
_WORD_START = re.compile(r"(?<=\s)")


class Blocked(BadRequest):
    code = "guardrail_blocked"


class GuardrailUnavailable(Unavailable):
    code = "guardrail_unavailable"


class Guard:
    """Each method raises Blocked or GuardrailUnavailable, or gives a copy. What it is given never changes."""

    def __init__(self, guardrails: Guardrails, rules: list[Rule], subject: Subject, vault: Vault) -> None:
        self._guardrails, self.subject, self.vault = guardrails, subject, vault
        self.input_rules = [rule for rule in rules if "input" in rule.config.check]
        self.output_rules = [rule for rule in rules if "output" in rule.config.check]
        self._noted: set[tuple[str, str]] = set()

    @property
    def edits_answers(self) -> bool:
        """Even with nothing masked: sealed reasoning must be vouched for, or a later turn might mask it."""
        return bool(self.output_rules) or any(not rule.config.blocks for rule in self.input_rules)

    async def input(self, value: T) -> T:
        """What may be sent in place of a request, or of any part of one."""
        return await self._screen(value, self.input_rules, "input")

    async def extras(self, body: Source) -> Source:
        """For a task other than chat: those fields of the body that a model passes on as they are."""
        model = self.subject.model
        models = [model, *model.fallbacks] if model else []
        return await self.input(
            extra_fields(body, [name for each in models for name in each.config.extra_fields])
        )

    async def output(self, value: T, rules: list[Rule] | None = None) -> T:
        """A whole part of an answer, checked. It still has the input's placeholders."""
        return await self._screen(value, rules or self.output_rules, "output")

    async def arguments(self, call: ToolCall, recipient: str) -> ToolCall:
        """A call on its way out to a tool that the gateway runs."""
        rules = [rule for rule in self.input_rules if recipient not in rule.config.trusted_tools]
        return await self._screen(call, rules, "input")

    async def result(self, value: T) -> T:
        """What the caller may see of a tool's result. What would be blocked as input is blocked here."""
        await self.input(value)
        return self.restored(await self.output(value))

    def restored(self, value: T) -> T:
        """With the real values in place of this request's placeholders."""
        if not self.vault:
            return value

        def edit(kind: str, content: str, role: str) -> str:
            return self.vault.restored(content) if kind in ("text", "name") else content

        return Walk(edit, lambda reasoning: reasoning if reasoning.seal else None).over(value)

    async def _screen(self, value: T, rules: list[Rule], side: Side) -> T:
        if not rules:
            return value
        run, speakers = self.subject.share.run_if_heavy, dict[tuple[str, str], str]()

        def collect(kind: str, content: str, role: str) -> str:
            speakers.setdefault((kind, content), role if side == "input" else "assistant")
            return content

        with_tools = any("call" in rule.detector.reads(self.subject) for rule in rules)
        same = await run(Walk(collect, self.vault.as_written, with_tools=with_tools).over, value)
        found = items = list(map(Item._make, speakers))
        for rule in rules:
            items = await self._apply(rule, items, list(speakers.values()), side)
        edits: dict[tuple[str, str], str] = {
            old: new.content for old, new in zip(found, items, strict=True) if old != new
        }
        if not edits:
            return same

        def edit(kind: str, content: str, role: str) -> str:
            return edits.get((kind, content), content)

        return await run(Walk(edit, self.vault.as_written).over, value)

    async def _apply(self, rule: Rule, items: list[Item], speakers: list[str], side: Side) -> list[Item]:
        kinds, run = rule.detector.reads(self.subject), self.subject.share.run_if_heavy
        if side == "input" and rule.config.unreadable == "block":
            for kind, content in items:
                if kind == "unreadable" or (kind == "image" and kind not in kinds):
                    what = content if kind == "unreadable" else "a picture"
                    raise self.blocked(rule, side, f"it cannot read {what}")
        read = {item: speaker for item, speaker in zip(items, speakers, strict=True) if item.kind in kinds}
        verdicts = await self.verdicts(rule, read, side)
        edited = await run(self._edited, rule, items, verdicts, side)
        if edited is None:
            raise self.blocked(rule, side)
        if edited != items:
            self.note(rule, "masked")
        return edited

    def _edited(
        self, rule: Rule, items: list[Item], verdicts: Mapping[Item, Verdict], side: Side
    ) -> list[Item] | None:
        """None if the rule blocks them."""
        vault, masks = self.vault, rule.detector.finds_spans and not rule.config.blocks
        substitute = vault.hide if side == "input" else vault.placeholder
        edited: dict[Item, str] = {}
        for item, verdict in verdicts.items():
            spans = self.outside_placeholders(reading(item.content), verdict.spans) if verdict.spans else []
            if rule.config.blocks and (spans or verdict.is_flagged or verdict.rewritten is not None):
                return None
            if verdict.rewritten is not None:
                edited[item] = verdict.rewritten
            elif spans:
                edited[item] = replaced(item.content, spans, substitute)
        # Last, and in calls and tools too, which a later guardrail's service may be sent.
        for item in items if masks and vault and side == "input" else ():
            if item.kind in ("text", "call", "tool"):
                text = edited.get(item, item.content)
                if spans := vault.values_in(read := reading(text)):
                    edited[item] = replaced(text, self.outside_placeholders(read, merged(spans)), substitute)
        return [Item(item.kind, edited[item]) if item in edited else item for item in items]

    def outside_placeholders(self, text: str, spans: Sequence[Span]) -> list[Span]:
        """A detector may take a placeholder for a name, or its digits for a number."""
        if not (holes := self.vault.placeholders_in(text)):
            return list(spans)
        return [span for span in without(list(spans), holes) if text[span.start : span.end].strip()]

    async def verdicts(self, rule: Rule, items: Mapping[Item, str], side: Side) -> dict[Item, Verdict]:
        """Those that found something. Only what is not remembered is asked about."""
        memory, team_id, size = self._guardrails.memory, self.subject.key.team.id, rule.detector.piece
        context = f"{rule.id} {side} {rule.detector.context(self.subject)}"

        def cut() -> tuple[list[tuple[Item, int, Item]], list[bytes]]:
            places = [(item, *piece) for item in items for piece in _pieces(item, size)]
            return places, memory.digests(context, [piece for _, _, piece in places])

        places, digests = await self.subject.share.run_if_heavy(cut)
        known: dict[Item, Verdict] = {}
        new: dict[Item, tuple[str, bytes]] = {}
        for (item, _, piece), digest in zip(places, digests, strict=True):
            if (verdict := memory.recall(team_id, digest, piece)) is None:
                new[piece] = items[item], digest
            elif verdict is not CLEAN:
                known[piece] = verdict
        waiting = iter(new)

        async def work() -> None:
            while batch := {each: new[each][0] for each in islice(waiting, rule.detector.batch)}:
                for piece, verdict in zip(batch, await self.ask(rule, batch, side), strict=True):
                    memory.keep(team_id, new[piece][1], piece, verdict)
                    known[piece] = verdict

        if new:
            workers = min(CALLS_A_TEAM // 2, -(-len(new) // (rule.detector.batch or len(new))))
            with self.judging(rule, side):
                await _all_of([asyncio.ensure_future(work()) for _ in range(workers)])
        found: dict[Item, list[tuple[int, Verdict]]] = {}
        for item, start, piece in places:
            if (verdict := known.get(piece, CLEAN)) is not CLEAN:
                found.setdefault(item, []).append((start, verdict))
        return {item: _joined(each) for item, each in found.items()}

    async def ask(self, rule: Rule, items: Mapping[Item, str], side: Side) -> Sequence[Verdict]:
        """One call to the detector, within `judging`."""
        subject, team_id = self.subject, self.subject.key.team.id
        if rule.config.kind == "patterns":  # it has the team's threads, and a time limit of its own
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

    @contextmanager
    def judging(self, rule: Rule, side: Side) -> Iterator[None]:
        """Turns what a detector raises into a refusal. If the rule fails open, the block just ends."""
        try:
            yield
        except Rejected as rejected:
            raise self.blocked(rule, side, str(rejected)) from None
        except Failed as failure:
            is_open = rule.config.on_error == "allow" and not failure.is_inputs_doing
            if self.note(rule, "skipped" if is_open else "failed"):
                ticket = self.subject.ticket
                request = about(ticket.trace.inference_id if ticket else None)
                log.warning("guardrail %s gave no verdict: %s", rule.name, failure, extra=request)
            if not is_open:
                message = f"guardrail {rule.name!r} could not check the {side}"
                raise GuardrailUnavailable(message, final=rule.config.kind == "patterns") from None

    def blocked(self, rule: Rule, side: Side, reason: str = "") -> Blocked:
        self.note(rule, "blocked")
        what = "request" if side == "input" else "answer"
        return Blocked(
            f"guardrail {rule.name!r} blocked the {what}{f': {reason}' if reason else ''}", final=True
        )

    def note(self, rule: Rule, action: str) -> bool:
        """For the log and the metrics. False if that has been noted of this request."""
        if (rule.name, action) in self._noted:
            return False
        self._noted.add((rule.name, action))
        ticket = self.subject.ticket
        if ticket is None or ticket.note_guardrail(rule.name, action):
            self._guardrails.count(rule.name, action)
        return True


def _pieces(item: Item, size: int | None) -> Iterator[tuple[int, Item]]:
    """Each with its place in the text's reading. A text that grows keeps its first pieces."""
    if size is None or item.kind != "text":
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


def _joined(pieces: list[tuple[int, Verdict]]) -> Verdict:
    if pieces[-1][0] == 0:
        return pieces[0][1]
    spans = (Span(s.start + start, s.end + start, s.label) for start, each in pieces for s in each.spans)
    return Verdict(merged(spans), is_flagged=any(each.is_flagged for _, each in pieces))


async def _all_of(tasks: list[asyncio.Task[None]]) -> None:
    """Raises the first failure, and ends the rest."""
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
