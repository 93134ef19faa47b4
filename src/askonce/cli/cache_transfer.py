"""`askonce cache export|import`: moving entries between a store and a file."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from askonce.cli import output
from askonce.cli.inputs import params_option, ttl_option
from askonce.cli.options import Settings, all_namespaces_option, json_option, open_cache, settings_options
from askonce.cli.output import counted
from askonce.cli.reading import note_unread
from askonce.core.errors import InvalidInputError, ModelUnavailableError

if TYPE_CHECKING:
    from askonce.engine.engine import Engine
    from askonce.rules.request import WriteOptions


@click.command()
@click.argument("file", default="-", type=click.Path(dir_okay=False, readable=False, allow_dash=True))
@settings_options
@all_namespaces_option
def export(settings: Settings, namespace: str | None, file: str) -> None:
    """Write the entries as JSON Lines, to FILE or stdout."""
    from askonce.engine import transfer

    with _spooled() if file == "-" else _replacing(Path(file)) as target, open_cache(settings) as cache:
        engine = cache.internal.engine
        written = transfer.export(engine, cache.internal.owners(namespace), target)
        files = Path(engine.store.location).glob("*.json") if engine.store.is_local and not written.entries else ()
        if any(b'"askonce-recording"' in each.read_bytes() for each in files):
            raise InvalidInputError("this store holds only a recording's files; copy them with `askonce cache convert`")
    output.note(f"Exported {counted(written.entries)}.")
    if written.has_secret:
        output.note("The export holds the store's secret, which its gateway entries need. Keep it private.")


@contextmanager
def _spooled() -> Iterator[IO[bytes]]:
    """A slow reader of the pipe must not hold the store's snapshot open."""
    from tempfile import TemporaryFile

    with TemporaryFile() as spool:
        yield spool
        spool.seek(0)
        shutil.copyfileobj(spool, sys.stdout.buffer)
        sys.stdout.buffer.flush()


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    from tempfile import NamedTemporaryFile

    if path.exists() and not path.is_file():
        raise InvalidInputError(f"{path} is not a regular file; leave FILE out to write to stdout")
    target = path.resolve()
    if not target.parent.is_dir():
        raise InvalidInputError(f"{path} cannot be written: {path.parent} is not a folder")
    with NamedTemporaryFile(dir=target.parent, prefix=".askonce-", delete=False) as draft:  # owner-only
        try:
            yield draft
            draft.flush()
            os.fsync(draft.fileno())
            draft.close()
            Path(draft.name).replace(target)
        finally:
            Path(draft.name).unlink(missing_ok=True)


@click.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--model", help="For a sheet: the model of the rows that name none.")
@params_option
@ttl_option(help="For a sheet: how long the answers stay fresh.")
@click.option("--tag", "tags", multiple=True, help="For a sheet: a tag for every answer. Repeatable.")
@click.option("--vouched", is_flag=True, help="For a sheet: its answers are right, and go to every caller.")
@click.option("--overwrite", is_flag=True, help="For an export: undo later corrections and invalidations.")
@click.option("--no-embed", is_flag=True, help="Leave the vectors to be made when they are first needed.")
@settings_options
@json_option
def import_(
    settings: Settings,
    file: Path,
    model: str | None,
    params: dict[str, Any],
    ttl: float | None,
    tags: tuple[str, ...],
    vouched: bool,
    overwrite: bool,
    no_embed: bool,
    as_json: bool,
) -> None:
    """Read an export, or a CSV, TSV or xlsx sheet of questions and answers.

    A bad row is named, and then nothing is imported.
    """
    from askonce.engine import transfer, transfer_format
    from askonce.files.records import Unread

    if not file.is_file():
        raise InvalidInputError(f"{file} is not a regular file; it is read twice, so save it first")
    is_export = transfer_format.is_export(file)
    if is_export and (model is not None or params or ttl is not None or tags or vouched or "namespace" in settings):
        raise click.UsageError(
            "an export is imported as it is: it takes no --model, --params, --ttl, --tag, --vouched or --namespace"
        )
    if vouched and params:
        raise click.UsageError("--vouched takes no --params: its answers hold whatever a request's params are")
    options: WriteOptions = {"tags": tags} if ttl is None else {"tags": tags, "ttl": ttl}
    with open_cache(settings) as cache:
        engine, unread = cache.internal.engine, Unread()
        done = (
            transfer.restore(engine, file, overwrite)
            if is_export
            else transfer.warm(engine, file, model, params, options, unread, vouched)
        )
        note_unread(unread, "A question that depends on one must hold its text.")
        counts = {name: n for name, n in asdict(done).items() if name not in ("to_embed", "secret_adopted")}
        listed = ", ".join(f"{n:,} {name}" for name, n in counts.items())
        output.report(as_json, counts | {"secretAdopted": done.secret_adopted}, f"Entries: {listed}.")
        if done.skipped:
            output.note("What was skipped has been corrected or invalidated since the export; --overwrite restores it.")
        if done.evicted:
            output.note(f"To stay within its limits, the store evicted {counted(done.evicted)}.")
        if done.secret_adopted:
            output.note("The store now has the export's secret. Restart every server and program that uses it.")
        wanted = engine.settings.embedder and engine.models.match_by_meaning and not engine.mode.recording
        if done.to_embed and not no_embed and wanted:
            _embed(engine, done.to_embed)


def _embed(engine: "Engine", entries: int) -> None:
    from askonce.engine import transfer

    try:
        _, spaces = engine.indexer.embedder(engine.settings.model_wait)
    except ModelUnavailableError as error:
        output.note(f"The entries match exactly only, until the embedder is available: {error}")
        return
    with click.progressbar(length=entries * len(spaces.all), label="Embedding", file=sys.stderr) as bar:
        finished = transfer.embed(engine, spaces, lambda: bar.update(1))
    if not finished:
        output.note("Some entries have no vectors yet; they get them when they are first needed.")


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@settings_options
def convert(settings: Settings, folder: Path) -> None:
    """Write the recording that an earlier release kept in a store to FOLDER, as text. The store stays as it is."""
    from askonce.gateway.recordings import databases
    from askonce.gateway.recordings.folder import folder_of

    with open_cache(settings | {"mode": "replay", "recordings": None}) as cache:
        files = folder_of(engine := cache.internal.engine)
        if not (files and (done := databases.convert(engine, files, folder))):
            raise InvalidInputError("the store holds no recording; name the one that does with --store")
    output.say(f"Wrote {counted(done, 'file', 'files')}. Replay them with --recordings {folder}.")


COMMANDS = [export, import_, convert]
