"""Importing the records of an export or a sheet."""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Literal

from askonce.core.entry import Entry
from askonce.core.errors import InvalidInputError
from askonce.core.keys import VERSION_MARK, Owner, key_id
from askonce.core.text import digest
from askonce.store import records
from askonce.store.records import ExportedEntry, ExportRecord, Lineage, Reader, ReviewVerdict, Selector, StoreLimits
from askonce.store.sql import entries, graph, invalidation, spaces, transfer, usage, verdicts, versions, withdrawals
from askonce.store.sql.dialect import LISTED, Connection, count_rows
from askonce.store.sql.transfer import each_row

# Keep: the store has this very entry. Skip: it has a later answer, or has withdrawn this one.
Action = Literal["write", "keep", "skip"]
Page = list[tuple[int, ExportRecord]]  # with their lines

_PAGE_RECORDS, _PAGE_BYTES = 1000, 4 * 2**20


class Importer:
    """One import. The file is read twice: the entries it outdates are deleted before any is written.

    It goes a page at a time, and asks the store about a whole page at once. So an entry that is new, and has no
    parents or sources, takes no statement of its own.
    """

    def __init__(self, connection: Connection, name: str, limits: StoreLimits, now: float, overwrite: bool) -> None:
        self._connection, self._name, self._limits, self._now = connection, name, limits, now
        self._overwrite = overwrite
        self._summary, self._has_secret = records.ImportSummary(), False
        # What the store has on the current page's ids.
        self._registered: dict[str, tuple[int, str | None, Action]] = {}  # first line, digest and action
        self._stored: set[str] = set()
        self._withdrawn: withdrawals.Uses = {}
        # Rows that `_flush` has yet to write.
        self._new_incoming: list[tuple[object, ...]] = []
        self._new_edges: list[tuple[str, str]] = []
        self._new_entries: list[entries.NewEntry] = []

    def run(self, read: Reader) -> records.ImportSummary:
        connection = self._connection
        connection.execute(
            """CREATE TEMP TABLE incoming (id text PRIMARY KEY, line bigint, namespace text, principal text,
                                           digest text, action text)"""
        )
        connection.execute("CREATE TEMP TABLE incoming_edges (parent text, child text, PRIMARY KEY (parent, child))")
        for page in _pages_of(read):
            self._withdrawn = withdrawals.find(connection, (each for _, record in page for each in _selectors(record)))
            self._each(page, self._validate)
        # What rests on a skipped answer is as outdated as that answer.
        connection.execute(
            """UPDATE incoming SET action = 'skip' WHERE id IN (WITH RECURSIVE below (id) AS (
                   SELECT id FROM incoming WHERE action = 'skip'
                   UNION SELECT child FROM incoming_edges JOIN below ON parent = below.id
               ) SELECT id FROM below)"""
        )
        related = """SELECT id, digest FROM incoming WHERE action = 'write' AND id IN (
            SELECT id FROM incoming JOIN lineage ON parent = id
            UNION ALL SELECT id FROM incoming JOIN lineage ON child = id
            UNION ALL SELECT id FROM incoming JOIN lineage ON child = ? || id
            UNION ALL SELECT id FROM incoming JOIN sources USING (id))"""
        for id, answer in each_row(connection, related, "id", graph.LABELS_OF):
            self._invalidate_descendants(id, answer)
            graph.set_origins(connection, id, {}, ())  # edges about to be replaced must not be mistaken for a cycle
        for page in _pages_of(read):
            self._each(page, self._write)
        # The file's own entries may rest on an answer that their parent does not have here.
        parents = """SELECT DISTINCT entries.id, entries.digest FROM entries JOIN lineage ON parent = entries.id
                     WHERE parent_digest != entries.digest"""
        for id, answer in each_row(connection, parents, "entries.id"):
            self._invalidate_descendants(id, answer)
        for (id,) in each_row(connection, "SELECT id FROM incoming WHERE digest IS NULL", "id"):
            graph.prune(connection, [id])
        written = f"SELECT id FROM incoming WHERE action = 'write' AND id LIKE '%{VERSION_MARK}%'"
        for (id,) in each_row(connection, written, "id"):
            self._summary.evicted += versions.settle(connection, id) if self._exists(id) else 0
        connection.execute("DROP TABLE incoming")
        connection.execute("DROP TABLE incoming_edges")
        namespaces = [name for (name,) in connection.execute("SELECT namespace FROM namespace_totals")]
        self._summary.evicted += usage.evict(connection, self._limits, namespaces, "", self._now)
        return self._summary

    def _each(self, page: Page, step: Callable[[int, ExportRecord], None]) -> None:
        connection = self._connection
        ids = [record.key.id for _, record in page if isinstance(record, ExportedEntry)]
        listed = (json.dumps(ids + [record.id for _, record in page if isinstance(record, Lineage)]),)
        rows = connection.execute(f"SELECT id, line, digest, action FROM incoming WHERE id {LISTED}", listed)
        self._registered = {id: (line, answer, action) for id, line, answer, action in rows}
        self._stored = {id for (id,) in connection.execute(f"SELECT id FROM entries WHERE id {LISTED}", listed)}
        for line, record in page:
            try:
                step(line, record)
            except InvalidInputError as error:
                raise InvalidInputError(f"{self._name}, line {line}: {error}") from None
        self._flush()

    def _flush(self) -> None:
        connection, new = self._connection, self._new_entries
        connection.insert_many("incoming", self._new_incoming)
        connection.insert_many("incoming_edges", self._new_edges)
        if new:
            revisions = entries.insert_new(connection, new, self._limits)
            unsearchable = [at for at, each in zip(revisions, new, strict=True) if each.answer.embed == "never"]
            spaces.skip_revisions(connection, unsearchable)
        self._new_incoming, self._new_edges, self._new_entries = [], [], []

    def _validate(self, line: int, record: ExportRecord) -> None:
        if isinstance(record, records.Secret):
            self._has_secret = True
            self._summary.secret_adopted |= transfer.adopt_secret(self._connection, record.value)
            return
        owner = record.key.owner if isinstance(record, ExportedEntry) else record.owner
        if transfer.needs_secret(owner) and not self._has_secret:
            raise InvalidInputError("this belongs to a caller of the gateway, but the header has no secret")
        if isinstance(record, ExportedEntry):
            self._register(line, record.key.id, owner, record.parents, digest(record.answer.text), self._action(record))
        elif isinstance(record, Lineage) and self._register(line, record.id, owner, record.parents, None, "keep"):
            found = self._connection.execute(
                """WITH RECURSIVE below (id) AS (
                       SELECT CAST(? AS text) UNION SELECT child FROM lineage JOIN below ON parent = below.id
                   ) SELECT namespace, principal FROM below JOIN entries USING (id) LIMIT 1""",
                (record.id,),
            ).fetchone()
            if found and Owner(*found) != owner:
                raise InvalidInputError(f"{record.id} has another owner in this store")

    def _write(self, line: int, record: ExportRecord) -> None:
        if isinstance(record, ExportedEntry):
            self._write_entry(line, record)
        elif isinstance(record, Lineage):
            self._flush()
            self._write_tombstone(record)
        elif isinstance(record, ReviewVerdict):
            verdicts.merge(self._connection, record)
        elif isinstance(record, records.Rejection):
            verdicts.add_rejections(self._connection, [record])

    def _write_entry(self, line: int, exported: ExportedEntry) -> None:
        connection, key, answer = self._connection, exported.key, exported.answer
        first_line, _, action = self._registered.get(key.id, (None, None, None))
        if line != first_line:  # a repeated row
            return
        existed = key.id in self._stored
        self._check_parents(key.id, key.owner, exported.parents, is_new=action == "write" or not existed)
        if action == "skip":
            self._summary.skipped += 1
            return
        if existed and action == "keep":
            if answer.exact_only:
                entries.mark_exact_only(connection, [key.id])
            self._summary.unchanged += 1
            return
        entries.checked_size(key, answer, self._limits)  # now, so that the error names this line
        created_at = self._now if exported.created_at is None else exported.created_at
        accessed_at = created_at if exported.accessed_at is None else exported.accessed_at
        hits = max(exported.hits, entries.vacate(connection, key.id) if existed else 0)
        self._new_entries.append(entries.NewEntry(key, answer, exported.options, created_at, accessed_at, hits))
        if action == "keep":  # it was deleted as outdated, and may have left a tombstone with edges to prune
            self._flush()
        if action == "keep" or exported.parents or exported.options.fingerprints or key_id(key.id) != key.id:
            graph.set_origins(connection, key.id, exported.parents, exported.options.fingerprints)
        if answer.embed != "never" and not key.owner.principal.startswith(transfer.RECORDED):
            self._summary.to_embed += 1
        self._summary.replaced += existed
        self._summary.added += not existed

    def _write_tombstone(self, tombstone: Lineage) -> None:
        """The store may have this tombstone too, so its descendants get the origins of both."""
        connection, (id, owner, parents, sources, labels) = self._connection, tombstone
        known, exists = transfer.lineage_of(connection, id, owner), self._exists(id)
        self._check_parents(id, owner, parents, not exists and known.parents != parents)
        if not (exists or count_rows(connection, "incoming WHERE id = ? AND action = 'skip'", (id,))):
            further = [each for each in sources if each not in known.fingerprints]
            graph.set_origins(connection, id, {**known.parents, **parents}, [*known.fingerprints, *further])
            graph.add_labels(connection, id, known.labels + labels)

    def _check_parents(self, id: str, owner: Owner, parents: Mapping[str, str], is_new: bool) -> None:
        for parent in parents:
            select = "SELECT namespace, principal FROM incoming WHERE id = ?"
            if (row := self._connection.execute(select, (parent,)).fetchone()) is None:
                raise InvalidInputError(f"derivedFrom names {parent}, which is not in the file")
            if Owner(*row) != owner:
                raise InvalidInputError(f"derivedFrom names {parent}, which has another owner")
        if parents and is_new and (looped := parents.keys() & {id, *graph.descendants(self._connection, [id])}):
            raise InvalidInputError(f"derivedFrom would make a cycle: {min(looped)} is this entry or derives from it")

    def _register(
        self, line: int, id: str, owner: Owner, parents: Mapping[str, str], answer: str | None, action: Action
    ) -> bool:
        earlier = self._registered.get(id)
        if earlier is None:
            self._registered[id] = line, answer, action
            self._new_incoming.append((id, line, *owner, answer, action))
            self._new_edges += [(parent, id) for parent in parents]
        elif earlier[1] != answer:
            raise InvalidInputError(f"line {earlier[0]} has the same question with another answer; keep one")
        return earlier is None

    def _action(self, exported: ExportedEntry) -> Action:
        """A row of a sheet has no time of its own, and is new."""
        key, made = exported.key, exported.created_at
        entry, undoes = self._read(key.id) if key.id in self._stored else None, self._overwrite or made is None
        if entry and (entry.response, entry.wire) == (exported.answer.text, exported.answer.wire):
            stored = transfer.as_exported(self._connection, entry, True)
            recent = entry.freshness == "fresh" if made is None else entry.created_at >= made
            if recent and stored.parents == exported.parents and (stored.options == exported.options or not undoes):
                return "keep"
        if made is None or self._overwrite:
            return "write"
        withdrawn = withdrawals.cover(self._withdrawn, _selectors(exported), key.owner, made)
        later = (each for each in self._rivals(exported, entry) if each.created_at >= made)
        return "skip" if withdrawn or any(later) else "write"

    def _rivals(self, exported: ExportedEntry, same_id: Entry | None) -> Iterator[Entry]:
        """The store's answers to this question that hold in the same state of the sources."""
        if same_id:
            yield same_id
        if exported.options.fingerprints or exported.parents:
            id = key_id(exported.key.id)
            state = versions.id_for(id, exported.options.fingerprints)
            for other in map(self._read, {id, state} - {exported.key.id}):
                if other and other.response != exported.answer.text:
                    theirs = versions.id_for(id, graph.fingerprints(self._connection, other.version_id))
                    if theirs in (id, state, exported.key.id):
                        yield other

    def _read(self, id: str) -> Entry | None:
        return entries.find(self._connection, "id = ?", id, now=self._now)

    def _invalidate_descendants(self, id: str, answer: str) -> None:
        outdated = graph.outdated_descendants(self._connection, id, answer)
        self._summary.invalidated += len(invalidation.delete(self._connection, outdated))

    def _exists(self, id: str) -> bool:
        return self._connection.execute("SELECT 1 FROM entries WHERE id = ?", (id,)).fetchone() is not None


def _selectors(record: ExportRecord) -> list[Selector]:
    if not isinstance(record, ExportedEntry):
        return []
    return withdrawals.selectors_of(record.key, digest(record.answer.text), record.options.tags)


def _pages_of(read: Reader) -> Iterator[Page]:
    page: Page = []
    size = 0
    for line, record in read():
        page.append((line, record))
        if isinstance(record, ExportedEntry):
            key, answer = record.key, record.answer
            size += len(key.prompt) + len(key.params) + len(key.context) + len(answer.text) + len(answer.wire or b"")
        elif isinstance(record, ReviewVerdict):
            size += len(record.body)
        if len(page) == _PAGE_RECORDS or size >= _PAGE_BYTES:
            yield page
            page, size = [], 0
    yield page
