"""The Store protocol, except search, which each backend adds. Each method is one transaction."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TypeVar

from askonce.core import forking
from askonce.core.entry import Entry
from askonce.core.errors import StoreError
from askonce.core.keys import Key, Owner, OwnerFilter, key_id
from askonce.core.results import CheckReport, Stored
from askonce.core.text import digest
from askonce.store.counters import Batch, CounterBuffer
from askonce.store.protocol import Order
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
    Spared,
    StoreLimits,
    StoreVersion,
    Totals,
)
from askonce.store.sql import (
    browsing,
    consistency,
    corrections,
    documents,
    entries,
    graph,
    groups,
    invalidation,
    journal,
    locking,
    quotes,
    running_totals,
    snapshots,
    spaces,
    stored_text,
    transfer,
    usage,
    verdicts,
    versions,
    withdrawals,
    word_index,
)
from askonce.store.sql.dialect import LISTED_NUMBERS, LOCK_WAIT_SECONDS, Connection, Database, NotAloneError
from askonce.store.sql.importer import Importer

T = TypeVar("T")

# How long a write waits for the lock when its caller wanted an answer, not a write.
_BRIEF_WAIT_SECONDS = 2.0
_READ = f"{entries.SELECT} WHERE id = ?"
_ORDERS = {"newest": "revision DESC", "hits": "hits DESC, revision DESC"}


class SqlStore(ABC):
    """The store logic that SQLite and Postgres share."""

    def __init__(self, database: Database, limits: StoreLimits, clock: Callable[[], float]) -> None:
        self._database, self._limits, self._clock = database, limits, clock
        self._buffer = CounterBuffer(self._write_buffer)
        self._secret: bytes | None = None
        forking.in_forked_child(self, type(self)._reset)

    def secret(self) -> bytes:
        if (secret := self._secret) is None:
            secret = self._secret = stored_text.decode(self._database.rows("SELECT secret FROM state")[0][0])
        return secret

    def is_present(self) -> bool:
        return True

    def change_mark(self) -> object:
        return None

    def read(self, id: str, now: float) -> Entry | None:
        rows = self._database.rows(_READ, (id,))
        if not rows:
            return None
        entry = entries.from_row(rows[0], now)
        if pending := self._buffer.pending.hits.get(id):
            entry.hit_count += pending[0]
            entry.last_accessed_at = pending[1]
        return entry

    def versions(self, id: str) -> list[str]:
        return [each for (each,) in self._database.rows(versions.NEWEST_FIRST, (id, id))]

    def snapshot(self, digest: str) -> bytes | None:
        with self._database.connection() as connection:
            return snapshots.read(connection, digest)

    def watching(self, owners: OwnerFilter, text: str, limit: int) -> list[str]:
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
        self._buffer.flush(wait=0)
        condition, arguments = entries.where(owners, selectors)
        rows = self._database.rows(
            f"SELECT id FROM entries WHERE {condition} ORDER BY {_ORDERS[order]} LIMIT ? OFFSET ?",
            [*arguments, limit, offset],
        )
        return [entry for (id,) in rows if (entry := self.read(id, now))]

    def fingerprints(self, id: str, inherited: bool = True) -> list[Fingerprint]:
        with self._database.connection() as connection:
            return graph.fingerprints(connection, id) if inherited else list(transfer.sources_of(connection, id))

    def edges(self, id: str) -> list[Edge]:
        with self._database.connection() as connection:
            return graph.edges(connection, id)

    def version(self, key: Key, parents: Sequence[str]) -> StoreVersion:
        with self._database.reading() as connection:
            return invalidation.version(connection, key, parents)

    def outdated(self, key: Key, options: EntryOptions, version: StoreVersion) -> bool:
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
    ) -> Stored | None:
        def work(connection: Connection) -> Stored | None:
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
            return Stored(key.id, len(parents) + linked, evicted)

        keys = [key.id, *map(key_id, options.parents)]
        return self._write_beside_others(keys, _BRIEF_WAIT_SECONDS if version else LOCK_WAIT_SECONDS, work)

    def invalidate(
        self,
        owners: OwnerFilter,
        selector: Selector,
        cascade: bool,
        dry_run: bool,
        also: Sequence[Selector] = (),
        spare: Spared = "nothing",
    ) -> list[str]:
        if dry_run:
            self._buffer.flush(wait=0)  # for the tags that hits have added
            with self._database.reading() as connection:
                return _key_ids(invalidation.find(connection, owners, selector, cascade, also))
        with self._writing() as connection:
            invalidation.record(connection, owners, [selector])
            found = invalidation.find(connection, owners, selector, cascade, also)
            removed = invalidation.delete(connection, found, spare)
            if selector.by == "id" and spare == "nothing" and not (also or selector.value in _key_ids(removed)):
                quotes.delete_of_key(connection, owners, selector.value)
            withdrawals.record(connection, owners, [] if also else [selector], removed, self._clock())
        return _key_ids(removed)

    def erase(self, owners: OwnerFilter, tag: str, hashes: Sequence[str], dry_run: bool) -> list[str]:
        selector = Selector("tag", tag)
        condition, arguments = entries.where(owners)
        theirs, each_hash = f"WHERE {condition} AND principal LIKE ?", [(*arguments, f"%{each}%") for each in hashes]
        with self._database.reading() if dry_run else self._writing() as connection:
            ids = invalidation.find(connection, owners, selector, True)
            for each in each_hash:  # an imported recording's tags were made with another store's secret
                ids += [id for (id,) in connection.execute(f"SELECT id FROM entries {theirs}", each)]
            if dry_run:
                return _key_ids(ids)
            invalidation.record(connection, owners, [selector])
            removed = invalidation.delete(connection, ids)
            withdrawals.record(connection, owners, [selector], removed, self._clock())
            connection.executemany(f"DELETE FROM rejections {theirs}", each_hash)
            journal.erase(connection, owners, tag, self._clock())
            verdicts.erase(connection, owners, tag)
            connection.purge_words(everything=False)
        if not self._reclaim(bool(removed)):
            raise StoreError(
                "the erasure is not finished: the user's entries are no longer served, but their text stays "
                "in the store's files while another program is reading them. Close that program, and erase again"
            )
        return _key_ids(removed)

    def mark_exact_only(self, ids: Sequence[str]) -> None:
        with self._writing(_BRIEF_WAIT_SECONDS) as connection:
            connection.executemany("UPDATE entries SET exact_only = 1 WHERE id = ?", [(id,) for id in ids])

    def groups_of(self, ids: Sequence[str], now: float) -> dict[str, Group]:
        with self._database.connection() as connection:
            return groups.of_entries(connection, ids, now)

    def groups(self, owners: OwnerFilter, now: float) -> list[Group]:
        self._buffer.flush(wait=0)
        with self._database.connection() as connection:
            return groups.of_owners(connection, owners, now)

    def members(self, group: int) -> list[str]:
        with self._database.connection() as connection:
            return groups.members(connection, group)

    def join_group(self, revision: int, agreeing: Sequence[str], conflicting: Sequence[str]) -> None:
        with self._writing(_BRIEF_WAIT_SECONDS) as connection:
            groups.join(connection, revision, agreeing, conflicting)

    def set_strikes(self, id: str, strikes: int) -> None:
        with self._writing(_BRIEF_WAIT_SECONDS) as connection:
            groups.set_strikes(connection, id, strikes)

    def read_document(self, namespace: str, topic: str) -> Document:
        with self._database.connection() as connection:
            return documents.read(connection, namespace, topic)

    def update_document(self, namespace: str, topic: str, change: Callable[[Document], Document]) -> Document:
        def work(connection: Connection) -> Document:
            return documents.update(connection, namespace, topic, change)

        return self._write_beside_others([f"document {namespace} {topic}"], _BRIEF_WAIT_SECONDS, work)

    def reject(self, prompts: Sequence[str], entry: Entry, *names: str) -> None:
        rows = [(each, entry.id, name, *entry.owner) for each in prompts for name in (digest(entry.response), *names)]
        with self._writing() as connection:
            connection.executemany("INSERT INTO rejections VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", rows)

    def is_rejected(self, prompts: Sequence[str], entry: Entry, *names: str) -> bool:
        marks = ", ".join("?" * len(prompts))
        rows = self._database.rows(f"SELECT id, response FROM rejections WHERE prompt IN ({marks})", prompts)
        return any(id == entry.id or response in (digest(entry.response), *names) for id, response in rows)

    def add_verdicts(self, given: Sequence[ReviewVerdict]) -> None:
        with self._writing() as connection:
            for each in given:
                if not verdicts.erased_since(connection, each):
                    verdicts.add(connection, each)

    def delete_verdicts(self, ids: Sequence[str]) -> None:
        with self._writing() as connection:
            verdicts.delete(connection, ids)

    def read_verdicts(self, owners: OwnerFilter) -> list[ReviewVerdict]:
        with self._database.connection() as connection:
            return list(verdicts.read(connection, owners, with_marks=False))

    def verdict_marks(self, subjects: Sequence[str]) -> list[Mark]:
        with self._database.connection() as connection:
            return verdicts.marks(connection, subjects)

    def walk(self, owners: OwnerFilter, selectors: Sequence[Selector], now: float) -> Iterator[Entry]:
        self._buffer.flush(wait=0)
        return browsing.walk(self._database, owners, selectors, now)

    def count_entries(self, owners: OwnerFilter, selectors: Sequence[Selector]) -> int:
        with self._database.connection() as connection:
            return browsing.count(connection, owners, selectors)

    def labels(self, limit: int) -> Labels:
        with self._database.connection() as connection:
            return browsing.labels(connection, limit)

    def namespaces(self) -> list[str]:
        self._buffer.flush(wait=0)
        with self._database.connection() as connection:
            return browsing.namespaces(connection)

    def invalidate_ids(
        self,
        owners: OwnerFilter,
        ids: Sequence[str],
        cascade: bool,
        dry_run: bool,
        holds: Callable[[list[str]], object] | None = None,
    ) -> list[str]:
        with self._database.reading() if dry_run else self._writing() as connection:
            connection.allow_long_transaction()
            found = invalidation.find_keys(connection, owners, ids, cascade)
            if dry_run:
                return _key_ids(found)
            withdrawals.record(connection, owners, (), invalidation.delete(connection, found), self._clock())
            if holds:
                quotes.delete_holding(connection, owners, holds)
                connection.purge_words(everything=False)
        return _key_ids(found)

    def replace_answer(self, seen: Entry, answer: Answer, index_data: IndexData, now: float) -> list[str] | None:
        with self._writing() as connection:
            removed = corrections.replace_answer(connection, seen, answer, index_data, self._limits, now)
        return None if removed is None else _key_ids(removed)

    def clear(self, owners: OwnerFilter) -> int:
        with self._writing() as connection:
            connection.allow_long_transaction()
            invalidation.record(connection, owners, [Selector("all")])
            condition, arguments = entries.where(owners)
            connection.execute(f"DELETE FROM rejections WHERE {condition}", arguments)
            withdrawals.forget(connection, owners)
            verdicts.erase(connection, owners)
            journal.erase(connection, owners, None, self._clock())
            ids = entries.select_ids(connection, owners, Selector("all"))
            if connection.execute("SELECT count(*) FROM entries").fetchone() == (len(ids),):
                entries.remove_all(connection)
            else:
                entries.remove(connection, ids)
                connection.purge_words(everything=False)
        self._reclaim(True)
        return len(ids)

    def has_backlog(self, space: str) -> bool:
        return bool(self._database.rows(spaces.HAS_BACKLOG, (space,)))  # every lookup asks, so without a transaction

    def backlog(self, space: str, limit: int, now: float) -> Backlog | None:
        with self._database.reading() as connection:
            return spaces.backlog(connection, space, limit, now)

    def newest_in_backlog(self, space: str, owner: Owner, limit: int, now: float) -> dict[int, Entry]:
        with self._database.reading() as connection:
            return spaces.newest_in_backlog(connection, space, owner, limit, now)

    def add_index_data(self, space: str, index_data: Mapping[int, IndexData], through: int) -> None:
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
        self._buffer.count(owner, {counter: amount})

    def count_all(self, owner: Owner, amounts: Mapping[str, int]) -> None:
        self._buffer.count(owner, amounts)

    def append_journal(self, record: JournalRecord) -> None:
        if len(record.body) <= journal.room_for(record.kind, self._limits)[1]:
            self._buffer.append_journal(record)

    def read_journal(
        self, owners: OwnerFilter, kind: str, now: float, last: int | None = None
    ) -> Iterator[JournalRecord]:
        self._buffer.flush()
        with self._database.reading() as connection:
            return journal.read(connection, owners, kind, now - self._limits.history_seconds, last)

    def find_in_journal(self, owner: Owner, kind: str, tag: str, now: float) -> bytes | None:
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
        self._buffer.add_tags(id, tags)

    def timeline(self, owners: OwnerFilter, since: int) -> list[tuple[int, str, int]]:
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
        condition, arguments = entries.where(owners)
        counted = f"SELECT count(*) FROM (SELECT 1 FROM entries WHERE {condition} LIMIT ?) AS some_of"
        return int(self._database.rows(counted, [*arguments, limit])[0][0])

    def totals(self, namespace: str | None = None) -> Totals:
        with self._counter_snapshot() as (connection, pending):
            return usage.totals(connection, namespace, pending)

    def dump(self, owners: OwnerFilter, emit: Callable[[ExportRecord], None]) -> None:
        self._buffer.flush()
        with self._database.reading() as connection:
            connection.allow_long_transaction()
            for record in transfer.dump(connection, owners):
                emit(record)

    def load(self, name: str, read: Reader, overwrite: bool = False) -> ImportSummary:
        with self._writing() as connection:
            connection.allow_long_transaction()
            summary = Importer(connection, name, self._limits, self._clock(), overwrite).run(read)
        self._secret = None  # it may have been replaced
        return summary

    def check(self) -> CheckReport:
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
        return CheckReport(total, problems, repairs, waiting)

    def close(self) -> None:
        self._buffer.flush()
        self._database.close()

    @contextmanager
    def _writing(self, wait: float = LOCK_WAIT_SECONDS) -> Iterator[Connection]:
        """A transaction with the store to itself. It writes pending counts first, so eviction sees recent hits."""
        with self._database.writing(wait) as connection, self._buffer.drain() as batch:
            self._write_batch(connection, batch)
            yield connection
            connection.commit()

    def _write_beside_others(self, locks: Sequence[str], wait: float, work: Callable[[Connection], T]) -> T:
        """`work` is rolled back and run again if it turns out to need the store to itself."""
        if parallel := self._database.writing_in_parallel(locks, wait):
            if self._buffer.pending.hits or self._buffer.pending.tags:
                self._buffer.flush(wait=0)
            with suppress(NotAloneError), parallel as connection:
                return work(connection)
        with self._writing(wait) as connection:
            return work(connection)

    def _write_batch(self, connection: Connection, batch: Batch) -> None:
        if batch:
            usage.write_batch(connection, batch)
            for id, tags in batch.tags.items():
                entries.add_tags(connection, id, tags)
            journal.append(connection, batch.records, self._limits, self._clock())
            journal.add_to_timeline(connection, batch.counters, self._clock())

    @contextmanager
    def _counter_snapshot(self) -> Iterator[tuple[Connection, Batch]]:
        """A read transaction, and the buffered counts that it does not include."""
        self._buffer.flush(wait=0)
        with self._database.reading() as connection:
            with self._buffer.snapshot() as pending:
                connection.execute("SELECT 1 FROM state").fetchall()  # the first read starts the snapshot
            yield connection, pending

    def _write_buffer(self, wait: float) -> None:
        if parallel := self._database.writing_in_parallel(["counters and journal"], wait):
            with suppress(NotAloneError), parallel as connection, self._buffer.drain() as batch:
                self._write_batch(connection, batch)
                connection.commit()
                return
        with self._writing(wait):
            pass

    @abstractmethod
    def _reclaim(self, entries_deleted: bool) -> bool:
        """Give back the space of what was deleted. False if a reader is known to keep it in the files."""

    def _reset(self) -> None:
        self._buffer.reset()


def _key_ids(version_ids: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(map(key_id, version_ids)))
