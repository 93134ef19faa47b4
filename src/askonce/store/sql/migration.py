"""The part of a migration that takes Python. It runs on both databases, after their statements, in one transaction."""

from askonce.core.words import UNSPACED_RUN
from askonce.store.sql import running_totals, verdicts, word_index
from askonce.store.sql.dialect import Connection


def convert_rows(connection: Connection, former_version: int) -> None:
    if former_version == 1:
        word_index.rebuild(connection)  # version 2 splits identifiers and stems words
        verdicts.move_from_journal(connection)
        running_totals.recount_namespaces(connection)
    elif former_version == 2 and any(
        UNSPACED_RUN.search(text) for page in word_index.pages(connection) for _, text in page
    ):
        word_index.rebuild(connection)  # version 3 takes such a run apart
