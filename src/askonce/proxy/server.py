"""Running the application on uvicorn."""

import inspect
import multiprocessing
import os
import signal
import socket
import ssl
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from multiprocessing.process import BaseProcess
from typing import Any

import uvicorn
from uvicorn.supervisors import Multiprocess

from askonce.cache import CLOSE_WAIT_SECONDS, Cache
from askonce.config.load import load_settings
from askonce.config.settings import Settings
from askonce.core.errors import ConfigError
from askonce.gateway.recordings.folder import folder_of
from askonce.proxy import access, descriptors, logs, memory
from askonce.proxy.app import App
from askonce.proxy.connection import Connection
from askonce.proxy.provider_keys import ProviderKeys
from askonce.proxy.upstreams import configured
from askonce.rules.modes import MODES

SHUTDOWN_SECONDS = 120
# Lookups run Python in threads. At the default 5 ms a hit waits long for its turn, and far less costs throughput.
_SWITCH_SECONDS = 0.002


def serve(arguments: dict[str, Any], announce: Callable[[str], None]) -> None:
    logs.configure("warning")  # reading the settings may warn
    settings = load_settings(arguments)
    access.check_exposure(settings)
    _check_certificate(settings)
    ProviderKeys(settings)  # so that a mistake in them is one error, before any worker starts
    logs.set_level(settings.log_level)  # the handler stays, so opening the cache does not repeat those warnings
    # A request never waits for a download, unless the operator says that it may.
    arguments = {**arguments, "model_wait": settings.model_wait or 0}
    # Opened here for workers too, so that a store that cannot be used is one clear error.
    with Cache(**arguments) as cache, _listen(settings) as listener:
        folder_of(cache.internal.engine)  # and so is a recording that cannot be
        announce(_banner(settings, listener.getsockname()[1], cache.internal.engine.store.location))
        if settings.workers == 1:
            _tune_process()
            # After its own orderly shutdown, uvicorn raises the signal again.
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
            return uvicorn.Server(_config(App(cache, memory.freeze), settings)).run([listener])
        cache.close()
        # The arguments reach a worker through a pipe, so none shows on a command line.
        config = _config(partial(_worker_app, arguments, settings.log_level), settings, factory=True)
        takes_target = "target" in inspect.signature(Multiprocess).parameters  # as in older versions of uvicorn
        target: dict[str, Any] = {"target": uvicorn.Server(config).run} if takes_target else {}
        return _Supervisor(config, sockets=[listener], **target).run()


@contextmanager
def in_background(cache: Cache) -> Iterator[str]:
    """Serve from a thread of this process, on a free port of loopback. Gives the URL, and closes the cache."""
    settings = replace(cache.internal.engine.settings, host="127.0.0.1", port=0, workers=1, tls_cert=None, tls_key=None)
    server = uvicorn.Server(_config(App(cache), settings, loop="asyncio"))
    with _listen(settings) as listener:  # callers queue until it is up
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


class _Supervisor(Multiprocess):
    """uvicorn's worker supervisor, which here also logs a death, and waits for a shutdown only so long."""

    def keep_subprocess_alive(self) -> None:
        before = list(self.processes)
        for worker in before:  # while this end is open here too, a ping waits in vain for a worker that has just died
            worker.child_conn.close()
        with suppress(OSError, EOFError):  # older versions of uvicorn raise then, and find the death next time
            super().keep_subprocess_alive()
        for dead in (worker for worker in before if worker not in self.processes):
            logs.log.error("worker %s ended with status %s, and is being replaced", dead.pid, dead.process.exitcode)

    def terminate_all(self) -> None:
        self.sockets[0].close()  # or callers would queue for workers that accept no more
        super().terminate_all()

    def handle_int(self) -> None:
        if self.should_exit.is_set():  # both came since the last look, so the second is kept for `join_all`
            self.signal_queue.append(signal.SIGINT)
        super().handle_int()

    def join_all(self) -> None:
        """A second Ctrl-C ends the wait too."""
        deadline = time.monotonic() + SHUTDOWN_SECONDS + 2 * CLOSE_WAIT_SECONDS
        for worker in self.processes:
            while worker.process.is_alive() and time.monotonic() < deadline and signal.SIGINT not in self.signal_queue:
                worker.process.join(0.1)
            worker.kill()
            worker.join()


def _tune_process() -> None:
    sys.setswitchinterval(_SWITCH_SECONDS)
    memory.set_up()
    descriptors.raise_limit()


def _worker_app(arguments: dict[str, Any], log_level: str) -> App:
    def end_with_parent(parent: BaseProcess) -> None:
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=end_with_parent, args=(multiprocessing.parent_process(),), daemon=True).start()
    _tune_process()
    logs.configure("error")  # the parent has given the warnings about the settings
    try:
        cache = Cache(**arguments)
    except Exception:
        logs.log.exception("a worker failed")
        raise SystemExit(1) from None  # any status but uvicorn's own for a failed start, so that it is tried again
    logs.set_level(log_level)
    return App(cache, memory.freeze)


def _config(app: Callable[..., Any], settings: Settings, **more: Any) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        interface="asgi3",
        http=Connection,
        ws="websockets-sansio",
        ws_max_size=settings.max_body_bytes,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        timeout_worker_healthcheck=SHUTDOWN_SECONDS,
        workers=settings.workers,
        ssl_certfile=settings.tls_cert,
        ssl_keyfile=settings.tls_key,
        **more,
    )


def _check_certificate(settings: Settings) -> None:
    try:
        if settings.tls_cert or settings.tls_key:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(settings.tls_cert or "", settings.tls_key, "")
    except OSError as error:
        wanted = "tls_cert and tls_key must name a certificate and its key, as PEM files without a password"
        raise ConfigError(f"{wanted}: {error.strerror or error}") from None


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
    scheme = "https" if settings.tls_cert else "http"
    address = f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"
    as_text = settings.recordings and MODES[settings.mode].recording
    kept = f"its recordings in {settings.recordings}" if as_text else f"its store in {store}"
    lines = [f"askonce is listening on {address} in {settings.mode} mode, with {kept}", ""]
    for upstream in configured(settings):
        export = f"  export {upstream.vendor.base_url_variable}={address}{upstream.base_path}"
        lines.append(export if MODES[settings.mode].offline else f"{export}  # to {upstream.url}")
    lines += ["", f"The dashboard is at {address}/"]
    if settings.needs_token:
        lines += ["", "Clients must send the access token in the X-Askonce-Token header."]
    if settings.openai_key or settings.anthropic_key or settings.upstream_keys:
        lines += ["Where the server holds the provider's key, they may give the token as their API key instead."]
    return "\n".join(lines)
