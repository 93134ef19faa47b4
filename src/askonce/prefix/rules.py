"""The providers' caching rules, read from `rules.toml` and the user's file over it."""

import re
import tomllib
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from askonce.core import validation
from askonce.core.errors import ConfigError
from askonce.providers import model_names

# Where a model's minimum is not known, only a prefix this long is sure to be cached.
SAFE_MINIMUM = 4096

# A gateway that offers a model through another vendor's API translates the request to this one.
_HOME_APIS = {"anthropic": "messages", "openai": "chat"}
_COUNTS = ("minimum", "slots", "lookback", "step")
_DURATION = re.compile(r"(\d{1,6})([smhd])")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


@dataclass(frozen=True)
class Lifetime:
    """A cache lifetime that a provider offers, and its write price relative to plain input."""

    name: str
    seconds: float
    write: float


@dataclass(frozen=True)
class ModelRules:
    """How a provider caches prompts for one model."""

    breakpoints: str = "unknown"  # taken to cache leading bytes by itself, as local servers do
    minimum: int | None = None
    slots: int = 0
    lookback: int | None = None
    step: int = 1
    lifetimes: tuple[Lifetime, ...] = ()
    instructions_last: bool = False

    @property
    def takes_markers(self) -> bool:
        return self.breakpoints in ("explicit", "implicit")

    @property
    def safe_minimum(self) -> int:
        return self.minimum or SAFE_MINIMUM

    @property
    def long_write_premium(self) -> float:
        """What a long-lived write costs above a default one, in input prices."""
        return self.lifetimes[-1].write - self.lifetimes[0].write if self.lifetimes else 0

    def lifetime(self, name: str | None) -> Lifetime | None:
        """Finds the named one, or else the default. An unlisted duration, such as `2h`, is taken at its word."""
        if not self.lifetimes:
            return None
        if listed := next((each for each in self.lifetimes if each.name == name), None):
            return listed
        if found := _DURATION.fullmatch(name or ""):
            return Lifetime(found[0], int(found[1]) * _SECONDS[found[2]], self.lifetimes[-1].write)
        return self.lifetimes[0]


class Rules:
    """The prompt-caching rules of all models: the built-in table plus the user's overrides."""

    def __init__(self, override: str | Path | None = None) -> None:
        built_in = tomllib.loads(files(__package__).joinpath("rules.toml").read_text("utf-8"))
        try:
            overrides = tomllib.loads(Path(override).expanduser().read_text("utf-8-sig")) if override else {}
            _check_keys(overrides, "date families models")
            families = built_in["families"]
            for name, table in overrides.get("families", {}).items():
                families[name] = families.get(name, {}) | table
            self._models = [_model(table, families) for table in [*overrides.get("models", []), *built_in["models"]]]
        except KeyError as error:
            raise ConfigError(f"{override}: {error} is missing or unknown") from None
        except (OSError, ValueError, TypeError, AttributeError, re.error) as error:
            raise ConfigError(f"{override} cannot be read as provider rules: {error}") from None
        self.of = lru_cache(maxsize=256)(self._find)

    def _find(self, api: str, model: str) -> ModelRules:
        name = model_names.read(model)
        for match, by_api in self._models:
            rules = by_api.get(api) or by_api.get(_HOME_APIS.get(name.maker or "", api))
            if rules and (match.search(model) or match.search(name.plain)):
                return rules
        return ModelRules()


@cache
def built_in() -> Rules:
    return Rules()


def _model(table: dict[str, Any], families: dict[str, Any]) -> tuple[re.Pattern[str], dict[str, ModelRules]]:
    merged = families[table["family"]] | table
    _check_keys(merged, "match family breakpoints apis minimum slots lookback step lifetimes instructions_last")
    counts = {key: validation.count(key, merged[key]) for key in _COUNTS if key in merged}
    kind = validation.choice("breakpoints", merged["breakpoints"], ("explicit", "implicit", "automatic"))
    if not isinstance(last := merged.get("instructions_last", False), bool):
        raise ValueError("instructions_last must be true or false")

    def lifetimes(api: str) -> tuple[Lifetime, ...]:
        return tuple(
            Lifetime(
                each["name"],
                validation.seconds("seconds", each["seconds"]),
                validation.number("write", each["write"], 1, 100, "1 or more"),
            )
            for each in merged["lifetimes"]
            if api in each.get("apis", [api])
        )

    return re.compile(table["match"]), {
        api: ModelRules(kind, lifetimes=lifetimes(api), instructions_last=last, **counts) for api in merged["apis"]
    }


def _check_keys(table: dict[str, Any], known: str) -> None:
    for key in table.keys() - set(known.split()):
        raise KeyError(key)
