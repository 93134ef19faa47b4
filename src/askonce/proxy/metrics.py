"""Prometheus metrics. They are the store's counters, so every worker and node reports the same totals."""

import logging
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import accumulate

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import Response

from askonce.core.errors import StoreError
from askonce.core.keys import ALL_NAMESPACES, Owner
from askonce.engine.engine import REFUSALS, UNEARNED, Engine
from askonce.engine.stats import counted_under
from askonce.ledger.accounts import NANO
from askonce.store.records import Totals

log = logging.getLogger("askonce")

_Family = type[CounterMetricFamily | GaugeMetricFamily]

OUTCOMES = ("exact_hit", "semantic_hit", "collapsed", "miss", "bypass", "refused", "error", "mcp")
_BOUNDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 120.0)
_EDGES = (*map(str, _BOUNDS), "+Inf")
_BUCKETS = {outcome: [f"latency {outcome} {edge}" for edge in _EDGES] for outcome in OUTCOMES}
_MICROSECONDS = {outcome: f"latency {outcome} sum" for outcome in OUTCOMES}
_WAYS_TO_SAVE = ("exact", "semantic", "compression")
# No namespace has an empty name, so these counts are in nobody's statistics.
_SERVER = Owner("")


class Metrics(Collector):
    """The Prometheus collector, backed by the store's counters so that all workers report the same."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def observe(self, outcome: str, seconds: float) -> None:
        bucket = _BUCKETS[outcome][bisect_left(_BOUNDS, seconds)]
        self._engine.store.count_all(_SERVER, {bucket: 1, _MICROSECONDS[outcome]: int(seconds * 1e6)})

    def page(self, request: Request) -> Response:
        return Response(generate_latest(self), media_type="text/plain; version=0.0.4; charset=utf-8")

    def collect(self) -> Iterator[Metric]:
        store, settings = self._engine.store, self._engine.settings
        # Callers can make up namespaces without end, so only those in the settings become labels.
        configured = sorted({*settings.tokens, *settings.namespace_limits} - {ALL_NAMESPACES})
        try:
            totals = store.totals()
            by_namespace = {name: store.totals(name) for name in configured}
        except StoreError as fault:
            log.warning("the metrics could not be read: %s", fault)
            totals = None
        is_up = totals is not None and (self._engine.mode.offline or store.takes_writes())
        yield GaugeMetricFamily("askonce_store_up", "Whether the store answers and takes writes.", int(is_up))
        if totals is not None:  # zeros would look like a counter reset
            yield GaugeMetricFamily("askonce_entries", "Entries that count towards max_entries.", totals.entries)
            yield GaugeMetricFamily("askonce_stored_bytes", "Bytes that count towards max_bytes.", totals.bytes_stored)
            yield from _requests(totals.counters)
            yield from _decisions(totals.counters)
            yield from _ledger(totals.counters)
            yield from _namespaces(by_namespace) if by_namespace else ()


def _requests(counters: Counter[str]) -> Iterator[Metric]:
    latency = HistogramMetricFamily("askonce_request_seconds", "Time until a reply begins.", labels=["outcome"])
    totals = {}
    for outcome, buckets in _BUCKETS.items():
        running = list(accumulate(counters[bucket] for bucket in buckets))
        latency.add_metric([outcome], list(zip(_EDGES, running, strict=True)), counters[_MICROSECONDS[outcome]] / 1e6)
        totals[outcome] = running[-1]
    yield _labelled("askonce_requests", "Requests to /v1 and /mcp.", "outcome", totals)
    yield latency


def _decisions(counters: Counter[str]) -> Iterator[Metric]:
    hits = {kind: counters[f"{kind}_hits"] for kind in ("exact", "semantic")}
    yield _labelled("askonce_hits", "Hits, through any front end.", "kind", hits)
    yield CounterMetricFamily("askonce_earned_hits", "Hits by meaning that a group served.", counters["earned_hits"])
    yield _labelled("askonce_unearned", "Why no hit was earned.", "reason", counted_under(counters, UNEARNED))
    # Not a counter: it is decremented when a miss ends up sharing another caller's answer.
    yield GaugeMetricFamily("askonce_misses", "Misses so far, through any front end.", counters["misses"])
    yield _labelled("askonce_guard_refusals", "Near matches refused.", "guard", counted_under(counters, REFUSALS))
    yield CounterMetricFamily("askonce_sets", "Answers stored.", counters["sets"])
    yield CounterMetricFamily("askonce_evictions", "Entries evicted.", counters["evictions"])


def _ledger(counters: Counter[str]) -> Iterator[Metric]:
    for name, help_text, value in (
        ("tokens_served", "Tokens served from the cache.", counters["tokens_served"]),
        ("tokens_estimated", "Tokens served that were estimated from length.", counters["tokens_estimated"]),
        ("prefix_tokens", "Tokens read from the provider's prefix cache.", counters["prefix_tokens"]),
        ("provider_calls", "Calls in the ledger.", counters["calls"]),
        ("provider_failures", "Calls in the ledger that failed.", counters["failed_calls"]),
        ("unpriced", "Calls and hits with no known price.", counters["unpriced_calls"] + counters["unpriced_hits"]),
        ("spent_dollars", "What the calls cost.", counters["cost_paid"] / NANO),
        ("uncached_dollars", "What calls and hits would have cost with no cache.", counters["cost_uncached"] / NANO),
    ):
        yield CounterMetricFamily(f"askonce_{name}", help_text, value)
    saved = {way: counters[f"saved_{way}"] / NANO for way in _WAYS_TO_SAVE}
    yield _labelled("askonce_saved_dollars", "Saved beyond what the provider's cache would have.", "by", saved)


def _namespaces(totals: Mapping[str, Totals]) -> Iterator[Metric]:
    def counted(*counters: str, unit: float = 1) -> dict[str, float]:
        return {name: sum(each.counters[counter] for counter in counters) / unit for name, each in totals.items()}

    for name, help_text, values in (
        ("entries", "Entries.", {name: each.entries for name, each in totals.items()}),
        ("stored_bytes", "Bytes stored.", {name: each.bytes_stored for name, each in totals.items()}),
        ("misses", "Misses so far.", counted("misses")),
    ):
        yield _labelled(f"askonce_namespace_{name}", help_text, "namespace", values, GaugeMetricFamily)
    for name, help_text, counts in (
        ("exact_hits", "Exact hits.", counted("exact_hits")),
        ("semantic_hits", "Hits by meaning.", counted("semantic_hits")),
        ("sets", "Answers stored.", counted("sets")),
        ("evictions", "Entries evicted.", counted("evictions")),
        ("spent_dollars", "What the calls cost.", counted("cost_paid", unit=NANO)),
        ("saved_dollars", "What was saved.", counted(*(f"saved_{way}" for way in _WAYS_TO_SAVE), unit=NANO)),
    ):
        yield _labelled(f"askonce_namespace_{name}", help_text, "namespace", counts)


def _labelled(
    name: str, help_text: str, label: str, values: Mapping[str, float], kind: _Family = CounterMetricFamily
) -> Metric:
    family = kind(name, help_text, labels=[label])
    for each, value in values.items():
        family.add_metric([each], value)
    return family
