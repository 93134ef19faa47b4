"""Callers on bare sockets, which leave the cores to the server: a burst of requests, and a steady probe."""

import asyncio
import json
import multiprocessing
import random
import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import NamedTuple
from urllib.parse import urlsplit

from bench.servers import HEADERS

ROUTE = "/v1/chat/completions"
_PROBE_PAUSE_SECONDS = 0.002
_PATIENCE_SECONDS = 120
_SUBJECTS = "invoice parcel router contract garden engine ticket ledger kitchen library harbour printer".split()
_VERBS = "delays replaces covers follows needs changes blocks explains".split()


class Result(NamedTuple):
    """What one caller of a burst saw. Times are from when its call was due."""

    first_byte: float
    total: float
    reply: bytes  # as it was sent, with its head

    @property
    def ok(self) -> bool:
        return self.reply.startswith(b"HTTP/1.1 200") and b"[DONE]" in self.reply[-40:]

    @property
    def hit(self) -> bool:
        return b"cache-status: askonce; hit" in self.reply[:2000]

    @property
    def was_shed(self) -> bool:
        return b"nothing was matched by meaning" in self.reply[:2000]


def question(seed: object, length: int = 0) -> str:
    """A question of its own for each seed, followed by notes up to that length."""
    pick = random.Random(str(seed))
    parts = [f"Why does the {pick.choice(_SUBJECTS)} of order {pick.randrange(10**9)} need a {pick.choice(_SUBJECTS)}?"]
    for _ in range(length // 40):
        parts.append(f"The {pick.choice(_SUBJECTS)} {pick.choice(_VERBS)} the {pick.choice(_SUBJECTS)} in week")
        parts.append(f"{pick.randrange(52)}.")
    return " ".join(parts)


def body_of(text: str, **more: object) -> bytes:
    messages = [{"role": "user", "content": text}]
    return json.dumps({"model": "gpt-4o-mini", "messages": messages, "stream": True, **more}).encode()


def post(body: bytes, headers: Mapping[str, str] = {}) -> bytes:
    lines = {**HEADERS, "host": "127.0.0.1", "content-length": len(body), **headers}
    head = "".join(f"{name}: {value}\r\n" for name, value in lines.items())
    return f"POST {ROUTE} HTTP/1.1\r\n{head}\r\n".encode() + body


def burst(url: str, bodies: Sequence[bytes], headers: Mapping[str, str] = {}, seconds: float = 0) -> list[Result]:
    """Each on a connection of its own: all at once, or at random moments within so many seconds."""
    pick = random.Random(0)
    delays = sorted(pick.uniform(0, seconds) for _ in bodies)
    requests = [post(body, {"connection": "close", **headers}) for body in bodies]

    async def call(request: bytes, began: float) -> Result:
        first_byte, reply = float("inf"), b""
        await asyncio.sleep(began - time.perf_counter())
        with suppress(OSError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
                try:
                    writer.write(request)
                    reply = await reader.read(2**16)
                    first_byte = time.perf_counter() - began
                    reply += await reader.read()
                finally:
                    writer.close()
        return Result(first_byte, time.perf_counter() - began, reply)

    async def call_all() -> list[Result]:
        began = time.perf_counter()
        return await asyncio.gather(*(call(each, began + delay) for each, delay in zip(requests, delays, strict=True)))

    return asyncio.run(call_all())


@contextmanager
def probing(url: str, requests: Sequence[bytes]) -> Iterator[list[list[float]]]:
    """Another process sends these in turn, one at a time. Afterwards the list holds each one's times."""
    context, times = multiprocessing.get_context("fork"), list[list[float]]()
    ours, theirs = context.Pipe()
    process = context.Process(target=_probe, args=(url, requests, theirs), daemon=True)
    process.start()
    theirs.close()
    ours.recv()
    try:
        yield times
    finally:
        ours.send("stop")
        times += ours.recv()
        process.join()


def _probe(url: str, requests: Sequence[bytes], pipe: Connection) -> None:
    times: list[list[float]] = [[] for _ in requests]
    with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as connection, connection.makefile("rb") as reader:
        pipe.send("started")
        while not pipe.poll():
            for request, taken in zip(requests, times, strict=True):
                began = time.perf_counter()
                connection.sendall(request)
                head = b"".join(iter(reader.readline, b"\r\n"))
                reader.read(int(head.partition(b"content-length: ")[2].split()[0]))
                taken.append(time.perf_counter() - began)
                if not head.startswith(b"HTTP/1.1 200") or b"fwd=" in head:
                    raise RuntimeError(f"the probe got {head!r}")
                time.sleep(_PROBE_PAUSE_SECONDS)
    pipe.send(times)
