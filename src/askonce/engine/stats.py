"""The cache's statistics and its consistency check."""

import math
from collections import Counter
from dataclasses import replace

from askonce.config.profiles import Profile
from askonce.core.errors import ModelUnavailableError
from askonce.core.intervals import wilson
from askonce.core.keys import OwnerFilter
from askonce.core.reports import CheckReport, Earned, ErrorRate, Shadow, Stats
from askonce.engine.engine import BYPASSED, BYPASSES, EXACT_ONLY, MISSED, REFUSALS, SPLITS, UNEARNED, Engine
from askonce.ledger import accounts
from askonce.review.agreement import FALSE_ALARMS, MISSED_CHANGES
from askonce.store.records import Group

TOP_ENTRIES = 5


def stats(engine: Engine, owners: OwnerFilter, since: int | None = None) -> Stats:
    """With `since`, an hour since the epoch, the traffic is that from then on. The size, sets and evictions are not."""
    totals = engine.store.entry_counts(owners, engine.clock())
    counted = totals.counters
    if since is not None:
        counted = Counter({name: counted[name] for name in ("sets", "evictions")})
        for _, name, amount in engine.store.timeline(owners, since):
            counted[name] += amount
    hits, misses = counted["exact_hits"] + counted["semantic_hits"], counted["misses"]
    popular = engine.store.scan(owners, (), "hits", 4 * TOP_ENTRIES, 0, engine.clock())
    return Stats(
        entries=totals.entries,
        expired=totals.expired,
        edges=totals.edges,
        hits=hits,
        exact_hits=counted["exact_hits"],
        semantic_hits=counted["semantic_hits"],
        misses=misses,
        sets=counted["sets"],
        hit_rate=hits / (hits + misses) if hits else 0.0,
        query_hits=counted["query_hits"],
        query_misses=counted["query_misses"],
        tokens_served=counted["tokens_served"],
        tokens_estimated=counted["tokens_estimated"],
        evictions=counted["evictions"],
        bytes_stored=totals.bytes_stored,
        top_entries=[entry for entry in popular if entry.hit_count and not engine.withheld(entry)][:TOP_ENTRIES],
        refusals=counted_under(counted, REFUSALS),
        splits=counted_under(counted, SPLITS),
        exact_only=counted_under(counted, EXACT_ONLY),
        miss_reasons=counted_under(counted, MISSED),
        bypass_reasons=counted_under(counted, BYPASSED),
        bypasses=counted[BYPASSES],
        spend=accounts.spend(counted),
        audits=error_rate(engine, counted["audits_wrong"], counted["audits"]),
        tightened={profile: level for _, profile, level in sorted(tightened(engine, owners), key=lambda each: each[2])},
        shadow=_shadow(engine, counted),
        earned=_earned(engine, owners, counted),
        built_in_judge=not engine.settings.judge,
        store=engine.store.location,
    )


def tightened(engine: Engine, owners: OwnerFilter) -> list[tuple[str, str, int]]:
    """The namespace, name and level of each profile that `max_error` is holding back."""
    return [(name, *each) for name in _namespaces(engine, owners) for each in engine.error_rates.levels(name).items()]


def groups(engine: Engine, owners: OwnerFilter) -> list[Group]:
    """The largest first. The store also has groups of one, to keep their strikes."""
    return [group for group in engine.store.groups(owners, engine.clock()) if group.size > 1]


def needed(engine: Engine) -> int:
    """The size that settles a group. If the default profile earns nothing, the groups come from other profiles."""
    return engine.settings.profile().neighbours or Profile.neighbours


def group_state(engine: Engine, group: Group) -> str:
    return "doubted" if group.strikes else "settled" if group.size >= needed(engine) else "growing"


def _earned(engine: Engine, owners: OwnerFilter, counted: Counter[str]) -> Earned:
    states = Counter(group_state(engine, group) for group in groups(engine, owners))
    return Earned(
        hits=counted["earned_hits"],
        settled_groups=states["settled"],
        growing_groups=states["growing"],
        doubted_groups=states["doubted"],
        needed=needed(engine),
        stopped_scopes=sum(len(engine.error_rates.stopped(name)) for name in _namespaces(engine, owners)),
        unearned=counted_under(counted, UNEARNED),
    )


def _namespaces(engine: Engine, owners: OwnerFilter) -> list[str]:
    return [owners.namespace] if owners.namespace else engine.store.namespaces()


def error_rate(engine: Engine, wrong: int, compared: int) -> ErrorRate:
    """The interval allows for the built-in judge's own errors."""
    low, high = wilson(wrong, compared)
    if not engine.settings.judge:
        low = max(0.0, (low - FALSE_ALARMS) / (1 - FALSE_ALARMS))
        high = min(1.0, high / (1 - MISSED_CHANGES))
    return ErrorRate(compared, wrong, wrong / compared if compared else None, low, high)


def _shadow(engine: Engine, counted: Counter[str]) -> Shadow:
    return Shadow(
        counted["shadow_requests"],
        error_rate(engine, counted["shadow_exact_wrong"], counted["shadow_exact_hits"]),
        error_rate(engine, counted["shadow_semantic_wrong"], counted["shadow_semantic_hits"]),
        counted["saved_shadow"] / accounts.NANO if counted["saved_shadow"] else None,
        counted["shadow_microseconds"] / 1e6,
    )


def counted_under(counters: Counter[str], prefix: str) -> dict[str, int]:
    found = ((name, value) for name, value in counters.most_common() if value and name.startswith(prefix))
    return {name.removeprefix(prefix): value for name, value in found}


def check(engine: Engine) -> CheckReport:
    """The store is checked before anything is added to it: a damaged one must stay as it is."""
    report = engine.store.check()
    if not (report.entries and engine.models.match_by_meaning):
        return report
    try:
        _, spaces = engine.indexer.embedder(engine.settings.model_wait)
    except ModelUnavailableError:
        return report
    return report if not engine.indexer.catch_up(spaces.all, budget=math.inf) else replace(report, awaiting_vectors=0)
