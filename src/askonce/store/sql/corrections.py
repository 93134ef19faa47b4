"""Changing an entry's answer where it stands."""

from collections.abc import Set
from dataclasses import replace

from askonce.core.entry import Entry
from askonce.core.keys import ALL_OWNERS
from askonce.core.text import digest
from askonce.store.records import Answer, IndexData, StoreLimits
from askonce.store.sql import entries, graph, invalidation, quotes, spaces, transfer, usage, withdrawals
from askonce.store.sql.dialect import Connection


def replace_answer(
    connection: Connection,
    seen: Entry,
    answer: Answer,
    index_data: IndexData,
    limits: StoreLimits,
    now: float,
    only: Set[str] | None,
) -> list[str] | None:
    """Lineage and sources go by id, and so they stay."""
    id, former = seen.version_id, digest(seen.response)
    if not (entry := entries.find(connection, "id = ? AND digest = ?", id, former)):
        return None
    outdated = graph.outdated_descendants(connection, id, digest(answer.text))
    if only is not None and not only >= set(entries.existing(connection, ALL_OWNERS, outdated)):
        return None
    stored = transfer.as_exported(connection, entry, True)
    answer = replace(answer, exact_only=stored.answer.exact_only, bill=stored.answer.bill)
    if answer.text != seen.response:
        quotes.delete_answer(connection, seen)
    revision = entries.insert(connection, entries.NewEntry(stored.key, answer, stored.options, now, now, 0), limits)
    removed = invalidation.delete(connection, outdated)
    withdrawals.record_replaced(connection, seen.key, former, now)
    spaces.add(connection, revision, index_data.points)
    usage.evict(connection, limits, [seen.namespace], id, now)
    graph.link_similar(connection, revision, index_data.similar)
    return removed
