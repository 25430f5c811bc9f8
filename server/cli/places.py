"""Where the config and the data are: the options that every command takes."""

import getpass
import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any

import click
from platformdirs import user_data_path

from ...gateway.config import Config, load_config
from ...gateway.store.blobs import Blobs, blobs_for
from ...gateway.store.database import Store
from ...gateway.store.rows import Author
from ...gateway.store.transaction import Transaction

_LOCAL_CONFIG = Path("tollway.toml")
_OPTIONS = {
    "--config": ("TOLLWAY_CONFIG", "FILE", "The config file; by default ./tollway.toml, if there is one."),
    "--data": ("TOLLWAY_DATA", "FOLDER", "The data folder; by default the user's own."),
    "--database-url": (
        "TOLLWAY_DATABASE_URL",
        "URL",
        "postgresql://... or sqlite:///PATH; by default SQLite in the data folder.",
    ),
}


@dataclass(frozen=True, slots=True)
class Places:
    """The config file, data folder and database that a command works on."""

    config_file: Path | None
    data: Path
    database_url: str | None

    def config(self) -> Config:
        return load_config(self.config_file) if self.config_file else Config()

    @property
    def database(self) -> Path | str:
        return self.database_url or self.data / "tollway.db"

    def blobs(self) -> Blobs:
        return blobs_for(self.config().storage, self.data)

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[Transaction]:
        with closing(Store(self.database)) as store, store.transaction(write=write) as tx:
            tx.author = _author()
            yield tx


def _author() -> Author:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # a container may run under an id that has no name
        user = f"user {os.getuid()}"
    return Author(f"{user} (command line)")


def takes_places(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options, and passes them on as one first argument."""

    @wraps(command)
    def run(config: str | None, data: str | None, database_url: str | None, **arguments: Any) -> None:
        folder = Path(data).expanduser() if data else user_data_path("tollway")
        config_file = Path(config).expanduser() if config else _LOCAL_CONFIG
        command(
            Places(config_file if config or config_file.exists() else None, folder, database_url), **arguments
        )

    decorated: Callable[..., None] = run
    for flag, (variable, metavar, explanation) in reversed(_OPTIONS.items()):
        decorated = click.option(flag, envvar=variable, show_envvar=True, metavar=metavar, help=explanation)(
            decorated
        )
    return decorated
