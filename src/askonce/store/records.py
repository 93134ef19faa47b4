"""What the engine and a store pass to each other."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

from askonce.config.limits import Size
from askonce.core.entry import Entry
from askonce.core.keys import ALL_NAMESPACES, Key, Owner
from askonce.core.results import Direction, Relation
from askonce.core.text import digest

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Vector: TypeAlias = "NDArray[np.float32]"

Document: TypeAlias = dict[str, Any]
# What a deletion leaves of the records that quote its entries.
Spared: TypeAlias = Literal["nothing", "conversations", "everything"]

MAX_NEW_LINKS = 5
MAX_LINKS = 16
MAX_JOURNAL_RECORDS = 2000  # of each kind
REQUEST_KIND, REPLY_KIND = "request", "reply"
ENTRY_TAG = "entry:"  # before the id of each entry whose text a journal record or a verdict holds
TURNS_TAG = "earlier-turns"  # on a review that also quotes turns, which may be those of any entry
TIMELINE_HOURS = 90 * 24


class StoreLimits(NamedTuple):
    """The limits on a store's size and history."""

    whole: Size
    by_namespace: Mapping[str, Size]  # `*` stands for each that is not named
    history_bytes: int  # for each kind of journal record
    history_seconds: float

    def of(self, namespace: str) -> Size:
        """Never more than the whole store's."""
        own = self.by_namespace.get(namespace) or self.by_namespace.get(ALL_NAMESPACES) or self.whole
        return Size(*map(min, own, self.whole))


class FileState(NamedTuple):
    """A source file's content digest and `stat` signature."""

    digest: str
    stamp: str  # what `stat` said when the file had that digest; empty if that proves nothing


class Fingerprint(NamedTuple):
    """The state of the files that an entry depends on."""

    source: str  # a file, folder or glob, or a part of a file
    is_glob: bool
    files: Mapping[str, FileState]  # a symbol's also hold what it rests on, as `path::Name`
    part: str = ""  # the end of `source`, as in `::Symbol` or `:10-40`; the file's digest is then that part's

    @property
    def path(self) -> str:
        return self.source.removesuffix(self.part)

    @property
    def is_symbol(self) -> bool:
        return self.part.startswith("::")


# Whether these fingerprints describe the files as they are now.
FitsNow: TypeAlias = Callable[[Sequence[Fingerprint]], bool]


class Point(NamedTuple):
    """A vector, and the group within which it may answer a lookup."""

    group: str
    vector: Vector


@dataclass(frozen=True, slots=True)
class IndexData:
    """What the embedder adds to an entry.

    Points are filed by space. A space's name covers the embedder and the rules that made its
    vectors, so that vectors made in different ways are never compared.
    """

    points: Mapping[str, Sequence[Point]] = field(default_factory=dict)
    similar: Sequence[tuple[str, float]] = ()  # ids and weights, best first


@dataclass(frozen=True, slots=True)
class EntryOptions:
    """The checked options of a write."""

    ttl: float | None
    stale_while_revalidate: float
    tags: tuple[str, ...] = ()
    parents: tuple[str, ...] = ()  # ids of versions, as in `replaces`
    fingerprints: tuple[Fingerprint, ...] = ()
    replaces: tuple[str, ...] = ()  # other keys' entries that this one corrects
    snapshots: Mapping[str, bytes] = field(default_factory=dict)  # the sources' texts, by digest


@dataclass(frozen=True, slots=True)
class Answer:
    """A response to store, with its cost and indexing options."""

    text: str
    tokens: int | None = None  # None: estimate from the length
    seconds: float = 0  # how long it took to make
    exact_only: bool = False
    wire: bytes | None = None
    # "soon": a caller is waiting, so it is stored first and embedded in the background.
    # "if searched": it stays in the backlog until something needs its vectors.
    embed: Literal["now", "soon", "if searched", "never"] = "now"
    bill: str | None = None
    age: float = 0  # how long a cache further upstream had held it
    why_exact: str | None = None


