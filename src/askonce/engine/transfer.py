"""Exporting a cache, importing one, and warming one from a sheet of questions and answers."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import IO

from askonce.core import validation
from askonce.core.entry import VOUCHER
from askonce.core.errors import InvalidInputError
from askonce.core.keys import Key, Owner, OwnerFilter, make_key
from askonce.engine import transfer_format
from askonce.engine.engine import Engine
from askonce.engine.spaces import Space, Spaces
from askonce.engine.vouched import ANY_MODEL
from askonce.engine.writes import entry_options
from askonce.files.records import Unread
from askonce.files.rows import read_rows
from askonce.rules.admit import admit
from askonce.rules.evidence import VOUCHED
from askonce.rules.request import Request, WriteOptions, checked_options
from askonce.store.records import Answer, ExportedEntry, ImportSummary, Point

_COLUMNS = {
    "question": ("prompt", "query", "questions", "prompts", "queries", "q", "title"),
    "answer": ("response", "reply", "completion", "answers", "responses", "replies", "a", "body", "content"),
    "model": (),
}


def export(engine: Engine, owners: OwnerFilter, file: IO[bytes]) -> transfer_format.Writer:
    writer = transfer_format.Writer(file)
    engine.store.dump(owners, writer.add)
    writer.end()
    return writer


def restore(engine: Engine, path: Path, overwrite: bool) -> ImportSummary:
    return engine.store.load(str(path), partial(transfer_format.read, path), overwrite)


def warm(
    engine: Engine,
    path: Path,
    model: str | None,
    params: Mapping[str, object],
    options: WriteOptions,
    unread: Unread,
    vouched: bool = False,
) -> ImportSummary:
    """`model` is for the rows that name none."""
    owner = Owner(engine.settings.namespace, VOUCHER if vouched else "")
    if vouched:
        model, tags = ANY_MODEL if model is None else model, [VOUCHED, *options.get("tags", ())]
        options = {**options, "ttl": options.get("ttl"), "tags": tags}
    any_row = Request(Key("", owner, "", "", "{}"), engine.settings.profile(), checked_options(options))
    kept = entry_options(engine, admit(any_row, engine.settings))

    def read() -> Iterator[tuple[int, ExportedEntry]]:
        key = None
        for row in read_rows(path, _COLUMNS, ["model"], unread):
            if "answer" not in row.values:  # a section's heading, or a question that is still open
                unread.rows[row.where] = None
                continue
            named = row.values.get("model")
            named = (named.strip() if isinstance(named, str) else named) or model
            if named is None:
                raise row.error("there is no model; give --model, or fill a column named model")
            question, answer = row.text("question"), row.text("answer")
            try:
                key = make_key(owner, named, question, params)
                validation.text("answer", answer)
            except InvalidInputError as error:
                raise row.error(str(error)) from None
            yield row.line, ExportedEntry(key, Answer(answer), kept, {})
        if key is None:  # as a failed export into a redirection leaves it
            raise InvalidInputError(f"{path} has no rows with a question and an answer")

    return engine.store.load(str(path), read)


def embed(engine: Engine, spaces: Spaces, tick: Callable[[], None]) -> bool:
    """Derive the missing vectors and links, with a tick for each entry in each space. True if none is left."""

    def points(space: Space, key: Key, response: str) -> list[Point]:
        tick()
        return space.points(key, response)

    return engine.indexer.catch_up([Space(each.name, partial(points, each)) for each in spaces.all], math.inf)
