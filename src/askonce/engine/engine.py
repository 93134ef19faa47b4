"""The engine: the store and the models, and the exact lookup that every request starts with."""

from __future__ import annotations

import atexit
import concurrent.futures.thread  # noqa: F401 (it would refuse to load later, once the main thread has ended)
import hmac
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakSet

from askonce.config.settings import Settings
from askonce.core import lazy
from askonce.core.entry import VOUCHER, Entry
from askonce.core.errors import StoreError
from askonce.core.keys import ALL_OWNERS, Key, Owner, OwnerFilter
from askonce.core.results import Lookup
from askonce.core.text import digest, to_bytes
from askonce.engine import error_rate, indexing, paths, rewordings, singleflight, verification, workers
from askonce.ledger import accounts
from askonce.models import loading
from askonce.reading import variables
from askonce.review import agreement
from askonce.rules.freshness import for_earlier_key, objection
from askonce.rules.modes import MODES
from askonce.rules.request import NO_DIRECTIVES, EarlierKey, Request, RequestDirectives
from askonce.store.connect import open_store
from askonce.store.sources import fingerprints, sessions

if TYPE_CHECKING:
    from random import Random

    from askonce.core.shared_cache import SharedCache

END_USER_TAG = "end-user:"
NO_ENTRY = "no entry has this key"
# Names of counters. The first three are followed by a check's name, a field's name and a reason.
REFUSALS, SPLITS, EXACT_ONLY, BYPASSES = "refused by ", "split by ", "exact only: ", "bypasses"
MISSED, BYPASSED, UNEARNED = "missed: ", "bypassed: ", "unearned: "  # each followed by a reason
_MAX_NAMED_COUNTERS, _MAX_CHECKOUTS = 128, 16
_MAX_SHEETS, _SHEET_SECONDS = 1024, 1.0

Clock = Callable[[], float]


