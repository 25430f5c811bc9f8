"""`tollway store`: migrating, backing up, and moving to another database."""

import asyncio
import os
import secrets
import shutil
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import click

from ... import __version__
from ...gateway import clock
from ...gateway.errors import SetupError, StoreUnavailable
from ...gateway.store import migrations, objects
from ...gateway.store.blobs import Blobs, FolderBlobs
from ...gateway.store.copying import BlobUse, blobs_in_use, copy_store, require_empty
from ...gateway.store.database import Store
from .places import Places, takes_places

RENEW_EVERY = 3


@click.group()
def store() -> None:
    """Migrate the store, back it up, or move it."""


@store.command()
@takes_places
def migrate(places: Places) -> None:
    """Bring the store's schema up to this release. On PostgreSQL, only this and `serve` do so."""
    with closing(Store(places.database, may_upgrade=True)) as opened:
        name, found = opened.backend.name, opened.migrations_found
    for migration in migrations.MIGRATIONS:
        if migration.name not in found:
            click.echo(f"Applied {migration.name}")
    schema = "a later release's schema, which is usable by" if migrations.unknown(found) else "the schema of"
    click.echo(f"{name} has {schema} Tollway {__version__}.")


@store.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@takes_places
def backup(places: Places, folder: Path) -> None:
    """Copy the store and its files, as of one moment, into a new data folder. The server may keep running."""
    if folder.exists() and any(folder.iterdir()):
        raise SetupError(f"{folder} is not empty; give a new folder")
    # Under another name until the files are there, so that a killed backup does not pass for a whole one.
    unfinished = folder / "unfinished.db"
    try:
        with closing(_open_source(places)) as source, _keeping_blobs(source):
            # The database goes first, since SQLite's log grows for as long as a snapshot is open.
            with source.transaction(write=False) as snapshot, closing(Store(unfinished)) as copy:
                used = blobs_in_use(snapshot)
                with copy.transaction(alone=True) as target:
                    copy_store(snapshot, target)
            missing = asyncio.run(_copy_blobs(used, places.blobs(), FolderBlobs(folder / "blobs")))
        unfinished.rename(folder / "tollway.db")
    except BaseException:
        shutil.rmtree(folder / "blobs", ignore_errors=True)
        raise
    finally:
        for part in folder.glob(f"{unfinished.name}*"):
            part.unlink()
    files = len(used) - len(missing)
    click.echo(f"Backed up the store and {files} files. To use it: tollway serve --data {folder}")
    _report(missing)


@store.command()
@click.argument("url")
@click.option(
    "--to-data",
    metavar="FOLDER",
    type=click.Path(file_okay=False, path_type=Path),
    help="The data folder of the server that will use the copy. Without storage.url, the files go there.",
)
@takes_places
def move(places: Places, url: str, to_data: Path | None) -> None:
    """Copy the store into the empty database at URL, and its files to the config's storage.url or --to-data.

    Stop the server first, or what it records afterwards stays behind. The source is left as it is.
    """
    own = FolderBlobs(places.data / "blobs")
    has_storage = places.config().storage.url is not None
    if has_storage and to_data:
        raise SetupError("--to-data: the config has a storage.url, where the server will look; leave one out")
    blobs = FolderBlobs(to_data.expanduser() / "blobs") if to_data else places.blobs()
    with closing(_open_source(places)) as source, source.transaction(write=False) as snapshot:
        if places.database_url and not snapshot.teams():
            raise SetupError(
                f"{source.backend.name} holds nothing to copy; to copy the store in {places.data}, "
                "leave out --database-url and TOLLWAY_DATABASE_URL"
            )
        used = blobs_in_use(snapshot)
        if used and not (has_storage or to_data):
            raise SetupError(
                f"the store has {len(used)} files, which must go where the server will look for them; "
                "set storage.url in the config, or give the server's data folder as --to-data FOLDER"
            )
        with closing(Store(url)) as copy:
            with copy.transaction(write=False) as target:
                require_empty(target)
            # The files go first, so that the database is committed only once they are there.
            absent = used if blobs == own else asyncio.run(_copy_blobs(used, own, blobs))
            missing = asyncio.run(_copy_blobs(absent, blobs, None))  # they may be there already
            with copy.transaction(alone=True) as target:
                copy_store(snapshot, target)
    files = len(used) - len(missing)
    click.echo(f"Copied the store and {files} files. Now set TOLLWAY_DATABASE_URL to the new database.")
    _report(missing)


def _open_source(places: Places) -> Store:
    if isinstance(places.database, Path) and not places.database.exists():
        raise SetupError(f"there is no store at {places.database}")
    source = Store(places.database)
    if migrations.unknown(source.migrations_found):
        source.close()
        raise SetupError(
            f"{source.backend.name} was migrated by a newer Tollway, whose data this one would leave out; "
            "make the copy with that release"
        )
    return source


@contextmanager
def _keeping_blobs(source: Store) -> Iterator[None]:
    """No worker deletes a blob meanwhile. The claim is a heartbeat, so it lapses if this process dies."""
    name, ended = objects.BACKUP_PREFIX + secrets.token_hex(8), threading.Event()

    def beat() -> None:
        # A store that takes no writes deletes nothing either, and needs its backup most.
        with suppress(SetupError), source.transaction() as tx:
            tx.mark_alive(name, clock.now())

    def keep_beating() -> None:
        while not ended.wait(RENEW_EVERY):
            beat()

    beat()
    thread = threading.Thread(target=keep_beating, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        with suppress(SetupError), source.transaction() as tx:
            objects.end_backup(tx, name)


async def _copy_blobs(used: list[BlobUse], source: Blobs, target: Blobs | None) -> list[BlobUse]:
    """Gives those that the source lacks, or has only in part. Without a target it only looks."""
    missing = []
    for use in used:
        try:
            with await source.open(use.blob) as content:
                if use.size is not None and content.seek(0, os.SEEK_END) != use.size:
                    missing.append(use)
                elif target:
                    await target.put(use.blob, content)
        except FileNotFoundError:
            missing.append(use)
        except OSError as error:
            raise SetupError(f"cannot copy stored file {use.blob}: {error.strerror}") from None
        except StoreUnavailable as refusal:
            raise SetupError(f"cannot copy stored file {use.blob}: {refusal.message}") from None
    return missing


def _report(missing: list[BlobUse]) -> None:
    for use in missing:
        click.echo(f"Missing: {use.kind} {use.id} of team {use.team} (blob {use.blob})", err=True)
    if missing:
        raise SetupError(
            f"the bytes of {len(missing)} files are missing or cut short, and all the rest is copied; "
            "if they should be there, check --data and storage.url"
        )
