"""The rules that chat, Responses and Messages have in common. Each becomes a check for each of them."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from ...answer import Answer
from ...check import Check
from ...document import ABSENT
from ...exchange import parse, value_at
from ...models import MOST_OUTPUT
from ...options import NO_KEY
from ...routes import usage_of
from ...samples import TINY
from ...target import WRONG_KEY, Target
from ...verdicts import Skip, Violation, at_least_one
from .api import TOOL, UNIT, Api, accepted, judged, offered, unexpected
from .sdks import mistyped_refusal, sdk_of

COUNT = "Count from 1 to 500, in words, and leave none out."
SET_UNIT = "Set the unit to kelvin."
Rule = Callable[[Api, Target], None]
_RULES: list[tuple[str, str, Rule]] = []


def rule(name: str, text: str) -> Callable[[Rule], Rule]:
    def add(judge: Rule) -> Rule:
        _RULES.append((name, text, judge))
        return judge

    return add


def checks_of(api: Api) -> list[Check]:
    return [
        Check(f"{api.profile}.{api.name}.{name}", text, api.profile, partial(judge, api))
        for name, text, judge in _RULES
        if name != "stop" or api.stop
    ]


def _counting(api: Api, target: Target, limit: int = TINY, **fields: Any) -> Answer:
    return api.ask(target, COUNT, limit, **fields)


def _calling(api: Api, target: Target, **fields: Any) -> Answer:
    return api.ask(target, SET_UNIT, MOST_OUTPUT, **api.tools, **api.forced, **fields)


def samples(api: Api, target: Target, *, stream: bool) -> list[Answer]:
    """A plain answer, one that is cut and one with a call; then all others of the run so far."""
    fields: Any = {"stream": True} if stream else {}
    accepted(api.ask(target, **fields), "a stream" if stream else "a plain request")
    _counting(api, target, **fields)
    _calling(api, target, **fields)
    return [a for a in api.seen(target) if a.status == 200 and a.is_event_stream == stream]


def _both(ask: Callable[..., Answer], what: str) -> Iterator[tuple[Answer, str]]:
    yield ask(), what
    yield ask(stream=True), f"{what} in a stream"


def _output(answer: Answer) -> int | None:
    usage = usage_of(answer)
    return usage.output if usage else None


@rule("answer", "A plain request is answered with text, an ending, and usage that adds up.")
def plain(api: Api, target: Target) -> None:
    answer = api.ask(target)
    said = api.read(answer)
    with target.apart():
        answer.expect(said.text or said.ending == api.cut, "the answer has no text")
    with target.apart():
        answer.expect(said.ending in (api.ended, api.cut), f"a plain answer ends as {said.ending!r}")
    if usage := usage_of(answer):
        answer.expect(usage.prompt > 0, "the usage counts no input")
        answer.expect(usage.output > 0 or not said.text, "the usage counts no output")
        if (total := value_at(answer.json, "usage.total_tokens")) is not None and api.profile == "openai":
            answer.expect_equal("`usage.total_tokens`", total, usage.prompt + usage.output)


@rule("inputs", "The ordinary forms of a prompt are accepted: instructions, earlier turns and parts.")
def inputs(api: Api, target: Target) -> None:
    for what, fields in api.forms.items():
        with target.apart():
            accepted(api.ask(target, **fields), what)


@rule("image", "An image is accepted, or refused with a 4xx.")
def image(api: Api, target: Target) -> None:
    offered(api.ask(target, **api.image), "an image")


@rule("limit", "An answer stops at its output limit, and says that it was cut.")
def limit(api: Api, target: Target) -> None:
    whole = accepted(_counting(api, target), "a plain request")
    if (output := _output(whole)) is None:
        raise Skip("the answer reports no usage")
    whole.expect(output <= TINY, f"{output} tokens came, though {TINY} was the limit")
    if output < TINY or (_output(_counting(api, target, 2 * TINY)) or 0) <= TINY:
        raise Skip(f"{target.model.id} ended its answer by itself")
    for answer, what in _both(partial(_counting, api, target), "an answer cut at its limit"):
        with target.apart():
            said = api.read(accepted(answer, what))
            if said.text == api.read(whole).text and said.ending != api.cut:
                raise Violation(f"{what} ends as `{said.ending}`, and not as `{api.cut}`", answer)


@rule("stop", "An answer ends before a stop sequence.")
def stop(api: Api, target: Target) -> None:
    words = api.read(accepted(_counting(api, target), "a plain request")).text.split()
    word = max(at_least_one(words[1:], "text long enough"), key=len)
    fields: Any = {api.stop: [word]}
    for answer, what in _both(partial(_counting, api, target, **fields), "a stop sequence"):
        with target.apart():
            answer.expect(word not in api.read(offered(answer, what)).text, f"{what} is part of the answer")


@rule("tools", "A demand for a tool call gets one, with an id and JSON arguments, or is refused with a 4xx.")
def tools(api: Api, target: Target) -> None:
    judged_any = False
    for answer, what in _both(partial(_calling, api, target), "a demand for a tool call"):
        with target.apart():
            said = api.read(offered(answer, what))
            if said.ending == api.cut or (_output(answer) or 0) >= MOST_OUTPUT:
                continue
            judged_any = True
            answer.expect(said.calls, f"{what} is accepted, and no call comes")
            for call_id, name, arguments in said.calls:
                answer.expect(call_id, "a tool call has no id")
                answer.expect_equal("the tool's name", name, TOOL["name"])
                answer.expect(
                    isinstance(parse(str(arguments)), dict), "a call's arguments are no JSON object"
                )
            answer.expect(said.ending == api.called, f"{what} ends as `{said.ending}`, not `{api.called}`")
    if not judged_any:
        raise Skip(f"{target.model.id} finished no call within {MOST_OUTPUT} tokens")


@rule("tool-result", "Where tools are accepted, so is a conversation with a call and its result.")
def tool_result(api: Api, target: Target) -> None:
    offered(api.ask(target, **api.tools), "a tool")
    accepted(api.ask(target, **api.tools, **api.tool_result), "a tool's result")


@rule("structured", "A demand for a JSON schema is met, or refused with a 4xx.")
def structured(api: Api, target: Target) -> None:
    answer = offered(api.ask(target, SET_UNIT, MOST_OUTPUT, **api.structured), "a JSON schema")
    said = api.read(answer)
    if said.text.lstrip()[:1] in ("", "{") and (_output(answer) or 0) >= MOST_OUTPUT:
        raise Skip(f"{target.model.id} did not finish within {MOST_OUTPUT} tokens")
    is_met = target.document.validator(UNIT).is_valid(parse(said.text))
    answer.expect(is_met, "a JSON schema is accepted, and the answer does not follow it")


@rule("stream", "A stream's events come in order, fit together, and end.")
def stream(api: Api, target: Target) -> None:
    for answer in samples(api, target, stream=True):
        target.violations += api.disorders(accepted(answer, "a stream"))


@rule("sdk", "The vendor's SDK reads an answer, and its helper puts a stream together.")
def sdk(api: Api, target: Target) -> None:
    body = api.body(target)
    with sdk_of(target) as client:
        extra = {"temperature": body.pop("temperature")} if "temperature" in body else {}
        api.with_sdk(client, body | {"extra_body": extra})


def _mistakes(api: Api, target: Target) -> Iterator[tuple[Answer, str]]:
    shared: dict[str, Any] = {
        "an unknown model": {"model": ABSENT},
        "a number for the conversation": {api.turns: 5},
        "an empty conversation": {api.turns: []},
        "a turn with no role": {api.turns: [{"content": "hello"}]},
        "a number for a turn's content": {api.turns: [{"role": "user", "content": 5}]},
        "a word for the temperature": {"temperature": "warm"},
        "a tool with no name": {"tools": [{"type": "function"}]},
    }
    for what, fields in (shared | api.mistakes).items():
        yield api.ask(target, **fields), what


@rule("bad-requests", "A caller's mistake never gets a 5xx, which an SDK would send again.")
def bad_requests(api: Api, target: Target) -> None:
    for answer, what in _mistakes(api, target):
        with target.apart():
            judged(answer, what)
    answer = judged(target.call("POST", api.path(target), b'{"model":'), what := "a body that is not JSON")
    if answer.status < 400:
        raise unexpected(answer, what)


def _unkeyed(api: Api, target: Target) -> dict[str, Answer]:
    wrong = {"no key": {}, "a wrong key": target.client.credentials(WRONG_KEY)}
    body = api.body(target)
    return {
        what: target.call("POST", api.path(target), body, credentials=each) for what, each in wrong.items()
    }


@rule("key", "A server that needs a key answers 401 to none, and to a wrong one.")
def key(api: Api, target: Target) -> None:
    answers = _unkeyed(api, target)
    if target.options.key == NO_KEY or all(answer.ok for answer in answers.values()):
        raise Skip("the server needs no key")
    for what, answer in answers.items():
        with target.apart():
            if judged(answer, what).status != 401:
                raise unexpected(answer, what)


@rule("error-types", "Every refusal has the SDK's error type.")
def error_types(api: Api, target: Target) -> None:
    asked = [*(answer for answer, _ in _mistakes(api, target)), *_unkeyed(api, target).values()]
    refusals = [a for a in dict.fromkeys(asked + api.seen(target)) if 400 <= a.status < 500]
    for answer in at_least_one(refusals, "refusal"):
        target.violations += mistyped_refusal(api.profile, answer)


@rule("types", "Every whole answer has the SDK's type.")
def types(api: Api, target: Target) -> None:
    for answer in samples(api, target, stream=False):
        target.violations += api.mistyped(answer)


@rule("event-types", "Every event of a stream has the SDK's type.")
def event_types(api: Api, target: Target) -> None:
    for answer in samples(api, target, stream=True):
        target.violations += api.mistyped(accepted(answer, "a stream"))
