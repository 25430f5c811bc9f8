import pytest

from support.gateway import config_for
from support.mail import MailServer
from support.stripe import StripeStandIn


@pytest.fixture
def stripe():
    with StripeStandIn() as stand_in:
        yield stand_in


@pytest.fixture
def smtp():
    with MailServer() as server:
        yield server


@pytest.fixture
def open_shop(deploy, upstream, stripe, smtp, monkeypatch):
    """Starts a deployment with sign-up, trials and payments. Its arguments add to the config's tables."""

    def start(**tables):
        config = config_for(upstream) | {
            "auth": {"sign_up": "open"},
            "trial": {"enabled": True},
            "mail": smtp.config(monkeypatch),
            "payments": stripe.config(monkeypatch),
        }
        deployment = deploy(config | {name: config.get(name, {}) | keys for name, keys in tables.items()})
        stripe.endpoint = f"{deployment.url}/api/payments/stripe"
        return deployment

    return start


@pytest.fixture
def shop(open_shop):
    return open_shop()
