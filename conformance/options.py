"""What the operator chose."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal

Profile = Literal["baseline", "full", "openai", "anthropic"]
Permission = Literal["mint", "drain", "train", "manage", "uncapped"]
VENDORS: tuple[Profile, ...] = ("openai", "anthropic")  # the profiles that ask nothing of Tollway's own
NO_KEY = "conformance-no-key"  # an SDK must send one, even to a server that takes none


@dataclass(frozen=True)
class Options:
    """The command's options, which stay the same for a whole run."""

    url: str
    key: str = field(repr=False)
    console_url: str | None = None
    model: str | None = None
    profile: Profile = "baseline"
    only: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    allow: tuple[Permission, ...] = ()
    seed: int = 0
    examples: int = 25
    max_spend: Decimal = Decimal("0.50")
    timeout: float = 120
    operator_key: str | None = field(default=None, repr=False)
    embedding_model: str | None = None
    known: tuple[str, ...] = ()  # the lines of --known-failures

    @property
    def managing_key(self) -> str | None:
        """The operator's key, if the run may use it."""
        return self.operator_key if "manage" in self.allow else None
