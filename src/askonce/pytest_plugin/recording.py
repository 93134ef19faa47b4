"""What the `askonce_recording` fixture gives."""

import os
from concurrent.futures import wait
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

from askonce.cache import CLOSE_WAIT_SECONDS, Cache
from askonce.config.load import load_settings
from askonce.gateway.recordings.folder import folder_of
from askonce.providers.registry import VENDORS
from askonce.wrapping import wrap

Client = TypeVar("Client")

_AT_ROOT = ("openai", "anthropic")


class Recording:
    """The recorded LLM calls of a test run."""

    def __init__(self, project: Path, folder: Path, mode: str, masks: list[str]) -> None:
        settings: dict[str, Any] = {"project": project, "recordings": folder, "mode": mode, "embedder": None}
        configured = load_settings(settings)
        # Where the tests' own clients would have gone is where the server must go.
        urls = {
            name: getattr(configured, f"{name}_upstream") or os.environ.get(VENDORS[name].base_url_variable)
            for name in _AT_ROOT
        }
        settings |= {f"{name}_upstream": url or VENDORS[name].default_url for name, url in urls.items()}
        self._cache = Cache(**settings, mask=[*configured.mask, *masks], host="127.0.0.1")
        self._stack = ExitStack()
        self._stack.callback(self._cache.close)
        self._served: tuple[str, dict[str, str]] | None = None
        files = folder_of(self._cache.internal.engine)
        assert files
        self._folder = files
        self._found = files.files()  # now, so that a damaged file is one error

    def wrap(self, client: Client) -> Client:
        """A copy of a provider's client whose calls are replayed, or recorded."""
        return wrap(client, self._cache)

    def serve(self) -> tuple[str, dict[str, str]]:
        """The URL of a proxy on the same recordings, and the variables that send the SDKs there."""
        from askonce.proxy.server import in_background
        from askonce.proxy.upstreams import configured

        if self._served is None:
            engine = self._cache.internal.engine
            url, variables = self._stack.enter_context(in_background(self._cache)), dict[str, str]()
            for upstream in configured(engine.settings):
                variables.setdefault(upstream.vendor.base_url_variable, url + upstream.base_path)
            if engine.mode.offline:  # the SDKs refuse to start without a key
                keys = (f"{name.upper()}_API_KEY" for name in _AT_ROOT)
                variables |= {name: "not-needed" for name in keys if not os.environ.get(name)}
            self._served = url, variables
        return self._served

    def close(self) -> dict[str, list[str]]:
        """Which files were there, replayed and written, and what was missing."""
        folder = self._folder
        wait(list(folder.under_way.values()), CLOSE_WAIT_SECONDS)
        self._stack.close()
        usage: dict[str, Any] = {
            "found": self._found,
            "replayed": folder.replayed,
            "written": folder.written,
            "misses": folder.misses,
        }
        return {kind: [str(each) for each in items] for kind, items in usage.items()}
