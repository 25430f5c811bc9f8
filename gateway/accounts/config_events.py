"""Events for changes to the config, found by comparing it with the one that was last recorded."""

import json
import re
from collections.abc import Iterator

from .. import clock
from ..config import Config
from ..store import events as stored
from ..store.rows import Author
from ..store.transaction import Transaction
from .accounts import digest

HIDDEN = "(hidden)"
_ADDRESS = re.compile(r"(://)(?:[^/\s]*@)?([^/?#\s]*)(\S*)")


def _flattened(node: object, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], object]]:
    if isinstance(node, list) and any(isinstance(item, dict) for item in node):
        node = dict(enumerate(node))
    if isinstance(node, dict):
        for name, child in node.items():
            yield from _flattened(child, (*path, str(name)))
    else:
        yield path, node


def _shown(path: tuple[str, ...], value: object) -> object:
    """A header may be a secret, and so may any part of an address but its host."""
    if "headers" in path[:-1]:
        return HIDDEN
    if isinstance(value, str):
        return _ADDRESS.sub(lambda found: found[1] + found[2] + ("/…" if found[3] else ""), value)
    return value


def values_of(config: Config) -> dict[str, str]:
    """By each key that is set: what may be shown of its value, and a digest that tells when it changes."""
    return {
        ".".join(path): json.dumps([_shown(path, value), digest(json.dumps(value))[:8]])
        for path, value in _flattened(config.model_dump(mode="json", exclude_unset=True, warnings=False))
    }


def record(tx: Transaction, values: dict[str, str]) -> None:
    """Every worker tries, and only the first finds a difference."""
    earlier = stored.recorded_config(tx)
    if changed := [name for name in earlier | values if earlier.get(name) != values.get(name)]:
        before, after = (
            {name: json.loads(side[name])[0] if name in side else None for name in changed}
            for side in (earlier, values)
        )
        stored.add(
            tx,
            clock.now(),
            "config.changed",
            Author("config file"),
            (None, None, None),
            before if earlier else None,
            after,
        )
        stored.replace_recorded_config(tx, values)
