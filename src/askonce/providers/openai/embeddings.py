"""OpenAI's Embeddings, taken apart into one item for each input and put together again."""

from collections.abc import Sequence

from askonce.providers import parsing, vectors
from askonce.providers.base import Embedding, EmbeddingApi, EmbeddingInputs, Json, MalformedError
from askonce.providers.openai.vendor import OPENAI
from askonce.providers.parsing import compact, count_at, expect, omit
from askonce.providers.usage import usage_in

_TOKENS, _TEXT = "tokens:", "text:"


class Embeddings(EmbeddingApi):
    """The Embeddings API."""

    name = "embeddings"
    vendor = OPENAI
    path = "/embeddings"
    usage = staticmethod(usage_in)

    def parse_request(self, request: Json) -> EmbeddingInputs:
        given = request.get("input")
        inputs = [given] if isinstance(given, str) or _is_tokens(given) else list(expect(given, list, "input"))
        if not inputs or len({type(each) for each in inputs}) > 1:
            raise MalformedError("input must hold texts or arrays of tokens, and not both")
        texts, fields = list(map(_key_of, inputs)), omit(parsing.fields_of(request), "input")
        return EmbeddingInputs(parsing.model_of(request), inputs, texts, fields, parsing.end_users_of(request))

    def parse_reply(self, reply: Json, texts: Sequence[str]) -> list[Embedding]:
        data = sorted(expect(reply["data"], list, "data"), key=lambda entry: entry["index"])
        if reply.get("error") or [entry["index"] for entry in data] != list(range(len(data))):
            raise MalformedError("the reply does not hold one embedding for each input")
        found = [(entry["embedding"], omit(entry, "object", "index", "embedding")) for entry in data]
        return vectors.items_of(found, texts, parsing.model_of(reply), count_at(reply, "usage", "prompt_tokens"))

    def join(self, items: Sequence[Embedding], reply: Json | None) -> Json:
        data = [
            {"object": "embedding", "index": index, "embedding": item.embedding, **item.extras}
            for index, item in enumerate(items)
        ]
        if reply is not None:
            return {**reply, "data": data}
        tokens = sum(item.tokens for item in items)
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        return {"object": "list", "data": data, "model": items[0].model, "usage": usage}


def _key_of(given: object) -> str:
    if isinstance(given, str):  # a text that looks like a key is marked as text
        return _TEXT + given if given.startswith((_TOKENS, _TEXT)) else given
    if not _is_tokens(given):
        raise MalformedError("each input must be text or an array of tokens")
    return _TOKENS + compact(given)


def _is_tokens(given: object) -> bool:
    return isinstance(given, list) and set(map(type, given)) == {int}
