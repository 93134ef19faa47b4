"""Learning which stored answers agree. Each new one is compared with its neighbours', in the background."""

import logging
import time
from collections.abc import Collection
from contextlib import nullcontext, suppress
from functools import partial

from askonce.core import budget
from askonce.core.errors import AskonceError, ModelUnavailableError
from askonce.engine.engine import Engine
from askonce.engine.placing import place
from askonce.store.records import IndexData

log = logging.getLogger("askonce")

# The store keeps a backlog under this name. Raise its number, and every answer is compared again.
BACKLOG = "groups/1"
_BATCH, _BATCH_SECONDS = 8, 0.1  # one transaction takes so many answers, or those compared in that time


def wake(engine: Engine) -> None:
    if _can_compare(engine):
        engine.indexer.wake(then=partial(_next_batch, engine))


def catch_up(engine: Engine, near: Collection[str] = ()) -> None:
    """An answer that is not compared yet stands in its group's way, so a lookup works off a short backlog itself.

    A call through the gateway does so briefly, and only if it is alone and one of the entries `near` it is waiting.
    """
    if not (_can_compare(engine) and engine.store.has_backlog(BACKLOG)):
        return
    timed = budget.is_applied()
    # A user's judge may be slow, or call this very cache.
    if not (engine.settings.judge or (timed and len(engine.workers.lookups) > 1)):
        try:
            limit = budget.Budget(_BATCH_SECONDS).applied() if timed else nullcontext()
            with suppress(budget.OutOfTimeError, ModelUnavailableError), limit:
                while _is_short(engine, near if timed else None) and _next_batch(engine):
                    budget.check()
        except AskonceError as error:
            log.warning("askonce: some answers have not been compared yet: %s", error)
    if engine.store.has_backlog(BACKLOG):
        wake(engine)


def _can_compare(engine: Engine) -> bool:
    return bool(engine.models.embedder.name and engine.models.verifier.name) and not engine.mode.recording


def _is_short(engine: Engine, holding_one_of: Collection[str] | None) -> bool:
    backlog = engine.store.backlog(BACKLOG, _BATCH, engine.clock())
    if backlog is None or len(backlog.entries) == _BATCH:
        return False
    return holding_one_of is None or any(each.version_id in holding_one_of for each in backlog.entries.values())


def _next_batch(engine: Engine) -> bool:
    """False if there was none. It ends early, so that the background can give way to calls."""
    with budget.holding(engine.indexer.turn):
        backlog = engine.store.backlog(BACKLOG, _BATCH, engine.clock()) if engine.store.is_present() else None
        if backlog is None:
            return False
        done, deadline = dict[int, IndexData](), time.monotonic() + _BATCH_SECONDS
        try:
            for revision, entry in backlog.entries.items():
                place(engine, revision, entry)
                done[revision] = IndexData()
                if time.monotonic() > deadline:
                    break
        finally:
            if len(done) == len(backlog.entries):
                engine.store.add_index_data(
                    BACKLOG, done | dict.fromkeys(backlog.damaged, IndexData()), backlog.through
                )
            elif done:
                engine.store.add_index_data(BACKLOG, done, max(done))
    return True
