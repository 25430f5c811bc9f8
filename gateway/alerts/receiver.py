"""What the mail server and a webhook have in common."""

from typing import Protocol

from ..store.outbox import Message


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
