"""Giving and undoing a person's verdicts on reviews.

A verdict is filed as marks. Each pairs a name of the prompt that was asked with what was judged for it: an answer, an
entry, or a stored question. `rejections.Standing` reads them. A mark on an entry's own id withholds that answer.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from askonce.core.errors import InvalidInputError
from askonce.core.keys import Owner, OwnerFilter
from askonce.core.reports import Review
from askonce.core.text import digest
from askonce.engine import reviews
from askonce.engine.engine import Engine
from askonce.engine.rejections import owners_names, shared_names
from askonce.store.records import ReviewVerdict

VERDICTS = ("right", "wrong")


class ReviewGoneError(InvalidInputError):
    """The history no longer holds a review."""


def give(engine: Engine, owners: OwnerFilter, ids: Sequence[str], verdict: str, all_callers: bool) -> None:
    """It needs no entry: a review holds all that its verdict is filed under."""
    if all_callers and (verdict != "wrong" or owners.principal is not None):
        raise InvalidInputError("only the operator's verdict 'wrong' can be for all callers")
    now = engine.clock()  # before the reviews are read, so that an erasure from here on covers the verdicts
    known = reviews.judged(engine, owners) | reviews.in_journal(engine, owners, reviews.OUTCOMES)
    if not (found := [known[id] for id in ids if id in known]):
        raise ReviewGoneError("no such review is kept any longer")
    same = verdict == "right"
    given: list[ReviewVerdict] = []
    twins = _answers_to(engine, found[0].review) if all_callers and found[0].review.outcome == "disagreed" else []
    for review, record in found:
        marks = (*_marks(review, record.owner, same, all_callers), *(() if given else twins))
        marks += tuple(_overruled(engine, review) if same else ())
        body = reviews.packed(replace(review, all_callers=all_callers))
        given.append(ReviewVerdict(review.id, record.owner, now, record.tags, same, marks, body))
    engine.store.add_verdicts(given)
    for id in {review.entry_id for review, _ in found if same and review.outcome == "disagreed"}:
        if entry := engine.read(id):  # or the next hit would be held back for the audit that was overruled
            engine.store.set_strikes(entry.version_id, 0)


def undo(engine: Engine, owners: OwnerFilter, ids: Sequence[str]) -> None:
    """What an audit or the application had rejected is then rejected again."""
    if not (given := reviews.judged(engine, owners).keys() & ids):
        raise ReviewGoneError("there is no such verdict to undo")
    engine.store.delete_verdicts(sorted(given))


def pairs(engine: Engine, owners: OwnerFilter) -> dict[tuple[str, str], bool]:
    """For calibration. A cut prompt is not the one that was judged, and a prompt paired with itself shows nothing.

    Nor does a wrong answer that a newer one disagreed with, or that was corrected since: it may just be outdated.
    """

    def is_outdated(review: Review) -> bool:
        entry = engine.read(review.entry_id)
        return review.outcome == "disagreed" or bool(entry and review.answer_digest not in ("", digest(entry.response)))

    return {
        (review.stored, review.asked): review.verdict == "right"
        for review, _ in reversed(reviews.judged(engine, owners).values())
        if not review.truncated
        and review.stored != review.asked
        and (review.verdict == "right" or not is_outdated(review))
    }


def _marks(review: Review, owner: Owner, same: bool, all_callers: bool) -> list[tuple[str, str]]:
    # Version 1 kept neither the answer's digest nor the entry's version.
    answer = review.answer_digest or digest(review.answer)
    wider = [] if same else review.asked_names if all_callers else owners_names(owner, review.asked_names)
    if own := review.own_version or (review.entry_id if review.id == digest(review.entry_id * 2) else ""):
        return [] if same else list(product([own, *wider], [answer]))
    # "Right" and a disagreement are about this answer. The others are about the two questions, and outlast it.
    if review.outcome == "refused" or (review.outcome == "hit" and not same):
        return [
            *product(review.prompt_digests, [answer, review.entry_id]),
            # In another conversation, the same two questions may well mean something else.
            *product(wider, [answer, *(() if review.conversation else review.stored_names)]),
        ]
    return list(product([*review.prompt_digests, *wider], [answer]))


def _overruled(engine: Engine, review: Review) -> list[tuple[str, str]]:
    """The answer that the prompt's own miss or audit stored, which would otherwise be served first."""
    entry = None if review.own_version or review.outcome == "hit" else engine.read(review.asked_id)
    return [(entry.version_id, its)] if entry and (its := digest(entry.response)) != review.answer_digest else []


def _answers_to(engine: Engine, review: Review) -> list[tuple[str, str]]:
    """The entries of any caller in the namespace that give the judged answer to the question that was asked."""
    return [
        (entry.version_id, digest(entry.response))
        for entry in engine.store.walk(OwnerFilter(review.namespace, None), (), engine.clock())
        if entry.question.startswith(review.asked)
        and set(shared_names(review.namespace, [entry.question])) <= set(review.asked_names)
        and (digest(entry.response) == review.answer_digest or engine.judge.agree(entry.response, review.answer))
    ]
