"""The programs in examples/, run as a user runs them, against the stand-in provider."""

import re
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from demo.provider import Provider

ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def provider(monkeypatch):
    with Provider(calls_tools=True) as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        yield provider


def run(name, under=()):
    command = [*under, sys.executable, str(ROOT / "examples" / name)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done


def answers(output):
    """Each outcome and question, with the number of the provider's call that answered it."""
    found = re.findall(r"^(hit|miss) +(.*) -> This is answer (\d+)\.$", output, re.M)
    return [(outcome, question, int(number)) for outcome, question, number in found]


def last_turns(provider):
    return [request.json["messages"][-1]["content"] for request in provider.requests]


def test_the_help_desk_serves_repeats_and_rewordings_but_no_look_alike_or_other_customer(provider):
    shown = answers(run("help_desk.py").stdout)

    assert shown == [
        ("miss", "visitor: How do I reset my password?", 1),
        ("hit", "visitor: How do I reset my password?", 1),
        ("hit", "visitor: How can I reset my password?", 1),
        ("miss", "visitor: How do I move money from savings to checking?", 2),
        ("miss", "visitor: How do I move money from checking to savings?", 3),
        ("miss", "maria: Which plan am I on?", 4),
        ("miss", "tom: Which plan am I on?", 5),
        ("hit", "maria: Which plan am I on?", 4),
    ]
    asked = [f"{each.json['user']}: {turn}" for each, turn in zip(provider.requests, last_turns(provider), strict=True)]
    assert asked == [question for outcome, question, _ in shown if outcome == "miss"]


def test_the_batch_job_answers_each_row_apart_and_its_rerun_is_free(provider):
    first, second = run("batch_job.py").stdout, run("batch_job.py").stdout

    assert first.endswith("6 rows: 0 from the cache, 6 from the provider\n")
    assert second.endswith("6 rows: 6 from the cache, 0 from the provider\n")
    assert answers(second) == [("hit", row, number) for _, row, number in answers(first)]
    by_call = sorted(answers(first), key=lambda answer: answer[2])
    assert last_turns(provider) == [f"Translate into German: {row}" for _, row, _ in by_call]


def test_the_agents_second_run_is_replayed(provider):
    under = [sys.executable, "-m", "askonce", "run", "--"]
    first, second = run("agent.py", under), run("agent.py", under)

    assert "replayed 0 of 3 calls" in first.stderr
    assert "replayed 3 of 3 calls" in second.stderr
    assert second.stdout == first.stdout
    _, ticket, policy = last_turns(provider)
    assert first.stdout.splitlines() == [
        f"step 1: read_ticket -> {ticket}",
        f"step 2: read_refund_policy -> {policy}",
        "This is answer 3.",
    ]


def test_the_coding_memory_is_found_in_other_words_until_the_code_changes(provider):
    lines = run("coding_memory.py").stdout.splitlines()

    assert [line.split(":")[0].strip() for line in lines] == ["stored", "asked", "found", "edited", "asked", "outdated"]
    assert "lasts 30 minutes" in lines[2]
    assert "auth.py::log_in" in lines[5]
    assert provider.requests == []


def test_the_stand_in_runs_by_itself_and_prints_the_readmes_line():
    command = [sys.executable, "-m", "demo.provider", "--port", "0"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            line = process.stdout.readline()
            url = re.search(r"http://127\.0\.0\.1:\d+/v1", line)[0]
            body = {"model": "m", "messages": [], "tools": [{"type": "function", "function": {"name": "look"}}]}
            reply = httpx2.post(f"{url}/chat/completions", json=body, trust_env=False, timeout=60).json()
        finally:
            process.terminate()

    assert reply["choices"][0]["message"]["tool_calls"][0]["function"]["name"] == "look"
    assert line.replace(url, "http://127.0.0.1:7351/v1") in (ROOT / "examples" / "README.md").read_text()
