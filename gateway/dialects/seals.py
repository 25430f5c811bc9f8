"""Reasoning as one opaque string, for the fields that clients replay untouched (signatures and the like).

The token is encoded, not encrypted: all that it holds came from, or may go to, the same caller.
"""

import base64

import orjson

from ..conversation import Reasoning, Seal
from ..limits.json_text import load_embedded

_MAGIC = b"tollway1"


def pack(reasoning: Reasoning) -> str:
    """Plain base64, because Google's SDK decodes a signature and encodes it again."""
    seal = reasoning.seal
    fields = [reasoning.text, seal.issuer, seal.data] if seal else [reasoning.text, None, None]
    return base64.b64encode(_MAGIC + orjson.dumps(fields)).decode()


def unpack(token: str | None) -> Reasoning | None:
    """None for a token that Tollway did not make."""
    try:
        raw = base64.urlsafe_b64decode((token or "") + "==")
        fields = load_embedded(raw.removeprefix(_MAGIC)) if raw.startswith(_MAGIC) else None
    except ValueError:
        return None
    match fields:
        case [str(text), str(issuer), dict(data)]:
            return Reasoning(text, Seal(issuer, data))
        case [str(text), None, None]:
            return Reasoning(text)
    return None


def read(token: str | None, text: str) -> Reasoning:
    """A token with the readable text that came beside it, which stands in if the token holds none."""
    reasoning = unpack(token) or Reasoning("")
    reasoning.text = reasoning.text or text
    return reasoning
