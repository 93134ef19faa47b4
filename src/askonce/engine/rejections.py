"""Which answers were found wrong, or right, for a prompt."""

import json
from collections.abc import Iterable
from functools import cached_property, lru_cache

from askonce.core.entry import Entry
from askonce.core.keys import Key, Owner, OwnerFilter
from askonce.core.results import Check
from askonce.core.text import digest
from askonce.engine.engine import Engine
from askonce.reading.layout import split_user
from askonce.reading.question import read
from askonce.rules.case import Reason
from askonce.store.records import Mark, Selector, Spared


class Standing:
    """What is on record for one prompt, under each of its keys. A person's latest verdict outranks any rejection."""

    def __init__(self, engine: Engine, keys: Iterable[Key]) -> None:
        self._store, self._judge, self._keys = engine.store, engine.judge, list(dict.fromkeys(keys))

    def refusal(self, entry: Entry) -> Check | None:
        if (not mark.same) if (mark := self._latest(entry)) else self._is_reworded(entry.response, "hit", "disagreed"):
            return Reason.REJECTED.check(False, "a reviewer marked that answer as wrong for this prompt")
        # That two questions are the same says nothing of an answer that came later.
        vouched = mark and any(each.same and each.target == digest(entry.response) for each in self._marks)
        question = shared_names(entry.namespace, [entry.question])
        if not vouched and self._store.is_rejected(self._names, entry, *question):
            return Reason.REJECTED.check(False, "that answer was reported as wrong for this prompt")
        return None

    def approves(self, entry: Entry) -> bool:
        return (mark := self._latest(entry)) is not None and mark.same

    @property
    def has_approvals(self) -> bool:
        return any(mark.same for mark in self._marks)

    @cached_property
    def names(self) -> list[str]:
        """All under which something about the prompt may be filed."""
        return [*self._names, *self._shared]

    def refuses(self, answer: str) -> bool:
        """Whether a reviewer found the prompt's own answer wrong. Only a disagreement is about more than its text."""
        mark = next((each for each in self._marks if each.target == digest(answer)), None)
        return not mark.same if mark else self._is_reworded(answer, "disagreed")

    def approvals(self, entry: Entry) -> list[str]:
        return [mark.verdict for mark in self._about(entry) if mark.same]

    def _is_reworded(self, answer: str, *outcomes: str) -> bool:
        """Whether it says what an answer said that was judged wrong. A model words its answer anew each time."""
        return any(self._judge.agree(answer, wrong) for outcome, wrong in self._judged_wrong if outcome in outcomes)

    @cached_property
    def _judged_wrong(self) -> set[tuple[str, str]]:
        ids = {mark.verdict for mark in self._marks if not mark.same}
        given = self._store.read_verdicts(OwnerFilter(self._keys[0].owner.namespace, None)) if ids else ()
        reviews = (json.loads(each.body) for each in given if each.id in ids)
        return {(each["outcome"], each["answer"]) for each in reviews if each["answer"]}

    def _latest(self, entry: Entry) -> Mark | None:
        return next(iter(self._about(entry)), None)

    def _about(self, entry: Entry) -> list[Mark]:
        if not self._marks:
            return []
        targets = {entry.id, digest(entry.response), *shared_names(entry.namespace, [entry.question])}
        return [mark for mark in self._marks if mark.target in targets]

    @cached_property
    def _names(self) -> list[str]:
        return [*names_of(*self._keys), *owners_names(self._keys[0].owner, self._shared)]

    @cached_property
    def _shared(self) -> list[str]:
        return shared_names(self._keys[0].owner.namespace, [key.prompt for key in self._keys])

    @cached_property
    def _marks(self) -> list[Mark]:
        return self._store.verdict_marks(self.names) if self._store.has_verdicts() else []


def reject(engine: Engine, entry: Entry, prompt: str, overrule: bool = False) -> None:
    """An answer that is wrong for its own prompt is simply deleted. With `overrule`, earlier approvals go."""
    if prompt == entry.prompt:
        spare: Spared = "nothing" if overrule else "everything"  # an audit's disagreement is there to be reviewed
        engine.store.invalidate(OwnerFilter(*entry.owner), Selector("id", entry.id), False, False, spare=spare)
        return
    keys = keys_to(entry, entry.key._replace(prompt=prompt), split_user(prompt).question)
    shared = shared_names(entry.namespace, [key.prompt for key in keys])
    # Under other params the stored question has another id, and its answer other words.
    question = shared_names(entry.namespace, [entry.question] if overrule else [])
    engine.store.reject([*names_of(*keys), *owners_names(entry.owner, shared)], entry, *question)
    if overrule and (approvals := Standing(engine, keys).approvals(entry)):
        engine.store.delete_verdicts(approvals)


def keys_to(entry: Entry, key: Key, question: str) -> list[Key]:
    """The keys under which a request's lookup can come to the entry."""
    return [key, *(each._replace(prompt=question) for each in entry.key.aliases)]


def names_of(*keys: Key) -> list[str]:
    return list(dict.fromkeys(name for key in keys for name in _names(key.scope, key.prompt)))


def shared_names(namespace: str, prompts: Iterable[str]) -> list[str]:
    """Names that are the same for every caller, model and params of a namespace."""
    return [name for prompt in dict.fromkeys(prompts) for name in _names(digest(namespace), prompt)]


def owners_names(owner: Owner, shared: Iterable[str]) -> list[str]:
    """Those names for one caller. A rejection is filed under them, so that it outlasts a change of model or params."""
    return [digest(f"{name} {owner.principal}") for name in shared]


def _names(scope: str, prompt: str) -> list[str]:
    """The prompt in all its forms; and byte for byte, which no later change to the reading can alter."""
    return [digest(f"{scope} {_form(prompt)}"), digest(scope + prompt)]


@lru_cache(maxsize=4)  # one lookup names a prompt several times, and a long one is slow to read
def _form(prompt: str) -> str:
    reading = read(prompt)
    return f"{reading.material} {reading.form}"
