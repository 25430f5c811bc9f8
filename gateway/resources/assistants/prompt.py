"""Builds the request of a run's next step, with as much of the thread as has room."""

from dataclasses import replace
from itertools import accumulate

from ....generated.models import Run, RunCut
from ...context.truncation import prompt_room
from ...conversation import Message, OutputFormat, Request, Text, Thinking, Tool, ToolChoice
from ...dialects.content import set_fields
from ...dialects.passages import TOOL
from ...generation.tools.loop import ToolLoop
from ...generation.window import Truncation
from ...models.catalog import Model
from ..code_interpreter import CodeInterpreter
from ..objects import Storage
from .history import load_images, read_history
from .private import StoredRun

LONGEST_TOKEN = 12  # characters; no real text averages more


class OutOfTokens(Exception):
    """One of the run's own limits leaves no room for another step."""

    def __init__(self, cut: RunCut) -> None:
        self.cut = cut


async def next_prompt(storage: Storage, run: StoredRun, model: Model, loop: ToolLoop) -> Truncation:
    bare = loop.next_request(_bare_request(run, model, loop))
    allowed = _left(run.data["max_prompt_tokens"], run.private["usage"]["prompt_tokens"])
    if allowed == 0:
        raise OutOfTokens({"reason": "max_prompt_tokens"})
    room = prompt_room(await model.preferred.checked_window(), bare.max_tokens)
    budget = min(filter(None, (allowed, room)), default=None)
    history = await storage.load(lambda repo: read_history(repo, run, budget and budget * LONGEST_TOKEN))
    await load_images(storage, history.entries)
    messages = bare.messages + [message for entry in reversed(history.entries) for message in entry.messages]
    kept = [0, *accumulate(len(entry.messages) for entry in history.entries)]
    request = replace(bare, messages=messages, team_id=storage.team_id)
    prompt = Truncation(request, [len(messages) - kept[cut] for cut in history.cuts])
    if not await prompt.fit(storage.scope, model, allowed):
        raise OutOfTokens({"reason": "max_prompt_tokens"})
    return prompt  # if even the shortest is too long for the window, the paid path says so


def _left(limit: int | None, used: int) -> int | None:
    return None if limit is None else max(0, limit - used)


def _bare_request(run: StoredRun, model: Model, loop: ToolLoop) -> Request:
    data = run.data
    max_tokens = _left(data["max_completion_tokens"], run.private["usage"]["completion_tokens"])
    if max_tokens is not None and max_tokens < (model.least_output if run.private["turns"] else 1):
        raise OutOfTokens({"reason": "max_completion_tokens"})
    tools, choice = _tools(run, loop)
    return Request(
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


def _tools(run: StoredRun, loop: ToolLoop) -> tuple[list[Tool], ToolChoice | None]:
    functions = [
        Tool(**set_fields(tool["function"], "name", "description", "parameters", "strict"))
        for tool in run.data["tools"]
        if tool["type"] == "function"
    ]
    own = [each.function if isinstance(each, CodeInterpreter) else TOOL for each in loop.toolsets]
    tools, chosen = functions + own, run.data["tool_choice"]
    if not tools or chosen == "auto":
        return tools, None
    if isinstance(chosen, str):
        return tools, ToolChoice(chosen)
    function = chosen.get("function") if chosen["type"] == "function" else None
    return tools, ToolChoice("required", function["name"] if function else chosen["type"])


def _output_format(run: Run) -> OutputFormat | None:
    form = run["response_format"]
    if form is None or isinstance(form, str) or form["type"] == "text":
        return None
    if form["type"] == "json_object":
        return OutputFormat()
    return OutputFormat(**set_fields(form["json_schema"], "schema", "name", "description", "strict"))
