"""Naming the fields that kept a request from a stored answer to its question."""

from collections.abc import Iterable

from askonce.core.keys import Key, OwnerFilter
from askonce.engine.engine import SPLITS, Engine
from askonce.gateway.keys import differing_fields
from askonce.rules.request import Request

_MAX_FIELDS, _MAX_NAME, _MAX_COMPARED, _MAX_PHRASE = 2, 60, 8, 600


def count_splits(engine: Engine, request: Request, asked_at: float) -> None:
    """For a request whose key had no entry. Under load, storing answers comes first."""
    key, now = request.key, engine.clock()
    if engine.workers.under_pressure or not (words := words_of(key.prompt)):
        return
    phrase = key.prompt if len(key.prompt) <= _MAX_PHRASE else key.prompt[-_MAX_PHRASE:].partition(" ")[2]
    ids = engine.store.search_words(phrase, OwnerFilter(key.owner.namespace, None), _MAX_COMPARED, now)
    if len(ids) == _MAX_COMPARED:  # other callers' entries may be hiding this one's own
        ids += engine.store.search_words(phrase, OwnerFilter(*key.owner), _MAX_COMPARED, now)
    entries = (each for id in dict.fromkeys(ids) if (each := engine.store.read(id, now)) and ":" in each.principal)
    stored = (each.key for each in entries if each.created_at <= asked_at and words_of(each.prompt) == words)
    for field in fields_between(request, stored):
        engine.count_named(key.owner, SPLITS, field[:_MAX_NAME])


def words_of(prompt: str) -> str:
    return "".join(filter(str.isalnum, prompt[-2000:].lower()))


def fields_between(request: Request, stored: Iterable[Key]) -> list[str]:
    """How it differs from the nearest. With many differences it is simply another request."""
    own = [request.key, *([request.hinted.own_key] if request.hinted else [])]
    fields = min((differing_fields(key, other) for other in stored for key in own), key=len, default=[])
    # The metadata count as one, as do the headers.
    return fields if len({field.partition(".")[0] for field in fields}) <= _MAX_FIELDS else []
