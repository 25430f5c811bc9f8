"""The arithmetic of context fitting, as it can be seen from outside."""

import re
from types import NoneType
from typing import TypeVar

from hypothesis import strategies as st

from ..answer import Answer
from ..check import check
from ..document import Json
from ..exchange import value_at
from ..generation import PIXEL, draw
from ..routes import BY_NAME, reported_usage, route_of
from ..samples import TINY
from ..target import Target
from ..verdicts import Skip, Violation, at_least_one

Value = TypeVar("Value")

OVERFLOW = "CONTEXT_LENGTH_EXCEEDED"
PARTS = ("content", "tools", "scaffolding", "images")
FILLER = " a"  # a token in any vocabulary
PAID_EXAMPLES = 4
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}}

TEXTS = st.text(st.characters(categories=("L", "N", "P", "S", "Zs")), min_size=1, max_size=80).filter(
    str.strip
)
LIMITS = st.integers(1, 100) | st.integers(1, 10**7)
_TOOL = st.fixed_dictionaries(
    {
        "name": st.text("abcdefgh", min_size=1, max_size=12),
        "description": TEXTS,
        "input_schema": st.just({"type": "object", "properties": {"path": {"type": "string"}}}),
    }
)
TOOLS = st.lists(_TOOL, min_size=1, max_size=3, unique_by=lambda tool: str(tool["name"]))


@st.composite
def _prompts(draw: st.DrawFn, with_tools: bool) -> Json:
    roles = ["user", "assistant"] * draw(st.integers(0, 2)) + ["user"]
    optional = {"system": TEXTS, **({"tools": TOOLS} if with_tools else {})}
    extras: Json = draw(st.fixed_dictionaries({}, optional=optional))
    return {"messages": [{"role": role, "content": draw(TEXTS)} for role in roles], **extras}


def _drawn(target: Target, strategy: st.SearchStrategy[Value], most: int | None = None) -> list[Value]:
    examples = target.options.examples
    return draw(strategy, min(examples, most or examples), target.options.seed)


def _tokens(count: Answer) -> int:
    return int(count.field("input_tokens", int))


def _room(count: Answer) -> int | None:
    window = count.field("context_window", int, NoneType)
    return None if window is None else max(0, window - count.field("safety_margin", int) - _tokens(count))


def _available(count: Answer) -> int | None:
    available: int | None = count.field("max_output_tokens_available", int, NoneType)
    return available


def _least(*bounds: int | None) -> int | None:
    return min((bound for bound in bounds if bound is not None), default=None)


def _expect_more(less: Answer, more: Answer, added: str) -> int:
    if _tokens(more) <= _tokens(less):
        raise Violation(f"with {added}, the count went from {_tokens(less)} to {_tokens(more)}", less, more)
    return _tokens(more) - _tokens(less)


def _window(target: Target) -> int:
    """The window, if the budget could bear a prompt past it, should the deployment charge for one."""
    if not (window := target.model.window):
        raise Skip(f"the context window of {target.model.id} is unknown")
    if not target.client.can_spend(worst := target.model.worst_case(2 * window)):
        raise Skip(f"a prompt past the window could cost ${worst:.2f}; raise --max-spend")
    return window


def _far_past(target: Target) -> str:
    return FILLER * (2 * _window(target))


def _expect_overflow(answer: Answer) -> Answer:
    if answer.status == 413:
        raise Skip("the deployment takes no body large enough to overflow the window")
    answer.expect_status(400)
    route = route_of(answer.operation)
    if route and route.error_fields == BY_NAME["chat"].error_fields:
        answer.expect_equal("`error.code`", value_at(answer.json, "error.code"), OVERFLOW)
    return answer


def _leaving(target: Target, room: int) -> tuple[str, Answer]:
    """A prompt that leaves exactly this much room, which may be negative, and its count."""
    window, length = _window(target), 1
    for _ in range(6):
        count = target.count(FILLER * length, max_tokens=2 * TINY)
        if value_at(count.json, "exact") is not True:
            raise Skip(f"{target.model.id} is not counted exactly, so near the window its engine decides")
        excess = window - count.field("safety_margin", int) - _tokens(count) - room
        if not excess:
            return FILLER * length, count
        length = min(max(1, length + excess), 2 * window)
    raise Skip("no prompt was found that ends at the window's edge")


