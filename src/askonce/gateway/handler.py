"""The way in: turning an HTTP request into the policy's request, serving a fresh repeat, and failing open."""

import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TypeVar

from askonce.core.errors import InvalidInputError
from askonce.engine.engine import Engine
from askonce.engine.tracing import SDK
from askonce.gateway import encoding, forwarding, identity, keys
from askonce.gateway.context import Context
from askonce.gateway.conversations import Conversations
from askonce.gateway.embeddings import EmbeddingsExchange
from askonce.gateway.exchange import Exchange
from askonce.gateway.headers import Controls, read_controls
from askonce.gateway.model_digests import ModelDigests
from askonce.gateway.recordings.exchange import RecordedExchange
from askonce.gateway.recordings.folder import folder_of
from askonce.gateway.repeats import Repeats, fingerprint_of, fresh_hit
from askonce.gateway.replay import Replayer
from askonce.gateway.sampling import Sampling
from askonce.gateway.steps import Steps, work
from askonce.gateway.tracing import traced
from askonce.gateway.types import Incoming, NoReplyError, RefusedError, Reply
from askonce.gateway.upstream import Asked
from askonce.providers import json_edit
from askonce.providers.base import Json, MalformedError, ParsedRequest
from askonce.providers.openai import responses_state
from askonce.providers.parsing import parse_object
from askonce.providers.registry import ANSWER_APIS, EMBEDDING_APIS
from askonce.rules.admit import admit
from askonce.rules.hints import HINTS_FIELD, read_hints
from askonce.rules.reads import is_read
from askonce.rules.request import NO_DIRECTIVES
from askonce.rules.samples import as_sample, asks_for_variety

T = TypeVar("T")

SKIP_FIELD = "skipCache"
_KEEP_REPLIES = tuple(path for path, api in ANSWER_APIS.items() if api.keeps_replies)


