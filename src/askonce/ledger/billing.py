"""Computing a call's cost from its reported usage."""

from collections.abc import Callable
from typing import NamedTuple

from askonce.ledger import prices
from askonce.ledger.accounts import Bill
from askonce.providers.base import Terms, Usage


class Pricing(NamedTuple):
    """Who sells the model, and how its prefix cache would treat the same request again."""

    vendor: str
    model: str
    url: str | None = None
    local: bool = False
    asked: Terms = Terms()  # what the request asked for, which stands where the reply does not say
    answered_by: str = ""  # the reply's name for the model, which may be known where a deployment's or an alias is not
    prefix_ttl: float = 0
    automatic_from: int | None = None  # the shortest prompt that is cached without being marked
    step: int = 1
    long_write_premium: float = 0


def bill(pricing: Pricing, usage: Usage | None, seconds: float, removed_share: float = 0) -> Bill:
    """`removed_share` is the length that compression removed, over the length that was sent."""
    if usage is None:
        return Bill(seconds, local=pricing.local)
    reused = sum(part.read for part in usage.parts)
    if pricing.local:
        return Bill(seconds, prefix_tokens=reused, local=True)
    usage = usage._replace(terms=usage.terms.otherwise(pricing.asked))
    for model in (pricing.model, pricing.answered_by):
        if (paid := prices.cost(pricing.vendor, model, usage, pricing.long_write_premium, pricing.url)) is not None:
            break
    else:
        return Bill(seconds, prefix_tokens=reused)

    def price(counted: Usage) -> float:
        return prices.cost(pricing.vendor, model, counted, url=pricing.url) or 0.0

    # Writes are left out: a premium that was avoided is not claimed.
    prompt_alone = Usage(usage.prompt, 0, usage.read, terms=usage.terms)
    return Bill(
        seconds,
        uncached=price(_reading(usage, lambda part: 0)),
        paid=paid,
        warm=price(_reading(usage, lambda part: _held(pricing, part))),
        cold=price(_reading(usage, lambda part: part.read)),
        prefix_ttl=pricing.prefix_ttl,
        compression=removed_share and removed_share * price(prompt_alone),
        prefix_tokens=reused,
    )


def _reading(usage: Usage, read: Callable[[Usage], int]) -> Usage:
    """The same call if it had written nothing to the prefix cache, and read so much."""

    def changed(part: Usage) -> Usage:
        media = tuple(each for each in part.media if read(part) == part.read or not each[0].startswith("cache_"))
        return Usage(part.prompt, part.output, read(part), model=part.model, media=media)

    return usage._replace(iterations=tuple(map(changed, usage.parts)))


def _held(pricing: Pricing, usage: Usage) -> int:
    """How much of the prompt the provider holds after the call."""
    held = usage.read + usage.written + usage.written_long
    if pricing.automatic_from is not None and usage.prompt >= pricing.automatic_from:
        return max(held, usage.prompt // pricing.step * pricing.step)
    return held
