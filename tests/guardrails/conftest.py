import pytest

from support.gateway import ThreadDeployment
from support.guardrails import CARDS, Service, guarded_config


@pytest.fixture(scope="module")
def _masking(_upstream, tmp_path_factory):
    rule = CARDS | {"unreadable": "allow"}
    rule["patterns"] = rule["patterns"] | {"QUOTED": r"(?s)«.*?»"}
    started = ThreadDeployment(guarded_config(_upstream, cards=rule), tmp_path_factory.mktemp("data"))
    yield started
    started.stop()


@pytest.fixture
def masked(_masking, upstream):
    """A customer whose card numbers are masked, and whatever stands in guillemets."""
    customer = _masking.customer("100000")
    yield customer
    customer.let_jobs_end()


@pytest.fixture
def guarded(deploy, upstream):
    """Starts a gateway with these guardrails, and gives a customer of it."""
    return lambda **guardrails: deploy(guarded_config(upstream, **guardrails)).customer()


@pytest.fixture
def service():
    started = []

    def start(answer):
        started.append(Service(answer))
        return started[-1]

    yield start
    for each in started:
        each.stop()
