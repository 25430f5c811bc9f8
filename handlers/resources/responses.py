"""Stored responses, and conversations."""

from collections.abc import Sequence

from ...gateway.dialects.responses.caller_request import check_items
from ...gateway.errors import BadRequest
from ...gateway.resources.objects import Repository
from ...gateway.resources.responses import conversations, history, items, policy, progress, records, segments
from ...gateway.resources.responses.conversations import CONVERSATIONS
from ...generated import operations as op
from ...generated.models import (
    Conversation,
    ConversationItemsRequest,
    ConversationRequest,
    MetadataUpdate,
    Response,
    ResponsesDeletion,
    ResponsesInputItem,
    ResponsesItemList,
)
from ..call import Call, Stream, handles
from ..inference._streams import event_stream
from ._storage import storage


@handles(op.get_response)
async def get_response(call: Call[None, op.GetResponseParameters]) -> Response | Stream:
    stored = await storage(call).read(lambda repo: records.get(repo, call.parameters["response_id"]))
    if not call.parameters.get("stream"):
        return stored.data
    if not stored.private.get("streams"):
        message = (
            "stream: events are kept only for a response that was created with `background` and `stream`"
        )
        raise BadRequest(message, param="stream")
    starting_after = int(call.parameters.get("starting_after", -1))
    return event_stream(progress.follow(storage(call), stored.id, starting_after), bytes, progress.failure)


@handles(op.delete_response)
async def delete_response(call: Call[None, op.DeleteResponseParameters]) -> ResponsesDeletion:
    response_id = call.parameters["response_id"]

    def stop(repo: Repository) -> None:
        if records.get(repo, response_id).data["status"] in ("queued", "in_progress"):
            progress.cancel(repo, response_id)

    await storage(call).write(stop)
    await storage(call).delete(records.RESPONSES, response_id)
    return {"id": response_id, "object": "response.deleted", "deleted": True}


@handles(op.cancel_response)
async def cancel_response(call: Call[None, op.CancelResponseParameters]) -> Response:
    return await storage(call).write(lambda repo: progress.cancel(repo, call.parameters["response_id"]))


@handles(op.list_response_input_items)
async def list_response_input_items(
    call: Call[None, op.ListResponseInputItemsParameters],
) -> ResponsesItemList:
    def read(repo: Repository) -> ResponsesItemList:
        stored = records.get(repo, call.parameters["response_id"])
        return items.page_of(segments.read_with_ids(repo, stored.private["input"]), call.parameters)

    return await storage(call).load(read)


@handles(op.create_conversation)
async def create_conversation(call: Call[ConversationRequest]) -> Conversation:
    given, until = await _items_to_store(call, call.body.get("items") or [])
    metadata = call.body.get("metadata") or {}
    return await storage(call).write(lambda repo: conversations.create(repo, metadata, given, until))


@handles(op.get_conversation)
async def get_conversation(call: Call[None, op.GetConversationParameters]) -> Conversation:
    return await storage(call).read(
        lambda repo: repo.get(CONVERSATIONS, call.parameters["conversation_id"]).data
    )


@handles(op.update_conversation)
async def update_conversation(call: Call[MetadataUpdate, op.UpdateConversationParameters]) -> Conversation:
    conversation_id = call.parameters["conversation_id"]
    if "metadata" not in call.body:
        return await storage(call).read(lambda repo: repo.get(CONVERSATIONS, conversation_id).data)
    metadata = call.body["metadata"] or {}
    return await storage(call).write(lambda repo: conversations.relabel(repo, conversation_id, metadata))


@handles(op.delete_conversation)
async def delete_conversation(call: Call[None, op.DeleteConversationParameters]) -> ResponsesDeletion:
    await storage(call).delete(CONVERSATIONS, call.parameters["conversation_id"])
    return {"id": call.parameters["conversation_id"], "object": "conversation.deleted", "deleted": True}


@handles(op.create_conversation_items)
async def create_conversation_items(
    call: Call[ConversationItemsRequest, op.CreateConversationItemsParameters],
) -> ResponsesItemList:
    given, until = await _items_to_store(call, call.body["items"])
    conversation_id = call.parameters["conversation_id"]
    return await storage(call).write(
        lambda repo: conversations.add_items(repo, repo.get(CONVERSATIONS, conversation_id), given, until)
    )


@handles(op.list_conversation_items)
async def list_conversation_items(call: Call[None, op.ListConversationItemsParameters]) -> ResponsesItemList:
    query = call.parameters
    return await storage(call).scan(lambda repo: conversations.page(repo, query["conversation_id"], query))


@handles(op.get_conversation_item)
async def get_conversation_item(call: Call[None, op.GetConversationItemParameters]) -> ResponsesInputItem:
    place = call.parameters["conversation_id"], call.parameters["item_id"]
    return items.shown(await storage(call).scan(lambda repo: conversations.get_item(repo, *place).data))


@handles(op.delete_conversation_item)
async def delete_conversation_item(call: Call[None, op.DeleteConversationItemParameters]) -> Conversation:
    place = call.parameters["conversation_id"], call.parameters["item_id"]
    return await storage(call).write(lambda repo: conversations.delete_item(repo, *place))


async def _items_to_store(
    call: Call, given: Sequence[ResponsesInputItem]
) -> tuple[Sequence[ResponsesInputItem], float]:
    """The items, checked now so that none spoils every later turn; and when their conversation expires."""
    config, team = call.deployment.config, call.key.team
    policy.require_storage(config, team, "conversation")
    if history.has_references(given):
        given = await storage(call).load(lambda repo: history.resolve(repo, given, "items"))
    check_items(given, "items")
    return given, policy.expiry(config, team)
