"""Naming the fields that kept a request from a stored answer to its question."""

from collections.abc import Iterable
from functools import partial

from askonce.core.keys import Key, OwnerFilter
from askonce.engine.engine import SPLITS, Engine
from askonce.gateway.keys import differing_fields
from askonce.rules.request import Request

_MAX_FIELDS, _MAX_NAME, _MAX_COMPARED, _MAX_PHRASE = 2, 60, 8, 600


def count_splits(engine: Engine, request: Request, asked_at: float) -> None:
    """For a key that had no entry. The search runs while the model answers, and is left out under load."""
    if not engine.workers.under_pressure:
        engine.workers.counts.submit(partial(_count_splits, engine, request, asked_at))


def _count_splits(engine: Engine, request: Request, now: float) -> None:
    """A fault here loses one count, and nothing else."""
    key, own = request.key, request.hinted.own_key if request.hinted else request.key
    if engine.workers.counts.is_ending or not (words := words_of(key.prompt)):
        return
    phrase = key.prompt if len(key.prompt) <= _MAX_PHRASE else key.prompt[-_MAX_PHRASE:].partition(" ")[2]
    ids = engine.store.search_words(phrase, OwnerFilter(key.owner.namespace, None), _MAX_COMPARED, now)
    if len(ids) == _MAX_COMPARED:  # other callers' entries may be hiding this one's own
        ids += engine.store.search_words(phrase, OwnerFilter(*key.owner), _MAX_COMPARED, now)
    others = (id for id in dict.fromkeys(ids) if id not in (key.id, own.id))
    entries = (each for id in others if (each := engine.store.read(id, now)) and ":" in each.principal)
    stored = (each.key for each in entries if each.created_at <= now and words_of(each.prompt) == words)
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
