"""What stored answers show of a question: which of them count, when they settle it, and which one to serve."""

from collections.abc import Sequence
from statistics import fmean

from askonce.core import context
from askonce.core.entry import Entry
from askonce.reading import answer as answers
from askonce.reading import words
from askonce.reading.labels import MAX_LENGTH, Label, classify
from askonce.reading.request import may_be

# Rows of a sheet have this tag when a person has vouched for their answers.
VOUCHED = "askonce:vouched"

SHORT = "answers are too short to show anything"
GENERIC = "answers would fit any question"
PERSONAL = "answers are about their askers"
DATA = "answers are data"
LONG = "answers are too long to compare"
NO_GROUP = "no similar questions have answers that agree"
TOO_FEW = "too few answers agree so far"
UNCLEAR = "another answer's question is about as similar"
OBJECTED = "a check or the verifier objected"
UNRELIABLE = "audits found too many wrong hits"

_LEAST_WORDS, _READ_LENGTH = 4, 20_000
INSIDE = 0.6
# A question must be this much more similar to the group than to any other entry.
LEAD, LEAD_IF_CLOSED = 0.06, 0.04


def weakness(entry: Entry) -> str | None:
    """Why it shows nothing that this answer agrees with another."""
    if answers.is_data(answer := entry.response):
        return DATA
    if len(answer) > _READ_LENGTH and len(answer := answers.without_thoughts(answer)) > _READ_LENGTH:
        return LONG
    if len(words.plain_words(answer)) < _LEAST_WORDS:
        return SHORT
    if len(answer) <= MAX_LENGTH and not classify("assistant", answer).possible <= {Label.LIVE}:
        return GENERIC
    told = words.plain_words(question := entry.question[:_READ_LENGTH])
    repeated = (told & words.addressed(answer)) | (words.ids(question) & words.ids(answer))
    return PERSONAL if repeated or context.unpack(entry.context).details else None


def lead(inside: Sequence[float], outside: float) -> float | None:
    """By how much a question is nearer to a group than to all else. None if it does not lie well inside."""
    similarity = fmean(inside[:2])
    return similarity - outside if similarity >= INSIDE else None


def portable(members: Sequence[Entry], asked: str) -> list[Entry]:
    """Those whose answers rest on nothing that only their own askers said."""
    told = [_roots(each.question) for each in members]
    said = [_roots(each.response) for each in members]
    # A word that an answer has though its question lacks it belongs to the matter, and not to an asker.
    of_the_matter = _roots(asked).union(*(answer - question for answer, question in zip(said, told, strict=True)))

    def holds(at: int) -> bool:
        """An answer may rename or infer what it was told, so its names and ids must stand in another too."""
        entry, elsewhere = members[at], _roots(asked).union(*said[:at], *said[at + 1 :])
        answer = entry.response[:_READ_LENGTH]
        particulars = words.roots(words.names(answer) | words.ids(answer))
        is_repeated = any(each.response == entry.response for each in members if each is not entry)
        is_plain = is_repeated or told[at] & said[at] <= of_the_matter
        return is_plain and particulars <= elsewhere and not may_be(entry.question, Label.PERSONAL)

    texts = {each.response for at, each in enumerate(members) if holds(at)}
    return [each for each in members if each.response in texts]


def _roots(text: str) -> set[str]:
    return words.roots_of(text[:_READ_LENGTH])
