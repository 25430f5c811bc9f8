"""`tollway connect`: a coding agent's settings for this deployment."""

import os
from contextlib import suppress
from typing import Any
from urllib.parse import quote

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
@click.option(
    "--key", help=f"Ask with this key, and write it into the settings. By default both use ${KEY_VARIABLE}."
)
@takes_places
def connect(places: Places, agent: str, url: str | None, model: str | None, key: str | None) -> None:
    """Print a coding agent's settings for this deployment, with the model's window."""
    config = places.config()
    url = origin(url or config.server.public_url or DEFAULT_URL)
    asking_key = (key or os.environ.get(KEY_VARIABLE, "")).strip()
    offers = _served(url, config, asking_key, model)
    if offers is None:
        offers = _configured(config)
        if not offers:
            raise SetupError(f"nothing answers at {url} and no config names a model; run `tollway serve`")
        click.echo(f"Nothing answers at {url}, so the model's limits are the config's.", err=True)
    if not offers:
        hidden = f"publishes no chat model; to see the others, give --key or set ${KEY_VARIABLE}"
        raise SetupError(f"{url} {'has no chat model for this key' if asking_key else hidden}")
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


def _served(url: str, config: Config, key: str, wanted: str | None) -> dict[str, Offer] | None:
    """By every name that the running deployment answers to for the key; None if it is not running."""
    import httpx

    def read(path: str, **headers: str) -> Any:
        return httpx.get(url + path, headers=headers, timeout=TIMEOUT).raise_for_status().json()

    try:
        catalog = read("/api/catalog")  # first, so that the key goes to nothing but a Tollway
        others = {entry["id"] for entry in catalog["data"] + catalog["windowless"] if entry["task"] != "chat"}
        offers = {
            entry["id"]: Offer(int(entry["contextTokens"]), entry.get("maxOutputTokens"), entry["supports"])
            for entry in catalog["data"]
        }
        # The catalog leaves out aliases, and models whose window is unknown.
        names = read("/openapi.json")["components"]["schemas"]["ModelId"].get("enum", [])
        if key:
            if not (key.isascii() and key.isprintable()):
                raise SetupError("the key holds a character that no key has; copy it again")
            listed = read("/v1/model/info", authorization=f"Bearer {key}")["data"]
            infos = {entry["model_name"]: entry["model_info"] for entry in listed}
            offers = {name: _offer(info) for name, info in infos.items() if info["mode"] == "chat"}
            if wanted and wanted not in infos:  # an alias, or a model that is down just now
                with suppress(httpx.HTTPStatusError):
                    found = read(f"/v1/models/{quote(wanted, safe='')}", authorization=f"Bearer {key}")
                    if infos.get(found["id"], {"mode": "chat"})["mode"] == "chat":
                        offers[wanted] = offers.get(found["id"]) or Offer(found.get("context_length"))
            return offers
    except httpx.TransportError:
        return None
    except httpx.HTTPStatusError as error:
        if (status := error.response.status_code) in (401, 403) and "authorization" in error.request.headers:
            raise SetupError(f"{url} refuses the key ({status}); check --key or ${KEY_VARIABLE}") from None
        raise SetupError(f"{error.request.url} answered {status}; check --url") from None
    except (httpx.InvalidURL, ValueError, LookupError, TypeError):
        raise SetupError(f"{url} does not answer as Tollway does; check --url") from None
    ids = {alias: model_id for model_id, model in config.models.items() for alias in model.aliases}
    chat_names = [name for name in names if ids.get(name, name) not in others]
    return {name: offers.get(name) or offers.get(ids.get(name), Offer()) for name in chat_names}


def _offer(info: dict[str, Any]) -> Offer:
    supports = ["vision"] if info.get("supports_vision") else []
    return Offer(info.get("max_input_tokens"), info.get("max_output_tokens"), supports)
