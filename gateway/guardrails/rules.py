"""One worker's guardrails, and which of them bind a request."""

import asyncio
import logging
import secrets
from collections.abc import Callable
from typing import Self

from ..config import Config
from ..limits.pool import Pool
from ..models.catalog import Model
from ..models.tuned import TunedModel
from ..store.rows import Entry, Team
from ..store.transaction import Transaction
from .admission import Advance
from .detector import Detector, Judge
from .memory import Memory
from .patterns import Patterns
from .services import GenericApi, Moderation, Presidio

log = logging.getLogger(__name__)

CALLS, CALLS_A_TEAM = 64, 8  # that a worker has under way for one guardrail
CHAT_OVERHEAD = 2000  # characters: a chat model is sent its instructions, and answers, for each text

# In the order in which they run, so that a vendor or a provider gets what the first two have masked.
_KINDS: dict[str, type[Detector]] = {
    "patterns": Patterns,
    "presidio": Presidio,
    "http": GenericApi,
    "moderation": Moderation,
}


class Rule:
    """One guardrail of the config. Making it raises SetupError for a key or a file that is missing."""

    def __init__(self, name: str, config: Config) -> None:
        self.name, self.config = name, config.guardrails[name]
        self.detector = _KINDS[self.config.kind](name, self.config)
        self.id = secrets.token_hex(8)  # under which its verdicts are remembered
        self.calls, self.advance = Pool(CALLS, most=CALLS_A_TEAM), Advance()
        if isinstance(self.detector, Moderation) and (judge := config.models.get(self.config.model or "")):
            self.detector.sees = "vision" in (judge.supports or ())
            self.detector.overhead = CHAT_OVERHEAD if judge.task == "chat" else 0

    def binds(self, team: Team, model: Model | None) -> bool:
        """A request may end at any of its model's fallbacks. A fine-tune goes with its base."""
        teams, models = self.config.teams, self.config.models
        if teams is not None and team.name not in teams:
            return False
        if model is None:
            return models is None
        if self.config.kind == model.config.task == "moderation":  # flagged text is what such a call is for
            return False
        reached = [model.base] if isinstance(model, TunedModel) else [model, *model.fallbacks]
        return models is None or any(
            name in models for each in reached for name in (each.id, *each.config.aliases)
        )


def rules_of(config: Config) -> list[Rule]:
    """Within a kind, those that block come first, or a mask would hide what they look for."""
    rules = [Rule(name, config) for name in config.guardrails]
    return sorted(rules, key=lambda rule: ([*_KINDS].index(rule.config.kind), not rule.config.blocks))


def warn_of_unknown_teams(tx: Transaction, config: Config) -> None:
    """A misspelt name leaves a team unguarded. It is no error, since the team may be made later."""
    for name, guardrail in config.guardrails.items():
        for team in guardrail.teams or ():
            if tx.team_named(team) is None:
                log.warning("guardrails.%s.teams: there is no team %r; check its spelling", name, team)


class Guardrails:
    """The rules in force, and what they remember. `count` is told each guardrail's name and what it did."""

    def __init__(self, config: Config, judge: Judge, count: Callable[[str, str], None]) -> None:
        self.rules, self.memory = rules_of(config), Memory()
        self.judge, self.count = judge, count
        self.asking: dict[bytes, asyncio.Future[None]] = {}  # the digests whose verdicts are on their way
        self._retired: list[Rule] = []  # running requests may still use their connections

    def adopt(self, rules: list[Rule]) -> None:
        """After a reload. A guardrail that has not changed keeps its verdicts."""
        old = {rule.name: rule for rule in self.rules}
        for rule in rules:
            if (kept := old.get(rule.name)) and kept.config == rule.config:
                rule.id, rule.calls, rule.advance = kept.id, kept.calls, kept.advance
        self._retired += self.rules
        self.rules = rules

    def note_settled(self, entry: Entry) -> None:
        for rule in self.rules:
            rule.advance.note_settled(entry)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for rule in (*self._retired, *self.rules):
            await rule.detector.close()
