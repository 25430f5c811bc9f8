"""The base of the codecs that write a request to the provider whose dialect it is, and pass its answer on.

They change only the model's id, the output limit, the bound on the provider's tools, ids and signatures, and
what the gateway stores. What they leave out is named.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from ..conversation import Answer, Json, Media, Message, Reasoning, Request, Seal, Tool, media_in
from . import seals
from .codec import Target, UpstreamCodec
from .fields import Table, unread
from .provider_ids import ProviderIds
from .usage import without_costs

_PRICING_FIELDS = ("service_tier", "serviceTier", "speed", "reported_cost")


class NativeCodec(UpstreamCodec):
    """A subclass also has its protocol's usual codec, which writes what the gateway adds."""

    def __init__(self, target: Target, request: Request) -> None:
        super().__init__(target)
        self.request = request
        self.ids = ProviderIds(request.access.secret, request.team_id, target.issuer)
        self._files: dict[str | None, Media] | None = None

    def offers(self, tool_type: str) -> bool:
        """Whether the provider is to run this hosted tool, which may have been left out or taken over."""
        return any(tool.type == tool_type for tool in self.request.hosted_tools)

    def added_tools(self) -> list[Tool] | None:
        """The gateway's own. None if the caller's cannot go as they were written."""
        request = self.request
        assert request.original
        if (read := request.original.tools) is None or read is request.tools:
            return None if read is None else []
        own = set(map(id, read))
        added = [tool for tool in request.tools if id(tool) not in own]
        return added if len(request.tools) - len(added) == len(own) else None

    @property
    def keeps_choice(self) -> bool:
        assert self.request.original
        return self.request.tool_choice is self.request.original.tool_choice

    def leave_out(self, body: Json, *names: str) -> None:
        self.request.notes.drop(
            *(name for name in names if body.pop(name, None) not in (None, False, {}, []))
        )

    def name_lost(self, fields: Table, *names: str) -> None:
        """For these fields of the source, which are written anew: names what that leaves out."""
        source = self.request.source
        self.request.notes.drop(*unread({name: source[name] for name in names if name in source}, fields))

    def stored_file(self, file_id: str) -> Media:
        """One of the team's files, which the gateway has loaded."""
        if self._files is None:
            self._files = {media.file_id: media for media in media_in(self.request)}
        if file_id not in self._files:
            self.ids.checked(file_id, "file_id")
        return self._files[file_id]

    def seal(self, data: Json) -> str:
        """The provider's signature, as the caller gets it. The text stands beside it, so it holds none."""
        return seals.pack(Reasoning("", Seal(self.target.issuer, data)))

    def unseal(self, token: object, field: str) -> Json | None:
        """The provider's signature under `field`, and its text if it holds one. None if it is another's.

        A token that is no seal comes from a session that began without the gateway.
        """
        if not (token and isinstance(token, str)):
            return None
        assert self.request.original
        if (reasoning := seals.unpack_once(token, self.request.original)) is None:
            return {field: token}
        seal = reasoning.seal
        if seal and seal.issuer == self.target.issuer and isinstance(seal.data.get(field), str):
            return seal.data | {"text": reasoning.text}
        return None


def as_written(messages: list[Message], translate: Callable[[Message], Iterable[Json]]) -> Iterator[Json]:
    """Each message as the caller wrote it, or else anew. For a protocol whose messages each stand alone."""
    last = None
    for message in messages:
        if message.wire is None:
            yield from translate(message)
        elif message.wire is not last:
            last = message.wire
            yield from last


def own_turns(messages: list[Message]) -> tuple[list[Json], list[Message]] | None:
    """The caller's turns, and the tool loop's messages after them. None if all must be written anew."""
    turns: list[Json] = []
    last = None
    for index, message in enumerate(messages):
        if message.wire is None:
            added = messages[index:]
            is_loop = message.role == "assistant" and added[-1].role == "tool"
            return (turns, added) if turns and is_loop and all(each.wire is None for each in added) else None
        if message.wire is not last:
            last = message.wire
            turns += last
    return turns, []


def charged_usage(
    reported: Any, charged: Mapping[str, Any], answer: Answer, calls: str = "server_tool_use"
) -> Json:
    """The provider's report, with what is charged for wherever that is more or other."""
    usage = without_costs(reported)
    if answer.is_counted or not usage:
        return usage | dict(charged)
    usage |= {name: charged[name] for name in _PRICING_FIELDS if name in charged and not usage.get(name)}
    if calls in charged:
        usage[calls] = (
            charged[calls] | (usage.get(calls) or {}) | {name: n for name, n in charged[calls].items() if n}
        )
    return usage
