"""The APIs that are cached. A new one is added to one of the two lists."""

from askonce.providers.anthropic import Messages
from askonce.providers.base import AnswerApi, Api, EmbeddingApi, Json, Usage
from askonce.providers.gemini.embeddings import BatchEmbedContents, EmbedContent, PredictEmbeddings
from askonce.providers.gemini.generate import GenerateContent
from askonce.providers.hosted_claude import BedrockMessages, VertexMessages
from askonce.providers.ollama import OllamaChat, OllamaEmbed, OllamaEmbeddings, OllamaGenerate
from askonce.providers.openai.chat import Chat
from askonce.providers.openai.completions import Completions
from askonce.providers.openai.embeddings import Embeddings
from askonce.providers.openai.responses import Responses
from askonce.providers.openai.vendor import AZURE

_ANSWERS: list[AnswerApi] = [
    *(Chat(), Responses(), Completions()),
    *(Messages(), BedrockMessages(), VertexMessages()),
    GenerateContent(),
    *(OllamaChat(), OllamaGenerate()),
]
_EMBEDDINGS: list[EmbeddingApi] = [
    Embeddings(),
    *(BatchEmbedContents(), EmbedContent(), PredictEmbeddings()),
    *(OllamaEmbed(), OllamaEmbeddings()),
]
_COPIERS = [AZURE]  # vendors with no API of their own

ANSWER_APIS = {api.path: api for api in _ANSWERS}
EMBEDDING_APIS = {api.path: api for api in _EMBEDDINGS}
APIS: dict[str, Api] = {**ANSWER_APIS, **EMBEDDING_APIS}
VENDORS = {vendor.name: vendor for vendor in (*(api.vendor for api in APIS.values()), *_COPIERS)}


def usage_of(reply: Json) -> Usage | None:
    """The API of a logged reply is not known, so the reading that accounts for the most tokens stands."""
    return max(filter(None, (api.usage(reply) for api in ANSWER_APIS.values())), default=None)
