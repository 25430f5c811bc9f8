"""Reading one upstream answer: its events, and what it used."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal

from ...context import pictures
from ...conversation import (
    Answer,
    Event,
    Fragment,
    Media,
    Opaque,
    StreamEvent,
    Usage,
    Verbatim,
    WholeFragment,
)
from ...dialects.assembler import Assembler
from ...dialects.codec import UnusableAnswer
from ...dialects.service_tiers import ServedTier
from ...dialects.usage import with_calls
from ...errors import BadRequest, UpstreamFault
from ...store.rows import UsageSource
from ...trace import Trace
from ...upstreams.providers.errors import EngineOverflow
from . import usage
from .meter import Meter, text_of
from .plan import Plan
from .pricing import bills_reported_cost, may_answer_with_media, searches_unasked


class AnswerReader:
    """One attempt's answer, as it arrives."""

    def __init__(
        self, plan: Plan, answer: Answer, trace: Trace, meter: Meter | None = None, *, streamed: bool = False
    ) -> None:
        """`streamed` is how the caller gets it, which need not be how the upstream sends it."""
        self.plan = plan
        self.answer = answer
        self.ended = False
        self._meter = meter
        self._assembler = Assembler(answer, plan.prompt.tool_names)
        # Looked for only where it can change a price, since every event has to be searched.
        self.served_tier = ServedTier() if plan.destination.has_tiers else None
        self._source = plan.destination.route.answer(plan.prompt, trace, self.served_tier)
        trace.fields = plan.prompt.request.notes
        self._report_is_current = False
        self._begun = False
        self._streamed = streamed
        request = plan.prompt.request
        self._is_undecided = request.is_native and not (request.is_edited or plan.prompt.tool_names)

    @property
    def has_anything(self) -> bool:
        return self._begun or self._assembler.reported is not None

    @property
    def reported_cost(self) -> Decimal | None:
        reported = self._assembler.reported
        return reported.cost if reported and self._report_is_current else None

    @property
    def usage_is_known(self) -> bool:
        """Whether the usage so far has been reported, or a count gives it."""
        plan, reported = self.plan, self._assembler.reported
        # An early report has none of the work of tools, nor the picture that is being drawn.
        if plan.prompt.request.hosted_tools or may_answer_with_media(plan.destination, plan.prompt):
            return self._assembler.finished and self._report_is_current
        if bills_reported_cost(plan.destination):
            return self.reported_cost is not None
        if self._begun and self._report_is_current and reported and reported.output:
            return True
        rates = plan.destination.model.rates
        is_countable = not (plan.prompt.media or (rates and rates.prices_caching))
        return not plan.may_reason_unseen and (is_countable or bool(reported and reported.prompt))

    async def send(self) -> None:
        """Returns once the upstream has accepted the request."""
        await anext(self._source)

    def _decide(self, fragments: list[Fragment]) -> None:
        """A native answer goes as it came, unless it came whole for a stream, or the reverse."""
        if first := next((each for each in fragments if isinstance(each, Verbatim)), None):
            self._is_undecided, self.answer.is_verbatim = False, first.is_whole != self._streamed
            if self._meter:
                self._meter.splits_text = not self.answer.is_verbatim

    def _shown(self, events: list[Event]) -> list[StreamEvent]:
        verbatim = self._assembler.verbatim
        shown: list[StreamEvent] = [*(verbatim if self.answer.is_verbatim else events)]
        verbatim.clear()
        return shown

    async def next_events(self) -> list[StreamEvent]:
        """Waits for something to show, or for the end. Nothing is shown before the first output."""
        if self._meter and self._meter.exhausted:
            return self._cut_short(self._meter, [])
        while True:
            try:
                fragments = await anext(self._source)
            except StopAsyncIteration:
                fragments = None
            except EngineOverflow:
                if self._begun and self.plan.prompt.request.hosted_tools:  # the caller's doing, so it pays
                    raise BadRequest("the results of the provider's tools have filled the context") from None
                if self._begun:
                    raise UpstreamFault("the model ran out of context in mid-answer") from None
                raise
            except UnusableAnswer:
                if not self._begun:
                    raise
                self.ended = True  # the caller has had output, so this is an answer, and is paid for
                return self._shown(self._assembler.close(cut=True, is_malformed=True))
            except UpstreamFault:
                if not (self._assembler.finished and self._report_is_current):
                    if not self._pictures():
                        raise
                    self.ended = True  # a picture is whole, and of use, without the rest of the answer
                    return self._shown(self._assembler.close(cut=True, is_malformed=True))
                fragments = (
                    None  # the answer and its usage are whole, and only the end of the stream is missing
                )
            if fragments is None:
                self.ended = True
                return self._shown(self._assembler.close())
            if self._is_undecided:
                self._decide(fragments)
            if self._meter:
                fragments = await self._meter.admit(fragments)
            for fragment in fragments:
                if type(fragment) is Usage:
                    self._report_is_current = True
                elif self._report_is_current and (
                    text_of(fragment) or getattr(fragment, "seal", None) or _is_picture(fragment)
                ):
                    self._report_is_current = False
            events = self._assembler.feed(fragments)
            if self._meter and self._meter.exhausted:
                # A native route's last events go first, since the end is written from them.
                if self.answer.is_verbatim and (shown := self._shown(events)):
                    return shown
                return self._cut_short(self._meter, events)
            if events or (
                self.answer.is_verbatim and any(each.is_output for each in self._assembler.verbatim)
            ):
                self._begun = True
            if self._begun and (shown := self._shown(events)):
                return shown

    def _cut_short(self, meter: Meter, events: list[Event]) -> list[StreamEvent]:
        self.ended, reported = True, self._assembler.reported
        self._report_is_current &= reported is not None and reported.output >= meter.used
        return self._shown(events + self._assembler.close(cut=True))

    async def close(self) -> None:
        await self._source.aclose()

    async def usage(self, *, is_cut_off: bool = False) -> tuple[Usage, UsageSource]:
        """A prompt whose report `is_cut_off` counts as cached, or leaving could cost more than staying."""
        has_finished = self._assembler.finished  # before a cut answer is closed
        used, source = await self._tokens(is_cut_off)
        calls: Counter[str] = Counter()
        if searches_unasked(self.plan.destination):
            calls["web_search"] = 1
        elif self.plan.prompt.request.hosted_tools and not has_finished:
            # A provider reports its calls only at the end.
            parts = (part for choice in self.answer.choices for part in choice.parts)
            calls.update(part.paid_call for part in parts if isinstance(part, Opaque) and part.paid_call)
        return with_calls(used, calls | Counter(used.calls)) if calls else used, source

    async def _tokens(self, is_cut_off: bool) -> tuple[Usage, UsageSource]:
        plan, answer, reported = self.plan, self.answer, self._assembler.reported
        route = plan.destination.route
        if not self.ended:
            with suppress(UpstreamFault):
                self._assembler.close(cut=True)
        if (
            reported
            and not reported.total
            and (route.upstream.config.free_cache_hits or usage.ran_no_model(answer))
        ):
            return reported, "reported"
        has_prompt = reported is not None and await usage.is_prompt_credible(plan, reported)
        has_output = reported is not None and await usage.is_output_credible(plan, answer, reported)
        if reported and has_prompt:
            if not plan.prompt.request.hosted_tools:  # their results are part of the reported prompt
                plan.destination.counter.learn(plan.prompt, plan.count, reported.prompt + reported.unbilled)
            route.has_reasoned_unseen |= usage.hides_reasoning(answer, reported)
            if has_output and self._report_is_current:
                return self._with_pictures(reported, is_final=True)
            total = reported if has_output else usage.with_output_of(reported, Usage())
        else:
            tokens = (await plan.counted()).billable
            rates = plan.destination.model.rates
            cached = tokens if is_cut_off and rates and rates.discounts_cached_input else 0
            total = Usage(input=tokens - cached, cached_input=cached)
            total = usage.with_output_of(total, reported) if reported and has_output else total
        if not (has_output and self._report_is_current):
            meter = self._meter
            output = (
                meter.used if meter and meter.exhausted else await usage.count_output(plan, answer, total)
            )
            total = replace(total, output=max(output + self._unseen(total), total.output))
        answer.is_counted = True
        total, _ = self._with_pictures(total, is_final=has_output and self._report_is_current)
        return replace(total, calls=reported.calls) if reported else total, "counted"

    def _pictures(self) -> list[str]:
        parts = (part for choice in self.answer.choices for part in choice.parts)
        return [part.data or "" for part in parts if isinstance(part, Media) and part.kind == "image"]

    def _with_pictures(self, report: Usage, *, is_final: bool) -> tuple[Usage, UsageSource]:
        destination = self.plan.destination
        if not (drawn := self._pictures()) or (self.reported_cost and bills_reported_cost(destination)):
            return report, "reported"
        total = pictures.with_pictures(report, destination.route.model, drawn, is_final=is_final)
        self.answer.is_counted |= total is not report
        return total, "reported" if total is report else "counted"

    def _unseen(self, report: Usage) -> int:
        """Reasoning that an earlier report had, and that no count of the answer would find."""
        return report.reasoning if usage.hides_reasoning(self.answer, report) else 0


def _is_picture(fragment: Fragment) -> bool:
    return isinstance(fragment, WholeFragment) and getattr(fragment.part, "kind", None) == "image"
