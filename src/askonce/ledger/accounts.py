"""The ledger's counters, and what they add up to.

Each call that is made, and each that a hit avoids, is priced twice: with no cache at all, and with
the provider's prefix cache. A hit is credited with the second price only.
"""

import json
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from askonce.core.reports import Spend
from askonce.providers.failures import Outcome

NANO = 1e9  # counters are whole numbers


class Bill(NamedTuple):
    """What a call cost, and would cost again; kept with its entry. Prices are None where unknown."""

    seconds: float
    uncached: float | None = None  # with no cache of any kind
    paid: float | None = None
    warm: float | None = None  # again, while the provider still holds its prefix
    cold: float | None = None  # again, later: only what it shared with other requests is still held
    prefix_ttl: float = 0
    compression: float = 0  # the estimated price of the tokens that compression removed
    prefix_tokens: int = 0  # read from the provider's cache
    local: bool = False

    def part(self, share: float) -> "Bill":
        """Gives the share of one input in a batch of embeddings, of which no provider keeps a prefix."""
        price = None if self.paid is None else self.paid * share
        return Bill(self.seconds * share, price, price, price, price, local=self.local)

    def packed(self) -> str:
        return json.dumps(self)

    @staticmethod
    @lru_cache(maxsize=4096)  # on the path of every hit
    def unpack(packed: str) -> "Bill":
        return Bill(*json.loads(packed))


def for_call(bill: Bill, outcome: Outcome = "answered", audit: bool = False) -> dict[str, int]:
    counters = {"calls": 1, "prefix_tokens": bill.prefix_tokens}
    if outcome != "answered":
        counters["failed_calls"] = 1
    if bill.local:
        return counters | {"local_calls": 1}
    if bill.uncached is None or bill.paid is None:
        return counters | {"unbilled_calls" if outcome == "rejected" else "unpriced_calls": 1}
    counters |= {
        "cost_uncached": _nano(bill.uncached + bill.compression),
        "cost_paid": _nano(bill.paid),
        "saved_compression": _nano(bill.compression),
    }
    return counters | ({"cost_audits": _nano(bill.paid)} if audit else {})


def for_verification(dollars: float | None) -> dict[str, int]:
    """Without a cache there would be no such call, so it adds to no baseline."""
    cost = {"unpriced_calls": 1} if dollars is None else {"cost_verification": _nano(max(0.0, dollars))}
    return {"calls": 1, "verification_calls": 1} | cost


def for_hit(bill: Bill, kind: str, idle: float) -> dict[str, int]:
    """`idle` is the time since the entry was last asked for, which is when its prefix was last renewed."""
    counters = {"microseconds_saved": round(bill.seconds * 1e6)}
    credit = bill.warm if idle < bill.prefix_ttl else bill.cold
    if bill.uncached is None or credit is None:
        return counters | ({} if bill.local else {"unpriced_hits": 1})
    return counters | {"cost_uncached": _nano(bill.uncached), f"saved_{kind}": _nano(credit)}


def spend(counters: Counter[str]) -> Spend:
    exact, semantic, compression = (counters[f"saved_{kind}"] / NANO for kind in ("exact", "semantic", "compression"))
    uncached, paid, verification = (counters[f"cost_{kind}"] / NANO for kind in ("uncached", "paid", "verification"))
    provider_only = paid + exact + semantic + compression
    without_price = sum(counters[f"{kind}_calls"] for kind in ("local", "unpriced", "unbilled"))
    priced = uncached > 0 or counters["calls"] > without_price
    return Spend(
        calls=counters["calls"],
        no_cache=uncached if priced else None,
        provider_cache_only=provider_only if priced else None,
        with_askonce=paid + verification if priced else None,
        saved_exact=exact,
        saved_semantic=semantic,
        saved_prefix=round(uncached - provider_only, 9),
        saved_compression=compression,
        audits=counters["cost_audits"] / NANO,
        unpriced=counters["unpriced_calls"] + counters["unpriced_hits"],
        local_calls=counters["local_calls"],
        seconds_saved=counters["microseconds_saved"] / 1e6,
        prefix_tokens_reused=counters["prefix_tokens"],
        failed_calls=counters["failed_calls"],
        verification=verification,
        verification_calls=counters["verification_calls"],
    )


def _nano(dollars: float) -> int:
    return round(dollars * NANO)
