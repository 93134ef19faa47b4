"""From a library call's arguments to what the engine takes."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from askonce.config.profiles import Profile
from askonce.config.settings import location
from askonce.config.settings import namespace as check_namespace
from askonce.core import reports, validation
from askonce.core.errors import InvalidInputError
from askonce.core.keys import (
    ALL_NAMESPACES,
    ALL_OWNERS,
    ANY_END_USER,
    FUNCTIONS_PARAM,
    Key,
    Owner,
    OwnerFilter,
    make_key,
    property_orders,
    sorted_key,
)
from askonce.core.results import Lookup
from askonce.engine import explaining, fetch, singleflight
from askonce.engine.engine import Engine
from askonce.reading import request as reading
from askonce.rules import hints, keep, loosening
from askonce.rules.admit import Decision, admit
from askonce.rules.freshness import follows_orders
from askonce.rules.request import Choice, EarlierKey, ParsedReply, Request, RequestDirectives, checked_options
from askonce.search import duplicates, ranking
from askonce.store import records

MAX_RESULTS = 10_000

Params = Mapping[str, Any] | None


class Client(NamedTuple):
    """One user of an engine: the namespace it works in, and whether it may look across owners."""

    engine: Engine
    owner: Owner
    operator: bool = False
    trusted: bool = True  # the operator's own program, which may loosen matching

    def key(self, model: str, prompt: str, params: Params, namespace: str | None = None) -> Key:
        owner = self.owner if namespace is None else Owner(check_namespace("namespace", namespace))
        return make_key(owner, model, prompt, params)

    def request(
        self,
        model: str,
        prompt: str,
        params: Params,
        namespace: str | None,
        profile: Profile,
        can_compute: bool = False,
    ) -> Request:
        key, earlier = self.key(model, prompt, params, namespace), None
        if params and FUNCTIONS_PARAM in params:
            rest = {name: value for name, value in params.items() if name != FUNCTIONS_PARAM}
            earlier = EarlierKey(make_key(key.owner, model, prompt, rest), lambda entry: True, by_meaning=False)
        elif key.params[0] != "{":
            earlier = EarlierKey(sorted_key(key), partial(follows_orders, property_orders(params)))
        return Request(key, profile, can_compute=can_compute, earlier=earlier)

    def hinted(self, request: Request, params: Params, **given: object) -> Request:
        """With what the caller said of its prompt: `question`, `scope` and `variables`."""
        if not (self.engine.settings.variables or any(value is not None for value in given.values())):
            return request
        key = request.key

        def key_of(prompt: reading.Prompt) -> Key:
            return make_key(key.owner, key.model, prompt.text, {**prompt.fields, **prompt.added})

        return hints.with_hints(
            request,
            reading.Prompt(key.prompt, dict(params or {}), key_of),
            hints.read_hints(given),
            self.engine.settings,
        )

    def owners(self, namespace: str | None) -> OwnerFilter:
        if self.operator and namespace == ALL_NAMESPACES:
            return ALL_OWNERS
        name = self.owner.namespace if namespace is None else check_namespace("namespace", namespace)
        return OwnerFilter(name, None if self.operator else "")

    def deletable(self, namespace: str | None) -> list[OwnerFilter]:
        """Its own entries, and those of the SDK clients that were wrapped with this cache."""
        own = self.owners(namespace)
        wrapped = () if self.operator or not self.trusted else sorted(self.engine.wrapped_callers)
        return [own, *(own._replace(principal=caller + ANY_END_USER) for caller in wrapped)]

    def grant(self, name: str | None, threshold: float | None) -> tuple[Profile, str]:
        """The profile, and what was asked for and not granted."""
        if threshold is not None:
            validation.fraction("threshold", threshold)
        return loosening.grant(self.engine.settings, name, threshold, self.trusted)

    def profile(self, name: str | None, threshold: float | None) -> Profile:
        return self.grant(name, threshold)[0]

    def query(
        self, text: str, top_k: int, floor: float, file: object, namespace: str | None, with_outdated: bool = False
    ) -> ranking.Found:
        owners = self.owners(namespace)
        validation.text("text", text)
        validation.count("top_k", top_k, 1, MAX_RESULTS)
        validation.number("min_similarity", floor, -1, 1, "a number from -1 to 1")
        source = None if file is None else location("file", file)
        found = ranking.query(self.engine, owners, text, top_k, floor, source, with_outdated)
        asker = Owner(owners.namespace) if owners.namespace else self.owner
        self.engine.store.count(asker, "query_hits" if found.matches else "query_misses")
        return found

    def decide_fetch(self, model: str, prompt: str, compute: object, params: Params, **options: Any) -> Decision:
        """Check the arguments of `fetch`, without I/O."""
        if not callable(compute):
            raise validation.refuse("compute", "a function that takes no arguments", compute)
        settings = self.engine.settings
        if not (options or settings.variables):
            return admit(self.request(model, prompt, params, None, settings.profile(), can_compute=True), settings)
        profile = self.profile(options.pop("profile", None), options.pop("threshold", None))
        directives = RequestDirectives(skip=validation.flag("skip_cache", options.pop("skip_cache", False)))
        request = self.request(model, prompt, params, options.pop("namespace", None), profile, can_compute=True)
        given = {name: options.pop(name, None) for name in ("question", "scope", "variables")}
        request = request._replace(options=checked_options(options), directives=directives)
        return admit(self.hinted(request, params, **given), settings)

    def complete(self, flight: singleflight.Flight, computed: object) -> Lookup:
        if not isinstance(computed, str):
            raise InvalidInputError(f"compute must return text, not {type(computed).__name__}")
        if flight.options is None:
            return fetch.complete(self.engine, flight, records.Answer(computed))
        kept = keep.keep(flight.decision, ParsedReply([Choice(computed)]), self.engine.settings, self.engine.clock())
        answer = records.Answer(computed, exact_only=bool(kept.exact_only), why_exact=kept.exact_only)
        return fetch.complete(self.engine, flight, answer, kept.refusal, is_private=kept.is_random)

    def explain(
        self, a: str, b: str, answer: str | None, params: Params, profile: Profile, **given: Any
    ) -> reports.Explanation:
        """The hints are those of `b`. The question of `a` is what stands in the same place."""

        def decision(prompt: str, question: object) -> Decision:
            request = self.request("any", prompt, params, None, profile, can_compute=True)
            return admit(self.hinted(request, params, **given | {"question": question}), self.engine.settings)

        asked, own = decision(b, given["question"]), None
        if given["question"]:
            before, _, after = b.rpartition(given["question"])
            own = a[len(before) : len(a) - len(after)].strip() if a.startswith(before) and a.endswith(after) else None
        stored = decision(a, own or None)
        if answer is None:
            entries = duplicates.with_prompt(self.engine, self.owners(None), a)
            answer = next((each.response for each in entries if each.params_json == stored.request.key.params), "")
        return explaining.explain(self.engine, stored, asked, answer)
