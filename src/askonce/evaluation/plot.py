"""A sweep as a picture. This module needs the `plot` extra."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from askonce.evaluation.sweep import Outcome


def save_plot(path: Path, outcomes: Sequence[Outcome], max_error: float, chosen: Outcome | None) -> None:
    figure = Figure(figsize=(7, 6), layout="constrained")
    above, below = figure.subplots(2, sharex=True)
    for axes, label, colour, shares in (
        (above, "Valid pairs served", "tab:blue", {each.threshold: each.valid for each in outcomes}),
        (below, "Wrong answers per hit", "tab:red", {each.threshold: each.wrong for each in outcomes}),
    ):
        known = {threshold: share for threshold, share in shares.items() if share.of}
        lows, highs = ([share.interval[end] for share in known.values()] for end in (0, 1))
        axes.plot(list(known), [share.rate for share in known.values()], color=colour, clip_on=False)
        axes.fill_between(list(known), lows, highs, color=colour, alpha=0.15, label="95% interval")
        if chosen:
            axes.axvline(chosen.threshold, color="tab:green", label=f"chosen: {chosen.threshold:g}")
        axes.set_ylabel(label)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(alpha=0.3)
    below.axhline(max_error, color="black", linestyle="--", label=f"limit: {max_error * 100:g}%")
    below.set_xlabel("Threshold")
    for axes in (above, below):
        axes.set_ylim(bottom=0)
        axes.legend()
    figure.savefig(path, dpi=150)
