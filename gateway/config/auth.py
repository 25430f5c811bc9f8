"""`[auth]`: how people sign in, and how an identity provider tells of their leaving."""

import re
from ipaddress import ip_network
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, StrictBool, model_validator

from .values import Proxy, Section, Url, Variable


def is_private_channel(url: str) -> bool:
    """HTTPS, or this machine."""
    parts = urlsplit(url)
    is_loopback = parts.hostname in ("localhost", "127.0.0.1", "::1")
    return parts.scheme == "https" or (parts.scheme == "http" and is_loopback)


def _issuer(url: str) -> str:
    if not is_private_channel(url):
        raise ValueError("should begin with https://, since whoever answers there decides who signs in")
    return url


def _blockable(text: str) -> str:
    text = text.strip().lower()
    if re.fullmatch(r"[^@\s*]*@[a-z0-9-]+(\.[a-z0-9-]+)+", text):
        return text
    try:
        return str(ip_network(text, strict=False))
    except ValueError:
        raise ValueError("should be an IP address or network, name@example.com or @example.com") from None


class GroupConfig(Section):
    """What the people in one of the provider's groups are."""

    team: str | None = None  # the team, for a member or an admin
    role: Literal["member", "admin", "auditor", "operator"] = "member"  # their role

    @model_validator(mode="after")
    def _team_suits_the_role(self) -> Self:
        if self.team is None and self.role in ("member", "admin"):
            raise ValueError(f"role {self.role!r} is within a team; add team")
        if self.team is not None and self.role in ("auditor", "operator"):
            raise ValueError(f"role {self.role!r} is over all teams; remove team, or write 'admin'")
        return self


class OidcConfig(Section):
    issuer: Annotated[Url, AfterValidator(_issuer)]  # the OpenID provider
    client_id: Annotated[str, Field(min_length=1)]  # what the provider calls Tollway
    client_secret_env: Variable | None = None  # the environment variable that holds the client's secret
    client_secret_file: str | None = None  # or the file that holds it
    groups: dict[str, GroupConfig] = {}  # roles by group, decided anew at each sign-in
    groups_claim: str = "groups"  # the claim that lists a person's groups
    # what to ask for beside `openid`; by default `email`, `profile` and, where it is offered, `groups`
    scopes: list[str] | None = None
    # take addresses as verified where the provider does not say; only if its users cannot choose their own
    trust_email: StrictBool = False
    proxy: Proxy | None = None  # an HTTP proxy, or false for none; by default from the environment
    ca_file: str | None = None  # PEM certificates to trust, beside the usual ones


class ScimConfig(Section):
    token_env: Variable | None = None  # the environment variable that holds the provider's token
    token_file: str | None = None  # or the file that holds it, read again when it changes


class AuthConfig(Section):
    sign_up: Literal["invited", "open"] = "invited"  # who gets an account
    # IP addresses, networks, mail addresses and @domains that can neither sign up nor mint a trial key
    blocked: list[Annotated[str, AfterValidator(_blockable)]] = []
    oidc: OidcConfig | None = None  # single sign-on by OpenID Connect
    scim: ScimConfig | None = None  # the token for `/scim/v2`
    # whether sign-in links are mailed; by default only without `oidc`, whose checks they would go round
    mail_links: StrictBool | None = None

    @property
    def allows_mailed_links(self) -> bool:
        return self.oidc is None if self.mail_links is None else self.mail_links
