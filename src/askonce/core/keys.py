"""Who owns an entry, and the key that names it."""

import json
import marshal
import math
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from askonce.core import validation
from askonce.core.context import unpack
from askonce.core.errors import InvalidInputError
from askonce.core.text import digest

MAX_DEPTH = 100
_MAX_REMEMBERED_BYTES = 16_384
ALL_NAMESPACES = "*"
# Ends the principal of a filter that takes in every end user of one caller. SQL's LIKE reads it the same way.
ANY_END_USER = ":%"
# Between a key's id and the state of the sources, in the id of one version of its answer.
VERSION_MARK = "@"
# Holds the plain functions that a memoized one closes over. Versions 1 and 2 stored its answers without it.
FUNCTIONS_PARAM = "@functions"

_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False).encode


class Owner(NamedTuple):
    """The namespace and principal that an entry belongs to."""

    namespace: str
    # Empty for the library, MCP and the CLI; a keyed hash of the caller behind the gateway.
    principal: str = ""


class OwnerFilter(NamedTuple):
    """The owners an operation may touch. None stands for any, and is the operator's privilege."""

    namespace: str | None
    principal: str | None

    def covers(self, owner: Owner) -> bool:
        any_user = owner.principal.partition(":")[0] + ANY_END_USER
        return self.namespace in (None, owner.namespace) and self.principal in (None, owner.principal, any_user)


ALL_OWNERS = OwnerFilter(None, None)


class Key(NamedTuple):
    """The fields that identify an entry, and the id hashed from them."""

    id: str
    owner: Owner
    model: str
    prompt: str
    params: str  # canonical JSON
    context: str = ""  # a packed `Context`, which is no part of the id

    @property
    def scope(self) -> str:
        """All that must be equal before two prompts are compared by meaning."""
        return digest(_context(self.owner, self.model, self.params))

    @property
    def aliases(self) -> list["Key"]:
        """The further keys under which its entry is found by meaning."""
        found = unpack(self.context)
        return [Key(self.id, self.owner, self.model, found.question or self.prompt, each) for each in found.groups]


def key_id(version_id: str) -> str:
    return version_id.partition(VERSION_MARK)[0]


def make_key(owner: Owner, model: object, prompt: object, params: object) -> Key:
    try:  # A program asks many prompts with the same model and params. Marshalling tells True from 1, and is quick.
        same = marshal.dumps((model, params))  # type: ignore[arg-type]
        known = _remembered(owner, same) if len(same) <= _MAX_REMEMBERED_BYTES else None
    except ValueError:  # they hold more than plain values
        known = None
    name, canonical, context = known or _checked(owner, model, params)
    text = validation.text("prompt", prompt)
    return Key(digest(context + text), owner, name, text, canonical)


@lru_cache(maxsize=256)
def _remembered(owner: Owner, marshalled: bytes) -> tuple[str, str, str]:
    return _checked(owner, *marshal.loads(marshalled))


def _checked(owner: Owner, model: object, params: object) -> tuple[str, str, str]:
    model = validation.name("model", model)
    if params is not None and not isinstance(params, dict | Mapping):
        raise validation.refuse("params", "a mapping", params)
    canonical = validation.text("params", canonical_json(params)) if params else "{}"
    if '"properties":{' in canonical and property_orders(params):
        # The leading space keeps even an alphabetical order apart from `sorted_key`, which may be of any order.
        canonical = " " + json.dumps(_in_key_order(_normalise(params, "params", 1)), separators=(",", ":"))
    return model, canonical, _context(owner, model, canonical)


def sorted_key(key: Key) -> Key:
    """A library key as version 1 made it, when the order of a schema's properties did not count."""
    return hash_key(key.owner, key.model, key.prompt, canonical_json(json.loads(key.params)))


def property_orders(value: object) -> list[list[str]]:
    """The properties of each JSON schema within that has several. A model writes them in that order."""
    if isinstance(value, list | tuple):
        return [order for item in value for order in property_orders(item)]
    if not isinstance(value, dict | Mapping):
        return []
    own = [list(value["properties"])] if _lists_properties(value.get("properties")) else []
    return own + property_orders([value[name] for name in sorted(value)])


def hash_key(owner: Owner, model: str, prompt: str, params: str) -> Key:
    """Unchecked, which is enough to read with. `params` is canonical JSON."""
    return Key(digest(_context(owner, model, params) + prompt), owner, model, prompt, params)


def canonical_json(value: object, what: str = "params") -> str:
    """Canonical JSON: keys sorted, no spaces, and 1.0 the same as 1."""
    try:
        return _encode(_normalise(value, what, 1))
    except InvalidInputError:
        raise
    except ValueError as error:  # an integer too long to print
        raise InvalidInputError(f"{what} cannot be written as JSON: {error}") from None


def _lists_properties(value: object) -> bool:
    return isinstance(value, Mapping) and len(value) > 1 and any(isinstance(each, Mapping) for each in value.values())


def _in_key_order(value: object, keep_order: bool = False) -> object:
    if isinstance(value, list):
        return [_in_key_order(item) for item in value]
    if not isinstance(value, dict):
        return value
    names = value if keep_order else sorted(value)
    return {name: _in_key_order(value[name], name == "properties" and _lists_properties(value[name])) for name in names}


def _context(owner: Owner, model: str, params: str) -> str:
    # The lengths keep ("ab", "c") apart from ("a", "bc").
    namespace, principal = owner
    lengths = f"{len(namespace)},{len(principal)},{len(model)},{len(params)}"
    return f"{lengths}:{namespace}{principal}{model}{params}"


def _normalise(value: object, what: str, depth: int) -> object:
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, float):
        if not math.isfinite(value):
            raise InvalidInputError(f"{what} must not hold NaN or Infinity, which JSON cannot express")
        return int(value) if value.is_integer() else value
    if depth > MAX_DEPTH:
        raise InvalidInputError(f"{what} is nested more than {MAX_DEPTH} deep")
    if isinstance(value, (list, tuple)):
        return [_normalise(item, what, depth + 1) for item in value]
    if isinstance(value, (dict, Mapping)):
        for field in value:
            if not isinstance(field, str):
                raise validation.refuse(f"each key in {what}", "text", field)
        return {field: _normalise(item, what, depth + 1) for field, item in value.items()}
    raise InvalidInputError(f"{what} must hold only JSON values, not {type(value).__name__}")
