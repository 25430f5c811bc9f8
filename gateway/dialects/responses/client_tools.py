"""Tools that the client runs and whose schema OpenAI fixes. Other models see each as a function."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import jsonschema_rs
from typing_extensions import TypeIs

from ....generated.models import (
    ResponsesBuiltInCall,
    ResponsesBuiltInOutput,
    ResponsesBuiltInTool,
    ResponsesInputItem,
)
from ...conversation import Json, Tool
from ...limits.json_text import json_as_text
from ..content import arguments_object

_TEXT: Json = {"type": "string"}
_INTEGER: Json = {"type": "integer"}
_TEXTS: Json = {"type": "array", "items": _TEXT}


def _object(required: list[str], **properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": required}


# What each `type` of an operation or action needs. Not in the schemas, since many engines refuse a union.
_OPERATIONS = {"create_file": ["diff"], "update_file": ["diff"], "delete_file": []}
_ACTIONS = {
    "click": ["x", "y", "button"],
    "double_click": ["x", "y"],
    "drag": ["path"],
    "keypress": ["keys"],
    "move": ["x", "y"],
    "screenshot": [],
    "scroll": ["x", "y", "scroll_x", "scroll_y"],
    "type": ["text"],
    "wait": [],
}
_NEEDS: dict[str, list[str]] = _OPERATIONS | _ACTIONS
_ACTION = _object(
    ["type"],
    type=_TEXT | {"enum": list(_ACTIONS)},
    x=_INTEGER,
    y=_INTEGER,
    button=_TEXT | {"enum": ["left", "right", "wheel", "back", "forward"]},
    path={"type": "array", "items": _object(["x", "y"], x=_INTEGER, y=_INTEGER)},
    keys=_TEXTS,
    scroll_x=_INTEGER,
    scroll_y=_INTEGER,
    text=_TEXT,
)
_ABOUT_ACTIONS = "The result is a screenshot. Each type of action takes these fields: " + "; ".join(
    f"{name}: {', '.join(fields) or 'none'}" for name, fields in _ACTIONS.items()
)


@dataclass(frozen=True)
class ClientTool:
    """A function's arguments are the `field` of the call's item; or its `actions`, if there is no field."""

    name: str
    field: str | None
    description: str
    parameters: Json

    def function(self, name: str, declared: ResponsesBuiltInTool) -> Tool:
        notes = [self.description]
        if (width := declared.get("display_width")) and (height := declared.get("display_height")):
            notes.append(f"The screen is {width} by {height} pixels.")
        environment = declared.get("environment")
        if isinstance(environment, str):
            notes.append(f"The environment is: {environment}.")
        elif environment and (skills := environment.get("skills")):
            notes.append(f"These skills are on disk: {json_as_text(skills)}")
        return Tool(name, "\n\n".join(notes), self.parameters)

    def call(self, item_id: str, call_id: str, arguments: str) -> ResponsesBuiltInCall | None:
        """None if the arguments do not fit the tool, so that no client is handed half a command."""
        given = _without_nulls(arguments_object(arguments))
        if self.name == "computer":
            for action in given["actions"] if isinstance(given.get("actions"), list) else [given]:
                if isinstance(action, dict) and action.get("type") == "click":
                    action.setdefault("button", "left")
        if not self._validator.is_valid(given):
            return None
        given = {name: given[name] for name in self.parameters["properties"] if name in given}
        steps = given.get("actions", [given])
        if any(name not in step for step in steps for name in _NEEDS.get(step.get("type"), ())):
            return None
        item: Json = {"type": f"{self.name}_call", "id": item_id, "call_id": call_id}
        if self.name == "local_shell":
            given = {"type": "exec", "env": {}, **given}
        elif self.name == "computer":
            item["pending_safety_checks"] = []
        return cast(ResponsesBuiltInCall, item | ({self.field: given} if self.field else given))

    @cached_property
    def _validator(self) -> jsonschema_rs.Validator:
        return jsonschema_rs.validator_for(self.parameters)


CLIENT_TOOLS = {
    "shell": ClientTool(
        "shell",
        "action",
        "Runs shell commands on the user's machine, one after another, and gives the output of each.",
        _object(["commands"], commands=_TEXTS, timeout_ms=_INTEGER, max_output_length=_INTEGER),
    ),
    "local_shell": ClientTool(
        "local_shell",
        "action",
        "Runs one program on the user's machine. `command` is the program and then its arguments.",
        _object(["command"], command=_TEXTS, working_directory=_TEXT, timeout_ms=_INTEGER),
    ),
    "apply_patch": ClientTool(
        "apply_patch",
        "operation",
        "Creates, updates or deletes one file. To create it, `diff` has each of its lines after a `+`. To "
        "update it, `diff` has hunks: a line `@@`, then lines that start with a space (unchanged), `-` "
        "(removed) or `+` (added). Give three unchanged lines around each change, and no line numbers.",
        _object(["type", "path"], type=_TEXT | {"enum": list(_OPERATIONS)}, path=_TEXT, diff=_TEXT),
    ),
    "computer": ClientTool(
        "computer",
        None,
        f"Works the user's mouse and keyboard, one action after another. {_ABOUT_ACTIONS}.",
        _object(["actions"], actions={"type": "array", "items": _ACTION}),
    ),
    "computer_use_preview": ClientTool(
        "computer", "action", f"Works the user's mouse and keyboard. {_ABOUT_ACTIONS}.", _ACTION
    ),
}


def is_built_in_call(item: ResponsesInputItem) -> TypeIs[ResponsesBuiltInCall]:
    return str(item.get("type")).removesuffix("_call") in CLIENT_TOOLS


def is_built_in_output(item: ResponsesInputItem) -> TypeIs[ResponsesBuiltInOutput]:
    return str(item.get("type")).removesuffix("_call_output") in CLIENT_TOOLS


def replayed_call(item: ResponsesBuiltInCall) -> tuple[str, str]:
    """The type of the tool that was called, and the function's arguments."""
    kind = item["type"].removesuffix("_call")
    if kind == "computer" and not item.get("actions"):
        kind = "computer_use_preview"
    tool, fields = CLIENT_TOOLS[kind], cast(Json, item)
    given = _without_nulls((fields.get(tool.field) or {}) if tool.field else fields)
    known = {name: given[name] for name in tool.parameters["properties"] if name in given}
    return kind, json_as_text(known)


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_nulls(each) for name, each in value.items() if each is not None}
    return [_without_nulls(each) for each in value] if isinstance(value, list) else value
