"""Ids of objects in the operator's account at a provider, which all teams share.

An id leaves with a signature after it, which holds for one team and one upstream. Nothing is stored.
"""

import hmac
from typing import Any

from ..errors import Unsupported

_MARK = "_tw"
_SIGNATURE_LENGTH = 20
_ID_FIELDS = frozenset({"file_id", "file_ids", "container_id"})
# These hold whatever a caller, or its MCP server, has put there. To sign an id in them would give it away.
_DATA_FIELDS = frozenset({"input", "arguments", "input_schema", "parameters", "headers", "tools", "error"})


def is_signed(value: str) -> bool:
    """Whether it has the form. Only `ProviderIds` can tell whose it is."""
    return value[-_SIGNATURE_LENGTH - len(_MARK) : -_SIGNATURE_LENGTH] == _MARK


def not_given(param: str) -> Unsupported:
    reason = "only an id that an answer of this model gave to your team can name an object at the provider"
    return Unsupported(f"{param} is not supported: {reason}", param=param)


def is_stored_voice(voice: object) -> bool:
    """One that was made in the account, as against one of the provider's own."""
    return isinstance(voice, dict) or str(voice).startswith("voice_")


class ProviderIds:
    """Signs and checks the ids of one team at one upstream."""

    def __init__(self, secret: bytes, team_id: int | None, issuer: str) -> None:
        self._secret, self._team_id, self._issuer = secret, team_id, issuer

    def signed(self, own_id: str) -> str:
        message = f"{self._team_id} {self._issuer} {own_id}".encode(errors="replace")
        return own_id + _MARK + hmac.digest(self._secret, message, "sha256").hex()[:_SIGNATURE_LENGTH]

    def checked(self, given: object, param: str) -> str:
        """The provider's own id. The refusal lets other routes be tried, as one may have given it."""
        if isinstance(given, str) and is_signed(given) and self._secret:
            own_id = given[: -_SIGNATURE_LENGTH - len(_MARK)]
            if hmac.compare_digest(
                self.signed(own_id).encode(errors="replace"), given.encode(errors="replace")
            ):
                return own_id
        raise not_given(param)

    def sign_all(self, block: Any) -> None:
        """In a provider's block, in place."""
        if isinstance(block, list):
            for each in block:
                self.sign_all(each)
        elif isinstance(block, dict):
            for name, value in block.items():
                if name in _ID_FIELDS and isinstance(value, str):
                    block[name] = self.signed(value)
                elif name in _ID_FIELDS and isinstance(value, list):
                    block[name] = [self.signed(str(each)) for each in value]
                elif name not in _DATA_FIELDS:
                    self.sign_all(value)

    def check_all(self, block: Any, param: str) -> Any:
        """A copy of a caller's block, with the provider's own ids."""
        if isinstance(block, list):
            return [self.check_all(each, param) for each in block]
        if not isinstance(block, dict):
            return block
        return {name: self._field(name, value, f"{param}.{name[:40]}") for name, value in block.items()}

    def _field(self, name: str, value: Any, param: str) -> Any:
        if name in _DATA_FIELDS or value is None:
            return value
        if name not in _ID_FIELDS:
            return self.check_all(value, param)
        if isinstance(value, list):
            return [self.checked(each, param) for each in value]
        return self.checked(value, param)
