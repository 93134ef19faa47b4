"""Rows of entries: reading, selecting, inserting and removing them."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any, NamedTuple

from askonce.core.entry import Entry
from askonce.core.errors import InvalidInputError
from askonce.core.keys import ANY_END_USER, Key, Owner, OwnerFilter, key_id
from askonce.core.text import digest, estimate_tokens, from_bytes, to_bytes
from askonce.core.validation import MAX_LIST_LENGTH
from askonce.rules.freshness import freshness_at
from askonce.store import eviction
from askonce.store.records import Answer, EntryOptions, Selector, StoreLimits
from askonce.store.sql import graph, locking, prompts, running_totals, snapshots, stored_text, word_index
from askonce.store.sql.dialect import LISTED, LISTED_NUMBERS, Connection

MARKED_WRONG = "EXISTS (SELECT 1 FROM verdict_marks WHERE subject = entries.id AND target = entries.digest)"
SELECT = f"""
SELECT id, namespace, model,
       CASE WHEN shared_prompt IS NULL THEN prompt
            ELSE coalesce((SELECT body FROM prompts WHERE prompts.id = shared_prompt), prompt) END AS prompt,
       response, created_at, accessed_at, hits, ttl, stale_window,
       tokens, tokens_estimated, principal, params, tags, watched, exact_only, wire, bill, context,
       {MARKED_WRONG} AS wrong
FROM entries JOIN texts USING (revision)
"""
# Each column costs, so this leaves out what the key holds, and the entries that need more than their own row.
SELECT_PLAIN = f"""
SELECT response, created_at, accessed_at, hits, ttl, stale_window, tokens, tokens_estimated, tags, exact_only, context
FROM entries JOIN texts USING (revision)
WHERE id = ? AND watched = 0 AND wire IS NULL AND bill IS NULL AND NOT {MARKED_WRONG}
"""

_TABLES = "entries texts prompts tags lineage sources versions snapshots snapshot_uses links agreements vectors spaces"
_ENTRY_COLUMNS = """entries (id, namespace, principal, model, created_at, ttl, stale_window, expires_at, watched,
    exact_only, searchable, digest, size, tokens, tokens_estimated, hits, accessed_at, worth, priority,
    shared_prompt)"""
_CONDITIONS = {"id": "id = ?", "model": "model = ?", "tag": "revision IN (SELECT revision FROM tags WHERE tag = ?)"}


def from_row(row: Sequence[Any], now: float) -> Entry:
    (id, namespace, model, prompt, response, created_at, accessed_at, hits, ttl, stale_window,
     tokens, estimated, principal, params, tags, watched, exact_only, wire, bill, context, wrong) = row  # fmt: skip
    age = now - created_at if now > created_at else 0.0
    try:
        prompt, response, params, context = prompt.decode(), response.decode(), params.decode(), context.decode()
    except UnicodeDecodeError:  # one holds a lone surrogate, or is still encrypted
        prompt, response, params, context = map(
            from_bytes, map(stored_text.decode, (prompt, response, params, context))
        )
    wire = None if wire is None else stored_text.decode(wire)
    return Entry(
        key_id(id), namespace, model, prompt, response, created_at, accessed_at, hits,
        ttl, stale_window, age, freshness_at(age, ttl, stale_window), tokens, estimated == 1,
        principal, params, tags, watched == 1, exact_only == 1, wire, bill, id, context, bool(wrong),
    )  # fmt: skip


def from_plain_row(key: Key, row: Sequence[Any], now: float) -> Entry | None:
    id, (namespace, principal), model, prompt, params, _ = key
    response, created_at, accessed_at, hits, ttl, stale_window, tokens, estimated, tags, exact_only, context = row
    age = now - created_at if now > created_at else 0.0
    try:
        return Entry(
            id, namespace, model, prompt, response.decode(), created_at, accessed_at, hits,
            ttl, stale_window, age, freshness_at(age, ttl, stale_window), tokens, estimated == 1,
            principal, params, tags, False, exact_only == 1, None, None, id, context.decode(),
        )  # fmt: skip
    except UnicodeDecodeError:
        return None


def find(connection: Connection, condition: str, *arguments: object, now: float = 0) -> Entry | None:
    row = connection.execute(f"{SELECT} WHERE {condition}", arguments).fetchone()
    return from_row(row, now) if row else None


def where(owners: OwnerFilter, selectors: Iterable[Selector] = ()) -> tuple[str, list[object]]:
    """A condition and its arguments."""
    by_caller = owners.principal is not None and owners.principal.endswith(ANY_END_USER)
    conditions = ("namespace = ?", "principal LIKE ?" if by_caller else "principal = ?")
    pairs = [(condition, value) for condition, value in zip(conditions, owners, strict=True) if value is not None]
    pairs += [(_CONDITIONS[by], value) for by, value in selectors if by != "all"]
    return " AND ".join(condition for condition, _ in pairs) or "1 = 1", [value for _, value in pairs]


def select_ids(connection: Connection, owners: OwnerFilter, selector: Selector) -> list[str]:
    condition, arguments = where(owners, [selector])
    return [id for (id,) in connection.execute(f"SELECT id FROM entries WHERE {condition}", arguments)]


def existing(connection: Connection, owners: OwnerFilter, ids: Sequence[str]) -> list[str]:
    """Those of the ids that have an entry of these owners, in their order."""
    rows = connection.execute(f"SELECT id, namespace, principal FROM entries WHERE id {LISTED}", (json.dumps(ids),))
    found = {id for id, *owner in rows if owners.covers(Owner(*owner))}
    return [id for id in dict.fromkeys(ids) if id in found]


class NewEntry(NamedTuple):
    """An entry to add to the store."""

    key: Key
    answer: Answer
    options: EntryOptions
    made_at: float
    accessed_at: float
    hits: int


def checked_size(key: Key, answer: Answer, limits: StoreLimits) -> int:
    texts = len(to_bytes(key.prompt)) + len(to_bytes(answer.text))
    size = texts + len(key.params) + len(key.context) + len(answer.wire or b"")
    if size > (max_bytes := limits.of(key.owner.namespace).bytes):
        raise InvalidInputError(f"the entry takes {size} bytes, more than max_bytes ({max_bytes})")
    return size


def insert(connection: Connection, new: NewEntry, limits: StoreLimits) -> int:
    """Replace the row with the key's id, and take over its hits. Returns the new revision."""
    return insert_new(connection, [new._replace(hits=new.hits + vacate(connection, new.key.id))], limits)[0]


