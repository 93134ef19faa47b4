"""The operator key: what a prompt does, and to what."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from askonce.reading.lexicon import DETERMINERS, PRONOUNS, synonyms
from askonce.reading.pair import Pair, Side, contrast
from askonce.reading.tokens import Token
from askonce.reading.words import stem

# Each action, with the forms that inflection does not reach. Near kin stay apart: pausing is not cancelling.
_HIGH_STAKES = """
    cancel cancellation cancelation, terminate termination, pause, suspend suspension, resume, renew renewal,
    delete deletion, remove removal, erase erasure, wipe, purge, destroy, archive, restore, reset, overwrite,
    refund, reimburse reimbursement, return, dispute, chargeback, reverse reversal, revert,
    upgrade, downgrade, transfer, withdraw withdrawal, deposit, buy purchase, sell,
    subscribe, unsubscribe, activate activation, deactivate deactivation, reactivate reactivation, close closure,
    freeze, unfreeze, block, unblock, lock, unlock, revoke, approve, reject, reschedule, postpone
"""
# These are often one action and sometimes two, so the verifier decides.
_NEAR_SYNONYMS = synonyms("delete remove erase wipe, cancel terminate, refund reimburse")


class OperatorKey(NamedTuple):
    """The high-stakes actions of a prompt, and the stem of the word that the first acts on."""

    actions: frozenset[str]
    object: str


class KeyComparison(NamedTuple):
    """How the operator keys of two prompts compare."""

    same: bool
    conflict: bool  # they differ so plainly that no verifier may overrule it
    detail: str


def compare_keys(pair: Pair, extra_verbs: tuple[str, ...], strict: bool) -> KeyComparison:
    """Two listed actions conflict. A listed one beside an unlisted one, or another object, may be a synonym."""
    one, other = keys = [operator_key(side.tokens, extra_verbs, strict) for side in pair.sides]
    shown = map(_shown, keys, pair.sides)
    if strict:
        return KeyComparison(one == other, one != other, contrast(*shown))
    # An object may stand elsewhere in the other prompt, as in "I forgot my password, how do I reset it?".
    same_object = {one.object} - {""} <= pair.other.stems and {other.object} - {""} <= pair.one.stems
    own = {_actions(extra_verbs)[stem(verb.lower())] for verb in extra_verbs}
    same = one.actions == other.actions and same_object
    ours, theirs = ({_NEAR_SYNONYMS.get(action, action) for action in key.actions} for key in keys)
    opposed = ours - theirs and theirs - ours
    return KeyComparison(same, bool(opposed or (not same and own & (one.actions | other.actions))), contrast(*shown))


def operator_key(tokens: Sequence[Token], extra_verbs: tuple[str, ...] = (), strict: bool = False) -> OperatorKey:
    known = _actions(extra_verbs)
    found = {at: known[token.stem] for at, token in enumerate(tokens) if token.stem in known}
    if strict:
        # With no grammar to go by, the first word that says something stands for the action.
        first = next((at for at, token in enumerate(tokens) if token.is_content), None)
        found = found if first is None else {first: tokens[first].stem} | found
    verbs = [at for at in found if strict or not at or tokens[at - 1].text not in DETERMINERS]
    return OperatorKey(frozenset(found.values()), _object(tokens[verbs[0] + 1 :], strict) if verbs else "")


def is_operator(token: Token, extra_verbs: tuple[str, ...]) -> bool:
    return token.stem in _actions(extra_verbs)


def _shown(key: OperatorKey, side: Side) -> list[str]:
    actions = "+".join(sorted(side.spelled(stem(action)) for action in key.actions))
    return [f"{actions}({key.object and side.spelled(key.object)})"] if actions else []


def _object(following: Sequence[Token], skip_ahead: bool) -> str:
    """The last word of the noun phrase that comes next."""
    head = ""
    for token in following:
        if token.is_content and not (head and token.after_break):
            head = token.stem
        elif token.text != "'s" and (head or not (skip_ahead or token.text in DETERMINERS | PRONOUNS - {"it", "them"})):
            break
    return head


@lru_cache(maxsize=16)
def _actions(extra_verbs: Iterable[str]) -> dict[str, str]:
    actions = synonyms(",".join([_HIGH_STAKES, *extra_verbs]).lower())
    return {stem(form): action for form, action in actions.items()}