class JournalRecord(NamedTuple):
    """An event in the journal. It is deleted with any end user or entry that `tags` names."""

    kind: str
    owner: Owner
    at: float
    tags: tuple[str, ...]
    body: bytes


class StoreVersion(NamedTuple):
    """The store's state when a computation began, to tell afterwards whether its result is out of date."""

    last_invalidation: int
    last_entry: int
    parents: Mapping[str, str]  # the digest of each parent's response
    key_id: str
    last_of_key: int  # only one key's revisions are sure to be committed in their order
    secret_digest: str  # owners and end users' tags are hashes under the secret, and mean nothing under another


class Selector(NamedTuple):
    """A condition that selects entries to list or invalidate."""

    by: str  # "id", "tag", "model" or "all"
    value: str = ""

    @property
    def history_tag(self) -> str:
        """On the records of a request with this tag or model, so that a purge finds them without their entry."""
        return f"{self.by}:{digest(self.value)[:16]}"


class Edge(NamedTuple):
    """A link from one entry to another."""

    id: str
    relation: Relation
    direction: Direction
    weight: float


class Group(NamedTuple):
    """Entries whose answers agree. Only those that may be served by meaning are counted."""

    number: int
    size: int
    hits: int
    strikes: int  # newer answers in a row that did not agree


class Backlog(NamedTuple):
    """The next entries without vectors in a space. `through` marks the batch's end."""

    entries: Mapping[int, Entry]  # by revision
    through: int
    damaged: Sequence[int]  # the revisions whose text cannot be decrypted


class EntryCounts(NamedTuple):
    """The size and counters of the selected owners' entries."""

    entries: int
    expired: int
    edges: int
    bytes_stored: int
    counters: Counter[str]


class Totals(NamedTuple):
    """The size and counters of the store or a namespace, including expired entries, as the limits count them."""

    entries: int
    bytes_stored: int
    counters: Counter[str]


class Lineage(NamedTuple):
    """An exported tombstone: the parents and sources of an entry that is gone but has descendants."""

    id: str
    owner: Owner
    parents: Mapping[str, str]  # the digest of each parent's response
    fingerprints: tuple[Fingerprint, ...]
    labels: tuple[str, ...] = ()  # the digests of an evicted entry's model and tags


class ExportedEntry(NamedTuple):
    """An entry on its way into or out of a store."""

    key: Key
    answer: Answer
    options: EntryOptions
    parents: Mapping[str, str]
    created_at: float | None = None  # None: it is new
    accessed_at: float | None = None
    hits: int = 0


class Rejection(NamedTuple):
    """A record that a response must not be served for a prompt."""

    prompt: str  # a digest, as is the response
    id: str
    response: str
    owner: Owner


class ReviewVerdict(NamedTuple):
    """A person's verdict on the review with this id. It is erased as a journal record with its owner and tags is."""

    id: str
    owner: Owner
    at: float
    tags: tuple[str, ...]
    same: bool
    marks: tuple[tuple[str, str], ...]  # each a subject that lookups ask for, and the target that was judged
    body: bytes


class Mark(NamedTuple):
    """What a verdict says of one target."""

    verdict: str
    target: str
    same: bool


class Secret(NamedTuple):
    """The key used to hash the identities of gateway callers."""

    value: bytes


ExportRecord: TypeAlias = Secret | ExportedEntry | Lineage | Rejection | ReviewVerdict
# Each call reads a file from its start, and gives its records with their lines.
Reader: TypeAlias = Callable[[], Iterable[tuple[int, ExportRecord]]]


@dataclass(slots=True)
class ImportSummary:
    """Counts of what an import changed."""

    added: int = 0
    replaced: int = 0
    unchanged: int = 0
    invalidated: int = 0
    evicted: int = 0
    skipped: int = 0  # the store has a later answer, or has invalidated this one since
    to_embed: int = 0
    secret_adopted: bool = False
