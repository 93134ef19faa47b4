"""What a config file that was merely found may set. It may be a stranger's, or the user's own protection."""

import logging
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Literal

from askonce.config.settings import RULES
from askonce.core.errors import ConfigError

log = logging.getLogger("askonce")

# Without these, askonce is no less strict or private. Any other key may protect the user, and is never just dropped.
_DISPENSABLE = {
    *("share_credentials", "share_end_users", "variables", "ignore_headers", "ignore_cookies", "ignore_no_store"),
    *("allowed_origins", "min_threshold", "verify_later", "trace_content", "provider_rules"),
    *("host", "port", "workers", "log_level"),
}
# Switching one of these off only takes hits or downloads away, whereas the verifier also refuses hits.
_OPTIONAL_MODELS = ("embedder", "reranker", "multilingual_embedder", "multilingual_verifier")


def screen(file: Path, given: Mapping[str, object], replaced: Collection[str]) -> dict[str, object]:
    """The settings to obey. `replaced` are the keys for which a variable or an argument wins anyway."""
    guarded = [key for key in given if key in RULES and RULES[key].trusted_only]
    fates = {key: "skip" if key in replaced else _fate(key, given[key], file) for key in guarded}
    why = "a config file found in a project may be a stranger's"
    how = "To trust this file, name it with config=, --config or ASKONCE_CONFIG."
    if refused := ", ".join(key for key in guarded if fates[key] == "stop"):
        raise ConfigError(f"{file} sets {refused}, which is unsafe both to ignore and to obey: {why}. {how}")
    for key in (key for key in guarded if fates[key] == "warn"):
        log.warning("%s: %r is ignored, since %s. %s", file, key, why, how)
    return {key: value for key, value in given.items() if fates.get(key, "obey") == "obey"}


def _fate(key: str, value: object, file: Path) -> Literal["obey", "warn", "stop"]:
    # Checking a function's name would import it, so a value is checked here only for the keys that need it.
    check, default = partial(RULES[key].apply, key, value, str(file)), RULES[key].default
    if key == "ignore_metadata":  # the list replaces the default one, so it can narrow, widen, or do both
        names = set(check())
        return "obey" if names <= set(default) else "warn" if names >= set(default) else "stop"
    if value == default or (key, value) == ("mode", "shadow") or (key in _OPTIONAL_MODELS and check() is None):
        return "obey"
    return "warn" if key in _DISPENSABLE else "stop"
