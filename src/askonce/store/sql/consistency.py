"""Checking that the tables agree with each other."""

from askonce.store.sql import encryption, graph, running_totals
from askonce.store.sql.dialect import Connection, count_rows

_GONE = "NOT IN (SELECT revision FROM entries)"
_UNUSED = "NOT IN (SELECT id FROM entries UNION ALL SELECT parent FROM lineage)"

# Orphaned rows, which are safe to delete.
_ORPHANS = {
    "texts without an entry": f"texts WHERE revision {_GONE}",
    "tags without an entry": f"tags WHERE revision {_GONE}",
    "members of groups without an entry": f"agreements WHERE revision {_GONE}",
    "vectors without an entry": f"vectors WHERE revision {_GONE} OR space NOT IN (SELECT id FROM spaces)",
    "one-sided similar edges": f"""links WHERE a {_GONE} OR b {_GONE} OR NOT EXISTS
        (SELECT 1 FROM links AS back WHERE back.a = links.b AND back.b = links.a)""",
    "derived-from edges that lead to no entry": f"lineage WHERE replace(child, '{graph.LABELS_OF}', '') {_UNUSED}",
    "sources without an entry": f"sources WHERE id {_UNUSED}",
    "versions without an entry": f"versions WHERE id {_UNUSED}",
    "uses of snapshots without an entry": f"snapshot_uses WHERE revision {_GONE}",
    "unused snapshots": "snapshots WHERE digest NOT IN (SELECT digest FROM snapshot_uses)",
    "unused prompts": "prompts WHERE NOT EXISTS (SELECT 1 FROM entries WHERE shared_prompt = prompts.id)",
    "history that has lost a chunk": """journal
        WHERE id IN (SELECT record FROM chunk_uses WHERE chunk NOT IN (SELECT id FROM chunks))""",
    "uses of chunks without a record": "chunk_uses WHERE record NOT IN (SELECT id FROM journal)",
    "unused chunks": "chunks WHERE id NOT IN (SELECT chunk FROM chunk_uses)",
}

_UNREPAIRABLE = {
    "entries without their text": """entries WHERE revision NOT IN (SELECT revision FROM texts)
        OR (shared_prompt IS NOT NULL AND shared_prompt NOT IN (SELECT id FROM prompts))""",
    "entries derived from an answer their parent no longer has": """lineage
        JOIN entries ON id = parent WHERE digest != parent_digest""",
    "edges between different owners": """(
            SELECT child AS one, parent AS other FROM lineage UNION ALL
            SELECT x.id, y.id FROM links JOIN entries AS x ON x.revision = a JOIN entries AS y ON y.revision = b
        ) AS edges JOIN entries AS x ON x.id = one JOIN entries AS y ON y.id = other
        WHERE x.namespace != y.namespace OR x.principal != y.principal""",
}

# The database can tell these only if it can read the texts.
_DAMAGED_TEXTS = {
    "entries whose size is not that of their text": """entries JOIN texts USING (revision)
        WHERE size != length(prompt) + length(response) + length(params) + length(context)
        + coalesce(length(wire), 0)""",
    "entries whose response is not the one stored": """entries JOIN texts USING (revision)
        WHERE digest != digest_of(response)""",
}

_UNLISTED_TAGS = """texts JOIN entries USING (revision), json_each(texts.tags)
    WHERE NOT EXISTS (SELECT 1 FROM tags WHERE tags.revision = texts.revision AND tag = value)"""

# These entries are behind a space's cursor but have no vectors, so nothing would ever embed them.
_MISSING_VECTORS = """entries WHERE searchable = 1 AND revision <= (SELECT max(through) FROM spaces)
    AND revision NOT IN (SELECT revision FROM vectors)"""

_TRUE_TOTALS = "(SELECT count(*), coalesce(sum(size), 0) + (SELECT coalesce(sum(size), 0) FROM prompts) FROM entries)"
_KEPT_BY_NAMESPACE = "SELECT * FROM namespace_totals WHERE entries != 0 OR bytes != 0"


def unrepairable_problems(connection: Connection) -> list[str]:
    checks = _UNREPAIRABLE if connection.cipher.key_id else _DAMAGED_TEXTS | _UNREPAIRABLE
    found = [f"{what}: {count}" for what, rows in checks.items() if (count := count_rows(connection, rows))]
    return found + encryption.problems(connection)


def needs_repair(connection: Connection) -> bool:
    wrong_totals = f"state WHERE (entries, bytes) != {_TRUE_TOTALS}"
    return _namespaces_miscounted(connection) or any(
        count_rows(connection, rows) for rows in (*_ORPHANS.values(), _UNLISTED_TAGS, _MISSING_VECTORS, wrong_totals)
    )


def repair(connection: Connection) -> list[str]:
    repairs = []
    for what, rows in _ORPHANS.items():
        removed = 0
        # Removing a tombstone's edge may leave its parent tombstone without descendants.
        while deleted := connection.execute(f"DELETE FROM {rows}").rowcount:
            removed += deleted
        if removed:
            repairs.append(f"removed {what}: {removed}")
    if listed := connection.execute(
        f"INSERT INTO tags SELECT revision, value FROM {_UNLISTED_TAGS} ON CONFLICT DO NOTHING"
    ).rowcount:
        repairs.append(f"restored tags: {listed}")
    if missing_vectors := count_rows(connection, _MISSING_VECTORS):
        connection.execute("UPDATE spaces SET through = 0")
        repairs.append(f"queued entries that had lost their vectors: {missing_vectors}")
    recount = f"UPDATE state SET (entries, bytes) = {_TRUE_TOTALS} WHERE (entries, bytes) != {_TRUE_TOTALS}"
    if connection.execute(recount).rowcount or _namespaces_miscounted(connection):
        running_totals.recount_namespaces(connection)
        repairs.append("recounted the entries and their bytes")
    return repairs


def awaiting_vectors(connection: Connection) -> int:
    return count_rows(connection, "entries WHERE searchable = 1 AND revision NOT IN (SELECT revision FROM vectors)")


def _namespaces_miscounted(connection: Connection) -> bool:
    return set(connection.execute(_KEPT_BY_NAMESPACE)) != set(connection.execute(running_totals.COUNTED_BY_NAMESPACE))
