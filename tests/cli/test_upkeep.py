import sqlite3
from contextlib import closing

import pytest


def test_invalidate_cascades_and_a_dry_run_deletes_nothing(cli, cli_json, put):
    parent = put("m", "parent", "r")
    child = put("m", "child", "r", "--derived-from", parent)
    [link] = cli_json("related", parent)["related"]
    assert (link["id"], link["relation"], link["direction"]) == (child, "derived-from", "child")
    assert cli("invalidate", parent, "--cascade", "--dry-run").stdout.split() == [parent, child]
    assert set(cli_json("invalidate", parent, "--cascade")["deleted"]) == {parent, child}
    cli("invalidate", parent, status=1)
    cli("show", child, status=1)


def test_a_dry_run_shows_each_question(cli, put):
    id, _ = put("m", "When are refunds given?", "Within 30 days."), put("m", "Postage?", "30 dollars and 5 days.")
    shown = cli("invalidate", "--containing", '"30 days"', "--dry-run").stderr
    assert shown == f"{id}  When are refunds given?\nWould delete 1 entry.\n"


def test_the_start_of_an_id_will_do(cli, cli_json, put):
    id = put("m", "p", "old")
    put("m", "another", "It quotes abcdef12.")
    assert cli_json("correct", id[:6], "new")["corrected"] == id
    assert cli_json("show", id[:8])["response"] == "new"
    cli("invalidate", "abcdef12", status=1)
    assert cli_json("invalidate", id[:8]) == {"deleted": [id]}


def test_a_query_names_an_outdated_entry(cli, cli_json, put, project, with_models):
    (project / "limits.py").write_text("MAX_TRIES = 3")
    id = put("m", "What is MAX_TRIES?", "Three.", "--source", "limits.py")
    (project / "limits.py").write_text("MAX_TRIES = 10")
    found = cli_json("query", "What is MAX_TRIES?", status=1)
    assert (found["matches"], [each["id"] for each in found["outdated"]]) == ([], [id])
    assert "outdated" in cli("query", "What is MAX_TRIES?", status=1).stdout


def test_invalidate_by_tag_and_by_model(cli, cli_json, put):
    tagged, other = put("a", "p", "r", "--tag", "t"), put("b", "p", "r")
    cli("invalidate", status=2)
    cli("invalidate", "--tag", "t", "--model", "b", status=2)
    assert cli_json("invalidate", "--tag", "t") == {"deleted": [tagged]}
    assert cli_json("invalidate", "--tag", "t") == {"deleted": []}
    assert cli_json("invalidate", "--model", "b") == {"deleted": [other]}


def test_only_all_namespaces_reaches_other_namespaces(cli, cli_json, put):
    put("m", "p", "r")
    other = put("m", "p", "r", "--namespace", "other")
    assert other not in cli("list").stdout
    assert "namespace other" in cli("list", "--all-namespaces").stdout
    cli("clear", "--yes", "--all-namespaces", "--namespace", "other", status=2)
    assert cli_json("clear", "--yes") == {"cleared": 1}
    cli("show", other, "--all-namespaces")
    assert cli_json("clear", "--yes", "--all-namespaces") == {"cleared": 1}


@pytest.mark.parametrize("options", [[], ["--json"], ["--all-namespaces"]])
def test_clear_needs_yes_without_a_terminal(cli, cli_json, put, options):
    put("m", "p", "r")
    assert "--yes" in cli("clear", *options, input="y\n", status=2).stderr
    assert cli_json("stats")["entries"] == 1


@pytest.mark.parametrize("columns", [40, 80])
def test_tables_keep_ids_whole(cli, put, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    parent = put("long-model-" * 9, "prompt " * 99, "response " * 99)
    child = put("long-model-" * 9, "x" * 999, "r", "--derived-from", parent)
    for command in (["list"], ["related", child]):
        table = cli(*command).stdout
        assert parent in table
        assert "prompt prompt" in table
        assert max(map(len, table.splitlines())) <= 80


def test_stats(cli, cli_json, put, store):
    put("m", "p", "word" * 100)
    cli("get", "m", "p")
    cli("get", "m", "other", status=1)
    shown = " ".join(cli("stats").stdout.split())
    for part in (str(store), "Exact hits 1 Semantic hits 0 Misses 1", "about 100 (estimated", "not a saving"):
        assert part in shown
    figures = cli_json("stats")
    assert (figures["hitRate"], figures["tokensServed"]) == (0.5, 100)
    [top] = figures["topEntries"]
    assert (top["truncated"], top["responseLength"], len(top["response"])) == (True, 400, 120)


def test_check_exits_1_while_a_problem_remains(cli, cli_json, put, store):
    parent = put("m", "parent", "r")
    put("m", "child", "r", "--derived-from", parent)
    assert "2 entries: no problems" in cli("check").stdout
    [database] = [file for file in store.iterdir() if file.is_file() and file.read_bytes().startswith(b"SQLite")]
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("DELETE FROM texts")
    assert "problem: entries without their text: 2" in cli("check", status=1).stdout
    assert cli_json("check", status=1)["ok"] is False
