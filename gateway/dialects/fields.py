"""Tables of the fields that a codec reads, and finding those of a body that are not in its table."""

from collections.abc import Callable, Collection
from typing import Any

# Each field that is read, with the table of the objects in it. Under None, all is read or is the user's own.
Table = dict[str, "Table | None"]


def table(names: str, **inner: Table) -> Table:
    return {**dict.fromkeys(names.split()), **inner}


def without(fields: Table, names: Collection[str]) -> Table:
    """The table less these fields, at every depth."""
    return {name: inner and without(inner, names) for name, inner in fields.items() if name not in names}


def unread(body: dict[str, Any], fields: Table) -> list[str]:
    """The paths, without indexes, of the fields that are set and not in the table."""
    found: list[str] = []
    pruned(body, fields, lambda path: True, found)
    return list(dict.fromkeys(found))


def pruned(
    holder: dict[str, Any], fields: Table, goes: Callable[[str], bool], gone: list[str], path: str = ""
) -> dict[str, Any]:
    """The object less those fields outside the table for which `goes` holds. What changes is a copy.

    The paths of those that were set are added to `gone`.
    """
    result = holder
    for name, value in holder.items():
        inner = fields.get(name)
        if inner is None:
            if name not in fields and goes(path + name):
                result = dict(holder) if result is holder else result
                del result[name]
                if value or value == 0:
                    gone.append(path + name)
            continue
        before, place = len(gone), f"{path}{name}."
        if type(value) is list:
            kept: Any = [
                pruned(each, inner, goes, gone, place) if type(each) is dict else each for each in value
            ]
        elif type(value) is dict:
            kept = pruned(value, inner, goes, gone, place)
        else:
            continue
        if len(gone) > before:
            result = dict(holder) if result is holder else result
            result[name] = kept
    return result
