"""Gemini's three routes for embeddings. In each, an input is an object that also holds its own options."""

from collections.abc import Sequence

from askonce.core.keys import canonical_json
from askonce.core.text import digest
from askonce.providers import parsing, vectors
from askonce.providers.base import Embedding, EmbeddingApi, EmbeddingInputs, Json, MalformedError, Usage
from askonce.providers.gemini.vendor import GEMINI, MODEL, usage_in
from askonce.providers.parsing import count_at, expect, objects_at, omit


class BatchEmbedContents(EmbeddingApi):
    """The route that the SDK uses on Gemini's own API, also for one input."""

    name = "gemini embeddings"
    vendor = GEMINI
    path = ":batchEmbedContents"
    pattern = MODEL + "batchEmbedContents"
    input_field = "requests"
    usage = staticmethod(usage_in)

    def parse_request(self, request: Json) -> EmbeddingInputs:
        if not (inputs := expect(request[self.input_field], list, self.input_field)):
            raise MalformedError("it has no input")
        fields = omit(request, "model", self.input_field)
        return EmbeddingInputs(parsing.model_of(request), inputs, list(map(_key_of, inputs)), fields, ())

    def parse_reply(self, reply: Json, texts: Sequence[str]) -> list[Embedding]:
        found, usage = [(each["values"], omit(each, "values")) for each in self._found_in(reply)], self.usage(reply)
        return vectors.items_of(found, texts, "", usage.prompt if usage else 0)

    def join(self, items: Sequence[Embedding], reply: Json | None) -> Json:
        tokens = sum(item.tokens for item in items)
        rest = reply or ({"usageMetadata": {"promptTokenCount": tokens}} if tokens else {})
        return rest | self._holding([{"values": item.embedding, **item.extras} for item in items])

    def _found_in(self, reply: Json) -> list[Json]:
        return expect(reply["embeddings"], list, "embeddings")

    def _holding(self, embeddings: list[Json]) -> Json:
        return {"embeddings": embeddings}


class EmbedContent(BatchEmbedContents):
    """The route for one input, whose request is that input."""

    name = "gemini embedding"
    path = ":embedContent"
    pattern = MODEL + "embedContent"

    def parse_request(self, request: Json) -> EmbeddingInputs:
        model = parsing.model_of(request).removeprefix("models/")
        return EmbeddingInputs(model, [request], [_key_of(omit(request, "model"))], {}, ())

    def _found_in(self, reply: Json) -> list[Json]:
        return [reply["embedding"]]

    def _holding(self, embeddings: list[Json]) -> Json:
        return {"embedding": embeddings[0]}


class PredictEmbeddings(BatchEmbedContents):
    """Vertex's route for text embeddings. Models of other kinds share it, and are told apart by name."""

    name = "vertex embeddings"
    path = ":predict"
    pattern = r"/publishers/google/models/(?P<model>(?:text|gemini)[\w-]*embedding[^/:]*):predict"
    input_field = "instances"

    def usage(self, reply: Json) -> Usage | None:
        predictions = objects_at(reply, "predictions")
        tokens = sum(count_at(each, "embeddings", "statistics", "token_count") for each in predictions)
        return Usage(tokens, 0) if tokens else None

    def join(self, items: Sequence[Embedding], reply: Json | None) -> Json:
        return omit(super().join(items, reply), "usageMetadata")

    def _found_in(self, reply: Json) -> list[Json]:
        return [each["embeddings"] for each in expect(reply["predictions"], list, "predictions")]

    def _holding(self, embeddings: list[Json]) -> Json:
        return {"predictions": [{"embeddings": each} for each in embeddings]}


def _key_of(given: Json) -> str:
    """The text, for a person to read, and a hash of the whole input: it may hold an image, a title or a task type."""
    content = given["content"]
    text = content if isinstance(content, str) else " ".join(part.get("text", "") for part in content["parts"])
    return f"{text} [{digest(canonical_json(given))}]"
