"""What the calls other than lookups return. They stand apart since a dataclass is slow to define."""

from dataclasses import dataclass, field

from askonce.core.entry import Entry
from askonce.core.results import Check, Direction, Relation


@dataclass(frozen=True, slots=True)
class Stored:
    """The result of a write."""

    id: str
    linked_to: int  # parents and similar entries
    evicted: int


@dataclass(frozen=True, slots=True)
class Review:
    """A recent hit by meaning, refusal or disagreement. Long texts are cut."""

    id: str
    at: float
    outcome: str
    namespace: str
    entry_id: str
    stored: str  # the entry's question
    asked: str
    truncated: bool  # a prompt was cut
    answer: str
    fresh_answer: str | None
    similarity: float | None
    reason: str
    prompt_digests: list[str] = field(repr=False)  # what a verdict is filed under
    model: str = ""
    caller: str = ""
    refused_by: str | None = None
    answer_length: int = 0  # before the cut, as is the next
    fresh_answer_length: int = 0
    count: int = 1  # how often the history has it
    in_shadow: int = 0  # how often of those it was in shadow mode, which serves nothing
    verdict: str | None = None  # "right" or "wrong"
    all_callers: bool = False  # the verdict holds for every caller of the namespace
    # What follows is for askonce itself.
    answer_digest: str = field(default="", repr=False)
    asked_names: list[str] = field(default_factory=list, repr=False)  # the same for all callers, as are the next
    stored_names: list[str] = field(default_factory=list, repr=False)
    asked_id: str = field(default="", repr=False)  # under which the request's own answer is stored
    own_version: str = field(default="", repr=False)  # the entry's, if it was asked its own prompt
    conversation: str = field(default="", repr=False)  # a digest of the earlier turns on both sides, if there are any
    turns: list[list[str]] = field(default_factory=list, repr=False)  # the last ones asked, each as role and text
    stored_turns: list[list[str]] = field(default_factory=list, repr=False)  # the entry's, where they differ


@dataclass(frozen=True, slots=True)
class ErrorRate:
    """Disagreements among compared answers, as the judge sees them, with a 95% interval."""

    compared: int
    wrong: int
    rate: float | None
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class Shadow:
    """What would have been served while every request went to the provider."""

    requests: int
    exact: ErrorRate
    semantic: ErrorRate
    dollars: float | None  # over provider caching alone; None without a price
    seconds: float = 0.0


@dataclass(frozen=True, slots=True)
class Explanation:
    """Whether an answer to one prompt would serve another, and every check on the way."""

    hit: bool
    reason: str
    similarity: float
    profile: str
    checks: list[Check]


@dataclass(frozen=True, slots=True)
class Match:
    """An entry found by a search."""

    entry: Entry
    similarity: float
    literal: bool  # the entry holds an identifier from the query, letter for letter
    reusable: bool  # its answer may serve the query as a prompt, given the same model and params
    answers: bool = False  # it is reusable, or its response was judged to answer the query
    sources: list[str] = field(default_factory=list)

    @property
    def age(self) -> float:
        return self.entry.age


@dataclass(frozen=True, slots=True)
class Outdated:
    """An entry that a search would have found, had its sources not changed."""

    entry: Entry
    changes: list[str]


@dataclass(frozen=True, slots=True)
class Related:
    """An entry reached through the graph. `direction` says what it is to the entry one step before."""

    entry: Entry
    relation: Relation
    direction: Direction
    weight: float
    depth: int


@dataclass(frozen=True, slots=True)
class Listed:
    """An entry in a listing."""

    entry: Entry
    withheld: str | None  # why it is not being served, if it is not


@dataclass(frozen=True, slots=True)
class Spend:
    """The gateway's calls and hits in US dollars. The three totals are None while no price is known."""

    calls: int
    no_cache: float | None
    provider_cache_only: float | None
    with_askonce: float | None
    saved_exact: float
    saved_semantic: float
    saved_prefix: float  # net of write premiums, so it can be negative
    saved_compression: float  # estimated from length
    audits: float  # the part of with_askonce that paid for audits
    unpriced: int  # calls and hits left out, for an unknown model or no reported usage
    local_calls: int
    seconds_saved: float
    prefix_tokens_reused: int
    failed_calls: int  # the part of calls that got an error, broke off or did not reach the provider
    verification: float = 0.0  # the part of with_askonce that paid for calls of `verify`
    verification_calls: int = 0


@dataclass(frozen=True, slots=True)
class Earned:
    """What groups of answers that agree have earned, and what stands in the way of more."""

    hits: int  # the part of semantic_hits that groups served
    settled_groups: int
    growing_groups: int  # they have fewer than `needed` answers
    doubted_groups: int  # a newer answer disagreed, so their hits are compared with fresh answers first
    needed: int  # by the default profile
    stopped_scopes: int  # by audits that found too many wrong hits
    unearned: dict[str, int]  # searches that no group served and answers that were no evidence, by the reason


@dataclass(frozen=True, slots=True)
class Stats:
    """The size and counters of a cache."""

    entries: int
    expired: int  # past serving, and first to go when room is needed
    edges: int
    hits: int
    exact_hits: int
    semantic_hits: int
    misses: int
    sets: int
    hit_rate: float
    query_hits: int
    query_misses: int
    tokens_served: int
    tokens_estimated: int  # the part of tokens_served that was estimated from length
    evictions: int
    bytes_stored: int
    top_entries: list[Entry]
    refusals: dict[str, int]  # misses that had a similar prompt, by the check that turned it down
    splits: dict[str, int]  # gateway misses of a question that had been asked before, by the field that differed
    bypasses: int  # gateway requests that were not for caching
    spend: Spend
    audits: ErrorRate  # wrong answers per hit by meaning
    tightened: dict[str, int]  # profiles that max_error is holding back, with their level from 1 to 4
    shadow: Shadow
    store: str
    exact_only: dict[str, int]  # misses that were not compared by meaning, by the reason
    earned: Earned
    built_in_judge: bool  # if so, the intervals allow for its own errors
    miss_reasons: dict[str, int] = field(default_factory=dict)
    bypass_reasons: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class CheckReport:
    """The result of a store's integrity check."""

    entries: int
    problems: list[str]  # still there
    repairs: list[str]  # found and put right
    awaiting_vectors: int

    @property
    def ok(self) -> bool:
        return not self.problems
