"""Recent hits by meaning, refusals and disagreements, kept for a person to look over."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from askonce.core.context import Turn, unpack
from askonce.core.keys import OwnerFilter
from askonce.core.reports import Review
from askonce.core.results import Lookup
from askonce.core.text import digest
from askonce.engine.engine import END_USER_TAG, Engine
from askonce.engine.rejections import keys_to, names_of, shared_names
from askonce.rules.request import Request
from askonce.store.records import ENTRY_TAG, TURNS_TAG, JournalRecord, ReviewVerdict, Selector

# Each outcome is bounded apart, so that a flood of hits does not push out the disagreements.
OUTCOMES = ("hit", "refused", "disagreed")
JUDGED = "judged"
MAX_LENGTH = 4000
_LAST_TURNS = 6
_MAX_COMPARED_LENGTH = 20_000  # disagreements are few, and may lie anywhere in the answers


class Kept(NamedTuple):
    """A review, with the record in the journal or the verdict that holds it."""

    review: Review
    record: JournalRecord | ReviewVerdict


class Group(NamedTuple):
    """Reviews that put one question to a person, from any callers and models. The most served is first."""

    members: list[Review]
    verdict: str | None  # None while any member is open
    all_callers: bool

    @property
    def times(self) -> int:
        return sum(each.count for each in self.members)


def record(
    engine: Engine,
    request: Request,
    turns: Sequence[Turn],
    found: Lookup,
    began: float,
    audit: str = "",
    fresh: str | None = None,
) -> JournalRecord | None:
    """A review is dated from when its request `began`, so that an erasure since then covers it."""
    key, entry = request.key, found.entry or found.refused
    if entry is None:
        return None
    outcome = "disagreed" if audit else "hit" if found.hit else "refused"
    own = found.kind == "exact" and not entry.is_vouched  # or one caller's verdict would withhold it from all
    question, namespace = entry.question if own else found.question or key.prompt, key.owner.namespace
    answer, room = digest(entry.response), _MAX_COMPARED_LENGTH if audit else MAX_LENGTH
    stored_turns, asked_digests = unpack(entry.context).turns, {turn.digest for turn in turns}
    review = Review(
        id=digest(key.id + entry.id + answer + (fresh or "")),
        at=began,
        outcome=outcome,
        namespace=namespace,
        entry_id=entry.id,
        stored=entry.question[:MAX_LENGTH],
        asked=question[:MAX_LENGTH],
        truncated=max(len(entry.question), len(question)) > MAX_LENGTH,
        answer=entry.response[:room],
        fresh_answer=fresh and fresh[:room],
        similarity=found.similarity,
        reason=f"{audit}: {found.reason}" if audit else found.reason,
        prompt_digests=names_of(*keys_to(entry, key, question)),
        model=key.model,
        caller=caller_name(key.owner.principal),
        refused_by=found.refused_by,
        in_shadow=int(not engine.mode.serves and (request.automatic or request.can_compute)),
        answer_length=len(entry.response),
        fresh_answer_length=len(fresh or ""),
        answer_digest=answer,
        asked_names=shared_names(namespace, [question, key.prompt]),
        stored_names=shared_names(namespace, [entry.question]),
        asked_id=key.id,
        own_version=entry.version_id if own else "",
        conversation=digest(" ".join(turn.digest for turn in (*turns, *stored_turns))) if turns or stored_turns else "",
        turns=_quoted(engine, turns),
        stored_turns=_quoted(engine, [each for each in stored_turns if each.text and each.digest not in asked_digests]),
    )
    # It quotes two people's prompts, and must go when either is erased.
    tags = (*history_tags(engine, request, entry.id), *(tag for tag in entry.tags if tag.startswith(END_USER_TAG)))
    tags += (TURNS_TAG,) if review.turns or review.stored_turns else ()
    note = JournalRecord(outcome, key.owner, began, tuple(dict.fromkeys(tags)), packed(review))
    engine.store.append_journal(note)
    return note


def history_tags(engine: Engine, request: Request, *quoted: str) -> tuple[str, ...]:
    """A record of the request goes with its end users, its model, its tags, its own entry and the `quoted` ones."""
    ids = dict.fromkeys((request.key.id, request.own_key.id, *quoted))
    selectors = Selector("model", request.key.model), *(Selector("tag", x) for x in request.options.get("tags", ()))
    users = map(engine.end_user_tag, request.end_users)
    return *users, *(ENTRY_TAG + id for id in ids), *(each.history_tag for each in selectors)


def caller_name(principal: str) -> str:
    """The start of the hashes by which a gateway's caller is known."""
    key, _, users = principal.partition(":")
    return f"key {key[:8]}" + (f", user {users[:8]}" if users else "") if ":" in principal else principal or "library"


