"""The options that set a team's or a key's terms."""

from collections.abc import Callable, Mapping
from typing import Any, get_args

import click

from ...gateway.accounts import terms
from ...gateway.errors import BadRequest
from ...gateway.store.rows import Period
from .places import Places

Command = Callable[..., None]
LIFTED = "none"


def checked_by(read: Callable[[str], object], name: str, *, liftable: bool = True) -> Callable[[str], str]:
    """An option's type. A bad value is then a usage error, and a good one stays text."""

    def check(text: str) -> str:
        try:
            if not (liftable and text == LIFTED):
                read(text)
        except BadRequest as refusal:
            raise ValueError(refusal.message.removeprefix(f"{refusal.param}: ")) from None
        return text

    check.__name__ = name
    return check


usd = checked_by(terms.amount, "usd")
when = checked_by(terms.expiry, "when")


def limit_options(*, is_new: bool) -> Callable[[Command], Command]:
    """Those that teams and keys share."""
    size = click.IntRange(int(is_new), terms.MAX_LIMIT)
    lifting = "by default unlimited" if is_new else "0 lifts the limit"
    options = [
        click.option(
            "--period", type=click.Choice([*get_args(Period), LIFTED]), help="How often that renews."
        ),
        click.option("--models", metavar="A,B", help="The only models that it may use; `all` lifts this."),
        click.option("--tpm", type=size, help=f"Tokens per minute; {lifting}."),
        click.option("--rpm", type=size, help=f"Requests per minute; {lifting}."),
    ]

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """As the admin API takes them: what was left out is absent, and what is lifted is None."""
    lifting = {"tpm": 0, "rpm": 0, "models": "all", "name": ""}
    return {
        name: None if value == lifting.get(name, LIFTED) else value
        for name, value in options.items()
        if value is not None
    }


def model_ids(places: Places, options: Mapping[str, Any]) -> terms.ModelIds:
    """The config is read only if models are named."""
    models = places.config().models if options.get("models") else {}
    return {name: model_id for model_id, model in models.items() for name in (model_id, *model.aliases)}
