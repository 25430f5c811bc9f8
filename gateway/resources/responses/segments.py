"""The input of stored responses, kept once however many of them share it.

A segment holds the items that follow another segment, and is named by a hash of all the items up to its
end. So a turn stores only what is new, whether it names a previous response or sends everything again.
A segment lasts as long as a response or a later segment uses it.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

import orjson

from ...errors import BadRequest, NotFound
from ...store import objects
from ...store.objects import Stored
from ..objects import SLICE, Kind, Repository
from .items import Item, id_of, type_of, with_id

MAX_PREFIXES = 100  # that are looked for in the store
MAX_BYTES = 32 * 2**20  # writing a row takes several copies of it, and keeps other writes waiting
_CONTENT_ID = "items"


class Segment(TypedDict):
    """Its items are a child, so that counting a user does not write them again."""

    previous: str | None
    users: int


def _delete_unused(repo: Repository, segment: Stored[Segment]) -> None:
    """Goes on up the chain. A long one is left to the clean-up of expired objects, a slice at a time."""
    for _ in range(SLICE):
        if segment.data["users"]:
            return
        repo.delete(segment)
        if not (previous := _drop_user(repo, segment.data["previous"])):
            return
        segment = previous
    segment.expires_at = 0
    repo.save(segment)


SEGMENTS: Kind[Segment] = Kind("response input", "seg_", on_expiry=_delete_unused)
CONTENTS: Kind[list[Item]] = Kind("response input's items", "")


@dataclass(frozen=True, slots=True)
class HashedItems:
    """A whole input, and the ids of the segments in which it may already end or begin."""

    items: Sequence[Item]
    prefixes: list[tuple[str, int, int]]  # an id, a number of items and their bytes; the longest first


def hashed(team_id: int, items: Sequence[Item], known_length: int) -> HashedItems:
    """`known_length` is that of a previous response's input. Others end where the model has not spoken."""
    digest, size, prefixes = hashlib.sha256(b"%d" % team_id), 0, []  # so that no two teams share an item id
    for length, item in enumerate(items, 1):
        digest.update(encoded := orjson.dumps(item, option=orjson.OPT_SORT_KEYS))
        size += len(encoded)
        is_callers = item.get("role", "assistant") != "assistant" or type_of(item).endswith("_output")
        if is_callers or length in (known_length, len(items)):
            prefixes.append((SEGMENTS.prefix + digest.hexdigest()[:32], length, size))
    known = [each for each in prefixes[:-MAX_PREFIXES] if each[1] == known_length]
    return HashedItems(items, [*known, *prefixes[-MAX_PREFIXES:]][::-1])


def growth(repo: Repository, whole: HashedItems) -> int:
    """The bytes that `keep` would add. Raises if they are too many for one row."""
    size = whole.prefixes[0][2] - _longest_stored(repo, whole)[2] if whole.items else 0
    if size > MAX_BYTES:
        raise BadRequest(
            f"a response that is stored may add at most {MAX_BYTES} bytes of input", param="store"
        )
    return size


def keep(repo: Repository, whole: HashedItems) -> str | None:
    """Gives the last segment, which the caller must `release` one day."""
    found, length, _ = _longest_stored(repo, whole)
    if found:
        found.data["users"] += 1
        repo.save(found)
    previous = found.id if found else None
    if length == len(whole.items):
        return previous
    new_id, segment = whole.prefixes[0][0], Segment(previous=previous, users=1)
    repo.save(Stored(repo.team_id, SEGMENTS.name, "", new_id, segment))
    repo.save(Stored(repo.team_id, CONTENTS.name, new_id, _CONTENT_ID, whole.items[length:]))
    return new_id


def release(repo: Repository, segment_id: str | None) -> None:
    if segment := _drop_user(repo, segment_id):
        _delete_unused(repo, segment)


def read(repo: Repository, segment_id: str | None) -> list[Item]:
    return [item for _, items in _chain(repo, segment_id) for item in items]


def read_with_ids(repo: Repository, segment_id: str | None) -> list[Item]:
    found: dict[str | None, Item] = {}
    for owner, items in _chain(repo, segment_id):
        for place, item in enumerate(items):
            named = item if (given := id_of(item)) and given not in found else with_id(item, owner, place)
            found[id_of(named)] = named
    return list(found.values())


def items_in(repo: Repository, segment_id: str) -> list[Item]:
    content = repo.find(CONTENTS, _CONTENT_ID, segment_id)
    return content.data if content else []


def _chain(repo: Repository, segment_id: str | None) -> list[tuple[str, list[Item]]]:
    if segment_id is None:
        return []
    chain = objects.along_chain(repo.tx, repo.team_id, SEGMENTS.name, segment_id, CONTENTS.name, _CONTENT_ID)
    if not chain or any(items is None for _, items in chain):
        raise NotFound(f"there is no {SEGMENTS.name} {segment_id!r}")
    return chain


def _longest_stored(repo: Repository, whole: HashedItems) -> tuple[Stored[Segment] | None, int, int]:
    found = repo.find_all(SEGMENTS, [segment_id for segment_id, _, _ in whole.prefixes])
    for segment_id, length, size in whole.prefixes:
        if segment_id in found:
            return found[segment_id], length, size
    return None, 0, 0


def _drop_user(repo: Repository, segment_id: str | None) -> Stored[Segment] | None:
    segment = repo.find(SEGMENTS, segment_id) if segment_id else None
    if segment:
        segment.data["users"] -= 1
        repo.save(segment)
    return segment
