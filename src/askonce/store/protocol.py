"""What the engine asks of a store. Every method may raise StoreError."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal, Protocol

from askonce.core.entry import Entry
from askonce.core.keys import Key, Owner, Reach
from askonce.core.results import CheckReport, Stored
from askonce.store.records import (
    Answer,
    Backlog,
    Census,
    Derived,
    Edge,
    Fingerprint,
    Imported,
    Lesson,
    Note,
    Portable,
    Reader,
    Selector,
    Terms,
    Ticket,
    Totals,
    Vector,
)

Order = Literal["newest", "hits"]


class Store(Protocol):
    location: str  # for people: it holds no password
    is_local: bool  # a read never waits for a network

    def claim(self, id: str) -> Callable[[], None] | None:
        """The right to compute a key, as the call that gives it up; None while another process holds it."""

    def secret(self) -> bytes:
        """Random bytes, made with the store."""

    def read(self, id: str, now: float) -> Entry | None:
        """The entry, however old. The caller checks its owner."""

    def scan(
        self, reach: Reach, selectors: Sequence[Selector], order: Order, limit: int, offset: int, now: float
    ) -> list[Entry]:
        """The entries that meet every selector, expired ones too."""

    def fingerprints(self, id: str) -> list[Fingerprint]:
        """The sources of an entry and of all its ancestors, evicted ones too."""

    def edges(self, id: str) -> list[Edge]: ...

    def ticket(self, key: Key, parents: Sequence[str]) -> Ticket:
        """Raises InvalidInputError for an unknown parent or a cycle."""

    def outdated(self, key: Key, terms: Terms, ticket: Ticket) -> bool:
        """Whether the key was invalidated or set, or a parent changed, since the ticket was taken."""

    def write(
        self, key: Key, answer: Answer, terms: Terms, derived: Derived, now: float, ticket: Ticket | None
    ) -> Stored | None:
        """Store, link and evict in one transaction. None if the ticket is outdated."""

    def invalidate(self, reach: Reach, selector: Selector, cascade: bool, dry_run: bool) -> list[str]: ...

    def erase(self, tag: str, hashes: Sequence[str], dry_run: bool) -> list[str]:
        """Remove from the disk all that has an end user's tag, or an owner with one of their hashes."""

    def restrict(self, ids: Sequence[str]) -> None:
        """From now on, these entries match exactly only."""

    def lesson(self, namespace: str, topic: str) -> Lesson: ...

    def learn(self, namespace: str, topic: str, change: Callable[[Lesson], Lesson]) -> Lesson:
        """Change a lesson in one transaction, and return it."""

    def reject(self, prompts: Sequence[str], entry: Entry) -> None:
        """Record, until `clear`, that the entry's answer is wrong for the prompts with these digests."""

    def is_rejected(self, prompts: Sequence[str], entry: Entry) -> bool:
        """Whether the entry, or any with the same answer, was rejected for one of the prompts."""

    def clear(self, reach: Reach) -> int:
        """Delete everything in reach and give the disk space back."""

    def nearest(
        self, space: str, vector: Vector, reach: Reach, group: str | None, floor: float, shortlist: int, now: float
    ) -> Iterator[tuple[str, float]]:
        """Ids and similarities of unexpired entries at or above the floor, best first.

        The order is exact within the first `shortlist` candidates. Reading on widens the search.
        """

    def similarity(self, space: str, vector: Vector, id: str) -> float: ...

    def mentions(self, term: str, reach: Reach, limit: int, now: float) -> list[str]:
        """Ids of unexpired entries that hold the term's words in a row, newest first."""

    def backlog(self, space: str, limit: int, now: float) -> Backlog | None:
        """None when the space is up to date."""

    def fill(self, space: str, derived: Mapping[int, Derived], through: int) -> None:
        """Add what was derived for a backlog."""

    def count(self, owner: Owner, counter: str, amount: int = 1) -> None:
        """Add to a counter. Like `record_hit`, it never waits for the disk."""

    def count_all(self, owner: Owner, amounts: Mapping[str, int]) -> None: ...

    def note(self, note: Note) -> None:
        """Add to the journal, which is bounded and goes with `clear`. It never waits for the disk."""

    def notes(self, reach: Reach, kind: str, now: float) -> list[Note]:
        """Oldest first."""

    def timeline(self, reach: Reach) -> list[tuple[int, str, int]]:
        """Hits and misses: the hour since the epoch, the counter, and its count in that hour."""

    def record_hit(self, entry: Entry, counter: str, now: float) -> None: ...

    def census(self, reach: Reach, now: float) -> Census: ...

    def totals(self) -> Totals:
        """Unlike a census, it reads no entry."""

    def dump(self, reach: Reach, emit: Callable[[Portable], None]) -> None:
        """Hand over all in reach, as of one moment. The secret comes first, if anything depends on it."""

    def load(self, name: str, read: Reader) -> Imported:
        """Take in a file's records in one transaction. InvalidInputError names the line of a bad one."""

    def check(self) -> CheckReport:
        """Verify the store and repair what is derived."""

    def close(self) -> None: ...
