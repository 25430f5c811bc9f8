"""What LiteLLM's rows restrict, as the terms of a key or a team, and what is lost on the way."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache

from ...billing.money import dollars
from ...config import ModelConfig
from .. import losses, terms
from ..losses import Loss
from .export import Record, Row
from .windows import Carried, Window, carry, windows_of

_ALL_MODELS = {"*", "all-proxy-models", "all-team-models"}
_CARRIED = re.compile(
    r"max_budget|budget_(duration|limits|reset_at|id)|[tr]pm_limit|blocked|allowed_(models|routes)"
    r"|team_member_budget_id"
)
# These only look like restrictions: they grant more, or are bookkeeping.
_HARMLESS = re.compile(
    r"(rollover|temp_budget|soft_budget|password|allow|throttle|lens)(_.*)?|.*_limit_type|.*_alert_.*"
    r"|budget_(reset_count|fallbacks)|allowed_(cache_controls|passthrough_routes)|(team_)?(member_)?permissions"
    r"|author(_.*)?|(disable|opted_out)_global_guardrails"
)
# The other columns that are read, or restrict nothing. LiteLLM gains columns, so any further one is a loss.
_KNOWN = re.compile(
    r"((key|token|user|sso_user|team|project|org|organization|model)_)?(id|name|alias|email|role|type)"
    r"|\w+_(at|by)|(\w+_)?spend|token|expires|models|metadata|description|last_active|rotation_\w+"
    r"|access_group(s|_ids)|admins|members\w*|teams|(note|comment|remark)s?"
)
# Metadata is free, so there only these count, and names that speak of a protection.
_KEEPS_FROM_LOGGERS = (
    "logging",
    "callback_settings",
    "litellm_disabled_callbacks",
    "turn_off_message_logging",
    "no-log",
)
_IN_METADATA = (*_KEEPS_FROM_LOGGERS, "disable_fallbacks", "model_config", "team_member_key_duration")
_NOTED = (
    "aliases",
    "soft_budget",
    "config",
    "router_settings",
    "permissions",
    "budget_fallbacks",
    "model_id",
)
_UNSET: tuple[object, ...] = (None, False, "", "f", "false", "False", "FALSE", [], {})
_CALLS_NO_MODEL = {"info_routes", "management_routes"}


@dataclass(slots=True)
class Remarks:
    """What there is to say of one line."""

    losses: list[Loss] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def lose(self, setting: str, text: str) -> None:
        self.losses.append(Loss(losses.name_of(setting), text))


class Models:
    """The models that LiteLLM's names stand for. With no config, each name stands for itself."""

    def __init__(self, models: Mapping[str, ModelConfig]) -> None:
        self.ids = {name: each for each, model in models.items() for name in (each, *model.aliases)}
        self._models = models
        self._named = cache(self._find)

    def _find(self, name: str) -> list[str]:
        """One that is not served stays, so that no list becomes empty, which would mean all."""
        start, star, end = name.partition("*")
        if star and "*" not in end:
            found = [self.ids[each] for each in self.ids if each.startswith(start) and each.endswith(end)]
        else:
            found = [self.ids[name]] if name in self.ids else []
        return found + [each for each, model in self._models.items() if name in model.access_groups] or [name]

    def allowed_by(self, source: Record, row: Row) -> list[str] | None:
        """None for all. Access groups add to a list, and stand in for an empty one."""
        names = source.names("models") + source.names("allowed_models")
        groups, members = source.names("access_group_ids"), Record("key", row["key"].mapping("access_groups"))
        if not (names or groups) or _ALL_MODELS.intersection(names):
            return None
        names += [name for group in groups for name in members.names(group)]
        if _ALL_MODELS.intersection(names):
            return None
        return list(dict.fromkeys(each for name in names for each in self._named(name)))


@dataclass(slots=True)
class Limits:
    """The tightest of what several rows allow."""

    tpm: int | None
    rpm: int | None
    models: list[str] | None
    windows: list[Window]
    is_stopped: bool  # a limit of zero, with which LiteLLM refuses every request

    def budget(self, remarks: Remarks) -> Carried | None:
        return budget_of(self.windows, remarks)