class Engine:
    """What the front ends of one cache share. The other modules of this package work on it."""

    def __init__(self, settings: Settings, clock: Clock) -> None:
        self.settings, self.clock, self.mode = settings, clock, MODES[settings.mode]
        self.store = open_store(settings, clock)
        self.wrapped_callers: set[str] = set()  # the hashed credentials of this program's own SDK clients
        self.has_rewordings = False  # until then, an exact hit need not import their module
        self._named_counters: set[str] = set()
        self._sheets: dict[str, tuple[float, object, float | None]] = {}
        _open_engines.add(self)

    # An exact hit needs none of these parts, so each is imported and made when it is first used.

    @lazy.part
    def models(self) -> loading.Models:
        return loading.Models(self.settings)

    @lazy.part
    def user_verifier(self) -> verification.UserVerifier | None:
        verify = self.settings.verify
        return verification.UserVerifier(verify, self.store, self.settings) if verify else None

    @lazy.part
    def judge(self) -> agreement.Judge:
        return agreement.Judge(self.models, self.settings)

    @lazy.part
    def error_rates(self) -> error_rate.ErrorRateController:
        return error_rate.ErrorRateController(self.store, self.settings)

    @lazy.part
    def paths(self) -> paths.ServedPaths:
        return paths.ServedPaths()

    @lazy.part
    def rewordings(self) -> SharedCache[str, rewordings.Rewording]:
        return rewordings.memory()

    @lazy.part
    def random(self) -> Random:
        from random import Random

        return Random(self.settings.seed)

    @lazy.part
    def workers(self) -> workers.Workers:
        return workers.Workers(self.settings, self.store.is_local)

    @lazy.part
    def indexer(self) -> indexing.Indexer:
        return indexing.Indexer(self.store, self.models, self.settings, self.clock, self.workers)

    @lazy.part
    def flights(self) -> singleflight.SingleFlight:
        return singleflight.SingleFlight(self.store)

    @lazy.part
    def _sources_in(self) -> Callable[[Path], fingerprints.Sources]:
        return lru_cache(_MAX_CHECKOUTS)(partial(fingerprints.Sources, store=Path(self.store.location)))

    @property
    def sources(self) -> fingerprints.Sources:
        """The files of the checkout that the caller is in."""
        agent = sessions.current_agent.get()
        return self._sources_in(agent.checkout if agent else self.settings.project)

    def exact(
        self, key: Key, directives: RequestDirectives = NO_DIRECTIVES, earlier: EarlierKey | None = None
    ) -> Lookup:
        if directives.no_cache:
            return Lookup(False, "the request asks for a new answer")
        entry, change = self.choose_version(key.id, not key.owner.principal)  # the gateway's callers have no sources
        if entry is None:
            return self.exact(earlier.key, for_earlier_key(earlier, directives)) if earlier else Lookup(False, NO_ENTRY)
        if withheld := objection(entry, directives) or change:
            return Lookup(False, withheld)
        return Lookup(True, f"exact match, {entry.freshness}", "exact", entry, 1.0, entry.response)

    def get(self, key: Key) -> Entry | None:
        """`exact` and `account` in one, for a plain hit that needs no reason. On None, ask those."""
        entry = self.store.read_plain(key, now := self.clock())
        if entry is None or objection(entry, NO_DIRECTIVES):
            return None
        self.store.record_hit(entry, "exact_hits", now)
        return entry

    def sheet_written_at(self, namespace: str) -> float | None:
        """When a vouched row was last written, as of this second. A local store shows a first one at once."""
        second, known = time.monotonic() // _SHEET_SECONDS, self._sheets.get(namespace)
        mark = self.store.change_mark()
        if known and known[0] == second and (known[1] == mark or known[2] is not None):
            return known[2]
        owners = OwnerFilter(namespace, VOUCHER)
        rows = self.store.scan(owners, (), "newest", 1, 0, self.clock()) if self.store.count_up_to(owners, 1) else []
        if len(self._sheets) >= _MAX_SHEETS:
            self._sheets = {}
        self._sheets[namespace] = known = second, mark, rows[0].created_at if rows else None
        return known[2]

    def account(self, request: Request, found: Lookup) -> Lookup:
        """Count an outcome that is about to reach a caller."""
        owner, entry = request.key.owner, found.entry
        if found.hit and entry:
            if (hinted := request.hinted) and hinted.variables and entry.id != request.own_key.id:
                found = replace(found, response=variables.Variables(hinted.variables).fill(entry.response))
            now = self.clock()
            if entry.bill:
                credit = accounts.for_hit(
                    accounts.Bill.unpack(entry.bill), found.kind or "exact", now - entry.last_accessed_at
                )
                self.store.count_all(owner, credit)
            counted = replace(entry, principal=owner.principal) if entry.is_vouched else entry
            self.store.record_hit(counted, f"{found.kind}_hits", now)
            if found.group_size:
                self.store.count(owner, "earned_hits")
            tags = () if entry.is_vouched else request.options.get("tags")
            if tags and not (set(tags) <= set(entry.tags) or self.mode.offline):
                self.store.add_tags(entry.version_id, tags)  # or a purge by this request's tag would miss its answer
        else:
            self.store.count(owner, "exact_hits" if found.hit else "misses")
            self.count_why(owner, found)
        return found

    def count_why(self, owner: Owner, miss: Lookup) -> None:
        if miss.cause:
            self.store.count(owner, MISSED + miss.cause)
        if miss.refused_by:
            self.store.count(owner, REFUSALS + miss.refused_by)

    def count_named(self, owner: Owner, prefix: str, name: str) -> None:
        """For a name that callers can choose, of which only so many get a counter."""
        counter = prefix + re.sub(r"[^ -~]", "?", name)
        if counter in self._named_counters or len(self._named_counters) < _MAX_NAMED_COUNTERS:
            self._named_counters.add(counter)
            self.store.count(owner, counter)

    def withheld(self, entry: Entry, directives: RequestDirectives = NO_DIRECTIVES) -> str | None:
        """Why this entry may not be served, if that is so."""
        return objection(entry, directives) or self.source_change(entry)

    def source_change(self, entry: Entry) -> str | None:
        if not entry.watched:
            return None
        if change := self._change(entry.version_id):
            return change
        newer = takewhile(lambda version: version != entry.version_id, self.store.versions(entry.id))
        return None if all(map(self._change, newer)) else "a later answer to this question fits the sources too"

    def read(self, id: str) -> Entry | None:
        """For a key's id, the version that fits the files now, or else the newest."""
        return self.choose_version(id)[0]

    def choose_version(self, id: str, versioned: bool = True) -> tuple[Entry | None, str | None]:
        """The same, with the reason if it does not fit."""
        entry = self.store.read(id, self.clock())
        if not versioned or (entry and not entry.watched):
            return entry, None
        chosen: tuple[str, str | None] | None = None
        for version in self.store.versions(id):
            if (change := self._change(version)) is None:
                chosen = version, None
                break
            chosen = chosen or (version, change)
        return (self.store.read(chosen[0], self.clock()), chosen[1]) if chosen else (None, None)

    def within(self, owners: OwnerFilter, id: str) -> Entry | None:
        entry = self.read(id)
        return entry if entry and owners.covers(entry.owner) else None

    def servable(self, owners: OwnerFilter, id: str) -> Entry | None:
        entry = self.within(owners, id)
        return entry if entry and not self.withheld(entry) else None

    def _change(self, version_id: str) -> str | None:
        return self.sources.first_change(self.store.fingerprints(version_id))

    def keyed_hash(self, identity: str) -> str:
        """Tells callers apart without keeping what they sent. It differs from store to store."""
        # Unlike `hmac.digest`, this keeps the interpreter's lock, which a busy server is slow to get back.
        return hmac.new(self.store.secret(), to_bytes(identity), "sha256").hexdigest()[:32]

    def end_user_tag(self, end_user: str) -> str:
        return END_USER_TAG + self.keyed_hash(end_user)

    def erase(self, end_user: str, dry_run: bool, owners: OwnerFilter = ALL_OWNERS) -> list[str]:
        hashes = [self.keyed_hash(end_user), digest(end_user)]
        return self.store.erase(owners, self.end_user_tag(end_user), hashes, dry_run)

    def close(self) -> None:
        made = vars(self)
        if "workers" in made:
            self.workers.close()
        if "indexer" in made:
            self.indexer.stop()
        if "user_verifier" in made and self.user_verifier:
            self.user_verifier.close()
        self.store.close()
        _open_engines.discard(self)


_open_engines: WeakSet[Engine] = WeakSet()


@atexit.register
def _close_open_engines() -> None:
    """A script that never closes its cache keeps its counts, and leaves no thread inside the model runtime."""
    for engine in list(_open_engines):
        with suppress(StoreError):
            engine.close()
