"""Leaving out the oldest turns until the prompt has room, for a caller who has asked for that."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from ..context.truncation import longest_fit, prompt_room
from ..conversation import Media, Message, Opaque, Part, Request, ToolCall, ToolResult
from ..models.catalog import Model
from ..scope import Scope

# Weights only guide the search for a cut, and counts decide it.
MESSAGE_WEIGHT = 16
MEDIA_WEIGHT = 2048


class Truncation:
    """A request, and how much of it is kept. The last turn and all system messages always stay.

    A turn runs from one user's message to the next.
    """

    def __init__(self, request: Request, starts: Sequence[int] | None = None) -> None:
        """`starts` are the indexes of the messages at which a prompt may begin, the latest first."""
        self._whole = request
        self._starts = starts or _turn_starts(request.messages)[::-1]
        self._cut = len(self._starts) - 1  # an index into `_starts`
        self._is_fitted = False

    @property
    def request(self) -> Request:
        return self._from(self._whole, self._cut)

    async def fit(self, scope: Scope, model: Model, most: int | None = None) -> bool:
        """Cuts it, once, to its share of the window and to `most` tokens. False if it stays above `most`."""
        destination, share = model.preferred, scope.share
        was_fitted, self._is_fitted = self._is_fitted, True
        room = prompt_room(await destination.checked_window(), self._whole.max_tokens)
        if was_fitted or not (most or (room and self._cut)):
            return True
        whole = await scope.screened(model, self._whole)
        prepare, budget = destination.route.prepare, min(filter(None, (most, room)))
        if destination.counter.bound(await share.run_if_heavy(prepare, whole)) <= budget:
            return True

        async def count(cut: int) -> int:
            prompt = await share.run_if_heavy(prepare, self._from(whole, cut))
            return (await destination.counter.count(share, prompt)).tokens

        before = [0, *accumulate(map(weight_of, whole.messages))]
        self._cut, size = await longest_fit(
            [before[-1] - before[start] for start in self._starts], budget, count
        )
        return size <= (most or size)

    def halve(self) -> bool:
        """Drops half of the turns, after the engine has refused the prompt. False if none can go."""
        had_more, self._cut = self._cut > 0, self._cut // 2
        return had_more

    def _from(self, whole: Request, cut: int) -> Request:
        messages, start = whole.messages, self._starts[cut]
        kept = [message for message in messages[:start] if message.role == "system"]
        return replace(whole, messages=kept + messages[start:])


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


def weight_of(message: Message) -> int:
    """In characters of about as many tokens."""
    return MESSAGE_WEIGHT + sum(map(_weight, message.parts))


def _weight(part: Part) -> int:
    if isinstance(part, ToolResult):
        return MESSAGE_WEIGHT + sum(map(_weight, part.content))
    if isinstance(part, ToolCall):
        return MESSAGE_WEIGHT + len(part.name) + len(part.arguments)
    return MEDIA_WEIGHT if isinstance(part, Media | Opaque) else len(part.text)
