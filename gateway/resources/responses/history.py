"""Gathers a request's whole input: a previous response or a conversation, and the items that it refers to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import orjson

from ....generated.models import ResponsesRequest
from ...dialects.responses.caller_request import conversation_id
from ...dialects.responses.output import ID_PREFIX
from ...errors import BadRequest, NotFound
from ..objects import Repository, Storage
from . import conversations, records, segments
from .items import OWN_ID, Item, id_of, type_of

Remembered = Mapping[str, Sequence[Item]]  # each response's `Turn.transcript`, by its id

MAX_ITEMS_FOR_CONVERSATION = 1000  # that one response may add, since one transaction writes them
PREVIOUS_NOT_FOUND = "previous_response_not_found"


@dataclass(slots=True)
class Input:
    """All that a turn puts before the model, but for its instructions."""

    history: Sequence[Item]
    own: list[Item]
    stored_length: int = 0  # how many of the first items are known to be a segment


async def gather(storage: Storage, body: ResponsesRequest, own: list[Item], remembered: Remembered) -> Input:
    """Reads the store only if the request refers to something in it."""
    previous, conversation = body.get("previous_response_id"), conversation_id(body)
    if not (previous or conversation or has_references(own)):
        return Input((), own)
    if previous and conversation:
        raise BadRequest("send previous_response_id or conversation, not both", param="conversation")
    if conversation and len(own) > MAX_ITEMS_FOR_CONVERSATION:
        message = f"input may add at most {MAX_ITEMS_FOR_CONVERSATION} items to a conversation at a time"
        raise BadRequest(message, param="input")

    def read(repo: Repository) -> Input:
        if previous:
            found = Input(remembered[previous], own) if previous in remembered else _after(repo, previous)
        else:
            found = Input(conversations.read(repo, conversation) if conversation else (), own)
        found.own = resolve(repo, own, "input")
        return found

    found = await storage.load(read)
    if previous or conversation:
        _check_results(found)
    return found


def has_references(items: Sequence[Item]) -> bool:
    return any("role" not in item and type_of(item) == "item_reference" for item in items)


def resolve(repo: Repository, items: Sequence[Item], param: str) -> list[Item]:
    """Puts each item in the place of its reference."""
    resolved: list[Item] = []
    owners: dict[str, list[Item]] = {}
    for index, item in enumerate(items):
        if type_of(item) != "item_reference":
            resolved.append(item)
        elif found := _referred(repo, id_of(item) or "", owners):
            if repo.tx.before_loading:  # one item may be named many times
                repo.tx.before_loading(len(orjson.dumps(found)))
            resolved.append(found)
        else:
            message = f"{param}[{index}], an item_reference: {records.not_stored('item', id_of(item) or '')}"
            raise NotFound(message, code="item_not_found", param=f"{param}[{index}]")
    return resolved


def _after(repo: Repository, response_id: str) -> Input:
    param = "previous_response_id"
    stored = repo.find(records.RESPONSES, response_id)
    if stored is None:
        message = f"{param}: {records.not_stored('response', response_id)}"
        raise BadRequest(message, code=PREVIOUS_NOT_FOUND, param=param)
    if stored.data["status"] in ("queued", "in_progress"):
        raise BadRequest(f"{param}: that response has not ended; wait for it, or cancel it", param=param)
    items = segments.read(repo, stored.private["input"])
    return Input([*items, *records.output_of(stored)], [], len(items))


def _referred(repo: Repository, item_id: str, owners: dict[str, list[Item]]) -> Item | None:
    """`owners` has the items of each response and segment that has been read."""
    if not (own := OWN_ID.fullmatch(item_id)):
        return None
    owner, place = own["owner"], own["place"]
    if owner.startswith(conversations.CONVERSATIONS.prefix):
        row = conversations.find_item(repo, owner, item_id)
        return row.data if row else None
    in_segment = owner.startswith(segments.SEGMENTS.prefix)
    if owner not in owners:
        if in_segment:
            owners[owner] = segments.items_in(repo, owner)
        else:
            response = repo.find(records.RESPONSES, ID_PREFIX + owner)
            owners[owner] = records.output_of(response) if response else []
    items = owners[owner]
    if in_segment:
        return items[int(place)] if place.isdecimal() and int(place) < len(items) else None
    return next((item for item in items if id_of(item) == item_id), None)


def _check_results(found: Input) -> None:
    """A caller who does not hold the history cannot see that a result has missed its call."""
    calls = {item.get("call_id") for item in (*found.history, *found.own) if type_of(item).endswith("_call")}
    for index, item in enumerate(found.own):
        if type_of(item).endswith("_output") and (call_id := item.get("call_id")) and call_id not in calls:
            message = f"input[{index}]: the conversation has no tool call {str(call_id)[:100]!r}"
            raise BadRequest(message, param=f"input[{index}].call_id")
