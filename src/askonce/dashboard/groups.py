"""The Groups page, and the correction of a whole group. A group is named by a member, since its number changes."""

from itertools import islice
from typing import Any

from starlette.exceptions import HTTPException

from askonce.core import validation
from askonce.core.entry import Entry
from askonce.core.text import digest
from askonce.dashboard.arguments import owners_in, page_of, paging
from askonce.dashboard.entries import row
from askonce.dashboard.entry import entry_in, group_of, lineage
from askonce.engine import corrections, stats
from askonce.engine.engine import Engine
from askonce.rules import evidence
from askonce.store.records import Group

_PAGE, _QUESTIONS = 20, 8


def listing(engine: Engine, arguments: dict[str, Any]) -> object:
    groups = stats.groups(engine, owners_in(arguments))
    place = paging(arguments, len(groups), _PAGE)
    cards = [card for group in page_of(groups, place) if (card := _card(engine, group))]
    return {**place, "groups": cards, "namespaces": engine.store.namespaces()}


def preview(engine: Engine, arguments: dict[str, Any]) -> object:
    members, derived, seen = _affected(engine, arguments)
    return {
        "members": [row(engine, each) for each in members],
        "derived": [row(engine, each) for each in derived],
        "answer": members[0].response,
        "seen": seen,
    }


def correct(engine: Engine, arguments: dict[str, Any]) -> object:
    members, _, seen = _affected(engine, arguments)
    if arguments.get("seen") != seen:
        raise HTTPException(409, "the group changed since the preview, and nothing was corrected")
    ids, deleted = corrections.correct_all(engine, members, validation.text("response", arguments.get("response")))
    now = engine.read(ids[0]) if ids else None
    skipped = {each.id for each in members} - {*ids, *deleted}
    return {"corrected": ids, "deleted": deleted, "skipped": len(skipped), "weakness": now and evidence.weakness(now)}


def _card(engine: Engine, group: Group) -> dict[str, Any] | None:
    """None if the group has just dissolved."""
    entries = (engine.store.read(id, engine.clock()) for id in engine.store.members(group.number))
    shown = list(islice((each for each in entries if each and each.freshness != "expired"), _QUESTIONS))
    if not (shown and (standing := group_of(engine, shown[0])[0])):
        return None
    best = (evidence.portable(shown, "") or shown)[0]
    return standing | {"id": best.version_id, "answer": best.response, "entries": [row(engine, each) for each in shown]}


def _affected(engine: Engine, arguments: dict[str, Any]) -> tuple[list[Entry], list[Entry], str]:
    """The members, the entries derived from them, and a digest that changes if any of these does."""
    entry, now = entry_in(engine, arguments), engine.clock()
    members = [entry, *filter(None, (engine.store.read(id, now) for id in group_of(engine, entry)[1]))]
    ids = dict.fromkeys(id for each in members for id, _ in lineage(engine, each, "child"))
    derived = [each for id in ids if (each := engine.store.read(id, now))]
    states = (sorted(each.version_id + digest(each.response) for each in side) for side in (members, derived))
    return members, derived, digest(repr(list(states)))
