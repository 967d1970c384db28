"""What the contenders did over time and where they went, for runs with `contender` labels."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from leadline.analysis.runs.returns import is_deep_sea
from leadline.analysis.stats.bands import (
    Band,
    Curves,
    CurveSource,
    cumulative,
    curve_band,
    survival_band,
)
from leadline.analysis.stats.intervals import span
from leadline.records.outcome import PER_STEP, TOTALS, Status

MOST_SEEDS = 32
RETURN_CURVES = ("greedy_return", "greedy_raw_return", "return", "raw_return")


class Line(NamedTuple):
    """The axis of a share `spans_0_to_1`, as does DeepSea's return, or move costs would fill it."""

    task: str
    agent: str
    contender: str
    band: Band
    spans_0_to_1: bool = False


class Coverage(NamedTuple):
    """`visits` to each DeepSea state and the number of `states` visited, as means over seeds."""

    task: str
    contender: str
    visits: np.ndarray
    states: float


def summarise_curves(
    runs: pd.DataFrame, curves: CurveSource, smoothing: float = 0.0
) -> tuple[dict[str, list[Line]], list[Coverage]]:
    """The lines of each curve, by its name, and the coverage maps."""
    lines: dict[str, list[Line]] = {}
    maps = []
    for (task, agent, contender), seeds in runs.groupby(["task", "agent", "contender"], sort=False):
        loaded = list(curves(seeds["run_id"].head(MOST_SEEDS).tolist()).values())
        undrawn = ["step", "coverage", *["goal"] * bool(seeds["undefined"].all())]
        undrawn += RETURN_CURVES if seeds["per_step"].all() else [PER_STEP, f"greedy_{PER_STEP}"]
        names = dict.fromkeys(name for run in loaded for name in run if name not in undrawn)
        sea = bool(is_deep_sea(seeds).all())
        for name in names:
            series = [_series(run, name) for run in loaded if name in run]
            if band := curve_band(series, smoothing=0 if name in TOTALS else smoothing):
                line = Line(task, agent, contender, band, sea and name in RETURN_CURVES)
                lines.setdefault(name, []).append(line)
        if seeds["env"].iloc[0] == "deep-sea" and "env.size" in seeds:
            size = int(seeds["env.size"].iloc[0])
            visits = [run["coverage"] for run in loaded if len(run.get("coverage", ())) == size**2]
            if visits:
                mean = np.mean(visits, axis=0).reshape(size, size)
                states = float(np.count_nonzero(visits, axis=1).mean())
                maps.append(Coverage(task, contender, mean, states))
    return {name: _within_reach(found) for name, found in lines.items()}, maps


def survival_lines(runs: pd.DataFrame) -> list[Line]:
    """Each contender's share of runs yet to discover, over environment steps.

    A run that diverged first will never discover, so it stays among them to the end.
    """
    lines = []
    for (task, agent, contender), seeds in runs.groupby(["task", "agent", "contender"], sort=False):
        ended = seeds["env_steps"]
        ended = ended.mask(seeds["status"] == Status.DIVERGED, ended.max())
        steps = seeds["discovery_step"].fillna(ended).to_numpy(dtype=float, na_value=0)
        band = survival_band(steps, seeds["discovered"].to_numpy(dtype=bool))
        lines.append(Line(task, agent, contender, band, spans_0_to_1=True))
    return lines


def _within_reach(lines: list[Line]) -> list[Line]:
    """Cuts bands to the values that some run of the task reached, which must be possible."""
    reach = {x.task: span(y.band.reached for y in lines if y.task == x.task) for x in lines}
    return [line._replace(band=line.band.within(*reach[line.task])) for line in lines]


def _series(run: Curves, name: str) -> tuple[np.ndarray, np.ndarray]:
    step, value = (np.asarray(run[key], dtype=float) for key in ("step", name))
    if name.startswith("greedy_"):  # These are NaN between evaluations.
        return step[np.isfinite(value)], value[np.isfinite(value)]
    return step, cumulative(step, value) if name in TOTALS else value
