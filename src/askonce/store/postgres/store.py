"""The store on PostgreSQL: the shared SQL, with vectors and words searched in the database."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from askonce.core.keys import OwnerFilter
from askonce.core.reports import CheckReport
from askonce.core.text import well_formed
from askonce.core.words import spaced
from askonce.store.cipher import Cipher
from askonce.store.postgres.claims import Claims
from askonce.store.postgres.connection import MAX_INDEXED_DIMENSIONS, distinct_words, literal
from askonce.store.postgres.database import Database
from askonce.store.records import StoreLimits, Vector
from askonce.store.sql import entries
from askonce.store.sql.store import Store

# A scope up to this size is searched exactly: an index over all scopes would have to wade through the others.
_EXACT_UP_TO = 2000

_ORPHANED_INDEXES = """SELECT indexname FROM pg_indexes WHERE schemaname = 'askonce' AND indexname ~ '^vectors_[0-9]+$'
    AND indexname NOT IN (SELECT 'vectors_' || id FROM spaces)
    AND pg_has_role((SELECT relowner FROM pg_class WHERE oid = 'vectors'::regclass), 'USAGE')"""


class PostgresStore(Store):
    """The store in a Postgres database, which several machines can share."""

    is_local = False
    _database: Database

    def __init__(
        self, url: str, limits: StoreLimits, clock: Callable[[], float], read_only: bool, cipher: Cipher
    ) -> None:
        super().__init__(Database(url, read_only, cipher), limits, clock)
        self.location = self._database.location
        self._claims = [Claims(self._database)]

    def claim(self, id: str) -> Callable[[], None] | None:
        return self._claims[-1].claim(id)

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
        seen: set[str] = set()
        for (number,) in self._database.rows("SELECT id FROM spaces WHERE name = ?", (space,)):
            while True:
                rows = self._shortlist(number, vector, owners, group, shortlist)
                for id, expires_at, product in rows:
                    if (similarity := _rounded(product)) < floor:
                        return
                    if expires_at > now and id not in seen:
                        seen.add(id)
                        yield id, similarity
                if len(rows) < shortlist:
                    return
                shortlist *= 4

    def similarity(self, space: str, vector: Vector, id: str) -> float:
        [(product,)] = self._database.rows(
            """SELECT -min(vector <#> CAST(? AS halfvec)) FROM vectors
               WHERE space = (SELECT id FROM spaces WHERE name = ?)
               AND revision = (SELECT revision FROM entries WHERE id = ?)""",
            (literal(vector), space, id),
        )
        return _rounded(product or 0.0)

    def search_words(self, term: str, owners: OwnerFilter, limit: int, now: float) -> list[str]:
        if not (words := distinct_words(self._database.cipher.indexed(spaced(well_formed(term))))):
            return []
        condition, arguments = entries.where(owners)
        rows = self._database.rows(
            f"""WITH holding AS MATERIALIZED (SELECT revision FROM words WHERE stems @> stems_of(?))
                SELECT id FROM (
                    SELECT revision FROM holding
                    UNION SELECT entries.revision FROM holding JOIN entries ON shared_prompt = -holding.revision
                ) AS found JOIN entries USING (revision)
                WHERE expires_at > ? AND {condition} ORDER BY revision DESC LIMIT ?""",
            [words, now, *arguments, limit],
        )
        return [id for (id,) in rows]

    def check(self) -> CheckReport:
        report = super().check()
        unindexed = self._database.rows(
            """SELECT id, (SELECT vector_dims(vector) FROM vectors WHERE space = id LIMIT 1) FROM spaces
               WHERE to_regclass('vectors_' || id) IS NULL"""
        )
        repairs = []
        for space, dimensions in unindexed:
            if dimensions and dimensions <= MAX_INDEXED_DIMENSIONS:
                with self._database.writing() as connection:
                    connection.index_space(space, dimensions)
                repairs.append(f"rebuilt the index vectors_{space}")
        return replace(report, repairs=report.repairs + repairs)

    def close(self) -> None:
        self._claims[-1].close()
        super().close()

    def _shortlist(
        self, space: int, vector: Vector, owners: OwnerFilter, group: str | None, limit: int
    ) -> list[tuple[str, float, float]]:
        condition, arguments = entries.where(owners)
        scope = f"space = {space:d} AND {condition}" + (" AND grouping = ?" if group else "")
        arguments += [group] if group else []
        kind, asked = f"halfvec({len(vector):d})", literal(vector)

        def search(distance: str) -> list[tuple[str, float, float]]:
            return self._database.rows(
                f"""WITH near AS MATERIALIZED (
                        SELECT revision, {distance} AS distance FROM vectors WHERE {scope} ORDER BY 2 LIMIT ?
                    ) SELECT id, expires_at, -distance FROM near JOIN entries USING (revision)
                    ORDER BY distance + 0, revision DESC""",
                [asked, *arguments, limit],
            )

        [(size,)] = self._database.rows(
            f"SELECT count(*) FROM (SELECT FROM vectors WHERE {scope} LIMIT {_EXACT_UP_TO + 1}) AS some_of", arguments
        )
        # Only this form of the expression uses the index. If it returns too few rows, search exactly.
        if size > _EXACT_UP_TO and len(rows := search(f"vector::{kind} <#> CAST(? AS {kind})")) == limit:
            return rows
        return search("(vector <#> CAST(? AS halfvec)) + 0") if size else []

    def _reclaim(self, entries_deleted: bool) -> bool:
        with self._database.connection() as connection:
            connection.session.reply_timeout = None
            # A space's number is never used again, and every write would go on consulting its index.
            for (index,) in connection.execute(_ORPHANED_INDEXES).fetchall():
                connection.execute(f"DROP INDEX CONCURRENTLY IF EXISTS {index}")
            connection.execute(
                "VACUUM entries, texts, prompts, words, tags, links, vectors, snapshots, journal, chunks, verdicts"
            )
        return True

    def _reset(self) -> None:
        super()._reset()
        self._claims.append(Claims(self._database))  # the parent's stay referenced, and so are never closed here


def _rounded(product: float) -> float:
    """To the precision of the stored float16 values, so that equal texts score exactly 1."""
    return 1.0 if product > 0.9995 else round(product, 4)
