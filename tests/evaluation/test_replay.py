import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from askonce.cli import main
from askonce.ledger import prices
from askonce.providers.base import Usage

ASKED, ANSWER = "How do I reset my password?", "Open Settings, then Security, and choose Reset."
ROW = {"prompt": ASKED, "response": ANSWER}
EXACT = ("--profile", "exact")


def run(rows, *options):
    Path("log.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return CliRunner().invoke(main, ["replay", "log.jsonl", *options])


def report(rows, *options):
    result = run(rows, "--json", *options)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["profiles"][0]


@pytest.fixture
def no_models(monkeypatch):
    monkeypatch.setenv("ASKONCE_EMBEDDER", "off")


def exchange(before=(), question=ASKED, **fields):
    choice = {"index": 0, "message": {"role": "assistant", "content": ANSWER}, "finish_reason": "stop"}
    request = {"model": "gpt-4o", "messages": [*before, {"role": "user", "content": question}], **fields}
    usage = {"prompt_tokens": 2048, "completion_tokens": 10}
    return {"request": request, "response": {"choices": [choice], "usage": usage}}


def test_a_wrong_hit_is_listed_and_the_users_store_is_left_alone(store):
    other = {"prompt": "How can I reset my password?", "response": "Parcels arrive within five working days."}
    found = report([ROW, ROW, other], "--profile", "default", "--store", str(store), "--plot", "out.svg")
    assert (found["exactHits"], found["semanticHits"], found["calls"], found["saved"]) == (1, 1, 1, None)
    assert [(pair["line"], pair["stored"]) for pair in found["wrongPairs"]] == [(3, ASKED)]
    assert found["wrongPerHit"]["rate"] == 0.5
    assert Path("out.svg").exists()
    assert not store.exists()


def test_audits_are_calls_and_two_runs_agree():
    Path("askonce.toml").write_text("audit_rate = 0.5\n")
    rows = [ROW | {"prompt": prompt, "model": f"m{n}"} for n in range(12) for prompt in (ASKED, ASKED.lower())]
    found = report(rows, "--profile", "default")
    assert 0 < found["hits"] < 12
    assert found["hits"] + found["calls"] == 24
    assert report(rows, "--profile", "default") == found


def test_entries_expire_by_the_logs_clock_in_any_row_order(no_models):
    assert report([ROW | {"time": time} for time in (200_000, 60, 0)], *EXACT)["hits"] == 1


def test_dates_may_have_slashes_but_may_not_be_counts_of_days(no_models):
    assert report([ROW | {"time": f"2026/03/{day} 10:00"} for day in (14, 14, 18)], *EXACT)["hits"] == 1
    assert "line 1: its time, 46095.4, looks like" in run([ROW | {"time": 46095.4}], *EXACT).stderr


def test_unjudged_hits_are_counted_apart(no_models):
    found = report([ROW, ROW | {"response": "Use the link we mail you."}], *EXACT)
    assert (found["hits"], found["unjudged"], found["wrongPerHit"]["of"]) == (1, 1, 0)


def test_system_text_history_and_end_users_keep_requests_apart(no_models):
    history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    rows = [exchange(), exchange(history), exchange([{"role": "system", "content": "Be brief"}]), exchange(user="a")]
    assert report(rows, *EXACT)["hits"] == 0
    assert report(rows * 2, *EXACT)["hits"] == 4


@pytest.mark.parametrize("row", [exchange(temperature=1), ROW | {"model": "gpt-4o", "params": {"temperature": 0.7}}])
def test_repeats_that_ask_for_variety_save_nothing_within_a_run(no_models, row):
    found = report([row] * 5, *EXACT)
    assert (found["hits"], found["calls"], found["saved"]) == (0, 5, 0)
    two_runs = [row | {"time": time} for time in (0, 1, 500, 501, 502)]
    assert report(two_runs, *EXACT)["hits"] == 2


def test_each_end_user_has_a_run_of_their_own(no_models):
    calls = {0: "a", 40: "b", 80: "a"}
    assert report([exchange(temperature=1, user=who) | {"time": at} for at, who in calls.items()], *EXACT)["hits"] == 1


def test_a_seed_or_shared_samples_make_a_repeat_a_hit(no_models):
    assert report([exchange(temperature=1, seed=7)] * 3, *EXACT)["hits"] == 2
    Path("askonce.toml").write_text('[profiles.exact]\nsamples = "shared"\n')
    assert report([exchange(temperature=1)] * 3, *EXACT)["hits"] == 2


@pytest.mark.parametrize(("later", "cached"), [(10, 2048), (80_000, 0)])
def test_a_hit_is_credited_at_the_price_the_provider_would_have_charged(no_models, later, cached):
    found = report([exchange(prompt_cache_retention="in_memory") | {"time": time} for time in (0, later)], *EXACT)
    assert found["saved"] == pytest.approx(prices.cost("openai", "gpt-4o", Usage(2048, 10, cached)))


def test_estimates_and_unknown_prices_are_marked(no_models):
    assert "~$" in run([ROW, ROW], *EXACT, "--model", "gpt-4o").stdout
    assert "unknown" in run([ROW, ROW], *EXACT).stdout


@pytest.mark.parametrize(
    "rows",
    [
        [ROW, {"prompt": "a"}],
        [ROW, ROW | {"time": "soon"}],
        [ROW, ROW | {"params": "[1]"}],
        [exchange(), exchange()["request"]],
    ],
)
def test_a_bad_row_is_named_by_line(rows):
    result = run(rows)
    assert result.exit_code == 2
    assert "log.jsonl, line 2" in result.stderr


def test_a_missing_model_is_an_error(no_models):
    result = run([ROW, ROW])
    assert (result.exit_code, result.stdout) == (2, "")
