"""The log's filters, as the command line, the admin API and the console take them."""

from collections.abc import Mapping
from typing import get_args

from ..accounts import accounts
from ..billing import dates
from ..config import ModelConfig
from ..errors import BadRequest, NotFound
from ..store import log, management
from ..store.log import LogFilter
from ..store.rows import Outcome, Team
from ..store.transaction import Transaction

NAMES = ("from", "to", "outcome", "model", "key", "user", "tag")
OUTCOMES = {"errors": ("refused", "failed", "lost")} | {name: (name,) for name in get_args(Outcome)}


def given(parameters: Mapping[str, object]) -> dict[str, str]:
    """A form sends its empty fields too."""
    return {name: text for name in NAMES if (text := str(parameters.get(name) or "").strip())}


def read_filter(
    tx: Transaction,
    team: Team | None,
    parameters: Mapping[str, object],
    models: Mapping[str, ModelConfig],
    only_of: int | None = None,
) -> LogFilter:
    """`only_of` is the person to whose keys the viewer is confined."""
    text = given(parameters)
    for name, value in text.items():
        if not value.isprintable():
            raise BadRequest(f"`{name}` holds a control character", param=name)
    return LogFilter(
        team_id=team.id if team else None,
        days=dates.between(text.get("from"), text.get("to")) if "from" in text or "to" in text else None,
        outcomes=OUTCOMES[text["outcome"]] if "outcome" in text else (),
        key_id=key_id_of(tx, team, text["key"], only_of) if "key" in text else None,
        model=_model_id_of(tx, models, text["model"]) if "model" in text else None,
        user=text.get("user"),
        tag=text.get("tag"),
        owner_id=only_of,
    )


def key_id_of(tx: Transaction, team: Team | None, reference: str, only_of: int | None = None) -> int:
    """`reference` is the key, its id, the characters that it is listed by, or its name."""
    try:
        key = accounts.find_key(tx, reference.removesuffix("…"))
    except NotFound:
        pass
    except BadRequest as several:
        raise BadRequest(several.message, param="key") from None
    else:
        if (team is None or key.team.id == team.id) and only_of in (None, key.owner_id):
            return key.id
    named = management.keys_named(tx, reference, team, only_of, 5) if reference.isprintable() else None
    if not (named and named.rows):
        whose = "you have" if only_of else f"team {team.name!r} has" if team else "there is"
        message = f"{whose} no such key; give its name, its id, or the characters that it is listed by"
        raise NotFound(message, param="key")
    if len(named.rows) > 1:
        ids = ", ".join(f"{key.id} ({key.hint}…)" for key in named.rows)
        more = " and more" if named.has_more else ""
        raise BadRequest(f"several keys have that name; give the id of one: {ids}{more}", param="key")
    return named.rows[0].id


def _model_id_of(tx: Transaction, models: Mapping[str, ModelConfig], name: str) -> str:
    """An id in the log comes first, since the config may have dropped it or made it an alias."""
    if name in models or name == log.NONE or log.has_model(tx, name):
        return name
    found = [
        model_id
        for model_id, model in models.items()
        if name.casefold() in map(str.casefold, (model_id, model.name or model_id, *model.aliases))
    ]
    if len(found) > 1:
        raise BadRequest("several models have that name; give the id of one", param="model")
    return found[0] if found else name