class Gateway:
    """The cache in front of the providers' HTTP APIs."""

    def __init__(self, engine: Engine, trusted: bool, change_mark: Callable[[], object] | None = None) -> None:
        """`trusted`: the callers are the operator's own program. `change_mark` stands in for the store's."""
        self.engine, self._trusted, self._context = engine, trusted, Context(engine)
        self._repeats, self._digests = Repeats(engine, change_mark or engine.store.change_mark), ModelDigests(engine)
        self._recordings, self._sampling = folder_of(engine), Sampling(engine, in_server=not trusted)
        self._conversations = Conversations(engine)

    def respond(self, incoming: Incoming) -> Steps[Reply]:
        """The steps to a reply. They raise only what kept the provider from answering."""
        steps = self._respond(incoming)
        return traced(steps, incoming, self.engine.settings, self._trusted) if SDK in sys.modules else steps

    def _respond(self, incoming: Incoming) -> Steps[Reply]:
        try:
            if "content-encoding" in incoming.headers:
                limit = self.engine.settings.max_body_bytes
                incoming = yield from work(partial(encoding.decoded, incoming, limit, not self._trusted))
            if not self._recordings:
                if incoming.route in _KEEP_REPLIES and self._conversations.may_be_named_in(incoming):
                    incoming = yield from self._or_unchanged(self._conversations.resolved(incoming), incoming)
                incoming = yield from self._digests.added_to(incoming)
            quick = self._context.is_quick(incoming)
            started = self._start(incoming) if quick else (yield from work(partial(self._start, incoming)))
            return started if isinstance(started, Reply) else (yield from started)
        except RefusedError as refusal:
            return refusal.reply(incoming.vendor)
        except NoReplyError as silence:
            error = silence.error
        raise error

    def is_repeat(self, incoming: Incoming) -> bool:
        """Whether it has been an exact hit before, and so is likely to take next to no time."""
        return self._context.is_quick(incoming) and fingerprint_of(incoming) in self._repeats

    def handles(self, method: str, path: str) -> bool:
        """Whether a request to a route that is not cached must still go through `on_other_route`."""
        return is_read(method, path) if self._recordings else any(f"{route}/" in path for route in _KEEP_REPLIES)

    def refuse_if_offline(self, method: str, path: str) -> None:
        """For a request that is about to be passed through."""
        if self._recordings and self._recordings.offline:
            self._recordings.run.misses.append(said := f"{method} {path[:200]} is a route that is not recorded")
            raise RefusedError(404, f"{said}, and nothing is forwarded in replay mode")

    def on_other_route(self, method: str, incoming: Incoming) -> Steps[Reply | Incoming]:
        """The gateway's own reply, or else the request to pass on."""
        try:
            if self._recordings:
                body = parse_object(incoming.body) if incoming.body else {}
                controls = read_controls(incoming.headers, self.engine.settings, self._trusted)
                exchange = RecordedExchange(self.engine, self._recordings, method, incoming, controls, body)
                return (yield from exchange.respond())
            return (yield from self._or_unchanged(self._conversations.on_other_route(method, incoming), incoming))
        except RefusedError as refusal:
            return refusal.reply(incoming.vendor)
        except (MalformedError, InvalidInputError) as error:
            return RefusedError(400, str(error)).reply(incoming.vendor)
        except NoReplyError as silence:
            raise silence.error from None

    def note_own_client(self, headers: Mapping[str, str]) -> None:
        """The cache that it was wrapped with may delete this client's entries."""
        credentials = identity.credentials(headers, self.engine.settings)
        self.engine.wrapped_callers.add(identity.caller_of(self.engine, credentials))

    def _or_unchanged(self, steps: Steps[T], incoming: Incoming) -> Steps[T | Incoming]:
        try:
            return (yield from steps)
        except RefusedError:
            raise
        except Exception as fault:
            self._context.report_fault(fault)
        return incoming

    def _start(self, incoming: Incoming) -> Reply | Steps[Reply]:
        fingerprint = fingerprint_of(incoming)
        try:
            if time.monotonic() >= self._context.backoff_until and (reply := self._repeats.serve(fingerprint)):
                return reply
        except Exception as fault:
            self._context.report_fault(fault)
        try:
            controls = read_controls(incoming.headers, self.engine.settings, self._trusted)
        except InvalidInputError as error:
            raise RefusedError(400, str(error)) from None
        try:
            if self._trusted:
                self.note_own_client(incoming.headers)
            body = parse_object(incoming.body)
            if SKIP_FIELD in body or HINTS_FIELD in body:
                incoming = _without_own_fields(incoming, body, controls)
            if time.monotonic() < self._context.backoff_until:
                return self._pass_on(incoming, controls, "the store is not answering")
            started = self._exchange(incoming, controls, incoming.completed(body), fingerprint)
        except RefusedError:
            raise
        except Exception as fault:
            return self._pass_on(incoming, controls, self._reason_for(fault))
        return started if isinstance(started, Reply) else self._failing_open(started, incoming, controls)

    def _exchange(self, incoming: Incoming, controls: Controls, body: Json, fingerprint: bytes) -> Reply | Steps[Reply]:
        if self._recordings:
            return RecordedExchange(self.engine, self._recordings, "POST", incoming, controls, body).respond()
        if embedding_api := EMBEDDING_APIS.get(incoming.route):
            return EmbeddingsExchange(self._context, embedding_api, incoming, controls, body).respond()
        whole = responses_state.continued(body, incoming.earlier_items)
        parsed = ANSWER_APIS[incoming.route].parse_request(
            responses_state.with_items(whole, incoming.known_items) if incoming.known_items else whole
        )
        asked = self._decide(incoming, controls, body, parsed)
        if controls.sample is not None or not asks_for_variety(asked.decision, parsed.fields):
            started = self._answer(asked, fingerprint)
            return started if isinstance(started, Reply) else started.respond()

        def start(number: int) -> Reply | Exchange:
            sample, traits = as_sample(number, parsed.traits)
            # A request with a note for its reason never takes the fast path, which would not number it.
            note = "; ".join(filter(None, (controls.denied, f"sample {number} of this run")))
            numbered = asked._replace(parsed=parsed._replace(traits=traits))
            if sample:
                numbered = self._decide(incoming, replace(controls, sample=sample), body, numbered.parsed)
            return self._answer(numbered._replace(denied=note), fingerprint)

        return self._sampling.respond(asked.decision.request, start, self._context.is_quick(incoming))

    def _decide(self, incoming: Incoming, controls: Controls, body: Json, parsed: ParsedRequest) -> Asked:
        api = ANSWER_APIS[incoming.route]
        echo = parsed.echo | {responses_state.PREVIOUS: incoming.continues} if incoming.continues else parsed.echo
        replayer = Replayer(api, parsed.framing, echo)
        request = keys.answer_request(self.engine, incoming, controls, parsed, replayer.unusable)
        replayer.request = request._replace(directives=NO_DIRECTIVES)  # they refer to the replayer
        decision = admit(request, self.engine.settings)
        if api.keeps_replies:
            whole = responses_state.continued(body, incoming.earlier_items)
            replayer.new_id = self._conversations.new_id
            replayer.on_served = partial(self._conversations.keep, incoming, decision, whole, self.engine.clock())
        return Asked(incoming, body, parsed, replayer, decision, controls.denied)

    def _answer(self, asked: Asked, fingerprint: bytes) -> Reply | Exchange:
        incoming, _, _, replayer, decision, denied = asked
        request = decision.request._replace(directives=decision.directives)
        if decision.serves and not decision.bypass and (hit := fresh_hit(self.engine, request, replayer, denied)):
            if "cache-control" not in incoming.headers and not (denied or replayer.echo or request.hinted):
                self._repeats.remember(fingerprint, request, replayer)
            return hit[1]
        keys.check(request.key)
        return Exchange(self._context, asked)

    def _failing_open(self, steps: Steps[Reply], incoming: Incoming, controls: Controls) -> Steps[Reply]:
        try:
            return (yield from steps)
        except (RefusedError, NoReplyError):
            raise
        except Exception as fault:
            reason = self._reason_for(fault)
        return (yield from self._pass_on(incoming, controls, reason))

    def _reason_for(self, fault: Exception) -> str:
        if isinstance(fault, MalformedError | InvalidInputError):
            return f"the request cannot be cached: {fault}"
        return self._context.report_fault(fault)

    def _pass_on(self, incoming: Incoming, controls: Controls, reason: str) -> Steps[Reply]:
        forwarding.require_permission(self.engine.mode, controls.directives, reason)
        return (yield from forwarding.bypassed(incoming.encode(incoming.body), reason, controls.denied))


def _without_own_fields(incoming: Incoming, body: Json, controls: Controls) -> Incoming:
    """Moves askonce's own fields from the body to the controls."""
    if not isinstance(skip := body.get(SKIP_FIELD), bool | None):
        raise RefusedError(400, f"{SKIP_FIELD} must be true or false")
    controls.directives = controls.directives._replace(skip=skip or controls.directives.skip)
    if (hints := body.get(HINTS_FIELD)) is not None:
        try:
            controls.hints = read_hints(hints, f"{HINTS_FIELD}.")
        except InvalidInputError as error:
            raise RefusedError(400, str(error)) from None
    for name in body.keys() & {SKIP_FIELD, HINTS_FIELD}:
        del body[name]
        incoming = incoming._replace(body=json_edit.without_field(incoming.body, name))
    return incoming
