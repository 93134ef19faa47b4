import pytest

from askonce import ConfigError
from tests.gateway.support import APIS, STATUS_ERRORS
from tests.recordings.shop import Agent


def test_a_vote_replays_as_it_ran(recording):
    recorder = recording("record")
    votes = [recorder.ask().text for _ in range(11)]
    player = recording("replay")
    assert len(set(votes)) == 11
    assert [player.ask().text for _ in range(22)] == votes * 2  # a server cannot tell when the next run begins


@pytest.mark.parametrize("api", APIS)
def test_an_error_and_its_retry_replay_as_they_ran(recording, provider, api):
    def outcomes(caller):
        with pytest.raises(STATUS_ERRORS, match="scripted 429") as raised:
            caller.ask(api=api, stream=True)
        return raised.value.status_code, raised.value.response.headers["retry-after"], caller.ask(api=api).text

    provider.script(429, headers={"retry-after": "7"})
    assert [outcomes(recording(mode)) for mode in ("record", "record", "replay")] == [
        (429, "7", "This is answer 2.")
    ] * 3


def test_a_refused_key_is_tried_again_while_recording(recording, provider, folder):
    provider.script(401)
    for mode in ("record", "replay"):
        with pytest.raises(STATUS_ERRORS, match="scripted 401"):
            recording(mode).ask()
    assert [recording(mode).ask().text for mode in ("record", "replay")] == ["This is answer 2."] * 2
    assert len(list(folder.iterdir())) == 1


def test_a_miss_names_the_step_that_differs_and_not_a_shorter_one(recording):
    Agent(1).run(recording("record"))
    with pytest.raises(STATUS_ERRORS, match=r"step 3: .+ differs in: messages\[5\].content \(recorded 'Within a month"):
        Agent(2, policy="Never.").run(recording("replay"))


def test_a_chain_that_began_outside_the_run_keeps_its_start(recording, provider):
    def ask(start, question):
        caller, provider.conversations[start] = recording("record"), []
        _, first = caller.open("Go on.", "responses", previous_response_id=start)
        return caller.ask(question, "responses", previous_response_id=first.id).hit

    provider.answer = lambda question: "Yes."
    assert [ask(start, "Who am I?") for start in ("resp_ann", "resp_bob", "resp_ann")] == [False, False, True]
    ask("resp_ann", "And who else?")
    assert provider.requests[-1].json["previous_response_id"] == "resp_1"


def test_a_store_that_cannot_keep_plain_files_is_not_recorded_into(connect, provider):
    with pytest.raises(ConfigError, match="set recordings"):
        connect(mode="record", encryption_key="ab" * 32).ask()
    assert not provider.requests


def test_each_input_of_a_batch_is_replayed_apart(recording):
    recorder = recording("record")
    vectors = [each.embedding for batch in (["a", "b"], ["c"]) for each in recorder.embed(batch).data]
    assert [each.embedding for each in recording("replay").embed(["c", "a"]).data] == [vectors[2], vectors[0]]
