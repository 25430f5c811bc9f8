"""Keeps a caller's text, where an error repeats it, from being read as the upstream's own words.

Otherwise a tool named "Invalid API key" would take a route out of service for every team. The spaces of an
echo are masked, so that no wording matches it, and are put back in the reason that the caller is shown.
"""

import re
from itertools import islice
from typing import Any

from . import error_wordings as wordings
from .error_report import MAX_MESSAGE

_MASK = "\ue000"
_QUOTED = re.compile(r"""(?<!\w)(['"`])([^'"`\\]* [^'"`\\]*)\\?\1(?!\w)""")
_TEXT_FIELDS = ("error", "message", "Message", "detail", "msg", "loc", "metadata", "raw")
_NOT_LETTERS = bytes(code for code in range(256) if not ord("a") <= code <= ord("z"))
_ESCAPE = re.compile(rb"\\(?:u[0-9a-f]{4}|.)")
_MAX_DEPTH = 6
_MAX_ITEMS = 8


def mask_echoes(body: Any, sent: bytes, depth: int = 0) -> Any:
    if isinstance(body, str):
        return _masked(body[: 2 * MAX_MESSAGE], sent)
    if depth < _MAX_DEPTH and isinstance(body, list):
        return [mask_echoes(item, sent, depth + 1) for item in body[:_MAX_ITEMS]]
    if depth < _MAX_DEPTH and isinstance(body, dict):
        return body | {
            name: mask_echoes(body[name], sent, depth + 1) for name in _TEXT_FIELDS if name in body
        }
    return body


def unmasked(text: str) -> str:
    return text.replace(_MASK, " ")


def _masked(text: str, sent: bytes) -> str:
    quoted = [found[2] for found in islice(_QUOTED.finditer(text), _MAX_ITEMS)]
    # A proxy may print a whole error as its message, and then quotes stand round the provider's words too.
    text = _mask(text, [each for each in quoted if "{" not in text or each.encode() in sent])
    phrases = {found[0] for each in (*wordings.ACCOUNT, wordings.ROUTE) for found in each.finditer(text)}
    letters = _letters(sent) if phrases else b""
    # One phrase that the request lacks shows that the upstream is speaking for itself.
    if all(_letters(phrase.encode()) in letters for phrase in phrases):
        return _mask(text, sorted(phrases, key=len, reverse=True))
    return text


def _mask(text: str, phrases: list[str]) -> str:
    for phrase in phrases:
        text = text.replace(phrase, phrase.replace(" ", _MASK))
    return text


def _letters(text: bytes) -> bytes:
    """An engine may have changed an echo's case, spacing or quoting."""
    return _ESCAPE.sub(b"", text).lower().translate(None, _NOT_LETTERS)
