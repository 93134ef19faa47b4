"""The library's front end."""

from __future__ import annotations

import contextvars
import functools
import inspect
import logging
import os
import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any, ParamSpec, Self, Unpack

from askonce.client import MAX_RESULTS, Client, Params
from askonce.config.load import load_settings
from askonce.core import reports, validation
from askonce.core.entry import VOUCHER, Entry
from askonce.core.errors import InvalidInputError
from askonce.core.keys import Owner
from askonce.core.results import Lookup
from askonce.engine import (
    corrections,
    fetch,
    lookup,
    outdated,
    rejections,
    reviews,
    singleflight,
    stats,
    verdicts,
    vouched,
    writes,
)
from askonce.engine.engine import Clock, Engine
from askonce.engine.tracing import traced
from askonce.rules.admit import admit
from askonce.rules.request import WriteOptions, checked_options
from askonce.search import browse, related
from askonce.store import records

log = logging.getLogger("askonce")

P = ParamSpec("P")

CLOSE_WAIT_SECONDS = 30.0


class FetchOptions(WriteOptions, total=False):
    """The options of `get_or_compute`, `fetch` and `memoize`."""

    skip_cache: bool
    profile: str | None
    threshold: float | None
    namespace: str | None
    question: str | None
    scope: str | None
    variables: Mapping[str, str] | None


