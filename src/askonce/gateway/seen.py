"""What the history keeps of a decision."""

import json

from askonce.core.text import digest
from askonce.engine.engine import Engine
from askonce.gateway.types import Incoming
from askonce.logs.call import Seen
from askonce.providers.parsing import omit, pick
from askonce.reading.variables import Variables
from askonce.rules.keep import Storage
from askonce.rules.request import Request


def seen_of(engine: Engine, incoming: Incoming, request: Request, kept: Storage) -> Seen:
    """It has no text but the answer that the store is given, and what the prompt holds already."""
    key, profile, hinted, prompt = request.key, request.profile, request.hinted, request.prompt
    assert prompt
    params = json.loads(key.params)
    # A replay makes these again from the prompt, and numbers the samples anew.
    remade = ["system", "tools", prompt.turns_field, "@scope", "@variables"] + ["@sample"] * (
        "later sample" in request.traits
    )
    if incoming.earlier_items or incoming.known_items:  # the body lacks these turns
        params["@earlier turns"] = digest(repr((incoming.earlier_items, incoming.known_items)))
    values, masked = (hinted.variables, hinted.whole.all_text()) if hinted else ({}, "")
    variables = {name: value for name, value in values.items() if f"{{{{{name}}}}}" in masked}
    hints = {"question": Variables(variables).fill(prompt.question), "variables": variables, "shared": prompt.shared}
    return Seen(
        namespace=key.owner.namespace,
        caller=key.owner.principal.partition(":")[0],
        users=list(map(engine.keyed_hash, request.end_users)),
        params=omit(params, *remade),
        traits={name: detail for name, detail in request.traits.items() if name != "later sample"},
        hints=hints | {"scope": params.get("@scope", [None])[0]},
        profile=profile.name,
        threshold=None if profile == engine.settings.profiles.get(profile.name) else profile.threshold,
        directives=pick(request.directives._asdict(), "no_cache", "max_age"),
        options=pick(dict(request.options), "ttl"),
        answer="" if kept.refusal else kept.text,
        refusal=kept.refusal and kept.refusal.partition(" (")[0],  # what is in brackets may quote the answer
        exact_only=None if "later sample" in request.traits else kept.exact_only,
    )
