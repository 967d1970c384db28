"""Everything that a report shows about the scaling law."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from leadline.analysis.laws.frontier import LEVELS, half_frontier, observed_frontier
from leadline.analysis.laws.law import Fit, fit_law, hardness_at, residuals
from leadline.analysis.laws.published import (
    comparable_counts,
    compare_with_published,
    same_cell_fits,
)
from leadline.analysis.laws.refined import RefinedFit, fit_refined
from leadline.analysis.laws.sweeps import Sweep, psi_sweeps
from leadline.analysis.runs.cells import CELL, GROUP, cell_runs, count_verdicts
from leadline.analysis.stats.bands import Band, CurveSource, curve_band
from leadline.analysis.stats.intervals import grouped_means, wilson_bounds
from leadline.records.outcome import Status

MOST_GROUPS = 24
MOST_DIVERSITY_GROUPS = 4
MOST_DIVERSITY_RUNS = 128


@dataclass(frozen=True)
class Surface:
    """One fitted law, as it is drawn.

    `contours` gives, for each ensemble size (the index) and each of `LEVELS` (the columns), the
    hardness at which discovery falls to that level. `residuals` are averaged for each size.
    """

    fit: Fit
    contours: pd.DataFrame
    residuals: pd.DataFrame


@dataclass(frozen=True)
class Landscape:
    """One group's cells, and what is drawn from them.

    `fit` is the best-of-K law, and `surfaces` has each law that could be fitted. `frontier` is
    like their contours, but observed, and `half_frontier` gives its middle level with intervals.
    `profile` is the law over hardness, for a group that has only one ensemble size.
    `diversity` maps whether runs discovered to their Q-diversity over the share of the budget.
    """

    fit: Fit
    refined: RefinedFit
    cells: pd.DataFrame
    frontier: pd.DataFrame
    half_frontier: pd.DataFrame
    surfaces: list[Surface]
    profile: pd.Series
    diversity: dict[bool, Band]


@dataclass(frozen=True)
class Scaling:
    counts: pd.DataFrame
    fits: list[Fit]
    landscapes: list[Landscape]
    sweeps: list[Sweep]


@dataclass(frozen=True)
class BesidePublished:
    cells: pd.DataFrame
    fits: list[tuple[Fit, Fit]]


def summarise_scaling(runs: pd.DataFrame, curves: CurveSource) -> Scaling | None:
    """Fits every group, and describes those large enough to show scaling. None if none is.

    That takes three cells with a verdict, or two for an ensemble.
    """
    placed = cell_runs(runs).query("hardness >= 0")
    counts = _with_rates(count_verdicts(placed, [*GROUP, *CELL]))
    sizes = counts[counts["runs"] > 0].groupby(GROUP)["ensemble_size"].agg(["size", "max"])
    sizes = sizes.loc[sizes["size"] >= np.where(sizes["max"] > 1, 2, 3), "size"]
    if sizes.empty:
        return None
    fits, largest = fit_law(counts), set(sizes.nlargest(MOST_GROUPS).index)
    landscapes: list[Landscape] = []
    for fit in (fit for fit in fits if (fit.agent, fit.env, fit.group) in largest):
        room = sum(bool(other.diversity) for other in landscapes) < MOST_DIVERSITY_GROUPS
        diversity = q_diversity(_rows_of(placed, fit), curves) if room else {}
        landscapes.append(landscape(_rows_of(counts, fit), diversity))
    described = placed.merge(sizes.reset_index()[GROUP])["run_id"]
    return Scaling(counts, fits, landscapes, psi_sweeps(runs[runs["run_id"].isin(described)]))


def summarise_published(runs: pd.DataFrame) -> BesidePublished:
    counts = comparable_counts(runs)
    cells = _with_rates(_with_rates(compare_with_published(counts)), "published_")
    return BesidePublished(cells, same_cell_fits(counts))


def q_diversity(
    runs: pd.DataFrame, curves: CurveSource, most: int = MOST_DIVERSITY_RUNS
) -> dict[bool, Band]:
    """Q-diversity over the share of the budget, for ensembles that did and did not discover.

    It samples the `most` runs of each kind. Those that were to stop at discovery are used only if
    no others finished.
    """
    runs = runs[(runs["status"] == Status.FINISHED) & (runs["ensemble_size"] > 1)]
    if not runs["until_discovery"].all():
        runs = runs[~runs["until_discovery"].astype(bool)]
    bands = {}
    for discovered, alike in runs.groupby("discovered"):
        chosen = alike.sample(min(len(alike), most), random_state=0)
        seeds = dict(zip(chosen["run_id"], chosen["seed"], strict=True))
        loaded = {run: own for run, own in curves(list(seeds)).items() if "q_diversity" in own}
        lines = [(own["step"] / own["step"][-1:], own["q_diversity"]) for own in loaded.values()]
        if band := curve_band(lines, [seeds[run] for run in loaded]):
            bands[bool(discovered)] = band
    return bands


def landscape(cells: pd.DataFrame, diversity: dict[bool, Band]) -> Landscape:
    """`cells` holds the counts of one group."""
    (fit,), (refined,) = fit_law(cells), fit_refined(cells)
    surfaces = [_surface(law, cells) for law in (fit, refined) if law.psi and law.psi < 1]
    sizes, profile = cells["ensemble_size"], pd.Series(dtype=float)
    if surfaces and sizes.nunique() == 1:
        depth = np.linspace(cells["hardness"].min(), cells["hardness"].max(), 50)
        profile = pd.Series(fit.probability(depth, sizes.iloc[0]), depth)
    frontiers = observed_frontier(cells), half_frontier(cells)
    return Landscape(fit, refined, cells, *frontiers, surfaces, profile, diversity)


def _surface(fit: Fit, cells: pd.DataFrame) -> Surface:
    sizes = cells["ensemble_size"]
    members = np.geomspace(max(1, sizes.min() / 1.2), sizes.max() * 1.2, 50)
    contours = pd.DataFrame({p: hardness_at(fit, p, members) for p in LEVELS}, members)
    return Surface(fit, contours, grouped_means(residuals(cells, [fit]), CELL[:1], "residual"))


def _rows_of(frame: pd.DataFrame, fit: Fit) -> pd.DataFrame:
    return frame[(frame[GROUP] == [fit.agent, fit.env, fit.group]).all(axis=1)]


def _with_rates(counts: pd.DataFrame, prefix: str = "") -> pd.DataFrame:
    found, runs = counts[f"{prefix}discoveries"], counts[f"{prefix}runs"]
    low, high = wilson_bounds(found.to_numpy(), runs.to_numpy())
    rates = {"rate": found / runs, "low": low, "high": high}
    return counts.assign(**{prefix + name: values for name, values in rates.items()})
