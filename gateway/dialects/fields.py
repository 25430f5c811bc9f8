"""Tables of the fields that a codec reads, and naming those of a body that a translation loses."""

import re
from collections.abc import Callable, Collection
from typing import Any, cast

from ..conversation import Request

# Each field that is read, with the table of the objects in it. Under None, all is read or is the user's own.
Table = dict[str, "Table | None"]
Path = tuple[str, ...]


def table(names: str, **inner: Table) -> Table:
    return {**dict.fromkeys(names.split()), **inner}


def without(fields: Table, names: Collection[str]) -> Table:
    """The table less these fields, at every depth."""
    return {name: inner and without(inner, names) for name, inner in fields.items() if name not in names}


def unread(body: dict[str, Any], fields: Table) -> list[str]:
    """The paths, without indexes, of the fields that are set and not in the table."""
    return [".".join(path) for path, is_set in _outside([body], fields) if is_set]


def pruned(
    body: dict[str, Any], fields: Table, goes: Callable[[str], bool], gone: list[str]
) -> dict[str, Any]:
    """The body less those fields outside the table for which `goes` holds. What changes is a copy.

    The paths of those that were set are added to `gone`.
    """
    going = [(path, is_set) for path, is_set in _outside([body], fields) if goes(".".join(path))]
    gone += [".".join(path) for path, is_set in going if is_set]
    return cast(dict[str, Any], _less(body, {path for path, _ in going})) if going else body


def _outside(holders: list[Any], fields: Table, path: Path = ()) -> list[tuple[Path, bool]]:
    """Each such field, and whether it is set. It takes all the objects of one place at once, for speed."""
    names = holders[0].keys() if len(holders) == 1 else set().union(*holders)
    found: list[tuple[Path, bool]] = []
    if not names <= fields.keys():
        is_set: dict[str, bool] = {}
        for holder in holders:
            for name in () if holder.keys() <= fields.keys() else holder:
                if name not in fields:
                    is_set[name] = is_set.get(name) or bool(holder[name] or holder[name] == 0)
        found += [((*path, name), each) for name, each in is_set.items()]
    for name in filter(fields.get, names if len(holders) == 1 else sorted(names)):
        values = [holder.get(name) for holder in holders]
        inner = [each for value in values if type(value) is list for each in value if type(each) is dict]
        if inner := inner + [value for value in values if type(value) is dict]:
            found += _outside(inner, fields[name] or {}, (*path, name))
    return found


def _less(value: Any, paths: set[Path]) -> Any:
    if type(value) is list:
        return [_less(each, paths) if type(each) is dict else each for each in value]
    if type(value) is not dict:
        return value
    kept = {name: each for name, each in value.items() if (name,) not in paths}
    for name in kept.keys() & {path[0] for path in paths if len(path) > 1}:
        kept[name] = _less(kept[name], {path[1:] for path in paths if path[0] == name})
    return kept


# Where the dialects have a setting of the conversation model.
_SETTINGS = {
    "thinking": "reasoning_effort reasoning.effort thinking output_config.effort "
    "generationConfig.thinkingConfig",
    "effort": "reasoning_effort reasoning.effort output_config.effort "
    "generationConfig.thinkingConfig.thinkingLevel",
    "budget": "thinking.budget_tokens thinking.token_budget generationConfig.thinkingConfig.thinkingBudget",
    "parallel_tool_calls": "parallel_tool_calls tool_choice.disable_parallel_tool_use",
    "format_name": "response_format.json_schema.name text.format.name",
    "format_description": "response_format.json_schema.description text.format.description",
    "top_p": "top_p p generationConfig.topP",
}


def name_changed(request: Request, *settings: str) -> None:
    """Names, as the caller spelled them, settings that a translation leaves out or gives another value."""
    if not request.is_native:  # a native codec compares what it sends with what was written
        paths = (path for setting in settings for path in _SETTINGS[setting].split())
        request.notes.drop(*(path for path in paths if _is_set(request.source, path)))


def _is_set(holder: Any, path: str) -> bool:
    for name in path.split("."):
        if not isinstance(holder, dict):
            return False
        holder = holder.get(name, holder.get(re.sub("(?=[A-Z])", "_", name).lower()))
    return holder is not None
