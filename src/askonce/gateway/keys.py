"""The key of an HTTP request."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from askonce.config.settings import Settings
from askonce.core import validation
from askonce.core.entry import Entry
from askonce.core.keys import Key, Owner, canonical_json, hash_key, property_orders
from askonce.core.text import digest
from askonce.engine.engine import Engine
from askonce.gateway.headers import Controls
from askonce.gateway.identity import VERSION_HEADERS, caller_of, credentials, name_matches, separating
from askonce.gateway.replay import RawReply
from askonce.gateway.types import Incoming
from askonce.providers import tool_calls
from askonce.providers.anthropic import without_eager_streaming
from askonce.providers.base import AnswerApi, Json, ParsedRequest
from askonce.providers.registry import ANSWER_APIS
from askonce.reading.request import Prompt
from askonce.rules.freshness import follows_orders
from askonce.rules.hints import with_hints
from askonce.rules.request import EarlierKey, Request

Unusable = Callable[[Entry], str | None]

_SHOWN = frozenset({"reasoning_effort", "tool_choice", "verbosity", "encoding_format", "truncation"})


def answer_request(
    engine: Engine, incoming: Incoming, controls: Controls, parsed: ParsedRequest, unusable: Unusable
) -> Request:
    """Some keys have changed since format 2. An entry that was stored under the former key is still used."""
    former = request_of(engine, incoming, controls, parsed, unusable)
    headers, fields = without_eager_streaming(incoming.headers, parsed.fields)
    if (turns := tool_calls.numbered(fields.get(parsed.turns_field))) is not fields.get(parsed.turns_field):
        fields = fields | {parsed.turns_field: turns}
    is_same = headers is incoming.headers and fields is parsed.fields
    if is_same or engine.exact(former.key, earlier=former.earlier).entry:
        return former
    return request_of(engine, incoming._replace(headers=headers), controls, parsed._replace(fields=fields), unusable)


def request_of(
    engine: Engine, incoming: Incoming, controls: Controls, parsed: ParsedRequest, unusable: Unusable | None = None
) -> Request:
    settings, headers = engine.settings, incoming.headers
    owner = _owner_of(engine, credentials(headers, settings), controls, parsed.end_users)
    params = _params_of(engine, incoming, controls, parsed.fields)
    orders = property_orders(parsed.fields) if b'"properties"' in incoming.body else []
    added = added_params(parsed, orders, settings)
    key, earlier = hash_key(owner, parsed.model, parsed.question, canonical_json(params | added)), None
    if (added or parsed.earlier_fields or "cookie" in headers) and (api := ANSWER_APIS.get(incoming.route)):
        owner = _owner_of(engine, credentials(headers), controls, parsed.end_users)
        params |= _params_of(engine, incoming, controls, parsed.earlier_fields)
        if (old := hash_key(owner, key.model, key.prompt, canonical_json(params))).id != key.id:
            # Of what version 1 keyed otherwise, only a schema stays the same from one question to the next.
            earlier = EarlierKey(old, partial(_fits, engine, api, parsed.metadata, orders), by_meaning=bool(orders))

    def key_of(prompt: Prompt) -> Key:
        owner = _owner_of(engine, credentials(headers, settings), controls, ()) if prompt.shared else key.owner
        fields = dict(prompt.fields)
        noted = added_params(parsed._replace(metadata=fields.pop("metadata", None)), orders, settings)
        params = _params_of(engine, incoming, controls, fields) | noted | dict(prompt.added)
        return hash_key(owner, key.model, prompt.text, canonical_json(params))

    request = Request(
        key,
        controls.profile,
        controls.options,
        controls.directives._replace(unusable=unusable),
        can_compute=True,
        automatic=True,
        system=parsed.system,
        traits={**parsed.traits, "unknown weights": ""} if incoming.model_digest == "" else parsed.traits,
        end_users=parsed.end_users,
        earlier=earlier,
        formats=parsed.formats,
    )
    fields = parsed.fields | {"metadata": parsed.metadata} if parsed.metadata else parsed.fields
    if engine.mode.recording:
        return request
    return with_hints(request, Prompt(parsed.question, fields, key_of, parsed.turns_field), controls.hints, settings)


def _fits(engine: Engine, api: AnswerApi, metadata: object, orders: list[list[str]], entry: Entry) -> bool:
    """Version 1 left the metadata out, so only a reply that repeats it shows whose it was."""
    if keyed := metadata_params(metadata, engine.settings):
        echoed = RawReply.unpack(entry.wire).parsed(api).get("metadata") if entry.wire else None
        if metadata_params(echoed, engine.settings) != keyed:
            return False
    return follows_orders(orders, entry)


def added_params(parsed: ParsedRequest, orders: list[list[str]], settings: Settings) -> Json:
    """What is in the key beside the fields: the metadata, and the order of each schema's properties."""
    order = {"@property order": digest(json.dumps(orders))} if orders else {}
    return metadata_params(parsed.metadata, settings) | order


