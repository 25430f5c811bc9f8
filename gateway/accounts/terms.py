"""What an operator may set on a team or a key, read from JSON, a form or the command line alike."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Literal, TypedDict, cast, get_args

from .. import clock
from ..billing.money import picodollars
from ..config import suggestion
from ..errors import BadRequest
from ..store.rows import Period, StorePolicy

MAX_NAME_LENGTH = 100
MAX_LIMIT = 10**12
MAX_MODELS = 1000
MAX_MODEL_LENGTH = 200
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}

Given = Mapping[str, Any]  # by the admin API's names
ModelIds = Mapping[str, str]  # by id or alias; empty if the deployment's models are not known


class _Terms(TypedDict, total=False):
    """None lifts a term, and one that is left out stays as it is."""

    tpm: int | None
    rpm: int | None
    models: list[str] | None
    period: Period | None


class TeamTerms(_Terms, total=False):
    allowance: int | None
    store_responses: StorePolicy | None
    retention_days: int | None
    provider_tools: Literal["on", "off"]


class KeyTerms(_Terms, total=False):
    name: str | None
    budget: int | None
    expires_at: float | None
    user_budget: int | None
    user_period: Period | None


def of_team(given: Given, model_ids: ModelIds) -> TeamTerms:
    readers: dict[str, Callable[[Any, str], object]] = {
        "allowance": amount,
        "store_responses": lambda policy, _: policy,
        "retention_days": _limit,
        "provider_tools": _switch,
    }
    if given.get("provider_tools", "") is None:  # as a form without the field gives it
        given = {name: value for name, value in given.items() if name != "provider_tools"}
    return cast(TeamTerms, _read(given, model_ids, readers))


def of_key(given: Given, model_ids: ModelIds) -> KeyTerms:
    if "expires" in given and "expires_at" in given:
        raise BadRequest("give expires or expires_at, not both", param="expires")
    readers = {"name": label, "budget": amount, "expires": expiry, "expires_at": expiry}
    terms = _read(given, model_ids, readers | {"user_budget": amount, "user_period": _period})
    if "expires" in terms:
        terms["expires_at"] = terms.pop("expires")
    return cast(KeyTerms, terms)


def _switch(value: object, param: str) -> object:
    if value not in ("on", "off"):
        raise BadRequest(f"{param} must be on or off", param=param)
    return value


def _read(
    given: Given, model_ids: ModelIds, own: Mapping[str, Callable[[Any, str], object]]
) -> dict[str, object]:
    readers: dict[str, Callable[[Any, str], object]] = {
        "tpm": _limit,
        "rpm": _limit,
        "period": _period,
        "models": lambda names, _: _models(names, model_ids),
        **own,
    }
    return {
        name: None if given[name] is None else read(given[name], name)
        for name, read in readers.items()
        if name in given
    }


def check_name(
    name: str, what: str = "a name", most: int = MAX_NAME_LENGTH, param: str | None = None
) -> None:
    if not (0 < len(name) <= most and name.isprintable() and name == name.strip()):
        raise BadRequest(
            f"{what} is 1 to {most} printable characters, with no space at either end", param=param
        )


def label(text: str, param: str) -> str:
    check_name(text, param=param)
    return text


def amount(text: str, param: str = "amount") -> int:
    try:
        return picodollars(text)
    except ValueError:
        message = (
            f"{param}: {text[:40]!r} is not an amount of dollars such as 12.50, with at most 12 decimals"
        )
        raise BadRequest(message, param=param) from None


def signed_amount(text: str) -> int:
    return -amount(text[1:]) if text.startswith("-") else amount(text.removeprefix("+"))


def _seconds_in(text: str) -> int | None:
    span = re.fullmatch(r"([0-9]{1,6})([smhd])", text)
    return int(span[1]) * _SECONDS[span[2]] if span else None


def grace(text: str) -> int:
    if (seconds := 0 if text == "0" else _seconds_in(text)) is None:
        raise BadRequest(f"grace: {text[:40]!r} is not a span such as 24h or 7d, or 0", param="grace")
    return seconds


def expiry(text: str, param: str = "expires") -> float:
    now, moment = clock.now(), None
    if (seconds := _seconds_in(text)) is not None:
        moment = now + seconds
    with suppress(ValueError):
        day = datetime.fromisoformat(text)
        if 1970 < day.year < 9999:  # at either end, a time zone could push it out of the calendar
            moment = day.replace(tzinfo=day.tzinfo or UTC).timestamp()
    if moment is None:
        message = f"{text[:40]!r} is neither a span such as 30d or 12h, nor a date such as 2027-01-31"
        raise BadRequest(message, param=param)
    if moment <= now:
        raise BadRequest(
            f"the expiry {text!r} has already passed; a date means its start, in UTC", param=param
        )
    return moment


def _limit(value: str | float, param: str) -> int:
    """JSON may write 5 as 5.0, and a form gives text."""
    is_whole = not isinstance(value, str) or re.fullmatch("[0-9]{1,13}", value)
    if not (is_whole and 1 <= int(value) <= MAX_LIMIT):
        message = f"{param}: {str(value)[:40]!r} is not a whole number from 1 to {MAX_LIMIT}"
        raise BadRequest(message, param=param)
    return int(value)


def _period(text: str, param: str) -> str:
    if text not in get_args(Period):
        raise BadRequest(f"{param}: must be day, week or month", param=param)
    return text


def _models(given: str | list[str], model_ids: ModelIds) -> list[str]:
    """As ids, so that an alias which moves to another model takes no permission with it."""
    names = [name.strip() for name in (given.split(",") if isinstance(given, str) else given)]
    names = [name for name in names if name]
    if not 0 < len(names) <= MAX_MODELS:
        raise BadRequest(f"models: name 1 to {MAX_MODELS} models", param="models")
    for name in names:
        check_name(name, "a model's id", MAX_MODEL_LENGTH)
        if model_ids and name not in model_ids:
            message = f"models: there is no model {name!r}; {suggestion(name, list(model_ids))}"
            raise BadRequest(message, code="model_not_found", param="models")
    return list(dict.fromkeys(model_ids.get(name, name) for name in names))
