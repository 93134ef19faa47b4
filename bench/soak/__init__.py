"""Two proxy nodes and several library processes on one store, while a node is killed and the store fails."""

import multiprocessing
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from askonce import Cache
from bench import data, postgres, report
from bench.servers import resident_mib
from bench.soak import bursts, faults, purges, traffic
from bench.soak.traffic import PHASES, VIOLATIONS, Board, Phase

MOST_GROWTH_MIB = 24
_PATIENCE_SECONDS = 40
_SURVIVOR = "the surviving node"

# What each phase must have seen; a soak in which these never happened would prove nothing.
_WORKING = ("node 0 hits", "node 1 hits", "streams", "writes acknowledged", "cascades", "proxy entries invalidated")
_NEEDED = {
    Phase.CALM: (*_WORKING, "library hits by meaning"),
    Phase.NODE_KILLED: ("node 0 hits", "calls to the dead node"),
    Phase.NODE_BACK: _WORKING,
    Phase.STORE_FAILS: ("library calls refused", "forwarded", "get_or_compute calls"),
    Phase.RECOVERED: _WORKING,
}
_WITH_BURSTS = (Phase.CALM, Phase.STORE_FAILS, Phase.RECOVERED)


@dataclass
class Outcome:
    title: str
    counts: list[Counter[str]] = field(default_factory=list)  # by phase
    seconds: list[float] = field(default_factory=list)  # by phase, without the restarts
    memory: dict[str, tuple[float, float]] = field(default_factory=dict)  # MiB, early and late
    # Of the surviving node. A burst opens connections and fills their page caches, which is no leak.
    growth_in_bursts: float = 0
    problems: list[str] = field(default_factory=list)
    verified: int = 0
    entries: int = 0


def run() -> None:
    seconds = 30 if data.long else 4
    for soak in (on_sqlite, on_postgres):
        show(outcome := soak(seconds))
        if outcome.problems:
            raise RuntimeError(f"the soak failed: {outcome.problems}")


def on_sqlite(seconds: float, workers: int = 6, burst_share: float = 1) -> Outcome:
    with faults.small_disk() as disk:
        title = f"Soak on SQLite: 2 nodes and {workers} library processes; the disk fills ({disk.kind})"
        return _soak(title, str(disk.folder / "store"), workers, seconds, burst_share, disk.full)


def on_postgres(seconds: float, workers: int = 3, burst_share: float = 1) -> Outcome:
    with postgres.Server("fsync=on") as server:
        title = f"Soak on PostgreSQL: 2 nodes and {workers} library processes; the database crashes"
        return _soak(title, server.url, workers, seconds, burst_share, lambda _: faults.crashed(server))


def show(outcome: Outcome) -> None:
    rows = [[name, *(counts[name] for counts in outcome.counts)] for name in traffic.EVENTS]
    report.table(outcome.title, ["", *PHASES], [["seconds", *map(round, outcome.seconds)], *rows])
    print(f"\n{outcome.verified} lasting writes looked for afterwards; `check` went through {outcome.entries} entries.")
    for name, (early, late) in outcome.memory.items():
        print(f"Resident memory of {name}: {early:.1f} MiB after the first phase, {late:.1f} MiB after the last.")
    print(f"{outcome.growth_in_bursts:.1f} MiB of the node's growth came during bursts.")
    print("\n".join(outcome.problems) or "No problem found.")


