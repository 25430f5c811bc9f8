import pytest

from support.gateway import config_for
from support.people import CLIENT_SECRET, SCIM_TOKEN


@pytest.fixture(autouse=True)
def _secrets(monkeypatch):
    monkeypatch.setenv("SCIM_TOKEN", SCIM_TOKEN)
    monkeypatch.setenv("OIDC_SECRET", CLIENT_SECRET)


@pytest.fixture
def config(upstream):
    return config_for(upstream) | {"auth": {"scim": {"token_env": "SCIM_TOKEN"}}}


@pytest.fixture
def site(deploy, config):
    """A deployment with the teams `search` and `support`."""
    deployment = deploy(config)
    for team in ("search", "support"):
        deployment.run("teams", "create", team, "--credit", "100")
    return deployment
