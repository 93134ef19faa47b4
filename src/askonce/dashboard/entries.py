"""The list on the Entries page, and deleting from it. Nothing here counts as a hit or a query."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from askonce.core import validation
from askonce.core.entry import Entry
from askonce.core.errors import InvalidInputError, ModelUnavailableError
from askonce.core.keys import ALL_OWNERS, key_id
from askonce.dashboard.arguments import owners_in, page_of, paging, whole_number
from askonce.dashboard.shown import require, seen
from askonce.engine.engine import Engine
from askonce.engine.reviews import caller_name
from askonce.engine.wanted_words import WantedWords
from askonce.search import browse

_PAGE, _NEAR, _PREVIEWED, _LABELS = 50, 25, 500, 500
_NO_WORDS = WantedWords("")


def search(engine: Engine, arguments: dict[str, Any]) -> object:
    text, filters = _search_in(arguments)
    words, found = WantedWords(text), []
    if text or filters.state:
        found = browse.by_words(engine, filters, text)
        place = paging(arguments, len(found), _PAGE)
        listed = [entry for id in page_of(found, place) if (entry := engine.store.read(id, engine.clock()))]
    else:  # the database can count and page these
        place = paging(arguments, engine.store.count_entries(filters.owners, filters.selectors), _PAGE)
        offset = (place["page"] - 1) * _PAGE
        listed = engine.store.scan(filters.owners, filters.selectors, "newest", _PAGE, offset, engine.clock())
    most = whole_number(arguments, "near", _NEAR, 1, browse.MAX_BY_MEANING)
    near, note = _only_by_meaning(engine, text, filters, found, most + 1) if text else ([], None)
    return {
        **place,
        **engine.store.labels(_LABELS),
        "namespaces": engine.store.namespaces(),
        "entries": [row(engine, entry, words) for entry in listed],
        "held": _held(engine, arguments, found if text or filters.state else None),
        "near": [row(engine, entry, words) | {"similarity": similarity} for entry, similarity in near[:most]],
        "moreNear": min(most + 2 * _NEAR, browse.MAX_BY_MEANING) if most < len(near) <= browse.MAX_BY_MEANING else None,
        "note": note,
    }


def preview(engine: Engine, arguments: dict[str, Any]) -> object:
    selected, ids = _doomed(engine, arguments)
    offset, chosen = whole_number(arguments, "offset", 0, 0, 2**40), set(selected)
    words = WantedWords(_search_in(arguments["search"])[0]) if "search" in arguments else _NO_WORDS
    listed = [
        row(engine, entry, words) | {"relation": "selected" if id in chosen else "derived"}
        for id in ids[offset : offset + _PREVIEWED]
        if (entry := engine.read(id))
    ]
    return {
        "count": len(ids),
        "derived": len(set(ids) - chosen),
        "entries": listed,
        "next": offset + _PREVIEWED if offset + _PREVIEWED < len(ids) else None,
        "seen": _seen(engine, ids),
    }


def invalidate(engine: Engine, arguments: dict[str, Any]) -> object:
    """It needs the preview's `seen`. An entry that is derived after that check stays."""
    selected, ids = _doomed(engine, arguments)
    require(arguments, _seen(engine, ids))
    cascade = arguments.get("cascade", False)
    return {"deleted": engine.store.invalidate_ids(ALL_OWNERS, selected, cascade, False, only=set(ids))}


def row(engine: Engine, entry: Entry, words: WantedWords = _NO_WORDS) -> dict[str, Any]:
    """With the passage that has most of the words. The question is shown anyway."""
    texts = [(name, text) for name, text in browse.texts_of(entry) if name != "prompt" or text != entry.question]
    where, text = max(texts, key=lambda each: words.share_in(each[1]))
    return {
        "id": entry.id,
        "version": entry.version_id,
        "seen": seen([entry]),
        "vouched": entry.is_vouched,
        "question": words.passage(entry.question),
        "where": where,
        "passage": words.passage(text),
        "namespace": entry.namespace,
        "model": entry.model,
        "caller": caller_name(entry.principal),
        "hitCount": entry.hit_count,
        "createdAt": round(entry.created_at * 1000),
        "state": browse.state_of(engine, entry),
    }


def _search_in(arguments: object) -> tuple[str, browse.Filters]:
    if not isinstance(arguments, dict):
        raise validation.refuse("search", "a JSON object", arguments)
    model, tag = (validation.name(name, value) if (value := arguments.get(name)) else None for name in ("model", "tag"))
    state = validation.choice("state", arguments["state"], browse.STATES) if arguments.get("state") else None
    text = validation.text("text", arguments.get("text", "")).strip()
    return text, browse.Filters(owners_in(arguments), model, tag, state)


def _only_by_meaning(
    engine: Engine, text: str, filters: browse.Filters, by_words: list[str], most: int
) -> tuple[list[tuple[Entry, float]], str | None]:
    """The nearest with their similarities, and a note if there is no model."""
    keys = set(map(key_id, by_words))
    near = (each for each in browse.by_meaning(engine, filters, text) if each[0].id not in keys)
    try:
        return list(islice(near, most)), None
    except ModelUnavailableError as error:
        return [], f"Searched by words only: {error}"


def _doomed(engine: Engine, arguments: dict[str, Any]) -> tuple[list[str], list[str]]:
    """Those selected, which are `ids` and a `search`'s matches by words less `except`; and all that would go."""
    cascade = validation.flag("cascade", arguments.get("cascade", False))
    if not {"ids", "search"} & arguments.keys():
        raise InvalidInputError("give ids or a search")
    selected = list(validation.names("ids", arguments.get("ids", ())))
    if "search" in arguments:
        text, filters = _search_in(arguments["search"])
        spared = {*selected, *validation.names("except", arguments.get("except", ()))}
        selected += [id for id in map(key_id, browse.by_words(engine, filters, text)) if id not in spared]
    return selected, engine.store.invalidate_ids(ALL_OWNERS, selected, cascade, True)


def _seen(engine: Engine, ids: list[str]) -> str:
    return seen(filter(None, map(engine.read, ids)))


def _held(engine: Engine, arguments: dict[str, Any], found: Iterable[str] | None) -> dict[str, str]:
    """The `seen` of each ticked entry that is still in the list. With no search, that is any that exists."""
    ticked = set(validation.names("ticked", arguments.get("ticked", ())))
    ids = ticked if found is None else (id for id in found if key_id(id) in ticked)
    return {entry.id: seen([entry]) for id in ids if (entry := engine.read(id))}
