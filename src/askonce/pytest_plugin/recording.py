"""What the `askonce_recording` fixture gives."""

import re
from collections.abc import Callable, Collection
from concurrent.futures import wait
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from askonce.cache import CLOSE_WAIT_SECONDS
from askonce.core.text import digest
from askonce.gateway.recordings.folder import Run, folder_of
from askonce.proxy import redirect
from askonce.pytest_plugin.tools import recorded
from askonce.wrapping import wrap

Client = TypeVar("Client")


class Recording:
    """The recorded LLM calls of a test run."""

    def __init__(self, project: Path, folder: Path, mode: str, masks: list[str]) -> None:
        settings = {"project": project, "recordings": folder, "mode": "replay" if mode == "replay-only" else "record"}
        self._cache, self._live_from = redirect.open_recording(settings, masks), 1 if mode == "record-all" else None
        self._stack, self._misses = ExitStack(), list[str]()
        self._stack.callback(self._cache.close)
        self._served: tuple[str, dict[str, str]] | None = None
        files = folder_of(self._cache.internal.engine)
        assert files
        self._folder = files
        self._found = {each.path for each in files.files()}  # now, so that a damaged file is one error

    def wrap(self, client: Client) -> Client:
        """A copy of a provider's client whose calls are replayed, or recorded."""
        return wrap(client, self._cache)

    def tool(self, function: Callable[..., Any] | None = None, *, ignore: Collection[str] = ()) -> Any:
        """A decorator that records what a function returns or raises. `ignore` names arguments that do not count."""
        decorate = partial(recorded, self._folder, ignore)
        return decorate(function) if function else decorate

    def serve(self) -> tuple[str, dict[str, str]]:
        """The URL of a proxy on the same recordings, and the variables that send the SDKs there."""
        self._served = self._served or self._stack.enter_context(redirect.serving(self._cache))
        return self._served

    def begin(self, test: str) -> None:
        """From now on, calls are this test's steps."""
        path, _, name = test.partition("::")
        plain = re.sub(r"[^\w.-]+", "-", name.replace("::", "."), flags=re.ASCII)[:80].strip("-.")
        if plain != name.replace("::", "."):  # or two sets of parameters could get one name
            plain += f"-{digest(name)[:8]}"
        parts = [each for each in path.removeprefix("tests/").removesuffix(".py").split("/") if each not in ("", "..")]
        # A test may continue the response of a shared fixture.
        self._folder.run = Run("/".join([*parts, plain]), self._live_from, chains=self._folder.run.chains)

    def take_misses(self) -> list[str]:
        run = self._folder.run
        misses, run.misses = run.misses, []
        self._misses += [f"{run.scope}, {each}" for each in misses]
        return misses

    def end(self, passed: bool) -> None:
        """A test that was recorded again loses the steps that it no longer takes."""
        folder = self._folder
        wait([call.ended for call in folder.under_way.copy() if call.concluded.done()], CLOSE_WAIT_SECONDS)
        if passed and self._live_from and folder.run.course:
            stale = {each for each in self._found if each.parent == folder.run.course[0].parent} - folder.written
            for path in stale:
                path.unlink(missing_ok=True)

    def close(self) -> dict[str, list[str]]:
        """Which files were there, replayed and written, and what was missing."""
        folder = self._folder
        wait([call.ended for call in folder.under_way.copy()], CLOSE_WAIT_SECONDS)
        self._stack.close()
        usage = {"found": self._found, "replayed": folder.replayed, "written": folder.written}
        return {kind: list(map(str, paths)) for kind, paths in usage.items()} | {"misses": self._misses}
