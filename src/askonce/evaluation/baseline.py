"""What each logged call costs with the provider's prefix cache alone."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from askonce.ledger import prices
from askonce.prefix.layout import Layout
from askonce.providers.base import Usage


class Charge(NamedTuple):
    """The billable usage of one logged call."""

    vendor: str
    models: tuple[str, ...]  # as asked for and as answered: a deployment's own name has no price
    usage: Usage
    estimated: bool  # from the length of the texts
    prefixes: tuple[tuple[bytes, int], ...]  # what the provider would keep, and its length in tokens
    prefix_ttl: float
    long_write_premium: float


def charge_for(layout: Layout, reported: Usage | None, output_tokens: int, answered_by: str = "") -> Charge:
    usage, rules = reported or Usage(max(1, layout.tokens), output_tokens), layout.rules
    prefixes = []
    for at, block in enumerate(layout.blocks):
        tokens = usage.prompt * block.end // max(1, layout.tokens)
        if (not rules.takes_markers or at in layout.breakpoints) and tokens >= rules.safe_minimum:
            prefixes.append((block.prefix, tokens // rules.step * rules.step))
    models = (layout.model, answered_by)
    return Charge(layout.vendor, models, usage, reported is None, tuple(prefixes), layout.ttl, rules.long_write_premium)


def provider_prices(calls: Iterable[tuple[float, Charge]]) -> Iterator[float | None]:
    """Gives each call's cost in dollars, or None for a model without a price. The calls must be in order of time."""
    last_sent: dict[bytes, float] = {}
    for time, charge in calls:
        usage, held = charge.usage, 0
        for prefix, tokens in charge.prefixes:
            if prefix in last_sent and time - last_sent[prefix] < charge.prefix_ttl:
                held = tokens
            last_sent[prefix] = time
        if not (usage.read or usage.written or usage.written_long):  # else the provider has said what it held
            usage = usage._replace(read=held)
        costs = (prices.cost(charge.vendor, model, usage, charge.long_write_premium) for model in charge.models)
        yield next((cost for cost in costs if cost is not None), None)
