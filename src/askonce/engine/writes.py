"""Writing an answer."""

import json
import logging
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeVar

from askonce.core import context, validation
from askonce.core.errors import StoreBusyError
from askonce.core.keys import Key, OwnerFilter
from askonce.core.reports import Stored
from askonce.engine import groups
from askonce.engine.engine import Engine
from askonce.reading import variables
from askonce.rules import surroundings
from askonce.rules.admit import Decision
from askonce.rules.request import Request
from askonce.store.records import Answer, EntryOptions, IndexData, Selector, StoreVersion
from askonce.store.sources import snapshots

log = logging.getLogger("askonce")

T = TypeVar("T")

_RETRY_SECONDS = 0.05
_BOUND = "it cites passages by their place, or lists its tokens"
_NOT_BLANKED = "a variable's value could not be blanked in it, or it greets someone by another name"


def entry_options(
    engine: Engine, decision: Decision, read_at: float | None = None, replaces: Iterable[str] = ()
) -> EntryOptions:
    """The sources are read now, and ids stand for the versions that fit them."""
    replaced = (id for id in validation.names("replaces", replaces) if id != decision.request.key.id)
    given = decision.request.options
    return EntryOptions(
        decision.ttl,
        decision.stale_while_revalidate,
        tuple(dict.fromkeys((*given.get("tags", ()), *map(engine.end_user_tag, decision.request.end_users)))),
        _version_ids(engine, given.get("derived_from", ())),
        engine.sources.record(given.get("sources", ()), read_at),
        _version_ids(engine, replaced),
    )


def write(
    engine: Engine, key: Key, answer: Answer, options: EntryOptions, version: StoreVersion | None = None
) -> Stored | None:
    """None if the answer has gone out of date since the store was at `version`."""
    validation.text("response", answer.text)
    quoting = tuple(engine.sources.with_quotes(each, answer.text) for each in options.fingerprints)
    options = replace(options, fingerprints=quoting)
    if options.fingerprints and engine.settings.history:
        options = replace(options, snapshots=snapshots.take(engine.sources.project, options.fingerprints))
    index_data = engine.indexer.derive(key, answer) if answer.embed == "now" else IndexData()
    stored = engine.store.write(key, answer, options, index_data, engine.clock(), version, engine.sources.fit)
    if answer.embed == "soon":
        engine.indexer.wake()
    return stored


def write_for(
    engine: Engine,
    decision: Decision,
    answer: Answer,
    options: EntryOptions,
    version: StoreVersion | None = None,
    masked_wire: bytes | None = None,
) -> Stored | None:
    """The answer to a request, with its context and without its variables' values."""
    validation.text("response", answer.text)
    key, answer = for_storing(engine, decision, answer, masked_wire)
    # A schema is the request's text. Without it, a correction is held to the shape of the old answer.
    schema = decision.request.formats.text
    if (answer.wire and answer.text.lstrip()[:1] in "{[") if schema is None else decision.keeps_history:
        key = key._replace(context=context.unpack(key.context)._replace(schema=json.dumps(schema)).packed())
    if answer.why_exact and answer.why_exact != decision.exact_only:
        key = key._replace(context=context.unpack(key.context)._replace(why_exact=answer.why_exact).packed())
    if decision.request.profile.threshold is None and answer.embed != "never":
        answer = replace(answer, embed="if searched")
    if stored := write(engine, key, answer, options, version):
        _remove_other(engine, decision.request, key, answer.text)
        profile = decision.request.profile
        if profile.neighbours and profile.threshold is not None and not answer.exact_only:
            groups.wake(engine)
    return stored


def patiently(engine: Engine, attempt: Callable[[], T]) -> T:
    """For a write that no caller is waiting for. It outlasts a purge or an import, however long."""
    is_first = True
    while True:
        try:
            return attempt()
        except StoreBusyError as error:
            if engine.workers.writes.is_ending:
                raise
            if is_first:
                log.warning("askonce: answers are waiting to be stored: %s", error)
        is_first = False
        time.sleep(_RETRY_SECONDS)


def for_storing(engine: Engine, decision: Decision, answer: Answer, masked_wire: bytes | None) -> tuple[Key, Answer]:
    """The key with its context, and the answer with its variables masked; or else both as they are, for this caller."""
    request, hinted = decision.request, decision.request.hinted
    if not hinted and (answer.exact_only or not decision.uses_models):
        return request.key, answer
    reading = decision.reading
    if hinted and request.earlier:
        if answer.exact_only:
            return hinted.own_key, answer
        if surroundings.is_bound_to_prompt(reading, answer.text, answer.wire or b""):
            return hinted.own_key, replace(answer, exact_only=True, why_exact=_BOUND)
        if hinted.variables:
            text = variables.Variables(hinted.variables).mask_answer(answer.text, reading.all_text)
            if text is None or (answer.wire and not masked_wire):
                return hinted.own_key, replace(answer, exact_only=True, why_exact=_NOT_BLANKED)
            answer = replace(answer, text=text, wire=masked_wire)
    turns = engine.paths.as_served(reading.around)
    kept = surroundings.context_of(reading, turns, answer.text, decision.keeps_history)
    return request.key._replace(context=kept.packed()), answer


def _remove_other(engine: Engine, request: Request, written: Key, answer: str) -> None:
    """A new answer replaces what the request's other key holds, as it would under one key."""
    earlier = request.earlier
    if earlier and written.id == earlier.key.id:  # the shared answer would be read first
        earlier = earlier._replace(key=request.key) if request.key.id != written.id else None
    entry = earlier and engine.store.read(earlier.key.id, engine.clock())
    if earlier and entry and earlier.fits(entry):
        owners, cascade = OwnerFilter(*entry.owner), entry.response != answer
        engine.store.invalidate(owners, Selector("id", entry.id), cascade, False, spare="everything")


def _version_ids(engine: Engine, ids: Iterable[str]) -> tuple[str, ...]:
    """An unknown id is left for the store to refuse."""
    return tuple(dict.fromkeys(entry.version_id if (entry := engine.read(id)) else id for id in ids))
