"""What the mail server and a webhook have in common."""

import os
from typing import Protocol

from ..errors import SetupError
from ..store.outbox import Message
from ..upstreams.key_file import KeyFile


class Undelivered(Exception):
    """A failed attempt. Its text is logged, so it quotes no address, no body and nothing of a reply."""

    def __init__(self, cause: str, *, is_final: bool = False, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.is_final, self.retry_after = is_final, retry_after


class Receiver(Protocol):
    """Somewhere to deliver. Its secrets are read for each message, so a replaced file takes effect."""

    id: str  # in the outbox
    name: str  # its place in the config, for the log

    def check(self) -> None:
        """Raises SetupError if a secret or a file is missing or malformed. It contacts nothing."""

    async def send(self, message: Message) -> None:
        """Raises Undelivered, or SetupError as `check` does."""


def read_secret(key: str, variable: str | None, file: str | None) -> str:
    """What the config's `KEY_env` or `KEY_file` names."""
    if file is not None:
        return KeyFile(f"{key}_file", file).key()
    if secret := os.environ.get(variable or "", "").strip():
        return secret
    raise SetupError(f"{key}_env: the variable {variable} is not set")
