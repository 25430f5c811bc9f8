"""Runs the tool loop within one request. Each call to the model or to a tool takes a child ticket."""

from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace
from itertools import chain, cycle

from ...conversation import (
    Answer,
    AnswerEnd,
    AnswerStart,
    Choice,
    Events,
    Message,
    Part,
    PartEnd,
    PartStart,
    Request,
    StreamEvent,
    Text,
    ToolCall,
    ToolChoice,
    ToolResult,
    Usage,
    Verbatim,
    events_of,
)
from ...dialects.hosted_tools import HostedCall
from ...errors import CallerLeft, OutOfCredit, Refusal, StoreUnavailable, UpstreamFault
from ...models.catalog import Model
from ...scope import Scope
from ..window import weight_of
from .loop import ToolLoop
from .toolset import NotRun, ToolFailed, Toolset, text_in

CHARACTERS_A_TOKEN = 3
LIMIT_WAIT = 65  # seconds in all that later steps wait for the team's limits, which count a minute


class Steps:
    """Answers one request in several steps, and gives them as one answer with the sum of their usage.

    Once a step is paid for, a refusal no longer raises: the answer ends with it as its `failure`.
    """

    _step: Answer  # of the latest model call

    def __init__(
        self,
        scope: Scope,
        model: Model,
        request: Request,
        tools: Sequence[Toolset],
        call_model: Callable[[Scope, Request], Events],
    ) -> None:
        self._scope, self._model, self._call_model = scope, model, call_model
        self._request = replace(request, messages=list(request.messages))
        self._loop = ToolLoop(tools, max_calls=request.max_tool_calls)
        self._guard = scope.guard(model)
        self._choice = Choice()
        self._answer = Answer(scope.ticket.id, model.id, int(scope.ticket.created_at), [self._choice])
        self._given = 0  # how many of the latest step's parts have gone out
        self._room: int | None = None  # for results: half of what the first step left of the window
        self._has_begun = False
        self._has_spent = False  # a step or a call has been paid for
        self._awaits_approval = False
        scope.ticket.note_request(model.id, streamed=request.stream, max_tokens=request.max_tokens)

    async def events(self) -> Events:
        ticket, caller = self._scope.ticket, self._scope.caller
        try:
            async with aclosing(self._stages()) as batches:
                async for batch in batches:
                    self._choice.parts += [each.part for each in batch if isinstance(each, PartEnd)]
                    yield batch
        except Refusal as refusal:
            is_cut_off = isinstance(refusal, CallerLeft) or (caller.is_gone and self._request.stream)
            if not self._has_spent or is_cut_off or isinstance(refusal, StoreUnavailable):
                raise
            if isinstance(refusal, OutOfCredit):
                self._choice.finish = "length"  # as when the credit ends within a step
            else:
                self._answer.failure = refusal
        ticket.note_finish([self._choice.finish])
        await ticket.end_steps(self._answer.failure)
        yield [AnswerEnd(self._answer)]

    async def _stages(self) -> Events:
        async with AsyncExitStack() as stack:
            for toolset in self._loop.toolsets:
                stack.push_async_callback(toolset.close)
            for stage in chain([self._run_approved], cycle([self._ask_model, self._follow_up])):
                async with aclosing(stage()) as batches:
                    async for batch in batches:
                        yield batch
                if self._choice.finish:
                    return

    def _begin(self) -> list[StreamEvent]:
        self._has_begun = True
        opening = (part for toolset in self._loop.toolsets for part in toolset.opening)
        return [AnswerStart(self._answer), *(event for part in opening for event in events_of(part))]

    async def _run_approved(self) -> Events:
        if not (calls := [call for toolset in self._loop.toolsets for call in toolset.approved]):
            return
        yield self._begin()
        messages, results = self._request.messages, list[Part]()
        if window := self._model.preferred.window.size:  # no step has told the prompt's size yet
            self._room = (window - sum(map(weight_of, messages)) // CHARACTERS_A_TOKEN) // 2
        for call in calls:
            async with aclosing(self._run_call(call, results)) as batches:
                async for batch in batches:
                    yield batch
        said = messages.pop().parts if messages and messages[-1].role == "assistant" else []
        made = (ToolCall(call.id, call.name, call.arguments) for call in calls)
        messages += [Message("assistant", [*said, *made]), Message("tool", results)]
        if self._request.tool_choice != ToolChoice("none"):  # a call that was demanded has been made
            self._request.tool_choice = None

    async def _ask_model(self) -> Events:
        """Passes a stream on up to its first call of ours, which must wait until the step is paid for."""
        request, self._given, is_live = self._loop.next_request(self._request), 0, True
        async with (
            self._scope.charging(self._scope.ticket.child()) as step,
            aclosing(self._call_model(step, request)) as batches,
        ):
            async for batch in batches:
                events: list[StreamEvent] = []
                for event in batch:
                    if isinstance(event, AnswerStart):
                        self._step, self._answer.model = event.answer, event.answer.model
                        if not self._has_begun:  # the answer's headers tell of the first step
                            self._scope.ticket.adopt_notes(step.ticket)
                            events += self._begin()
                    elif not isinstance(event, AnswerEnd | Verbatim):
                        is_live = is_live and not self._loop.runs(event.part)
                        if is_live:
                            self._given += isinstance(event, PartEnd)
                            events.append(event)
                if events:
                    yield events

    async def _follow_up(self) -> Events:
        """Gives the rest of the step's parts, runs its calls, and ends the answer unless it can go on."""
        made, request = self._step.choices[0], self._request
        self._add_usage()
        stuck = self._loop.count_step(made.parts)
        is_cut = made.finish in ("length", "content_filter")
        results: list[Part] = []
        ours = [self._loop.runs(part) for part in made.parts if isinstance(part, ToolCall)]
        for part in made.parts[self._given :]:
            if not (isinstance(part, ToolCall) and self._loop.runs(part)):
                yield [*events_of(part)]
            elif not (is_cut or stuck) and (all(ours) or self._loop.toolset_of(part).is_replayed):
                async with aclosing(self._run_call(part, results)) as batches:
                    async for batch in batches:
                        yield batch
        if is_cut or self._awaits_approval or not (ours and all(ours)):
            self._choice.finish, self._answer.ending = made.finish, self._step.ending
        elif stuck:
            raise UpstreamFault(stuck)
        elif request.max_tokens is not None and request.max_tokens < self._model.least_output:
            self._choice.finish = "length"
        else:
            request.messages += [Message("assistant", [*made.parts]), Message("tool", results)]

    async def _run_call(self, call: ToolCall, results: list[Part]) -> Events:
        """A call that is not run is answered to the model, and is no part of the answer."""
        try:
            call = self._loop.accept(call, len(results))
        except NotRun as reason:
            results.append(ToolResult(call.id, [Text(str(reason))]))
            return
        self._scope.caller.check()
        yield [PartStart(0, call)]
        if isinstance(call, HostedCall) and call.awaits_approval:
            self._awaits_approval = True
            results.append(ToolResult(call.id, []))  # it counts among the step's calls
            yield [PartEnd(0, call)]
            return
        try:
            async with self._scope.charging(self._scope.ticket.child()) as step:
                call, result = await self._loop.run(step, call, self._room, self._guard)
        except Refusal as refusal:
            if isinstance(call, HostedCall):
                call = replace(call, failure=refusal.message)
            if not isinstance(refusal, ToolFailed):
                yield [PartEnd(0, call)]
                raise
            result = ToolResult(call.id, [Text(refusal.message)], is_error=True)
        else:
            self._count_call(call)
        if self._room is not None:
            count = await self._model.preferred.counter.text_counter()
            self._room -= await self._scope.share.run(count, text_in(result))
        results.append(result)
        yield [PartEnd(0, call)]

    def _count_call(self, call: ToolCall) -> None:
        self._has_spent = True
        if kind := self._loop.toolset_of(call).kind:
            usage = self._answer.usage
            self._answer.usage = replace(usage + Usage(calls={kind: 1}), service_tier=usage.service_tier)

    def _add_usage(self) -> None:
        answer, step, request = self._answer, self._step, self._request
        self._has_spent = True
        answer.usage = replace(answer.usage + step.usage, service_tier=step.usage.service_tier)
        if request.max_tokens is not None:
            request.max_tokens = max(0, request.max_tokens - step.usage.output)
        if not self._loop.steps:
            self._scope.caller.patience = LIMIT_WAIT  # it has paid for a step
            if window := self._model.preferred.window.size:
                self._room = (window - step.usage.total) // 2
