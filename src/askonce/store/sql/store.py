"""What the engine asks of a store. Each method is one transaction, and may raise StoreError."""

from __future__ import annotations

import json
import math
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from typing import Literal

from askonce.core import reports
from askonce.core.entry import Entry
from askonce.core.errors import StoreBusyError, StoreError
from askonce.core.keys import Key, Owner, OwnerFilter, key_id
from askonce.core.text import digest
from askonce.store import records
from askonce.store.records import Answer, Document, EntryOptions, IndexData, JournalRecord, Selector, Vector
from askonce.store.sql import (
    browsing,
    consistency,
    corrections,
    entries,
    graph,
    groups,
    importer,
    invalidation,
    journal,
    locking,
    running_totals,
    snapshots,
    spaces,
    stored_text,
    transfer,
    usage,
    verdicts,
    versions,
    word_index,
)
from askonce.store.sql.dialect import LISTED_NUMBERS, LOCK_WAIT_SECONDS, Connection
from askonce.store.sql.purges import Purges, key_ids
from askonce.store.sql.transactions import reads, writes

Order = Literal["newest", "hits"]

# How long a write waits for the lock when its caller wanted an answer, not a write.
_BRIEF_WAIT_SECONDS = 2.0
_FAILURE_SECONDS = 60.0
_READ = f"{entries.SELECT} WHERE id = ?"
# Only where one writer at a time takes the numbers.
_WITH_MARK = """, (SELECT max(id) FROM vectors), (SELECT max(revision) FROM entries), (SELECT entries FROM state),
    (SELECT min(expires_at) FROM entries WHERE expires_at > ?)"""
_ORDERS = {"newest": "revision DESC", "hits": "hits DESC, revision DESC"}