def limits_of(sources: list[Record], row: Row, models: Models) -> Limits:
    def least(*columns: str) -> int | None:
        found = (each.whole(column) for each in sources for column in columns)
        return min((each for each in found if each is not None), default=None)

    allowed: list[str] | None = None
    for source in sources:
        if (own := models.allowed_by(source, row)) is not None:
            allowed = own if allowed is None else [name for name in allowed if name in own]
    if allowed:
        allowed = terms.of_team({"models": allowed}, {})["models"]
    windows = [window for source in sources for window in windows_of(source, row)]
    tpm, rpm = least("tpm_limit"), least("rpm_limit")
    lowest = least("tpm_limit", "rpm_limit", "tpd_limit", "max_parallel_requests")
    is_stopped = lowest is not None and lowest <= 0
    tpm, rpm = (None if each is None else max(1, each) for each in (tpm, rpm))
    return Limits(tpm, rpm, allowed, list(dict.fromkeys(windows)), is_stopped)


def budget_of(windows: list[Window], remarks: Remarks) -> Carried | None:
    if not (budget := carry(windows)):
        return None
    for window in budget.lost:
        remarks.lose(window.label, f"{window.label} is lost, since one budget cannot both renew and end")
    if not budget.is_exact:
        before = " and ".join(
            f"{each.label} ${dollars(each.amount)} for {each.duration[:20] or 'ever'}" for each in windows[:5]
        )
        amount = dollars(budget.amount // 10**8 * 10**8)
        after = f"each {budget.period}" if budget.period else "that never renews"
        remarks.notes.append(f"{before} becomes ${amount} {after}, which is tighter")
    return budget


def calls_no_model(key: Record) -> bool:
    routes = set(key.names("allowed_routes"))
    return key.text("key_type") in ("read_only", "management") or (bool(routes) and routes <= _CALLS_NO_MODEL)


def remark_on(row: Row, models: Models, remarks: Remarks) -> None:
    """Names whatever the rows hold that has no place here."""
    key = row["key"]
    for source in row.values():
        for column in _uncarried(source):
            advice = "; leave its team out of [export] content" if column in _KEEPS_FROM_LOGGERS else ""
            remarks.lose(column, f"{source.label(column[:60])} cannot be carried over{advice}")
        if (routes := source.names("allowed_routes")) and "llm_api_routes" not in routes:
            remarks.lose("allowed_routes", "allowed_routes cannot be carried over: a key may use every route")
        noted = (name for name in _NOTED if source.cells.get(name) not in _UNSET)
        remarks.notes += [f"{source.label(name)} is not carried over" for name in noted]
    if isinstance(aliases := key.cells.get("aliases"), dict) and aliases.keys() & models.ids:
        remarks.lose("aliases", "aliases kept the key from a model, by sending that name to another")
    references = {name: key.cells.get(f"{name}_id") for name in ("budget", "team", "organization", "project")}
    references["organization"] = references["organization"] or row["team"].cells.get("organization_id")
    references["member_default"] = row["team"].mapping("metadata").get("team_member_budget_id")
    references["user"] = not row["team"].is_exported and key.cells.get("user_id")
    for table, reference in references.items():
        if reference and not row[table].is_exported:
            remarks.lose(table, f"the export lacks the limits of its {table}; use the manual's query")
    if (role := row["user"].text("user_role")).startswith("proxy_admin"):
        remarks.notes.append(f"the role {role[:40]} is not carried over; give it with `tollway users edit`")


def _uncarried(source: Record) -> Iterator[str]:
    for cells in (source.cells, source.mapping("metadata")):
        for column, value in cells.items():
            is_carried = _CARRIED.fullmatch(column) and (cells is source.cells or column.endswith("_id"))
            if value in _UNSET or is_carried or _HARMLESS.fullmatch(column):
                continue
            is_unknown = cells is source.cells and not (column in _NOTED or _KNOWN.fullmatch(column))
            if is_unknown or column in _IN_METADATA or losses.protects(column):
                yield column
