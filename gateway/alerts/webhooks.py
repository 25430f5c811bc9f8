"""Posting an alert: as a Standard Webhook, or in Slack's format."""

import asyncio
import base64
import hashlib
import html
import re
import ssl
import time
from contextlib import aclosing, suppress
from datetime import UTC, datetime

import httpx
import orjson
import standardwebhooks

from ..config.alerts import WebhookConfig
from ..errors import SetupError
from ..identity.credentials import Secret
from ..store.alerts import Alert
from ..store.outbox import Message
from ..upstreams.transport.connections import Connections, trusting
from ..upstreams.transport.failures import NETWORK_FAILURES
from ..upstreams.transport.proxies import choose_proxy
from .receiver import Undelivered
from .wording import describe

CONNECT_TIMEOUT = 10
SHORTEST_SECRET = 16  # bytes
# Slack wants these in angle brackets, but servers that take its format notify a whole channel without.
_EVERYONE = re.compile(r"@(?=(?:channel|here|everyone|all)\b)", re.IGNORECASE)


class Webhook:
    """The receiver that one of `[[webhooks]]` describes."""

    def __init__(self, place: int, config: WebhookConfig) -> None:
        self.config = config
        self.name = f"webhooks.{place}"
        # Not its place, or a message that waits would go to another when the list is edited.
        self.id = hashlib.sha256(orjson.dumps(config.identity)).hexdigest()[:32]

    def body(self, alert: Alert) -> str:
        if self.config.format == "slack":
            text = "\n".join(" ".join(line.split()) for line in describe(alert))
            text = _EVERYONE.sub("@\N{ZERO WIDTH SPACE}", html.escape(text, quote=False))
            return orjson.dumps({"text": text, "mrkdwn": False, "unfurl_links": False}).decode()
        event = {"type": alert.type, "timestamp": datetime.fromtimestamp(alert.at, UTC), "data": alert.data}
        return orjson.dumps(event, option=orjson.OPT_UTC_Z).decode()

    def check(self) -> None:
        self._way()
        self._signer()

    async def send(self, message: Message) -> None:
        # In a thread, since loading certificates would hold up requests.
        url, proxy, context = await asyncio.to_thread(self._way)
        now = int(time.time())  # the receiver compares it with its own clock
        headers = {
            "content-type": "application/json",
            "user-agent": "tollway",
            "webhook-id": message.id,
            "webhook-timestamp": str(now),
        }
        if signer := self._signer():
            moment = datetime.fromtimestamp(now, UTC)
            headers["webhook-signature"] = signer.sign(message.id, moment, message.body)
        request = httpx.Request("POST", url, headers=headers, content=message.body)
        try:
            async with aclosing(Connections(proxy, context, CONNECT_TIMEOUT)) as connections:
                reply = await connections.handle_async_request(request)
                await reply.aclose()
        except NETWORK_FAILURES as error:
            raise Undelivered(type(error).__name__) from None
        if not reply.is_success:
            wait = reply.headers.get("retry-after", "")
            raise Undelivered(
                f"it answered {reply.status_code}",
                is_final=reply.status_code == 410,
                retry_after=float(wait) if wait.isdecimal() else 0,
            )

    def _way(self) -> tuple[httpx.URL, str | None, ssl.SSLContext | None]:
        """Its address, its proxy, and the authorities to trust if they are not the usual ones."""
        config, url = self.config, None
        address = config.url
        if address is None:
            address = Secret(f"{self.name}.url", config.url_env, config.url_file).value()
        with suppress(httpx.InvalidURL, ValueError):
            url = httpx.URL(address.strip())
        if not url or url.scheme not in ("http", "https") or not url.host or url.userinfo:
            raise SetupError(f"{self.name}: its address should be like https://HOST/PATH, with no password")
        context = trusting(f"{self.name}.ca_file", config.ca_file) if config.ca_file else None
        return url, choose_proxy(self.name, config.proxy, str(url)), context

    def _signer(self) -> standardwebhooks.Webhook | None:
        config = self.config
        if config.secret_env is None and config.secret_file is None:
            return None
        secret = Secret(f"{self.name}.secret", config.secret_env, config.secret_file).value()
        encoded = secret.removeprefix("whsec_").rstrip("=")
        with suppress(ValueError):
            key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
            if len(key) >= SHORTEST_SECRET:
                return standardwebhooks.Webhook(key)
        raise SetupError(
            f"{self.name}: its secret should be whsec_ and at least {SHORTEST_SECRET} random bytes in "
            'base64; make one with: echo "whsec_$(openssl rand -base64 32)"'
        )
