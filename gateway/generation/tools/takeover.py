"""Who runs a request's hosted tools: the gateway, or the model's provider."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from ...billing.standing import is_trial
from ...config.tools import HostedToolConfig, ToolConfig
from ...conversation import HostedTool, Request, Tool, ToolChoice
from ...errors import Unsupported
from ...models.catalog import Model
from ...scope import Scope
from ...store.rows import Team
from ..access import identify

MAX_NAME = 60  # characters of a function's name, before what makes it unique; providers take 64


def may_use(team: Team, settings: ToolConfig) -> bool:
    """The one check of permission, for every tool and every way to it."""
    return not is_trial(team) and (settings.teams is None or team.name in settings.teams)


def take_over(scope: Scope, model: Model, request: Request, tool: HostedTool, settings: ToolConfig) -> bool:
    """Whether the gateway runs it. If so, it leaves `hosted_tools`, and its functions are to be `offer`ed."""
    if not may_use(scope.key.team, settings):
        tool.advice = "it is not open to your team"
        return False
    if isinstance(settings, HostedToolConfig) and settings.precedence == "provider":
        identify(scope, request)
        first = [each for each in model.destinations if each.weight and each.serving] or [model.preferred]
        if all(each.route.runs_tool(request, tool) for each in first):
            return False
    if request.n > 1:
        if tool.is_optional:
            return False
        raise Unsupported(f"{tool.param}: this tool gives one candidate, not several", param=tool.param)
    request.hosted_tools = [each for each in request.hosted_tools if each is not tool]
    # A copy, since the caller's own may name the tool.
    request.tool_choice = request.tool_choice and replace(request.tool_choice)
    return True


def offer(request: Request, tool: HostedTool, functions: Sequence[Tool]) -> list[str]:
    """Gives the model these in place of a tool that was taken over. Returns their names, made unique."""
    taken, added = {each.name for each in request.tools}, []
    for function in functions if tool.is_callable else ():
        name = stem = function_name(function.name)
        number = 1
        while name in taken:
            name = f"{stem}_{(number := number + 1)}"
        taken.add(name)
        added.append(replace(function, name=name))
    if tool.is_chosen:
        request.tool_choice = ToolChoice("required", added[0].name if len(added) == 1 else None)
    request.tools = [*request.tools, *added]
    return [each.name for each in added]


def withhold(request: Request, tool: HostedTool, fields: Collection[str] | None = None) -> None:
    """Takes a tool, or those of its fields that the gateway honours, out of what a route sends or names."""
    if tools := request.source.get("tools"):
        rest = [{name: value for name, value in tool.wire.items() if name not in fields}] if fields else []
        tools = [kept for each in tools for kept in (rest if each is tool.wire else [each])]
        request.source = request.source | {"tools": tools}


def function_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:MAX_NAME]
