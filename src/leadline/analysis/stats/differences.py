"""How far one agent is ahead of another in one task, and whether the seeds can tell."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from leadline.analysis.stats.intervals import TAIL, Interval, student_factor, wilson_bounds

# If every run either succeeds or fails, two equal agents split 2 to 0 in one study of eight.
FEWEST_SEEDS = 3
POWER = 0.8


@dataclass(frozen=True)
class Difference:
    """The first less the second, with a 95% interval if each has `FEWEST_SEEDS`.

    A difference of up to `margin` counts for nothing. `variance` is that of the difference between
    single runs. For rates, `pooled_variance` is what that would be if both had their mean rate.
    """

    value: float
    interval: Interval | None
    variance: float
    margin: float = 0.0
    pooled_variance: float | None = None
    tail: float = TAIL

    @property
    def tied(self) -> bool:
        return abs(self.value) <= self.margin + 1e-9

    @property
    def clear(self) -> bool:
        """Whether the seeds show that the first is ahead."""
        return self.interval is not None and not self.tied and self.interval[0] > self.margin

    @property
    def seeds_needed(self) -> int | None:
        """The seeds of each that would show a true difference of this size, with chance `POWER`."""
        if self.interval is None or self.tied:
            return None
        gap, pooled = abs(self.value) - self.margin, self.pooled_variance
        z = -special.ndtri(self.tail)
        spread = z * (pooled or self.variance) ** 0.5 + special.ndtri(POWER) * self.variance**0.5
        # Fleiss's allowance for a continuity correction, or Guenther's for Student's t.
        return math.ceil((spread / gap) ** 2 + (2 / gap if pooled else z**2 / 4))

    def seeds_to_tell(self, seeds: int) -> int | None:
        """For a lead that is not clear with so many `seeds`, how many would show it."""
        needed = None if self.clear else self.seeds_needed
        return needed and max(needed, seeds + 1)


def mean_difference(
    first: np.ndarray,
    second: np.ndarray,
    margin: float = 0.0,
    most: float = math.inf,
    tail: float = TAIL,
) -> Difference:
    """Welch's interval, from a value per seed. No difference can be larger than `most`."""
    value, counts = float(first.mean() - second.mean()), np.array([len(first), len(second)])
    if counts.min() < FEWEST_SEEDS:
        return Difference(value, None, math.nan, margin)
    variances = np.array([first.var(ddof=1), second.var(ddof=1)])
    errors, half = variances / counts, 0.0
    if errors.any():
        freedom = 1 / ((errors / errors.sum()) ** 2 / (counts - 1)).sum()
        half = float(student_factor(freedom + 1, tail)) * math.sqrt(errors.sum())
    interval = max(value - half, -most), min(value + half, most)
    return Difference(value, interval, float(variances.sum()), margin, tail=tail)


def rate_difference(first: np.ndarray, second: np.ndarray, tail: float = TAIL) -> Difference:
    """Newcombe's interval, from a 1 or a 0 per seed. It is built from Wilson's for each rate.

    Without its continuity correction, five seeds would part two equal agents in one study of nine.
    """
    rates, counts = np.array([first.mean(), second.mean()]), np.array([len(first), len(second)])
    value = float(rates[0] - rates[1])
    if counts.min() < FEWEST_SEEDS:
        return Difference(value, None, math.nan)
    successes = np.array([first.sum(), second.sum()])
    low, _ = wilson_bounds(np.maximum(successes - 0.5, 0), counts, tail)
    _, high = wilson_bounds(np.minimum(successes + 0.5, counts), counts, tail)
    below = math.hypot(rates[0] - low[0], high[1] - rates[1])
    above = math.hypot(high[0] - rates[0], rates[1] - low[1])
    variance, pooled = float(rates @ (1 - rates)), float(2 * rates.mean() * (1 - rates.mean()))
    return Difference(value, (value - below, value + above), variance, 0.0, pooled, tail)