class Cache:
    """A cache of model answers, safe to share among threads; processes share it through its store.

    `settings` are the keys of the config file, and `project` and `config` to say where that is.
    With `operator=True`, searches, counts and deletions also reach the entries of gateway callers,
    and take `namespace="*"` for every namespace.
    """

    def __init__(
        self,
        store: str | os.PathLike[str] | None = None,
        clock: Clock = time.time,
        *,
        operator: bool = False,
        **settings: Any,
    ) -> None:
        if not callable(clock):
            raise validation.refuse("clock", "a function that returns seconds since the epoch", clock)
        self._engine = Engine(load_settings(settings if store is None else settings | {"store": store}), clock)
        # For askonce's own front ends; not public.
        self.internal = Client(self._engine, Owner(self._engine.settings.namespace), operator)
        self._profile = self._engine.settings.profile()
        self._refreshes: dict[singleflight.Flight, threading.Thread] = {}

    def set(
        self,
        model: str,
        prompt: str,
        response: str,
        params: Params = None,
        *,
        tokens: int | None = None,
        read_at: float | None = None,
        replaces: Iterable[str] = (),
        profile: str | None = None,
        namespace: str | None = None,
        question: str | None = None,
        scope: str | None = None,
        variables: Mapping[str, str] | None = None,
        **options: Unpack[WriteOptions],
    ) -> reports.Stored:
        """Store an answer, replacing the key's earlier one along with its tags, parents and sources.

        Options: `ttl` (None: never expires, the default with `sources`), `stale_while_revalidate`,
        `derived_from`, `sources` and `tags`. `tokens` is the response's real token count, if known.
        Answers for other states of the sources are kept. If a source changed after `read_at`, the entry starts
        outdated. The entries in `replaces` are deleted, with all that was derived from them.
        """
        request = self.internal.request(model, prompt, params, namespace, self.internal.profile(profile, None))
        request = self.internal.hinted(request, params, question=question, scope=scope, variables=variables)
        answer = records.Answer(response, None if tokens is None else validation.count("tokens", tokens, 0, 2**40))
        decision = admit(request._replace(options=checked_options(options)), self._engine.settings)
        checked = writes.entry_options(self._engine, decision, read_at, replaces)
        stored = writes.write_for(self._engine, decision, answer, checked)
        assert stored is not None  # only a computation's write can be out of date
        return stored

    @traced
    def get(self, model: str, prompt: str, params: Params = None, *, namespace: str | None = None) -> Entry | None:
        """The entry under exactly this key, fresh or stale."""
        if entry := self._engine.get(self.internal.key(model, prompt, params, namespace)):
            return entry
        request = self.internal.request(model, prompt, params, namespace, self._profile)
        return self._engine.account(request, self._engine.exact(request.key, earlier=request.earlier)).entry

    @traced
    def lookup(
        self,
        model: str,
        prompt: str,
        params: Params = None,
        *,
        profile: str | None = None,
        threshold: float | None = None,
        namespace: str | None = None,
        question: str | None = None,
        scope: str | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> Lookup:
        """The exact entry, or else one whose prompt asks the same; always with a reason.

        `question` is the part of the prompt to match on, `scope` stands for the rest of it, and `variables` are values
        that do not change the answer.
        """
        granted, denied = self.internal.grant(profile, threshold)
        request = self.internal.request(model, prompt, params, namespace, granted)
        request = self.internal.hinted(request, params, question=question, scope=scope, variables=variables)
        found = lookup.serve(self._engine, admit(request, self._engine.settings))
        return replace(found, reason=f"{denied}; {found.reason}") if denied else found

    def get_or_compute(
        self,
        model: str,
        prompt: str,
        compute: Callable[[], str],
        params: Params = None,
        **options: Unpack[FetchOptions],
    ) -> str:
        """The cached answer, or `compute()`'s, stored. Concurrent callers of a key share one computation.

        Takes the options of `set` and `lookup`, and `skip_cache` to neither read nor write.
        """
        return self.fetch(model, prompt, compute, params, **options).response or ""

    @traced
    def fetch(
        self,
        model: str,
        prompt: str,
        compute: Callable[[], str],
        params: Params = None,
        **options: Unpack[FetchOptions],
    ) -> Lookup:
        """`get_or_compute`, saying where the answer (`.response`) came from."""
        decision = self.internal.decide_fetch(model, prompt, compute, params, **options)
        while True:
            served, lead, follow = fetch.plan(self._engine, decision)
            if served:
                if lead:
                    self._refresh(lead, compute)
                return served
            if lead:
                try:
                    return self._lead(lead, compute)
                except Exception:
                    if (held_back := fetch.fall_back(self._engine, lead)) is None:
                        raise
                    return held_back
            if follow and (result := follow.outcome.result()) is not None:
                return fetch.shared(self._engine, decision, result)

    def memoize(
        self, model: str, params: Params = None, *, ignore: Collection[str] = (), **options: Unpack[FetchOptions]
    ) -> Callable[[Callable[P, str]], Callable[P, str]]:
        """Decorate a function with `get_or_compute`.

        The argument named `prompt`, or else the first, is the prompt. The function's name and its
        other arguments, less those in `ignore`, join `params`.
        """
        from askonce.memoize import CallKey, reusable

        ignore, options = reusable(ignore, options)

        def decorate(function: Callable[P, str]) -> Callable[P, str]:
            if inspect.iscoroutinefunction(function):
                raise InvalidInputError("Cache.memoize takes a plain function; use AsyncCache for an async one")
            call_key = CallKey(function, params, ignore)

            @functools.wraps(function)
            def cached(*args: P.args, **kwargs: P.kwargs) -> str:
                prompt, keyed = call_key(*args, **kwargs)
                return self.get_or_compute(model, prompt, lambda: function(*args, **kwargs), keyed, **options)

            return cached

        return decorate

    def explain(
        self,
        a: str,
        b: str,
        *,
        answer: str | None = None,
        params: Params = None,
        profile: str | None = None,
        threshold: float | None = None,
        question: str | None = None,
        scope: str | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> reports.Explanation:
        """Whether the answer to `a` would be served for `b`, with every check. Nothing is stored or counted.

        Without `answer`, the one that is stored for `a` and these `params` is read, if there is one.
        """
        texts = validation.text("a", a), validation.text("b", b), answer and validation.text("answer", answer)
        chosen = self.internal.profile(profile, threshold)
        return self.internal.explain(*texts, params, chosen, question=question, scope=scope, variables=variables)

    def reject(self, id: str, prompt: str, *, namespace: str | None = None) -> None:
        """Mark a hit as wrong: this entry's answer is never served for this prompt again."""
        owners, prompt = self.internal.owners(namespace), validation.text("prompt", prompt)
        if entry := self._engine.within(owners, validation.name("id", id)):
            rejections.reject(self._engine, entry, prompt, overrule=True)
        elif row := self._engine.within(owners._replace(principal=VOUCHER), id):
            vouched.reject_for_library(self._engine, row, prompt)
        else:
            raise InvalidInputError(f"no entry has the id {id!r}")

    def confirm(
        self,
        id: str,
        *,
        sources: Iterable[str | os.PathLike[str]] | None = None,
        read_at: float | None = None,
        namespace: str | None = None,
    ) -> reports.Stored:
        """Declare that an entry whose sources changed still holds. `sources` replaces its own, as after a rename."""
        owners = self.internal.owners(namespace)
        return outdated.confirm(self._engine, owners, validation.name("id", id), sources, read_at)

    def correct(self, id: str, response: str, *, namespace: str | None = None) -> list[str]:
        """Change an entry's answer in place. Returns the ids of those derived from the old one, which are deleted."""
        entry = self._engine.within(self.internal.owners(namespace), validation.name("id", id))
        if entry is None:
            raise InvalidInputError(f"no entry has the id {id!r}")
        return corrections.correct(self._engine, entry, response)

    def reviews(
        self, outcome: str | None = None, limit: int = 50, *, namespace: str | None = None
    ) -> list[reports.Review]:
        """Recent hits by meaning (`hit`), refusals (`refused`) and audits or shadow calls that `disagreed`.

        `judged` gives those that have a verdict, however old.
        """
        known = (*reviews.OUTCOMES, reviews.JUDGED)
        outcomes = reviews.OUTCOMES if outcome is None else [validation.choice("outcome", outcome, known)]
        return reviews.recent(
            self._engine, self.internal.owners(namespace), outcomes, validation.count("limit", limit, 1, MAX_RESULTS)
        )

    def mark(self, id: str, verdict: str | None, *, all_callers: bool = False, namespace: str | None = None) -> None:
        """Judge the review with this id: `right` serves its answer for its prompt, `wrong` never does, None undoes."""
        owners, ids = self.internal.owners(namespace), [validation.name("id", id)]
        if verdict is None:
            verdicts.undo(self._engine, owners, ids)
        else:
            validation.choice("verdict", verdict, verdicts.VERDICTS)
            verdicts.give(self._engine, owners, ids, verdict, validation.flag("all_callers", all_callers))

    def query(
        self,
        text: str,
        top_k: int = 5,
        min_similarity: float = 0.3,
        *,
        file: str | os.PathLike[str] | None = None,
        namespace: str | None = None,
    ) -> list[reports.Match]:
        """Entries whose prompt or response is about this, best first. With `file`, only those made from it."""
        return self.internal.query(text, top_k, min_similarity, file, namespace).matches

    def related(
        self, id: str, relation: str | None = None, depth: int = 1, limit: int = 20, *, namespace: str | None = None
    ) -> list[reports.Related]:
        """Entries linked to this one, as `similar`, `agrees`, `derived-from` or any, in both directions."""
        if relation is not None:
            validation.choice("relation", relation, ("similar", "agrees", "derived-from"))
        validation.count("depth", depth, 1, related.MAX_DEPTH)
        validation.count("limit", limit, 1, MAX_RESULTS)
        return related.related(
            self._engine, self.internal.owners(namespace), validation.name("id", id), relation, depth, limit
        )

    def entry(self, id: str, *, namespace: str | None = None) -> Entry | None:
        """The entry with this id, if it can be served. Not counted as a hit."""
        return self._engine.servable(self.internal.owners(namespace), validation.name("id", id))

    def entries(
        self,
        *,
        model: str | None = None,
        tag: str | None = None,
        containing: str | None = None,
        limit: int = 50,
        offset: int = 0,
        namespace: str | None = None,
    ) -> list[reports.Listed]:
        """What is stored, newest first, with the reason where an entry is not being served.

        `containing` takes words and "quoted phrases", or the start of an id. The best matches then come first.
        """
        validation.count("limit", limit, 1, MAX_RESULTS)
        validation.count("offset", offset, 0)
        selectors, now = _selectors(model=model, tag=tag), self._engine.clock()
        if containing is None:
            listed = self._engine.store.scan(self.internal.owners(namespace), selectors, "newest", limit, offset, now)
        else:
            filters = browse.Filters(self.internal.owners(namespace), model, tag)
            ids = browse.by_words(self._engine, filters, _words(containing))[offset : offset + limit]
            listed = [entry for id in ids if (entry := self._engine.store.read(id, now))]
        return [reports.Listed(entry, self._engine.withheld(entry)) for entry in listed]

    def invalidate(
        self,
        id: str | None = None,
        cascade: bool = False,
        *,
        tag: str | None = None,
        model: str | None = None,
        user: str | None = None,
        containing: str | None = None,
        dry_run: bool = False,
        namespace: str | None = None,
    ) -> list[str]:
        """Delete by id, tag or model; with `cascade`, all that was derived too. Returns the ids.

        `user` erases all that the gateway keeps about one end user, in every namespace.
        `containing` deletes what `entries` finds for it, and may be narrowed by a tag and a model.
        """
        selectors = _selectors(id=id, tag=tag, model=model, user=user)
        validation.flag("cascade", cascade)
        validation.flag("dry_run", dry_run)
        if containing is not None:
            if id or user:
                raise InvalidInputError("containing goes with a tag or a model, not with an id or a user")
            reach = [browse.Filters(owners, model, tag) for owners in self.internal.deletable(namespace)]
            return [
                id for each in reach for id in browse.delete(self._engine, each, _words(containing), cascade, dry_run)
            ]
        if len(selectors) != 1:
            raise InvalidInputError(
                "give exactly one of id, tag, model and user" if user else "give exactly one of id, tag and model"
            )
        if user is not None:
            if not self.internal.operator:
                raise InvalidInputError("erasing an end user reaches across owners: open the cache with operator=True")
            return self._engine.erase(user, dry_run)
        reached = self.internal.deletable(namespace)
        return [id for each in reached for id in self._engine.store.invalidate(each, selectors[0], cascade, dry_run)]

    def stats(self, *, hours: int | None = None, namespace: str | None = None) -> reports.Stats:
        """With `hours`, the traffic of so many hours, the present one included, and up to 90 days."""
        since = None
        if hours is not None:
            since = int(self._engine.clock() // 3600) + 1 - validation.count("hours", hours, 1, records.TIMELINE_HOURS)
        return stats.stats(self._engine, self.internal.owners(namespace), since)

    def clear(self, *, namespace: str | None = None) -> int:
        """Delete the namespace's entries and give their disk space back. Counters stay."""
        return sum(map(self._engine.store.clear, self.internal.deletable(namespace)))

    def check(self) -> reports.CheckReport:
        """Verify that entries, edges and index agree; repair the index and add missing vectors."""
        return stats.check(self._engine)

    def close(self) -> None:
        """Let running refreshes finish, write the counters and release the store."""
        deadline = time.monotonic() + CLOSE_WAIT_SECONDS
        for thread in self._refreshes.copy().values():
            if thread.is_alive():
                thread.join(max(0, deadline - time.monotonic()))
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _lead(self, flight: singleflight.Flight, compute: Callable[[], str]) -> Lookup:
        with self._engine.flights.leading(flight):
            return self.internal.complete(flight, compute())

    def _refresh(self, flight: singleflight.Flight, compute: Callable[[], str]) -> None:
        def run() -> None:
            try:
                self._lead(flight, compute)
            except Exception as error:
                log.warning("askonce: refreshing entry %s failed: %s", flight.id, type(error).__name__)
            finally:
                del self._refreshes[flight]

        thread = threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True)
        self._refreshes[flight] = thread
        try:
            thread.start()
        except RuntimeError as fault:  # no thread can be started; a flight left open would hold its key for ever
            del self._refreshes[flight]
            self._engine.flights.finish(flight)
            log.warning("askonce: a stale entry is not being refreshed: %s", fault)


def _words(containing: str) -> str:
    if not validation.text("containing", containing).strip():
        raise InvalidInputError("containing must have a word")
    return containing


def _selectors(**given: str | None) -> list[records.Selector]:
    return [records.Selector(by, validation.name(by, value)) for by, value in given.items() if value is not None]
