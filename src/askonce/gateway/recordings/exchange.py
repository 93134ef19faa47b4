"""The course of a request in a text recording: replayed from its file, or forwarded and written to one."""

from functools import partial

from askonce.core.errors import StoreError
from askonce.core.keys import Key, Owner
from askonce.engine.engine import Engine
from askonce.gateway import forwarding
from askonce.gateway.call import Arrival, HttpCall
from askonce.gateway.headers import Controls, reason_header
from askonce.gateway.recordings import file_format, requests, secrets
from askonce.gateway.recordings.folder import Folder
from askonce.gateway.replay import RawReply
from askonce.gateway.steps import Pause, Steps, work
from askonce.gateway.types import Incoming, RefusedError, Reply
from askonce.providers import streams
from askonce.providers.base import Json
from askonce.providers.parsing import omit
from askonce.providers.registry import ANSWER_APIS, APIS
from askonce.rules.admit import admit
from askonce.rules.keep import keep
from askonce.rules.request import Request


class RecordedExchange:
    """One request to a provider while a text recording is made or replayed."""

    def __init__(
        self, engine: Engine, folder: Folder, method: str, incoming: Incoming, controls: Controls, body: Json
    ) -> None:
        self._engine, self._folder, self._incoming = engine, folder, incoming
        self._api = ANSWER_APIS.get(incoming.route) if method == "POST" else None
        self._parsed = self._api.parse_request(body) if self._api else None
        request, self._secrets = requests.described(method, incoming, controls, body, engine.settings)
        self._request = requests.masked(request, folder.masks)
        question = self._parsed.question if self._parsed else ""
        label = {"body": {"label": self._secrets.sub(secrets.REMOVED, question) or request["path"]}}
        self._label = requests.masked(label, folder.masks)["body"]["label"]
        key = Key(requests.id_of(self._request), Owner(controls.namespace), "", question, "{}")
        asked = Request(key, controls.profile, directives=controls.directives, can_compute=True, automatic=True)
        self._decision = admit(asked, engine.settings)

    def respond(self) -> Steps[Reply]:
        decision, folder, id = self._decision, self._folder, self._decision.request.key.id
        if not (decision.bypass or decision.directives.no_cache):
            for may_wait in (True, False):
                earlier = folder.under_way.get(id)
                if reply := (yield from work(self._replayed)):
                    return reply
                # Two answers to one request cannot both be replayed, so the second caller gets the first's.
                if not (may_wait and (earlier := earlier or folder.under_way.get(id))):
                    break
                yield Pause(earlier, self._engine.settings.flight_wait)
        reason = decision.bypass or "this request is not in the recording"
        forwarding.require_permission(self._engine.mode, decision.directives, reason)
        api, framing = self._api, self._parsed.framing if self._parsed else "json"
        self._call = call = HttpCall(
            self._incoming.encode(self._incoming.body),
            framing,
            api.is_terminal if api and api.has_terminal_event else None,
            self._arrive,
            queue=self._engine.workers.writes,
        )
        folder.under_way[id] = call.ended
        call.ended.add_done_callback(lambda _: folder.under_way.pop(id, None))
        reader = yield from forwarding.opened(call)
        reason = f"the answer was not recorded, since {call.refusal}" if call.refusal else reason
        why = "bypass" if decision.bypass else "miss"
        return forwarding.relayed(reader, why, reason, mark=call.mark)

    def _replayed(self) -> Reply | None:
        folder = self._folder
        try:
            path = folder.find(self._request, self._label)
            if not path and self._incoming.deployment:  # the first recordings left it out
                path = folder.find(omit(self._request, "deployment"), self._label)
            if not path and self._engine.mode.offline and "otherHeaders" in self._request:  # and these too
                path = folder.find(omit(self._request, "deployment", "otherHeaders"), self._label)
            # A read may be a poll. While it is being recorded, it must see what changes; its last answer is kept.
            if path and not (self._incoming.route not in APIS and path in folder.written):
                content_type, body = folder.replay(path)
                said = [("cache-status", "askonce; hit"), reason_header(f"replayed from {path.name}")]
                return Reply(200, [("content-type", content_type), *said], body)
            if not self._engine.mode.offline:
                return None
            detail = folder.explain_miss(self._request)
        except StoreError as damage:  # a test run must not slip through to the provider
            raise RefusedError(400, str(damage)) from None
        folder.misses.append(detail)
        message = f"this request is not in the recording, and nothing is forwarded in replay mode; {detail}"
        raise RefusedError(404, f"{message}. Record it in record mode", "askonce; fwd=miss; detail=replay")

    def _arrive(self, raw: RawReply) -> Arrival:
        refusal, settings = None, self._engine.settings
        if not self._decision.stores:
            return Arrival(raw.body)
        if self._api and self._parsed:
            reply = self._api.parse_reply(raw.parsed(self._api), self._parsed)
            refusal = keep(self._decision, reply, settings, self._engine.clock(), self._parsed.formats).refusal
        elif self._incoming.route not in APIS and len(raw.body) > settings.max_body_bytes:
            refusal = "it is over max_body_bytes"
        if refusal:
            return Arrival(raw.body, refusal=refusal)
        content_type = dict(self._call.head.headers).get("content-type", "application/json")
        body = streams.ARRAY.from_sse(raw.body) if raw.framing == "array" else raw.body
        return Arrival(raw.body, partial(self._write, content_type, body), stores=True)

    def _write(self, content_type: str, body: bytes) -> None:
        response = file_format.encoded_response(content_type, body)
        self._folder.write(self._request, self._label, secrets.scrubbed_response(response, self._secrets))
