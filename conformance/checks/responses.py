"""The Responses dialect's object, what it stores, its `file_search` and its WebSocket."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..answer import Answer
from ..check import check
from ..client import bearer
from ..document import ABSENT, Json
from ..exchange import DONE, value_at
from ..models import MOST_OUTPUT
from ..open_responses import Response
from ..order import disorders
from ..resources import Resources, state_of
from ..routes import BY_NAME
from ..samples import PROMPT, TEXT, TINY
from ..shapes import mismatches, validator_of
from ..target import WRONG_KEY, Target
from ..validation import validate
from ..verdicts import Inconclusive, Skip, raise_all
from ..websocket import UPGRADED, WebSocket

LATER_STEPS = 5  # the most that follow the first in a response with `file_search`


@check("responses.fields", "Every Response, in a stream too, has the fields of Open Responses.", "full")
def fields(target: Target) -> None:
    for answer in (target.ask("responses"), target.ask("responses", stream=True)):
        bodies = answer.expect_status(200).bodies
        for response in filter(None, (value_at(b, "response") if answer.streamed else b for b in bodies)):
            target.violations += mismatches(validator_of(Response), response, answer)


@check("responses.echo", "A Response repeats its request's settings, and a function's absent fields.", "full")
def echo(target: Target) -> None:
    sent: Json = {
        "instructions": "Be brief.",
        "truncation": "auto",
        "max_tool_calls": 2,
        "metadata": {"a": "b"},
        "prompt_cache_key": "a",
        "store": False,
    }
    tools = [{"type": "function", "name": "greet"}] if target.model.takes_tools else []
    answer = target.ask("responses", tools=tools, **sent).expect_status(200)
    for name, value in sent.items():
        answer.expect_equal(f"`{name}`", value_at(answer.json, name), value)
    for tool in answer.field("tools", list):
        answer.expect({"description", "parameters", "strict"} <= tool.keys(), "a function lacks a field")


@check("responses.store", "`store: true` is honoured or refused by name, and so is `previous_response_id`.")
def store(target: Target) -> None:
    _expect_named(target.ask("responses", previous_response_id="resp_absent"), "previous_response_id")
    first = target.ask("responses", store=True)
    if not first.ok:
        _expect_named(first, "store")
        return
    with _deleting(target, f"/v1/responses/{first.field('id', str)}"):
        second = target.ask("responses", store=False, previous_response_id=first.json["id"])
        _expect_longer(second, first)


@check(
    "responses.references", "An item reference stands for a stored item; an unknown one is refused.", "full"
)
def references(target: Target) -> None:
    first = target.ask("responses", store=True).expect_status(200)
    path, question = f"/v1/responses/{first.field('id', str)}", {"role": "user", "content": PROMPT}
    with _deleting(target, path):
        item_id = target.call("GET", f"{path}/input_items").expect_status(200).field("first_id", str)
        items = [{"type": "item_reference", "id": item_id}, {"role": "assistant", "content": "Hi."}, question]
        _expect_longer(target.ask("responses", store=False, input=items), first)
    target.ask("responses", input=[{"type": "item_reference", "id": "msg_absent"}]).expect_status(404)


@check(
    "responses.conversation", "A conversation gains each response's input, and the next one sees it.", "full"
)
def conversation(target: Target) -> None:
    with Resources(target.client, target.document, target.options.timeout).tidying():
        made = target.call("POST", "/v1/conversations", {}).expect_status(200).field("id", str)
        first = target.ask("responses", conversation=made).expect_status(200)
        listed = target.call("GET", f"/v1/conversations/{made}/items?order=asc").expect_status(200)
        listed.expect_equal("the first item's text", value_at(listed.json, "data.0.content.0.text"), PROMPT)
        _expect_longer(target.ask("responses", conversation=made), first)


@check("responses.background", "A background response ends, and its stream resumes after any event.", "full")
def background(target: Target) -> None:
    with Resources(target.client, target.document, target.options.timeout).tidying():
        streamed = target.ask("responses", stream=True, background=True).expect_status(200)
        events = validate(streamed, target.document).bodies
        events = [event for event in events if isinstance(event, dict)]
        streamed.expect(events, "the stream has no events")
        path, last = f"/v1/responses/{value_at(events[0], 'response.id')}", value_at(events[-1], "response")
        if value_at(last, "status") == "failed":
            raise Inconclusive(f"the response failed: {value_at(last, 'error.message')}")
        stored = target.call("GET", path).expect_status(200)
        stored.expect(stored.json == last, "the stored response is not the one that ended the stream")
        resumed = target.call("GET", f"{path}?stream=true&starting_after=1").expect_status(200)
        again = [event for event in resumed.bodies if isinstance(event, dict)]
        resumed.expect(again == events[2:], "the resumed stream is not the rest of the first")


@check("responses.compact", "Compaction needs a model, and gives an item that a request accepts.", "full")
def compact(target: Target) -> None:
    path, body = "/v1/responses/compact", {"input": PROMPT, "max_output_tokens": TINY}
    target.call("POST", path, body).expect_status(400)
    answer = target.call("POST", path, body | {"model": target.model.id}).expect_status(200)
    output = validate(answer, target.document).field("output", list)
    answer.expect("compaction" in [item.get("type") for item in output], "the output has no compaction item")
    target.ask("responses", input=[*output, {"role": "user", "content": PROMPT}]).expect_status(200)


@check(
    "responses.file-search",
    "`file_search` finds a stored passage, cites only what it found, and refuses an unknown store.",
    "full",
)
def file_search(target: Target) -> None:
    embedder = target.model_of("embedding")
    if not target.model.takes_tools:
        raise Skip(f"{target.model.id} takes no tools")
    absent = {"type": "file_search", "vector_store_ids": ["vs_absent"]}
    target.ask("responses", tools=[absent]).expect_status(404)
    made = Resources(target.client, target.document, target.options.timeout)
    with made.tidying():
        upload = target.call("POST", "/v1/files", {"file": TEXT, "purpose": "assistants"})
        file_id = upload.expect_status(200).field("id", str)
        store_id = (
            target.call("POST", "/v1/vector_stores", {"file_ids": [file_id]})
            .expect_status(200)
            .field("id", str)
        )
        if state_of(made.settled(f"/v1/vector_stores/{store_id}/files/{file_id}")) != "completed":
            raise Inconclusive("the file was not indexed")
        # The steps after the first, which the request's own worst case does not cover.
        size = len(TEXT.content)
        target.client.spend(LATER_STEPS * target.model.worst_case(size) + embedder.worst_case(size))
        answer = target.ask(
            "responses",
            "What is the word?",
            limit=MOST_OUTPUT,
            tools=[absent | {"vector_store_ids": [store_id]}],
            tool_choice={"type": "file_search"},
            max_tool_calls=1,
            include=["file_search_call.results"],
        )
    output = validate(answer.expect_status(200), target.document).field("output", list)
    searches = [item for item in output if item["type"] == "file_search_call"]
    if answer.json["status"] == "failed":
        raise Inconclusive(f"the response failed: {value_at(answer.json, 'error.message')}")
    if not searches and answer.json["status"] == "incomplete":
        raise Skip(f"{target.model.id} wrote no query within {MOST_OUTPUT} tokens")
    answer.expect_equal("the number of searches", len(searches), 1)
    found = [(each.get("file_id"), each.get("text", "").strip()) for each in searches[0].get("results") or []]
    answer.expect_equal("what was found", found, [(file_id, TEXT.content.decode())])
    for part in (part for item in output if item["type"] == "message" for part in item["content"]):
        for cited in part.get("annotations", []):
            answer.expect_equal("the cited file", cited.get("file_id"), file_id)
            answer.expect(cited.get("index", 0) <= len(part["text"]), "a citation lies outside its text")


@check(
    "responses.websocket",
    "The WebSocket needs a key, gives a stream's events, outlasts a refusal and continues an unstored turn.",
    "full",
)
def websocket(target: Target) -> None:
    with WebSocket(target, WRONG_KEY).opened() as socket:
        socket.handshake.expect_status(401)
    body = {**(target.request("responses").body or {}), "store": False}
    with WebSocket(target, target.options.key).opened() as socket:
        socket.handshake.expect_status(UPGRADED)
        refused = socket.turn(body | {"model": ABSENT})
        refused.expect_equal("the events", [value_at(each, "type") for each in refused.bodies], ["error"])
        refused.expect(value_at(refused.bodies[0], "status") in (400, 404), "the error has no 4xx `status`")
        first = _final_response(socket.turn(body))
        later = socket.turn(body | {"previous_response_id": value_at(first, "id")})
    sizes = [value_at(each, "usage.input_tokens") or 0 for each in (_final_response(later), first)]
    later.expect(sizes[0] > sizes[1], "the prompt is no longer than without the earlier turn")


def _final_response(turn: Answer) -> object:
    last, streaming = turn.bodies[-1], BY_NAME["responses"].streaming
    if last["type"] == "response.failed" or last.get("status") in (429, 503):
        raise Inconclusive(f"the turn failed: {value_at(last.get('response', last), 'error.message')}")
    assert streaming
    raise_all(disorders(streaming.order, [*map(streaming.name_of, turn.bodies), DONE], turn))
    numbers = [event.get("sequence_number") for event in turn.bodies]
    turn.expect_equal("`sequence_number`", numbers, list(range(len(numbers))))
    return last.get("response")


def _expect_named(answer: Answer, field: str) -> None:
    message = answer.expect_status(400).field("error.message", str)
    answer.expect(field in message, f"the message does not name `{field}`")


def _expect_longer(later: Answer, first: Answer) -> None:
    """Both ask the same, so only what went before can make the later prompt the longer."""
    sizes = [each.expect_status(200).field("usage.input_tokens", int) for each in (later, first)]
    later.expect(sizes[0] > sizes[1], "the prompt is no longer than without the earlier items")


@contextmanager
def _deleting(target: Target, path: str) -> Iterator[None]:
    """The baseline's document has no operation for it, so the key is given here."""
    try:
        yield
    finally:
        target.call("DELETE", path, credentials=bearer(target.options.key))
