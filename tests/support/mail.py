"""A real SMTP server on loopback, which keeps what it is sent."""

import re
from email import message_from_bytes, policy

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from .gateway import eventually
from .ports import free_port


class MailServer:
    """Use it in a `with`. `options` are aiosmtpd's; `refusals` are replies to the next recipients."""

    def __init__(self, **options):
        self.mails, self.logins, self.refusals = [], [], []
        self.port = free_port()
        self.url = f"smtp://127.0.0.1:{self.port}"
        self._controller = Controller(
            self, "127.0.0.1", self.port, authenticator=self._sign_in, server_hostname="test", **options
        )

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()

    def config(self, monkeypatch, url=None, **keys):
        """The `[mail]` table for it."""
        monkeypatch.setenv("SMTP_URL", url or self.url)
        return {"url_env": "SMTP_URL", "sender": "Tollway <billing@example.com>", **keys}

    def wait(self, count=1):
        """The mails, once there are so many. Each has `recipients` and `was_encrypted` too."""
        eventually(lambda: len(self.mails) >= count)
        return list(self.mails)

    def link(self, count=1):
        """The link in the mail of that number."""
        return re.search(r"http\S+", self.wait(count)[count - 1].get_content())[0]

    def _sign_in(self, server, session, envelope, mechanism, data):
        self.logins.append((data.login.decode(), data.password.decode()))
        return AuthResult(success=True)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if self.refusals:
            return self.refusals.pop(0)
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        mail = message_from_bytes(envelope.content, policy=policy.default)
        mail.recipients = envelope.rcpt_tos
        mail.was_encrypted = server.transport.get_extra_info("ssl_object") is not None
        self.mails.append(mail)
        return "250 OK"
