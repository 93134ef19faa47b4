import pytest

from askonce import InvalidInputError
from tests.learning.support import settle
from tests.store.helpers import assert_clean, question

pytestmark = pytest.mark.both_stores


def put(cache, name, *parents, response="answer", model="m", **options):
    return cache.set(model, question(name), response, derived_from=parents, **options).id


def held(cache):
    return {listed.entry.id for listed in cache.entries(limit=10_000)}


def test_cascade_deletes_each_entry_of_a_diamond_once(exact_cache):
    top, other = put(exact_cache, "top"), put(exact_cache, "other")
    left, right = put(exact_cache, "left", top), put(exact_cache, "right", top, other)
    bottom = put(exact_cache, "bottom", left, right)
    preview = exact_cache.invalidate(top, cascade=True, dry_run=True)
    assert sorted(exact_cache.invalidate(top, cascade=True)) == sorted(preview) == sorted([top, left, right, bottom])
    assert held(exact_cache) == {other}


@pytest.mark.parametrize("fate", ["expired", "evicted", "invalidated"])
@pytest.mark.parametrize("cause", ["cascade", "overwrite"])
def test_descendants_are_reached_through_a_middle_entry_that_is_gone(open_cache, clock, fate, cause):
    cache = open_cache(embedder=None, max_entries=3)
    top = put(cache, "top")
    middle = put(cache, "middle", top, ttl=1)
    bottom = put(cache, "bottom", middle)
    clock.advance(2)
    if fate == "evicted":
        put(cache, "newcomer")
    elif fate == "invalidated":
        assert cache.invalidate(middle) == [middle]
    assert (middle in held(cache)) == (fate == "expired")
    assert cache.entry(bottom)
    if cause == "cascade":
        assert bottom in cache.invalidate(top, cascade=True)
    else:
        put(cache, "top", response="different")
    assert not {middle, bottom} & held(cache)
    assert_clean(cache)


def test_overwriting_a_parent_with_the_same_response_keeps_its_children(exact_cache):
    parent = put(exact_cache, "parent")
    child = put(exact_cache, "child", parent)
    assert put(exact_cache, "parent") == parent
    assert exact_cache.invalidate(parent, cascade=True) == [parent, child]


@pytest.mark.parametrize(
    ("parent", "message"), [("top", "cycle"), ("bottom", "cycle"), ("foreign", "unknown"), ("missing", "unknown")]
)
def test_a_bad_parent_is_refused_with_nothing_written(words_cache, parent, message):
    ids = {"top": put(words_cache, "top"), "foreign": put(words_cache, "top", namespace="other"), "missing": "0" * 32}
    ids["bottom"] = put(words_cache, "bottom", put(words_cache, "middle", ids["top"]))
    good = put(words_cache, "good")
    settle(words_cache)
    before = words_cache.entries(), words_cache.stats()
    with pytest.raises(InvalidInputError, match=message):
        put(words_cache, "top", good, ids[parent], response="different")
    assert (words_cache.entries(), words_cache.stats()) == before


@pytest.mark.parametrize("selector", [{"tag": "t"}, {"model": "old"}])
@pytest.mark.parametrize("cascade", [False, True])
def test_invalidating_by_tag_or_model_stays_in_its_namespace(exact_cache, selector, cascade):
    chosen = put(exact_cache, "a", model="old", tags=["t", "u"])
    foreign = put(exact_cache, "a", model="old", tags=["t"], namespace="other")
    child = put(exact_cache, "child", chosen, tags=["u"])
    assert exact_cache.invalidate(cascade=cascade, **selector) == ([chosen, child] if cascade else [chosen])
    assert exact_cache.entry(foreign, namespace="other")


@pytest.mark.parametrize("selector", [{"tag": "t"}, {"model": "old"}])
def test_a_cascade_by_tag_or_model_reaches_below_an_evicted_root(open_cache, clock, selector):
    cache, children = open_cache(embedder=None, max_entries=6), {}
    for name, namespace in (("mine", "default"), ("foreign", "other"), ("relabelled", "default")):
        root = put(cache, name, model="old", tags=["t"], ttl=1, namespace=namespace)
        children[name] = put(cache, f"below-{name}", root, namespace=namespace)
    clock.advance(2)
    newcomers = {put(cache, number) for number in range(3)}
    assert held(cache) == {children["mine"], children["relabelled"], *newcomers}
    assert_clean(cache)
    cache.invalidate(newcomers.pop())
    cache.invalidate(put(cache, "relabelled", model="old"))  # back without its tag, then deleted without a cascade
    assert cache.invalidate(**selector) == []
    assert cache.invalidate(cascade=True, **selector) == [children["mine"]]
    assert cache.entry(children["foreign"], namespace="other")
    assert_clean(cache)


def test_a_chain_longer_than_the_recursion_limit(exact_cache):
    chain = [put(exact_cache, 0)]
    for number in range(1, 1200):
        chain.append(put(exact_cache, number, chain[-1]))
    assert exact_cache.entry(chain[-1])
    assert exact_cache.invalidate(chain[0], cascade=True) == chain


def test_similar_links_are_mutual_and_bounded(words_cache):
    stored = [words_cache.set("m", f"{question('shared')} word{number}", "answer") for number in range(50)]
    stranger = words_cache.set("m", question("unrelated"), "answer")
    foreigner = words_cache.set("m", question("shared"), "answer", namespace="other")
    assert (stored[1].linked_to, stranger.linked_to, foreigner.linked_to) == (1, 0, 0)
    assert max(each.linked_to for each in stored) == 5
    links = {each.id: {near.entry.id for near in words_cache.related(each.id, limit=100)} for each in stored}
    assert max(map(len, links.values())) <= 16
    assert all(id in links[other] for id, others in links.items() for other in others)
    assert words_cache.stats().edges == sum(each.linked_to for each in stored)
    assert words_cache.invalidate(stored[0].id, cascade=True) == [stored[0].id]


def test_related_walks_both_kinds_both_ways(words_cache):
    top = put(words_cache, "top")
    middle = put(words_cache, "middle", top)
    bottom = put(words_cache, "bottom", middle)
    twin = put(words_cache, "middle", model="another")

    def walk(id, **options):
        return {
            each.entry.id: (each.relation, each.direction, each.depth) for each in words_cache.related(id, **options)
        }

    lineage = {top: ("derived-from", "parent", 1), bottom: ("derived-from", "child", 1)}
    assert walk(middle) == lineage | {twin: ("similar", "both", 1)}
    assert walk(middle, relation="derived-from") == lineage
    assert walk(twin, relation="similar", depth=5) == {middle: ("similar", "both", 1)}
    assert walk(top, depth=2)[bottom] == ("derived-from", "child", 2)
    assert len(walk(middle, limit=2)) == 2
