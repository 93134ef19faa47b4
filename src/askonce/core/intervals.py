"""Confidence intervals for proportions."""

from math import sqrt

_Z = 1.959963984540054  # 95% of a normal distribution lies within so many standard deviations


def wilson(successes: int, trials: int) -> tuple[float, float]:
    """The two-sided 95% Wilson score interval for a proportion. With no trials, anything is possible."""
    if not 0 <= successes <= trials:
        raise ValueError(f"no interval for {successes} of {trials}")
    if trials == 0:
        return 0.0, 1.0
    centre = (successes + _Z**2 / 2) / (trials + _Z**2)
    margin = _Z * sqrt(successes * (trials - successes) / trials + _Z**2 / 4) / (trials + _Z**2)
    # The ends are exact, which rounding would spoil.
    return 0.0 if successes == 0 else centre - margin, 1.0 if successes == trials else centre + margin
