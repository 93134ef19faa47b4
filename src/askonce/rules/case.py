"""What the checks on a stored answer are given, what they may ask the engine for, and the codes of their reasons."""

from collections.abc import Generator
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple, TypeVar

from askonce.config.profiles import CLOSE_THRESHOLD, Profile
from askonce.config.settings import Settings
from askonce.core.results import Check
from askonce.reading.pair import Pair
from askonce.reading.question import Question
from askonce.reading.request import Reading
from askonce.reading.tokens import Token
from askonce.reading.words import roots_of

T = TypeVar("T")


class Reason(StrEnum):
    """The name of a check, as `refused_by` and the counters give it."""

    FRESHNESS = "freshness"
    REQUEST = "request"
    SOURCES = "sources"
    REJECTED = "rejected"
    REVIEW = "review"
    HISTORY = "history"
    PASSAGES = "passages"
    DETAILS = "details"
    KEPT = "kept"
    EXACT_ONLY = "exact only"
    LANGUAGE = "language"
    SIMILARITY = "similarity"
    MATERIAL = "material"
    DATA = "data"
    VERY_WORDS = "very words"
    FORM = "form"
    TOOLS = "tools"
    OPERATOR_KEY = "operator key"
    NUMBERS = "numbers"
    UNITS = "units"
    DATES = "dates"
    IDENTIFIERS = "identifiers"
    CODE = "code"
    CAPITALS = "capitals"
    PUNCTUATION = "punctuation"
    LOOKALIKES = "lookalikes"
    PARTICLES = "particles"
    ROLES = "roles"
    ORDER = "order"
    SHARED_TEXT = "shared text"
    REPEATS = "repeats"
    SUBJECT = "subject"
    NEGATION = "negation"
    SMALL_WORDS = "small words"
    WORDING = "wording"
    VERIFIER = "verifier"
    VERIFY = "verify"

    def check(self, passed: bool, detail: str = "") -> Check:
        return Check(self.value, passed, detail)

    def unless(self, difference: str | None) -> Check:
        return Check(self.value, difference is None, difference or "")


class Cosine(NamedTuple):
    """A need: the similarity of two texts."""

    one: str
    other: str


class Score(NamedTuple):
    """A need: the verifier's score for two texts, or 0 if it is off."""

    one: str
    other: str


class Embeds(NamedTuple):
    """A need: 1 if the embedder has tokens for all of a text, and otherwise 0."""

    text: str


Need = Cosine | Score | Embeds
Asking = Generator[Need, float, T]


@dataclass(frozen=True)
class Case:
    """A stored question with its answer, and a question that it may serve."""

    stored: Question
    asked: Question
    cosine: float  # of their embedded texts
    answer: str  # empty where none is known
    answered_at: float
    reading: Reading  # of the request that asks
    offers_tools: bool
    profile: Profile
    settings: Settings
    group: str = ""  # the questions and answers of the stored one's group, if the question lies well inside it

    @cached_property
    def pair(self) -> Pair:
        return Pair(self.stored.text, self.stored.tokens, self.asked.text, self.asked.tokens)

    @cached_property
    def unseen(self) -> list[Token]:
        """The words of the new question that nothing in the group has."""
        known = roots_of(self.group)
        return [each for each in self.pair.extras[1] if not roots_of(each.raw) <= known]

    @property
    def threshold(self) -> float:
        return self.profile.floor if self.group else self.profile.threshold or 0.0

    @property
    def is_declared(self) -> bool:
        """Whether the user asked for far matches on the verifier's word."""
        return not self.group and self.threshold < CLOSE_THRESHOLD
