"""Every setting: the keys of the config file, the ASKONCE_* variables and `Cache(**settings)`."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from askonce.config import fields, profiles
from askonce.config.fields import setting
from askonce.config.profiles import Profile
from askonce.core import validation
from askonce.core.keys import ALL_NAMESPACES

EmbedFunction = Callable[[list[str]], Any]


def location(what: str, value: object) -> str:
    spelled = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(spelled, str) or not spelled or "\0" in spelled:
        raise validation.refuse(what, "a path or name", value)
    return spelled


def _model(what: str, value: object) -> str | None:
    off = value is None or value is False or (isinstance(value, str) and value.lower() in ("off", "false"))
    return None if off else location(what, value)


def _embedder(what: str, value: object) -> str | EmbedFunction | None:
    return value if callable(value) else _model(what, value)


def _verbs(what: str, value: object) -> tuple[str, ...]:
    verbs = validation.names(what, re.findall(r"[^,\s]+", value) if isinstance(value, str) else value)
    for verb in verbs:
        if not verb.isalpha():
            raise validation.refuse(f"each of {what}", "one word", verb)
    return verbs


def namespace(what: str, value: object) -> str:
    if value == ALL_NAMESPACES:
        raise validation.refuse(what, "the name of one namespace", value)
    return validation.name(what, value)


@dataclass(frozen=True)
class Settings:
    project: Path
    store: str = setting("", location, trusted_only=True, text=True)
    namespace: str = setting("default", namespace, trusted_only=True, text=True)

    ttl: float | None = setting(86_400, fields.lifetime)
    stale_while_revalidate: float = setting(0, validation.seconds)
    max_entries: int = setting(100_000, validation.count)
    max_bytes: int = setting(2**30, validation.count)

    default_profile: str = setting("default", validation.name, text=True)
    profiles: Mapping[str, Profile] = setting({}, profiles.check_tables)

    strict: bool = setting(False, validation.flag)
    operator_verbs: tuple[str, ...] = setting((), _verbs)

    embedder: str | EmbedFunction | None = setting(  # noqa: RUF009
        "Xenova/all-MiniLM-L6-v2", _embedder, trusted_only=True, text=True
    )
    verifier: str | None = setting("cross-encoder/nli-MiniLM2-L6-H768", _model, trusted_only=True, text=True)
    # How long a semantic call waits for a model's download. None: until it is done.
    model_wait: float | None = setting(None, validation.lifetime)

    def profile(self, name: object = None) -> Profile:
        chosen = self.default_profile if name is None else validation.choice("profile", name, self.profiles)
        return self.profiles[chosen]