@check("fitting.available", "Available output is window − margin − input, within the model's own limit.")
def available(target: Target) -> None:
    # An output limit need not be published, but shows in the count of a short prompt.
    short = target.count()
    limit = target.model.output_limit or (_available(short) if _available(short) != _room(short) else None)
    counts = [target.count(**prompt) for prompt in _drawn(target, _prompts(target.model.takes_tools))]
    if window := target.model.window:
        counts += [target.count(FILLER * length) for length in (window // 2, window)]
    for count in [short, *counts]:
        room = _room(count)
        count.expect_equal("`max_output_tokens_available`", _available(count), _least(room, limit))
        count.expect_equal("`fits`", count.field("fits", bool), room != 0)


@check("fitting.grant", "The grant is the lesser of what was asked and what is available, or null unasked.")
def grant(target: Target) -> None:
    unasked = target.count()
    unasked.expect_equal("`granted_max_tokens`", value_at(unasked.json, "granted_max_tokens"), None)
    edge = _available(unasked) or 1
    for asked in dict.fromkeys([edge, edge + 1, *_drawn(target, LIMITS)]):
        count = target.count(max_tokens=asked)
        granted = count.field("granted_max_tokens", int)
        count.expect_equal("`granted_max_tokens`", granted, _least(asked, _available(count)))


@check("fitting.breakdown", "The breakdown's four parts are not negative, and sum to the input count.")
def breakdown(target: Target) -> None:
    for prompt in _drawn(target, _prompts(target.model.takes_tools)):
        count = target.count(**prompt)
        parts = {name: count.field(f"breakdown.{name}", int) for name in PARTS}
        count.expect(min(parts.values()) >= 0, f"a part is negative: {parts}")
        count.expect_equal("the sum of the parts", sum(parts.values()), _tokens(count))
        for name in {"tools", "images"} - prompt.keys():
            count.expect_equal(f"`breakdown.{name}` of a prompt with none", parts[name], 0)


@check("fitting.content", "The count grows with the content.")
def grows_with_content(target: Target) -> None:
    for text, words in _drawn(target, st.tuples(TEXTS, st.integers(10, 200))):
        _expect_more(target.count(text), target.count(text + FILLER * words), f"{words} more words")


@check("fitting.tools", "The count grows with tools, by just what the breakdown gives them.")
def grows_with_tools(target: Target) -> None:
    if not target.model.takes_tools:
        raise Skip(f"{target.model.id} takes no tools")
    for prompt, tools in _drawn(target, st.tuples(_prompts(with_tools=False), TOOLS)):
        without, count = target.count(**prompt), target.count(**prompt, tools=tools)
        added = _expect_more(without, count, "tools")
        count.expect_equal("`breakdown.tools`", count.field("breakdown.tools", int), added)


@check("fitting.images", "The count grows with an image, by just what the breakdown gives it.", "full")
def grows_with_images(target: Target) -> None:
    if not target.model.takes_images:
        raise Skip(f"{target.model.id} is not listed as taking images")
    text = {"type": "text", "text": "What is this?"}
    without, count = (
        target.count(messages=[{"role": "user", "content": parts}]) for parts in ([text], [text, IMAGE])
    )
    added = _expect_more(without, count, "an image")
    count.expect_equal("`breakdown.images`", count.field("breakdown.images", int), added)


@check("fitting.exact", "A count that is called exact equals the input that is then billed.", "full")
def exact(target: Target) -> None:
    prompts = _drawn(target, _prompts(target.model.takes_tools), PAID_EXAMPLES)
    counts = [(prompt, target.count(**prompt)) for prompt in prompts]
    for prompt, count in at_least_one(
        [pair for pair in counts if pair[1].field("exact", bool)], "exact count"
    ):
        answer = target.ask("messages", **prompt).expect_status(200)
        if (billed := reported_usage(answer).prompt) != _tokens(count):
            raise Violation(f"{_tokens(count)} tokens were counted, and {billed} billed", count, answer)


@check("fitting.never-raised", "No answer has more output tokens than were asked for.")
def never_raised(target: Target) -> None:
    for route in (route for route in target.routes if route.task == "chat"):
        with target.apart():
            answer = target.ask(route.name, "Count from 1 to 40.").expect_status(200)
            output = reported_usage(answer).output
            answer.expect(output <= TINY, f"{output} tokens came, though {TINY} was the limit")


@check("fitting.untouched", "A request that fits has no `X-Granted-Max-Tokens`.", "full")
def untouched(target: Target) -> None:
    for answer in target.wholes + target.streams:
        answer.expect_status(200).expect_absent("X-Granted-Max-Tokens")


@check(
    "fitting.overflow", f"Far past the window, a count has `fits: false` and a generation gets {OVERFLOW}."
)
def overflow(target: Target) -> None:
    text = _far_past(target)
    for route in target.routes:
        if route.task == "chat":
            for stream in (False, True):
                with target.apart():
                    _expect_overflow(target.ask(route.name, text, stream=stream))
    count = target.count(text)
    count.expect_equal("`fits`", count.field("fits", bool), False)


@check(
    "fitting.overflow-wording", "An overflow is worded so that coding agents compact their history.", "full"
)
def overflow_wording(target: Target) -> None:
    answer = _expect_overflow(target.ask("messages", _far_past(target)))
    sizes = re.match(r"prompt is too long: (\d+) tokens > (\d+) maximum", answer.field("error.message", str))
    wording = "prompt is too long: P tokens > N maximum"
    answer.expect(sizes and int(sizes[1]) > int(sizes[2]), f"the message does not start `{wording}`")
    codex = target.call(
        *target.request("responses", _far_past(target)), headers={"originator": "codex_cli_rs"}
    )
    codex.expect_status(400).expect_equal(
        "`error.code`", value_at(codex.json, "error.code"), OVERFLOW.lower()
    )
    codex.expect_equal("`code`", value_at(codex.json, "code"), OVERFLOW)


@check("fitting.edge", "With an exact count, the 400 comes exactly where `fits` turns false.", "full")
def edge(target: Target) -> None:
    for room in dict.fromkeys([0, *_drawn(target, st.integers(-50, 0), PAID_EXAMPLES), 1]):
        text, count = _leaving(target, room)
        count.expect_equal("`fits`", count.field("fits", bool), room > 0)
        answer = target.ask("messages", text)
        if room > 0:
            answer.expect_status(200)
        else:
            _expect_overflow(answer)


@check(
    "fitting.lowered", "A lowered request gets what `count_tokens` grants, and its header says so.", "full"
)
def lowered(target: Target) -> None:
    text, count = _leaving(target, TINY)
    granted = count.field("granted_max_tokens", int)
    answer = target.ask("messages", text, limit=2 * TINY).expect_status(200)
    answer.expect_equal("X-Granted-Max-Tokens", answer.header("X-Granted-Max-Tokens"), str(granted))
    output = reported_usage(answer).output
    answer.expect(output <= granted, f"{output} tokens came, though {granted} were granted")
