"""The server's log: one JSON object a line, on stderr."""

import json
import logging
import time
import traceback
from collections.abc import Callable
from datetime import UTC, datetime

REPEAT_SECONDS = 60
_REMEMBERED = 1000

requests = logging.getLogger("askonce.requests")


def configure(level: str) -> None:
    logging.basicConfig(
        level=logging.ERROR if level == "error" else logging.WARNING, handlers=[JsonLines()], force=True
    )
    # Only askonce gets more talkative: libraries would log URLs, headers and bodies.
    logging.getLogger("askonce").setLevel(level.upper())
    logging.captureWarnings(True)


class JsonLines(logging.StreamHandler):  # type: ignore[type-arg]
    """Writes a fault once a minute at most; its next line says how many were left out."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        super().__init__()
        self._clock = clock
        self._faults: dict[tuple[object, ...], tuple[float, int]] = {}

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            fault = (record.name, record.getMessage(), record.exc_info and record.exc_info[0])
            quiet_until, left_out = self._faults.get(fault, (0.0, 0))
            if self._clock() < quiet_until:
                self._faults[fault] = (quiet_until, left_out + 1)
                return
            if len(self._faults) >= _REMEMBERED:
                self._faults.clear()
            self._faults[fault] = (self._clock() + REPEAT_SECONDS, 0)
            if left_out:
                record.fields = {"repeats": left_out}
        super().emit(record)

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage().removeprefix("askonce: ").strip(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            # Not the exception's text, which may quote a request.
            frames = traceback.extract_tb(error.__traceback__)
            line |= {"error": type(error).__name__, "stack": [f"{at.filename}:{at.lineno}" for at in frames]}
        return json.dumps(line)
