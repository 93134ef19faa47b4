import json
import random
import re

import pytest

from askonce import ConfigError
from tests.gateway.support import STATUS_ERRORS
from tests.recordings.shop import UUID, Agent

A, B = "3f2a9c1b-77de-4e01-9b55-0c6d1e8a4f90", "c81d4e2e-bcf2-11e6-869b-7df92533d2db"


def test_order_a_is_not_refunded_twice(recording, provider):
    provider.answer = lambda question: f"Refunding {re.search(UUID, question)[0]}."
    recorder = recording("record")
    assert [recorder.ask(f"Refund order {each}").text for each in (A, B)] == [f"Refunding {A}.", f"Refunding {B}."]
    player, others = recording("replay"), [Agent(seed).order for seed in range(3)]
    assert [player.ask(f"Refund order {each}").text for each in others] == [f"Refunding {each}." for each in others]


def test_one_value_twice_is_not_two_values(recording):
    recording("record").ask(f"Move it from {A} to {B}")
    with pytest.raises(STATUS_ERRORS, match="not in the recording"):
        recording("replay").ask(f"Move it from {B} to {B}")


@pytest.mark.parametrize("api", ["chat", "responses", "chain", "messages"])
def test_no_masked_value_of_one_run_reaches_another_runs_tool(recording, provider, folder, api):
    """Seeded: the values, the order of results, where streams are cut, and the form in which each run asks."""
    chance = random.Random(api)
    for seed in range(12):
        # Every fourth run leaves the recording half way, so that the provider continues what was replayed.
        agent, before = Agent(f"{api} {seed}", policy=f"Policy {seed // 4}."), len(provider.requests)
        caller = recording("replay" if seed % 4 else "record")
        said = agent.run(caller, api, stream=seed == 0 or chance.random() < 0.5, own_ids=chance.random() < 0.5)
        caller.close()
        assert (agent.called, said) == (agent.expected, f"Refunded {agent.order} on {agent.day}.")
        assert len(provider.requests) - before == (0 if seed % 4 else 2 if seed else 4)
        assert not any(agent.order[:8] in path.read_text() for path in folder.iterdir())


@pytest.mark.parametrize(
    ("asked", "said", "later", "mask"),
    [
        ("It is 2026-03-02.", "Tomorrow is 2026-03-03.", "It is 2026-03-09.", "@date"),
        ("It is 2026-03-02.", "It is Monday.", "It is 2026-03-03.", "@date"),
        ("It is 2026-03-02.", "Today, March 2, is fine.", "It is 2026-03-03.", "@date"),
        ("It is 2026-03-02.", "Happy 2026!", "It is 2027-03-02.", "@date"),
        ("It is 2026-03-12.", '{"month": 3, "day": 12}', "It is 2026-03-13.", "@date"),
        ("It is 2026-03-12.", "2026年3月13日", "It is 2026-03-13.", "@date"),
        ("It is 2026-03-12.", '{"on": "thu"}', "It is 2026-03-13.", "@date"),
        ("It is 2026-03-12.", "Sales of March 2026", "It is 2026-04-12.", "@date"),
        ("Mail <张伟>", json.dumps({"to": "张伟"}), "Mail <李娜>", "(?<=<)[^>]+"),
        ("It is 10:00.", "Come at 11:00.", "It is 12:00.", "@time"),
        (f"Refund {A}", f"Order {A[:8]} is refunded.", f"Refund {B}", "@uuid"),
        (f"Refund {A}", f"The one ending in {A[-4:]}.", f"Refund {B}", "@uuid"),
        (f"Refund {A}", f"ID{A.upper().replace('-', '')}", f"Refund {B}", "@uuid"),
        ("Refund order-7", '{"id": 7}', "Refund order-17", r"order-\d+"),
        ("Open <abcdefg>", '{"path": "abcdefg"}', 'Open <a"b>', "(?<=<)[^>]+"),
    ],
)
@pytest.mark.parametrize("masked_at_first", [True, False])
def test_a_value_that_cannot_be_put_back_is_a_miss(recording, provider, asked, said, later, mask, masked_at_first):
    provider.answer = lambda question: said
    recording("record", mask=[mask] * masked_at_first).ask(asked, stream=True)
    player = recording("replay", mask=mask)
    assert player.ask(asked).text == said
    with pytest.raises(STATUS_ERRORS, match="in a form that cannot be put back"):
        player.ask(later)


@pytest.mark.parametrize(
    ("asked", "said", "later", "replayed"),
    [
        ("It is 2026-03-02T10:00:00Z.", "It is Monday.", "It is 2026-03-02T11:30:00Z.", "It is Monday."),
        ("It is 2026-03-02.", "Happy 2026!", "It is 2026-03-03.", "Happy 2026!"),
        ("It is 2026-03-02.", "Sales of March", "It is 2026-03-03.", "Sales of March"),
        ("On 2026-03-02, of 2025-01-05?", "January 5, 2025", "On 2026-03-03, of 2025-01-05?", "January 5, 2025"),
        ("Refund order-7", "The order order-7", "Refund order-17", "The order order-17"),
        (f"From {A} to {B}", f"{B}, not {A}", f"From {B} to {A}", f"{A}, not {B}"),
    ],
)
def test_what_still_holds_is_replayed(recording, provider, asked, said, later, replayed):
    provider.answer, mask = lambda question: said, ["@date", "@uuid", r"order-\d+"]
    recording("record", mask=mask).ask(asked)
    assert recording("replay", mask=mask).ask(later).text == replayed


def test_a_part_of_an_id_does_not_reach_a_shell(recording, provider):
    call = {"type": "shell_call", "call_id": "c", "action": {"commands": [f"rm {A[:8]}*"]}}
    provider.script(chunks=[json.dumps({"id": "r", "status": "completed", "output": [call]}).encode()])
    recording("record").open(f"Delete {A}", "responses")
    with pytest.raises(STATUS_ERRORS, match="in a form that cannot be put back"):
        recording("replay").open(f"Delete {B}", "responses")


def test_a_file_of_version_1_does_not_hand_its_value_to_a_tool(recording, folder):
    call = {"id": "c", "type": "function", "function": {"name": "refund", "arguments": json.dumps({"order": A})}}
    choice = {"index": 0, "message": {"role": "assistant", "tool_calls": [call]}, "finish_reason": "tool_calls"}
    body = {"model": "stand-in", "messages": [{"role": "user", "content": "Refund <masked>"}]}
    request = {"vendor": "openai", "method": "POST", "path": "/chat/completions", "body": body}
    response = {"contentType": "application/json", "body": {"choices": [choice]}}
    folder.mkdir()
    content = {"format": "askonce-recording", "version": 1, "request": request, "response": response}
    (folder / "old.json").write_text(json.dumps(content))
    player = recording("replay")
    assert [player.ask(f"Refund {A}").hit for _ in range(2)] == [True, True]
    with pytest.raises(STATUS_ERRORS, match=r"old\.json was not replayed: it is of version 1"):
        player.ask(f"Refund {B}")


def test_a_mask_that_cannot_apply_is_an_error(project, connect):
    connect().close()
    with pytest.raises(ConfigError, match="mask cannot apply to a database recording"):
        connect(mode="replay", mask="@date").ask()
    with pytest.raises(ConfigError, match="mask cannot apply outside a recording"):
        connect(mask="@date").ask()
    (project / "askonce.toml").write_text('mask = ["@date"]')  # for the project's tests
    assert connect().ask().text
