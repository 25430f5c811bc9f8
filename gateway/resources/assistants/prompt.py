"""Builds the request of a run's next step, with as much of the thread as has room."""

from dataclasses import dataclass, replace
from itertools import accumulate

from ....generated.models import Run, RunCut
from ...context.truncation import longest_fit, prompt_room
from ...conversation import Message, OutputFormat, Request, Text, Thinking, Tool, ToolChoice
from ...dialects.content import set_fields
from ...dialects.passages import TOOL
from ...models.catalog import Model
from ..objects import Storage
from . import file_search
from .history import History, load_images, read_history
from .private import StoredRun
from .tools import SEARCH

LONGEST_TOKEN = 12  # characters; no real text averages more


class OutOfTokens(Exception):
    """One of the run's own limits leaves no room for another step."""

    def __init__(self, cut: RunCut) -> None:
        self.cut = cut


@dataclass(slots=True)
class Prompt:
    """A request, and how much of the thread it holds."""

    bare: Request  # with the instructions, and none of the thread
    history: History
    cut: int  # an index into `history.cuts`

    @property
    def request(self) -> Request:
        turns = self.history.turns[: self.history.cuts[self.cut]]
        thread = [message for turn in reversed(turns) for message in turn.messages]
        return replace(self.bare, messages=self.bare.messages + thread)


async def next_prompt(storage: Storage, run: StoredRun, model: Model) -> Prompt:
    bare, destination = _bare_request(run), model.preferred
    allowed = _left(run.data["max_prompt_tokens"], run.private["usage"]["prompt_tokens"])
    if allowed == 0:
        raise OutOfTokens({"reason": "max_prompt_tokens"})
    room = prompt_room(await destination.checked_window(), bare.max_tokens)
    budget = min(filter(None, (allowed, room)), default=None)
    history = await storage.scan(lambda repo: read_history(repo, run, budget and budget * LONGEST_TOKEN))
    await load_images(storage, history.turns)
    whole = Prompt(bare, history, len(history.cuts) - 1)
    if budget is None or destination.counter.bound(destination.route.prepare(whole.request)) <= budget:
        return whole

    async def count(cut: int) -> int:
        prepared = destination.route.prepare(replace(whole, cut=cut).request)
        return (await destination.counter.count(prepared)).tokens

    weights = [0, *accumulate(turn.weight for turn in history.turns)]
    cut, size = await longest_fit([weights[cut] for cut in history.cuts], budget, count)
    if allowed and size > allowed:
        raise OutOfTokens({"reason": "max_prompt_tokens"})
    return replace(whole, cut=cut)  # if even the shortest is too long for the window, the paid path says so


def _left(limit: int | None, used: int) -> int | None:
    return None if limit is None else max(0, limit - used)


def _bare_request(run: StoredRun) -> Request:
    data = run.data
    max_tokens = _left(data["max_completion_tokens"], run.private["usage"]["completion_tokens"])
    if max_tokens == 0:
        raise OutOfTokens({"reason": "max_completion_tokens"})
    tools, choice = _tools(run)
    request = Request(
        model=data["model"],
        messages=[Message("system", [Text(data["instructions"])])] if data["instructions"] else [],
        tools=tools,
        tool_choice=choice,
        parallel_tool_calls=False if tools and not data["parallel_tool_calls"] else None,
        max_tokens=max_tokens,
        stream=True,  # even for a polled run, so that cancelling it stops the upstream
        sampling=set_fields(data, "temperature", "top_p"),
        output_format=_output_format(data),
        thinking=Thinking(data["reasoning_effort"]) if data["reasoning_effort"] else None,
    )
    return file_search.loop_of(run).next_request(request)


def _tools(run: StoredRun) -> tuple[list[Tool], ToolChoice | None]:
    functions = [
        Tool(**set_fields(tool["function"], "name", "description", "parameters", "strict"))
        for tool in run.data["tools"]
        if tool["type"] == "function"
    ]
    searches = [] if file_search.options_of(run.data) is None else [TOOL]
    tools, chosen = functions + searches, run.data["tool_choice"]
    if not tools or chosen == "auto":
        return tools, None
    if isinstance(chosen, str):
        return tools, ToolChoice(chosen)
    function = chosen.get("function") if chosen["type"] == "function" else None
    return tools, ToolChoice("required", function["name"] if function else SEARCH)


def _output_format(run: Run) -> OutputFormat | None:
    form = run["response_format"]
    if form is None or isinstance(form, str) or form["type"] == "text":
        return None
    if form["type"] == "json_object":
        return OutputFormat()
    return OutputFormat(**set_fields(form["json_schema"], "schema", "name", "description", "strict"))
