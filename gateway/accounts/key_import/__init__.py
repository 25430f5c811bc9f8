"""Keys that LiteLLM issued, by their SHA-256 hashes, with their teams and owners. None arrives looser."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TypeVar
from unicodedata import normalize

from ... import clock
from ...billing import budgets
from ...billing.money import dollars
from ...config import ModelConfig
from ...errors import BadRequest
from ...store import controls, users
from ...store.rows import Key, Team
from ...store.transaction import Transaction
from ...store.users import Person
from .. import accounts, events, losses, people, terms
from ..losses import Loss
from .export import Record, Row, rows
from .limits import Limits, Models, Remarks, budget_of, calls_no_model, limits_of, remark_on
from .windows import windows_of

MAX_PROBLEMS = 20
LINES_NAMED = 5
_BUDGET = ("max_budget", "budget_duration", "budget_limits", "budget_reset_at")
_SHARED = ("max_budget", "budget_limits", "tpm_limit", "rpm_limit")

Origin = tuple[str, str]  # a team of the export: its id if it has one, and its name there
T = TypeVar("T")


@dataclass(slots=True)
class Imported:
    """What an import did."""

    keys: int = 0
    teams: int = 0
    known: int = 0  # keys that were here already, and are left as they are
    notes: list[str] = field(default_factory=list)  # the losses first


class LossesNotAccepted(BadRequest):
    code = "losses_not_accepted"


class _LeftOut(Exception):
    """A key that could do nothing in LiteLLM, or would do more here. The message says why."""


def import_keys(
    tx: Transaction,
    text: str,
    models: Mapping[str, ModelConfig],
    team: str | None,
    credit: int | None,
    accepted: Sequence[str] = (),
    option: str = "accept_loss",
) -> Imported:
    """Raises if a line is at fault or a loss is not `accepted`, so that the transaction keeps nothing.

    `team` takes the keys that have none, and `credit` goes to each new team that has no budget.
    `option` is how the caller accepts a loss.
    """
    work = _Import(tx, Models(models), team, credit)
    work.run(list(rows(text)))
    if problems := _grouped(work.faults):
        more = [f"and {len(problems) - MAX_PROBLEMS} more"] if problems[MAX_PROBLEMS:] else []
        raise BadRequest("\n".join(["nothing was imported", *problems[:MAX_PROBLEMS], *more]))
    lost = [f"LOST ({loss.name}) {_named(lines)}: {loss.text}" for loss, lines in work.losses.items()]
    if names := losses.unaccepted(work.losses, accepted):
        advice = f"To import the keys without these restrictions, add {option} {names}"
        message = "\n".join(
            ["nothing was imported, since keys would be looser than they were", *lost, advice]
        )
        raise LossesNotAccepted(message, param="accept_loss")
    work.done.notes = lost + _grouped(work.left_out) + _grouped(work.notes)
    return work.done


def _grouped(lines_by_text: dict[str, list[int]]) -> list[str]:
    """Each text once, with the first few of its lines."""
    return [f"{_named(lines)}: {text}" for text, lines in lines_by_text.items()]


def _named(lines: list[int]) -> str:
    more = f" and {len(lines) - LINES_NAMED:,} more" if lines[LINES_NAMED:] else ""
    return f"{'lines' if lines[1:] else 'line'} {', '.join(map(str, lines[:LINES_NAMED]))}{more}"


def _file_under(lines_by_item: dict[T, list[int]], items: Sequence[T], line: int) -> None:
    for item in dict.fromkeys(items):
        lines_by_item.setdefault(item, []).append(line)


def _fitted(name: str, room: int = terms.MAX_NAME_LENGTH) -> str:
    return (people.name_in(" ".join(name.split())) or "")[:room].strip()


class _Import:
    """One import. It sees all lines before it adds any, since keys share teams and limits."""

    def __init__(self, tx: Transaction, models: Models, team: str | None, credit: int | None) -> None:
        self.done = Imported()
        self.losses: dict[Loss, list[int]] = {}
        self.faults: dict[str, list[int]] = {}
        self.left_out: dict[str, list[int]] = {}
        self.notes: dict[str, list[int]] = {}
        self._tx, self._models, self._default_team, self._credit = tx, models, team, credit
        self._team_records = defaultdict[Origin, dict[str, Record]](dict)  # the distinct ones
        self._origins_by_name = defaultdict[str, set[Origin]](set)
        self._teams: dict[Origin, str] = {}  # those that this import made, or an earlier one
        self._made: set[str] = set()  # by this one
        self._sharers = Counter[tuple[str, ...]]()

    def run(self, lines: list[tuple[int, Row]]) -> None:
        new: list[tuple[int, Row]] = []
        for line, row in {repr(row): (line, row) for line, row in lines}.values():  # each once
            with self._reporting(line) as remarks:
                if self._survey(row, remarks):
                    new.append((line, row))
        for line, row in new:
            with self._reporting(line) as remarks:
                self._add(row, remarks)
        self.faults = dict(sorted(self.faults.items(), key=lambda item: item[1]))

    @contextmanager
    def _reporting(self, line: int) -> Iterator[Remarks]:
        remarks = Remarks()
        try:
            yield remarks
        except BadRequest as problem:
            _file_under(self.faults, [problem.message], line)
        except _LeftOut as reason:
            _file_under(self.left_out, [f"left out, since {reason}"], line)
        _file_under(self.losses, remarks.losses, line)
        _file_under(self.notes, remarks.notes, line)

    def _known(self, row: Row) -> Key | None:
        digest = row["key"].text("token").lower()
        if not re.fullmatch("[0-9a-f]{64}", digest):  # never quoted, since it may be the key itself
            raise BadRequest("token should be the key's SHA-256 hash, as 64 hexadecimal digits")
        return self._tx.key_with_hash(digest) or controls.key_with_old_hash(self._tx, digest)

    def _origin(self, row: Row) -> Origin:
        team_id = row["key"].text("team_id")
        return team_id, normalize(
            "NFC", row["team"].text("team_alias") or team_id or self._default_team or ""
        )

    def _survey(self, row: Row, remarks: Remarks) -> bool:
        """Whether the key is still to be added."""
        key, origin = row["key"], self._origin(row)
        self._origins_by_name[_team_name(origin)].add(origin)
        self._team_records[origin][repr(row["team"].cells)] = row["team"]
        if known := self._known(row):
            self.done.known += 1
            if known.team.name in (_team_name(origin), _with_suffix(origin)):
                self._teams.setdefault(origin, known.team.name)
            if not known.revoked_at and key.is_set("blocked"):
                remarks.notes.append("it is blocked there, but was here already; revoke it")
            return False
        is_expired = (expires_at := key.moment("expires")) is not None and expires_at < clock.now()
        if key.is_set("blocked") or is_expired or origin[0] == "litellm-dashboard":
            raise _LeftOut("it is blocked, expired or a session of LiteLLM's own pages")
        is_inactive = row["user"].mapping("metadata").get("scim_active") is False
        if is_inactive or any(row[name].is_set("blocked") for name in ("user", "project")):
            raise _LeftOut("its owner or its project is blocked")
        if calls_no_model(key):
            raise _LeftOut("its type or its allowed_routes call no model")
        if not origin[1]:
            raise BadRequest("the key needs a team; give one for such keys")
        self._sharers.update(self._shared(row).keys())
        return True

    def _shared(self, row: Row) -> dict[tuple[str, ...], Record]:
        """The rows that bind several keys together, by their identity. Here they can bind only each."""
        key, user = row["key"], row["user"]
        person = key.text("user_id") or user.text("user_email")
        unwanted = [*_BUDGET] if _email(row) else []  # it becomes their own budget
        if key.text("team_id") or row["team"].text("team_alias"):
            unwanted.append("models")  # LiteLLM holds only personal keys to them
        default = row["member_default"].cells
        default = default if default.get("max_budget") else _without(default, _BUDGET)
        member = default | row["member"].cells if person else {}
        return {
            ("user", person): Record("user", _without(user.cells, unwanted)),
            ("member", person, key.text("team_id")): Record("member", member),
            ("organization", row["organization"].text("organization_id")): row["organization"],
            ("project", key.text("project_id")): row["project"],
        }

    def _add(self, row: Row, remarks: Remarks) -> None:
        tx, source, now = self._tx, row["key"], clock.now()
        if self._known(row):
            raise BadRequest("an earlier line has the same token, and other terms; keep one")
        # A key's own budget outranks the one that it links to, but their rate limits both hold.
        linked = {name: value for name, value in row["budget"].cells.items() if name in _BUDGET}
        own = Record("key", linked | source.cells)
        rates = Record("budget", _without(row["budget"].cells, _BUDGET))
        shared = self._shared(row)
        limits = limits_of([own, rates, *shared.values()], row, self._models)
        if limits.models in ([], ["no-default-models"]):
            raise _LeftOut("it may use no model, or the export lacks its access groups")
        if (email := _email(row)) and (known := users.with_email(tx, email)) and known.disabled_at:
            raise _LeftOut("its owner is disabled here")
        team = self._team(row, remarks)
        owner = self._owner(row, team, remarks)

        digest, hint = source.text("token").lower(), source.text("key_name")
        hint = hint if re.fullmatch(r"sk-\.\.\.[\w-]{4}", hint) else f"hash-{digest[:7]}"
        key = controls.add_key(
            tx, team, digest, hint, accounts.CUSTOMER_GRANT, now, owner_id=owner.id if owner else None
        )
        key = replace(key, tpm=limits.tpm, rpm=limits.rpm, models=limits.models)
        key.name = _fitted(source.text("key_alias")) or None
        key.expires_at = now if limits.is_stopped else source.moment("expires")
        if budget := limits.budget(remarks):
            key.budget, key.period, key.renews_at = budget.amount, budget.period, budget.renews_at
            key.uncounted = -budget.used  # it counts against the budget, and stays out of this ledger
        controls.save_key(tx, key)
        events.record(tx, "key.imported", after=events.of_key(key), key=key)
        self.done.keys += 1

        remark_on(row, self._models, remarks)
        self._remark_on_shared(shared, owner, remarks)
        if limits.is_stopped:
            remarks.notes.append("a limit of 0 refuses every request, so the key arrives expired")
        remarks.notes += self._unserved(key.models)
        if accounts.has_no_model(key, self._models.ids):
            remarks.notes.append("it can call no model, since its team may use none of its models")

    def _remark_on_shared(
        self, shared: dict[tuple[str, ...], Record], owner: Person | None, remarks: Remarks
    ) -> None:
        for identity, source in shared.items():
            bounds = [source.label(name) for name in _SHARED if name in source.cells]
            for label in bounds if self._sharers[identity] > 1 else ():
                remarks.lose(label, f"{label} bound several keys together, and here each has it to itself")
            if owner and (bounds or source.cells.keys() & {"models", "allowed_models"}):
                remarks.notes.append(
                    f"the {source.table}'s limits are put on the key, not on any that its owner makes here"
                )

    def _unserved(self, names: list[str] | None, whose: str = "") -> list[str]:
        ids = self._models.ids
        if not ids:
            return [f"{whose}models are taken as they are written, with no config to expand"] if names else []
        unserved = (name for name in names or () if name not in ids)
        return [f"{whose}models: there is no model or access group {name!r}" for name in unserved]

    def _team(self, row: Row, remarks: Remarks) -> Team:
        origin = self._origin(row)
        name = self._teams.get(origin) or self._name_for(origin)
        records = list(self._team_records[origin].values())
        limits = limits_of(records, row, self._models)
        limits.is_stopped |= any(each.is_set("blocked") for each in records)
        if self._tx.team_named(name) is None:
            if limits.models == []:
                raise _LeftOut("its team may use no model, or the export lacks its access groups")
            self._add_team(name, limits, remarks)
            self._teams[origin] = name
            if name != origin[1]:
                remarks.notes.append(f"its team is called {name!r} here")
        team = accounts.find_live_team(self._tx, name)
        if limits.is_stopped and not team.suspended_at:
            raise _LeftOut(f"its team is blocked, and the team {name!r} that is here is not")
        if name not in self._made and team.balance > 0 and any(not each.left for each in limits.windows):
            raise _LeftOut(f"its team's budget is spent, and the team {name!r} that is here has credit")
        has_terms = limits.windows or limits.tpm or limits.rpm or limits.models is not None
        if origin not in self._teams and (origin[0] or has_terms):
            text = f"a team {name!r} is here already; the key would take that one's credit and limits"
            remarks.lose("existing_team", text)
        return team

    def _name_for(self, origin: Origin) -> str:
        """Teams that would share a name are told apart, or they would share their credit."""
        name = _team_name(origin)
        is_taken = len(self._origins_by_name[name]) > 1 and origin != ("", name)
        if is_taken or name == accounts.OPERATORS or not name.strip("."):
            return _with_suffix(origin)
        return name

    def _add_team(self, name: str, limits: Limits, remarks: Remarks) -> None:
        tx, budget = self._tx, limits.budget(remarks)
        opening = budget.amount - budget.used if budget else self._credit
        if opening is None:
            raise BadRequest(f"team {name!r} has no team_max_budget, and credit is prepaid; give a credit")
        team = accounts.create_team(tx, name, opening)
        team.tpm, team.rpm, team.models = limits.tpm, limits.rpm, limits.models
        team.suspended_at = clock.now() if limits.is_stopped else None
        if budget and budget.period:
            team.allowance, team.period, team.renews_at = budget.amount, budget.period, budget.renews_at
        controls.save_team(tx, team)
        events.record(tx, "team.changed", {}, events.of_team(team), team_id=team.id)
        if team.suspended_at:
            events.record(tx, "team.suspended", team_id=team.id)
            remarks.notes.append(f"team {name!r} is blocked or has a limit of 0, so it arrives suspended")
        remarks.notes += self._unserved(team.models, f"team {name!r}: ")
        self._made.add(name)
        self.done.teams += 1

    def _owner(self, row: Row, team: Team, remarks: Remarks) -> Person | None:
        """They become a member of the key's team. A budget that they have here stays as it is."""
        tx = self._tx
        if not (email := _email(row)):
            if "user_email" in row["user"].cells:
                remarks.notes.append("user_email is not an address in ASCII, so the key has no owner")
            return None
        owner = people.invite(tx, {"email": email, "team": team.name})
        if not (budget := budget_of(windows_of(row["user"], row), remarks)):
            return owner
        if (here := budgets.of_person(tx, owner.id)) is None:
            people.set_budget(tx, owner, {"budget": dollars(budget.amount), "period": budget.period})
            if carried := budgets.of_person(tx, owner.id):
                carried.uncounted -= budget.used  # as for a key
                carried.renews_at = budget.renews_at
                tx.save_budget(carried)
        elif (
            (here.budget or 0) > budget.amount
            or here.left > budget.amount - budget.used
            or here.period not in (None, budget.period)
        ):
            remarks.lose("existing_user", "its owner has a looser budget here already, which stays")
        return owner


def _team_name(origin: Origin) -> str:
    """A team's name is part of a URL."""
    return _fitted(origin[1].replace("/", "-"))


def _with_suffix(origin: Origin) -> str:
    return f"{_fitted(_team_name(origin), 90)}-{accounts.digest(origin[0] or origin[1])[:6]}"


def _email(row: Row) -> str | None:
    return people.email_in(row["user"].text("user_email") or row["key"].text("user_id"))


def _without(cells: dict[str, T], names: Sequence[str]) -> dict[str, T]:
    return {name: value for name, value in cells.items() if name not in names}
