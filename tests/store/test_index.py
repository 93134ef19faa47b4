import shutil
from functools import partial

import pytest

from askonce.store.sqlite import index_file
from tests.store.helpers import assert_clean, by_meaning, fill, hashed_words, question


def scribble(path):
    with path.open("r+b") as file:
        file.seek(64)
        file.write(b"\xa5" * max(8, path.stat().st_size - 64))


HARM = {
    "deleted": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-24]),
    "scribbled": scribble,
}


def harm_indexes(store, harm):
    paths = list(store.glob("*.index"))
    assert paths
    for path in paths:
        HARM[harm](path)


@pytest.mark.parametrize("harm", HARM)
@pytest.mark.parametrize("while_open", [False, True])
def test_a_harmed_index_is_rebuilt(open_cache, store, harm, while_open):
    cache = open_cache(embedder=hashed_words)
    fill(cache, 80)  # enough that most vectors are in the file
    if not while_open:
        cache.close()
    harm_indexes(store, harm)
    cache = cache if while_open else open_cache(embedder=hashed_words)
    assert [by_meaning(cache, number) for number in range(80)] == [f"answer {number}" for number in range(80)]
    assert_clean(cache)


@pytest.mark.parametrize("harm", ["emptied", "truncated", "scribbled"])
def test_check_reports_and_repairs_a_harmed_index(words_cache, store, harm):
    fill(words_cache, 80)
    harm_indexes(store, harm)
    assert "rebuilt" in words_cache.check().repairs[0]
    assert by_meaning(words_cache, 3) == "answer 3"


def test_an_index_that_is_being_written_does_not_undo_an_erasure(open_cache, store, monkeypatch):
    cache, write = open_cache(embedder=hashed_words), index_file.write
    fill(cache, 3)

    def write_after_clearing(*arguments):
        monkeypatch.setattr(index_file, "write", write)
        open_cache(embedder=None).clear()
        return write(*arguments)

    assert by_meaning(cache, 0) == "answer 0"
    harm_indexes(store, "deleted")
    monkeypatch.setattr(index_file, "write", write_after_clearing)
    assert by_meaning(cache, 1) is None
    assert index_file.write is write and not list(store.glob("*.index"))


def test_an_index_from_after_a_restored_backup_is_not_trusted(open_cache, store, tmp_path):
    with open_cache(embedder=hashed_words) as cache:
        fill(cache, 1)
    shutil.copy(store / "askonce.db", tmp_path / "backup")
    with open_cache(embedder=hashed_words) as cache:
        fill(cache, 80)
    shutil.copy(tmp_path / "backup", store / "askonce.db")
    cache = open_cache(embedder=hashed_words)
    cache.set("m", question("new"), "new")
    assert [by_meaning(cache, name) for name in (0, 5, "new")] == ["answer 0", None, "new"]


@pytest.mark.parametrize("crowd", ["namespace", "model", "params", "deleted", "expired"])
def test_nearer_neighbours_that_cannot_be_served_hide_no_match(words_cache, clock, crowd, unlabelled):
    asked = " ".join(map(question, "wxyz"))
    unlabelled(asked, f"{asked} please")
    wanted = words_cache.set("m", f"{asked} please", "wanted").id
    options = {"namespace": {"namespace": "other"}, "params": {"params": {"n": 2}}, "expired": {"ttl": 1}}
    model = "other" if crowd == "model" else "m"
    for number in range(300):
        words_cache.set(model, asked + "." * (number + 1), "crowd", tags=["crowd"], **options.get(crowd, {}))
    if crowd == "deleted":
        words_cache.invalidate(tag="crowd")
    clock.advance(2)
    assert words_cache.lookup("m", asked, threshold=0.9).response == "wanted"
    if crowd not in ("model", "params"):
        assert [match.entry.id for match in words_cache.query(asked)] == [wanted]


@pytest.mark.parametrize("floor", [-1, -0.999, -0.9])
@pytest.mark.both_stores
def test_the_lowest_floors_return_everything(words_cache, floor):
    ids = fill(words_cache, 3)
    assert {match.entry.id for match in words_cache.query("anything at all", 10, floor)} == set(ids)


@pytest.mark.parametrize("size", [64, 8, 1536])
@pytest.mark.both_stores
def test_changing_the_embedder_mixes_no_vectors_and_loses_no_answers(open_cache, size):
    old = open_cache(embedder=partial(hashed_words, salt="old"))
    fill(old, 5)
    new = open_cache(embedder=partial(hashed_words, salt="new", size=size))
    new.set("m", question(5), "answer 5")
    open_cache(embedder=None).set("m", question(6), "answer 6")
    for cache in (new, old):
        for number in range(7):
            found = cache.lookup("m", question(number) + "?")
            assert (found.response, found.similarity) == (f"answer {number}", 1)
        assert_clean(cache)


@pytest.mark.both_stores
def test_an_embedder_whose_vectors_were_dropped_for_idleness_gets_them_again(open_cache):
    caches = [open_cache(embedder=partial(hashed_words, salt=str(number))) for number in range(10)]
    for number, cache in enumerate(caches):
        cache.set("m", question(number), f"answer {number}")
    assert [by_meaning(cache, 0) for cache in caches] == ["answer 0"] * 10
    assert_clean(caches[0])
