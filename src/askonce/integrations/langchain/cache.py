"""LangChain's cache interface over the engine."""

import logging
from dataclasses import replace
from typing import Any

from langchain_core.caches import RETURN_VAL_TYPE, BaseCache

from askonce.async_cache import AsyncCache
from askonce.cache import Cache
from askonce.core import validation
from askonce.core.errors import AskonceError, InvalidInputError
from askonce.core.keys import Key
from askonce.engine import lookup, writes
from askonce.engine.demands import Demands
from askonce.gateway import questions
from askonce.integrations.langchain import replies, requests
from askonce.store.records import Answer
from askonce.wire.api import Ask

log = logging.getLogger("askonce")

TAG = "askonce:langchain"
# LangChain gives a cache no way to refresh an answer behind the caller's back, so a stale one is a miss.
_DEMANDS = Demands(max_stale=0, unusable=lambda entry: None if entry.wire else "it holds no LangChain reply")


class AskonceCache(BaseCache):
    """For `set_llm_cache` or a model's `cache=`. Give it an open cache, or the settings that `Cache` takes.

    The async methods are LangChain's own, which run these in a thread.
    """

    def __init__(self, cache: Cache | AsyncCache | None = None, **settings: Any) -> None:
        if not isinstance(cache, Cache | AsyncCache | None):
            raise validation.refuse("cache", "a Cache or an AsyncCache (give a folder or URL as store=)", cache)
        if cache is not None and settings:
            raise InvalidInputError("give AskonceCache a cache or settings, not both")
        self._opened_here = cache is None
        self.cache = cache._cache if isinstance(cache, AsyncCache) else Cache(**settings) if cache is None else cache
        self._engine = self.cache._engine

    def lookup(self, prompt: str, llm_string: str) -> RETURN_VAL_TYPE | None:
        try:
            return self._lookup(requests.split(prompt, llm_string))
        except Exception as fault:
            _passed_over(fault)
            return None

    def update(self, prompt: str, llm_string: str, return_val: RETURN_VAL_TYPE) -> None:
        try:
            self._update(requests.split(prompt, llm_string), return_val)
        except Exception as fault:
            _passed_over(fault)

    def clear(self, **kwargs: Any) -> None:
        """Delete what LangChain stored in this namespace, and nothing else."""
        if kwargs:
            raise InvalidInputError("clear takes no options; use .cache.invalidate to delete some entries")
        self.cache.invalidate(tag=TAG)

    def close(self) -> None:
        """A cache that was passed in stays open."""
        if self._opened_here:
            self.cache.close()

    def _lookup(self, ask: Ask) -> RETURN_VAL_TYPE | None:
        engine, key = self._engine, self._key(ask)
        if (bypass := questions.bypass(ask)) or engine.settings.mode == "shadow":
            log.debug("askonce: bypass: %s", bypass or "nothing is served in shadow mode")
            engine.store.count(key.owner, lookup.BYPASSES)
            return None
        profile = engine.settings.profile(None)
        if questions.exact_only(ask):
            profile = replace(profile, threshold=None)
        found = lookup.lookup(engine, key, profile, (), _DEMANDS)
        generations = replies.unpack(found.entry.wire) if found.hit and found.entry and found.entry.wire else None
        log.debug("askonce: %s: %s", "hit" if found.hit else "miss", found.reason)
        lookup.account(engine, key.owner, found)
        return generations

    def _update(self, ask: Ask, generations: RETURN_VAL_TYPE) -> None:
        verdict = replies.judge(generations)
        if questions.bypass(ask) or verdict.use not in ("any", "exact"):
            return
        exact_only = verdict.use == "exact" or questions.exact_only(ask) is not None
        answer = Answer(verdict.text, verdict.output_tokens, 0, exact_only, replies.packed(generations), "soon")
        terms = writes.Order({"tags": [TAG]}, self._engine.settings.profile(None)).terms(self._engine)
        writes.write(self._engine, self._key(ask), answer, terms)

    def _key(self, ask: Ask) -> Key:
        return self.cache._key(ask.model, ask.question, ask.fields, None)


def _passed_over(fault: Exception) -> None:
    # Another library's message may quote the model's settings.
    cause = fault if isinstance(fault, AskonceError) else type(fault).__name__
    log.warning("askonce: the cache was passed over: %s", cause)