def vacate(connection: Connection, id: str) -> int:
    """Remove the row, but not the edges, of an entry that is about to be replaced. Returns its hits."""
    return _remove_rows(connection, [id]).get(id, 0)


def insert_new(connection: Connection, new: Sequence[NewEntry], limits: StoreLimits) -> list[int]:
    """Add entries whose ids have no row, in a few statements however many they are. Returns their revisions."""
    (floor,) = connection.execute("SELECT priority_floor FROM state").fetchone()
    rows, own_prompts, sizes = [], [], defaultdict(list)
    for key, answer, options, made_at, accessed_at, hits in new:
        size, prompt_size = checked_size(key, answer, limits), len(to_bytes(key.prompt))
        tokens = estimate_tokens(answer.text) if answer.tokens is None else answer.tokens
        worth = eviction.worth(key.prompt, tokens, answer.seconds, size)
        shared = prompts.share(connection, key) if prompt_size >= prompts.SHARED_FROM_BYTES else None
        own_prompts.append("" if shared else key.prompt)
        size -= prompt_size if shared else 0
        sizes[key.owner.namespace].append(size)
        created_at = made_at - answer.age
        expires_at = math.inf if options.ttl is None else created_at + options.ttl + options.stale_while_revalidate
        rows.append((
            key.id, *key.owner, key.model, created_at, options.ttl, options.stale_while_revalidate, expires_at,
            bool(options.parents or options.fingerprints), answer.exact_only, answer.embed != "never",
            digest(answer.text), size, tokens, answer.tokens is None, hits, accessed_at, worth,
            floor + (hits + 1) * worth, shared,
        ))  # fmt: skip
    connection.insert_many(_ENTRY_COLUMNS, rows)
    ids = [each.key.id for each in new]
    revision_of = dict(connection.execute(f"SELECT id, revision FROM entries WHERE id {LISTED}", (json.dumps(ids),)))

    texts, words, tags = [], [], []
    for (key, answer, options, *_), prompt in zip(new, own_prompts, strict=True):
        revision, wire = revision_of[key.id], None if answer.wire is None else stored_text.encode(answer.wire)
        stored = (stored_text.encode(prompt), stored_text.encode(answer.text), wire)
        params, context = stored_text.encode(key.params), stored_text.encode(key.context)
        texts.append((revision, params, json.dumps(options.tags), *stored, answer.bill, context))
        words.append((revision, word_index.searchable(prompt, answer.text)))
        tags += [(revision, tag) for tag in options.tags]
    connection.insert_many("texts", texts)
    connection.insert_many("tags", tags)
    connection.index_words(words)
    for namespace, added in sizes.items():
        running_totals.add(connection, namespace, len(added), sum(added))
    return [revision_of[id] for id in ids]


