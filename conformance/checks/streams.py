"""The order and the ending of each dialect's stream."""

from functools import partial

from ..answer import Answer
from ..check import Check, check
from ..document import Document, load
from ..exchange import DONE, value_at
from ..order import disorders
from ..routes import BY_NAME, ROUTES, Route, Streaming, reported_usage
from ..target import Target
from ..verdicts import Inconclusive


def from_document(document: Document) -> list[Check]:
    return [
        Check(
            f"streams.{route.name}",
            f"A stream of {route.name} is {route.streaming.in_words}; and it reports its usage.",
            "baseline" if route.operation in load("baseline").operations else "full",
            partial(_in_order, route, route.streaming),
        )
        for route in ROUTES
        if route.streaming and route.operation in document.operations
    ]


def _streams(target: Target, route: str) -> list[Answer]:
    return [opened(answer) for answer in target.answers(BY_NAME[route], stream=True)]


def opened(answer: Answer) -> Answer:
    answer.expect_status(200).expect(answer.is_event_stream, "the answer is not `text/event-stream`")
    answer.expect(answer.events, "the stream has no events")
    for _, data in answer.events:
        if fault := value_at(data, "error") or value_at(data, "response.error"):
            raise Inconclusive(f"the stream ended in an error: {value_at(fault, 'message')}")
    return answer


def _in_order(route: Route, streaming: Streaming, target: Target) -> None:
    for answer in target.answers(route, stream=True):
        with target.apart():
            names = [name for data in opened(answer).bodies if (name := streaming.name_of(data)) != "ping"]
            target.violations += disorders(streaming.order, names, answer)
            reported_usage(answer)


@check("streams.chat-usage", "The last chunk of a chat stream carries `usage`, asked for or not.")
def usage_last(target: Target) -> None:
    for answer in _streams(target, "chat"):
        chunks = [data for _, data in answer.events if data != DONE]
        answer.expect(chunks and value_at(chunks[-1], "usage"), "the last chunk has no `usage`")


@check(
    "streams.chat-usage-chunk",
    "Usage has a chunk of its own, with empty `choices`, only if `include_usage` is set.",
    "full",
)
def usage_chunk(target: Target) -> None:
    for wanted in (True, False):
        answer = opened(target.ask("chat", stream=True, stream_options={"include_usage": wanted}))
        carriers = [data for _, data in answer.events if value_at(data, "usage")]
        answer.expect_equal("the number of chunks with usage", len(carriers), 1)
        if wanted:
            answer.expect_equal("`choices` of the usage chunk", value_at(carriers[0], "choices"), [])
        else:
            answer.expect(
                value_at(carriers[0], "choices.0.finish_reason"), "usage is not on the finish chunk"
            )


@check("streams.chat-id", "Every chunk of a chat stream has the same id.", "full")
def one_id(target: Target) -> None:
    for answer in _streams(target, "chat"):
        ids = {str(value_at(data, "id")) for _, data in answer.events if data != DONE}
        answer.expect(len(ids) == 1, f"the chunks have the ids {sorted(ids)}")


@check("streams.event-names", "In Messages and Responses, each event is named after its `type`.", "full")
def event_names(target: Target) -> None:
    for answer in _streams(target, "messages") + _streams(target, "responses"):
        for name, data in answer.events:
            answer.expect_equal("an event's name", name, value_at(data, "type"))


@check("streams.responses-sequence", "Responses events are numbered from 0, without a gap.", "full")
def numbered(target: Target) -> None:
    for answer in _streams(target, "responses"):
        numbers = [value_at(data, "sequence_number") for _, data in answer.events if data != DONE]
        answer.expect_equal("the sequence", numbers, list(range(len(numbers))))


@check("streams.responses-text", "The text deltas of a Responses stream add up to its final text.", "full")
def deltas_add_up(target: Target) -> None:
    for answer in _streams(target, "responses"):
        events = [data for _, data in answer.events if data != DONE]
        deltas = [
            value_at(data, "delta")
            for data in events
            if value_at(data, "type") == "response.output_text.delta"
        ]
        items = [
            item
            for item in value_at(events[-1], "response.output") or []
            if value_at(item, "type") == "message"
        ]
        texts = [value_at(part, "text") for item in items for part in value_at(item, "content") or []]
        answer.expect_equal("the deltas' text", "".join(map(str, deltas)), "".join(map(str, texts)))
