"""Sending a mail of the outbox by SMTP."""

import asyncio
import ssl
from datetime import UTC, datetime
from email.message import EmailMessage
from email.policy import SMTP
from typing import Any
from urllib.parse import unquote, urlsplit

import aiosmtplib
import orjson

from .. import clock
from ..config.alerts import MailConfig, one_address
from ..errors import SetupError
from ..identity.credentials import Secret
from ..store.outbox import MAIL, Message
from ..upstreams.transport.connections import trusting
from ..upstreams.transport.proxies import is_local
from .receiver import Undelivered

# A server need not take 8-bit text.
_POLICY = SMTP.clone(cte_type="7bit")


class Mailer:
    """The receiver that `[mail]` describes."""

    id = name = MAIL

    def __init__(self, config: MailConfig) -> None:
        self.config = config

    def check(self) -> None:
        self._server()

    async def send(self, message: Message) -> None:
        server = await asyncio.to_thread(self._server)  # loading certificates would hold up requests
        mail = orjson.loads(message.body)
        try:
            to = one_address(mail["to"])
        except ValueError:
            raise Undelivered("its recipient is not one address", is_final=True) from None
        try:
            composed = self._compose(message.id, to, mail["subject"], mail["text"])
            await aiosmtplib.send(composed, recipients=[to], **server)
        except aiosmtplib.SMTPRecipientsRefused as refused:
            code = refused.recipients[0].code
            raise Undelivered(f"the server refused its recipient with {code}", is_final=code >= 550) from None
        except aiosmtplib.SMTPResponseException as error:
            raise Undelivered(f"the server answered {error.code} ({type(error).__name__})") from None
        except (aiosmtplib.SMTPException, OSError) as error:
            raise Undelivered(_cause(error)) from None

    def _compose(self, message_id: str, to: str, subject: str, text: str) -> EmailMessage:
        mail = EmailMessage(_POLICY)
        mail["From"], mail["To"] = self.config.sender, to
        # The library decodes "=?...?=" in a header's value, which could bring a line break back.
        mail["Subject"] = " ".join(subject.replace("=?", "= ?").split())
        mail["Date"] = datetime.fromtimestamp(clock.now(), UTC)
        domain = one_address(self.config.sender).rpartition("@")[2].encode("idna").decode()
        mail["Message-ID"] = f"<{message_id}@{domain}>"
        mail["Auto-Submitted"] = "auto-generated"  # so that nobody's absence note answers it
        mail.set_content(text)
        return mail

    def _server(self) -> dict[str, Any]:
        """The arguments by which aiosmtplib connects and signs in."""
        config = self.config
        address = Secret("mail.url", config.url_env, config.url_file).value()
        try:
            url = urlsplit(address)
            port, is_tls = url.port, url.scheme == "smtps"
            if url.scheme not in ("smtp", "smtps") or url.path.strip("/") or url.query or url.fragment:
                raise ValueError
            if not url.hostname:
                raise ValueError
        except ValueError:
            raise SetupError(
                f"mail.url_{'env' if config.url_env else 'file'}: should hold smtp://USER:PASSWORD@HOST:PORT "
                "or smtps://..., with the user and password URL-encoded"
            ) from None
        starttls = config.starttls
        if not is_tls and not is_local(url.hostname):
            if starttls is False and (url.username or url.password):
                raise SetupError("mail.starttls: false would send the password in the clear; remove it")
            starttls = starttls is not False
        return {
            "hostname": url.hostname,
            "port": port or (465 if is_tls else 587 if url.username else 25),
            "username": unquote(url.username) if url.username else None,
            "password": unquote(url.password or ""),
            "use_tls": is_tls,
            "start_tls": False if is_tls else starttls,
            "tls_context": trusting("mail.ca_file", config.ca_file),
        }


def _cause(error: BaseException) -> str:
    for each in (error, error.__cause__):
        if isinstance(each, ssl.SSLCertVerificationError):
            return f"the server's certificate is not trusted ({each.verify_message})"
    if "STARTTLS extension not supported" in str(error):
        return "the server offers no STARTTLS"
    return type(error).__name__
