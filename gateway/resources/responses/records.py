"""Stored responses: what is kept of each, and reading it back."""

from collections.abc import Sequence
from typing import NotRequired, TypedDict, cast

from ....generated.models import Response, ResponsesRequest
from ...errors import NotFound
from ...store.objects import Stored
from ..objects import Kind, Repository
from . import conversations, segments
from .items import Item
from .policy import HOW_TO_STORE


class ResponsePrivate(TypedDict):
    input: str | None  # the last segment of its whole input
    replay: NotRequired[list[Item]]  # its output, if it has reasoning or passages that were not shown
    streams: NotRequired[bool]  # its events are kept
    # While it is at work in the background:
    request: NotRequired[ResponsesRequest]  # without `input`
    history_length: NotRequired[int]  # how many items of its input came before its own
    betas: NotRequired[list[str]]


StoredResponse = Stored[Response, ResponsePrivate]


def _release_input(repo: Repository, response: StoredResponse) -> None:
    segments.release(repo, response.private["input"])


RESPONSES: Kind[Response, ResponsePrivate] = Kind("response", "resp_", on_delete=_release_input)


def get(repo: Repository, response_id: str) -> StoredResponse:
    if found := repo.find(RESPONSES, response_id):
        return found
    raise NotFound(not_stored("response", response_id))


def not_stored(what: str, object_id: str) -> str:
    return f"there is no stored {what} {object_id[:100]!r}: it was never stored, or is gone. {HOW_TO_STORE}"


def new(
    repo: Repository, response: Response, whole_input: segments.HashedItems, until: float
) -> StoredResponse:
    """Stores its input, and gives the response for the caller to save."""
    private = ResponsePrivate(input=segments.keep(repo, whole_input))
    return Stored(repo.team_id, RESPONSES.name, "", response["id"], response, private, expires_at=until)


def save_answer(
    repo: Repository, stored: StoredResponse, history: Sequence[Item], own: Sequence[Item], replay: list[Item]
) -> None:
    """Never refuses, since the answer is paid for. A conversation that has been deleted stays so."""
    if replay != stored.data["output"]:
        stored.private["replay"] = replay
    repo.save(stored)
    named = stored.data.get("conversation")
    if named and (conversation := repo.find(conversations.CONVERSATIONS, named["id"])):
        taken = {str(cast(dict[str, object], item).get("id")) for item in history}
        until = max(stored.expires_at or 0, conversation.expires_at or 0)
        conversations.append(repo, conversation, [*own, *replay], taken, until)


def output_of(stored: StoredResponse) -> list[Item]:
    return stored.private.get("replay") or cast(list[Item], stored.data["output"])
