"""The proxy's connections to the providers, in small pools: a pool looks at all of its own twice for each call."""

from collections import Counter

import httpx2

_CALLS_PER_POOL, _MAX_POOLS = 16, 8
# Many servers close an idle connection after 5 s, and a call that is sent on it just then is lost.
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=8, keepalive_expiry=4)


class Clients:
    """HTTP clients that share the calls between them."""

    def __init__(self) -> None:
        tls = httpx2.create_ssl_context()
        self._clients = [httpx2.AsyncClient(limits=_LIMITS, verify=tls) for _ in range(_MAX_POOLS)]
        self._waiting: Counter[httpx2.AsyncClient] = Counter()

    async def send(self, request: httpx2.Request) -> httpx2.Response:
        """The first with room takes it, so light traffic keeps few connections, and keeps them warm."""
        client = min(self._clients, key=lambda each: self._waiting[each] // _CALLS_PER_POOL)
        self._waiting[client] += 1
        try:
            return await client.send(request, stream=True)
        finally:
            self._waiting[client] -= 1

    async def close(self) -> None:
        for client in self._clients:
            await client.aclose()
