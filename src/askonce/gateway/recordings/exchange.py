"""The course of a request in a recording: replayed from its file, or forwarded and written to one."""

import json
from contextlib import suppress
from functools import partial

from askonce.core.errors import StoreError
from askonce.core.keys import hash_key
from askonce.engine.engine import Engine
from askonce.engine.singleflight import MAX_WAIT_SECONDS
from askonce.gateway import forwarding, keys
from askonce.gateway.call import Arrival, Hooks, HttpCall
from askonce.gateway.headers import Controls, reason_header
from askonce.gateway.recordings import databases, file_format, requests, secrets
from askonce.gateway.recordings.folder import File, Folder
from askonce.gateway.recordings.masking import UnfitError
from askonce.gateway.replay import RawReply
from askonce.gateway.steps import Pause, Steps, work
from askonce.gateway.types import Incoming, RefusedError, Reply
from askonce.ledger import prices
from askonce.providers import failures, streams
from askonce.providers.base import Embedding, EmbeddingApi, Json, MalformedError, ParsedRequest
from askonce.providers.openai.responses_state import OWN_MARK, PREVIOUS
from askonce.providers.parsing import compact, omit, parse_object, pick
from askonce.providers.registry import ANSWER_APIS, APIS, EMBEDDING_APIS

_RETRY_HEADERS = ("retry-after", "x-should-retry")


