"""The guardrails that bind one request, at work on its input or on a whole piece of output."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import TypeVar, cast

from ..config.guardrails import Side
from ..conversation import ToolCall
from ..errors import BadRequest, Unavailable
from ..logs import about
from ..upstreams.controls import Source, extra_fields
from .asking import Asker
from .detector import Failed, Rejected, Subject, Verdict
from .rules import Guardrails, Rule
from .seams import found_across, seams_of
from .spans import Span, merged, reading, replaced, without
from .texts import Item, Walk
from .vault import Vault

T = TypeVar("T")
log = logging.getLogger(__name__)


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
        self.asker = Asker(guardrails, subject, self.judging)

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
        self.asker.is_admitted = True  # the call has been paid for
        checked = await self.output(value)  # first, or its values would be taken for the caller's own
        await self.input(value)
        return self.restored(checked)

    def restored(self, value: T) -> T:
        """With the real values in place of this request's placeholders."""
        if not self.vault:
            return value
        walk = Walk(value, lambda reasoning: reasoning if reasoning.seal else None)
        texts = (
            (each, self.vault.restored(each.content)) for each in walk.items if each.kind in ("text", "name")
        )
        return cast(T, walk.edited({item: text for item, text in texts if text is not item.content}))

    async def _screen(self, value: T, rules: list[Rule], side: Side) -> T:
        if not rules:
            return value
        run = self.subject.share.run_if_heavy
        with_tools = any("call" in rule.detector.reads(self.subject) for rule in rules)
        walk = await run(Walk, value, self.vault.as_written, with_tools=with_tools)
        items = walk.items if side == "input" else dict.fromkeys(walk.items, "assistant")
        edits: dict[Item, str] = {}
        for rule in rules:
            edits |= await self._apply(rule, items, walk.runs, edits, side)
        return cast(T, await run(walk.edited, edits))

    async def _apply(
        self,
        rule: Rule,
        found: Mapping[Item, str],
        runs: list[list[Item]],
        edits: Mapping[Item, str],
        side: Side,
    ) -> dict[Item, str]:
        """One rule's edits to the items that were found, on top of earlier rules' `edits`."""
        kinds, run = rule.detector.reads(self.subject), self.subject.share.run_if_heavy
        if side == "input" and rule.config.unreadable == "block":
            for kind, content in found:
                if kind == "unreadable" or (kind == "image" and kind not in kinds):
                    what = content if kind == "unreadable" else "a picture"
                    raise self.blocked(rule, side, f"it cannot read {what}")
        current = {item: Item(item.kind, text) for item, text in edits.items()}
        items = {current.get(item, item): speaker for item, speaker in found.items()} if edits else found
        read = {item: speaker for item, speaker in items.items() if item.kind in kinds}
        parts = ([current.get(part, part) for part in each if part in found] for each in runs)
        seams = await run(lambda: [*chain(*map(seams_of, parts))]) if rule.detector.reads_seams else []
        verdicts = await self.asker.verdicts(
            rule, read | {seam.item: read[seam.first] for seam in seams}, side
        )
        verdicts |= await run(found_across, seams, verdicts)
        verdicts = {item: verdict for item, verdict in verdicts.items() if item in read}
        edited = await run(self._edited, rule, items, verdicts, side)
        if edited is None:
            raise self.blocked(rule, side)
        if edited:
            self.note(rule, "masked")
        changed = {item: text for item, text in edited.items() if item in found and item not in edits}
        return changed | {item: edited[now] for item, now in current.items() if now in edited}

    def _edited(
        self, rule: Rule, items: Iterable[Item], verdicts: Mapping[Item, Verdict], side: Side
    ) -> dict[Item, str] | None:
        """Those that change. None if the rule blocks them."""
        vault, masks = self.vault, rule.detector.finds_spans and not rule.config.blocks
        substitute = vault.hide if side == "input" else vault.withhold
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
        return {item: text for item, text in edited.items() if text != item.content}

    def outside_placeholders(self, text: str, spans: Sequence[Span]) -> list[Span]:
        """A detector may take a placeholder for a name, or its digits for a number."""
        if not (holes := self.vault.placeholders_in(text)):
            return list(spans)
        return [span for span in without(list(spans), holes) if text[span.start : span.end].strip()]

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
                raise GuardrailUnavailable(message, final=not rule.detector.is_service) from None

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
