import json
from pathlib import Path

import pytest

from askonce import Cache
from tests.gateway.support import APIS
from tests.store.helpers import assert_clean

both_stores = pytest.mark.both_stores
ODD = "halves \ud83d\ude00 \udc80 \0 \u2028 é"


@pytest.fixture
def family(tmp_path, clock):
    """An export of a root, an evicted entry with a source, a leaf below it, and a rejection. Gives the ids."""
    Path("notes.txt").write_text("one")
    with Cache(tmp_path / "origin", clock=clock, embedder=None, max_entries=4) as cache:
        root = cache.set("m", "root", "R", {"t": 0.5}, tags=["a"], tokens=7).id
        middle = cache.set("m", "middle", "M", derived_from=[root], sources=["notes.txt"], ttl=5, tags=["b"]).id
        leaf = cache.set("m", "leaf", "L", derived_from=[middle], ttl=None).id
        clock.advance(10)
        cache.set("m", ODD, ODD, stale_while_revalidate=9)
        cache.set("m", "elsewhere", "E", namespace="other")
        cache.get("m", "root", {"t": 0.5})
        cache.reject(root, "not root")
    return root, middle, leaf


@pytest.fixture
def exported(family, run, tmp_path):
    run(tmp_path / "origin", "export", "all.jsonl", "--all-namespaces")
    return Path("all.jsonl")


def records(text):
    return [json.loads(line) for line in text.splitlines()]


@both_stores
def test_a_round_trip_keeps_everything_and_repeats_without_change(store, run, family, exported, exact_cache):
    assert exported.stat().st_mode & 0o777 == 0o600
    assert "4 added" in run(store, "import", exported).stdout
    assert "0 added, 0 replaced, 4 unchanged, 0 invalidated" in run(store, "import", exported).stdout
    assert run(store, "export", "--all-namespaces").stdout == exported.read_text()
    kinds = [each.get("type") for each in records(run(store, "export").stdout)]
    assert kinds == [None, *["entry"] * 3, "gone", *["rejection"] * 12, "end"]

    root = exact_cache.get("m", "root", {"t": 0.5})
    assert (root.id, round(root.age), root.hit_count, root.tags, root.tokens) == (family[0], 10, 2, ["a"], 7)
    assert exact_cache.get("m", ODD).response == ODD
    assert exact_cache.get("m", "leaf")
    Path("notes.txt").write_text("two")
    assert exact_cache.get("m", "leaf") is None
    assert exact_cache.invalidate(tag="b", cascade=True, dry_run=True) == [family[2]]
    assert exact_cache.invalidate(root.id, cascade=True) == [root.id, family[2]]