class RecordedExchange:
    """One request to a provider while a recording is made or replayed."""

    def __init__(
        self, engine: Engine, folder: Folder, method: str, incoming: Incoming, controls: Controls, body: Json
    ) -> None:
        self._engine, self._folder, self._incoming, self._controls = engine, folder, incoming, controls
        self._describe = partial(requests.described, method, incoming, controls, settings=engine.settings)
        self._api = ANSWER_APIS.get(incoming.route) if method == "POST" else None
        self._parsed = self._api.parse_request(body) if self._api else None
        self._framing: str = self._parsed.framing if self._parsed else "json"
        self._sent = self._body = body

    def respond(self) -> Steps[Reply]:
        folder, api, asked, body = self._folder, self._api, self._controls.directives, self._incoming.body
        for earlier in [call for call in folder.under_way.copy() if call.concluded.done()]:  # it may name their replies
            yield Pause(earlier.ended, MAX_WAIT_SECONDS)
        if api and api.keeps_replies:
            self._body, is_sent_whole = folder.run.chains.written_out(self._sent)
            body = compact(self._body).encode() if is_sent_whole else body
        if asked.skip and not folder.offline:
            return (yield from forwarding.bypassed(self._incoming.encode(body), "the cache was skipped"))
        if isinstance(reason := (yield from work(self._replayed)), Reply):
            return reason
        forwarding.require_permission(self._engine.mode, asked, reason)
        # The question is taken from the masked request, so that the file's name shows no value or credential.
        label = api.parse_request(self._step.asked.request["body"]).question if api else ""
        self._file = None if asked.no_store else folder.reserve(self._step, label or self._request["path"])
        is_terminal = api.is_terminal if api and api.has_terminal_event else None
        self._call = call = HttpCall(
            self._incoming.encode(body), self._framing, is_terminal, self._engine.workers.writes
        )
        call.hooks = Hooks(self._arrive, self._on_unread)
        self._sent_at = self._engine.clock()
        folder.under_way.add(call)
        call.ended.add_done_callback(lambda _: folder.under_way.discard(call))
        reader = yield from forwarding.opened(call)
        reason = f"the answer was not recorded, since {call.refusal}" if call.refusal else reason
        return forwarding.relayed(reader, "miss", reason, mark=call.mark)

    def _replayed(self) -> Reply | str:
        """Or why it must be forwarded."""
        folder, sent = self._folder, self._sent
        self._request, self._secrets = self._describe(self._body)
        if isinstance(previous := sent.get(PREVIOUS), str):
            sent = sent | {PREVIOUS: previous.partition(OWN_MARK)[0]}
        first = self._request if sent is self._body else self._describe(sent)[0]
        # The first recordings left out the deployment, and before that the other headers.
        forms = [first, omit(first, "deployment"), *[omit(first, "deployment", "otherHeaders")] * folder.offline]
        try:
            ids = [requests.first_id(each, folder.masks) for at, each in enumerate(forms) if each not in forms[:at]]
            anew, is_poll = self._controls.directives.no_cache, self._incoming.route not in APIS
            self._step = step = folder.next(self._request, ids, anew, is_poll)
            try:
                reply, files = self._from_file(step.file) if step.file or step.anew else self._from_parts()
            except UnfitError as why:
                reason = folder.note_miss(step, str(why))
            else:
                folder.note_replayed(step, files)
                source = reason_header(f"replayed from {files[0].path.name if files else 'a database recording'}")
                return reply._replace(headers=[*reply.headers, ("cache-status", "askonce; hit"), source])
        except StoreError as damage:  # a test run must not slip through to the provider
            folder.run.misses.append(str(damage))
            raise RefusedError(400, str(damage)) from None
        if folder.offline:
            raise RefusedError(404, f"{reason}. {folder.run.remedy}", "askonce; fwd=miss; detail=replay")
        return reason

    def _from_file(self, file: File | None) -> tuple[Reply, list[File]]:
        response = self._folder.replay(self._step, self._said)
        assert file
        if file.head["version"] == 1 and self._api:
            body = file.head["request"].get("body", {})
            form = omit(self._sent, "stream", "stream_options") | pick(body, "stream", "stream_options")
            response["framing"] = self._api.parse_request(form).framing
            # Such a file does not say what its masks hid, so the old value would reach this run's tool.
            has_changed = file.masked.request.get("body") != self._step.asked.request["body"]
            calls = self._said(response, calls_only=True) if has_changed else ""
            values = (found[0] for each in self._folder.masks for found in each.finditer(calls))
            if any(value not in compact(self._body) for value in values):
                raise UnfitError("it is of version 1, and its tool call has a masked value that cannot be put back")
        return self._reply(response), [file]

    def _from_parts(self) -> tuple[Reply, list[File]]:
        """For a request that has no file of its own."""
        engine, api, parsed = self._engine, self._api, self._parsed
        if embedding_api := EMBEDDING_APIS.get(self._incoming.route):
            return self._embeddings(embedding_api)
        for request in databases.former_requests(engine, self._incoming, self._controls, parsed) if parsed else ():
            assert api and parsed
            for key in [request.key, *([request.earlier.key] if request.earlier else ())]:
                if response := databases.find(engine, self._folder, key.id):
                    # Format 1 left the metadata out, so only a reply that repeats it shows whose it was.
                    echoed = self._raw(response).parsed(api).get("metadata") if key is not request.key else None
                    ours, theirs = (keys.metadata_params(each, engine.settings) for each in (parsed.metadata, echoed))
                    if not (ours and echoed and ours != theirs):
                        reply = self._reply(response)
                        return reply._replace(headers=[*reply.headers, ("x-askonce-entry", key.id)]), []
        raise UnfitError

    def _embeddings(self, api: EmbeddingApi) -> tuple[Reply, list[File]]:
        """Each input may come from another batch."""
        batch, found, files = api.parse_request(self._body), dict[str, Embedding](), list[File]()
        rest, headers = omit(self._step.asked.request, "body"), [("content-type", "application/json")]
        for file in self._folder.files():
            if file.status == 200 and omit(file.masked.request, "body") == rest:
                with suppress(MalformedError):
                    theirs = api.parse_request(file.head["request"]["body"])
                    is_alike = (theirs.model, theirs.fields) == (batch.model, batch.fields)
                    if is_alike and set(theirs.texts) & set(batch.texts):
                        items = api.parse_reply(file.response().get("body", {}), theirs.texts)
                        found |= dict(zip(theirs.texts, items, strict=True))
                        files.append(file)
        parsed = ParsedRequest(
            batch.model, "", batch.fields, "", batch.end_users, "json", {}, self._body.get("metadata")
        )
        for request in databases.former_requests(self._engine, self._incoming, self._controls, parsed):
            for text in (each for each in batch.texts if each not in found):
                id = hash_key(request.key.owner, batch.model, text, request.key.params).id
                if response := databases.find(self._engine, self._folder, id):
                    found[text], headers[1:] = Embedding(*response["body"]), headers[1:] or [("x-askonce-entry", id)]
        if not found.keys() >= set(batch.texts):
            raise UnfitError
        return Reply(200, headers, json.dumps(api.join([found[text] for text in batch.texts], None)).encode()), files

    def _raw(self, response: Json) -> RawReply:
        content_type, body = file_format.decoded_response(response)
        is_array = isinstance(response.get("body"), list)
        stream = streams.format_of(content_type, "array" if is_array else "")
        framing = response.get("framing", "stream" if stream else "json")
        return RawReply(framing, stream.to_sse(body) if stream else body)

    def _said(self, response: Json, calls_only: bool = False) -> str:
        with suppress(MalformedError):
            if self._api and self._parsed:
                choices = self._api.parse_reply(self._raw(response).parsed(self._api), self._parsed).choices
                return "\n".join(
                    text for each in choices for text in ("" if calls_only else each.text, *each.tool_calls)
                )
        return ""

    def _reply(self, response: Json) -> Reply:
        """In the form that is asked for, whichever was recorded."""
        content_type, body = file_format.decoded_response(response)
        api, status = self._api, response.get("status", 200)
        if status != 200:  # the SDKs need not wait before their retry
            retry = [*pick(response, *_RETRY_HEADERS).items(), ("retry-after-ms", "1")]
            return Reply(status, [("content-type", content_type), *retry], body)
        if not api:
            return Reply(200, [("content-type", content_type)], body)
        raw = self._raw(response)
        with suppress(MalformedError):
            if api.keeps_replies and (reply := raw.parsed(api)).get("id"):
                raw = raw.with_members(api, {"id": self._step.run.chains.note(self._body, reply, replayed=True)})
        if (framed := raw.framed(api, self._framing)) is None:
            raise UnfitError("it was recorded in the other form, streamed or not, and cannot be converted")
        stream = None if self._framing == "json" else streams.format_of(api.stream_type, self._framing)
        if streams.format_of(content_type) is not stream:
            content_type = stream.content_type if stream else "application/json"
        return Reply(200, [("content-type", content_type)], stream.from_sse(framed) if stream else framed)

    def _arrive(self, raw: RawReply) -> Arrival:
        if self._incoming.route not in APIS and len(raw.body) > self._engine.settings.max_body_bytes:
            return Arrival(raw.body, refusal="it is over max_body_bytes")
        reply, more = None, dict[str, object]({} if raw.framing == "json" else {"framing": raw.framing})
        with suppress(MalformedError):
            reply = raw.parsed(self._api) if self._api else parse_object(raw.body)
            if self._api and self._api.keeps_replies:
                self._step.run.chains.note(self._body, reply, replayed=False)
        if self._api and (reply is None or failures.outcome_of(reply) == "failed"):
            more |= {"failed": True}
        body = streams.ARRAY.from_sse(raw.body) if raw.framing == "array" else raw.body
        return Arrival(raw.body, partial(self._write, body, more, reply), stores=bool(self._file))

    def _on_unread(self, unread: failures.UnreadReply) -> None:
        if unread.status >= 400 and not unread.broken:
            self._write(unread.body, {"status": unread.status} | pick(dict(self._call.head.headers), *_RETRY_HEADERS))

    def _write(self, body: bytes, more: Json, reply: Json | None = None) -> None:
        if not self._file:
            return
        took: Json = {"seconds": round(self._engine.clock() - self._sent_at, 1)}
        if reply and (api := APIS.get(self._incoming.route)) and (usage := api.usage(reply)):
            vendor, model = self._incoming.vendor, str(self._body.get("model"))
            is_local = vendor.local or self._engine.settings.local_upstream
            dollars = None if is_local else prices.cost(vendor.name, model, usage, url=self._incoming.upstream)
            took |= {"tokens": usage.prompt + usage.output, "dollars": round(dollars or 0, 6)}
        content_type = dict(self._call.head.headers).get("content-type", "application/json")
        response = secrets.scrubbed_response(more | file_format.encoded_response(content_type, body), self._secrets)
        self._folder.write(self._step, self._file, response, self._said, took=took)
