"""Edges between entries, and the sources that descendants inherit along them.

An entry that is gone stays in `lineage` as a tombstone while it has descendants, so
cascades and sources still reach through it. An evicted one also leaves its labels there, the digests
of its model and tags, as the parents of `labels-<id>`: apart from its id, so that no hit walks them.
"""

import json
import secrets
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from askonce.core.errors import InvalidInputError
from askonce.core.keys import Key, key_id
from askonce.core.text import digest
from askonce.store.records import MAX_LINKS, MAX_NEW_LINKS, Edge, FileState, Fingerprint, Selector
from askonce.store.sql import locking
from askonce.store.sql.dialect import LISTED, LISTED_NUMBERS, Connection

LABELS_OF = "labels-"


def parent_digests(connection: Connection, key: Key, parents: Sequence[str]) -> dict[str, str]:
    """The digest of each parent's response. Another owner's entry is as unknown as a missing one."""
    digests, kept = {}, locking.for_entries(connection, "KEY SHARE")  # from eviction, until it has the new child
    for parent in parents:
        row = connection.execute(
            f"SELECT digest FROM entries WHERE id = ? AND namespace = ? AND principal = ? {kept}", (parent, *key.owner)
        ).fetchone()
        if row is None:
            raise InvalidInputError(f"derived_from names an unknown entry: {key_id(parent)!r}")
        digests[parent] = row[0]
    own = with_versions(connection, [key.id]) if parents else []
    for looped in digests.keys() & {*own, *descendants(connection, own)} if parents else ():
        raise InvalidInputError(f"derived_from would make a cycle: {key_id(looped)} is this entry or derives from it")
    return digests


def with_versions(connection: Connection, ids: Sequence[str]) -> list[str]:
    """The keys' ids and those of their versions, tombstones included."""
    rows = connection.execute(f"SELECT id FROM versions WHERE key_id {LISTED}", (json.dumps(ids),))
    return [*ids, *(id for (id,) in rows)]


def require_alone_if_related(connection: Connection, id: str) -> None:
    """Replacing or evicting an entry that has parents or children, in any version, reaches other keys."""
    if connection.parallel:
        related = connection.execute(
            """WITH own (id) AS (SELECT id FROM versions WHERE key_id = :id UNION ALL SELECT CAST(:id AS text))
               SELECT 1 FROM own JOIN lineage ON parent = id UNION ALL SELECT 1 FROM own JOIN lineage ON child = id
               LIMIT 1""",
            {"id": key_id(id)},
        )
        if related.fetchone():
            locking.require_alone(connection)


def descendants(connection: Connection, roots: Sequence[str]) -> list[str]:
    """Everything below the roots, tombstones included, nearest first."""
    rows = connection.execute(
        """WITH RECURSIVE below (id) AS (
               SELECT child FROM lineage WHERE parent IN (SELECT value FROM json_each(?))
               UNION SELECT child FROM lineage JOIN below ON parent = below.id
           ) SELECT id FROM below""",
        (json.dumps(roots),),
    )
    return [id for (id,) in rows]


def outdated_descendants(connection: Connection, id: str, answer: str) -> list[str]:
    """The entries derived from a different response of this key, and their descendants."""
    rows = connection.execute("SELECT child FROM lineage WHERE parent = ? AND parent_digest != ?", (id, answer))
    children = [child for (child,) in rows]
    return list(dict.fromkeys(children + descendants(connection, children))) if children else []


def set_origins(
    connection: Connection, id: str, parents: Mapping[str, str], fingerprints: Sequence[Fingerprint]
) -> None:
    former = _drop_origins(connection, [id])
    connection.executemany("INSERT INTO lineage VALUES (?, ?, ?)", [(id, *each) for each in parents.items()])
    if fingerprints:
        connection.execute("INSERT INTO sources VALUES (?, ?)", (id, json.dumps(fingerprints)))
    if key_id(id) != id:
        connection.execute("INSERT INTO versions VALUES (?, ?)", (id, key_id(id)))
    prune(connection, former)


def move_children(connection: Connection, former: str, id: str) -> None:
    connection.execute(
        "INSERT INTO lineage SELECT child, ?, parent_digest FROM lineage WHERE parent = ? ON CONFLICT DO NOTHING",
        (id, former),
    )
    connection.execute("DELETE FROM lineage WHERE parent = ?", (former,))


def prune(connection: Connection, ids: Sequence[str]) -> None:
    """Delete the tombstones among these ids and their ancestors that have no descendants left."""
    while ids:
        unneeded = connection.execute(
            """SELECT value FROM json_each(?) AS given
               WHERE NOT EXISTS (SELECT 1 FROM entries WHERE entries.id = given.value)
                 AND NOT EXISTS (SELECT 1 FROM lineage WHERE lineage.parent = given.value)""",
            (json.dumps(ids),),
        ).fetchall()
        ids = _drop_origins(connection, [id for (id,) in unneeded]) if unneeded else []


def save_labels(connection: Connection, id: str) -> None:
    """Before an eviction, so that a cascade by the entry's model or tag still reaches its descendants."""
    if connection.execute("SELECT 1 FROM lineage WHERE parent = ? LIMIT 1", (id,)).fetchone():
        selectors = connection.execute(
            """SELECT 'model', model FROM entries WHERE id = :id
               UNION ALL SELECT 'tag', tag FROM entries JOIN tags USING (revision) WHERE id = :id""",
            {"id": id},
        )
        add_labels(connection, id, [_label(Selector(*each)) for each in selectors])


