"""`askonce.wrap`: the cache inside a vendor's own client."""

import logging
from contextlib import suppress
from typing import Any, TypeVar

from askonce.async_cache import AsyncCache
from askonce.cache import Cache
from askonce.config.load import load_settings
from askonce.core.errors import InvalidInputError, StoreError
from askonce.gateway import sdks
from askonce.gateway.handler import Gateway
from askonce.gateway.transport import Wrapping
from askonce.rules.modes import MODES, Mode

log = logging.getLogger("askonce")

Client = TypeVar("Client")


def wrap(client: Client, cache: Cache | AsyncCache | None = None, **settings: Any) -> Client:
    """A copy of an `openai`, `anthropic`, `google.genai` or `ollama` client, whose calls go through the cache.

    Give a `cache`, or the `settings` to open one. Closing the copy closes the client it was made from,
    but for `google.genai`, whose copy leaves it open.
    """
    vendor, sdk = sdks.identify(client)
    if cache is not None and settings:
        raise InvalidInputError("give wrap a cache or settings, not both: a cache has its settings already")
    if not isinstance(cache, Cache | AsyncCache | None):
        raise InvalidInputError(
            f"cache must be a Cache or an AsyncCache, not {type(cache).__name__}; a folder goes in store="
        )
    try:
        opened = cache or Cache(**settings)
    except StoreError as fault:
        if MODES[load_settings(settings).mode] != Mode():  # a test run must not slip through to the provider
            raise
        log.warning("askonce: calls will not be cached: %s", fault)
        return client

    gateway = Gateway(opened.internal.engine, trusted=True)
    with suppress(StoreError):  # each call notes its own credentials too
        gateway.note_own_client(sdks.own_headers(client, sdk))
    on_close = opened.internal.engine.close if cache is None else lambda: None
    wrapped: Client = sdk.copy(client, Wrapping(gateway, vendor, on_close, client))
    return wrapped