class Store(Purges):
    """All that SQLite and PostgreSQL share. Each adds its own claims and searches."""

    location: str  # for display; never includes a password
    is_local: bool  # a read never waits for a network

    # Each of these is a module's function, less its connection. The lambda puts off the import until the first call.
    version = reads(lambda: invalidation.version, one_state=True)
    outdated = reads(lambda: invalidation.outdated, one_state=True)
    backlog = reads(lambda: spaces.backlog, one_state=True)
    newest_in_backlog = reads(lambda: spaces.newest_in_backlog, one_state=True)
    fingerprints = reads(lambda: graph.fingerprints)
    edges = reads(lambda: graph.edges)
    snapshot = reads(lambda: snapshots.read)
    watching = reads(lambda: browsing.watching)
    count_entries = reads(lambda: browsing.count)
    count_up_to = reads(lambda: browsing.count_up_to)
    labels = reads(lambda: browsing.labels)
    namespaces = reads(lambda: browsing.namespaces, with_counts=True)
    timeline = reads(lambda: journal.timeline, with_counts=True)
    groups = reads(lambda: groups.of_owners, with_counts=True)
    groups_of = reads(lambda: groups.of_entries)
    members = reads(lambda: groups.members)
    read_document = reads(lambda: _read_document)
    read_verdicts = reads(lambda: verdicts.read)
    verdict_marks = reads(lambda: verdicts.marks)
    is_rejected = reads(lambda: verdicts.is_rejected)
    reject = writes(lambda: verdicts.reject)
    add_verdicts = writes(lambda: verdicts.add_unless_erased)
    delete_verdicts = writes(lambda: verdicts.delete)
    delete_from_journal = writes(lambda: journal.delete_tagged)
    join_group = writes(lambda: groups.join, _BRIEF_WAIT_SECONDS)
    set_strikes = writes(lambda: groups.set_strikes, _BRIEF_WAIT_SECONDS)
    mark_exact_only = writes(lambda: entries.mark_exact_only, _BRIEF_WAIT_SECONDS)

    @abstractmethod
    def claim(self, id: str) -> Callable[[], None] | None:
        """Lock a key across processes. Returns the release function, or None if another process holds the lock."""

    @abstractmethod
    def nearest(
        self,
        space: str,
        vector: Vector,
        owners: OwnerFilter,
        group: str | None,
        floor: float,
        shortlist: int,
        now: float,
    ) -> Iterator[tuple[str, float]]:
        """Ids and similarities of unexpired entries at or above the floor, best first.

        The order is exact within the first `shortlist` candidates. Iterating further widens the search.
        """

    @abstractmethod
    def similarity(self, space: str, vector: Vector, id: str) -> float: ...

    @abstractmethod
    def search_words(self, term: str, owners: OwnerFilter, limit: int, now: float) -> list[str]:
        """Ids of unexpired entries that contain the term's words in any inflection, newest first."""

    def secret(self) -> bytes:
        """Random bytes, made with the store."""
        if (secret := self._secret) is None:
            secret = self._secret = stored_text.decode(self._database.rows("SELECT secret FROM state")[0][0])
        return secret

    def is_present(self) -> bool:
        """False once its files are removed. Any other use then starts an empty store in their place."""
        return True

    def change_mark(self) -> object:
        """Equal to an earlier mark only if nothing was written since. None where it would cost as much as a read."""
        return None

    def read(self, id: str, now: float) -> Entry | None:
        """The entry, however old. The caller checks its owner. Here and in searches, an id names one version."""
        rows = self._database.rows(_READ, (id,))
        return self._with_pending(entries.from_row(rows[0], now)) if rows else None

    def read_plain(self, key: Key, now: float) -> Entry | None:
        """A quicker `read` for the usual entry of the library. None says only that `read` must be asked."""
        rows = self._database.rows(entries.SELECT_PLAIN, (key.id,))
        return self._with_pending(entries.from_plain_row(key, rows[0], now)) if rows else None

    def _with_pending(self, entry: Entry | None) -> Entry | None:
        if entry and (pending := self._buffer.pending.hits.get(entry.version_id)):
            entry.hit_count += pending[0]
            entry.last_accessed_at = pending[1]
        return entry

    def versions(self, id: str) -> list[str]:
        """The ids of the versions of the key with this id, newest first."""
        return [each for (each,) in self._database.rows(versions.NEWEST_FIRST, (id, id))]

    def scan(
        self, owners: OwnerFilter, selectors: Sequence[Selector], order: Order, limit: int, offset: int, now: float
    ) -> list[Entry]:
        """The entries that meet every selector, expired ones too."""
        self._buffer.flush(wait=0)
        condition, arguments = entries.where(owners, selectors)
        rows = self._database.rows(
            f"SELECT id FROM entries WHERE {condition} ORDER BY {_ORDERS[order]} LIMIT ? OFFSET ?",
            [*arguments, limit, offset],
        )
        return [entry for (id,) in rows if (entry := self.read(id, now))]

    def write(
        self,
        key: Key,
        answer: Answer,
        options: EntryOptions,
        index_data: IndexData,
        now: float,
        version: records.StoreVersion | None,
        fits: records.FitsNow = lambda fingerprints: True,
    ) -> reports.Stored | None:
        """Store, link and evict in one transaction. None if `version` is outdated.

        The key's answers for other states of the sources, those that `fits` turns down, are kept.
        """

        def work(connection: Connection) -> reports.Stored | None:
            graph.require_alone_if_related(connection, key.id)
            if version and invalidation.outdated(connection, key, options, version):
                return None
            parents, answer_digest = graph.parent_digests(connection, key, options.parents), digest(answer.text)
            inherited = [each for parent in parents for each in graph.fingerprints(connection, parent)]
            if options.replaces:
                invalidation.delete_replaced(connection, key, options, now)
            id, hits = versions.make_way(connection, key, answer_digest, [*options.fingerprints, *inherited], fits, now)
            limits, own = self._limits, [key.owner.namespace]
            new = entries.NewEntry(key._replace(id=id), answer, options, now, now, hits)
            revision = entries.insert(connection, new, limits)
            graph.set_origins(connection, id, parents, options.fingerprints)
            snapshots.add(connection, revision, options.snapshots, limits.history_bytes)
            invalidation.delete(connection, graph.outdated_descendants(connection, id, answer_digest))
            spaces.add(connection, revision, index_data.points)
            if answer.embed == "never":
                spaces.skip_revisions(connection, [revision])
            else:
                spaces.rewind(connection, revision, index_data.points)
            evicted = versions.settle(connection, id) + usage.evict(connection, limits, own, id, now)
            others = [(near, weight) for near, weight in index_data.similar if near not in parents]
            linked = graph.link_similar(connection, revision, others)
            usage.add(connection, *key.owner, "sets")
            if running_totals.settle(connection, limits):
                evicted += usage.evict(connection, limits, own, id, now)
            return reports.Stored(key.id, len(parents) + linked, evicted)

        keys = [key.id, *map(key_id, options.parents)]
        try:
            stored = self._write_beside_others(keys, _BRIEF_WAIT_SECONDS if version else LOCK_WAIT_SECONDS, work)
        except StoreError as error:
            if not (isinstance(error, StoreBusyError) or self._disk_is_full()):  # which needs no remembering
                self._write_failed_at = time.monotonic()
            raise
        self._write_failed_at = -math.inf
        return stored

    def takes_writes(self) -> bool:
        """False while the disk is full, and for a while after this process's latest answer could not be written."""
        return time.monotonic() - self._write_failed_at > _FAILURE_SECONDS and not self._disk_is_full()

    def _disk_is_full(self) -> bool:
        return False

    def may_be_grouped(self, space: str, vector: Vector, group: str, floor: float) -> bool:
        """False if no member of a group is that similar. It is far quicker than `nearest` under a low floor."""
        return True

    def update_document(self, namespace: str, topic: str, change: Callable[[Document], Document]) -> Document:
        """The engine keeps what it has learned in small JSON documents. Returns the changed one."""

        def work(connection: Connection) -> Document:
            content = change(_read_document(connection, namespace, topic))
            connection.execute(
                """INSERT INTO lessons VALUES (?, ?, ?)
                   ON CONFLICT (namespace, topic) DO UPDATE SET content = excluded.content""",
                (namespace, topic, stored_text.encode(json.dumps(content))),
            )
            return content

        return self._write_beside_others([f"document {namespace} {topic}"], _BRIEF_WAIT_SECONDS, work)

    def standing(self, names: Sequence[str], id: str, now: float) -> tuple[object, bool]:
        """A mark of the index, and whether a name has a verdict or a rejection, or the entry's group a strike.

        The mark equals an earlier one only if no entry or vector has come, gone or expired since. It may be None.
        """
        arguments = (id, *names, *names, now) if self.is_local else (id, *names, *names)
        [row] = self._database.rows(verdicts.contested(len(names)) + _WITH_MARK * self.is_local, arguments)
        return row[1:] or None, bool(row[0])

    def has_verdicts(self) -> bool:
        return bool(self._database.rows("SELECT 1 FROM verdict_marks LIMIT 1"))

    def walk(self, owners: OwnerFilter, selectors: Sequence[Selector], now: float) -> Iterator[Entry]:
        """All that `scan` would give, newest first, read a few at a time."""
        self._buffer.flush(wait=0)
        return browsing.walk(self._database, owners, selectors, now)

    def replace_answer(
        self, seen: Entry, answer: Answer, index_data: IndexData, now: float, only: Set[str] | None = None
    ) -> list[str] | None:
        """Returns the ids of the derived entries that it deletes.

        None if the entry no longer has the answer seen, or if a version outside `only` would be deleted.
        """
        with self._writing() as connection:
            removed = corrections.replace_answer(connection, seen, answer, index_data, self._limits, now, only)
        return None if removed is None else key_ids(removed)

    def has_backlog(self, space: str) -> bool:
        return bool(self._database.rows(spaces.HAS_BACKLOG, (space,)))  # every lookup asks, so without a transaction

    def add_index_data(self, space: str, index_data: Mapping[int, IndexData], through: int) -> None:
        """Store the vectors and links computed for a backlog, by revision."""

        def work(connection: Connection) -> None:
            locked = locking.for_entries(connection, "NO KEY UPDATE")
            existing = f"SELECT revision FROM entries WHERE revision {LISTED_NUMBERS} ORDER BY revision {locked}"
            for (revision,) in connection.execute(existing, (json.dumps(list(index_data)),)).fetchall():
                spaces.add(connection, revision, index_data[revision].points)
                graph.link_similar(connection, revision, index_data[revision].similar)
            spaces.advance(connection, space, through, index_data)
            running_totals.settle(connection, self._limits)

        self._write_beside_others([], _BRIEF_WAIT_SECONDS, work)

    def append_journal(self, record: JournalRecord) -> None:
        """Add to the journal, which is bounded and emptied by `clear`. It never waits for the disk."""
        if len(record.body) <= journal.room_for(record.kind, self._limits)[1]:
            self._buffer.append_journal(record)

    def read_journal(
        self, owners: OwnerFilter, kind: str, now: float, last: int | None = None
    ) -> Iterator[JournalRecord]:
        """In the order of their times; with `last`, only that many of the latest."""
        self._buffer.flush()
        with self._database.reading() as connection:
            return journal.read(connection, owners, kind, now - self._limits.history_seconds, last)

    def find_in_journal(self, owner: Owner, kind: str, tag: str, now: float) -> bytes | None:
        """The body of the newest record with this tag. It takes no write lock."""
        with self._buffer.snapshot() as pending:
            waiting = [each for each in pending.records if each[:2] == (kind, owner) and tag in each.tags]
        if waiting:
            return waiting[-1].body
        with self._database.reading() as connection:
            return journal.find(connection, owner, kind, tag, now - self._limits.history_seconds)

    def entry_counts(self, owners: OwnerFilter, now: float) -> records.EntryCounts:
        with self._counter_snapshot() as (connection, pending):
            connection.allow_long_transaction()
            return usage.entry_counts(connection, owners, pending, now)

    def totals(self, namespace: str | None = None) -> records.Totals:
        """Cheap: unlike `entry_counts`, it scans no entries."""
        with self._counter_snapshot() as (connection, pending):
            return usage.totals(connection, namespace, pending)

    def dump(self, owners: OwnerFilter, emit: Callable[[records.ExportRecord], None]) -> None:
        """Emit these owners' records from one snapshot. The secret comes first, if anything depends on it."""
        self._buffer.flush()
        with self._database.reading() as connection:
            connection.allow_long_transaction()
            for record in transfer.dump(connection, owners):
                emit(record)

    def load(self, name: str, read: records.Reader, overwrite: bool = False) -> records.ImportSummary:
        """Import a file's records in one transaction. InvalidInputError names the line of a bad one.

        Only with `overwrite` does it undo later corrections and invalidations.
        """
        with self._writing() as connection:
            connection.allow_long_transaction()
            summary = importer.Importer(connection, name, self._limits, self._clock(), overwrite).run(read)
        self._secret = None  # it may have been replaced
        return summary

    def check(self) -> reports.CheckReport:
        """Verify the store and repair what is derived."""
        with self._database.reading() as connection:
            connection.allow_long_transaction()
            problems, repairable = consistency.unrepairable_problems(connection), consistency.needs_repair(connection)
            # Do not rebuild the index from texts that may be corrupt.
            words_differ = not problems and not word_index.is_consistent(connection)
            waiting = consistency.awaiting_vectors(connection)
            (total,) = connection.execute("SELECT count(*) FROM entries").fetchone()
        repairs = []
        if repairable or words_differ:
            with self._writing() as connection:
                connection.allow_long_transaction()
                repairs = consistency.repair(connection)
                if words_differ:
                    word_index.rebuild(connection)
                    repairs.append("rebuilt the word index")
        return reports.CheckReport(total, problems, repairs, waiting)

    def close(self) -> None:
        self._buffer.flush()
        self._database.close()


def _read_document(connection: Connection, namespace: str, topic: str) -> Document:
    rows = connection.execute("SELECT content FROM lessons WHERE namespace = ? AND topic = ?", (namespace, topic))
    return next((dict(json.loads(stored_text.decode(content))) for (content,) in rows.fetchall()), {})