@both_stores
def test_a_bad_row_is_named_and_nothing_is_imported(store, run, family, exported):
    root = family[0]
    good, empty = records(exported.read_text()), run(store, "export", "--all-namespaces").stdout
    digest, leaf = "0" * 32, good[2]["id"]  # the id of its version

    def edited(line, **fields):
        return [each | fields if at == line else each for at, each in enumerate(good, 1)]

    for rows, message in [
        (edited(1, version=4), "line 1: this is format 4"),
        (good[1:], "line 1: the export's header line is missing"),
        (edited(3, ttl="long"), "line 3: ttl must be"),
        (edited(3, prompt="another"), "line 3: id is not the hash"),
        (edited(3, bill={"seconds": None}), "line 3: bill.seconds must be a number"),
        (edited(3, bill={}), "line 3: bill.seconds is missing"),
        (edited(3, colour="red"), "line 3: 'colour' is not a field"),
        (edited(5, sources=[{"source": "a", "isGlob": 1}]), "line 5: each of sources.isGlob must be"),
        (edited(3, response="x" * 2000), "line 3: the entry takes"),
        (edited(3, derivedFrom={digest: digest}), f"line 3: derivedFrom names {digest}, which is not"),
        (edited(5, derivedFrom={root: digest}), f"line 5: derivedFrom names {root}, which has another owner"),
        (edited(2, derivedFrom={leaf: digest}), "line 6: derivedFrom would make a cycle"),
        ([*good[:3], [], *good[3:]], "line 4: each line must be a JSON object"),
        (good[:-1], "line 18: the file is cut short"),
        (good[:3] + good[4:], "line 18: the end line counts 17 records"),
    ]:
        Path("bad.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        assert message in run(store, "import", "bad.jsonl", status=2, ASKONCE_MAX_BYTES="1000").stderr
    assert run(store, "export", "--all-namespaces").stdout == empty


@both_stores
def test_a_replaced_parent_takes_its_descendants_along(store, run, exported, exact_cache, clock):
    clock.advance(-60)
    old = exact_cache.set("m", "root", "an older answer", {"t": 0.5}).id
    exact_cache.set("m", "child", "C", derived_from=[old])
    assert "3 added, 1 replaced, 0 unchanged, 1 invalidated" in run(store, "import", exported).stdout
    assert exact_cache.get("m", "child") is None
    assert exact_cache.get("m", "leaf")


@both_stores
@pytest.mark.parametrize("later", ["corrected", "corrected and evicted", "invalidated", "purged by tag", "replaced"])
def test_an_older_export_undoes_nothing(store, run, family, exported, open_cache, clock, later):
    cache, root = open_cache(embedder=None), family[0]
    if later != "purged by tag":  # a purge holds for entries that the store never had, too
        run(store, "import", exported)
    clock.advance(1)
    if later.startswith("corrected"):
        cache.set("m", "root", "Right", {"t": 0.5}, ttl=1 if "evicted" in later else None)
    elif later == "replaced":
        cache.set("m", "the root, in other words", "Right", replaces=[root])
    else:
        cache.invalidate(cascade=True, **({"id": root} if later == "invalidated" else {"tag": "a"}))
    if "evicted" in later:
        clock.advance(2)
        assert open_cache(embedder=None, max_entries=3).set("m", "newcomer", "N").evicted == 1

    def answers():
        return [entry and entry.response for entry in (cache.entry(root), cache.get("m", "leaf"))]

    done = run(store, "import", exported)
    assert ("2 skipped" in done.stdout, "--overwrite" in done.stderr) == (True, True)
    assert answers() == ["Right" if later == "corrected" else None, None]
    run(store, "import", exported, "--overwrite")
    assert answers() == ["R", "L"]
    assert_clean(cache)


@both_stores
def test_a_cleared_store_takes_its_backup_whole(store, run, family, exported, exact_cache):
    run(store, "import", exported)
    exact_cache.invalidate(family[0], cascade=True)
    exact_cache.clear()
    assert "3 added" in run(store, "import", exported).stdout


@both_stores
def test_an_import_adds_the_answers_for_other_states_of_the_sources(store, run, exact_cache, tmp_path, clock):
    with Cache(tmp_path / "theirs", clock=clock, embedder=None) as theirs:
        for cache, state in ((theirs, "1"), (exact_cache, "2"), (theirs, "3")):
            clock.advance(1)
            Path("a.py").write_text(f"BASE = {state}\nLIMIT = BASE")
            parent = cache.set("m", "parent", state, sources=["a.py::LIMIT"]).id
            cache.set("m", "child", f"below {state}", derived_from=[parent])
    run(tmp_path / "theirs", "export", "theirs.jsonl")
    assert "4 added" in run(store, "import", "theirs.jsonl").stdout
    for state in "123":
        Path("a.py").write_text(f"BASE = {state}\nLIMIT = BASE")
        assert [exact_cache.get("m", name).response for name in ("parent", "child")] == [state, f"below {state}"]


def test_a_cache_goes_to_postgres_and_back_unchanged(postgres_url, run, family, connect, provider, tmp_path):
    recorder = connect(store=tmp_path / "origin")
    recorded = [recorder.ask(api=api).text for api in APIS]
    recorder.close()
    exports = [run(tmp_path / "origin", "export", "--all-namespaces").stdout]
    for target in (postgres_url, tmp_path / "back"):
        Path("moved.jsonl").write_text(exports[-1])
        run(target, "import", "moved.jsonl")
        exports.append(run(target, "export", "--all-namespaces").stdout)
    assert exports[0] == exports[1] == exports[2]
    assert run(tmp_path / "back", "get", "m", "leaf").stdout == "L"
    Path("notes.txt").write_text("two")
    assert "notes.txt" in run(tmp_path / "back", "get", "m", "leaf", status=1).stderr
    player = connect(store=tmp_path / "back")
    assert ([player.ask(api=api).text for api in APIS], len(provider.requests)) == (recorded, len(APIS))


def test_evictions_are_reported(store, run, exported):
    assert "evicted 3 entries" in run(store, "import", exported, ASKONCE_MAX_ENTRIES="1").stderr


def test_a_failed_export_leaves_the_earlier_file(run, exported, project):
    before = exported.read_bytes()
    run("notes.txt", "export", exported, status=2)
    assert exported.read_bytes() == before
    assert not list(project.glob(".askonce-*"))


@both_stores
def test_live_entries_move_with_their_secret(store, run, connect, provider, tmp_path):
    first, second, third = (tmp_path / name for name in ("first", "second", "third"))
    origin = connect(store=first)
    said = origin.ask(user="ann").text
    origin.close()  # an answer may be stored after it is sent
    assert "secret" in run(first, "export", "live.jsonl").stderr
    assert "Restart" in run(store, "import", "live.jsonl").stderr
    run(store, "export", "back.jsonl")
    run(second, "import", "back.jsonl")
    for target in (store, second):
        caller = connect(store=target)
        again = caller.ask(user="ann")
        assert (again.hit, again.text) == (True, said)
        assert not caller.ask(user="ann", key="sk-other").hit
    stranger = connect(store=third)
    stranger.ask()
    stranger.close()
    assert "different secrets" in run(third, "import", "live.jsonl", status=2).stderr


@both_stores
def test_a_sheet_warms_the_cache(store, run, exact_cache):
    Path("faq.csv").write_bytes(
        b'\xef\xbb\xbfOur FAQ;\r\nQuestion;Answer\r\nWhy?;"So; there"\r\n;\r\nWhy?;"So; there"\r\n'
    )
    assert "line 3: there is no model" in run(store, "import", "faq.csv", status=2).stderr
    command = ("import", "faq.csv", "--model", "m", "--params", '{"t": 0}', "--ttl", "never", "--tag", "faq")
    assert "1 added" in run(store, *command).stdout
    assert "1 unchanged" in run(store, *command).stdout
    entry = exact_cache.get("m", "Why?", {"t": 0})
    assert (entry.response, entry.ttl, entry.tags) == ("So; there", None, ["faq"])

    Path("two.tsv").write_text("model\tquestion\tanswer\nm\tHow?\tSo\nm\tWho?\tI\nm\tHow?\tOtherwise\n")
    assert "line 4: line 2 has the same question" in run(store, "import", "two.tsv", status=2).stderr
    assert exact_cache.get("m", "Who?") is None


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_sheet_as_people_keep_it(store, run, exact_cache, encoding):
    rows = ["No\tQuestion\tAnswer", "Billing", "1\t\xa0Où payer ? \tÀ la caisse. ", "\tAccounts\t", "2\tWho?\t "]
    Path("faq.txt").write_text("\r\n".join(rows), encoding)
    done = run(store, "import", "faq.txt", "--model", "m")
    assert "1 added" in done.stdout
    assert "3 rows without an answer: faq.txt, line 2; faq.txt, line 4; faq.txt, line 5." in done.stderr
    assert ("read as Windows-1252" in done.stderr) == (encoding == "cp1252")
    assert exact_cache.get("m", "Où payer ?").response == "À la caisse."


def test_an_export_that_powershell_redirected(store, run, exported):
    Path("wide.jsonl").write_text(exported.read_text(), "utf-16", newline="\r\n")
    assert "4 added" in run(store, "import", "wide.jsonl").stdout


def test_vectors_are_made_unless_declined(store, run):
    for flags, waiting in ((["--no-embed"], 1), ([], 0)):
        Path("faq.csv").write_text(f"question,answer\nHow do I pay bill {waiting}?,By card.\n")
        run(store, "import", "faq.csv", "--model", "m", *flags, ASKONCE_EMBEDDER=None)
        assert json.loads(run(store, "check", "--json").stdout)["awaitingVectors"] == waiting


def test_an_empty_file_is_an_error(store, run):
    Path("empty.jsonl").touch()
    assert "has no rows" in run(store, "import", "empty.jsonl", status=2).stderr
