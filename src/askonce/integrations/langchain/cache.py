"""LangChain's cache interface over the engine."""

import json
import logging
import threading
from typing import Any, NamedTuple

from cachetools import LRUCache
from langchain_core.caches import RETURN_VAL_TYPE, BaseCache
from langchain_core.runnables import run_in_executor

from askonce.async_cache import AsyncCache, sync_cache
from askonce.cache import Cache
from askonce.core import validation
from askonce.core.errors import AskonceError, InvalidInputError
from askonce.core.keys import Key
from askonce.engine import lookup, tracing, writes
from askonce.engine.samples import Runs
from askonce.integrations.langchain import models, replies, requests
from askonce.integrations.langchain.models import Caller
from askonce.providers.base import Json, ParsedRequest
from askonce.providers.parsing import compact
from askonce.reading.request import Prompt
from askonce.reading.variables import Variables
from askonce.rules.admit import Decision, admit
from askonce.rules.hints import with_hints
from askonce.rules.keep import keep
from askonce.rules.request import NO_HINTS, EarlierKey, Request, RequestDirectives, Trait
from askonce.rules.samples import as_sample, asks_for_variety
from askonce.store.records import Answer

log = logging.getLogger("askonce")

TAG = "askonce:langchain"
_DIRECTIVES = RequestDirectives(
    unusable=lambda entry: None if entry.wire or entry.is_vouched else "it holds no LangChain reply"
)
_MAX_AWAITED = 100_000
_MODEL = "@model settings"
_GIVEN = {"@given": True}  # marks what the program itself stored, for any model with these two strings


class _Call(NamedTuple):
    """One call of a model."""

    parsed: ParsedRequest
    settings: Json
    llm_string: str
    hidden: Json  # the params that stand for what `llm_string` leaves out