def _soak(
    title: str,
    store: str,
    workers: int,
    seconds: float,
    burst_share: float,
    outage: Callable[[list[int]], AbstractContextManager[None]],
) -> Outcome:
    outcome, context = Outcome(title), multiprocessing.get_context("spawn")
    board = Board(workers)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="askonce-soak-")))
        provider = stack.enter_context(traffic.SigningProvider())
        survivor, victim = nodes = [stack.enter_context(faults.Node(store, provider.url, scratch)) for _ in range(2)]
        for node in nodes:
            node.wait_until_ready()
        pipes, pids = [], []
        for number in range(workers):
            ours, theirs = context.Pipe(duplex=False)
            arguments = (number, board, store, scratch, [node.url for node in nodes], theirs)
            process = context.Process(target=traffic.work, args=arguments)
            process.start()
            stack.callback(process.join)
            stack.callback(process.kill)
            theirs.close()
            assert process.pid is not None
            pipes.append(ours)
            pids.append(process.pid)

        in_bursts = [Counter[str]() for _ in Phase]

        def spend(phase: Phase) -> None:
            board.phase.value, began = phase, time.monotonic()
            time.sleep(seconds)
            if missing := _wait_for(board, phase, _NEEDED[phase]):
                outcome.problems.append(f"never seen in the phase {PHASES[phase]!r}: {', '.join(missing)}")
            if phase in _WITH_BURSTS:
                before = resident_mib(survivor.pid)
                in_bursts[phase] = bursts.send(survivor.url, phase.name, burst_share, phase != Phase.STORE_FAILS)
                if phase != Phase.CALM:
                    outcome.growth_in_bursts += resident_mib(survivor.pid) - before
            outcome.seconds.append(time.monotonic() - began)

        for pipe in pipes:
            if not pipe.poll(_PATIENCE_SECONDS):
                raise RuntimeError("a library process did not start")
            pipe.recv()
        spend(Phase.CALM)
        watched = {_SURVIVOR: survivor.pid, "a library process": pids[0]}
        early = {name: resident_mib(pid) for name, pid in watched.items()}
        board.phase.value = Phase.NODE_KILLED  # first, so that every call the kill breaks is known as such
        with victim.killed():
            spend(Phase.NODE_KILLED)
        spend(Phase.NODE_BACK)
        board.phase.value = Phase.STORE_FAILS
        with outage([survivor.pid, victim.pid, *pids]):
            spend(Phase.STORE_FAILS)
        spend(Phase.RECOVERED)
        outcome.memory = {name: (early[name], resident_mib(pid)) for name, pid in watched.items()}
        # Not earlier, or the pages that it frees would let writes go on while the disk is full.
        in_bursts[Phase.RECOVERED] += purges.run(store, victim.url, scratch, burst_share)
        with faults.Node(store, provider.url, scratch, models=True) as matching:
            matching.wait_until_ready()
            board.phase.value, began = Phase.OVERLOADED, time.monotonic()
            in_bursts[Phase.OVERLOADED] = bursts.overload(matching.url, burst_share)
            outcome.seconds.append(time.monotonic() - began)
            matching.stop()
        if not in_bursts[Phase.OVERLOADED][bursts.SHED]:
            outcome.problems.append("the overload never made the node shed a lookup")
        board.over.value = True
        lasting: dict[str, str] = {}
        for pipe in pipes:
            if not pipe.poll(_PATIENCE_SECONDS):
                raise RuntimeError("a library process did not stop")
            written, examples = pipe.recv()
            lasting |= written
            outcome.problems += examples
        outcome.counts = [board.counts(phase) + in_bursts[phase] for phase in Phase]
        for node in nodes:
            node.stop()
        _judge(outcome, store, scratch, lasting)
    return outcome


def _wait_for(board: Board, phase: Phase, events: Sequence[str]) -> list[str]:
    """Those that did not happen in time."""
    deadline = time.monotonic() + _PATIENCE_SECONDS / 2
    while True:
        counts = board.counts(phase)
        missing = [event for event in events if not counts[event]]
        if not missing or time.monotonic() > deadline:
            return missing
        time.sleep(0.05)


def _judge(outcome: Outcome, store: str, scratch: Path, lasting: dict[str, str]) -> None:
    with Cache(store, operator=True, project=scratch, embedder="off", verifier="off") as cache:
        for id, answer in lasting.items():
            entry = cache.entry(id, namespace="*")
            outcome.counts[-1]["acknowledged writes lost"] += entry is None or entry.response != answer
        checked = cache.check()
    outcome.verified, outcome.entries = len(lasting), checked.entries
    outcome.problems += [f"check: {each}" for each in (*checked.problems, *checked.repairs)]
    total = sum(outcome.counts, Counter[str]())
    outcome.problems += [f"{total[name]} {name}" for name in VIOLATIONS if total[name]]
    for name, (early, late) in outcome.memory.items():
        if (growth := late - early - (outcome.growth_in_bursts if name == _SURVIVOR else 0)) > MOST_GROWTH_MIB:
            outcome.problems.append(f"{name} grew by {growth:.0f} MiB, bursts aside")
