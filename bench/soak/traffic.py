"""What each library process does, and how it knows a right answer from a wrong one.

Every answer reads `tenant|question|version|padding`. What has been acknowledged is in shared memory, so a process
checks its reads against the writes and invalidations of all the others.
"""

import ctypes
import hashlib
import itertools
import json
import logging
import multiprocessing
import os
import random
import re
import threading
import time
from collections import Counter
from collections.abc import Sequence
from enum import IntEnum
from multiprocessing.connection import Connection
from multiprocessing.sharedctypes import RawArray, RawValue
from pathlib import Path

import httpx2

from askonce import Cache
from askonce.core.errors import StoreError
from bench.soak import purges
from bench.soak.bursts import BURST_CALLS, SHED
from demo.provider import Provider, Request, Script

Phase = IntEnum("Phase", ["CALM", "NODE_KILLED", "NODE_BACK", "STORE_FAILS", "RECOVERED", "OVERLOADED"], start=0)
PHASES = ("calm", "node killed", "node back", "store fails", "recovered", "overloaded")
VIOLATIONS = (
    "wrong answers",
    "cross-tenant answers",
    "invalidated entries served",
    "acknowledged writes lost",
    "model calls failed",
    "answers of bursts not stored",
    purges.LOST,
)
EVENTS = (
    *("node 0 hits", "node 1 hits", "forwarded", "streams", "calls to the dead node", "proxy entries invalidated"),
    *("library reads", "library hits by meaning", "get_or_compute calls", "writes acknowledged", "cascades"),
    "library calls refused",
    BURST_CALLS,
    SHED,
    *(purges.PURGED, purges.CALLS),
    *VIOLATIONS,
)

MOST_STEPS = 100_000
_MODEL, _PADDING = "soak-model", "padding " * 4 + "x" * 1000 + "."  # prose, since data never hits by meaning
_CHAINS, _LINKS = 3, 3  # of each process; each link is derived from the one before
_QUESTIONS = 6  # every tenant asks the same ones; the even ones get invalidated


class Board:
    """Shared by all the processes. Each cell has one writer, or writers that agree, so there is no lock."""

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self.phase, self.over = RawValue(ctypes.c_int), RawValue(ctypes.c_bool)
        self.events = [[RawArray(ctypes.c_long, len(EVENTS)) for _ in range(workers)] for _ in Phase]
        # Versions: the last written of each link; of each chain, the last whose invalidation began, and ended.
        self.written = RawArray(ctypes.c_long, workers * _CHAINS * _LINKS)
        self.doomed = RawArray(ctypes.c_long, workers * _CHAINS)
        self.invalidated = RawArray(ctypes.c_long, workers * _CHAINS)
        # When each of the provider's answers was known to be invalidated.
        self.withdrawn_at = RawArray(ctypes.c_double, 2 * workers * MOST_STEPS)

    def counts(self, phase: Phase) -> Counter[str]:
        return Counter({name: sum(row[index] for row in self.events[phase]) for index, name in enumerate(EVENTS)})


class SigningProvider(Provider):
    """Puts the caller's key and end user, the question and a serial number into each answer."""

    def __init__(self) -> None:
        super().__init__(self._signed, latency=0.005)
        self._caller, self._serials = threading.local(), itertools.count()

    def receive(self, request: Request) -> tuple[Script, str, Sequence[bytes]]:
        if request.body:  # askonce's request for the models has none
            self._caller.tenant = f"{request.headers['authorization'].split()[1]}/{request.json['user']}"
        return super().receive(request)

    def _signed(self, question: str) -> str:
        return _answer(self._caller.tenant, question[:100], next(self._serials))


def work(number: int, board: Board, store: str, project: Path, nodes: list[str], pipe: Connection) -> None:
    for name in [name for name in os.environ if name.startswith("ASKONCE_")]:
        del os.environ[name]
    logging.getLogger("askonce").setLevel(logging.CRITICAL)  # the faults are meant
    parent = multiprocessing.parent_process()
    with (
        Cache(store, operator=True, project=project, embedder=_embed, verifier="off") as cache,
        httpx2.Client(timeout=20, trust_env=False) as client,
    ):
        worker = _Worker(number, board, cache, client, nodes)
        pipe.send("started")
        for _ in range(MOST_STEPS):
            if board.over.value or not (parent and parent.is_alive()):
                break
            worker.step()
            time.sleep(0.002)
        for link in range(len(board.written)):
            worker.read(link)
    pipe.send((worker.lasting, worker.examples))


