"""The ledger, as `askonce cache stats` shows it."""

from typing import TYPE_CHECKING

from askonce.cli import output
from askonce.cli.output import counted

if TYPE_CHECKING:
    from askonce.core.reports import Spend


def print_spend(spend: "Spend") -> None:
    if spend.no_cache is not None or spend.unpriced:
        _print_money(spend)
    if spend.calls:
        local = f", {spend.local_calls:,} to a local model with no bill" if spend.local_calls else ""
        local += f", {spend.verification_calls:,} by verify" if spend.verification_calls else ""
        failed = f", {spend.failed_calls:,} failed" if spend.failed_calls else ""
        output.say(f"\n{counted(spend.calls, 'model call', 'model calls')}{failed}{local}:")
        output.print_fields(
            [
                ("  Seconds saved", f"{spend.seconds_saved:,.1f}"),
                ("  Prefix tokens reused", f"{spend.prefix_tokens_reused:,}"),
            ]
        )


def _print_money(spend: "Spend") -> None:
    def dollars(amount: float | None) -> str:
        if amount is None or spend.no_cache is None:
            return "unknown"
        return f"{'-' if amount < 0 else ''}${abs(amount):,.{6 if 0 < abs(amount) < 0.0001 else 4}f}"

    parts = {"audits": spend.audits, "verify": spend.verification}
    audits = "".join(f" ({dollars(amount)} of it for {name})" for name, amount in parts.items() if amount)
    output.say("\nSpend, at list prices:")
    output.print_fields(
        [
            ("  With no cache", dollars(spend.no_cache)),
            ("  With prompt caching alone", dollars(spend.provider_cache_only)),
            ("  With askonce", dollars(spend.with_askonce) + audits),
        ]
    )
    output.say("\nSaved by:")
    output.print_fields(
        [
            ("  Exact hits", dollars(spend.saved_exact)),
            ("  Semantic hits", dollars(spend.saved_semantic)),
            ("  Prefix, less write premiums", dollars(spend.saved_prefix)),
            ("  Compression, estimated", dollars(spend.saved_compression)),
        ]
    )
    if spend.unpriced:
        left_out = counted(spend.unpriced, "call or hit", "calls and hits")
        output.say(f"\nLeft out: {left_out} of unknown cost (no price for the model, or no usage in the reply).")
