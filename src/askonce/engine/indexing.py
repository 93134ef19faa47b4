"""Giving entries their vectors and similar links: as they are written, or from the store's backlog afterwards."""

import heapq
import logging
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import TYPE_CHECKING

from askonce.config.settings import Settings
from askonce.core import forking
from askonce.core.budget import is_applied
from askonce.core.entry import Entry
from askonce.core.errors import AskonceError, ModelUnavailableError
from askonce.core.keys import Key, Owner, OwnerFilter, key_id
from askonce.engine.spaces import Space, Spaces, spaces_of
from askonce.engine.workers import Workers
from askonce.models.loading import Models
from askonce.models.passages import MAX_PASSAGES, PASSAGE_LENGTH, passages
from askonce.rules.modes import MODES
from askonce.store.records import MAX_LINKS, Answer, IndexData, Vector
from askonce.store.sql.store import Store

if TYPE_CHECKING:
    from askonce.models.embedder import Embedder

log = logging.getLogger("askonce")

LINK_FLOOR = 0.5
# Short answers ("Yes.", "Done") are alike without being related.
_LINKABLE_RESPONSE_LENGTH = 80
_BATCH, _BATCH_SECONDS = 16, 0.1  # one transaction takes so many entries, or those embedded in that time
_FOREGROUND_SECONDS = 2.0
# A lookup embeds those of its owner's latest entries that could answer it; amid a long backlog, only the very latest.
_SHORT_BACKLOG, _LATEST = 32, 4
# No lookup needs an answer's vectors, so they are left to gather into batches.
_RESPONSE_DELAY_SECONDS = 1.0
_SHARE_IF_BUSY = 0.05  # of one core, for work on answers while lookups need the cores
_TRIAL = "Is it ready?"
_MAX_PAUSE_SECONDS, _POLL_SECONDS = 3.0, 0.1


