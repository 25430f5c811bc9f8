"""Conversations: lists of items that responses read and add to."""

from collections.abc import Mapping, Sequence
from typing import Any

from ....generated.models import Conversation, ResponsesItemList
from ... import clock
from ...errors import NotFound
from ...store import objects
from ...store.objects import Stored
from ..objects import Kind, Repository
from .items import OWN_ID, Item, id_of, item_list, with_id

CONVERSATIONS: Kind[Conversation] = Kind("conversation", "conv_")
# A row's own id keeps the order. The id that callers see is its tag.
ITEMS: Kind[Item] = Kind("conversation item", "")


def create(repo: Repository, metadata: dict[str, str], items: Sequence[Item], until: float) -> Conversation:
    conversation: Conversation = {
        "id": repo.new_id(CONVERSATIONS),
        "object": "conversation",
        "created_at": int(clock.now()),
        "metadata": metadata,
    }
    add_items(repo, repo.add(CONVERSATIONS, conversation["id"], conversation), items, until)
    return conversation


def relabel(repo: Repository, conversation_id: str, metadata: dict[str, str]) -> Conversation:
    conversation = repo.get(CONVERSATIONS, conversation_id)
    conversation.data["metadata"] = metadata
    repo.save(conversation)
    return conversation.data


def add_items(
    repo: Repository, conversation: Stored[Conversation], items: Sequence[Item], until: float
) -> ResponsesItemList:
    taken = {given for given in map(id_of, items) if given and _find(repo, conversation.id, given)}
    added = append(repo, conversation, items, taken, until)
    repo.check_quota()
    return item_list(added)


def append(
    repo: Repository, conversation: Stored[Conversation], items: Sequence[Item], taken: set[str], until: float
) -> list[Item]:
    """An item keeps its id unless that is `taken`. The conversation now lasts `until`."""
    added, row_id = [], objects.last_id(repo.tx, repo.team_id, ITEMS.name, conversation.id)
    for item in items:
        row_id, given = ITEMS.new_id(after=row_id), id_of(item)
        named = item if given and given not in taken else with_id(item, conversation.id, row_id)
        taken.add(given or "")
        repo.save(Stored(repo.team_id, ITEMS.name, conversation.id, row_id, named, tag=id_of(named)))
        added.append(named)
    conversation.expires_at = until
    repo.save(conversation)
    return added


def read(repo: Repository, conversation_id: str) -> list[Item]:
    conversation = repo.get(CONVERSATIONS, conversation_id)
    return objects.data_of_children(repo.tx, repo.team_id, ITEMS.name, conversation.id)


def find_item(repo: Repository, conversation_id: str, item_id: str) -> Stored[Item] | None:
    return _find(repo, conversation_id, item_id) if repo.find(CONVERSATIONS, conversation_id) else None


def get_item(repo: Repository, conversation_id: str, item_id: str) -> Stored[Item]:
    if row := _find(repo, repo.get(CONVERSATIONS, conversation_id).id, item_id):
        return row
    raise NotFound(f"there is no item {item_id[:100]!r} in this conversation")


def delete_item(repo: Repository, conversation_id: str, item_id: str) -> Conversation:
    repo.delete(get_item(repo, conversation_id, item_id))
    return repo.get(CONVERSATIONS, conversation_id).data


def page(repo: Repository, conversation_id: str, query: Mapping[str, Any]) -> ResponsesItemList:
    repo.get(CONVERSATIONS, conversation_id)
    if after := query.get("after"):
        # An id of our own holds its row's, so it works as a cursor after its item is deleted.
        row_id = _row_id(conversation_id, after) or get_item(repo, conversation_id, after).id
        query = {**query, "after": row_id}
    found = repo.page(ITEMS, query, conversation_id)
    return item_list(found["data"], has_more=found["has_more"])


def _row_id(conversation_id: str, item_id: str) -> str | None:
    own = OWN_ID.fullmatch(item_id)
    return own["place"] if own and own["owner"] == conversation_id else None


def _find(repo: Repository, conversation_id: str, item_id: str) -> Stored[Item] | None:
    row_id = _row_id(conversation_id, item_id)
    if row_id and (row := repo.find(ITEMS, row_id, conversation_id)) and row.tag == item_id:
        return row
    return next(repo.each(ITEMS, conversation_id, tag=item_id), None) if item_id.isprintable() else None
