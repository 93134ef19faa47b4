"""Replay and the dashboard name what keeps requests apart, and their settings work as pasted."""

import json
import os
import sys

from click.testing import CliRunner

from askonce.cli import main
from tests.context.support import RESET, RESET_ANSWER, SHIPPING, SHIPPING_ANSWER, SYSTEM, turns
from tests.gateway.support import PATHS, body_of, stored_bytes, until
from tests.store.helpers import hashed_words

NAMES = ["Dana Ruiz", "Kim Osei", "Lee Park", "Ana Maria Lopes", "Noor Haddad", "Ivo Berg"]


def traffic():
    for number, name in enumerate(NAMES):
        system = f"{SYSTEM} You are talking to {name}. Be kind.\nToday is March {number + 1}, 2026."
        question, answer = [(RESET, RESET_ANSWER), (SHIPPING, SHIPPING_ANSWER)][number % 2]
        yield name, turns(question, system=system), f"Hello {name}! {answer}"


def test_replay_measures_each_change_and_prints_settings_that_work(tmp_path):
    log, config = tmp_path / "log.jsonl", tmp_path / "pasted.toml"
    with log.open("w") as file:
        for name, messages, answer in traffic():
            reply = {"choices": [{"message": {"role": "assistant", "content": answer}, "finish_reason": "stop"}]}
            print(
                json.dumps({"request": {"model": "m", "messages": messages, "user": name}, "response": reply}),
                file=file,
            )

    def replay(*options):
        done = CliRunner().invoke(main, ["replay", str(log), "--profile", "default", *options])
        assert done.exit_code == 0, done.output
        return done.stdout

    advice = json.loads(replay("--json"))["advice"]
    assert (advice["hitsNow"], advice["hitsAfter"], advice["wrongAfter"]) == (0, 4, 0)
    assert [each["hits"] for each in advice["changes"]] == [4, 4]
    assert advice["settings"].splitlines() == [
        "share_end_users = true",
        'variables = ["You are talking to {name}.", "Today is {date}."]',
    ]
    assert advice["settings"] in replay()
    config.write_text(advice["settings"])
    after = json.loads(replay("--json", "--config", str(config)))
    assert (after["profiles"][0]["hits"], after["profiles"][0]["wrongPairs"], after["advice"]) == (4, [], None)


def test_the_dashboard_says_the_same_from_recent_misses(serve, provider):
    proxy = serve()
    for name, messages, answer in traffic():
        provider.answer = lambda _, answer=answer: answer
        proxy.http.post("/v1/chat/completions", json={"model": "m", "messages": messages, "user": name})
    until(lambda: proxy.http.get("/dashboard/api/findings").json()["requests"] == len(NAMES))
    advice = proxy.http.get("/dashboard/api/advice", timeout=120).json()
    assert [(each["part"][:10], each["hits"]) for each in advice["changes"]] == [("the end us", 4), ("a value in", 4)]
    assert "You are talking to {name}." in advice["settings"]


def test_the_replay_runs_in_another_process_and_writes_no_text_in_the_clear(serve, tmp_path, monkeypatch):
    seen = tmp_path / "seen"
    # The replay's process loads this, and copies each scratch store before it is removed.
    (tmp_path / "sitecustomize.py").write_text(
        "import os, shutil, tempfile\n"
        "remove, tempfile.TemporaryFile = shutil.rmtree, None\n"
        f"shutil.rmtree = lambda path, **_: remove(path, shutil.copytree(path, {str(seen)!r}, dirs_exist_ok=True))\n"
    )
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), *sys.path]))
    proxy = serve(encryption_key="ab" * 32, embedder=lambda texts: hashed_words(texts))
    for name in NAMES:
        proxy.http.post(PATHS["chat"], json=body_of("chat", "Who is Ottoline?", user=name), timeout=60)
    until(lambda: proxy.cache.stats().entries == len(NAMES))
    assert proxy.http.get("/dashboard/api/advice", timeout=120).json()["hitsAfter"] == len(NAMES) - 1
    assert b"SQLite format" in stored_bytes(seen) and b"ttoline" not in stored_bytes(seen)
