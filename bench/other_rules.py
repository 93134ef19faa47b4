"""Two rules to set beside askonce's: a plain threshold, and that of vCache (Schroeder and others, arXiv 2502.03771)."""

import random
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import NormalDist

import numpy as np

THRESHOLDS = (0.96, 0.94, 0.92, 0.9, 0.87, 0.84, 0.8)
ERROR_BOUNDS = (0.005, 0.01, 0.02, 0.03, 0.05)

# The paper leaves these open: how many observations a fit needs, and what keeps it finite where they are separable.
_LEAST_OBSERVATIONS, _RIDGE = 6, 1e-4
_DOUBTS = np.linspace(0.001, 0.5, 50)
_QUANTILES = np.array([NormalDist().inv_cdf(1 - each) for each in _DOUBTS])

Played = list[bool | None]


def by_threshold(vectors: np.ndarray, labels: Sequence[str], threshold: float) -> Played:
    return _play(vectors, labels, lambda entry, similarity: similarity >= threshold, lambda *_: True)


def by_vcache(vectors: np.ndarray, labels: Sequence[str], bound: float) -> Played:
    """Each entry learns a sigmoid from similarity to being right. It is explored enough to keep within `bound`."""
    chance, seen, fits = random.Random(0), {}, {}

    def serves(entry: int, similarity: float) -> bool:
        if entry not in fits:
            return False
        slope, midpoint, error = fits[entry]
        odds = np.clip(slope * (similarity - midpoint - _QUANTILES * error), -30, 30)
        right = (1 - _DOUBTS) / (1 + np.exp(-odds))
        return chance.random() > ((1 - bound - right) / (1 - right)).min()

    def stores(entry: int, similarity: float, right: bool) -> bool:
        # An entry is right for its own prompt, and wrong for an unrelated one.
        observed = seen.setdefault(entry, [(1.0, True), (0.0, False)])
        observed.append((similarity, right))
        if len(observed) >= _LEAST_OBSERVATIONS:
            fits[entry] = _fit(*np.array(observed).T)
        return not right

    return _play(vectors, labels, serves, stores)


def draw(curves: Mapping[str, Mapping[object, Played]], requests: int, path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    figure = Figure((6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for rule, curve in curves.items():
        hits = [[each for each in played if each is not None] for played in curve.values()]
        points = [(sum(each) / len(each), len(each) / requests) for each in hits if each]
        axes.plot(
            *zip(*points, strict=True), "o-" if len(curve) > 1 else "*", label=rule, ms=4 if len(curve) > 1 else 14
        )
    axes.set(xlabel="Wrong answers per hit", ylabel="Calls saved", xlim=0, ylim=0)
    axes.set_title(f"Banking77: {requests:,} questions, from an empty cache")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.grid(alpha=0.3)
    axes.legend(loc="upper left")
    figure.savefig(path, dpi=120)


def _play(
    vectors: np.ndarray,
    labels: Sequence[str],
    serves: Callable[[int, float], bool],
    stores: Callable[[int, float, bool], bool],
) -> Played:
    stored, kept, played = np.empty_like(vectors), [labels[0]], [None]
    stored[0] = vectors[0]
    for vector, label in zip(vectors[1:], labels[1:], strict=True):
        similarities = stored[: len(kept)] @ vector
        entry = int(similarities.argmax())
        similarity, right = float(similarities[entry]), kept[entry] == label
        played.append(not right if serves(entry, similarity) else None)
        if played[-1] is None and stores(entry, similarity, right):
            stored[len(kept)] = vector
            kept.append(label)
    return played


def _fit(similarities: np.ndarray, right: np.ndarray) -> tuple[float, float, float]:
    """By Newton's method: the slope, the midpoint, and the midpoint's standard error."""
    inputs, weights = np.column_stack([similarities, np.ones_like(similarities)]), np.zeros(2)
    for _ in range(15):
        guess = 1 / (1 + np.exp(-np.clip(inputs @ weights, -30, 30)))
        curvature = (inputs.T * guess * (1 - guess)) @ inputs + _RIDGE * np.eye(2)
        weights += np.linalg.solve(curvature, inputs.T @ (right - guess) - _RIDGE * weights)
    slope = max(weights[0], 1e-6)
    gradient = np.array([weights[1] / slope**2, -1 / slope])
    return slope, -weights[1] / slope, float(np.sqrt(gradient @ np.linalg.solve(curvature, gradient)))
