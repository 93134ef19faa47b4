"""What the engine asks of a store. Every method may raise StoreError."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Literal, Protocol

from askonce.core.entry import Entry
from askonce.core.keys import Key, Owner, OwnerFilter
from askonce.core.results import CheckReport, Stored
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
    StoreVersion,
    Totals,
    Vector,
)

Order = Literal["newest", "hits"]


class Store(Protocol):
    """What the engine needs from a storage backend."""

    location: str  # for display; never includes a password
    is_local: bool  # a read never waits for a network

    def claim(self, id: str) -> Callable[[], None] | None:
        """Lock a key across processes. Returns the release function, or None if another process holds the lock."""

    def secret(self) -> bytes:
        """Random bytes, made with the store."""

    def is_present(self) -> bool:
        """False once its files are removed. Any other use then starts an empty store in their place."""

    def change_mark(self) -> object:
        """Equal to an earlier mark only if nothing was written since. None where it would cost as much as a read."""

    def read(self, id: str, now: float) -> Entry | None:
        """The entry, however old. The caller checks its owner. Here and in searches, an id names one version."""

    def versions(self, id: str) -> list[str]:
        """The ids of the versions of the key with this id, newest first."""

    def snapshot(self, digest: str) -> bytes | None:
        """The text that a source had, if it was kept."""

    def watching(self, owners: OwnerFilter, text: str, limit: int) -> list[str]:
        """Ids of entries whose own fingerprints hold this text, such as a path; newest first."""

    def scan(
        self, owners: OwnerFilter, selectors: Sequence[Selector], order: Order, limit: int, offset: int, now: float
    ) -> list[Entry]:
        """The entries that meet every selector, expired ones too."""

    def fingerprints(self, id: str, inherited: bool = True) -> list[Fingerprint]:
        """The sources of an entry and, with `inherited`, of all its ancestors, evicted ones too."""

    def edges(self, id: str) -> list[Edge]: ...

    def version(self, key: Key, parents: Sequence[str]) -> StoreVersion:
        """Raises InvalidInputError for an unknown parent or a cycle."""

    def outdated(self, key: Key, options: EntryOptions, version: StoreVersion) -> bool:
        """Whether the key was invalidated or set, or a parent changed, since `version` was read."""

    def write(
        self,
        key: Key,
        answer: Answer,
        options: EntryOptions,
        index_data: IndexData,
        now: float,
        version: StoreVersion | None,
        fits: FitsNow = ...,
    ) -> Stored | None:
        """Store, link and evict in one transaction. None if `version` is outdated.

        The key's answers for other states of the sources, those that `fits` turns down, are kept.
        """

    def invalidate(
        self,
        owners: OwnerFilter,
        selector: Selector,
        cascade: bool,
        dry_run: bool,
        also: Sequence[Selector] = (),
        spare: Spared = "nothing",
    ) -> list[str]:
        """`also` narrows it to the entries that fit these selectors too.

        Every deletion takes the entries' text out of the journal and the verdicts, but for what it is told to `spare`.
        """

    def erase(self, owners: OwnerFilter, tag: str, hashes: Sequence[str], dry_run: bool) -> list[str]:
        """Remove from the disk all that has an end user's tag, or an owner with one of their hashes.

        Raises StoreError, after deleting, if a reader keeps the text in the files.
        """

    def mark_exact_only(self, ids: Sequence[str]) -> None:
        """From now on, these entries match exactly only."""

    def groups_of(self, ids: Sequence[str], now: float) -> dict[str, Group]:
        """For those of the entries that are in one."""

    def groups(self, owners: OwnerFilter, now: float) -> list[Group]:
        """The largest first."""

    def members(self, group: int) -> list[str]:
        """The most served first."""

    def join_group(self, revision: int, agreeing: Sequence[str], conflicting: Sequence[str]) -> None:
        """Make one group of an entry and the groups of those that agree with it. The conflicting ones leave theirs."""

    def set_strikes(self, id: str, strikes: int) -> None: ...

    def read_document(self, namespace: str, topic: str) -> Document: ...

    def update_document(self, namespace: str, topic: str, change: Callable[[Document], Document]) -> Document:
        """Update a document in one transaction, and return it."""

    def reject(self, prompts: Sequence[str], entry: Entry, *names: str) -> None:
        """Record, until `clear`, that the entry's answer is wrong for the prompts with these digests."""

    def is_rejected(self, prompts: Sequence[str], entry: Entry, *names: str) -> bool:
        """Whether the entry, or any with the same answer or one of its `names`, was rejected for one of the prompts."""

    def add_verdicts(self, given: Sequence[ReviewVerdict]) -> None:
        """Each lasts until it is replaced, deleted, erased or cleared."""

    def delete_verdicts(self, ids: Sequence[str]) -> None: ...

    def read_verdicts(self, owners: OwnerFilter) -> list[ReviewVerdict]:
        """Oldest first, without their marks."""

    def verdict_marks(self, subjects: Sequence[str]) -> list[Mark]:
        """The latest verdict's first."""

    def walk(self, owners: OwnerFilter, selectors: Sequence[Selector], now: float) -> Iterator[Entry]:
        """All that `scan` would give, newest first, read a few at a time."""

    def count_entries(self, owners: OwnerFilter, selectors: Sequence[Selector]) -> int: ...

    def labels(self, limit: int) -> Labels:
        """The commonest of each kind."""

    def namespaces(self) -> list[str]:
        """Those that have entries or counters."""

    def invalidate_ids(
        self,
        owners: OwnerFilter,
        ids: Sequence[str],
        cascade: bool,
        dry_run: bool,
        holds: Callable[[list[str]], object] | None = None,
    ) -> list[str]:
        """In one transaction. The journal's and the verdicts' texts that `holds` accepts go too, entry or not."""

    def replace_answer(self, seen: Entry, answer: Answer, index_data: IndexData, now: float) -> list[str] | None:
        """Returns the ids of the derived entries that it deletes; None if the entry no longer has the answer seen."""

    def clear(self, owners: OwnerFilter) -> int:
        """Delete all of these owners' entries and reclaim the disk space."""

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
        """Ids and similarities of unexpired entries at or above the floor, best first.

        The order is exact within the first `shortlist` candidates. Iterating further widens the search.
        """

    def similarity(self, space: str, vector: Vector, id: str) -> float: ...

    def search_words(self, term: str, owners: OwnerFilter, limit: int, now: float) -> list[str]:
        """Ids of unexpired entries that contain the term's words in any inflection, newest first."""

    def has_backlog(self, space: str) -> bool: ...

    def backlog(self, space: str, limit: int, now: float) -> Backlog | None:
        """None when the space is up to date."""

    def newest_in_backlog(self, space: str, owner: Owner, limit: int, now: float) -> dict[int, Entry]:
        """The owner's entries that may be matched by meaning and have no vectors yet, by revision, newest first."""

    def add_index_data(self, space: str, index_data: Mapping[int, IndexData], through: int) -> None:
        """Store the vectors and links computed for a backlog, by revision."""

    def count(self, owner: Owner, counter: str, amount: int = 1) -> None:
        """Add to a counter. Like `record_hit`, it never waits for the disk."""

    def count_all(self, owner: Owner, amounts: Mapping[str, int]) -> None: ...

    def append_journal(self, record: JournalRecord) -> None:
        """Add to the journal, which is bounded and emptied by `clear`. It never waits for the disk."""

    def read_journal(
        self, owners: OwnerFilter, kind: str, now: float, last: int | None = None
    ) -> Iterator[JournalRecord]:
        """In the order of their times; with `last`, only that many of the latest."""

    def find_in_journal(self, owner: Owner, kind: str, tag: str, now: float) -> bytes | None:
        """The body of the newest record with this tag. It takes no write lock."""

    def delete_from_journal(self, owner: Owner, kind: str, tag: str) -> None: ...

    def add_tags(self, id: str, tags: Iterable[str]) -> None:
        """It never waits for the disk, and this process's next write or listing sees them."""

    def timeline(self, owners: OwnerFilter, since: int) -> list[tuple[int, str, int]]:
        """From the hour `since` on: the hour since the epoch, a counter, and its count in that hour."""

    def record_hit(self, entry: Entry, counter: str, now: float) -> None: ...

    def entry_counts(self, owners: OwnerFilter, now: float) -> EntryCounts: ...

    def count_up_to(self, owners: OwnerFilter, limit: int) -> int:
        """How many entries these owners have, counting no further than the limit."""

    def totals(self, namespace: str | None = None) -> Totals:
        """Cheap: unlike `entry_counts`, it scans no entries."""

    def dump(self, owners: OwnerFilter, emit: Callable[[ExportRecord], None]) -> None:
        """Emit these owners' records from one snapshot. The secret comes first, if anything depends on it."""

    def load(self, name: str, read: Reader, overwrite: bool = False) -> ImportSummary:
        """Import a file's records in one transaction. InvalidInputError names the line of a bad one.

        Only with `overwrite` does it undo later corrections and invalidations.
        """

    def check(self) -> CheckReport:
        """Verify the store and repair what is derived."""

    def close(self) -> None: ...
