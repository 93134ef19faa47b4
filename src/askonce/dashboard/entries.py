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

_PAGE, _PREVIEWED, _LABELS = 50, 500, 500
_MATCHES = ("words", "meaning")
_NO_WORDS = WantedWords("")


def search(engine: Engine, arguments: dict[str, Any]) -> object:
    text, filters = _search_in(arguments)
    if text or filters.state:
        found, note = _found(engine, text, filters)
        match = _match_in(arguments, found)
        place, words = paging(arguments, len(found[match]), _PAGE), WantedWords(text)
        shown = [
            row(engine, entry, words) | {"similarity": found[match][id]}
            for id in page_of(list(found[match]), place)
            if (entry := engine.store.read(id, engine.clock()))
        ]
        counts = {name: len(ids) for name, ids in found.items()}
    else:  # the database can count and page these
        place = paging(arguments, engine.store.count_entries(filters.owners, filters.selectors), _PAGE)
        offset, match, note, counts = (place["page"] - 1) * _PAGE, "words", None, {}
        newest = engine.store.scan(filters.owners, filters.selectors, "newest", _PAGE, offset, engine.clock())
        shown = [row(engine, entry) for entry in newest]
    return {
        **place,
        **engine.store.labels(_LABELS)._asdict(),
        "namespaces": engine.store.namespaces(),
        "entries": shown,
        "held": _held(engine, arguments, found[match] if counts else None),
        "match": match,
        "counts": counts,
        "mostByMeaning": browse.MAX_BY_MEANING,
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


def _found(engine: Engine, text: str, filters: browse.Filters) -> tuple[dict[str, dict[str, float | None]], str | None]:
    """For each way to match, the ids with their similarities; and a note if one way was closed."""
    words: dict[str, float | None] = dict.fromkeys(browse.by_words(engine, filters, text))
    keys = set(map(key_id, words))
    try:
        near = (each for each in browse.by_meaning(engine, filters, text) if key_id(each[0]) not in keys)
        return {"words": words, "meaning": dict(islice(near, browse.MAX_BY_MEANING if text else 0))}, None
    except ModelUnavailableError as error:
        return {"words": words, "meaning": {}}, f"Searched by words only: {error}"


def _match_in(arguments: dict[str, Any], found: dict[str, dict[str, float | None]]) -> str:
    usual = "meaning" if found["meaning"] and not found["words"] else "words"
    return validation.choice("match", arguments.get("match") or usual, _MATCHES)


def _doomed(engine: Engine, arguments: dict[str, Any]) -> tuple[list[str], list[str]]:
    """The ids selected, by `ids` or by a `search` less those in `except`; and all that would be deleted."""
    cascade = validation.flag("cascade", arguments.get("cascade", False))
    if ("ids" in arguments) == ("search" in arguments):
        raise InvalidInputError("give either ids or a search")
    if "ids" in arguments:
        selected = list(validation.names("ids", arguments["ids"]))
    else:
        text, filters = _search_in(arguments["search"])
        by_meaning = validation.choice("match", arguments["search"].get("match") or "words", _MATCHES) == "meaning"
        found = _found(engine, text, filters)[0]["meaning"] if by_meaning else browse.by_words(engine, filters, text)
        spared = set(validation.names("except", arguments.get("except", ())))
        selected = [id for id in map(key_id, found) if id not in spared]
    return selected, engine.store.invalidate_ids(ALL_OWNERS, selected, cascade, True)


def _seen(engine: Engine, ids: list[str]) -> str:
    return seen(filter(None, map(engine.read, ids)))


def _held(engine: Engine, arguments: dict[str, Any], found: Iterable[str] | None) -> dict[str, str]:
    """The `seen` of each ticked entry that is still in the list. With no search, that is any that exists."""
    ticked = set(validation.names("ticked", arguments.get("ticked", ())))
    ids = ticked if found is None else (id for id in found if key_id(id) in ticked)
    return {entry.id: seen([entry]) for id in ids if (entry := engine.read(id))}
