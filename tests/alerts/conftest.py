import pytest

from support.gateway import config_for
from support.mail import MailServer
from support.network import private_authority
from support.upstream import Reply, Tokens
from support.webhooks import SECRET, Hook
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
    """A server's context, and the file of its authority."""
    authority, context = private_authority(tmp_path)
    return context, str(authority)


@pytest.fixture
def new_hook(monkeypatch):
    monkeypatch.setenv("WEBHOOK_SECRET", SECRET)
    started = []
    yield lambda *tls: started.append(Hook(*tls)) or started[-1]
    for each in started:
        each.stop()


@pytest.fixture
def hook(new_hook):
    return new_hook()


@pytest.fixture
def config(upstream, hook):
    """A dollar for each output token, and nothing for input; all alerts go to `hook`."""
    priced = config_for(upstream, price={"input": "0", "output": "1000000"})
    return priced | {"webhooks": [hook.config()]}


@pytest.fixture
def spend(upstream):
    """Has a customer spend so many dollars, and gives the status."""

    def ask(customer, dollars, **fields):
        upstream.default = Reply("x", usage=Tokens(output=dollars))
        return customer.ask(max_tokens=dollars, **fields).status_code

    return ask