def add_tags(connection: Connection, id: str, tags: Iterable[str]) -> None:
    locked = locking.for_entries(connection, "NO KEY UPDATE")
    select = f"SELECT revision, tags FROM entries JOIN texts USING (revision) WHERE id = ? {locked}"
    for revision, listed in connection.execute(select, (id,)).fetchall():
        before = json.loads(listed)
        after = list(dict.fromkeys([*before, *tags]))[: max(MAX_LIST_LENGTH, len(before))]
        connection.execute("UPDATE texts SET tags = ? WHERE revision = ?", (json.dumps(after), revision))
        connection.executemany("INSERT INTO tags VALUES (?, ?)", [(revision, tag) for tag in after[len(before) :]])


def mark_exact_only(connection: Connection, ids: Sequence[str]) -> None:
    connection.execute(f"UPDATE entries SET exact_only = 1 WHERE id {LISTED}", (json.dumps(ids),))


def remove(connection: Connection, ids: Sequence[str]) -> list[str]:
    """Delete those of the ids that have an entry, and name them."""
    removed = list(filter(_remove_rows(connection, ids).__contains__, dict.fromkeys(ids)))
    graph.prune(connection, removed)
    return removed


def remove_all(connection: Connection) -> None:
    connection.clear_words()
    for table in _TABLES.split():
        connection.execute(f"DELETE FROM {table}")
    connection.execute("UPDATE state SET entries = 0, bytes = 0, priority_floor = 0")
    connection.execute("DELETE FROM namespace_totals")


def _remove_rows(connection: Connection, ids: Sequence[str]) -> dict[str, int]:
    """Returns the hits of each entry that there was."""
    rows = connection.execute(
        f"""SELECT id, hits, revision, namespace, size, watched, shared_prompt FROM entries WHERE id {LISTED}
            ORDER BY revision {locking.for_entries(connection, "UPDATE")}""",
        (json.dumps(ids),),
    ).fetchall()
    if not rows:
        return {}
    found, hits, revisions, namespaces, sizes, watched, shared = zip(*rows, strict=True)
    if any(watched):
        snapshots.release(connection, revisions)
    listed = (json.dumps(revisions),)
    outward = f"a {LISTED_NUMBERS}"
    inward = f"(a, b) IN (SELECT b, a FROM links WHERE {outward} AND b NOT {LISTED_NUMBERS})"  # from those that stay
    with connection.batch():
        word_index.remove(connection, revisions)
        for table in ("entries", "texts", "tags", "agreements"):
            connection.execute(f"DELETE FROM {table} WHERE revision {LISTED_NUMBERS}", listed)
        vectors = f"space IN (SELECT id FROM spaces) AND revision {LISTED_NUMBERS}"
        connection.execute(f"DELETE FROM vectors WHERE {vectors}", listed)
        if connection.parallel:  # in the same order for all writers, since another may be removing the other end
            both = f"SELECT a, b FROM links WHERE {outward} UNION ALL SELECT b, a FROM links WHERE {outward}"
            connection.execute(f"SELECT FROM links WHERE (a, b) IN ({both}) ORDER BY a, b FOR UPDATE", listed * 2)
        connection.execute(f"DELETE FROM links WHERE {inward}", listed * 2)
        connection.execute(f"DELETE FROM links WHERE {outward}", listed)
    if any(shared):
        prompts.release(connection, [id for id in set(shared) if id])
    running_totals.subtract(connection, zip(namespaces, repeat(1), sizes))
    return dict(zip(found, hits, strict=True))
