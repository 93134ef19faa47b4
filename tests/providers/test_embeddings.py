import json

import pytest

from askonce.providers.base import Embedding, MalformedError
from tests.providers.samples import EMBEDDINGS


def split(given, **fields):
    return EMBEDDINGS.parse_request({"model": "m", "input": given, **fields})


def answer(*entries):
    data = [{"object": "embedding", "index": index, "embedding": vector} for index, vector in entries]
    return {"object": "list", "model": "m", "data": data, "usage": {"prompt_tokens": 7, "total_tokens": 7}}


def test_every_form_of_input_is_a_list_of_items():
    assert [split(given).inputs for given in ("a", ["a", "b"], [1, 2], [[1], [2]])] == [
        ["a"],
        ["a", "b"],
        [[1, 2]],
        [[1], [2]],
    ]
    assert split("a", dimensions=8, user="ann") == ("m", ["a"], ["a"], {"dimensions": 8}, ("ann",))


def test_no_text_has_the_key_of_another_input():
    keys = split([1, 2]).texts
    for _ in range(3):
        keys += split(keys[-1]).texts
    assert len(set(keys)) == 4


@pytest.mark.parametrize("given", [None, [], 3, ["a", [1]], [[]], [True], [1.5], [{"text": "a"}]])
def test_other_inputs_are_malformed(given):
    with pytest.raises(MalformedError):
        split(given)


@pytest.mark.parametrize(("first", "second"), [([0.1, 1], [0.2, -1e-9]), ("AAAAPw==", "AACAPw==")])
def test_items_come_back_together(first, second):
    items = EMBEDDINGS.parse_reply(answer((1, second), (0, first)), ["a", "bb"])
    kept = [Embedding(*json.loads(json.dumps(item))) for item in items]
    assert EMBEDDINGS.join(kept, None) == answer((0, first), (1, second))
    assert EMBEDDINGS.join([kept[1], *kept], answer()) == answer((0, second), (1, first), (2, second))


@pytest.mark.parametrize("entries", [[(0, [1])], [(0, [1]), (0, [1])], [(0, [1]), (1, [])], [(0, [1]), (1, [True])]])
def test_a_reply_must_answer_every_input(entries):
    with pytest.raises(MalformedError):
        EMBEDDINGS.parse_reply(answer(*entries), ["a", "b"])
