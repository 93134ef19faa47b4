"""A caller's connection: uvicorn's, with one write for a whole reply, and no wait for an idle client at shutdown."""

import asyncio
import socket
from contextlib import suppress
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_POLL_SECONDS = 0.1
_MOST_HELD_BYTES = 16 * 1024


class Connection(HttpToolsProtocol):
    """The HTTP protocol of one connection."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._socket = transport.get_extra_info("socket")
        self.transport = cast(asyncio.Transport, _Gathering(transport, self.loop))

    def shutdown(self) -> None:
        super().shutdown()
        if self.scheme == "https":
            self._end_reading()

    def _end_reading(self) -> None:
        """Closing waits half a minute for the client to end its TLS session, which an idle one never does."""
        if self in self.connections and self.transport.is_closing():
            with suppress(OSError), self._socket.dup() as same:  # uvloop forbids it on its own
                same.shutdown(socket.SHUT_RD)  # what is still to be sent goes out all the same
        elif self in self.connections:
            self.loop.call_later(_POLL_SECONDS, self._end_reading)


class _Gathering:
    """A transport that holds the start of a reply until the loop's next round.

    A head that is sent without its body costs a system call, and wakes the client in vain.
    """

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._loop, self._held = transport, loop, b""
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if self._held:
            self._held += data
            if len(self._held) > _MOST_HELD_BYTES:  # so that a slow reader holds the writer back
                self._flush()
        elif data[:12] == b"HTTP/1.1 200":
            self._held = data
            self._loop.call_soon(self._flush)
        else:
            self._transport.write(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        held, self._held = self._held, b""
        if held and not self.is_closing():
            self._transport.write(held)
