"""`truncation: "auto"`: leaves out the oldest turns until the prompt has room."""

from dataclasses import replace
from itertools import accumulate

from ..context.truncation import longest_fit, prompt_room
from ..conversation import Message, Part, Reasoning, Request, Text, ToolCall, ToolResult
from ..models.catalog import Model

MEDIA_WEIGHT = 4000  # characters; weights only guide the search for a cut, and counts decide it


class Truncation:
    """A turn runs from one user's message to the next. The last turn and all system messages always stay."""

    def __init__(self, request: Request) -> None:
        self._whole = request
        self._starts = _turn_starts(request.messages)[::-1]
        self._cut = len(self._starts) - 1  # an index into `_starts`

    @property
    def request(self) -> Request:
        return self._from(self._cut)

    async def fit(self, model: Model) -> None:
        whole, destination = self._whole, model.preferred
        room = prompt_room(await destination.checked_window(), whole.max_tokens)
        if not (room and self._cut) or destination.counter.bound(destination.route.prepare(whole)) <= room:
            return

        async def count(cut: int) -> int:
            return (await destination.counter.count(destination.route.prepare(self._from(cut)))).tokens

        before = [0, *accumulate(1 + sum(map(_weight, message.parts)) for message in whole.messages)]
        self._cut, _ = await longest_fit([before[-1] - before[start] for start in self._starts], room, count)

    def halve(self) -> bool:
        """For an engine whose window was unknown, or that counts more than we do. False if nothing can go."""
        had_more, self._cut = self._cut > 0, self._cut // 2
        return had_more

    def _from(self, cut: int) -> Request:
        messages, start = self._whole.messages, self._starts[cut]
        kept = [message for message in messages[:start] if message.role == "system"]
        return replace(self._whole, messages=kept + messages[start:])


def _turn_starts(messages: list[Message]) -> list[int]:
    """No cut falls between a call and its result."""
    calls: dict[str, int] = {}
    starts: list[int] = []
    has_turn = False
    for index, message in enumerate(messages):
        if message.role == "user" and has_turn:
            starts.append(index)
        has_turn |= message.role != "system"
        for part in message.parts:
            if isinstance(part, ToolCall):
                calls[part.id] = index
            elif isinstance(part, ToolResult):
                while starts and starts[-1] > calls.get(part.call_id, index):
                    starts.pop()
    return [0, *starts]


def _weight(part: Part) -> int:
    if isinstance(part, Text | Reasoning):
        return len(part.text)
    if isinstance(part, ToolResult):
        return sum(map(_weight, part.content))
    return len(part.arguments) if isinstance(part, ToolCall) else MEDIA_WEIGHT
