"""The cache against a dictionary."""

import tempfile
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from askonce import InvalidInputError
from tests.store.helpers import assert_clean, by_meaning, open_words, question
from tests.support import Clock

MAX_ENTRIES = 5
namespaces = st.sampled_from(("a", "a", "a", "b"))
keys = st.tuples(namespaces, st.sampled_from("mmn"), st.sampled_from("wxyz"))
responses = st.sampled_from(["yes", "no", "\ud800\0"])
ttls = st.sampled_from([None, 10, 100])


@dataclass(eq=False)
class Node:
    response: str
    parents: list
    fresh_until: float
    served_until: float
    tags: list

    def is_below(self, others):
        return any(parent in others or parent.is_below(others) for parent in self.parents)


class CacheMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder, self.clock = tempfile.TemporaryDirectory(), Clock()
        self.cache = self.open()
        self.stored, self.evicted, self.ids = {}, {}, {}
        self.hits = self.misses = self.sets = self.evictions = 0

    def open(self):
        return open_words(self.folder.name, clock=self.clock, max_entries=MAX_ENTRIES, operator=True)

    def teardown(self):
        try:
            assert_clean(self.cache)
        finally:
            self.cache.close()
            self.folder.cleanup()

    def below(self, nodes):
        return {key for key, node in self.stored.items() if node.is_below(nodes)}

    def forget(self, gone):
        for key in gone:
            del self.stored[key]

    def freshness(self, key):
        node = self.stored.get(key)
        if node is None or self.clock.now >= node.served_until:
            return None
        return "fresh" if self.clock.now < node.fresh_until else "stale"

    def listed(self):
        return {each.entry.id: each.entry for each in self.cache.entries(namespace="*")}

    @rule(key=keys, response=responses, ttl=ttls, stale=st.sampled_from([0, 10]), tagged=st.booleans())
    def set(self, key, response, ttl, stale=0, tagged=False, parents=()):
        tags = ["t"] if tagged else []

        def write():
            options = {"ttl": ttl, "stale_while_revalidate": stale, "tags": tags, "namespace": key[0]}
            derived_from = [self.ids[parent] for parent in parents]
            return self.cache.set(key[1], question(key[2]), response, derived_from=derived_from, **options)

        node = self.stored.get(key) or self.evicted.get(key) or Node(response, [], 0, 0, [])
        if any(parent[0] != key[0] or parent in {key, *self.below([node])} for parent in parents):
            with pytest.raises(InvalidInputError):
                write()
            return
        result = write()
        self.sets += 1
        assert self.ids.setdefault(key, result.id) == result.id
        if node.response != response:
            self.forget(self.below([node]))
        node.response, node.parents, node.tags = response, [self.stored[parent] for parent in parents], tags
        node.fresh_until = self.clock.now + (ttl or float("inf"))
        node.served_until = node.fresh_until + stale
        self.stored[key] = node
        self.evicted.pop(key, None)
        self.follow_eviction(key, result.evicted)

    def follow_eviction(self, newest, count):
        """Which live entry goes is the cache's choice; how many go, and that expired ones go first, is not."""
        present = self.listed()
        victims = [key for key in self.stored if self.ids[key] not in present]
        assert len(victims) == count == max(0, len(self.stored) - MAX_ENTRIES)
        assert newest not in victims
        for victim in victims:
            assert self.freshness(victim) is None or all(map(self.freshness, self.stored))
            self.evicted[victim] = self.stored.pop(victim)
        self.evictions += count

    @precondition(lambda self: self.stored)
    @rule(data=st.data(), children=st.lists(keys, min_size=1, max_size=4), response=responses, ttl=ttls)
    def derive(self, data, children, response, ttl):
        for child in children:
            parents = data.draw(st.lists(st.sampled_from(sorted(self.stored)), min_size=1, max_size=2, unique=True))
            self.set(child, response, ttl, parents=parents)

    @precondition(lambda self: self.ids)
    @rule(data=st.data())
    def read(self, data):
        namespace, model, name = key = data.draw(st.sampled_from(sorted(self.ids)))
        entry, freshness = self.cache.get(model, question(name), namespace=namespace), self.freshness(key)
        assert (entry and (entry.response, entry.freshness)) == (freshness and (self.stored[key].response, freshness))
        similar = self.stored[key].response if freshness == "fresh" else None
        assert by_meaning(self.cache, name, model, namespace=namespace) == similar
        hits = (entry is not None) + (similar is not None)
        self.hits, self.misses = self.hits + hits, self.misses + 2 - hits

    @precondition(lambda self: self.ids)
    @rule(data=st.data(), cascade=st.booleans(), namespace=namespaces)
    def invalidate(self, data, cascade, namespace):
        key = data.draw(st.sampled_from(sorted(self.ids)))
        gone = {key} & self.stored.keys()
        if cascade:
            gone |= self.below([self.stored.get(key) or self.evicted.get(key)])
        deleted = self.cache.invalidate(self.ids[key], cascade, namespace=namespace)
        self.expect_deleted(deleted, gone if key[0] == namespace else ())

    @rule(cascade=st.booleans(), namespace=namespaces)
    def invalidate_tag(self, cascade, namespace):
        gone = {key for key, node in self.stored.items() if node.tags and key[0] == namespace}
        if cascade:
            evicted = [node for key, node in self.evicted.items() if node.tags and key[0] == namespace]
            gone |= self.below([self.stored[key] for key in gone] + evicted)
        self.expect_deleted(self.cache.invalidate(tag="t", cascade=cascade, namespace=namespace), gone)

    def expect_deleted(self, deleted, gone):
        assert sorted(deleted) == sorted(self.ids[key] for key in gone)
        self.forget(gone)

    @rule()
    def clear(self):
        gone = [key for key in self.stored if key[0] == "b"]
        assert self.cache.clear(namespace="b") == len(gone)
        self.forget(gone)

    @rule(seconds=st.sampled_from([1, 9, 10, 90]))
    def wait(self, seconds):
        self.clock.advance(seconds)

    @rule()
    def reopen(self):
        self.cache.close()
        self.cache = self.open()

    @invariant()
    def agrees(self):
        held = {id: (entry.response, entry.tags) for id, entry in self.listed().items()}
        assert held == {self.ids[key]: (node.response, node.tags) for key, node in self.stored.items()}
        stats = self.cache.stats(namespace="*")
        assert stats.entries == sum(self.freshness(key) is not None for key in self.stored)
        assert (stats.hits, stats.misses) == (self.hits, self.misses)
        assert (stats.sets, stats.evictions) == (self.sets, self.evictions)


TestCacheMachine = CacheMachine.TestCase
TestCacheMachine.settings = settings(
    max_examples=30,
    stateful_step_count=50,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
