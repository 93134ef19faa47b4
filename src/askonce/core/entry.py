"""A stored answer."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

from askonce.core.context import unpack
from askonce.core.keys import Key, Owner

Freshness = Literal["fresh", "stale", "expired"]
# The principal of the rows that a person has vouched for. A gateway's caller has a colon in its own.
VOUCHER = "vouched"


@dataclass(slots=True)
class Entry:
    """An entry as it stood when it was read. Times are seconds; changing a field changes no store."""

    id: str
    namespace: str
    model: str
    prompt: str
    response: str
    created_at: float
    last_accessed_at: float
    hit_count: int
    ttl: float | None
    stale_while_revalidate: float
    age: float
    freshness: Freshness
    tokens: int
    tokens_estimated: bool
    # What follows is for askonce itself.
    principal: str = field(repr=False)
    params_json: str = field(repr=False)
    tags_json: str = field(repr=False)
    watched: bool = field(repr=False)  # it has sources, or parents that may have
    exact_only: bool = field(repr=False)
    wire: bytes | None = field(repr=False)
    bill: str | None = field(repr=False)
    version_id: str = field(default="", repr=False)  # its name in the store; the versions of a key share `id`
    context: str = field(default="", repr=False)
    marked_wrong: bool = field(default=False, repr=False)  # by a reviewer, for its own prompt

    @property
    def params(self) -> dict[str, Any]:
        return dict(json.loads(self.params_json))

    @property
    def tags(self) -> list[str]:
        return list(json.loads(self.tags_json))

    @property
    def question(self) -> str:
        """The part of the prompt that it is matched on."""
        return unpack(self.context).question or self.prompt

    @property
    def why_exact(self) -> str:
        return unpack(self.context).why_exact

    @property
    def is_vouched(self) -> bool:
        return self.principal == VOUCHER

    @property
    def owner(self) -> Owner:
        return Owner(self.namespace, self.principal)

    @property
    def key(self) -> Key:
        return Key(self.id, self.owner, self.model, self.prompt, self.params_json, self.context)
