"""Where a team gets more credit, as a refusal tells it."""

from dataclasses import dataclass
from urllib.parse import urlencode

from ..config import Config
from ..store.rows import Key


@dataclass(frozen=True, slots=True)
class Till:
    """Each is None where the deployment has no such thing."""

    billing_url: str | None = None
    sign_up_url: str | None = None
    support_email: str | None = None

    @classmethod
    def of(cls, config: Config, public_url: str) -> "Till":
        return cls(
            f"{public_url}/console/billing" if config.payments.stripe else None,
            f"{public_url}/console/sign-up" if config.auth.sign_up == "open" else None,
            config.site.support_email,
        )

    def advice(self, key: Key) -> str:
        """A sentence to follow a refusal's own, or nothing."""
        is_unclaimed = key.team.has_trial and key.owner_id is None
        if self.billing_url and not is_unclaimed:
            return (
                f". A team's admin can add credit at {self.billing_url}?{urlencode({'team': key.team.name})}"
            )
        if self.billing_url and self.sign_up_url:
            return f". To add credit, claim this key by signing up at {self.sign_up_url}"
        return f". To add credit, write to {self.support_email}" if self.support_email else ""


NO_TILL = Till()
