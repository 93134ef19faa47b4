"""Entries that ask what another key asks: in other words, or under another model's name."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

from askonce.config.profiles import Profile
from askonce.core.entry import Entry
from askonce.core.errors import ModelUnavailableError
from askonce.core.keys import Key, OwnerFilter, key_id
from askonce.engine import semantic
from askonce.engine.engine import Engine
from askonce.reading.question import read

MAX_DUPLICATES = 3
_LEAST_SIMILARITY = 0.7
_MAX_CANDIDATES, _SHORTLIST = 8, 64
_PHRASE_LENGTH = 200


def near_duplicates(engine: Engine, key: Key) -> list[Entry]:
    """Current entries whose question is much like this key's. It waits for no model."""
    material = read(key.prompt).material
    alike = (each for each in _similar(engine, key, True) if read(each.prompt).material == material)
    return list(islice(alike, MAX_DUPLICATES))


def under_other_model(engine: Engine, key: Key, profile: Profile) -> Entry | None:
    """An entry that a lookup would be served, had it named that entry's model."""
    by_meaning = profile.threshold is not None
    for entry in _similar(engine, key, by_meaning):
        if entry.model != key.model and entry.params_json == key.params:
            with suppress(ModelUnavailableError):
                if entry.prompt == key.prompt or (by_meaning and semantic.reusable(engine, entry, key.prompt, profile)):
                    return entry
    return None


def with_prompt(engine: Engine, owners: OwnerFilter, prompt: str) -> Iterator[Entry]:
    """The entries for this very prompt, under any model and params."""
    now = engine.clock()
    phrase = prompt if len(prompt) <= _PHRASE_LENGTH else prompt[:_PHRASE_LENGTH].rpartition(" ")[0]
    mentions = (engine.store.read(id, now) for id in engine.store.search_words(phrase, owners, _SHORTLIST, now))
    return (entry for entry in mentions if entry and entry.prompt == prompt)


def _similar(engine: Engine, key: Key, by_meaning: bool) -> Iterator[Entry]:
    owners = OwnerFilter(*key.owner)
    same = (entry.id for entry in with_prompt(engine, owners, key.prompt))
    ids = dict.fromkeys(map(key_id, chain(same, _nearest(engine, key) if by_meaning else ())))
    return filter(None, (engine.servable(owners, id) for id in islice(ids, _MAX_CANDIDATES) if id != key.id))


def _nearest(engine: Engine, key: Key) -> list[str]:
    if not engine.models.match_by_meaning:
        return []
    try:
        embedder, spaces = engine.indexer.embedder(0)
        vector = embedder.embed(read(key.prompt).embedded)
    except ModelUnavailableError:
        return []
    owners, now = OwnerFilter(*key.owner), engine.clock()
    near = engine.store.nearest(spaces.prompts.name, vector, owners, None, _LEAST_SIMILARITY, _SHORTLIST, now)
    return [id for id, _ in islice(near, _SHORTLIST)]
