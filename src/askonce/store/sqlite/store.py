"""The store protocol on SQLite: each method is one transaction over the modules beside it."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from sqlite3 import Connection
from typing import TYPE_CHECKING

from askonce.core import forking
from askonce.core.entry import Entry
from askonce.core.keys import Key, Owner, Reach
from askonce.core.results import CheckReport, Stored
from askonce.core.text import digest, well_formed
from askonce.store.protocol import Order
from askonce.store.records import (
    Answer,
    Backlog,
    Bounds,
    Census,
    Derived,
    Edge,
    Fingerprint,
    Lesson,
    Note,
    Selector,
    Terms,
    Ticket,
    Vector,
)
from askonce.store.sqlite import consistency, entries, graph, invalidation, journal, lessons, spaces, usage
from askonce.store.sqlite.database import LOCK_WAIT_SECONDS, Database
from askonce.store.tally import Tally

if TYPE_CHECKING:
    from askonce.store.sqlite.flat_index import FlatIndex

# How long a write waits for the lock when its caller wanted an answer, not a write.
_BRIEF_WAIT_SECONDS = 2.0
_ABANDONED_SECONDS = 600
_READ = f"{entries.SELECT} WHERE id = ?"
_ORDERS = {"newest": "revision DESC", "hits": "hits DESC, revision DESC"}


class SqliteStore:
    def __init__(self, folder: Path, bounds: Bounds, clock: Callable[[], float], read_only: bool = False) -> None:
        self.location = str(folder)
        self._bounds, self._clock = bounds, clock
        self._database = Database(folder, read_only)
        self._tally = Tally(self._write_tally)
        self._indexes: dict[int, FlatIndex] = {}
        forking.in_forked_child(self, SqliteStore._start_afresh)

    def secret(self) -> bytes:
        return bytes(self._database.rows("SELECT secret FROM state")[0][0])

    def read(self, id: str, now: float) -> Entry | None:
        rows = self._database.rows(_READ, (id,))
        if not rows:
            return None
        entry = entries.from_row(rows[0], now)
        if pending := self._tally.pending.hits.get(id):
            entry.hit_count += pending[0]
            entry.last_accessed_at = pending[1]
        return entry

    def scan(
        self, reach: Reach, selectors: Sequence[Selector], order: Order, limit: int, offset: int, now: float
    ) -> list[Entry]:
        self._tally.flush(wait=0)
        condition, arguments = entries.where(reach, selectors)
        rows = self._database.rows(
            f"SELECT id FROM entries WHERE {condition} ORDER BY {_ORDERS[order]} LIMIT ? OFFSET ?",
            [*arguments, limit, offset],
        )
        return [entry for (id,) in rows if (entry := self.read(id, now))]

    def fingerprints(self, id: str) -> list[Fingerprint]:
        with self._database.connection() as connection:
            return graph.fingerprints(connection, id)

    def edges(self, id: str) -> list[Edge]:
        with self._database.connection() as connection:
            return graph.edges(connection, id)

    def ticket(self, key: Key, parents: Sequence[str]) -> Ticket:
        with self._database.reading() as connection:
            return invalidation.ticket(connection, key, parents)

    def outdated(self, key: Key, terms: Terms, ticket: Ticket) -> bool:
        with self._database.reading() as connection:
            return invalidation.outdated(connection, key, terms, ticket)

    def write(
        self, key: Key, answer: Answer, terms: Terms, derived: Derived, now: float, ticket: Ticket | None
    ) -> Stored | None:
        with self._writing(_BRIEF_WAIT_SECONDS if ticket else LOCK_WAIT_SECONDS) as connection:
            if ticket and invalidation.outdated(connection, key, terms, ticket):
                return None
            parents = graph.parent_digests(connection, key, terms.parents)
            revision = entries.insert(connection, key, answer, terms, now, self._bounds.max_bytes)
            graph.set_origins(connection, key.id, parents, terms.fingerprints)
            invalidation.delete(connection, graph.built_on_other_answer(connection, key.id, digest(answer.text)))
            spaces.add(connection, revision, derived.points)
            if answer.embed == "never":
                spaces.pass_over(connection, revision)
            evicted = usage.evict(connection, self._bounds, key.id, now)
            others = [(id, weight) for id, weight in derived.similar if id not in parents]
            linked = graph.link_similar(connection, revision, others)
            usage.add(connection, *key.owner, "sets")
        return Stored(key.id, len(parents) + linked, evicted)

    def invalidate(self, reach: Reach, selector: Selector, cascade: bool, dry_run: bool) -> list[str]:
        if dry_run:
            with self._database.reading() as connection:
                return invalidation.find(connection, reach, selector, cascade)
        with self._writing() as connection:
            invalidation.record(connection, reach, [selector])
            return invalidation.delete(connection, invalidation.find(connection, reach, selector, cascade))

    def erase(self, tag: str, hashes: Sequence[str]) -> list[str]:
        everyone, selector = Reach(None, None), Selector("tag", tag)
        with self._writing() as connection:
            invalidation.record(connection, everyone, [selector])
            removed = invalidation.delete(connection, invalidation.find(connection, everyone, selector, True))
            connection.executemany("DELETE FROM rejections WHERE instr(principal, ?)", [(each,) for each in hashes])
            journal.erase(connection, everyone, tag, self._clock())
            connection.execute("INSERT INTO words (words) VALUES ('optimize')")  # or it would keep their words
        self._database.shrink()
        if removed:  # the index keeps a sketch of each prompt until it is rebuilt
            self._remove_index_files(keep=())
        return removed

    def restrict(self, ids: Sequence[str]) -> None:
        with self._writing(_BRIEF_WAIT_SECONDS) as connection:
            connection.executemany("UPDATE entries SET exact_only = 1 WHERE id = ?", [(id,) for id in ids])

    def lesson(self, namespace: str, topic: str) -> Lesson:
        with self._database.connection() as connection:
            return lessons.read(connection, namespace, topic)

    def learn(self, namespace: str, topic: str, change: Callable[[Lesson], Lesson]) -> Lesson:
        with self._writing(_BRIEF_WAIT_SECONDS) as connection:
            return lessons.update(connection, namespace, topic, change)

    def reject(self, prompts: Sequence[str], entry: Entry) -> None:
        rows = [(prompt, entry.id, digest(entry.response), *entry.owner) for prompt in prompts]
        with self._writing() as connection:
            connection.executemany("INSERT OR IGNORE INTO rejections VALUES (?, ?, ?, ?, ?)", rows)

    def is_rejected(self, prompts: Sequence[str], entry: Entry) -> bool:
        marks = ", ".join("?" * len(prompts))
        rows = self._database.rows(f"SELECT id, response FROM rejections WHERE prompt IN ({marks})", prompts)
        return any(id == entry.id or response == digest(entry.response) for id, response in rows)

    def clear(self, reach: Reach) -> int:
        with self._writing() as connection:
            invalidation.record(connection, reach, [Selector("all")])
            condition, arguments = entries.where(reach)
            connection.execute(f"DELETE FROM rejections WHERE {condition}", arguments)
            journal.erase(connection, reach, None, self._clock())
            ids = entries.select_ids(connection, reach, Selector("all"))
            if connection.execute("SELECT count(*) FROM entries").fetchone() == (len(ids),):
                entries.remove_all(connection)
            else:
                entries.remove(connection, ids)
                connection.execute("INSERT INTO words (words) VALUES ('optimize')")
        self._database.shrink()
        self._remove_index_files(keep=())
        return len(ids)

    def nearest(
        self, space: str, vector: Vector, reach: Reach, group: str | None, floor: float, shortlist: int, now: float
    ) -> Iterator[tuple[str, float]]:
        for (number,) in self._database.rows("SELECT id FROM spaces WHERE name = ?", (space,)):
            yield from self._index(number).nearest(vector, reach, group, floor, shortlist, now)

    def similarity(self, space: str, vector: Vector, id: str) -> float:
        from askonce.store.sqlite.flat_index import cosines

        rows = self._database.rows(
            """SELECT vector FROM vectors WHERE space = (SELECT id FROM spaces WHERE name = ?)
               AND revision = (SELECT revision FROM entries WHERE id = ?)""",
            (space, id),
        )
        return max(cosines([blob for (blob,) in rows], vector)) if rows else 0.0

    def mentions(self, term: str, reach: Reach, limit: int, now: float) -> list[str]:
        # As one quoted phrase, so that nothing in it is read as an operator.
        phrase = '"' + well_formed(term).replace("\0", " ").replace('"', '""') + '"'
        condition, arguments = entries.where(reach, by_owner=False)
        rows = self._database.rows(
            f"""SELECT id FROM words CROSS JOIN entries ON revision = words.rowid
                WHERE words MATCH ? AND expires_at > ? AND {condition} ORDER BY words.rowid DESC LIMIT ?""",
            [phrase, now, *arguments, limit],
        )
        return [id for (id,) in rows]

    def backlog(self, space: str, limit: int, now: float) -> Backlog | None:
        with self._database.reading() as connection:
            return spaces.backlog(connection, space, limit, now)

    def fill(self, space: str, derived: Mapping[int, Derived], through: int) -> None:
        with self._writing(_BRIEF_WAIT_SECONDS) as connection:
            for revision, each in derived.items():
                if connection.execute("SELECT 1 FROM entries WHERE revision = ?", (revision,)).fetchone():
                    spaces.add(connection, revision, each.points)
                    graph.link_similar(connection, revision, each.similar)
            spaces.advance(connection, space, through)

    def count(self, owner: Owner, counter: str, amount: int = 1) -> None:
        self._tally.count(owner, {counter: amount})

    def count_all(self, owner: Owner, amounts: Mapping[str, int]) -> None:
        self._tally.count(owner, amounts)

    def note(self, note: Note) -> None:
        if len(note.body) <= self._bounds.history_bytes:
            self._tally.note(note)

    def notes(self, reach: Reach, kind: str, now: float) -> list[Note]:
        self._tally.flush()
        with self._database.connection() as connection:
            return journal.read(connection, reach, kind, now - self._bounds.history_seconds)

    def timeline(self, reach: Reach) -> list[tuple[int, str, int]]:
        self._tally.flush(wait=0)
        with self._database.connection() as connection:
            return journal.timeline(connection, reach)

    def record_hit(self, entry: Entry, counter: str, now: float) -> None:
        self._tally.record_hit(entry, counter, now)

    def census(self, reach: Reach, now: float) -> Census:
        self._tally.flush(wait=0)
        with self._database.reading() as connection:
            with self._tally.settled() as pending:
                connection.execute("SELECT 1 FROM state").fetchall()  # the first read fixes what is seen
            return usage.census(connection, reach, pending, now)

    def check(self) -> CheckReport:
        with self._database.reading() as connection:
            if damage := consistency.damage(connection):
                raise self._database.report_damage(damage)
            problems, repairable = consistency.faults(connection), consistency.needs_repair(connection)
            waiting = consistency.awaiting_vectors(connection)
            (total,) = connection.execute("SELECT count(*) FROM entries").fetchone()
            indexes = [number for (number,) in connection.execute("SELECT id FROM spaces")]
        repairs = []
        if repairable:
            with self._writing() as connection:
                repairs = consistency.repair(connection)
        for index in map(self._index, indexes):
            if index.repair():
                repairs.append(f"rebuilt {index.path.name} from the database")
        self._remove_index_files(keep=[self._index(number).path for number in indexes])
        return CheckReport(total, problems, repairs, waiting)

    def close(self) -> None:
        self._tally.flush()
        self._database.close()
        self._indexes = {}

    @contextmanager
    def _writing(self, wait: float = LOCK_WAIT_SECONDS) -> Iterator[Connection]:
        """Every write takes the pending counts along, so eviction sees the latest hits."""
        with self._database.writing(wait) as connection, self._tally.drain() as batch:
            usage.write_batch(connection, batch)
            if batch:
                journal.append(connection, batch.notes, self._bounds, self._clock())
                journal.add_to_timeline(connection, batch.counters, self._clock())
            yield connection
            connection.commit()

    def _write_tally(self, wait: float) -> None:
        with self._writing(wait):
            pass

    def _index(self, space: int) -> "FlatIndex":
        if (index := self._indexes.get(space)) is None:
            # Imported here, so that exact reads never pay for NumPy.
            from askonce.store.sqlite.flat_index import FlatIndex

            [(store_id,)] = self._database.rows("SELECT store_id FROM state")
            index = self._indexes.setdefault(space, FlatIndex(self._database, store_id, space))
        return index

    def _remove_index_files(self, keep: Sequence[Path]) -> None:
        self._indexes = {number: index for number, index in self._indexes.items() if index.path in keep}
        for path in Path(self.location).glob("vectors-*.index*"):
            with suppress(OSError):
                being_written = path.suffix == ".tmp" and time.time() - path.stat().st_mtime < _ABANDONED_SECONDS
                if path not in keep and not being_written:
                    path.unlink()

    def _start_afresh(self) -> None:
        self._tally.reset()
        self._indexes = {}
