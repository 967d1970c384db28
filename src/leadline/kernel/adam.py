"""AdamW on rows, with each row's moves put off until it is next read.

This is dense Adam: a first-layer row that is absent from a batch still moves on its momentum.
A gradient only enters the moments (`accumulate`). The step that it belongs to, and the later ones
in which the row had none, are then made at once (`settle`). With m and v the moments as stored, the
j-th of these steps moves the row by

    p_j m / (q_j √v + ε),   p_j = rate β₁ʲ / (1 − β₁ᵗ),   q_j = √(β₂ʲ / (1 − β₂ᵗ)).

We take their sum to be m / (√v / Σ(p_j / q_j) + ε / Σp_j). That is exact for one step, or when
either term of the denominator dominates, and otherwise off by a quarter of the squared relative
spread of q. Rows are settled often enough (`longest_gap`) to keep this under one part in 100,000.

A trained row holds its weights, then m, then v.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from leadline.kernel.matrix import Mat, load, store, width
from leadline.kernel.vector import Vec, inlined, sqrt, zero_if_smaller

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-8
MAX_GAP = 64

# Decaying moments would become denormal, which many CPUs handle a hundred times more slowly.
# Against ε, neither of these can change a weight.
_SMALLEST_MEAN, _SQUARE_FLOOR = 1e-25, 1e-35


class Gap(NamedTuple):
    """The joint effect of some consecutive steps."""

    step: np.float32
    softening: np.float32
    shrink: np.float32
    beta_1: np.float32
    beta_2: np.float32


# Row g of a table of gaps describes the last g steps: running sums, then the fields of a `Gap`.
GAP = np.dtype(
    [(name, np.float64) for name in ("p", "p_over_q", "decay", "root_beta_2")]
    + [(name, np.float32) for name in Gap._fields],
    align=True,
)


class Rates(NamedTuple):
    """The constants of one step."""

    step: float
    root_correction: float
    decay: float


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
        rate / (1 - BETA_1 ** float(t)), 1 / math.sqrt(1 - BETA_2 ** float(t)), rate * weight_decay
    )


@inlined
def single_step(rates: Rates) -> Gap:
    q = rates.root_correction * math.sqrt(BETA_2)
    return Gap(
        np.float32(rates.step * BETA_1 / q),
        np.float32(EPSILON / q),
        np.float32(rates.decay),
        np.float32(BETA_1),
        np.float32(BETA_2),
    )


@inlined
def extend_gaps(gaps: np.ndarray, longest: int, rates: Rates) -> None:
    """Adds the step just taken to the table, for gaps up to `longest`."""
    kept = 1.0 - rates.decay
    for length in range(longest, 0, -1):
        gap, shorter = gaps[np.uint32(length)], gaps[np.uint32(length - 1)]
        p = rates.step * gap.beta_1
        gap.p = kept * shorter.p + p
        gap.p_over_q = kept * shorter.p_over_q + p / (rates.root_correction * gap.root_beta_2)
        gap.decay = kept * shorter.decay + rates.decay
        gap.step, gap.shrink = gap.p_over_q, gap.decay
        gap.softening = EPSILON * gap.p_over_q / gap.p


@inlined
def accumulate(layer: Mat, row: int, g: Vec) -> None:
    """Adds the next step's gradient to a settled row's moments, ahead of that step's decay."""
    mean, square = width(layer), 2 * width(layer)
    store(layer, row, mean, load(layer, row, mean) + (1 - BETA_1) / BETA_1 * g)
    store(layer, row, square, load(layer, row, square) + (1 - BETA_2) / BETA_2 * g * g)


@inlined
def settle(layer: Mat, row: int, gap: Any) -> Vec:
    """Makes all the steps of a gap on a row, and returns its weights."""
    units = width(layer)
    mean, square = load(layer, row, units), load(layer, row, 2 * units) + _SQUARE_FLOOR
    step, softening, shrink = gap.step, gap.softening, gap.shrink
    beta_1, beta_2 = gap.beta_1, gap.beta_2
    store(layer, row, units, beta_1 * mean)
    store(layer, row, 2 * units, beta_2 * square)
    direction = mean / (sqrt(square) + softening)
    weight = load(layer, row, 0)
    weight -= step * direction + shrink * weight
    store(layer, row, 0, weight)
    return weight


@inlined
def apply_gradient(layer: Mat, row: int, gradient: Vec, step: Gap) -> None:
    """One step of a row that is never left behind."""
    accumulate(layer, row, gradient)
    settle(layer, row, step)


@inlined
def flush(layer: Mat, rows: int) -> None:
    """Zeroes negligible first moments. Once in `MAX_GAP` steps keeps them from being denormal."""
    for row in range(rows):
        mean = load(layer, row, width(layer))
        store(layer, row, width(layer), zero_if_smaller(mean, _SMALLEST_MEAN))
