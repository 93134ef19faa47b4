"""Prices, from the list that `genai-prices` ships. An unknown model has none: nothing is guessed."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from askonce.providers import model_names
from askonce.providers.base import Terms, Usage

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

_US_ONLY = 1.1  # on every token, for Anthropic's `inference_geo`; the list has no price for it
_GOOGLE_PRIORITY = 1.8  # on every token of every model; the list has it only for some
_UNLISTED_TIERS = ("provisioned_throughput", "offpeak")  # Vertex's: paid for in advance, or at rates not listed


def load() -> None:
    """Read the list now, so that no call has to wait for it."""
    cost("openai", "", Usage(1, 0))


def cost(vendor: str, model: str, usage: Usage, long_write_premium: float = 0, url: str | None = None) -> float | None:
    """The cost is in US dollars.

    `long_write_premium` is what a long-lived write costs above a default one, in input prices, for
    models whose long writes the list does not price. `url` tells a reseller from the vendor.
    """
    if usage.terms.tier in _UNLISTED_TIERS:
        return None
    total = 0.0
    for part in usage.parts:  # each apart, since a long prompt has higher rates
        tokens = _cost_of_tokens(vendor, _name_for(part, model), url, part, usage.terms, long_write_premium)
        if tokens is None:
            return None
        total += tokens * (_US_ONLY if usage.terms.region == "us" else 1)
    if usage.web_searches or usage.file_searches:
        searches = {"web_searches": usage.web_searches, "storage_searches": usage.file_searches}
        listed = _listed(vendor, model, url, usage.terms, searches)
        total += float(listed.total_price) if listed else 0
    return total


def _name_for(part: Usage, asked: str) -> str:
    """The name that was asked for may also say who sells the model, so it stands unless another model ran."""
    same = model_names.read(part.model).plain == model_names.read(asked).plain
    return asked if same or not part.model else part.model


def _cost_of_tokens(
    vendor: str, model: str, url: str | None, usage: Usage, terms: Terms, long_write_premium: float
) -> float | None:
    counts = {
        "input_tokens": usage.prompt,
        "output_tokens": usage.output,
        "cache_read_tokens": usage.read,
        "cache_write_tokens": usage.written + usage.written_long,
        "cache_write_1h_tokens": usage.written_long,
    }
    counts.update(usage.media)
    for kind in ("audio", "image", "video"):
        if tokens := counts.get(f"input_{kind}_tokens"):  # unless the reply says, it is cached as much as the rest
            counts.setdefault(f"cache_{kind}_read_tokens", tokens * usage.read // usage.prompt)
    if (listed := _listed(vendor, model, url, terms, counts)) is None:
        return None
    if terms.tier == "priority" and listed.provider.id == "google":
        return _GOOGLE_PRIORITY * (_cost_of_tokens(vendor, model, url, usage, terms._replace(tier=""), 0) or 0)
    total = float(listed.total_price)
    if usage.written_long and listed.model_price.cache_write_1h_mtok is None:
        plain = _cost_of_tokens(vendor, model, url, Usage(usage.prompt, 0), terms, 0) or 0.0
        total += long_write_premium * plain * usage.written_long / usage.prompt
    return total


def _listed(vendor: str, model: str, url: str | None, terms: Terms, counts: Any) -> "PriceCalculation | None":
    minute = datetime.now(UTC).replace(second=0, microsecond=0)  # some prices change with the date or the hour
    return _listed_at(minute, vendor, model, url, terms, **counts)


@lru_cache(maxsize=64)
def _listed_at(
    when: datetime, vendor: str, model: str, url: str | None, terms: Terms, **counts: Any
) -> "PriceCalculation | None":
    """A bill asks for four prices, which are mostly the same one."""
    import genai_prices  # a third of a second, which only the ledger should pay

    context = {"service_tier": terms.tier, "speed": terms.speed}
    if terms.tier in ("batch", "flex"):  # flex is sold at the batch rates, where the list has none of its own
        context["processing"] = "batch"
    for seller, name in _sellers(vendor, model, url):
        try:
            usage = genai_prices.Usage(**counts)
            return genai_prices.calc_price(usage, name, genai_request_timestamp=when, price_context=context, **seller)
        except (LookupError, ValueError):
            continue
    return None


def _sellers(vendor: str, model: str, url: str | None) -> Iterator[tuple[Any, str]]:
    """Whose list to look in, and under which name, the likeliest first."""
    name = model_names.read(model)
    if url:
        yield {"provider_api_url": url}, model
    for seller, sold_as in (*name.sellers, (vendor, model), (name.maker, name.plain)):
        if seller:
            yield {"provider_id": seller}, sold_as
