"""LangChain's cache interface over the engine."""

import json
import logging
from typing import Any

from langchain_core.caches import RETURN_VAL_TYPE, BaseCache

from askonce.async_cache import AsyncCache, sync_cache
from askonce.cache import Cache
from askonce.core import validation
from askonce.core.errors import AskonceError, InvalidInputError
from askonce.core.keys import Key
from askonce.engine import lookup, tracing, writes
from askonce.integrations.langchain import replies, requests
from askonce.providers.base import ParsedRequest
from askonce.providers.parsing import compact
from askonce.reading.request import Prompt
from askonce.reading.variables import Variables
from askonce.rules.admit import Decision, admit
from askonce.rules.hints import with_hints
from askonce.rules.keep import keep
from askonce.rules.request import NO_HINTS, Request, RequestDirectives
from askonce.store.records import Answer

log = logging.getLogger("askonce")

TAG = "askonce:langchain"
_DIRECTIVES = RequestDirectives(unusable=lambda entry: None if entry.wire else "it holds no LangChain reply")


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
        self.cache = Cache(**settings) if cache is None else sync_cache(cache)
        self._engine = self.cache.internal.engine

    def lookup(self, prompt: str, llm_string: str) -> RETURN_VAL_TYPE | None:
        try:
            decision = self._decide(requests.parse(prompt, llm_string), llm_string)
            key, hinted = decision.request.key, decision.request.hinted
            settings = self._engine.settings
            with tracing.span(settings, "cache_lookup", key.model, key.prompt, key.owner.namespace) as note:
                found = note(lookup.serve(self._engine, decision))
            log.debug("askonce: %s: %s", "hit" if found.hit else "miss", found.reason)
            if not (found.entry and found.entry.wire):
                return None
            stored = json.loads(found.entry.wire)
            return replies.from_json(Variables(hinted.variables).fill(stored) if hinted else stored)
        except Exception as fault:
            _report(fault)
            return None

    def update(self, prompt: str, llm_string: str, return_val: RETURN_VAL_TYPE) -> None:
        try:
            self._store(requests.parse(prompt, llm_string), llm_string, return_val)
        except Exception as fault:
            _report(fault)

    def clear(self, **kwargs: Any) -> None:
        """Delete what LangChain stored in this namespace, and nothing else."""
        if kwargs:
            raise InvalidInputError("clear takes no options; use .cache.invalidate to delete some entries")
        self.cache.invalidate(tag=TAG)

    def close(self) -> None:
        """A cache that was passed in stays open."""
        if self._opened_here:
            self.cache.close()

    def _decide(self, parsed: ParsedRequest, llm_string: str) -> Decision:
        def key_of(prompt: Prompt) -> Key:
            params = requests.params_of(prompt.fields, llm_string) | dict(prompt.added)
            return self.cache.internal.key(parsed.model, prompt.text, params)

        settings, prompt = self._engine.settings, Prompt(parsed.question, parsed.fields, key_of, parsed.turns_field)
        request = Request(prompt.key(), settings.profile(), {"tags": [TAG]}, _DIRECTIVES, automatic=True)
        request = request._replace(system=parsed.system, traits=parsed.traits)
        return admit(with_hints(request, prompt, NO_HINTS, settings), settings)

    def _store(self, parsed: ParsedRequest, llm_string: str, generations: RETURN_VAL_TYPE) -> None:
        decision, reply, settings = self._decide(parsed, llm_string), replies.parse(generations), self._engine.settings
        now = self._engine.clock()
        if decision.stores and not (storage := keep(decision, reply, settings, now, parsed.formats)).refusal:
            stored, hinted = replies.to_json(generations), decision.request.hinted
            masked = hinted and Variables(hinted.variables).mask_answer(stored, hinted.whole.all_text())
            answer = Answer(
                storage.text, reply.output_tokens, 0, bool(storage.exact_only), compact(stored).encode(), "soon"
            )
            options = writes.entry_options(self._engine, decision)
            writes.write_for(
                self._engine, decision, answer, options, None, compact(masked).encode() if masked else None
            )


def _report(fault: Exception) -> None:
    # Another library's message may quote the model's settings.
    cause = fault if isinstance(fault, AskonceError) else type(fault).__name__
    log.warning("askonce: the cache failed and was bypassed: %s", cause)
