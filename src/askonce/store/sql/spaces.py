"""Rows of vectors, and how far each space has caught up with the entries."""

import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from askonce.core.entry import Entry
from askonce.core.keys import Owner
from askonce.store.cipher import UndecryptableError
from askonce.store.records import Backlog, Point
from askonce.store.sql import entries, locking
from askonce.store.sql.dialect import Connection

# Processes with different settings share a store, each with its own spaces. The idlest are dropped.
MAX_SPACES = 16

HAS_BACKLOG = """SELECT 1 FROM entries WHERE revision > coalesce((SELECT through FROM spaces WHERE name = ?), 0)
                 ORDER BY revision LIMIT 1"""
_ADVANCE = """UPDATE spaces SET through = :revision WHERE through < :revision
           AND NOT EXISTS (SELECT 1 FROM entries WHERE revision > through AND revision < :revision)"""


def add(connection: Connection, revision: int, points: Mapping[str, Sequence[Point]]) -> None:
    for name, listed in points.items():
        space = _open(connection, name, keep=list(points))
        present = connection.execute("SELECT 1 FROM vectors WHERE space = ? AND revision = ?", (space, revision))
        if present.fetchone() is None:
            connection.add_vectors(space, revision, listed)
        locking.defer(connection, f"{_ADVANCE} AND id = :space", {"space": space, "revision": revision})


def skip_revisions(connection: Connection, revisions: Sequence[int]) -> None:
    with connection.batch():
        for revision in revisions:
            locking.defer(connection, _ADVANCE, {"revision": revision})


def rewind(connection: Connection, revision: int, done: Collection[str]) -> None:
    """A later revision may have been committed first, and the other spaces have moved past this one unseen."""
    if connection.parallel:
        locking.defer(
            connection,
            """UPDATE spaces SET through = :revision - 1
               WHERE through >= :revision AND name NOT IN (SELECT value FROM json_each(:done))""",
            {"revision": revision, "done": json.dumps(list(done))},
        )


def advance(connection: Connection, name: str, through: int, offered: Collection[int]) -> None:
    """It stops short of an entry that was committed after the backlog was read, and so was not among `offered`."""
    locking.defer(
        connection,
        """UPDATE spaces SET through = coalesce((
               SELECT revision - 1 FROM entries WHERE revision > through AND revision <= :through AND searchable = 1
               AND revision NOT IN (SELECT CAST(value AS bigint) FROM json_each(:offered))
               AND NOT EXISTS (SELECT 1 FROM vectors WHERE space = :space AND vectors.revision = entries.revision)
               ORDER BY revision LIMIT 1
           ), :through) WHERE id = :space AND through < :through""",
        {"space": _open(connection, name, keep=()), "through": through, "offered": json.dumps(list(offered))},
    )


def backlog(connection: Connection, name: str, limit: int, now: float) -> Backlog | None:
    """None when the space is up to date."""
    rows = connection.execute(
        """SELECT revision, searchable = 0 OR EXISTS (SELECT 1 FROM vectors WHERE vectors.revision = entries.revision
                                    AND space = (SELECT id FROM spaces WHERE name = :name))
           FROM entries WHERE revision > coalesce((SELECT through FROM spaces WHERE name = :name), 0)
           ORDER BY revision LIMIT 1000""",
        {"name": name},
    )
    waiting, through, damaged = {}, None, []
    for through, done in rows.fetchall():
        if not done:
            if entry := _entry(connection, through, now):
                waiting[through] = entry
            else:
                damaged.append(through)
            if len(waiting) == limit:
                break
    return None if through is None else Backlog(waiting, through, damaged)


def newest_in_backlog(connection: Connection, name: str, owner: Owner, limit: int, now: float) -> dict[int, Entry]:
    """The owner's entries that may be matched by meaning and have no vectors yet, by revision, newest first.

    It looks only among the latest writes, so that the cost does not grow with the backlog.
    """
    rows = connection.execute(
        """SELECT revision FROM (SELECT revision, namespace, principal, searchable, exact_only FROM entries
                                 WHERE revision > coalesce((SELECT through FROM spaces WHERE name = :name), 0)
                                 ORDER BY revision DESC LIMIT 2000) AS latest
           WHERE namespace = :namespace AND principal = :principal AND searchable = 1 AND exact_only = 0
             AND NOT EXISTS (SELECT 1 FROM vectors WHERE vectors.revision = latest.revision
                             AND space = (SELECT id FROM spaces WHERE name = :name))
           ORDER BY revision DESC LIMIT :most""",
        {"name": name, "namespace": owner.namespace, "principal": owner.principal, "most": limit},
    )
    return {revision: entry for (revision,) in rows.fetchall() if (entry := _entry(connection, revision, now))}


def _entry(connection: Connection, revision: int, now: float) -> Entry | None:
    """None if it cannot be decrypted, which must not keep the entries after it from being embedded."""
    with suppress(UndecryptableError):
        return entries.find(connection, "revision = ?", revision, now=now)
    return None


def _open(connection: Connection, name: str, keep: Sequence[str]) -> int:
    if row := connection.execute("SELECT id FROM spaces WHERE name = ?", (name,)).fetchone():
        return int(row[0])
    locking.require_alone(connection)
    others = connection.execute("SELECT id, name FROM spaces ORDER BY through DESC, id DESC").fetchall()
    for idle, idle_name in others[MAX_SPACES - 1 :]:
        if idle_name not in keep:
            connection.execute("DELETE FROM vectors WHERE space = ?", (idle,))
            connection.execute("DELETE FROM spaces WHERE id = ?", (idle,))
    [(id,)] = connection.execute("INSERT INTO spaces (name, through) VALUES (?, 0) RETURNING id", (name,)).fetchall()
    return int(id)
