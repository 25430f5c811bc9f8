"""An OpenID provider, and the authorization code flow with PKCE. PyJWT checks its tokens."""

import asyncio
import base64
import hashlib
import json
import logging
import time
from dataclasses import dataclass
from secrets import compare_digest
from typing import Any
from urllib.parse import quote

import httpx

from .. import extras
from ..accounts import people
from ..accounts.accounts import digest
from ..accounts.single_sign_on import Identity
from ..config.auth import OidcConfig, is_private_channel
from ..conversation import Json
from ..errors import Forbidden, Unauthorized, Unavailable
from ..upstreams.transport.connections import trusting
from ..upstreams.transport.proxies import choose_proxy
from .credentials import Secret

TIMEOUT = 10
MAX_ANSWER_BYTES = 2**20
DISCOVERY_SECONDS = 300
LEEWAY = 60
# Never `none`, nor an HMAC, whose key would be a public one.
ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Attempt:
    """One browser's sign-in. All of it derives from a secret in a cookie, so any replica can finish it."""

    secret: str
    redirect_uri: str

    def derived(self, purpose: str) -> str:
        return digest(f"{purpose} {self.secret}")


class Provider:
    """The provider of `[auth.oidc]`. Making one checks the config, and sends nothing."""

    def __init__(self, config: OidcConfig) -> None:
        extras.require({"sso": "auth.oidc"})
        self.config = config
        self._secret = Secret("auth.oidc.client_secret", config.client_secret_env, config.client_secret_file)
        self._authorities = trusting("auth.oidc.ca_file", config.ca_file)
        self._proxy = choose_proxy("auth.oidc", config.proxy, config.issuer)
        self._discovered: tuple[float, Json] | None = None

    async def address_for(self, attempt: Attempt) -> str:
        metadata, scopes = await self._metadata(), self.config.scopes
        if scopes is None:
            has_groups = self.config.groups and "groups" in (metadata.get("scopes_supported") or ())
            scopes = ["email", "profile", *(["groups"] if has_groups else [])]
        challenge = hashlib.sha256(attempt.derived("verifier").encode()).digest()
        query = {
            "response_type": "code",
            "client_id": self.config.client_id,
            "redirect_uri": attempt.redirect_uri,
            "scope": " ".join(dict.fromkeys(["openid", *scopes])),
            "state": attempt.derived("state"),
            "nonce": attempt.derived("nonce"),
            "code_challenge": base64.urlsafe_b64encode(challenge).decode().rstrip("="),
            "code_challenge_method": "S256",
        }
        return str(httpx.URL(metadata["authorization_endpoint"]).copy_merge_params(query))

    async def identity(self, attempt: Attempt, state: str, code: str, issuer: str | None) -> Identity:
        """From what the browser brought back."""
        if not (attempt.secret and compare_digest(state.encode(), attempt.derived("state").encode())):
            message = "this sign-in took too long, or was not begun in this browser; try again"
            raise Unauthorized(message, code="sign_in_failed")
        if not code:
            raise Unauthorized("the identity provider did not sign you in", code="sign_in_failed")
        metadata = await self._metadata()
        if issuer not in (None, metadata["issuer"]):
            raise _bad_token("the answer names another issuer")
        tokens = await self._exchange(metadata, attempt, code)
        # The keys are fetched each time, so one that is withdrawn counts no longer.
        keys = await self._ask("its keys", "GET", metadata["jwks_uri"])
        claims = self._verified(tokens.get("id_token"), keys, metadata["issuer"], attempt.derived("nonce"))
        needed = {"email", "email_verified", *([self.config.groups_claim] if self.config.groups else [])}
        if needed - claims.keys() and metadata.get("userinfo_endpoint"):
            bearer = {"authorization": f"Bearer {tokens.get('access_token')}"}
            more = await self._ask("the user's details", "GET", metadata["userinfo_endpoint"], headers=bearer)
            if more.get("sub") != claims["sub"]:
                raise _bad_token("the user's details are another subject's")
            if "email" not in claims:
                claims.pop("email_verified", None)
            elif claims["email"] != more.get("email"):
                more.pop("email_verified", None)  # it speaks of another address
            claims = more | claims
        return self._identity(claims)

    def _identity(self, claims: Json) -> Identity:
        name = self.config.groups_claim
        is_cut = claims.get("hasgroups") or name in (claims.get("_claim_names") or ())
        if self.config.groups and name not in claims and is_cut:
            # Entra ID leaves them all out past 200. Read as none, that would stop the person's keys.
            message = "you are in too many groups for the provider to list; have it send only Tollway's"
            raise Forbidden(message, code="too_many_groups")
        listed = claims.get(name)
        groups = listed if isinstance(listed, list) else [listed]
        is_verified = claims.get("email_verified", claims.get("xms_edov", self.config.trust_email))
        return Identity(
            claims["iss"],
            claims["sub"],
            people.email_in(claims.get("email")) if str(is_verified).lower() in ("true", "1") else None,
            people.name_in(claims.get("name")),
            frozenset(each for each in groups if isinstance(each, str)),
        )

    def _verified(self, token: Any, keys: Json, issuer: str, nonce: str) -> Json:
        import jwt

        client_id = self.config.client_id
        try:
            header = jwt.get_unverified_header(token)
            if header.get("alg") not in ALGORITHMS:
                raise _bad_token("it is not signed with a public key")
            signing = [key for key in keys.get("keys", ()) if key.get("use", "sig") == "sig"]
            named = [key for key in signing if header.get("kid") in (None, key.get("kid"))]
            if len(named) != 1:
                raise _bad_token("its key is not one of the provider's")
            claims = jwt.decode(
                token,
                jwt.PyJWK(named[0], named[0].get("alg", header["alg"])),
                ALGORITHMS,
                audience=client_id,
                issuer=issuer,
                leeway=LEEWAY,
                options={"require": ["iss", "sub", "aud", "exp", "iat"]},
            )
        except (jwt.PyJWTError, ValueError, TypeError, AttributeError, KeyError) as error:
            raise _bad_token(type(error).__name__) from None
        if claims.get("nonce") != nonce:
            raise _bad_token("its nonce is another sign-in's")
        is_shared = isinstance(claims["aud"], list) and len(claims["aud"]) > 1
        if claims.get("azp", None if is_shared else client_id) != client_id:
            raise _bad_token("it was issued to another client")
        if not (0 < len(claims["sub"]) <= 255 and claims["sub"].isprintable()):
            raise _bad_token("its subject is malformed")
        return claims

    async def _exchange(self, metadata: Json, attempt: Attempt, code: str) -> Json:
        client = self.config.client_id, self._secret.value()
        form = {"grant_type": "authorization_code", "code": code, "redirect_uri": attempt.redirect_uri}
        form["code_verifier"] = attempt.derived("verifier")
        methods = metadata.get("token_endpoint_auth_methods_supported") or ["client_secret_basic"]
        if "client_secret_basic" in methods:
            options: Json = {"auth": tuple(quote(part, safe="") for part in client), "data": form}
        else:
            options = {"data": form | {"client_id": client[0], "client_secret": client[1]}}
        return await self._ask("a token", "POST", metadata["token_endpoint"], **options)

    async def _metadata(self) -> Json:
        if self._discovered and time.monotonic() < self._discovered[0]:
            return self._discovered[1]
        found = await self._ask(
            "its metadata", "GET", f"{self.config.issuer}/.well-known/openid-configuration"
        )
        if str(found.get("issuer")).rstrip("/") != self.config.issuer:
            raise _unavailable(
                f"it calls itself {str(found.get('issuer'))[:200]!r}; set auth.oidc.issuer to that"
            )
        for name in (*_ENDPOINTS, *found.keys() & {"userinfo_endpoint"}):
            if not is_private_channel(str(found.get(name))):
                raise _unavailable(f"its {name} is missing, or is not HTTPS")
        self._discovered = time.monotonic() + DISCOVERY_SECONDS, found
        return found

    async def _ask(self, what: str, method: str, url: str, **options: Any) -> Json:
        body = bytearray()
        try:
            async with (
                asyncio.timeout(TIMEOUT),
                httpx.AsyncClient(
                    verify=self._authorities, proxy=self._proxy, trust_env=False, timeout=None
                ) as client,
                client.stream(method, url, **options) as response,
            ):
                async for chunk in response.aiter_bytes():
                    if len(body := body + chunk) > MAX_ANSWER_BYTES:
                        raise _unavailable(f"asked for {what}, it sent more than {MAX_ANSWER_BYTES} bytes")
            answer = {**json.loads(body)}
        except (httpx.HTTPError, httpx.InvalidURL, TimeoutError, ValueError, TypeError) as error:
            raise _unavailable(f"asking for {what} ended in {type(error).__name__}") from None
        if answer.get("error") == "invalid_grant":
            raise Unauthorized("this sign-in has been used, or has expired; try again", code="sign_in_failed")
        if response.status_code != 200:
            cause = f"{response.status_code} {str(answer.get('error', ''))[:40]!r}"
            raise _unavailable(f"asked for {what}, it answered {cause}")
        return answer


def _bad_token(cause: str) -> Unauthorized:
    log.warning("auth.oidc: a token was refused: %s", cause)
    return Unauthorized("the identity provider's token is not valid", code="invalid_id_token")


def _unavailable(cause: str) -> Unavailable:
    log.warning("auth.oidc: the provider cannot be used: %s", cause)
    message = "the identity provider cannot be used; the gateway's log says why"
    return Unavailable(message, code="identity_provider_unavailable")
