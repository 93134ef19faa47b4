"""Running the application on uvicorn."""

import signal
import socket
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import uvicorn

from askonce.cache import CLOSE_WAIT_SECONDS, Cache
from askonce.config.load import load_settings
from askonce.config.settings import Settings
from askonce.core.errors import ConfigError
from askonce.proxy import access, logs, workers
from askonce.proxy.app import App
from askonce.proxy.upstreams import base_urls
from askonce.wire.api import Vendor

SHUTDOWN_SECONDS = 120
# Lookups run Python in threads. At the default 5 ms, a hit would wait that long for its turn.
_SWITCH_SECONDS = 0.0002


def serve(arguments: dict[str, Any], announce: Callable[[str], None]) -> None:
    logs.configure("warning")  # reading the settings may warn
    settings = load_settings(arguments)
    access.check_exposure(settings)
    logs.set_level(settings.log_level)  # the handler stays, so opening the cache does not repeat those warnings
    # A request never waits for a download, unless the operator says that it may.
    arguments = {**arguments, "model_wait": settings.model_wait or 0}
    # Opened here for workers too, so that a store that cannot be used is one clear error.
    with Cache(**arguments) as cache, _listen(settings) as listener:
        announce(_banner(settings, listener.getsockname()[1], cache._engine.store.location))
        if settings.workers == 1:
            return _run(cache, listener)
        cache.close()
        work = partial(_work, arguments, settings.log_level)
        return workers.supervise(settings.workers, work, listener, SHUTDOWN_SECONDS + 2 * CLOSE_WAIT_SECONDS)


def _work(arguments: dict[str, Any], log_level: str, listener: socket.socket) -> None:
    logs.configure("error")  # the parent has given the warnings about the settings
    with Cache(**arguments) as cache:
        logs.set_level(log_level)
        _run(cache, listener)


def _run(cache: Cache, listener: socket.socket) -> None:
    config = uvicorn.Config(
        App(cache),
        interface="asgi3",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    sys.setswitchinterval(_SWITCH_SECONDS)
    # After its own orderly shutdown, uvicorn raises the signal again.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    uvicorn.Server(config).run([listener])


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        raise ConfigError(f"cannot listen on {settings.host} port {settings.port}: {error.strerror or error}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _banner(settings: Settings, port: int, store: str) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    lines = [f"askonce is listening on {address} in {settings.mode} mode, with its store in {store}", ""]
    replaying = settings.mode == "replay"
    paths: dict[Vendor, str] = {"openai": "/v1", "anthropic": ""}
    for vendor, path in paths.items():
        if replaying or (upstream := base_urls(settings).get(vendor)):
            lines.append(
                f"  export {vendor.upper()}_BASE_URL={address}{path}" + ("" if replaying else f"  # to {upstream}")
            )
    lines += ["", f"The dashboard is at {address}/"]
    if settings.needs_token:
        lines += ["", "Clients must send the access token in the X-Askonce-Token header."]
    return "\n".join(lines)
