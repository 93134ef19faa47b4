import time

import pytest

from askonce import Cache

AWKWARD = "\ufeff  one\r\ntwo\rthree\x00\x1b[31m 日本語\n\n".encode()


def test_get_prints_only_the_response(cli, put):
    put("m", "p", "r")
    result = cli("get", "m", "p")
    assert (result.stdout, result.stderr) == ("r", "")


@pytest.mark.parametrize(
    "arguments",
    [
        ["--model", "m", "--prompt", "p", "--response", "r"],
        ["--model", "m", "p", "r"],
        ["m", "--prompt", "p", "r"],
    ],
)
def test_positional_arguments_fill_in_what_options_leave(cli, put, arguments):
    put(*arguments)
    assert cli("get", "m", "p").stdout == "r"


def test_files_and_stdin_are_taken_byte_for_byte(cli, project):
    (project / "prompt").write_bytes(AWKWARD)
    cli("set", "m", "--prompt-file", "prompt", "-", input=AWKWARD)
    assert cli("get", "m", "-", input=AWKWARD).stdout_bytes == AWKWARD
    cli("get", "m", "-", input=AWKWARD[:-1], status=1)


def test_params_and_namespace_are_part_of_the_key(cli, put):
    put("m", "p", "r", "--params", '{"a": 1, "b": 2}', "--namespace", "n")
    cli("get", "m", "p", "--params", '{"b":2,"a":1}', "--namespace", "n")
    cli("get", "m", "p", "--namespace", "n", status=1)
    cli("get", "m", "p", "--params", '{"a": 1, "b": 2}', status=1)


def test_a_miss_names_the_source_that_changed(cli, cli_json, put, project):
    (project / "auth.py").write_text("one")
    put("m", "p", "r", "--source", "auth.py")
    assert cli_json("get", "m", "p")["entry"]["ttlSeconds"] is None
    (project / "auth.py").write_text("two")
    result = cli("get", "m", "p", status=1)
    assert (result.stdout, result.stderr) == ("", "miss: source auth.py has changed\n")
    assert cli_json("get", "m", "p", status=1) == {"hit": False, "reason": "source auth.py has changed"}
    assert "withheld: source auth.py has changed" in " ".join(cli("list").stdout.split())
    assert cli_json("list")["entries"][0]["withheld"] == "source auth.py has changed"


@pytest.mark.parametrize(("options", "ttl"), [([], 86_400), (["--ttl", "90"], 90), (["--ttl", "Never"], None)])
def test_ttl(cli_json, put, options, ttl):
    put("m", "p", "r", *options)
    assert cli_json("get", "m", "p")["entry"]["ttlSeconds"] == ttl


def test_a_stale_hit_says_so(cli, put):
    put("m", "p", "r", "--ttl", 0, "--stale-while-revalidate", 3600)
    result = cli("get", "m", "p")
    assert result.stdout == "r"
    assert "stale" in result.stderr


def test_json_has_the_mcp_field_names(cli_json):
    stored = cli_json("set", "m", "p", "r", "--tag", "t")
    assert stored == {"id": stored["id"], "linkedTo": 0, "evicted": 0}
    found = cli_json("get", "m", "p")
    assert (found["hit"], found["freshness"], found["entry"]["tags"]) == (True, "fresh", ["t"])
    assert found["entry"]["createdAt"] == pytest.approx(time.time() * 1000, rel=1e-3)


def test_lookup_and_query_go_by_meaning_and_get_does_not(with_models, cli, cli_json, put):
    id = put("m", "How do I reset my password?", "Open Settings.")
    reworded = "I forgot my password, how do I reset it?"
    result = cli("lookup", "m", reworded)
    assert result.stdout == "Open Settings."
    assert "similar prompt" in result.stderr
    cli("get", "m", reworded, status=1)
    cli("lookup", "m", reworded, "--profile", "exact", status=1)
    assert "0.99" in cli("lookup", "m", reworded, "--threshold", 0.99, status=1).stderr
    assert id in cli("query", "lost password").stdout
    assert cli_json("query", "volcanoes of Iceland", status=1) == {"matches": []}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--ttl", "-1"], "ttl"),
        (["--ttl", "soon"], "--ttl"),
        (["--params", "{a"], "not valid JSON"),
        (["--params", "[]"], "JSON object"),
        (["--params", '{"a": NaN}'], "NaN"),
        (["--params", "[" * 100_000], "nested"),
        (["--source", "missing.py"], "missing.py"),
        (["--derived-from", "nobody"], "nobody"),
        (["--profile", "nothing"], "profile"),
        (["--config", "missing.toml"], "missing.toml"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(cli, cli_json, options, cause):
    result = cli("set", "m", "p", "r", *options, status=2)
    assert cause in result.stderr
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
    assert cli_json("list") == {"entries": []}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["m", "p"], "missing RESPONSE"),
        (["m", "two", "words", "r"], "quotes"),
        (["m", "-", "-"], "only one text"),
        (["m", "p", "--response", "r", "--response-file", "f"], "not both"),
        (["m", "p", "--response-file", "missing"], "cannot be read from missing"),
        (["m", "p", "-"], "not UTF-8"),
    ],
)
def test_wrong_calls(cli, arguments, cause):
    assert cause in cli("set", *arguments, input=b"\xff", status=2).stderr


def test_text_over_the_limit_is_refused(cli):
    assert "32 MiB" in cli("set", "m", "p", "-", input=b"x" * (32 * 2**20 + 1), status=2).stderr


def test_stored_text_stays_text(cli, cli_json, store):
    text = "[red]\x1b[2J\x00\ud800\u202e"
    with Cache(store) as cache:
        id = cache.set("m\x1b", text, text, {"k": text}, tags=["\x07"]).id
        cache.get("m\x1b", text, {"k": text})
    for command in (["list"], ["stats"], ["show", id]):
        shown = cli(*command).stdout
        assert r"[red]\x1b[2J\x00\ud800\u202e" in shown
        assert shown.replace("\n", "").isprintable()
    assert cli_json("show", id)["response"] == "[red]\x1b[2J\x00?\u202e"
