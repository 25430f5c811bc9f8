"""Reasoning as one opaque string, for the fields that clients replay untouched (signatures and the like).

The token is encoded, not encrypted: all that it holds came from, or may go to, the same caller.
"""

from binascii import a2b_base64, b2a_base64

import orjson

from ..conversation import Original, Reasoning, Seal
from ..limits.json_text import load_embedded

_MAGIC = b"tollway1"
_ENCODED_START = b2a_base64(_MAGIC[:6], newline=False).decode()


def pack(reasoning: Reasoning) -> str:
    """Plain base64, because Google's SDK decodes a signature and encodes it again."""
    seal = reasoning.seal
    fields = [reasoning.text, seal.issuer, seal.data] if seal else [reasoning.text, None, None]
    return b2a_base64(_MAGIC + orjson.dumps(fields), newline=False).decode()


def unpack(token: str | None) -> Reasoning | None:
    """None for a token that Tollway did not make."""
    if not (token and token.startswith(_ENCODED_START)):
        return None
    try:
        raw = a2b_base64(token.replace("-", "+").replace("_", "/") + "==")
        fields = load_embedded(raw.removeprefix(_MAGIC)) if raw.startswith(_MAGIC) else None
    except ValueError:
        return None
    if not (type(fields) is list and len(fields) == 3 and type(fields[0]) is str):
        return None
    text, issuer, data = fields
    if type(issuer) is str and type(data) is dict:
        return Reasoning(text, Seal(issuer, data))
    return Reasoning(text) if issuer is None and data is None else None


def unpack_once(token: str, original: Original) -> Reasoning | None:
    """For a request's tokens, which are read and then written. They can be half of what a turn costs."""
    if token not in original.unpacked:
        original.unpacked[token] = unpack(token)
    return original.unpacked[token]


def read(token: str | None, text: str, original: Original) -> Reasoning:
    """A token with the readable text that came beside it, which stands in if the token holds none."""
    held = unpack_once(token, original) if token else None
    return Reasoning(held.text or text, held.seal) if held else Reasoning(text)