class _Worker:
    def __init__(self, number: int, board: Board, cache: Cache, client: httpx2.Client, nodes: list[str]) -> None:
        self._number, self._board, self._cache, self._client, self._nodes = number, board, cache, client, nodes
        self._random, self._serials = random.Random(number), itertools.count()
        self._chains: list[list[str]] = [[] for _ in range(_CHAINS)]
        self._began = Phase.CALM
        self.lasting: dict[str, str] = {}  # the answers, by id, of stored entries that nothing invalidates
        self.examples: list[str] = []

    def step(self) -> None:
        actions = (self._ask, self._read_any, self._extend_or_cascade, self._write_for_good, self._compute)
        self._began = Phase(self._board.phase.value)
        try:
            self._random.choices(actions, (8, 6, 4, 1, 1))[0]()
        except StoreError:
            self._count("library calls refused")

    def read(self, link: int) -> None:
        board, chain = self._board, link // _LINKS
        tenant, question = _place(link)
        invalidated, written = board.invalidated[chain], board.written[link]
        if reworded := self._random.random() < 0.3:
            found = self._cache.lookup(_MODEL, f"Please, {question.lower()}", namespace=tenant)
            entry = found.entry if found.hit else None
        else:
            entry = self._cache.get(_MODEL, question, namespace=tenant)
        self._count("library reads")
        version = self._version(entry.response, tenant, question) if entry else 0
        if entry and reworded:
            self._count("library hits by meaning")
        if entry and version <= invalidated:
            self._violation("invalidated entries served", f"{tenant}, {question} version {version}")
        if not reworded and version < written > board.doomed[chain]:
            self._violation("acknowledged writes lost", f"{tenant}, {question} version {written}")

    def _read_any(self) -> None:
        self.read(self._random.randrange(len(self._board.written)))

    def _extend_or_cascade(self) -> None:
        """A refused call may have taken effect or not, so the chain's next turn repeats it."""
        board, own = self._board, self._random.randrange(_CHAINS)
        ids, chain = self._chains[own], self._number * _CHAINS + own
        version = board.invalidated[chain] + 1
        if len(ids) < _LINKS:
            tenant, question = _place(link := chain * _LINKS + len(ids))
            answer = _answer(tenant, question, version)
            ids.append(self._cache.set(_MODEL, question, answer, namespace=tenant, derived_from=ids[-1:]).id)
            board.written[link] = version
            self._count("writes acknowledged")
        else:
            board.doomed[chain] = version
            self._cache.invalidate(ids[0], cascade=True, namespace=_place(chain * _LINKS)[0])
            board.invalidated[chain] = version
            ids.clear()
            self._count("cascades")

    def _write_for_good(self) -> None:
        tenant, question = f"team-{self._number}", f"Who signed contract {next(self._serials)}?"
        answer = _answer(tenant, question, 1)
        self.lasting[self._cache.set(_MODEL, question, answer, namespace=tenant).id] = answer
        self._count("writes acknowledged")

    def _compute(self) -> None:
        tenant = f"team-{self._random.randrange(self._board.workers)}"
        question = f"Who owns account {self._random.randrange(200)}?"
        try:
            text = self._cache.get_or_compute(_MODEL, question, lambda: _answer(tenant, question, 1), namespace=tenant)
        except Exception as error:
            return self._violation("model calls failed", f"get_or_compute raised {error!r}")
        self._version(text, tenant, question)
        return self._count("get_or_compute calls")

    def _ask(self) -> None:
        pick, board = self._random.randrange, self._board
        node, key, user, topic, stream = pick(2), f"sk-soak-{pick(2)}", f"user-{pick(2)}", pick(_QUESTIONS), pick(2)
        question = f"What does clause {topic} mean?"
        body = {"model": _MODEL, "messages": [{"role": "user", "content": question}], "user": user}
        began = time.monotonic()
        try:
            reply = self._client.post(
                f"{self._nodes[node]}/v1/chat/completions",
                json=body | {"stream": bool(stream)},
                headers={"authorization": f"Bearer {key}"},
            )
            text = _text(reply.raise_for_status(), bool(stream))
        except (httpx2.HTTPError, ValueError, LookupError) as error:
            dead = node == 1 and self._began <= Phase.NODE_KILLED <= board.phase.value
            if dead and isinstance(error, httpx2.TransportError):
                return self._count("calls to the dead node")
            return self._violation("model calls failed", f"node {node}: {error!r}")
        hit = reply.headers["cache-status"].startswith("askonce; hit")
        self._count(f"node {node} hits" if hit else "forwarded")
        if stream:
            self._count("streams")
        serial = self._version(text, f"{key}/{user}", question)
        if 0 < board.withdrawn_at[serial] < began:
            self._violation("invalidated entries served", f"node {node}, {reply.headers['cache-status']}")
        if hit and topic % 2:
            self.lasting[reply.headers["x-askonce-entry"]] = text
        elif hit and not pick(3) and self._cache.invalidate(reply.headers["x-askonce-entry"], True, namespace="*"):
            board.withdrawn_at[serial] = board.withdrawn_at[serial] or time.monotonic()
            self._count("proxy entries invalidated")
        return None

    def _version(self, text: str, tenant: str, question: str) -> int:
        parts = text.split("|")
        if len(parts) != 4 or (parts[1], parts[3]) != (question, _PADDING):
            self._violation("wrong answers", f"{text[:80]!r} for {question!r}")
            return 0
        if parts[0] != tenant:
            self._violation("cross-tenant answers", f"{parts[0]}'s for {tenant}")
        return int(parts[2])

    def _violation(self, name: str, detail: str) -> None:
        self._count(name)
        if len(self.examples) < 2:
            self.examples.append(f"{name}, as in the phase {PHASES[self._board.phase.value]!r}: {detail}")

    def _count(self, name: str) -> None:
        self._board.events[self._board.phase.value][self._number][EVENTS.index(name)] += 1


def _place(link: int) -> tuple[str, str]:
    """Its namespace and prompt. The prompts are the same in every namespace."""
    worker, number = divmod(link, _CHAINS * _LINKS)
    return f"team-{worker}", f"What is the summary of report {number}?"


def _answer(tenant: str, question: str, version: int) -> str:
    return f"{tenant}|{question}|{version}|{_PADDING}"


def _text(reply: httpx2.Response, stream: bool) -> str:
    if not stream:
        return str(reply.json()["choices"][0]["message"]["content"])
    *events, last = re.findall(r"^data: (.*)$", reply.text, re.MULTILINE)
    if last != "[DONE]":
        raise ValueError("the stream has no end")
    return "".join(choice["delta"].get("content") or "" for each in events for choice in json.loads(each)["choices"])


def _embed(texts: Sequence[str]) -> list[list[float]]:
    """Texts with the same words, case and "please" aside, get one vector; all others are far apart."""
    words = (" ".join(re.findall(r"\w+", text.lower().replace("please", ""))) for text in texts)
    return [[byte - 127.5 for byte in hashlib.shake_128(each.encode()).digest(64)] for each in words]
