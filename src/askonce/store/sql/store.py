"""What the engine asks of a store. Each method is one transaction, and may raise StoreError."""

from __future__ import annotations

import json
import math
import re
import time
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from typing import Literal, TypeVar

from askonce.core import reports
from askonce.core.entry import Entry
from askonce.core.errors import StoreBusyError, StoreError
from askonce.core.keys import Key, Owner, OwnerFilter, key_id
from askonce.core.text import digest
from askonce.store.records import (
    Answer,
    Backlog,
    Document,
    Edge,
    EntryCounts,
    EntryOptions,
    ExportRecord,
    Fingerprint,
    FitsNow,
    Group,
    ImportSummary,
    IndexData,
    JournalRecord,
    Labels,
    Mark,
    Reader,
    ReviewVerdict,
    Selector,
    StoreVersion,
    Totals,
    Vector,
)
from askonce.store.sql import (
    browsing,
    consistency,
    corrections,
    documents,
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

T = TypeVar("T")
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

    def snapshot(self, digest: str) -> bytes | None:
        """The text that a source had, if it was kept."""
        with self._database.connection() as connection:
            return snapshots.read(connection, digest)

    def watching(self, owners: OwnerFilter, text: str, limit: int) -> list[str]:
        """Ids of entries whose own fingerprints hold this text, such as a path; newest first."""
        condition, arguments = entries.where(owners)
        pattern = re.sub(r"[!%_]", r"!\g<0>", json.dumps(text)[1:-1])
        rows = self._database.rows(
            f"""SELECT id FROM sources JOIN entries USING (id) WHERE fingerprints LIKE ? ESCAPE '!' AND {condition}
                ORDER BY revision DESC LIMIT ?""",
            [f"%{pattern}%", *arguments, limit],
        )
        return [id for (id,) in rows]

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

    def fingerprints(self, id: str, inherited: bool = True) -> list[Fingerprint]:
        """The sources of an entry and, with `inherited`, of all its ancestors, evicted ones too."""
        with self._database.connection() as connection:
            return graph.fingerprints(connection, id) if inherited else list(transfer.sources_of(connection, id))

    def edges(self, id: str) -> list[Edge]:
        with self._database.connection() as connection:
            return graph.edges(connection, id)

    def version(self, key: Key, parents: Sequence[str]) -> StoreVersion:
        """Raises InvalidInputError for an unknown parent or a cycle."""
        with self._database.reading() as connection:
            return invalidation.version(connection, key, parents)

    def outdated(self, key: Key, options: EntryOptions, version: StoreVersion) -> bool:
        """Whether the key was invalidated or set, or a parent changed, since `version` was read."""
        with self._database.reading() as connection:
            return invalidation.outdated(connection, key, options, version)

    def write(
        self,
        key: Key,
        answer: Answer,
        options: EntryOptions,
        index_data: IndexData,
        now: float,
        version: StoreVersion | None,
        fits: FitsNow = lambda fingerprints: True,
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
            revision = entries.insert(connection, key._replace(id=id), answer, options, now, limits, hits)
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

    def mark_exact_only(self, ids: Sequence[str]) -> None:
        """From now on, these entries match exactly only."""
        with self._writing(_BRIEF_WAIT_SECONDS) as connection:
            connection.executemany("UPDATE entries SET exact_only = 1 WHERE id = ?", [(id,) for id in ids])

    def may_be_grouped(self, space: str, vector: Vector, group: str, floor: float) -> bool:
        """False if no member of a group is that similar. It is far quicker than `nearest` under a low floor."""
        return True

    def groups_of(self, ids: Sequence[str], now: float) -> dict[str, Group]:
        """For those of the entries that are in one."""
        with self._database.connection() as connection:
            return groups.of_entries(connection, ids, now)

    def groups(self, owners: OwnerFilter, now: float) -> list[Group]:
        """The largest first."""
        self._buffer.flush(wait=0)
        with self._database.connection() as connection:
            return groups.of_owners(connection, owners, now)

    def members(self, group: int) -> list[str]:
        """The most served first."""
        with self._database.connection() as connection:
            return groups.members(connection, group)

    def join_group(self, revision: int, agreeing: Sequence[str], conflicting: Sequence[str]) -> None:
        """Make one group of an entry and the groups of those that agree with it. The conflicting ones leave theirs."""
        with self._writing(_BRIEF_WAIT_SECONDS) as connection:
            groups.join(connection, revision, agreeing, conflicting)

    def set_strikes(self, id: str, strikes: int) -> None:
        with self._writing(_BRIEF_WAIT_SECONDS) as connection:
            groups.set_strikes(connection, id, strikes)

    def read_document(self, namespace: str, topic: str) -> Document:
        with self._database.connection() as connection:
            return documents.read(connection, namespace, topic)

    def update_document(self, namespace: str, topic: str, change: Callable[[Document], Document]) -> Document:
        """Update a document in one transaction, and return it."""

        def work(connection: Connection) -> Document:
            return documents.update(connection, namespace, topic, change)

        return self._write_beside_others([f"document {namespace} {topic}"], _BRIEF_WAIT_SECONDS, work)

    def reject(self, prompts: Sequence[str], entry: Entry, *names: str) -> None:
        """Record, until `clear`, that the entry's answer is wrong for the prompts with these digests."""
        rows = [(each, entry.id, name, *entry.owner) for each in prompts for name in (digest(entry.response), *names)]
        with self._writing() as connection:
            connection.executemany("INSERT INTO rejections VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", rows)

    def is_rejected(self, prompts: Sequence[str], entry: Entry, *names: str) -> bool:
        """Whether the entry, or any with the same answer or one of its `names`, was rejected for one of the prompts."""
        marks = ", ".join("?" * len(prompts))
        rows = self._database.rows(f"SELECT id, response FROM rejections WHERE prompt IN ({marks})", prompts)
        return any(id == entry.id or response in (digest(entry.response), *names) for id, response in rows)

    def standing(self, names: Sequence[str], id: str, now: float) -> tuple[object, bool]:
        """A mark of the index, and whether a name has a verdict or a rejection, or the entry's group a strike.

        The mark equals an earlier one only if no entry or vector has come, gone or expired since. It may be None.
        """
        arguments = (id, *names, *names, now) if self.is_local else (id, *names, *names)
        [row] = self._database.rows(verdicts.contested(len(names)) + _WITH_MARK * self.is_local, arguments)
        return row[1:] or None, bool(row[0])

    def add_verdicts(self, given: Sequence[ReviewVerdict]) -> None:
        """Each lasts until it is replaced, deleted, erased or cleared."""
        with self._writing() as connection:
            for each in given:
                if not verdicts.erased_since(connection, each):
                    verdicts.add(connection, each)

    def delete_verdicts(self, ids: Sequence[str]) -> None:
        with self._writing() as connection:
            verdicts.delete(connection, ids)

    def read_verdicts(self, owners: OwnerFilter) -> list[ReviewVerdict]:
        """Oldest first, without their marks."""
        with self._database.connection() as connection:
            return list(verdicts.read(connection, owners, with_marks=False))

    def has_verdicts(self) -> bool:
        return bool(self._database.rows("SELECT 1 FROM verdict_marks LIMIT 1"))

    def verdict_marks(self, subjects: Sequence[str]) -> list[Mark]:
        """The latest verdict's first."""
        with self._database.connection() as connection:
            return verdicts.marks(connection, subjects)

    def walk(self, owners: OwnerFilter, selectors: Sequence[Selector], now: float) -> Iterator[Entry]:
        """All that `scan` would give, newest first, read a few at a time."""
        self._buffer.flush(wait=0)
        return browsing.walk(self._database, owners, selectors, now)

    def count_entries(self, owners: OwnerFilter, selectors: Sequence[Selector]) -> int:
        with self._database.connection() as connection:
            return browsing.count(connection, owners, selectors)

    def labels(self, limit: int) -> Labels:
        """The commonest of each kind."""
        with self._database.connection() as connection:
            return browsing.labels(connection, limit)

    def namespaces(self) -> list[str]:
        """Those that have entries or counters."""
        self._buffer.flush(wait=0)
        with self._database.connection() as connection:
            return browsing.namespaces(connection)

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

    def backlog(self, space: str, limit: int, now: float) -> Backlog | None:
        """None when the space is up to date."""
        with self._database.reading() as connection:
            return spaces.backlog(connection, space, limit, now)

    def newest_in_backlog(self, space: str, owner: Owner, limit: int, now: float) -> dict[int, Entry]:
        """The owner's entries that may be matched by meaning and have no vectors yet, by revision, newest first."""
        with self._database.reading() as connection:
            return spaces.newest_in_backlog(connection, space, owner, limit, now)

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

    def count(self, owner: Owner, counter: str, amount: int = 1) -> None:
        """Add to a counter. Like `record_hit`, it never waits for the disk."""
        self._buffer.count(owner, {counter: amount})

    def count_all(self, owner: Owner, amounts: Mapping[str, int]) -> None:
        self._buffer.count(owner, amounts)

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

    def delete_from_journal(self, owner: Owner, kind: str, tag: str) -> None:
        with self._writing() as connection:
            journal.delete(connection, owner, kind, tag)

    def add_tags(self, id: str, tags: Iterable[str]) -> None:
        """It never waits for the disk, and this process's next write or listing sees them."""
        self._buffer.add_tags(id, tags)

    def timeline(self, owners: OwnerFilter, since: int) -> list[tuple[int, str, int]]:
        """From the hour `since` on: the hour since the epoch, a counter, and its count in that hour."""
        self._buffer.flush(wait=0)
        with self._database.connection() as connection:
            return journal.timeline(connection, owners, since)

    def record_hit(self, entry: Entry, counter: str, now: float) -> None:
        self._buffer.record_hit(entry, counter, now)

    def entry_counts(self, owners: OwnerFilter, now: float) -> EntryCounts:
        with self._counter_snapshot() as (connection, pending):
            connection.allow_long_transaction()
            return usage.entry_counts(connection, owners, pending, now)

    def count_up_to(self, owners: OwnerFilter, limit: int) -> int:
        """How many entries these owners have, counting no further than the limit."""
        condition, arguments = entries.where(owners)
        counted = f"SELECT count(*) FROM (SELECT 1 FROM entries WHERE {condition} LIMIT ?) AS some_of"
        return int(self._database.rows(counted, [*arguments, limit])[0][0])

    def totals(self, namespace: str | None = None) -> Totals:
        """Cheap: unlike `entry_counts`, it scans no entries."""
        with self._counter_snapshot() as (connection, pending):
            return usage.totals(connection, namespace, pending)

    def dump(self, owners: OwnerFilter, emit: Callable[[ExportRecord], None]) -> None:
        """Emit these owners' records from one snapshot. The secret comes first, if anything depends on it."""
        self._buffer.flush()
        with self._database.reading() as connection:
            connection.allow_long_transaction()
            for record in transfer.dump(connection, owners):
                emit(record)

    def load(self, name: str, read: Reader, overwrite: bool = False) -> ImportSummary:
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
