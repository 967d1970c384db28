"""What the contenders did over time and where they went, for runs with `contender` labels."""

from dataclasses import dataclass, replace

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
from leadline.records.outcome import TOTALS, Status

MOST_SEEDS = 32
GREEDY_CURVE = "greedy_return"
# These are NaN between evaluations.
_EVALUATED = (GREEDY_CURVE, "greedy_raw_return")
RETURN_CURVES = (GREEDY_CURVE, "greedy_raw_return", "return", "raw_return")


@dataclass(frozen=True)
class Line:
    """Its axis must show 0 and 1 if it is DeepSea's return, or move costs would fill it."""

    task: str
    agent: str
    contender: str
    band: Band
    deep_sea_return: bool = False


@dataclass(frozen=True)
class Coverage:
    """`visits` is the mean over seeds for each DeepSea cell, and `cells` how many a run visited."""

    task: str
    contender: str
    visits: np.ndarray
    cells: float
    reachable: int


def summarise_curves(
    runs: pd.DataFrame, curves: CurveSource, smoothing: float = 0.0
) -> tuple[dict[str, list[Line]], list[Coverage]]:
    """The lines of each curve, by its name, and the coverage maps.

    Events are running counts, which are never smoothed.
    """
    lines: dict[str, list[Line]] = {}
    maps = []
    peaks: dict[str, dict[str, float]] = {name: {} for name in TOTALS}
    for (task, agent, contender), own in runs.groupby(["task", "agent", "contender"], sort=False):
        loaded = list(curves(own["run_id"].head(MOST_SEEDS).tolist()).values())
        undrawn = ("coverage", "goal") if own["undefined"].all() else ("coverage",)
        names = dict.fromkeys(name for run in loaded for name in run if name not in undrawn)
        sea = bool(is_deep_sea(own).all())
        for name in names:
            series = [_series(run, name) for run in loaded if _over_time(run, name)]
            if band := curve_band(series, smoothing=0 if name in TOTALS else smoothing):
                line = Line(task, agent, contender, band, sea and name in RETURN_CURVES)
                lines.setdefault(name, []).append(line)
                if name in TOTALS:
                    rates = np.hstack([run[name] for run in loaded if _over_time(run, name)])
                    peaks[name][task] = np.fmax.reduce(rates, initial=peaks[name].get(task, 0))
        if own["env"].iloc[0] == "deep-sea" and "env.size" in own:
            size = int(own["env.size"].iloc[0])
            visits = [run["coverage"] for run in loaded if len(run.get("coverage", ())) == size**2]
            if visits:
                mean = np.mean(visits, axis=0).reshape(size, size)
                cells = float(np.count_nonzero(visits, axis=1).mean())
                maps.append(Coverage(task, contender, mean, cells, size * (size + 1) // 2))
    return {name: _within_reach(own, peaks.get(name)) for name, own in lines.items()}, maps


def survival_lines(runs: pd.DataFrame) -> list[Line]:
    """Each contender's share of runs yet to discover, over environment steps.

    A run that diverged first will never discover, so it stays among them to the end.
    """
    lines = []
    for (task, agent, contender), own in runs.groupby(["task", "agent", "contender"], sort=False):
        ended = own["env_steps"].mask(own["status"] == Status.DIVERGED, own["env_steps"].max())
        steps = own["discovery_step"].fillna(ended).to_numpy(dtype=float, na_value=0)
        band = survival_band(steps, own["discovered"].to_numpy(dtype=bool))
        lines.append(Line(task, agent, contender, band))
    return lines


def _within_reach(lines: list[Line], peaks: dict[str, float] | None) -> list[Line]:
    """Cuts bands to the values that some run of the task reached, which must be possible.

    A running count also grows no faster than its task's entry in `peaks`, per step.
    """
    cut = []
    for line in lines:
        least, most = span(other.band.reached for other in lines if other.task == line.task)
        top = np.minimum(most, peaks[line.task] * line.band.time) if peaks else most
        band = line.band.within(np.minimum(least, top), np.fmax(top, line.band.value))
        cut.append(replace(line, band=band))
    return cut


def _over_time(run: Curves, name: str) -> bool:
    return name != "step" and name in run and "step" in run and len(run[name]) == len(run["step"])


def _series(run: Curves, name: str) -> tuple[np.ndarray, np.ndarray]:
    step, value = (np.asarray(run[key], dtype=float) for key in ("step", name))
    if name in _EVALUATED:
        return step[np.isfinite(value)], value[np.isfinite(value)]
    return step, cumulative(step, value) if name in TOTALS else value
