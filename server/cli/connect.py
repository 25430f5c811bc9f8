"""`tollway connect`: a coding agent's settings for this deployment."""

from typing import Any

import click
from pydantic import ValidationError

from ...console.agent_settings import AGENTS, KEY_VARIABLE, Offer, Target
from ...gateway.config import Config, ServerConfig, suggestion
from ...gateway.errors import SetupError
from .places import Places, takes_places

DEFAULT_URL = "http://127.0.0.1:8400"
TIMEOUT = 10


@click.command()
@click.argument("agent", type=click.Choice(list(AGENTS)))
@click.option("--url", help=f"Where the deployment is; by default its public_url, or {DEFAULT_URL}.")
@click.option("--model", metavar="ID", help="By default the first chat model.")
@click.option("--key", help=f"Write this key into the settings, which otherwise read ${KEY_VARIABLE}.")
@takes_places
def connect(places: Places, agent: str, url: str | None, model: str | None, key: str | None) -> None:
    """Print a coding agent's settings for this deployment, with the model's window."""
    config = places.config()
    url = origin(url or config.server.public_url or DEFAULT_URL)
    offers = _served(url, config)
    if offers is None:
        offers = _configured(config)
        if not offers:
            raise SetupError(f"nothing answers at {url} and no config names a model; run `tollway serve`")
        click.echo(f"Nothing answers at {url}, so the model's limits are the config's.", err=True)
    if not offers:
        raise SetupError(f"{url} serves no chat model")
    model = model or next(iter(offers))
    if model not in offers:
        raise SetupError(f"--model: there is no chat model {model!r}; {suggestion(model, list(offers))}")
    if not offers[model].window:
        click.echo(
            f"The window of {model!r} is unknown, so the agent will guess; set its context_window.",
            err=True,
        )

    write, instructions = AGENTS[agent]
    click.echo(write(Target(url, model, offers[model], key)))
    click.echo(instructions, err=True)
    if not key:
        click.echo(f"Put a key in ${KEY_VARIABLE}; `tollway keys create --team NAME` makes one.", err=True)


def origin(url: str) -> str:
    try:
        ServerConfig(public_url=url)
    except ValidationError:
        raise SetupError(f"--url: should be an address such as {DEFAULT_URL}") from None
    return url.rstrip("/").removesuffix("/v1")


def _configured(config: Config) -> dict[str, Offer]:
    offers: dict[str, Offer] = {}
    for model_id, model in config.models.items():
        if model.task == "chat":
            windows = (model.context_window, config.upstreams[model.routes[0].upstream].context_window)
            offer = Offer(min(filter(None, windows), default=None), model.max_output_tokens, model.supports)
            offers |= dict.fromkeys([model_id, *model.aliases], offer)
    return offers


def _served(url: str, config: Config) -> dict[str, Offer] | None:
    """By every name that the running deployment answers to; None if it is not running."""
    import httpx

    def read(path: str) -> Any:
        return httpx.get(url + path, timeout=TIMEOUT).raise_for_status().json()

    try:
        catalog = read("/api/catalog")
        others = {entry["id"] for entry in catalog["data"] + catalog["windowless"] if entry["task"] != "chat"}
        offers = {
            entry["id"]: Offer(int(entry["contextTokens"]), entry.get("maxOutputTokens"), entry["supports"])
            for entry in catalog["data"]
        }
        # The catalog leaves out aliases, and models whose window is unknown.
        names = read("/openapi.json")["components"]["schemas"]["ModelId"].get("enum", [])
    except httpx.TransportError:
        return None
    except httpx.HTTPStatusError as error:
        raise SetupError(f"{error.request.url} answered {error.response.status_code}; check --url") from None
    except (httpx.InvalidURL, ValueError, LookupError, TypeError):
        raise SetupError(f"{url} does not answer as Tollway does; check --url") from None
    ids = {alias: model_id for model_id, model in config.models.items() for alias in model.aliases}
    chat_names = [name for name in names if ids.get(name, name) not in others]
    return {name: offers.get(name) or offers.get(ids.get(name), Offer()) for name in chat_names}
