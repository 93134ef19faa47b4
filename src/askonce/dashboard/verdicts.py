"""The Review page: recent decisions by meaning, and the operator's verdicts on them."""

import json
import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from typing import Any

from starlette.exceptions import HTTPException

from askonce.core import validation
from askonce.core.keys import ALL_OWNERS
from askonce.core.reports import Review
from askonce.core.shapes import camel_cased
from askonce.core.text import digest, well_formed
from askonce.core.words import UNSPACED
from askonce.dashboard.arguments import owners_in, page_of, paging
from askonce.dashboard.shown import require
from askonce.engine import reviews, verdicts
from askonce.engine.engine import Engine
from askonce.rules.case import Reason

_PAGE, _OTHER_ANSWERS = 20, 5
# A word with the space after it, or else one character, as in scripts without spaces.
_WORDS = re.compile(rf"(?:[^\W{UNSPACED}]+|.)\s*", re.DOTALL)
# These checks are not about the two questions, so no verdict overrides them.
_BINDING = (Reason.FRESHNESS, Reason.REQUEST, Reason.SOURCES, Reason.HISTORY, Reason.PASSAGES, Reason.DETAILS)

Runs = list[tuple[str, bool]]  # pieces of a text, and whether the other text lacks each


def listing(engine: Engine, arguments: dict[str, Any]) -> object:
    outcome = validation.choice("outcome", arguments.get("outcome", "hit"), (*reviews.OUTCOMES, reviews.JUDGED))
    groups = reviews.grouped(engine, owners_in(arguments), outcome)
    place = paging(arguments, len(groups), _PAGE)
    return {
        **place,
        "reviews": [_card(group) for group in page_of(groups, place)],
        "open": sum(group.verdict is None for group in groups),
        "pairs": len(verdicts.pairs(engine, ALL_OWNERS)),
        "namespaces": engine.store.namespaces(),
        "history": engine.settings.history,
    }


def submit(engine: Engine, arguments: dict[str, Any]) -> object:
    ids = validation.names("ids", arguments.get("ids"))
    verdict = validation.choice("verdict", arguments.get("verdict"), (*verdicts.VERDICTS, "undo"))
    all_callers = validation.flag("allCallers", arguments.get("allCallers", False))
    require(arguments, _standing(engine, ids))
    try:
        if verdict == "undo":
            verdicts.undo(engine, ALL_OWNERS, ids)
        else:
            verdicts.give(engine, ALL_OWNERS, ids, verdict, all_callers)
    except verdicts.ReviewGoneError as error:
        raise HTTPException(404, f"{error}; reload the page") from None
    return {"pairs": len(verdicts.pairs(engine, ALL_OWNERS)), "seen": _standing(engine, ids)}


def pairs(engine: Engine, arguments: dict[str, Any]) -> bytes:
    """As `askonce calibrate` reads them."""
    return "".join(
        json.dumps({"a": well_formed(stored), "b": well_formed(asked), "same": same}) + "\n"
        for (stored, asked), same in verdicts.pairs(engine, ALL_OWNERS).items()
    ).encode()


def _card(group: reviews.Group) -> dict[str, Any]:
    members = group.members
    first = next((each for each in members if each.verdict is None), members[0])
    stored, asked = _differences(first.stored, first.asked)
    answer, fresh = (
        _differences(first.answer, first.fresh_answer) if first.fresh_answer else ([(first.answer, False)], None)
    )
    others = list(dict.fromkeys(each.answer for each in members if each.answer != first.answer))
    return {
        **camel_cased(first),
        "ids": [each.id for each in members],
        "at": max(each.at for each in members),
        "seen": _seen(members),
        "turns": first.turns,
        "storedTurns": first.stored_turns,
        "count": group.times,
        "inShadow": sum(min(each.in_shadow, each.count) for each in members),
        "verdict": group.verdict,
        "allCallers": group.all_callers,
        "judged": sum(each.verdict is not None for each in members),
        "callers": sorted({each.caller for each in members} - {""}),
        "models": sorted({each.model for each in members} - {""}),
        "stored": stored,
        "asked": asked,
        "answer": answer,
        "freshAnswer": fresh,
        "otherAnswers": others[:_OTHER_ANSWERS],
        "otherAnswerCount": len(others),
        "binding": first.refused_by in _BINDING,
    }


def _seen(members: Iterable[Review]) -> str:
    """The verdicts that a new one would replace."""
    return digest(repr(sorted({(each.id, each.verdict, each.all_callers) for each in members if each.verdict})))


def _standing(engine: Engine, ids: Iterable[str]) -> str:
    given = reviews.judged(engine, ALL_OWNERS)
    return _seen(given[id].review for id in ids if id in given)


def _differences(a: str, b: str) -> tuple[Runs, Runs]:
    left, right = _WORDS.findall(a), _WORDS.findall(b)
    steps = SequenceMatcher(None, [word.rstrip() for word in left], [word.rstrip() for word in right]).get_opcodes()
    return (
        [run for step, start, end, _, _ in steps for run in _runs(left[start:end], step != "equal")],
        [run for step, _, _, start, end in steps for run in _runs(right[start:end], step != "equal")],
    )


def _runs(words: list[str], differs: bool) -> Runs:
    text = "".join(words)
    kept = text.rstrip()
    return [run for run in ((kept, differs), (text[len(kept) :], False)) if run[0]]
