"""What a lookup returns."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from askonce.core.entry import Entry

Relation = Literal["similar", "agrees", "derived-from"]
Direction = Literal["parent", "child", "both"]


@dataclass(slots=True)
class Lookup:
    """A hit or a miss, with a reason a person can read.

    After `fetch`, `response` is always the answer, and a miss has the new entry if one was stored.
    """

    hit: bool
    reason: str
    kind: Literal["exact", "semantic"] | None = None
    entry: Entry | None = None
    similarity: float | None = None
    response: str | None = None
    refused: Entry | None = None  # on a miss, the nearest entry that was turned down
    refused_by: str | None = None  # and the check that did so
    # What follows is for askonce itself.
    neighbour_answers: tuple[str, ...] = field(default=(), repr=False)
    group_size: int = field(default=0, repr=False)  # for a hit that a group has earned
    language: str | None = field(default=None, repr=False)  # if the multilingual models read the question
    audit: "Audit | None" = field(default=None, repr=False)
    cause: str = field(default="", repr=False)  # of a miss, in the few words that it is counted under
    question: str = field(default="", repr=False)  # the part of the prompt that was compared by meaning

    def __bool__(self) -> bool:
        return self.hit


class Audit(NamedTuple):
    """A hit that was held back, to be compared with a fresh answer."""

    purpose: Literal["audit", "check", "probation", "shadow"]
    profile: str
    served: Lookup
    scope: str = ""  # in which it was found


class Verdict(NamedTuple):
    """What a `verify` function may return in place of a bool, to say what its call cost."""

    same: bool | None
    dollars: float | None = None


class Check(NamedTuple):
    """One step in deciding whether two prompts ask the same."""

    name: str
    passed: bool
    detail: str

    def __str__(self) -> str:
        return f"{self.name}: {self.detail or 'no difference'}"
