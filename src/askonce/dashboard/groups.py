"""The Groups page, and the correction of a whole group. A group is named by a member, since its number changes."""

from itertools import islice
from typing import Any

from askonce.core import validation
from askonce.core.entry import Entry
from askonce.dashboard.arguments import owners_in, page_of, paging
from askonce.dashboard.entries import row
from askonce.dashboard.entry import derived_from, entry_in, group_of, vouched_groups, vouched_standing
from askonce.dashboard.shown import require, seen
from askonce.engine import corrections, stats
from askonce.engine.engine import Engine
from askonce.rules import evidence
from askonce.store.records import Group

_PAGE, _QUESTIONS = 20, 8


def listing(engine: Engine, arguments: dict[str, Any]) -> object:
    owners = owners_in(arguments)
    vouched = [rows for rows in vouched_groups(engine, owners.namespace) if vouched_standing(rows)["size"]]
    groups: list[Group | list[Entry]] = [*stats.groups(engine, owners), *vouched]
    groups.sort(key=lambda group: -(group.size if isinstance(group, Group) else vouched_standing(group)["size"]))
    place = paging(arguments, len(groups), _PAGE)
    cards = [card for group in page_of(groups, place) if (card := _card(engine, group))]
    return {**place, "groups": cards, "namespaces": engine.store.namespaces()}


def preview(engine: Engine, arguments: dict[str, Any]) -> object:
    members, derived = _affected(engine, arguments)
    return {
        "members": [row(engine, each) for each in members],
        "derived": [row(engine, each) for each in derived],
        "answer": members[0].response,
        "seen": seen(members, derived),
    }


def correct(engine: Engine, arguments: dict[str, Any]) -> object:
    members, derived = _affected(engine, arguments)
    require(arguments, seen(members, derived))
    text = validation.text("response", arguments.get("response"))
    ids, deleted = corrections.correct_all(engine, members, text, {each.version_id for each in derived})
    now = engine.read(ids[0]) if ids else None
    skipped = {each.id for each in members} - {*ids, *deleted}
    return {"corrected": ids, "deleted": deleted, "skipped": len(skipped), "weakness": now and evidence.weakness(now)}


def _card(engine: Engine, group: Group | list[Entry]) -> dict[str, Any] | None:
    """None if the group has just dissolved. A list is of vouched rows."""
    ids = engine.store.members(group.number) if isinstance(group, Group) else [each.version_id for each in group]
    entries = (engine.store.read(id, engine.clock()) for id in ids)
    if not (shown := list(islice((each for each in entries if each and each.freshness != "expired"), _QUESTIONS))):
        return None
    if not (standing := group_of(engine, shown[0])[0] if isinstance(group, Group) else vouched_standing(group)):
        return None
    best = (evidence.portable(shown, "") or shown)[0]
    return standing | {"id": best.version_id, "answer": best.response, "entries": [row(engine, each) for each in shown]}


def _affected(engine: Engine, arguments: dict[str, Any]) -> tuple[list[Entry], list[Entry]]:
    """The members, and the entries derived from them."""
    entry, now = entry_in(engine, arguments), engine.clock()
    members = [entry, *filter(None, (engine.store.read(id, now) for id in group_of(engine, entry)[1]))]
    return members, derived_from(engine, members)
