"""Which requests ask for variety, so that each repeat within a run gets an answer of its own."""

from collections.abc import Mapping

from askonce.rules.admit import Decision
from askonce.rules.request import Traits

LEAST_TEMPERATURE = 0.5
_SEEDS = ("seed", "random_seed")
_NO_SEED = (None, -1)  # to llama.cpp and Ollama, -1 means a random one


def asks_for_variety(decision: Decision, fields: Mapping[str, object]) -> bool:
    """Some APIs keep these settings in an object of options."""
    if decision.request.profile.samples == "shared" or decision.bypass:
        return False
    places = [fields, *(each for each in fields.values() if isinstance(each, dict))]
    temperatures = (place.get("temperature") for place in places)
    is_hot = any(isinstance(each, int | float) and each >= LEAST_TEMPERATURE for each in temperatures)
    return is_hot and all(place.get(name) in _NO_SEED for place in places for name in _SEEDS)


def as_sample(number: int, traits: Traits) -> tuple[int | None, Traits]:
    """The number for the request's key, and its traits. The first sample is a request like any other."""
    return (None, traits) if number == 1 else (number, {**traits, "later sample": ""})