def add_labels(connection: Connection, id: str, labels: Iterable[str]) -> None:
    rows = [(LABELS_OF + id, label) for label in labels]
    connection.executemany("INSERT INTO lineage VALUES (?, ?, '') ON CONFLICT DO NOTHING", rows)


def labels(connection: Connection, id: str) -> tuple[str, ...]:
    rows = connection.execute("SELECT parent FROM lineage WHERE child = ?", (LABELS_OF + id,))
    return tuple(sorted(label for (label,) in rows))


def tombstones(connection: Connection, selector: Selector) -> list[str]:
    """The ids of evicted entries, of any owner, that had this model or tag."""
    rows = connection.execute("SELECT child FROM lineage WHERE parent = ?", (_label(selector),))
    return [child.removeprefix(LABELS_OF) for (child,) in rows]


def detach_tombstones(connection: Connection, ids: Sequence[str]) -> None:
    """Rename invalidated entries' tombstones: a later entry under the same key is not their children's parent."""
    parents = connection.execute(f"SELECT DISTINCT parent FROM lineage WHERE parent {LISTED}", (json.dumps(ids),))
    names = [(f"gone-{secrets.token_hex(12)}", id) for (id,) in parents.fetchall()]
    for table, column in (("lineage", "parent"), ("lineage", "child"), ("sources", "id")):
        connection.executemany(f"UPDATE {table} SET {column} = ? WHERE {column} = ?", names)
    connection.executemany("DELETE FROM versions WHERE id = ?", [(id,) for _, id in names])


def fingerprints(connection: Connection, id: str, inherited: bool = True) -> list[Fingerprint]:
    """The sources of an entry and, if `inherited`, of all its ancestors, evicted ones too."""
    ancestors = "UNION SELECT parent FROM lineage JOIN above ON child = above.id" if inherited else ""
    rows = connection.execute(
        f"""WITH RECURSIVE above (id) AS (SELECT CAST(? AS text) {ancestors})
            SELECT DISTINCT fingerprints FROM above JOIN sources USING (id)""",
        (id,),
    )
    return [
        Fingerprint(source, is_glob, {path: FileState(*state) for path, state in files.items()}, *part)
        for (stored,) in rows
        for source, is_glob, files, *part in json.loads(stored)
    ]


def link_similar(connection: Connection, revision: int, candidates: Sequence[tuple[str, float]]) -> int:
    """Link to the best candidates that exist, have room and are not locked by another writer. Returns how many."""
    if not candidates:
        return 0
    free = locking.for_entries(connection, "NO KEY UPDATE", skip_locked=True)
    held = f"SELECT id, revision FROM entries WHERE id {LISTED} {free}"
    revisions = dict(connection.execute(held, (json.dumps([id for id, _ in candidates]),)))
    listed = json.dumps([revision, *revisions.values()])
    neighbours = defaultdict(set)
    for a, b in connection.execute(f"SELECT a, b FROM links WHERE a {LISTED_NUMBERS}", (listed,)):
        neighbours[a].add(b)
    own, rows = neighbours[revision], []
    for id, weight in candidates:
        other = revisions.get(id, revision)
        if len(own) < MAX_NEW_LINKS and other not in (revision, *own) and len(neighbours[other]) < MAX_LINKS:
            own.add(other)
            rows += [(revision, other, weight), (other, revision, weight)]
    connection.executemany("INSERT INTO links VALUES (?, ?, ?) ON CONFLICT DO NOTHING", rows)
    return len(rows) // 2


def edges(connection: Connection, id: str) -> list[Edge]:
    rows = connection.execute(
        """SELECT parent, 'derived-from', 'parent', CAST(1 AS real) FROM lineage WHERE child = :id
           UNION ALL SELECT child, 'derived-from', 'child', CAST(1 AS real) FROM lineage WHERE parent = :id
           UNION ALL SELECT other.id, 'similar', 'both', weight FROM entries AS one
               JOIN links ON a = one.revision JOIN entries AS other ON other.revision = b
               WHERE one.id = :id
           UNION ALL SELECT * FROM (
               SELECT other.id, 'agrees', 'both', CAST(1 AS real) FROM entries AS one
               JOIN agreements AS its ON its.revision = one.revision JOIN agreements AS theirs USING (group_number)
               JOIN entries AS other ON other.revision = theirs.revision
               WHERE one.id = :id AND other.id != :id ORDER BY other.revision LIMIT :most) AS members""",
        {"id": id, "most": MAX_LINKS},
    )
    return [Edge(*row) for row in rows]


def _drop_origins(connection: Connection, ids: Sequence[str]) -> list[str]:
    listed, children = (json.dumps(ids),), json.dumps([*ids, *(LABELS_OF + id for id in ids)])
    parents = connection.execute(f"SELECT DISTINCT parent FROM lineage WHERE child {LISTED}", listed).fetchall()
    with connection.batch():
        connection.execute(f"DELETE FROM lineage WHERE child {LISTED}", (children,))
        connection.execute(f"DELETE FROM sources WHERE id {LISTED}", listed)
        if any(key_id(id) != id for id in ids):
            connection.execute(f"DELETE FROM versions WHERE id {LISTED}", listed)
    return [parent for (parent,) in parents]


def _label(selector: Selector) -> str:
    return digest(f"{selector.by} {selector.value}")