class AskonceCache(BaseCache):
    """For `set_llm_cache` or a model's `cache=`. Give it an open cache, or the settings that `Cache` takes."""

    def __init__(self, cache: Cache | AsyncCache | None = None, **settings: Any) -> None:
        if not isinstance(cache, Cache | AsyncCache | None):
            raise validation.refuse("cache", "a Cache or an AsyncCache (give a folder or URL as store=)", cache)
        if cache is not None and settings:
            raise InvalidInputError("give AskonceCache a cache or settings, not both")
        self._opened_here = cache is None
        self.cache = Cache(**settings) if cache is None else sync_cache(cache)
        self._engine = self.cache.internal.engine
        self._runs, self._lock, self._said = Runs(self._engine), threading.Lock(), set[str]()
        self._awaited: LRUCache[str, list[int]] = LRUCache(_MAX_AWAITED)  # the samples that missed, by request

    def lookup(self, prompt: str, llm_string: str) -> RETURN_VAL_TYPE | None:
        return self._lookup(models.caller_of(self), prompt, llm_string)

    def update(self, prompt: str, llm_string: str, return_val: RETURN_VAL_TYPE) -> None:
        self._update(models.caller_of(self), prompt, llm_string, return_val)

    async def alookup(self, prompt: str, llm_string: str) -> RETURN_VAL_TYPE | None:
        return await run_in_executor(None, self._lookup, models.caller_of(self), prompt, llm_string)

    async def aupdate(self, prompt: str, llm_string: str, return_val: RETURN_VAL_TYPE) -> None:
        await run_in_executor(None, self._update, models.caller_of(self), prompt, llm_string, return_val)

    def clear(self, **kwargs: Any) -> None:
        """Delete what LangChain stored in this namespace, and nothing else."""
        if kwargs:
            raise InvalidInputError("clear takes no options; use .cache.invalidate to delete some entries")
        self.cache.invalidate(tag=TAG)

    def close(self) -> None:
        """A cache that was passed in stays open."""
        if self._opened_here:
            self.cache.close()

    def _lookup(self, model: Caller, prompt: str, llm_string: str) -> RETURN_VAL_TYPE | None:
        try:
            first = decision = self._decide(call := self._call(model, prompt, llm_string))
            varies = model != "program" and asks_for_variety(first, call.settings)
            number = self._runs.take(first.request).number if varies else 0
            if number > 1:
                decision = self._decide(call, number)
            key, hinted = decision.request.key, decision.request.hinted
            settings = self._engine.settings
            with tracing.span(settings, "cache_lookup", key.model, key.prompt, key.owner.namespace) as note:
                found = note(lookup.serve(self._engine, decision))
            sample = f"sample {number} of this run; " if number else ""
            log.debug("askonce: %s: %s%s", "hit" if found.hit else "miss", sample, found.reason)
            if found.entry and found.entry.is_vouched:
                return replies.saying(found.response or "", key.model, requests.is_chat(prompt))
            if found.entry and found.entry.wire:
                stored = json.loads(found.entry.wire)
                stored = stored if decision.request.produced(found.entry) else list(map(replies.answer_only, stored))
                return replies.from_json(Variables(hinted.variables).fill(stored) if hinted else stored)
            if decision.stores:
                with self._lock:
                    self._awaited.setdefault(first.request.own_key.id, []).append(number or 1)
        except Exception as fault:
            _report(fault)
        if self._engine.mode.offline and model != "program":
            raise AskonceError(
                "the store has no answer to this LangChain call, and in replay mode no model is called. "
                "Run it once in record mode"
            )
        return None

    def _update(self, model: Caller, prompt: str, llm_string: str, generations: RETURN_VAL_TYPE) -> None:
        try:
            self._store(self._call(model, prompt, llm_string), generations)
        except Exception as fault:
            _report(fault)

    def _call(self, model: Caller, prompt: str, llm_string: str) -> _Call:
        if model is None or isinstance(model, str):
            parsed, settings = requests.parse(prompt, llm_string, {})
            traits: dict[Trait, str] = {**parsed.traits, "undescribed": "LangChain"}
            if model == "program":  # which chose the two strings itself
                del traits["undescribed"]
            else:
                self._say_once(
                    "a call that reaches AskonceCache from another thread or task is not cached, since LangChain hides "
                    "whose it is. In a cache that wraps this one, have alookup and aupdate await this one's"
                )
            return _Call(parsed._replace(traits=traits), settings, llm_string, _GIVEN)
        described, kind = models.describe(model, self._engine.settings), type(model).__name__
        parsed, settings = requests.parse(prompt, llm_string, described.settings)
        advice = "Give it an API key as text, or set share_credentials if all its callers may share answers"
        if described.changing_key:
            parsed = parsed._replace(traits={**parsed.traits, "undescribed": "LangChain"})
            self._say_once(f"{kind} is not cached, since its {described.changing_key} is a function. {advice}")
        elif described.unread:
            self._say_once(
                f"the answers of {kind} are reused only with the very same objects, since the cache cannot read "
                f"{', '.join(sorted(set(described.unread)))}. {advice}, or send its calls through `askonce serve`"
            )
        return _Call(parsed, settings, llm_string, {_MODEL: self._engine.keyed_hash(described.identity)})

    def _say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            log.warning("askonce: %s", message)

    def _decide(self, call: _Call, number: int = 1) -> Decision:
        parsed, settings = call.parsed, self._engine.settings
        sample, traits = as_sample(number, parsed.traits)

        def key_of(prompt: Prompt, hidden: Json = call.hidden) -> Key:
            params = requests.params_of(prompt.fields, call.llm_string, _MODEL in hidden) | hidden | dict(prompt.added)
            return self.cache.internal.key(parsed.model, prompt.text, params | ({"@sample": sample} if sample else {}))

        prompt = Prompt(parsed.question, parsed.fields, key_of, parsed.turns_field)
        request = Request(prompt.key(), settings.profile(), {"tags": [TAG]}, _DIRECTIVES, automatic=True)
        request = request._replace(system=parsed.system, traits=traits, formats=parsed.formats)
        request = with_hints(request, prompt, NO_HINTS, settings)
        # A model is served what the program gave, and the program what version 1 stored without knowing the model.
        earlier = EarlierKey(key_of(prompt, {} if call.hidden is _GIVEN else _GIVEN), lambda entry: True, False)
        return admit(request._replace(earlier=request.earlier or earlier), settings)

    def _store(self, call: _Call, generations: RETURN_VAL_TYPE) -> None:
        decision, reply, settings = self._decide(call), replies.parse(generations), self._engine.settings
        now = self._engine.clock()
        if not decision.stores or (storage := keep(decision, reply, settings, now)).refusal:
            return
        # LangChain reports no failed call. Each answer fills the earliest sample that waits, which leaves no gap.
        with self._lock:
            awaited = self._awaited.get(decision.request.own_key.id)
            number = awaited.pop(awaited.index(min(awaited))) if awaited else 0
        if not number and call.hidden is not _GIVEN:  # the model has changed since it was asked
            return
        if number > 1:
            decision = self._decide(call, number)
            storage = keep(decision, reply, settings, now)
        stored, hinted = list(map(replies.to_json, generations)), decision.request.hinted
        masked = hinted and Variables(hinted.variables).mask_answer(stored, hinted.whole.all_text())
        wire, masked_wire = compact(stored).encode(), compact(masked).encode() if masked else None
        answer = Answer(
            storage.text, reply.output_tokens, 0, bool(storage.exact_only), wire, "soon", why_exact=storage.exact_only
        )
        options = writes.entry_options(self._engine, decision)
        writes.write_for(self._engine, decision, answer, options, None, masked_wire)


def _report(fault: Exception) -> None:
    # Another library's message may quote the model's settings.
    cause = fault if isinstance(fault, AskonceError) else type(fault).__name__
    log.warning("askonce: the cache failed and was bypassed: %s", cause)
