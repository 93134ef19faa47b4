"""Finding an entry whose prompt asks the same in other words."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from askonce.config.profiles import Profile
from askonce.core.entry import Entry
from askonce.core.keys import Key, Reach
from askonce.core.results import Check, Explanation, Lookup
from askonce.core.text import digest
from askonce.engine.demands import NONE, Demands
from askonce.engine.engine import Engine
from askonce.engine.spaces import probe
from askonce.matching import reading as readings
from askonce.matching.matcher import VERIFIER
from askonce.matching.reading import Reading
from askonce.matching.text import exclusions
from askonce.store.records import Selector

_SHORTLIST = 32
_MAX_CANDIDATES = 256
# A lookup's work is bounded whatever lies near: so many prompts read, and so many put to the verifier.
_MAX_READ, _MAX_READ_LENGTH, _MAX_VERIFIED = 12, 1_000_000, 2


def by_meaning(engine: Engine, key: Key, profile: Profile, sources: Sequence[str], demands: Demands) -> Lookup:
    """`sources` are those the caller's answer depends on: a similar prompt's entry must watch them too."""
    threshold = engine.matcher.threshold(profile) or 0.0
    embedder, spaces = engine.indexer.embedder(engine.settings.model_wait)
    asked = _read(engine, key.prompt, profile)
    if excluded := asked.excluded or exclusions.verbatim_setting(key.params):
        return Lookup(False, f"only an exact match will do, since {excluded}")
    space, (group, vector) = spaces.for_lookup(asked), probe(embedder, key, asked, profile)
    complete = engine.indexer.catch_up([space])
    now, floor = engine.clock(), asked.least_cosine(threshold)

    miss, read, length, verified = None, 0, 0, 0
    near = engine.store.nearest(space.name, vector, Reach(*key.owner), group, floor, _SHORTLIST, now)
    for id, cosine in islice(near, _MAX_CANDIDATES):
        entry = engine.store.read(id, now)
        if entry is None or entry.id == key.id or entry.exact_only:
            continue
        similarity, refusal = asked.similarity(cosine), _unfit(engine, entry, key, sources, demands)
        if refusal is None:
            last = _decisive_check(engine, entry, asked, profile, None if asked.is_document else cosine)
            if last.passed:
                reason = f"similar prompt ({similarity:.3f}, threshold {threshold:g}); {last}"
                return Lookup(True, reason, "semantic", entry, similarity, entry.response)
            refusal, read, length = last, read + 1, length + len(entry.prompt)
            verified += last.name == VERIFIER
        if miss is None:
            reason = f"a similar prompt ({similarity:.3f}) was refused; {refusal}"
            miss = Lookup(False, reason, similarity=similarity, refused_by=refusal.name, refused=entry)
        if read >= _MAX_READ or length > _MAX_READ_LENGTH or verified >= _MAX_VERIFIED:
            break
    return miss if miss is not None else Lookup(False, _nothing_near(asked, threshold, complete))


def reusable(engine: Engine, entry: Entry, prompt: str, profile: Profile) -> bool:
    """Whether a lookup of this prompt, under the entry's model and params, could be served the entry."""
    if prompt == entry.prompt:
        return entry.freshness == "fresh"
    key, asked = entry.key._replace(prompt=prompt), _read(engine, prompt, profile)
    if entry.exact_only or exclusions.verbatim_setting(key.params) or _unfit(engine, entry, key, (), NONE):
        return False
    return _decisive_check(engine, entry, asked, profile, None).passed


def explain(engine: Engine, stored: str, asked: str, profile: Profile) -> Explanation:
    if stored == asked:
        return Explanation(True, "exact match", 1.0, profile.name, [])
    embedder, _ = engine.indexer.embedder(engine.settings.model_wait)
    one, other = (_read(engine, prompt, profile) for prompt in (stored, asked))
    cosine = embedder.cosine(one.embedded, other.embedded)
    checks = list(engine.matcher.checks(one, other, cosine, profile))
    if profile.max_edit and profile.threshold and other.is_document:  # a lookup seeks these by their whole text
        whole = embedder.cosine(stored, asked)
        checks.insert(0, Check("whole text", whole >= profile.threshold, f"similarity {whole:.3f}"))
    decisive = next((check for check in checks if not check.passed), checks[-1])
    return Explanation(decisive.passed, str(decisive), other.similarity(cosine), profile.name, checks)


def reject(engine: Engine, entry: Entry, prompt: str) -> None:
    """An answer that is wrong for its own prompt is simply deleted."""
    if prompt == entry.prompt:
        engine.store.invalidate(Reach(*entry.owner), Selector("id", entry.id), False, False)
    else:
        engine.store.reject(_names_of(entry.key._replace(prompt=prompt)), entry)


def _read(engine: Engine, prompt: str, profile: Profile) -> Reading:
    reading = readings.read(prompt, profile.template)
    # A loosely similar instruction is let through only for the verifier to judge.
    return replace(reading, lenient=False) if engine.settings.verifier is None else reading


def _names_of(key: Key) -> list[str]:
    """The prompt in all its forms; and byte for byte, which no later change to the reading can alter."""
    reading = readings.read(key.prompt)
    return [digest(f"{key.scope} {reading.material} {reading.form}"), digest(key.scope + key.prompt)]


def _decisive_check(engine: Engine, entry: Entry, asked: Reading, profile: Profile, cosine: float | None) -> Check:
    """The first refusal, or else the last check."""
    stored = _read(engine, entry.prompt, profile)
    if cosine is None:
        cosine = engine.models.embedder.get(0).cosine(stored.embedded, asked.embedded)
    for check in engine.matcher.checks(stored, asked, cosine, profile):
        if not check.passed:
            break
    return check


def _unfit(engine: Engine, entry: Entry, key: Key, sources: Sequence[str], demands: Demands) -> Check | None:
    """What rules an entry out whatever its prompt says."""
    if entry.freshness != "fresh":
        return Check("freshness", False, "it is stale")
    if objection := demands.objection(entry):
        return Check("request", False, objection)
    if sources and (unwatched := set(sources) - {each.source for each in engine.store.fingerprints(entry.id)}):
        return Check("sources", False, f"it was not made from {min(unwatched)}")
    if change := engine.source_change(entry):
        return Check("sources", False, change)
    if engine.store.is_rejected(_names_of(key), entry):
        return Check("rejected", False, "that answer was reported as wrong for this prompt")
    return None


def _nothing_near(asked: Reading, threshold: float, complete: bool) -> str:
    if asked.form_only:
        return f"no earlier prompt differs in form alone, and nothing else can match, since {asked.form_only}"
    about = " about the same code or text" if asked.material else ""
    unfinished = "" if complete else " (some entries are still being embedded)"
    return f"no earlier prompt{about} is similar enough (threshold {threshold:g}){unfinished}"
