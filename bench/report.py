"""Timing, and printing results as Markdown tables."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from askonce.core.intervals import wilson

T = TypeVar("T")


def seconds(call: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - started


def side_by_side(items: Iterable[T], *calls: Callable[[T], object]) -> list[list[float]]:
    """Each call's times. They take turns, first place too, so that drift and warmth fall on all alike."""
    times: list[list[float]] = [[] for _ in calls]
    for turn, item in enumerate(items):
        for offset in range(len(calls)):
            which = (turn + offset) % len(calls)
            times[which].append(seconds(calls[which], item))
    return times


def duration(value: float) -> str:
    if value < 1e-3:
        return f"{value * 1e6:.0f} µs"
    return f"{value * 1e3:.3g} ms" if value < 1 else f"{value:.3g} s"


def p99(times: Sequence[float]) -> float:
    return statistics.quantiles(times, n=100, method="inclusive")[98]


def spread(times: Sequence[float]) -> str:
    return f"{duration(statistics.median(times))} (p99 {duration(p99(times))})"


def share(part: int, whole: int) -> str:
    if not whole:
        return "none"
    low, high = wilson(part, whole)
    return f"{part / whole:.1%} ({part}/{whole}; {low * 100:.1f}–{high * 100:.1f})"


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def ratio_row(what: str, ours: Sequence[float], against: str, theirs: Sequence[float], most: float) -> list[str]:
    ratio = statistics.median(ours) / statistics.median(theirs)
    return [
        what,
        spread(ours),
        f"{against}: {spread(theirs)}",
        f"{ratio:.2f}x, at most {most:g}x",
        verdict(ratio <= most),
    ]


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    print(f"\n## {title}\n")
    for row in cells:
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) + " |", flush=True)
