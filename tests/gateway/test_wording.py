"""What system text and a question rule out by their words, as a caller of the proxy sees it."""

import pytest

from tests.gateway.support import QUESTION, REWORDED, user

pytestmark = pytest.mark.parametrize("way", ["proxy"])

SYSTEMS = {
    "Localise each UI string into German": True,
    "You are a subtitle writer. Render the line in French": True,
    "You are a support agent. If the customer is wrong, politely correct it.": False,
    "You work for a translation agency": False,
}


def test_only_a_task_on_the_users_text_stops_matching_by_meaning(connect):
    caller = connect(models=True)
    for system, is_task in SYSTEMS.items():
        turn = {"role": "system", "content": system}
        caller.ask([turn, user(QUESTION)])
        said = caller.ask([turn, user(REWORDED)])
        assert (said.hit, "a task on the very text" in said.reason) == (not is_task, is_task), (system, said.reason)


def test_a_question_about_live_state_bypasses_the_cache(caller):
    for question in ["Is the VPN down?", "Any news on the strike?", "What's the price of gold?"]:
        first, second = caller.ask(question), caller.ask(question)
        assert "fwd=bypass" in second.status
        assert first.text != second.text
    for question in ["What's the price of the Pro plan?", "What do I do if the VPN is down?"]:
        assert [caller.ask(question).hit for _ in range(2)] == [False, True]


def test_with_tools_on_offer_a_text_about_live_state_is_not_stored(caller):
    tools = [{"type": "function", "function": {"name": "find", "parameters": {"type": "object"}}}]
    assert not any(caller.ask("Where is my parcel?", tools=tools, tool_choice="none").hit for _ in range(2))
