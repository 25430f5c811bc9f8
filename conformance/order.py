"""What is missing from a stream, or out of place in it."""

import re
from collections.abc import Iterator
from itertools import groupby

import regex

from .exchange import Exchange
from .verdicts import Violation

MOST_MISSING = 4  # in a row
MOST_READ = 500  # runs of equal events, in a stream that is already known to be wrong


def disorders(order: str, names: list[str], shown_by: Exchange) -> Iterator[Violation]:
    """`order` is a pattern for the events' names, each followed by a space."""
    if re.fullmatch(order, "".join(f"{name} " for name in names)):
        return
    # A second event of a kind can be one too many. A third shows nothing new.
    runs = [name for _, run in groupby(names) for name in list(run)[:2]]
    read, before = "", list[str]()
    for name in [*("_".join(name[:80].split()) for name in runs[:MOST_READ]), None]:
        missing = _missing(order, read, name)
        last = f"after {', '.join(before[-2:])}" if before else "at the start"
        if missing is None:
            cause = f"`{name}` is out of place" if name else "the stream is incomplete"
            yield Violation(f"{cause} {last}", shown_by, cause=cause)
            continue
        for each in missing:
            yield Violation(f"`{each}` is missing {last}", shown_by, cause=f"`{each}` is missing")
        read += "".join(f"{each} " for each in (*missing, name))
        before.append(f"`{name}`")


def _missing(order: str, read: str, name: str | None) -> list[str] | None:
    """The fewest events that let `name` come next, or with no name, that let the stream end."""
    known = dict.fromkeys(re.findall(r"[\w.\[\]-]+(?= )", order.replace("\\", "")))

    def fits(events: list[str], *, partial: bool) -> bool:
        return bool(regex.fullmatch(order, read + "".join(f"{each} " for each in events), partial=partial))

    tries: list[list[str]] = [[]]
    for _ in range(MOST_MISSING + 1):
        for added in tries:
            if fits([*added, name], partial=True) if name else fits(added, partial=False):
                return added
        tries = [[*added, each] for added in tries for each in known if fits([*added, each], partial=True)]
    return None
