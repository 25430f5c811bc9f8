"""An operator, a signed-in visitor without a browser, and a month of made-up traffic."""

import html
import random
import re

import httpx

from tollway.gateway import clock
from tollway.gateway.accounts import accounts
from tollway.gateway.billing import holds
from tollway.gateway.billing.money import RateCard
from tollway.gateway.store.migrations import m022_rollups
from tollway.gateway.store.rows import Entry

from .gateway import Customer


def operator_of(deployment):
    return Customer(deployment, accounts.OPERATORS, deployment.run("keys", "create", "--admin").strip())


def words(page):
    """What a page says, without its markup."""
    text = re.sub(r"</?small>", "", page.text)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", text)).split())


def field(page, name):
    return html.unescape(re.search(rf'name="{name}" value="([^"]*)"', page.text)[1])


class Visitor(httpx.Client):
    """Keeps cookies, follows redirects and asks for pages, as a browser does."""

    def __init__(self, deployment, key=None):
        super().__init__(
            base_url=deployment.url,
            headers={"accept": "text/html"},
            follow_redirects=True,
            timeout=120,
            verify=False,
        )
        deployment.clients.append(self)
        if key:
            self.csrf = field(self.post("/console/sign-in", data={"key": key}), "csrf_token")

    def submit(self, path, **fields):
        return self.post(path, data={"csrf_token": self.csrf, **fields})


def log_request(tx, secret, *, days_ago=0, usage=None, rates=None, **fields):
    """Settles a request that was never made. Its id is new unless one is given."""
    key, now = accounts.find_key(tx, secret), clock.now()
    fields = {"inference_id": f"inf_{random.getrandbits(128):032x}", "model": "m", **fields}
    entry = Entry(
        at=now - days_ago * 86400,
        team_id=key.team.id,
        key_id=key.id,
        operation="createChatCompletion",
        usage=usage,
        rates=rates,
        **fields,
    )
    holds.settle(tx, entry, RateCard(rates or {}).cost(usage or {}), now)
    return entry


def roll_up_again(tx):
    """From the finer sums, as the migration does."""
    tx.run("delete from usage_rollups")
    for statement in m022_rollups.SQLITE if tx.dialect == "sqlite" else m022_rollups.POSTGRES:
        tx.run(statement)
