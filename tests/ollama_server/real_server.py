"""Against a real Ollama server: `make test-ollama`. Its name keeps this file out of `make test`."""

import os

import ollama
import pytest

import askonce
from tests.gateway.support import QUESTION, REWORDED, Proxy, user

URL, WEIGHTS = os.environ["TEST_OLLAMA_URL"], os.environ["TEST_OLLAMA_WEIGHTS"]
# A stop word ends the answer early, where the token limit would make it exact only.
OPTIONS = {"temperature": 0, "stop": [".", ",", ":", "\n"], "num_thread": 1}


@pytest.fixture(scope="module")
def create():
    """Makes a model, or replaces the one of that name."""
    server = ollama.Client(URL)
    files = {"smol.gguf": server.create_blob(WEIGHTS)}
    return lambda **more: server.create("smol", files=files, **more)


@pytest.fixture(params=["proxy", "wrapped"])
def client(request, open_cache, create):
    create()
    cache = open_cache(upstreams={"local": f"ollama:{URL}"})
    if request.param == "wrapped":
        yield askonce.wrap(ollama.Client(URL), cache)
        return
    proxy = Proxy(cache)
    yield ollama.Client(f"{proxy.url}/u/local")
    proxy.close()


def ask(client, route, question, stream=False):
    """The text, and the nanoseconds that the server took, which no two of its answers share."""
    if route == "chat":
        reply = client.chat("smol", [user(question)], stream=stream, options=OPTIONS)
    else:
        reply = client.generate("smol", question, stream=stream, options=OPTIONS)
    parts = list(reply) if stream else [reply]
    text = "".join(part.message.content if route == "chat" else part.response for part in parts)
    assert (bool(text), parts[-1].done_reason) == (True, "stop")
    return text, parts[-1].total_duration


@pytest.mark.parametrize("first_streams", [False, True])
@pytest.mark.parametrize("route", ["chat", "generate"])
def test_a_miss_and_each_kind_of_hit(client, route, first_streams):
    missed = ask(client, route, QUESTION, first_streams)
    texts = [QUESTION, REWORDED] if route == "chat" else [QUESTION]  # the other's `context` holds its own prompt
    assert {ask(client, route, text, stream) for text in texts for stream in (False, True)} == {missed}
    assert ask(client, route, "What is the capital of Norway?") != missed


def test_a_replaced_model_misses(client, create):
    before = ask(client, "chat", QUESTION)
    create(system="Be brief.")
    after = ask(client, "chat", QUESTION)
    assert before != after == ask(client, "chat", QUESTION)


def test_embeddings_are_stored_one_by_one(client):
    first, second = (client.embed("smol", texts) for texts in (["a", "b"], ["c", "a"]))
    assert second.embeddings[1] == first.embeddings[0] != second.embeddings[0]
    again = client.embed("smol", ["b", "c"])
    assert (again.embeddings, again.total_duration) == ([first.embeddings[1], second.embeddings[0]], None)


def test_other_routes_and_errors_pass_through(client):
    assert [model.model for model in client.list().models] == ["smol:latest"]
    with pytest.raises(ollama.ResponseError, match="not found"):
        client.chat("absent", [user(QUESTION)])
