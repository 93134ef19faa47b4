"""What `askonce cache stats` prints."""

from typing import TYPE_CHECKING

from askonce.cli import output
from askonce.cli.entry_views import EntryRow, print_entries
from askonce.cli.output import counted, print_section

if TYPE_CHECKING:
    from askonce.core.reports import Earned, ErrorRate, Shadow, Spend, Stats


def print_stats(stats: "Stats", namespace: str | None) -> None:
    totals = {
        "Store": stats.store,
        "Entries": f"{stats.entries:,} ({stats.expired:,} expired)",
        "Size": output.size(stats.bytes_stored),
        "Links": f"{stats.edges:,}",
        "Exact hits": f"{stats.exact_hits:,}",
        "Semantic hits": f"{stats.semantic_hits:,}",
        "Misses": f"{stats.misses:,}",
        "Bypasses": f"{stats.bypasses:,}",
        "Hit rate": f"{stats.hit_rate:.1%}",
        "Queries": f"{stats.query_hits:,} with matches, {stats.query_misses:,} without",
        "Sets": f"{stats.sets:,}",
        "Evictions": f"{stats.evictions:,}",
        "Tokens served": _tokens_served(stats),
    }
    output.print_fields(totals.items())
    output.say(
        "\nTokens served counts the tokens handed back. It is not a saving when the entry\n"
        "stands in for something as cheap to redo, such as a file read."
    )
    _print_earned(stats.earned)
    _print_audits(stats)
    if stats.spend.no_cache is not None or stats.spend.unpriced:
        _print_money(stats.spend)
    if stats.spend.calls:
        _print_calls(stats.spend)
    _print_ranking("Misses, by the reason:", stats.miss_reasons)
    _print_ranking("Bypasses, by the reason:", stats.bypass_reasons)
    _print_ranking("Misses that had a similar prompt, by the check that refused it:", stats.refusals)
    _print_ranking("Misses of a question asked before, by the request field that differed:", stats.splits)
    _print_ranking("Misses that were not compared by meaning, by the reason:", stats.exact_only)
    if stats.top_entries:
        output.say("\nMost used:")
        print_entries(["Hits"], (EntryRow(top, [str(top.hit_count)]) for top in stats.top_entries), namespace)


def _print_ranking(title: str, counts: dict[str, int]) -> None:
    print_section(title, {name: f"{count:,}" for name, count in counts.items()})


def _tokens_served(stats: "Stats") -> str:
    if not stats.tokens_estimated:
        return f"{stats.tokens_served:,}"
    part = "" if stats.tokens_estimated == stats.tokens_served else f"{stats.tokens_estimated:,} of them "
    return f"about {stats.tokens_served:,} ({part}estimated from length)"


def _print_earned(earned: "Earned") -> None:
    rows = [
        ("Hits", earned.hits, "part of the semantic hits"),
        ("Settled groups", earned.settled_groups, f"{earned.needed} or more answers agree"),
        ("Growing groups", earned.growing_groups, "still too small to serve"),
        ("Doubted groups", earned.doubted_groups, "a newer answer disagreed, so the model is asked again"),
        ("Stopped scopes", earned.stopped_scopes, "audits found too many wrong hits; they resume once audits agree"),
    ]
    shown = {name: f"{count:,} ({note})" for name, count, note in rows if count}
    print_section("Freer rewordings, served where several stored answers agree:", shown)
    _print_ranking("What kept groups of answers from serving more rewordings:", earned.unearned)


def _print_audits(stats: "Stats") -> None:
    if stats.audits.compared:
        output.say(f"\nWrong answers per semantic hit, by audit:\n  {_errors(stats.audits)}")
    elif stats.semantic_hits:
        output.say("\nWrong answers per semantic hit: unknown. Set audit_rate to measure it.")
    levels = {name: f"level {level} of 4" for name, level in stats.tightened.items()}
    print_section("Tightened, since audits found more errors than max_error allows:", levels)
    if stats.shadow.requests:
        _print_shadow(stats.shadow)
    compared = (stats.audits, stats.shadow.exact, stats.shadow.semantic)
    if any(each.compared for each in compared):
        output.say("\nWrong means that the judge found a fresh answer to say something else.")
        allows = "allow for the judge's own errors" if stats.built_in_judge else "take your judge to be always right"
        output.say(f"The intervals {allows}.")
    if any(each.wrong for each in compared):
        output.say("Read the pairs with `askonce cache review --outcome disagreed`.")


def _print_shadow(shadow: "Shadow") -> None:
    hits = shadow.exact.compared + shadow.semantic.compared
    fields = {
        "Calls it would have saved": f"{hits:,} ({hits / shadow.requests:.1%})",
        "Money it would have saved": shadow.dollars and f"{output.dollars(shadow.dollars)} over prompt caching alone",
        "Wrong exact hits": _errors(shadow.exact),
        "Wrong semantic hits": _errors(shadow.semantic),
    }
    print_section(f"Shadow mode, over {counted(shadow.requests, 'request', 'requests')}:", fields)


def _errors(errors: "ErrorRate") -> str:
    if errors.rate is None:
        return "none compared"
    interval = f"95% interval {errors.low:.1%} to {errors.high:.1%}"
    return f"{errors.wrong:,} of {errors.compared:,}: {errors.rate:.1%} ({interval})"


def _print_money(spend: "Spend") -> None:
    def dollars(amount: float | None) -> str:
        return "unknown" if amount is None or spend.no_cache is None else output.dollars(amount)

    parts = {"audits": spend.audits, "verify": spend.verification}
    checking = "".join(f" ({dollars(amount)} of it for {name})" for name, amount in parts.items() if amount)
    totals = {
        "With no cache": dollars(spend.no_cache),
        "With prompt caching alone": dollars(spend.provider_cache_only),
        "With askonce": dollars(spend.with_askonce) + checking,
    }
    print_section("Spend, at list prices:", totals)
    savings = {
        "Exact hits": dollars(spend.saved_exact),
        "Semantic hits": dollars(spend.saved_semantic),
        "The provider's prompt cache": dollars(spend.saved_prefix),
        "Compression, estimated": dollars(spend.saved_compression),
    }
    print_section("Saved by:", savings)
    if spend.unpriced:
        left_out = counted(spend.unpriced, "call or hit", "calls and hits")
        output.say(f"\nLeft out: {left_out} of unknown cost (no price for the model, or no usage in the reply).")


def _print_calls(spend: "Spend") -> None:
    kinds = {
        "failed": spend.failed_calls,
        "to a local model with no bill": spend.local_calls,
        "by verify": spend.verification_calls,
    }
    among = "".join(f", {count:,} {kind}" for kind, count in kinds.items() if count)
    saved = {"Seconds saved": f"{spend.seconds_saved:,.1f}", "Prefix tokens reused": f"{spend.prefix_tokens_reused:,}"}
    print_section(f"{counted(spend.calls, 'model call', 'model calls')}{among}:", saved)
