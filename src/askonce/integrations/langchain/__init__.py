"""askonce as LangChain's model cache."""

try:
    import langchain_core  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'the LangChain integration needs langchain-core: in a clone, pip install ".[langchain]"', name=error.name
    ) from error

from askonce.integrations.langchain.cache import AskonceCache

__all__ = ["AskonceCache"]
