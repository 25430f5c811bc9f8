"""`[mail]` and `[[webhooks]]`: where alerts and sign-in links go."""

from email.policy import SMTP
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, StrictBool, model_validator

from .values import Proxy, Section, Variable

AlertType = Literal[
    "budget.threshold",
    "budget.exhausted",
    "balance.low",
    "route.down",
    "route.up",
    "request.written_off",
    "usage.unpriced",
]
ALERT_TYPES: list[AlertType] = list(get_args(AlertType))


def one_address(text: str) -> str:
    """The bare address in a header's text, which must name exactly one."""
    try:
        header = SMTP.header_factory("to", text)
        [address] = header.addresses
        if text.isprintable() and address.username and address.domain:
            return str(address.addr_spec)
    except Exception:  # the parser raises several kinds on malformed text
        pass
    raise ValueError("should be one address, such as billing@example.com")


def _sender(text: str) -> str:
    one_address(text)
    return text


def _one_of(section: Section, *keys: str) -> None:
    if sum(getattr(section, key) is not None for key in keys) != 1:
        raise ValueError(f"needs exactly one of {', '.join(keys[:-1])} and {keys[-1]}")


class MailConfig(Section):
    """`[mail]`: the SMTP server."""

    url_env: Variable | None = None  # the variable that holds smtp://USER:PASSWORD@HOST:PORT, or smtps://
    url_file: str | None = None  # or the file that holds it, read for each mail
    sender: Annotated[str, AfterValidator(_sender)]  # the From address, with a name if you like
    # whether smtp:// must turn to TLS, or never does; by default it must, except on loopback
    starttls: StrictBool | None = None
    ca_file: str | None = None  # PEM certificates to trust, beside the usual ones
    events: list[AlertType] = ALERT_TYPES  # the alerts that are mailed; by default all

    @model_validator(mode="after")
    def _has_a_server(self) -> Self:
        _one_of(self, "url_env", "url_file")
        return self


class WebhookConfig(Section):
    """One of `[[webhooks]]`: an address to which alerts are posted."""

    url: Annotated[str | None, Field(repr=False)] = None  # where to post
    url_env: Variable | None = None  # or the variable that holds the address, if that is secret as Slack's is
    url_file: str | None = None  # or the file that holds it, read for each post
    secret_env: Variable | None = None  # the variable that holds the signing secret, whsec_...
    secret_file: str | None = None  # or the file that holds it, read for each post
    events: Annotated[list[AlertType], Field(min_length=1)] = ALERT_TYPES  # what it gets; by default all
    format: Literal["standard", "slack"] = "standard"  # the body's form
    proxy: Proxy | None = None  # an HTTP proxy, or false for none; by default from the environment
    ca_file: str | None = None  # PEM certificates to trust, beside the usual ones

    @property
    def identity(self) -> tuple[str | None, ...]:
        """What tells it from the others, and stays when a secret is replaced."""
        return self.url, self.url_env, self.url_file, self.format

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        _one_of(self, "url", "url_env", "url_file")
        if self.format == "standard" or self.secret_env or self.secret_file:
            _one_of(self, "secret_env", "secret_file")
        return self
