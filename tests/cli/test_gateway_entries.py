"""What the commands make of entries that came through the gateway."""

import openai
import pytest

import askonce
from demo.provider import Provider

QUESTION = "How do I reset my password?"
KEY = "sk-not-for-printing"


@pytest.fixture
def provider():
    with Provider() as running:
        yield running


@pytest.fixture
def ask(cli, provider):
    """Asks through a wrapped client on the command's store, and returns the entry's id."""

    def ask_once(question=QUESTION, **fields):
        with askonce.wrap(openai.OpenAI(base_url=f"{provider.url}/v1", api_key=KEY, max_retries=0)) as client:
            messages = [{"role": "user", "content": question}]
            response = client.chat.completions.with_raw_response.create(model="m", messages=messages, **fields)
            return response.headers.get("x-askonce-entry")

    return ask_once


def lines(result):
    return [" ".join(line.split()) for line in result.stdout.splitlines()]


def test_invalidate_erases_one_end_user_in_every_namespace(cli, cli_json, ask, provider):
    erased = {ask(user="first"), ask(user="first", extra_headers={"X-Askonce-Namespace": "other"})}
    others = {ask(user="second"), ask()}
    assert set(cli("invalidate", "--user", "first", "--dry-run").stdout.split()) == erased
    assert set(cli_json("invalidate", "--user", "first")["deleted"]) == erased
    assert {entry["id"] for entry in cli_json("list", "--all-namespaces")["entries"]} == others
    assert "Deleted 0 entries" in cli("invalidate", "--user", "first").stderr
    ask(user="second")
    assert len(provider.requests) == 4
    ask(user="first")
    assert len(provider.requests) == 5


@pytest.mark.parametrize("more", [["--tag", "t"], ["some-id"], ["--namespace", "other"]])
def test_invalidate_by_user_cannot_be_narrowed(cli, cli_json, ask, more):
    ask(user="first")
    assert "--user" in cli("invalidate", "--user", "first", *more, status=2).stderr
    assert cli_json("stats")["entries"] == 1


def test_stats_count_bypasses_and_name_the_field_that_splits(cli, cli_json, provider):
    assert "differed" not in cli("stats").stdout
    with askonce.wrap(openai.OpenAI(base_url=f"{provider.url}/v1", api_key=KEY)) as client:
        request = {"model": "m", "messages": [{"role": "user", "content": QUESTION}]}
        for seed in range(3):
            client.chat.completions.create(**request, seed=seed)
        client.chat.completions.create(**request, extra_body={"skipCache": True})
    shown = lines(cli("stats"))
    assert "Bypasses 1" in shown
    assert shown[shown.index("seed 2") - 1].endswith("by the request field that differed:")
    figures = cli_json("stats")
    assert (figures["bypasses"], figures["splits"]) == (1, {"seed": 2})


def test_list_and_show_give_the_question_the_answer_and_the_route(cli, ask, provider):
    id = ask(user="customer-17", temperature=0.5)
    listed, shown = cli("list"), cli("show", id)
    for result in (listed, shown):
        assert all(part in result.stdout for part in (id, QUESTION, "This is answer 1.", "/v1/chat/completions"))
        assert not any(part in result.stdout for part in (KEY, "customer-17", "@route", "choices"))
    assert f"Upstream {provider.url}/v1/chat/completions" in lines(shown)
    assert any(line.startswith("Fields") and "temperature=0.5" in line for line in lines(shown))
    assert any(line.startswith("End user hash") for line in lines(shown))
