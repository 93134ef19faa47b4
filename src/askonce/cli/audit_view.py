"""Earned hits, audits, shadow mode and reviews, as `askonce cache stats` and `review` show them."""

from typing import TYPE_CHECKING

from askonce.cli import output
from askonce.cli.output import counted

if TYPE_CHECKING:
    from askonce.core.reports import Earned, ErrorRate, Review, Shadow, Stats


def print_earned(earned: "Earned") -> None:
    rows = [
        ("Hits", earned.hits, "part of the semantic hits"),
        ("Settled groups", earned.settled_groups, f"{earned.needed} or more answers agree"),
        ("Growing groups", earned.growing_groups, "still too small to serve"),
        ("Doubted groups", earned.doubted_groups, "a newer answer disagreed, so the model is asked again"),
        ("Stopped scopes", earned.stopped_scopes, "audits found too many wrong hits; they resume once audits agree"),
    ]
    if shown := [(f"  {name}", f"{count:,} ({note})") for name, count, note in rows if count]:
        output.say("\nEarned by groups of answers that agree:")
        output.print_fields(shown)


def print_audits(stats: "Stats") -> None:
    shadow = stats.shadow
    if stats.audits.compared:
        output.say(f"\nWrong answers per semantic hit, by audit:\n  {_errors(stats.audits)}")
    elif stats.semantic_hits:
        output.say("\nWrong answers per semantic hit: unknown. Set audit_rate to measure it.")
    if stats.tightened:
        output.say("\nTightened, since audits found more errors than max_error allows:")
        output.print_fields(
            [(f"  {output.one_line(name)}", f"level {level} of 4") for name, level in stats.tightened.items()]
        )
    if shadow.requests:
        _print_shadow(shadow)
    compared = (stats.audits, shadow.exact, shadow.semantic)
    if any(each.compared for each in compared):
        output.say("\nWrong means that the judge found a fresh answer to say something else.")
        allows = "allow for the judge's own errors" if stats.built_in_judge else "take your judge to be always right"
        output.say(f"The intervals {allows}.")
    if any(each.wrong for each in compared):
        output.say("Read the pairs with `askonce cache review --outcome disagreed`.")


def _print_shadow(shadow: "Shadow") -> None:
    hits = shadow.exact.compared + shadow.semantic.compared
    output.say(f"\nShadow mode, over {counted(shadow.requests, 'request', 'requests')}:")
    fields = [("  Calls it would have saved", f"{hits:,} ({hits / shadow.requests:.1%})")]
    if shadow.dollars is not None:
        places = 6 if shadow.dollars < 0.0001 else 4
        fields.append(("  Money it would have saved", f"${shadow.dollars:,.{places}f} over prompt caching alone"))
    fields += [("  Wrong exact hits", _errors(shadow.exact)), ("  Wrong semantic hits", _errors(shadow.semantic))]
    output.print_fields(fields)


def _errors(errors: "ErrorRate") -> str:
    if errors.rate is None:
        return "none compared"
    interval = f"95% interval {errors.low:.1%} to {errors.high:.1%}"
    return f"{errors.wrong:,} of {errors.compared:,}: {errors.rate:.1%} ({interval})"


def print_review(review: "Review", with_namespace: bool) -> None:
    where = f" in {review.namespace}" if with_namespace else ""
    output.say(output.one_line(f"{review.outcome}: entry {review.entry_id}{where}"))
    fields = [
        ("  Review", f"{review.id}, seen {counted(review.count, 'time', 'times')}"),
        ("  From", f"{review.caller}, for {review.model}" if review.model else None),
        ("  Asked", review.asked),
        ("  Stored", review.stored),
        ("  Stored answer", _noting_cut(review.answer, review.answer_length)),
        ("  Fresh answer", review.fresh_answer and _noting_cut(review.fresh_answer, review.fresh_answer_length)),
        ("  Why", review.reason),
        ("  Verdict", review.verdict and review.verdict + ", for all callers" * review.all_callers),
    ]
    output.print_fields([(label, text) for label, text in fields if text is not None])
    output.say()


def _noting_cut(text: str, length: int) -> str:
    return text if length <= len(text) else f"{text} [cut: {len(text):,} of {length:,} characters]"
