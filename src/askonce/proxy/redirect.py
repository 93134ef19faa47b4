"""Sending a program's calls through a recording, by the variables from which its SDKs read their base URLs."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from askonce.cache import Cache
from askonce.config.load import load_settings
from askonce.config.settings import RULES
from askonce.providers.registry import VENDORS

_AT_ROOT = ("openai", "anthropic")
_OLDER = "OPENAI_API_BASE"  # LangChain prefers it, and LlamaIndex reads no other


def open_recording(settings: Mapping[str, Any], masks: Iterable[str]) -> Cache:
    """A cache with no model, whose upstreams are where the program's own clients would have gone."""
    configured, more = load_settings(settings), dict[str, Any]()
    named = {each.api for each in configured.upstreams.values()}
    for name, vendor in VENDORS.items():
        url = _url_in(vendor.base_url_variable) or (_url_in(_OLDER) if name == "openai" else None)
        if name in _AT_ROOT:
            more[f"{name}_upstream"] = getattr(configured, f"{name}_upstream") or url or vendor.default_url
        elif name not in named and (url or name != "azure"):  # which has no usual address
            more.setdefault("upstreams", {})[name] = f"{name}:{url or vendor.default_url}"
    if (older := _url_in(_OLDER)) and older != (_url_in("OPENAI_BASE_URL") or older):
        more.setdefault("upstreams", {})[_OLDER] = f"openai:{older}"
    # The program has its own keys, and knows nothing of a server's tokens.
    more |= dict.fromkeys(("embedder", "token", "openai_key", "anthropic_key")) | {"tokens": {}, "upstream_keys": {}}
    return Cache(**settings, **more, mask=[*configured.mask, *masks], host="127.0.0.1")


@contextmanager
def serving(cache: Cache) -> Iterator[tuple[str, dict[str, str]]]:
    """Gives the server's URL and the variables that send the SDKs there, and closes the cache."""
    from askonce.proxy.server import in_background
    from askonce.proxy.upstreams import configured

    engine, variables = cache.internal.engine, dict[str, str]()
    with in_background(cache) as url:
        for upstream in configured(engine.settings):
            variable = _OLDER if upstream.name == _OLDER else upstream.vendor.base_url_variable
            variables.setdefault(variable, url + upstream.base_path)
        variables.setdefault(_OLDER, variables["OPENAI_BASE_URL"])
        if any(name.lower() in ("http_proxy", "all_proxy") for name in os.environ):  # it could not reach this server
            direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or "localhost"
            variables |= dict.fromkeys(("no_proxy", "NO_PROXY"), direct if direct == "*" else f"{direct},127.0.0.1")
        if engine.mode.offline:  # the SDKs refuse to start without a key
            keys = (f"{name.upper()}_API_KEY" for name in _AT_ROOT)
            variables |= {name: "not-needed" for name in keys if not os.environ.get(name)}
        yield url, variables


def _url_in(variable: str) -> str | None:
    if not (url := os.environ.get(variable)):
        return None
    if variable == "OLLAMA_HOST" and "://" not in url:  # a host, with or without a port
        url = f"http://{'127.0.0.1' * url.startswith(':')}{url}{'' if ':' in url else ':11434'}"
    return str(RULES["openai_upstream"].apply("its value", url, variable))
