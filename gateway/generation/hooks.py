"""The seam for what watches or changes a generation: before it, on each event, and after it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import aclosing

from ..conversation import (
    Answer,
    AnswerEnd,
    AnswerStart,
    Event,
    Events,
    OutputPart,
    PartEnd,
    Request,
    StreamEvent,
    Verbatim,
    events_of,
)
from ..models.catalog import Model
from ..scope import Scope


class Hook:
    """Each method may refuse by raising. It is the same whether the answer is streamed or whole.

    A hook stands outside the guardrails, and sees real values. What must see a prompt and an answer as
    masked stands in `Chat` (tasks/chat/task.py), and reads its request and its reader's answer. It then sees
    each step of a tool loop, and never a request that was blocked.
    """

    @property
    def edits(self) -> bool:
        """Whether it sees events. The answer is then written from its parts, whatever the route."""
        return type(self).on_event is not Hook.on_event

    async def before(self, scope: Scope, model: Model, request: Request) -> None:
        """May change the request in place. Nothing has been counted or held yet.

        A native route is sent `source` and each message's `wire`, so a change of text must be made there too.
        """

    def on_event(self, event: Event) -> list[Event]:
        """The events to give in its place. The answer's parts are those that end in them."""
        return [event]

    async def after(self, scope: Scope, answer: Answer) -> None:
        """Comes before the answer's end is given out."""


async def hooked(
    scope: Scope,
    model: Model,
    request: Request,
    hooks: Sequence[Hook],
    start: Callable[[], Events],
) -> Events:
    for hook in hooks:
        await hook.before(scope, model, request)
    changers = [hook for hook in hooks if hook.edits]
    editor = _Editor(changers) if changers else None
    async with aclosing(start()) as batches:
        async for batch in batches:
            if editor and not (batch := editor.edit(batch)):
                continue
            if isinstance(end := batch[-1], AnswerEnd):
                for hook in hooks:
                    await hook.after(scope, end.answer)
            yield batch


class _Editor:
    """Passes events through hooks, and makes the answer agree with what comes out."""

    def __init__(self, hooks: Sequence[Hook]) -> None:
        self._hooks = hooks
        self._parts: defaultdict[int, list[OutputPart]] = defaultdict(list)  # by choice
        self._has_seen_parts = False

    def edit(self, batch: list[StreamEvent]) -> list[StreamEvent]:
        edited: list[StreamEvent] = []
        for event in batch:
            if isinstance(event, AnswerEnd):
                for index, choice in enumerate(event.answer.choices):
                    if not self._has_seen_parts:
                        self._pass([each for part in choice.parts for each in events_of(part, index)])
                    choice.parts = self._parts[index]
            if isinstance(event, AnswerStart | AnswerEnd | Verbatim):
                edited.append(event)
            else:
                self._has_seen_parts = True
                edited += self._pass([event])
        return edited

    def _pass(self, events: list[Event]) -> list[Event]:
        for hook in self._hooks:
            events = [given for event in events for given in hook.on_event(event)]
        for event in events:
            if isinstance(event, PartEnd):
                self._parts[event.choice].append(event.part)
        return events
