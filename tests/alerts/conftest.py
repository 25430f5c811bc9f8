import ssl

import pytest
import trustme

from support.mail import MailServer
from tollway.gateway.alerts import courier


@pytest.fixture(autouse=True)
def _quick_polls(monkeypatch):
    monkeypatch.setattr(courier, "POLL_EVERY", 0.03)


@pytest.fixture
def smtp():
    with MailServer() as server:
        yield server


@pytest.fixture
def tls(tmp_path):
    """A server's context for 127.0.0.1, and the file of its authority."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return context, str(tmp_path / "ca.pem")
