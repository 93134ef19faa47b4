"""A lookup in a cache of one entry, with every check kept and nothing stored."""

from askonce.core.entry import Entry
from askonce.core.reports import Explanation
from askonce.core.results import Check
from askonce.engine import semantic, writes
from askonce.engine.engine import Engine
from askonce.rules.admit import Decision
from askonce.rules.case import Reason
from askonce.rules.freshness import objection
from askonce.rules.keep import Storage, keep
from askonce.rules.request import Choice, ParsedReply
from askonce.rules.serve import Outcome
from askonce.store.records import Answer


def explain(engine: Engine, stored: Decision, asked: Decision, answer: str) -> Explanation:
    """`answer` is what the model gave for `stored`. Where it is empty, the checks that read it pass."""
    request, profile = asked.request, asked.request.profile
    storage = Storage("", stored.changing, stored.exact_only)
    if answer:
        storage = keep(stored, ParsedReply([Choice(answer)]), engine.settings, engine.clock())
    entry = _entry(engine, stored, Answer(answer, exact_only=bool(storage.exact_only)))
    is_own = entry.id in (request.key.id, request.earlier and request.earlier.key.id)
    if is_own and not (storage.refusal or objection(entry, asked.directives)):
        return Explanation(True, "exact match", 1.0, profile.name, [])

    before = [Reason.KEPT.check(False, f"the answer is not stored, since {storage.refusal}")] if storage.refusal else []
    by_profile = f"the profile {profile.name} matches exactly only" if profile.threshold is None else None
    if (
        reason := by_profile
        or asked.exact_only
        or (entry.exact_only and (storage.exact_only or "it is for one caller"))
    ):
        before.append(Reason.EXACT_ONLY.check(False, reason))
    searches = list(semantic.searches(engine, asked, profile))
    if not (finding := [each for each in searches if each.in_scope(entry.key)]):
        before.append(Reason.PASSAGES.check(False, "the text around the two questions differs"))
    traces = [(_trace(each, entry, before), each) for each in finding or searches]
    outcome, search = next((each for each in traces if each[0].decisive.passed), traces[0])
    similarity = search.asked.similarity(search.case(entry).cosine)
    return Explanation(outcome.decisive.passed, str(outcome.decisive), similarity, profile.name, outcome.checks)


def _trace(search: semantic.Search, entry: Entry, before: list[Check]) -> Outcome:
    """A name comes once, with its refusal if it has one."""
    checks = [*before, *filter(None, [search.unfit(entry)]), *search.judge(entry, thorough=True).checks]
    named: dict[str, Check] = {}
    for check in checks:
        if (known := named.get(check.name)) is None or (known.passed and check.detail):
            named.pop(check.name, None)
            named[check.name] = check
    return Outcome(list(named.values()))


def _entry(engine: Engine, decision: Decision, answer: Answer) -> Entry:
    (id, owner, model, prompt, params, context), answer = writes.for_storing(engine, decision, answer, None)
    now = engine.clock()
    public = id, owner.namespace, model, prompt, answer.text, now, now, 0, None, 0, 0
    return Entry(
        *public, "fresh", 0, True, owner.principal, params, "[]", False, answer.exact_only, None, None, id, context
    )
