"""Every SDK gets a miss, an exact hit, a hit by meaning and a streamed hit, by each way into the cache."""

import json

import pytest

import askonce
from demo.provider import vector_of
from tests.gateway.support import QUESTION, REWORDED
from tests.sdks.clients import SDKS, ask

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # OpenAI's SDK, of Completions

WAYS = ("proxy", "wrapped", "wrapped async")
CASES = [(name, way) for name, sdk in SDKS.items() for way in WAYS if sdk.proxied or way != "proxy"]


def connect(sdk, way, provider, proxy):
    if way == "proxy":
        return sdk.make(f"{proxy.url}/u/{sdk.api}", False)
    return askonce.wrap(sdk.make(provider.url + sdk.suffix, way == "wrapped async"), proxy.cache)


@pytest.mark.parametrize(("name", "way"), CASES)
async def test_a_miss_and_each_kind_of_hit(provider, proxy, model, name, way):
    sdk, is_async = SDKS[name], way == "wrapped async"
    client = connect(sdk, way, provider, proxy)
    pairs = [(QUESTION, REWORDED), ("What is the capital of Norway?", "What's the capital of Norway?")]
    for number, (question, reworded) in enumerate(pairs, 1):
        first_streams = number == 2
        for text, stream in [(question, first_streams), *((t, s) for t in (question, reworded) for s in (False, True))]:
            assert await ask(sdk, client, model, text, stream, is_async) == f"This is answer {number}."
            assert len(provider.requests) == number
    # Earlier versions stored their entries under keys without any such header.
    stored = [each.entry.params_json for each in proxy.cache.entries(model=model)]
    assert (len(stored), [name for each in stored for name in json.loads(each) if "@header" in name]) == (2, [])


EMBEDDERS = {
    "azure": lambda client, model, texts: [
        each.embedding for each in client.embeddings.create(model=model, input=texts).data
    ],
    "gemini": lambda client, model, texts: [
        each.values for each in client.models.embed_content(model=model, contents=texts).embeddings
    ],
    "ollama chat": lambda client, model, texts: client.embed(model, texts).embeddings,
}
EMBEDDERS["gemini on vertex"] = lambda client, model, texts: EMBEDDERS["gemini"](
    client, f"text-embedding-{model}", texts
)


@pytest.mark.parametrize("way", WAYS[:2])
@pytest.mark.parametrize("name", EMBEDDERS)
def test_only_new_inputs_are_embedded(provider, proxy, model, name, way):
    client = connect(SDKS[name], way, provider, proxy)
    for texts in (["oslo", "rome"], ["bern", "oslo"], ["rome", "bern"]):
        assert EMBEDDERS[name](client, model, texts) == list(map(vector_of, texts))
    assert [(b"oslo" in each.body, b"bern" in each.body) for each in provider.requests] == [
        (True, False),
        (False, True),
    ]