class Indexer:
    """Makes the vectors and similar links of entries. The backlog is in the store, so it outlives the process."""

    _worker: threading.Thread | None
    _also: dict[str, Space]  # for the worker, beside the spaces that every entry is in
    _then: Callable[[], bool] | None
    _far_behind: bool  # a caller has run out of time, and left the rest to the worker

    def __init__(
        self, store: Store, models: Models, settings: Settings, clock: Callable[[], float], workers: Workers
    ) -> None:
        self._store, self._models, self._settings, self._clock = store, models, settings, clock
        self._workers = workers
        self._spaces: Spaces | None = None
        self._indexes = not MODES[settings.mode].recording
        self._stopped = False
        self._reset()
        forking.in_forked_child(self, Indexer._reset)

    def embedder(self, wait: float | None) -> tuple["Embedder", Spaces]:
        embedder = self._models.embedder.get(wait)
        if self._spaces is None:
            self._spaces = spaces_of(embedder, self._settings)
        return embedder, self._spaces

    def warm_up(self) -> None:
        """Run the loaded models once and read the vector index, which in a large store takes seconds."""
        if verifier := self._models.verifier.loaded:
            verifier.score(_TRIAL, _TRIAL.lower())
        if self._models.embedder.loaded:
            with _reported():
                embedder, spaces = self.embedder(0)
                vector, owner = embedder.embed(_TRIAL), OwnerFilter(self._settings.namespace, "")
                for space in spaces.all:
                    next(self._store.nearest(space.name, vector, owner, _TRIAL, 1, 1, self._clock()), None)

    def derive(self, key: Key, answer: Answer) -> IndexData:
        """Nothing, if the model is not there: the entry is stored all the same and caught up later."""
        if not (self._indexes and self._models.match_by_meaning):
            return IndexData()
        try:
            _, spaces = self.embedder(None if self._settings.model_wait is None else 0)
            return self._derive(spaces, spaces.all, key, answer.text)
        except ModelUnavailableError:
            return IndexData()

    def wake(self, also: Sequence[Space] = (), then: Callable[[], bool] | None = None) -> None:
        """Have the backlog embedded in the background: that of every entry's spaces, and of these.

        Once the prompts are done, `then` is called until it has nothing left to do.
        """
        with self._lock:
            if self._stopped or not (also or (self._indexes and self._models.embedder.name)):
                return
            self._also |= {space.name: space for space in also}
            self._then = then or self._then
            self._woken.set()
            if self._worker is None:
                with suppress(RuntimeError):  # no thread can be started; the backlog keeps
                    worker = threading.Thread(target=self._work_in_background, name="askonce-index", daemon=True)
                    worker.start()
                    self._worker = worker

    def catch_up(self, wanted: Sequence[Space], budget: float = _FOREGROUND_SECONDS) -> bool:
        """Embed what is missing, moving to the background past the budget. True if nothing is left."""
        behind = [space for space in wanted if self._store.has_backlog(space.name)]
        if not behind:
            return True
        if self._far_behind and budget < math.inf:
            return False
        deadline = time.monotonic() + budget
        with _reported():
            while behind and time.monotonic() < deadline and not self._stopped:
                behind = behind if self._next_batch(behind[0]) else behind[1:]
        if behind:
            self.wake(behind)
            self._far_behind = self._worker is not None
        return not behind

    def catch_up_for_lookup(self, space: Space, owner: Owner, may_match: Callable[[Key], bool]) -> bool:
        """Embed what this lookup could find, so that a caller finds its own writes. True if none was left out."""
        if not is_applied() and self.catch_up([space]):
            return True
        if not self._store.has_backlog(space.name):
            return True
        if self._workers.lookups.queueing:  # it would take as long as several of the lookups that are waiting
            self.wake([space])
            return False
        latest = self._store.newest_in_backlog(space.name, owner, _SHORT_BACKLOG + 1, self._clock())
        complete = len(latest) <= _SHORT_BACKLOG
        matching = ((revision, entry) for revision, entry in latest.items() if may_match(entry.key))
        try:
            waiting = dict(sorted(islice(matching, None if complete else _LATEST)))
            with _reported():
                while waiting:
                    waiting = self._index(space, waiting, 0)
        finally:
            self.wake([space])
        return complete and not waiting

    def stop(self) -> None:
        with self._lock:
            self._stopped, worker = True, self._worker
            self._woken.set()
        if worker and worker is not threading.current_thread():
            worker.join()

    def _work_in_background(self) -> None:
        while True:
            with self._lock:
                if self._stopped or not self._woken.is_set():
                    self._worker, self._far_behind, self._also, self._then = None, False, {}, None
                    return
            try:
                with _reported(), suppress(ModelUnavailableError):  # a model reports its own absence
                    self._drain()
            except Exception:
                log.exception("askonce: embedding in the background failed")

    def _drain(self) -> None:
        """A batch at a time until nothing is left. Answers cost far more than prompts, and wait for a lull."""
        responses_from = time.monotonic() + _RESPONSE_DELAY_SECONDS
        put_off_until = time.monotonic() + _MAX_PAUSE_SECONDS
        while not self._stopped:
            self._woken.clear()
            self._give_way()
            _, spaces = self.embedder(0)
            with self._lock:
                wanted = {space.name: space for space in spaces.all if self._indexes} | self._also
            responses = wanted.pop(spaces.responses.name, None)
            if any(map(self._next_batch, wanted.values())):
                continue
            if self._workers.lookups.busy and time.monotonic() < put_off_until:
                time.sleep(_POLL_SECONDS)
                continue
            began, delay = time.monotonic(), responses_from - time.monotonic()
            if (self._then and self._then()) or (delay <= 0 and responses and self._next_batch(responses)):
                put_off_until = time.monotonic() + max(_MAX_PAUSE_SECONDS, (time.monotonic() - began) / _SHARE_IF_BUSY)
            elif delay > 0:
                self._woken.wait(delay)
            else:
                return

    def _give_way(self) -> None:
        """To calls, but not for ever. A thread of low priority would be held up while it has the interpreter's lock."""
        deadline = time.monotonic() + _MAX_PAUSE_SECONDS
        while self._workers.under_pressure and not self._stopped and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)

    def _next_batch(self, space: Space) -> bool:
        """False if there was none."""
        if self._stopped or not self._store.is_present():
            return False
        backlog = self._store.backlog(space.name, _BATCH, self._clock())
        if backlog:
            self._index(space, backlog.entries, backlog.through, backlog.damaged)
        return backlog is not None

    def _index(
        self, space: Space, entries: Mapping[int, Entry], through: int, damaged: Sequence[int] = ()
    ) -> dict[int, Entry]:
        """Embed the first of these in one transaction, and return the rest. The space is done up to `through` then."""
        _, spaces = self.embedder(0)
        derived: dict[int, IndexData] = {}
        deadline = time.monotonic() + _BATCH_SECONDS
        for revision, entry in entries.items():
            earlier = [(entries[each], data) for each, data in derived.items() if entries[each].owner == entry.owner]
            derived[revision] = self._derive(spaces, [space], _key_to_embed(entry), entry.response, earlier)
            if self._stopped or time.monotonic() > deadline:
                break
        rest = {revision: entry for revision, entry in entries.items() if revision not in derived}
        if self._store.is_present():
            offered = dict.fromkeys(damaged, IndexData()) | derived
            self._store.add_index_data(space.name, offered, min(through, max(derived)) if rest else through)
        return rest

    def _derive(
        self,
        spaces: Spaces,
        wanted: Sequence[Space],
        key: Key,
        response: str,
        unwritten: Sequence[tuple[Entry, IndexData]] = (),
    ) -> IndexData:
        """`unwritten` are the owner's entries earlier in the batch, which the store cannot find yet."""
        points = {space.name: space.points(key, response) for space in wanted}
        linking = [spaces.prompts]
        if len(response) >= _LINKABLE_RESPONSE_LENGTH:
            linking.append(spaces.responses)
        weights: dict[str, float] = {}
        for space in linking:
            for _, vector in points.get(space.name, [])[-1:]:
                stored = self._store.nearest(
                    space.name, vector, OwnerFilter(*key.owner), None, LINK_FLOOR, MAX_LINKS, self._clock()
                )
                near = heapq.merge(stored, _near_among(unwritten, space, vector), key=lambda pair: -pair[1])
                others = (each for each in near if key_id(each[0]) != key.id)  # not its own other versions
                for id, weight in islice(others, MAX_LINKS // 2):
                    weights[id] = max(weight, weights.get(id, 0))
        return IndexData(points, sorted(weights.items(), key=lambda pair: -pair[1]))

    def _reset(self) -> None:
        self._lock, self._woken, self.turn = threading.Lock(), threading.Event(), threading.Lock()
        self._worker, self._far_behind, self._also, self._then = None, False, {}, None


def _near_among(unwritten: Sequence[tuple[Entry, IndexData]], space: Space, vector: Vector) -> list[tuple[str, float]]:
    cosines = (
        (entry.version_id, max((float(point.vector @ vector) for point in data.points[space.name]), default=0))
        for entry, data in unwritten
        if entry.freshness != "expired"
    )
    near = [(id, min(1.0, round(cosine, 4))) for id, cosine in cosines if cosine >= LINK_FLOOR]
    return sorted(near, key=lambda pair: -pair[1])


def _key_to_embed(entry: Entry) -> Key:
    """One that no lookup can match is embedded only for searches, and those see no more of it than this."""
    if entry.exact_only and len(entry.prompt) > PASSAGE_LENGTH * MAX_PASSAGES:
        return entry.key._replace(prompt="\n".join(passages(entry.prompt)))
    return entry.key


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except AskonceError as error:
        log.warning("askonce: some entries have no vectors yet: %s", error)