def packed(review: Review) -> bytes:
    return json.dumps({name: getattr(review, name) for name in review.__slots__}).encode()


def recent(engine: Engine, owners: OwnerFilter, outcomes: Sequence[str], limit: int) -> list[Review]:
    """Newest first, each pairing of a prompt and an answer once."""
    verdicts = judged(engine, owners)
    found = verdicts if list(outcomes) == [JUDGED] else _readable(engine, owners, outcomes)
    listed = [_with_verdict(review, verdicts) for review, _ in found.values()]
    # A hit that was then compared and found wrong is listed as its disagreement.
    disputed = {_pairing(each) for each in listed if each.outcome == "disagreed"}
    return [each for each in listed if each.outcome != "hit" or each.verdict or _pairing(each) not in disputed][:limit]


def grouped(engine: Engine, owners: OwnerFilter, outcome: str) -> list[Group]:
    """The most served first; or for those that are judged, the latest verdict first."""
    verdicts = judged(engine, owners)
    earlier = _by_question(review for review, _ in verdicts.values())
    if outcome == JUDGED:
        return [_group(members, ()) for members in earlier.values()]
    seen = _by_question(_with_verdict(review, verdicts) for review, _ in _readable(engine, owners, [outcome]).values())
    groups = [_group(members, earlier.get(question, ())) for question, members in seen.items()]
    return sorted(groups, key=lambda group: -group.times)


def in_journal(engine: Engine, owners: OwnerFilter, outcomes: Sequence[str]) -> dict[str, Kept]:
    """By id, newest first."""
    notes = [note for outcome in outcomes for note in engine.store.read_journal(owners, outcome, engine.clock())]
    found: dict[str, Kept] = {}
    for note in sorted(notes, key=lambda note: note.at)[::-1]:
        review = Review(**json.loads(note.body) | {"at": note.at})  # a repeated hit has the body of the first
        if (latest := found.get(review.id)) is None:
            found[review.id] = Kept(review, note)
        elif latest.review.outcome == review.outcome:
            count, in_shadow = latest.review.count + 1, latest.review.in_shadow + review.in_shadow
            found[review.id] = latest._replace(review=replace(latest.review, count=count, in_shadow=in_shadow))
    return found


def judged(engine: Engine, owners: OwnerFilter) -> dict[str, Kept]:
    """By id, the latest verdict first."""
    return {
        each.id: Kept(Review(**json.loads(each.body) | {"verdict": "right" if each.same else "wrong"}), each)
        for each in reversed(engine.store.read_verdicts(owners))
    }


def _readable(engine: Engine, owners: OwnerFilter, outcomes: Sequence[str]) -> dict[str, Kept]:
    """One that lost its text with its entry is not listed, but whoever has read it can still give a verdict."""
    return {
        id: kept for id, kept in in_journal(engine, owners, outcomes).items() if kept.review.stored or kept.review.asked
    }


def _quoted(engine: Engine, turns: Sequence[Turn]) -> list[list[str]]:
    """None is cut, since deleting an entry finds only whole texts. `should_store` may have refused any of them."""
    room = 0 if engine.settings.should_store else MAX_LENGTH
    return [[turn.role, turn.text if len(turn.text) <= room else ""] for turn in turns[-_LAST_TURNS:]]


def _pairing(review: Review) -> tuple[str, ...]:
    return review.entry_id, review.answer_digest, *review.prompt_digests


def _with_verdict(review: Review, verdicts: dict[str, Kept]) -> Review:
    given = verdicts.get(review.id)
    return replace(review, verdict=given.review.verdict, all_callers=given.review.all_callers) if given else review


def _by_question(reviews: Iterable[Review]) -> dict[tuple[str, ...], list[Review]]:
    """A hit or a refusal asks whether two questions are the same; a disagreement, whether an answer is right."""
    groups: dict[tuple[str, ...], list[Review]] = {}
    for each in reviews:
        forms = (*each.stored_names[:1], *each.asked_names[:1]) or (each.namespace, each.stored, each.asked or each.id)
        answer = each.answer_digest or each.answer if each.outcome == "disagreed" else ""
        groups.setdefault((*forms, answer, each.conversation), []).append(each)
    return groups


def _group(members: list[Review], earlier: Sequence[Review]) -> Group:
    """A rejection for all callers also settles the members that came after it, and stays among them to be undone."""
    members = sorted(members, key=lambda each: -each.count)
    verdicts, ids = {each.verdict for each in members}, {each.id for each in members}
    if (for_all := [each for each in (*members, *earlier) if each.all_callers]) and "right" not in verdicts:
        return Group(members + [replace(each, count=0) for each in for_all if each.id not in ids], "wrong", True)
    return Group(members, verdicts.pop() if len(verdicts) == 1 else None, False)
