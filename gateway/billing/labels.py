"""Whom and what a request was for: the caller's end user and tags, bounded and printable."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from itertools import islice

from ..errors import BadRequest
from ..store.rows import NO_LABELS, Labels

MAX_USER_LENGTH = 256
MAX_TAGS = 8
MAX_VALUE_LENGTH = 64
MAX_TAG_BYTES = 1400  # of all; with the end user they must fit a row of PostgreSQL's indexes, 2,704 bytes
_LOOKED_AT = 32  # entries of `metadata`, which may have any number
_TAG = re.compile(rf"[\w.:/ -]{{1,64}}(=[^,]{{0,{MAX_VALUE_LENGTH}}})?")
_USER_FIELDS = ("user", "safety_identifier")
_SESSION_HEADERS = (
    "x-session-id",
    "x-litellm-session-id",
    "langfuse_session_id",
    "x-claude-code-session-id",
    "session-id",  # Codex
    "session_id",
)


def from_headers(headers: Mapping[str, str], user_headers: Iterable[str]) -> Labels:
    """A malformed `X-Tags` is refused. LiteLLM's header never was, so what does not fit is left out."""
    fixed = next(filter(None, map(headers.get, user_headers)), None)
    user = fixed or headers.get("x-end-user")
    own, foreign = headers.get("x-tags"), headers.get("x-litellm-tags")
    if not (user or own or foreign):
        return NO_LABELS
    tags = _listed(_decoded(own or ""))
    if len(tags) > MAX_TAGS or not all(map(_is_tag, tags)) or _is_too_long(tags):
        raise BadRequest(
            f"X-Tags takes up to {MAX_TAGS} tags between commas, such as `nightly, project=search`; a name "
            "has up to 64 letters, digits, spaces and `_.:/-`, "
            f"and a value up to {MAX_VALUE_LENGTH} characters; all have up to {MAX_TAG_BYTES} bytes",
            code="invalid_tags",
        )
    return Labels(
        _user(_decoded(user or "")), _joined([*tags, *_listed(_decoded(foreign or ""))]), bool(fixed)
    )


def with_body(labels: Labels, body: object) -> Labels:
    """The body may be invalid. Its end user outranks one that is not fixed, and its tags come last."""
    if not isinstance(body, dict):
        return labels
    metadata = body.get("metadata") or body.get("labels")  # Vertex has `labels`
    if not (metadata or "user" in body or "safety_identifier" in body):
        return labels
    if not isinstance(metadata, dict):
        metadata = {}
    users = map(_user, (*map(body.get, _USER_FIELDS), metadata.get("user_id")))
    tags = _listed(labels.tags or "")
    for name, value in islice(metadata.items(), _LOOKED_AT):
        if name == "tags" and isinstance(value, list):
            tags += [each for each in value[:_LOOKED_AT] if isinstance(each, str)]
        elif name != "user_id" and isinstance(value, str) and len(value) <= MAX_VALUE_LENGTH:
            tags.append(f"{name}={value}")
    user = labels.end_user if labels.user_is_fixed else next(filter(None, users), labels.end_user)
    return Labels(user, _joined(tags), labels.user_is_fixed)


def tag_named(tags: str, name: str) -> str | None:
    """One of a request's tags, with its value if it has one."""
    for tag in tags.split(","):
        if tag.partition("=")[0] == name:
            return tag
    return None


def session_named(headers: Mapping[str, str], tags: str | None) -> str | None:
    """By a header, or by `metadata.session_id`, which as a tag reaches a job too."""
    if header := next(filter(None, map(headers.get, _SESSION_HEADERS)), None):
        return _user(_decoded(header))
    return (tag_named(tags or "", "session_id") or "").partition("=")[2] or None


def _decoded(header: str) -> str:
    """The server reads headers as Latin-1, and most clients write UTF-8."""
    try:
        return header.encode("latin-1").decode()
    except UnicodeDecodeError:
        return header


def _listed(text: str) -> list[str]:
    return [tag for each in text.split(",") if (tag := each.strip())]


def _is_tag(tag: str) -> bool:
    return _TAG.fullmatch(tag) is not None and tag.isprintable()


def _joined(tags: Iterable[str]) -> str | None:
    """Sorted, so that one set of tags has one spelling. The first of each name counts."""
    by_name: dict[str, str] = {}
    for tag in filter(_is_tag, tags):
        by_name.setdefault(tag.partition("=")[0], tag)
    tags = list(islice(by_name.values(), MAX_TAGS))
    while _is_too_long(tags):
        tags.pop()
    return ",".join(sorted(tags)) or None


def _is_too_long(tags: list[str]) -> bool:
    return len(",".join(tags).encode()) > MAX_TAG_BYTES


def _user(given: object) -> str | None:
    """A long one ends in a digest of the whole, so that two never merge."""
    if not isinstance(given, str):
        return None
    user = given[: MAX_USER_LENGTH + 1]
    if not user.isprintable():
        user = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in user)
    if len(user) > MAX_USER_LENGTH:
        digest = hashlib.sha256(given.encode(errors="replace")).hexdigest()[:16]
        return f"{user[: MAX_USER_LENGTH - 17]}…{digest}"
    return user or None
