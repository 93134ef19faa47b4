"""The store on SQLite: the shared SQL, with flat index files for vectors and FTS5 for words."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from askonce.config.limits import UNBOUNDED
from askonce.core import reports, words
from askonce.core.errors import StoreFullError
from askonce.core.keys import OwnerFilter
from askonce.core.text import well_formed
from askonce.store.cipher import Cipher
from askonce.store.records import StoreLimits, Vector
from askonce.store.sql import entries
from askonce.store.sql.dialect import Connection
from askonce.store.sql.purges import Step
from askonce.store.sql.store import Store
from askonce.store.sqlite import claims
from askonce.store.sqlite.database import Database

if TYPE_CHECKING:
    from askonce.store.sqlite.flat_index import FlatIndex

_ABANDONED_SECONDS = 600
_FIRST_STEP = 256


class SqliteStore(Store):
    """The store in a local SQLite file."""

    is_local = True
    _database: Database

    def __init__(
        self, folder: Path, limits: StoreLimits, clock: Callable[[], float], read_only: bool, cipher: Cipher
    ) -> None:
        super().__init__(Database(folder, read_only, cipher), limits, clock)
        self.location, self._folder = str(folder), folder
        self._reserves = limits.whole.bytes != UNBOUNDED  # a recording is kept under version control
        self._indexes: dict[int, FlatIndex] = {}
        self._database.on_replaced = self._forget

    def secret(self) -> bytes:
        self._database.follow_file()
        return super().secret()

    def is_present(self) -> bool:
        return self._database.is_present()

    def change_mark(self) -> object:
        return self._database.change_mark()

    def claim(self, id: str) -> Callable[[], None] | None:
        return claims.claim(self._folder, id)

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
        for (number,) in self._database.rows("SELECT id FROM spaces WHERE name = ?", (space,)):
            yield from self._index(number).nearest(vector, owners, group, floor, shortlist, now)

    def may_be_grouped(self, space: str, vector: Vector, group: str, floor: float) -> bool:
        numbers = self._database.rows("SELECT id FROM spaces WHERE name = ?", (space,))
        return any(self._index(number).may_be_grouped(vector, group, floor) for (number,) in numbers)

    def similarity(self, space: str, vector: Vector, id: str) -> float:
        from askonce.store.sqlite.flat_index import cosines

        rows = self._database.rows(
            """SELECT vector FROM vectors WHERE space = (SELECT id FROM spaces WHERE name = ?)
               AND revision = (SELECT revision FROM entries WHERE id = ?)""",
            (space, id),
        )
        return max(cosines([blob for (blob,) in rows], vector)) if rows else 0.0

    def search_words(self, term: str, owners: OwnerFilter, limit: int, now: float) -> list[str]:
        # As one quoted phrase, so that nothing in it is read as an operator.
        term = words.spaced(well_formed(term))
        phrase = '"' + term.replace("\0", " ").replace('"', '""') + '"'
        if (cipher := self._database.cipher).key_id:  # the index knows no order, and hashes need no quotes
            phrase = cipher.indexed(term) or '""'
        condition, arguments = entries.where(owners)
        wanted, arguments = f"words MATCH ? AND expires_at > ? AND {condition}", [phrase, now, *arguments]
        rows = self._database.rows(
            f"""SELECT id FROM (
                    SELECT * FROM (SELECT revision, id FROM words CROSS JOIN entries ON revision = words.rowid
                                   WHERE {wanted} ORDER BY words.rowid DESC LIMIT ?)
                    UNION SELECT revision, id FROM words CROSS JOIN entries ON shared_prompt = -words.rowid
                          WHERE {wanted} AND words.rowid < 0
                ) ORDER BY revision DESC LIMIT ?""",
            [*arguments, limit, *arguments, limit],
        )
        return [id for (id,) in rows]

    def check(self) -> reports.CheckReport:
        [(verdict,)] = self._database.rows("PRAGMA integrity_check(1)")
        if verdict != "ok":
            raise self._database.mark_corrupt(" ".join(verdict.split()))
        report = super().check()
        indexes = [self._index(number) for (number,) in self._database.rows("SELECT id FROM spaces")]
        rebuilt = [f"rebuilt {index.path.name} from the database" for index in indexes if index.repair()]
        self._remove_index_files(keep=[index.path for index in indexes])
        return replace(report, repairs=report.repairs + rebuilt)

    def close(self) -> None:
        super().close()
        self._indexes = {}

    def _disk_is_full(self) -> bool:
        return self._database.reserve.disk_is_full()

    def _require_room(self, connection: Connection) -> None:
        if self._reserves:
            self._database.reserve.keep(connection)

    def _purge(self, step: Step) -> list[str]:
        with suppress(StoreFullError):
            return super()._purge(step)
        self._buffer.discard_history()  # it cannot be written first, and might quote what is deleted
        removed: list[str] = []

        def attempt(most: int) -> bool:
            with self._writing(adds=False) as connection:
                # Zeroing the freed pages would put them all in the log. They are cut off the file afterwards.
                connection.execute("PRAGMA secure_delete = FAST")
                try:
                    ids, done = step(connection, most)
                finally:
                    connection.execute("PRAGMA secure_delete = ON")
            removed[:0] = ids
            return done

        self._in_steps(attempt, self._vacuum)
        return removed

    def _in_steps(self, *attempts: Callable[[int], bool]) -> None:
        """Each is given as much to do as the reserve has room for, at first everything, until it says it is done."""
        with self._database.reserve.spent():
            for attempt in attempts:
                most, done = 0, False
                while not done:
                    self._empty_log()
                    try:
                        done, most = attempt(most), most + math.ceil(most / 4)
                    except StoreFullError:
                        if most == 1:
                            raise
                        most = most // 2 or _FIRST_STEP
            self._empty_log()

    def _vacuum(self, most: int) -> bool:
        with self._database.connection() as connection:
            before = connection.execute("PRAGMA freelist_count").fetchone()
            connection.executescript(f"PRAGMA incremental_vacuum({most});")
            return not most or connection.execute("PRAGMA freelist_count").fetchone() in (before, (0,))

    def _empty_log(self) -> bool:
        """Until that is done, the files hold what was deleted."""
        with suppress(StoreFullError), self._database.connection() as connection:
            return connection.empty_log()
        return False

    def _write_buffer(self, wait: float) -> None:
        if self.is_present():  # counts alone do not bring a removed folder back
            super()._write_buffer(wait)

    def _forget(self) -> None:
        """What was known of a store that has been removed or replaced."""
        self._indexes, self._secret = {}, None
        self._buffer.discard()

    def _reclaim(self, entries_deleted: bool) -> bool:
        if entries_deleted:  # an index keeps each prompt's signature until it is rebuilt
            self._remove_index_files(keep=())
        try:
            self._vacuum(0)
        except StoreFullError:
            self._in_steps(self._vacuum)
        if emptied := self._empty_log():
            self._database.reserve.trim()
        return emptied

    def _index(self, space: int) -> FlatIndex:
        if (index := self._indexes.get(space)) is None:
            # Imported here, so that exact reads never pay for NumPy.
            from askonce.store.sqlite.flat_index import FlatIndex

            [(store_id,)] = self._database.rows("SELECT store_id FROM state")
            index = self._indexes.setdefault(space, FlatIndex(self._database, store_id, space))
        return index

    def _remove_index_files(self, keep: Sequence[Path]) -> None:
        self._indexes = {number: index for number, index in self._indexes.items() if index.path in keep}
        for path in self._folder.glob("vectors-*.index*"):
            with suppress(OSError):
                being_written = path.suffix == ".tmp" and time.time() - path.stat().st_mtime < _ABANDONED_SECONDS
                if path not in keep and not being_written:
                    path.unlink()

    def _reset(self) -> None:
        super()._reset()
        self._indexes = {}
