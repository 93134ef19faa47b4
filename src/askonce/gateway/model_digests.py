"""Asking a local server about a model's weights, so that new weights under an old name miss."""

import ipaddress
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import lru_cache, partial
from typing import NamedTuple
from urllib.parse import urlsplit

from cachetools import LRUCache

from askonce.core.text import digest
from askonce.engine.engine import Engine
from askonce.gateway.headers import read_cache_control
from askonce.gateway.steps import Get, Steps, work
from askonce.gateway.types import Incoming
from askonce.providers import ollama
from askonce.providers.base import Json, MalformedError
from askonce.providers.openai import models
from askonce.providers.parsing import compact, model_of, parse_object, pick

_NO_LIST = (404, 405, 501)
_NOT_NOW = (401, 403, 429, 503)
_QUICK_BYTES = 64 * 1024
# A server that tells nothing of its weights, such as a gateway, or that is too busy to tell, is left alone for a while.
_REST_SECONDS, _SLOW_SECONDS = 60, 1
_LOCAL_NAME = re.compile(r"[^.]+|.+\.(?:localhost|local|internal|svc|lan|home\.arpa)")


class _NotNowError(Exception):
    """One caller's key is wrong, or the server is busy or still loading its model."""


class _Listing(NamedTuple):
    """What a server has told."""

    digest_of: Callable[[str], str | None] | None = None  # without it, models are known by their names alone
    tells: bool = False  # of weights, so that it is asked before each request: a model can be replaced at any moment
    rests_until: float = 0


class ModelDigests:
    """Asks Ollama, and any server on a local network that copies OpenAI's or Anthropic's API."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._lock = engine, threading.Lock()
        # Also for when a server is down, and its stored answers are all there is.
        self._last: LRUCache[str, _Listing] = LRUCache(64)

    def added_to(self, incoming: Incoming) -> Steps[Incoming]:
        local = incoming.vendor.local or self._engine.settings.local_upstream
        url = _list_url(incoming.vendor.name, incoming.upstream, incoming.route, local)
        if url is None or incoming.url_members or incoming.deployment:
            return incoming
        with self._lock:
            listing = self._last.get(url)
        is_ollama = incoming.vendor.name == ollama.OLLAMA.name
        may_ask = is_ollama or "only-if-cached" not in incoming.headers.get("cache-control", "")
        if may_ask and not (listing and time.monotonic() < listing.rests_until):
            asked = read_cache_control(incoming.headers.get("cache-control", ""))
            takes_stale = bool(asked.get("stale_if_error", self._engine.settings.stale_if_error))
            listing = yield from self._refreshed(url, is_ollama, listing, takes_stale)
        if not (listing and listing.digest_of):
            return incoming
        try:
            request = yield from work(partial(parse_object, incoming.body), len(incoming.body) <= _QUICK_BYTES)
            return incoming._replace(model_digest=listing.digest_of(model_of(request)))
        except MalformedError:
            return incoming

    def _refreshed(self, url: str, is_ollama: bool, last: _Listing | None, takes_stale: bool) -> Steps[_Listing | None]:
        began, is_slow = time.monotonic(), False
        listing: _Listing | None
        try:
            listing = yield from (_ollamas(url) if is_ollama else _compatible(url))
        except Exception as fault:  # the request itself is about to show what is wrong
            is_slow = time.monotonic() - began >= _SLOW_SECONDS
            if last and last.tells and (is_slow or takes_stale or isinstance(fault, ConnectionError)):
                listing = last  # a server that is busy or down has loaded no other weights
            elif is_ollama or (last and last.tells):
                listing = _Listing(partial(ollama.digest_of, {}))
            else:
                listing = None if isinstance(fault, ConnectionError | _NotNowError) and not is_slow else _Listing()
            if not listing or (listing.digest_of and not is_slow):
                return listing or last
        if is_slow or not listing.tells:
            listing = listing._replace(rests_until=time.monotonic() + _REST_SECONDS)
        with self._lock:
            self._last[url] = listing
        return listing


def _ollamas(url: str) -> Steps[_Listing]:
    tags = yield from _read(url)
    return _Listing(partial(ollama.digest_of, tags), True) if "models" in tags else _Listing()


def _compatible(url: str) -> Steps[_Listing]:
    listing, root = (yield from _read(url)), url.removesuffix("/models").removesuffix("/v1")
    weights = models.weights_in(listing)
    if models.is_llama_cpp(listing):
        file = pick((yield from _read(f"{root}/props")), "model_path", "chat_template")
        weights = {name: said | file for name, said in weights.items()}
    elif models.may_be_ollama(listing) and (tags := (yield from _ollamas(root + ollama.TAGS))).tells:
        return tags

    def digest_of(model: str) -> str | None:
        """A server with one model answers to any name with it."""
        name = next(iter(weights)) if len(weights) == 1 else model
        return digest(compact([name, weights.get(name)])) if weights.get(name) or name != model else None

    tells = any(weights.values())
    return _Listing(digest_of if tells or len(weights) == 1 else None, tells)


def _read(url: str) -> Steps[Json]:
    """Empty if the server has no such route."""
    result: Future[tuple[int, bytes]] = Future()
    yield Get(url, result)
    status, body = result.result()
    if status != 200 and status not in _NO_LIST:
        raise _NotNowError if status in _NOT_NOW else MalformedError("the server did not list its models")
    return parse_object(body) if status == 200 else {}


@lru_cache(maxsize=256)
def _list_url(vendor: str, url: str, route: str, local: bool) -> str | None:
    base = url.removesuffix(route)
    if vendor == ollama.OLLAMA.name:
        return base.removesuffix("/v1") + ollama.TAGS
    host = urlsplit(url).hostname or ""
    try:
        local = local or not ipaddress.ip_address(host).is_global
    except ValueError:
        local = local or bool(_LOCAL_NAME.fullmatch(host))
    return f"{base}/models" if local and vendor in ("openai", "anthropic") else None