def check(key: Key) -> None:
    """Raises InvalidInputError for a key that no entry could be stored under."""
    validation.name("model", key.model)
    validation.text("prompt", key.prompt)


def _owner_of(engine: Engine, identity: str, controls: Controls, end_users: Sequence[str]) -> Owner:
    users = (_hidden(engine, user) for user in end_users if not engine.settings.share_end_users)
    return Owner(controls.namespace, f"{caller_of(engine, identity)}:{','.join(users)}")


def _hidden(engine: Engine, text: str) -> str:
    """A database recording had to serve in any store, so its keys were made without the store's secret."""
    return digest(text) if engine.mode.recording else engine.keyed_hash(text)


def metadata_params(metadata: object, settings: Settings) -> Json:
    """Any of it may name a person or a tenant. Its `user_id` is in the owner."""
    if not isinstance(metadata, dict):
        return {"@metadata": digest(canonical_json(metadata))} if metadata else {}
    return {
        f"@metadata.{name}": digest(canonical_json(value))
        for name, value in metadata.items()
        if name != "user_id" and value is not None and not name_matches(name, settings.ignore_metadata)
    }


def _params_of(engine: Engine, incoming: Incoming, controls: Controls, fields: Json) -> Json:
    """One short value a field, so that a miss can be traced to one. Text is hashed: it may hold a secret."""
    params = {name.replace("@", "@@"): _value_or_digest(name, value) for name, value in fields.items()}
    params["@route"] = incoming.route
    if not engine.mode.recording:  # the keys of a database recording leave it out
        params["@upstream"] = incoming.upstream
    elif incoming.upstream_name:
        params["@upstream"] = incoming.upstream_name
    if incoming.model_digest:
        params["@model digest"] = incoming.model_digest
    if engine.settings.compress and incoming.route in ANSWER_APIS:
        params["@compressed"] = True
    if incoming.query:
        params["@query"] = digest(incoming.query)
    if controls.sample is not None:
        params["@sample"] = controls.sample
    for name in (*VERSION_HEADERS, *engine.settings.key_headers):
        if (value := incoming.headers.get(name)) is not None:
            params[f"@{name}"] = value if name in VERSION_HEADERS else digest(value)
    for name, value in separating(incoming.headers, engine.settings).items():
        params[f"@header.{name}"] = _hidden(engine, value)
    return params


def differing_fields(one: Key, other: Key) -> list[str]:
    """What keeps two requests apart, by the names that their sender knows."""
    ours, theirs = (_described(key) for key in (one, other))
    return sorted(
        name.removeprefix("@") for name in ours.keys() | theirs.keys() if ours.get(name, ()) != theirs.get(name, ())
    )


def _described(key: Key) -> Mapping[str, object]:
    caller, _, users = key.owner.principal.partition(":")
    return {**json.loads(key.params), "@model": key.model, "@credentials": caller, "@end user": users}


def _value_or_digest(name: str, value: object) -> object:
    if not isinstance(value, (str, list, dict)) or (name in _SHOWN and isinstance(value, str) and len(value) < 32):
        return value
    return digest(canonical_json(value, name))
