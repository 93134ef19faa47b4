"""Nearest-neighbour search in one space.

The index is a snapshot file plus the vectors added since, which each search first reads from the
database. It only proposes candidates: the database says which still exist and how similar they are.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from askonce.core.keys import OwnerFilter
from askonce.store.records import Vector
from askonce.store.sqlite import index_file, signatures
from askonce.store.sqlite.connection import STORED_AS
from askonce.store.sqlite.database import Database
from askonce.store.sqlite.index_file import Snapshot
from askonce.store.sqlite.signatures import EMPTY, GROUP, ID, NAMESPACE, PRINCIPAL, Table, label

_MIN_TAIL, _MAX_TAIL = 64, 8192
_MAX_DELETED_COUNT = 2048
_BATCH = 8192

_ROWS = """SELECT vectors.id, namespace, principal, grouping, vector
           FROM vectors CROSS JOIN entries USING (revision) WHERE +space = ?"""
_LAST_JOINED = "SELECT coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'agreements'), 0)"
# The vectors of entries that have joined a group since, and the new vectors of those that had.
_GROUPED = """SELECT vectors.id FROM agreements CROSS JOIN vectors USING (revision) WHERE space = ?1 AND joined > ?2
              UNION SELECT id FROM vectors CROSS JOIN agreements USING (revision) WHERE +space = ?1 AND id > ?3"""


def decode(blobs: Sequence[bytes]) -> NDArray[np.float32]:
    return np.frombuffer(b"".join(blobs), STORED_AS).reshape(len(blobs), -1).astype(np.float32)


def cosines(blobs: Sequence[bytes], vector: Vector) -> list[float]:
    # Rounded to the precision of the stored float16 values, so that equal texts score exactly 1.
    products = np.einsum("ij,j->i", decode(blobs), vector).astype(np.float64)
    return list(np.where(products > 0.9998, 1.0, products.round(4)).tolist())


class FlatIndex:
    """A brute-force vector index of one space: a snapshot file plus the rows written since."""

    def __init__(self, database: Database, store_id: str, space: int) -> None:
        self._database, self._store_id, self._space = database, store_id, space
        self.path = database.path.with_name(f"vectors-{space}.index")
        self._lock = threading.RLock()
        self._snapshot: Snapshot | None = None
        self._tail = EMPTY
        self._through = 0
        self._grouped, self._grouped_through = EMPTY, (0, 0)
        self._deleted_count = 0
        self._erasures_seen: object = None

    def nearest(
        self, vector: Vector, owners: OwnerFilter, group: str | None, floor: float, shortlist: int, now: float
    ) -> Iterator[tuple[str, float]]:
        wanted = {GROUP: group} if group else {NAMESPACE: owners.namespace, PRINCIPAL: owners.principal}
        filters = {field: label(value) for field, value in wanted.items() if value is not None}
        bits = signatures.sign_bits(vector[None])
        parts = [signatures.candidates(table, bits, filters, floor) for table in self._current()]
        done, furthest = -1, signatures.cutoff(floor)
        while done < furthest:
            reached = min(furthest, _distance_of_nth([distances for _, distances in parts], shortlist))
            ids = [
                id
                for all_ids, distances in parts
                for id in all_ids[np.flatnonzero((distances <= reached) & (distances > done))].tolist()
            ]
            below_floor = 0
            # Newest first, in slices: thousands of equal vectors cannot be told apart by distance.
            for end in range(len(ids), 0, -4 * shortlist):
                for id, similarity in self._rescore(ids[max(0, end - 4 * shortlist) : end], vector, owners, group, now):
                    if similarity >= floor:
                        yield id, similarity
                    else:
                        below_floor += 1
            # Once the shortlist runs well below the floor, a longer one holds nothing better.
            if below_floor * 2 >= shortlist:
                return
            done, shortlist = reached, shortlist * 4

    def may_be_grouped(self, vector: Vector, group: str, floor: float) -> bool:
        """By the signatures of the members of groups alone. Those that have left are kept until the next snapshot."""
        with self._lock:
            tables = self._current()
            last, (joined, through) = self._database.rows(_LAST_JOINED)[0][0], self._grouped_through
            if (last, self._through) != (joined, through):
                new = self._database.rows(_GROUPED, (self._space, joined, through if joined else self._through))
                ids = np.array(new, np.uint64).ravel()
                found = [each[:, np.searchsorted(each[ID], ids).clip(max=each.shape[1] - 1)] for each in tables]
                added = [each[:, each[ID] == ids] for each in found]
                self._grouped = np.concatenate([self._grouped, *added], axis=1)
                self._grouped_through = last, self._through
            grouped = self._grouped
        if not grouped.size:
            return False
        _, distances = signatures.candidates(grouped, signatures.sign_bits(vector[None]), {GROUP: label(group)}, floor)
        return bool((distances <= signatures.cutoff(floor, sigmas=3)).any())

    def repair(self) -> bool:
        """Compare the file with the database and write it anew. Returns whether it was wrong."""
        with self._lock:
            self._erasures_seen = self._erasures()
            found = index_file.read(self.path, self._store_id)
            expected, through = self._read_since(0)
            if found is None:
                wrong = self.path.exists()
            else:
                covered = expected[:, expected[ID] <= found.through]
                wrong = not _nearly_equal(found.table[:, np.isin(found.table[ID], covered[ID])], covered)
            self._write(expected, through)
        return wrong

    def _rescore(
        self, ids: Sequence[int], vector: Vector, owners: OwnerFilter, group: str | None, now: float
    ) -> list[tuple[str, float]]:
        rows = self._database.rows(
            """SELECT entries.id, vector, expires_at > ? AND namespace = coalesce(?, namespace)
                      AND principal = coalesce(?, principal) AND grouping = coalesce(?, grouping)
               FROM json_each(?) CROSS JOIN vectors ON vectors.id = value CROSS JOIN entries USING (revision)""",
            (now, *owners, group, str(ids[::-1])),
        )
        self._deleted_count += len(ids) - len(rows)
        rows = [row for row in rows if row[2]]
        scores = cosines([row[1] for row in rows], vector) if rows else []
        return sorted(zip([row[0] for row in rows], scores, strict=True), key=lambda pair: -pair[1])

    def _current(self) -> list[Table]:
        with self._lock:
            snapshot = self._snapshot
            # Reading a mapped file that someone has cut short would kill the process.
            if snapshot is None or not self._unchanged(snapshot):
                snapshot = self._load()
            added, self._through = self._read_since(self._through)
            if added.size:
                self._tail = np.concatenate([self._tail, added], axis=1)
            longest_tail = min(_MAX_TAIL, max(_MIN_TAIL, snapshot.table.shape[1] // 8))
            if self._tail.shape[1] > longest_tail or self._deleted_count > _MAX_DELETED_COUNT:
                snapshot = self._compact(snapshot)
            return [table for table in (snapshot.table, self._tail) if table.size]

    def _unchanged(self, snapshot: Snapshot) -> bool:
        try:
            return snapshot.stamp is None or snapshot.stamp == index_file.stamp_of(self.path.stat())
        except OSError:
            return False

    def _load(self) -> Snapshot:
        self._erasures_seen = self._erasures()
        snapshot = index_file.read(self.path, self._store_id)
        if snapshot is None or not self._belongs_to_database(snapshot):
            return self._write(*self._read_since(0))
        return self._use_snapshot(snapshot)

    def _belongs_to_database(self, snapshot: Snapshot) -> bool:
        """A database restored from a backup has a different history from the file beside it."""
        if snapshot.through > self._last_vector():
            return False
        newest = _to_table(
            self._database.rows(
                f"{_ROWS} AND vectors.id <= ? ORDER BY vectors.id DESC LIMIT 1", (self._space, snapshot.through)
            )
        )
        return _nearly_equal(snapshot.table[:, np.isin(snapshot.table[ID], newest[ID])], newest)

    def _compact(self, snapshot: Snapshot) -> Snapshot:
        table = np.concatenate([snapshot.table, self._tail], axis=1)
        [(existing,)] = self._database.rows("SELECT count(*) FROM vectors WHERE space = ?", (self._space,))
        if self._deleted_count > _MAX_DELETED_COUNT or existing < 0.9 * table.shape[1]:
            ids = self._database.rows("SELECT id FROM vectors WHERE space = ?", (self._space,))
            table = table[:, np.isin(table[ID], np.array(ids, np.uint64))]
        return self._write(table, self._through)

    def _write(self, table: Table, through: int) -> Snapshot:
        """An erasure removes the file. A table that was read before it must not bring the erased signatures back."""
        snapshot = index_file.write(self.path, self._store_id, table, through)
        if self._erasures() != self._erasures_seen:
            with suppress(OSError):
                self.path.unlink()
        return self._use_snapshot(snapshot)

    def _erasures(self) -> object:
        return self._database.rows("SELECT count(*), max(at) FROM erasures")

    def _use_snapshot(self, snapshot: Snapshot) -> Snapshot:
        self._snapshot, self._tail, self._through, self._deleted_count = snapshot, EMPTY, snapshot.through, 0
        self._grouped, self._grouped_through = EMPTY, (0, 0)
        return snapshot

    def _last_vector(self) -> int:
        rows = self._database.rows("SELECT seq FROM sqlite_sequence WHERE name = 'vectors'")
        return int(rows[0][0]) if rows else 0

    def _read_since(self, start: int) -> tuple[Table, int]:
        end = self._last_vector()
        if end <= start:
            return EMPTY, start
        with self._database.connection() as connection:
            rows = connection.execute(f"{_ROWS} AND vectors.id > ? AND vectors.id <= ?", (self._space, start, end))
            tables = [_to_table(batch) for batch in iter(lambda: rows.fetchmany(_BATCH), [])]
        return np.concatenate([EMPTY, *tables], axis=1), end


def _to_table(rows: Sequence[Any]) -> Table:
    if not rows:
        return EMPTY
    labels = np.array([(row[0], label(row[1]), label(row[2]), label(row[3])) for row in rows], np.uint64)
    return np.concatenate([labels.T, signatures.sign_bits(decode([row[4] for row in rows]))])


def _nearly_equal(one: Table, other: Table) -> bool:
    """Equal except for up to two sign bits per vector, which rounding can flip at another batch size."""
    bits = signatures.BITS
    return np.array_equal(one[:bits], other[:bits]) and bool(
        (signatures.count_bits(one[bits:] ^ other[bits:]).sum(axis=0) <= 2).all()
    )


def _distance_of_nth(distances: Sequence[NDArray[np.uint16]], n: int) -> int:
    if sum(map(len, distances)) <= n:
        return 64 * signatures.WORDS
    return int(np.partition(np.concatenate(distances), n - 1)[n - 1])
