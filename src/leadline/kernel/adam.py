"""AdamW on rows, and its closed form for the steps in which a row had no gradient.

This is dense Adam: a first-layer row that is absent from a batch still moves on its momentum.
Those moves are put off until the row is next read, and then made at once. With m and v the
moments when it was last touched, the j-th missed step moves it by

    p_j m / (q_j √v + ε),   p_j = rate β₁ʲ / (1 − β₁ᵗ),   q_j = √(β₂ʲ / (1 − β₂ᵗ)).

We take their sum to be m / (√v / Σ(p_j / q_j) + ε / Σp_j). That is exact when either term of the
denominator dominates, and otherwise off by a quarter of the squared relative spread of q. Rows
are settled often enough (`longest_gap`) to keep this under one part in 100,000 of the sum.
"""

import math
from typing import NamedTuple

import numpy as np

from leadline.kernel.vector import (
    LANES,
    Vec,
    inlined,
    load,
    load_3,
    load_like,
    sqrt,
    store,
    zero_if_smaller,
)

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-8
MAX_GAP = 64

# Decaying moments would become denormal, which many CPUs handle a hundred times more slowly.
# Against ε, neither of these can change a weight.
_SMALLEST_MEAN, _SQUARE_FLOOR = 1e-25, 1e-35

# Row g of a table of gaps describes the last g steps: running sums, then what `_settle` uses.
GAP = np.dtype(
    [(name, np.float64) for name in ("p", "p_over_q", "decay", "root_beta_2")]
    + [(name, np.float32) for name in ("step", "softening", "shrink", "beta_1", "beta_2")],
    align=True,
)


class Rates(NamedTuple):
    """The constants of one step."""

    step: np.float32
    root_correction: np.float32
    decay: np.float32


def new_gaps() -> np.ndarray:
    gaps = np.zeros(MAX_GAP + 1, GAP)
    gaps["beta_1"], gaps["beta_2"] = (beta ** np.arange(len(gaps)) for beta in (BETA_1, BETA_2))
    gaps["root_beta_2"] = np.sqrt(gaps["beta_2"])
    return gaps


@inlined
def longest_gap(t: int) -> int:
    """Early on, the bias correction changes q quickly, so gaps must be shorter."""
    return min(1 + t // 32, MAX_GAP)


@inlined
def rates_at(t: int, rate: float, weight_decay: float) -> Rates:
    return Rates(
        np.float32(rate / (1 - BETA_1 ** float(t))),
        np.float32(1 / math.sqrt(1 - BETA_2 ** float(t))),
        np.float32(rate * weight_decay),
    )


@inlined
def extend_gaps(gaps: np.ndarray, longest: int, rates: Rates) -> None:
    """Adds the step just taken to the table, for gaps up to `longest`."""
    kept = 1.0 - np.float64(rates.decay)
    for length in range(longest, 0, -1):
        gap, shorter = gaps[length], gaps[length - 1]
        p = rates.step * gap["beta_1"]
        q = rates.root_correction * gap["root_beta_2"]
        gap["p"] = kept * shorter["p"] + p
        gap["step"] = gap["p_over_q"] = kept * shorter["p_over_q"] + p / q
        gap["shrink"] = gap["decay"] = kept * shorter["decay"] + rates.decay
        gap["softening"] = EPSILON * gap["p_over_q"] / gap["p"]


@inlined
def _step(layer: np.ndarray, row: int, j: int, width: int, g: Vec, rates: Rates) -> None:
    weight = load_like(layer, row, j, g)
    mean = BETA_1 * load_like(layer, row, width + j, g) + (1 - BETA_1) * g
    square = BETA_2 * load_like(layer, row, 2 * width + j, g) + _SQUARE_FLOOR + (1 - BETA_2) * g * g
    move = rates.step * mean / (rates.root_correction * sqrt(square) + EPSILON)
    store(layer, row, j, weight - (move + rates.decay * weight))
    store(layer, row, width + j, zero_if_smaller(mean, _SMALLEST_MEAN))
    store(layer, row, 2 * width + j, square)


@inlined
def step_row(layer: np.ndarray, row: int, gradient: np.ndarray, source: int, rates: Rates) -> None:
    """One AdamW step on `layer[row]`, with the gradient in `gradient[source]`."""
    width, j = gradient.shape[1], 0
    while j + 3 * LANES <= width:
        _step(layer, row, j, width, load_3(gradient, source, j), rates)
        j += 3 * LANES
    while j < width:
        _step(layer, row, j, width, load(gradient, source, j), rates)
        j += LANES


@inlined
def _settle(layer: np.ndarray, row: int, j: int, width: int, weight: Vec, gap: np.void) -> None:
    mean = load_like(layer, row, width + j, weight)
    square = load_like(layer, row, 2 * width + j, weight)
    move = gap["step"] * mean / (sqrt(square) + gap["softening"])
    kept_mean, kept_square = gap["beta_1"] * mean, gap["beta_2"] * square + _SQUARE_FLOOR
    store(layer, row, j, weight - (move + gap["shrink"] * weight))
    store(layer, row, width + j, zero_if_smaller(kept_mean, _SMALLEST_MEAN))
    store(layer, row, 2 * width + j, kept_square)


@inlined
def settle_row(layer: np.ndarray, row: int, width: int, gap: np.void) -> None:
    """Makes all the steps of a gap on `layer[row]`."""
    j = 0
    while j + 3 * LANES <= width:
        _settle(layer, row, j, width, load_3(layer, row, j), gap)
        j += 3 * LANES
    while j < width:
        _settle(layer, row, j, width, load(layer, row, j), gap)
        j += LANES
