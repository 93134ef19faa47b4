"""The page of one entry: its text, all that it is linked to, and its correction."""

from collections.abc import Iterator, Sequence
from typing import Any

from starlette.exceptions import HTTPException

from askonce.core import context, validation
from askonce.core.entry import VOUCHER, Entry
from askonce.core.keys import ALL_OWNERS, OwnerFilter
from askonce.core.shapes import entry_json
from askonce.dashboard.entries import row
from askonce.dashboard.shown import require, seen
from askonce.engine import corrections, stats, stored_replies
from askonce.engine.engine import END_USER_TAG, Engine
from askonce.engine.reviews import caller_name
from askonce.search import browse

_MAX_LISTED = 2000  # in each direction


def detail(engine: Engine, arguments: dict[str, Any]) -> object:
    entry = entry_in(engine, arguments)
    group, others = group_of(engine, entry)
    edges = engine.store.edges(entry.version_id)
    similar = [edge for edge in edges if edge.relation == "similar" and edge.id not in others]
    derived = derived_from(engine, [entry])  # before the lists, which then have all that `seen` covers
    linked = {
        "parents": list(lineage(engine, entry, "parent")),
        "children": list(lineage(engine, entry, "child")),
        "similar": [(edge.id, 1) for edge in sorted(similar, key=lambda edge: -edge.weight)],
    }
    return {
        "entry": {
            **entry_json(entry),
            "version": entry.version_id,
            "question": entry.question,
            "turns": [turn._asdict() for turn in context.unpack(entry.context).turns if turn.text],
            "otherTexts": stored_replies.other_texts(entry),
            "tags": [tag for tag in entry.tags if not tag.startswith(END_USER_TAG)],
            "caller": caller_name(entry.principal),
            "state": browse.state_of(engine, entry),
            "withheld": engine.withheld(entry),
            "uncorrectable": corrections.obstacle(entry),
            "vouched": entry.is_vouched,
            "seen": seen([entry], derived),
            "derived": len(derived),
        },
        "group": group and group | {"entries": [_linked(engine, id, 1) for id in others[:_MAX_LISTED]]},
        "links": {
            name: {"total": len(ids), "entries": [_linked(engine, *each) for each in ids[:_MAX_LISTED]]}
            for name, ids in linked.items()
        },
    }


def correct(engine: Engine, arguments: dict[str, Any]) -> object:
    entry = entry_in(engine, arguments)
    derived = derived_from(engine, [entry])
    require(arguments, seen([entry], derived))
    text = validation.text("response", arguments.get("response"))
    try:
        return {"deleted": corrections.correct(engine, entry, text, {each.version_id for each in derived})}
    except corrections.ChangedError as error:
        raise HTTPException(409, str(error)) from None


def group_of(engine: Engine, entry: Entry) -> tuple[dict[str, Any] | None, list[str]]:
    """How its group stands, and the ids of the other members, expired ones too."""
    if entry.is_vouched:
        rows = next(
            (each for each in vouched_groups(engine, entry.namespace) if each[0].response == entry.response), []
        )
        others = [each.version_id for each in rows if each.id != entry.id]
        return vouched_standing(rows) if others else None, others
    group = engine.store.groups_of([entry.version_id], engine.clock()).get(entry.version_id)
    others = [id for id in engine.store.members(group.number) if id != entry.version_id] if group else []
    if not (group and others):
        return None, []
    stopped = engine.error_rates.stopped(entry.namespace)
    is_stopped = any(key.scope in stopped for key in (entry.key, *entry.key.aliases))
    state = "stopped" if is_stopped else stats.group_state(engine, group)
    return {"size": group.size, "hits": group.hits, "state": state, "needed": stats.needed(engine)}, others


def vouched_groups(engine: Engine, namespace: str | None) -> list[list[Entry]]:
    """A sheet's rows with one answer are a group, of which the store keeps no record."""
    groups: dict[tuple[str, str], list[Entry]] = {}
    for each in engine.store.walk(OwnerFilter(namespace, VOUCHER), (), engine.clock()):
        groups.setdefault((each.namespace, each.response), []).append(each)
    return [sorted(rows, key=lambda each: -each.hit_count) for rows in groups.values()]


def vouched_standing(rows: Sequence[Entry]) -> dict[str, Any]:
    live = [each for each in rows if each.freshness != "expired"]
    return {"size": len(live), "hits": sum(each.hit_count for each in live), "state": "vouched"}


def derived_from(engine: Engine, entries: Sequence[Entry]) -> list[Entry]:
    ids = dict.fromkeys(id for each in entries for id, _ in lineage(engine, each, "child"))
    return [each for id in ids if (each := engine.store.read(id, engine.clock()))]


def lineage(engine: Engine, entry: Entry, direction: str) -> Iterator[tuple[str, int]]:
    """Each id with its number of steps, nearest first, whether or not it can be served."""
    seen, frontier, depth = {entry.version_id}, [entry.version_id], 0
    while frontier:
        reached = (edge.id for id in frontier for edge in engine.store.edges(id) if edge.direction == direction)
        frontier, depth = [id for id in dict.fromkeys(reached) if id not in seen], depth + 1
        seen.update(frontier)
        yield from ((id, depth) for id in frontier)


def _linked(engine: Engine, id: str, depth: int) -> dict[str, Any]:
    entry = engine.store.read(id, engine.clock())
    return (row(engine, entry) if entry else {"state": "gone"}) | {"depth": depth}


def entry_in(engine: Engine, arguments: dict[str, Any]) -> Entry:
    id = validation.name("id", arguments.get("id"))
    if (entry := engine.within(ALL_OWNERS, id)) is None:
        raise HTTPException(404, f"no entry has the id {id!r}; it may have been evicted or deleted")
    return entry
