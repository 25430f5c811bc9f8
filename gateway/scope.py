"""One request or job, as the code that works for it knows it. It is passed as an argument."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import TypeVar

from . import clock
from .billing.budgets import funds_of, subjects_of
from .billing.rate_limits import LastMinute
from .billing.ticket import Ticket
from .caller import Caller
from .deployment import Deployment
from .errors import OutOfCredit
from .guardrails.detector import Subject
from .guardrails.guard import Guard
from .guardrails.vault import Vault
from .limits.limiter import SMALL, Share
from .models.catalog import Model
from .store.rows import Key
from .store.transaction import Transaction

T = TypeVar("T")

LARGE = 2**20  # bytes; a paid call takes more memory than this only for a key that could be served


class Scope:
    """Who asks, who waits, what is charged, and how much of the worker it has."""

    key: Key  # once it is known
    ticket: Ticket  # of a paid call; it has the trace
    _vault: Vault | None = None  # its masked values, which its steps share

    def __init__(self, deployment: Deployment, share: Share, caller: Caller) -> None:
        self.deployment = deployment
        self.share = share
        self.caller = caller

    @asynccontextmanager
    async def charging(self, ticket: Ticket) -> AsyncIterator["Scope"]:
        """The scope of one step, whose ticket is settled however the block ends."""
        step = Scope(self.deployment, self.share, ticket.caller)
        step.key, step.ticket, step._vault = ticket.key, ticket, self._vault
        async with ticket:
            yield step

    def guard(self, model: Model | None) -> Guard | None:
        """The guardrails that bind its calls to the model, if any do."""
        guardrails, team = self.deployment.guardrails, self.key.team
        if not (rules := [rule for rule in guardrails.rules if rule.binds(team, model)]):
            return None
        if self._vault is None:
            self._vault = Vault(self.deployment.secret, team.id)
        ticket, moderate = getattr(self, "ticket", None), partial(guardrails.judge, self)
        subject = Subject(self.key, model, self.share, self.caller, self.deployment.ledger, ticket, moderate)
        return Guard(guardrails, rules, subject, self._vault)

    async def screened(self, model: Model, value: T) -> T:
        """What may go to the model's routes in its place, for a count. The paid path does this itself."""
        return await guard.input(value) if (guard := self.guard(model)) else value

    async def scan(self, work: Callable[[Transaction], T]) -> T:
        """A read of the store that takes time."""
        return await self.deployment.store.scan(self.share, work)

    async def reserve(self, size: int) -> None:
        """Waits for memory for so many more bytes. Call it before reading them from a client or the store."""
        if size > LARGE:
            await self.check_standing()
        if size > SMALL:
            await self.share.reserve(size, self.caller)

    async def check_standing(self) -> None:
        """Refuses a paid call that admission would refuse whatever its body says."""
        if not self.share.is_free:
            await self.deployment.store.read(self._check_standing)

    def _check_standing(self, tx: Transaction) -> None:
        key, models = tx.key(self.key.id), self.deployment.catalog.models.values()
        # The body may yet name an end user.
        funds = funds_of(tx, key, subjects_of(replace(key, user_budget=None), None), clock.now())
        if funds.left <= 0 and not any(model.rates is None or model.rates.is_free for model in models):
            raise OutOfCredit(funds.shortage("no model is free", self.deployment.ledger.till))
        for limited in (key, key.team):
            if limited.rpm:
                LastMinute(tx, limited, clock.now()).check_requests()
