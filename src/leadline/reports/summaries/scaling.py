"""Everything that a report shows about the scaling law."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from leadline.analysis.laws.frontier import LEVELS, half_frontier, observed_frontier
from leadline.analysis.laws.law import Fit, fit_law, hardness_at
from leadline.analysis.laws.refined import fit_refined
from leadline.analysis.laws.sweeps import Sweep, psi_sweeps
from leadline.analysis.runs.cells import CELL, GROUP, cell_runs, count_cells, seed_table, with_rates
from leadline.analysis.stats.bands import Band, CurveSource, curve_band
from leadline.analysis.stats.intervals import grouped_means
from leadline.records.outcome import Status

MOST_GROUPS = 24
MOST_DIVERSITY_GROUPS = 4
MOST_DIVERSITY_RUNS = 128


class Landscape:
    """One group's cells, and the `laws` that could be fitted. `fit` is the best-of-K law."""

    def __init__(self, cells: pd.DataFrame, diversity: dict[bool, Band]) -> None:
        self.cells, self.diversity = cells, diversity
        (self.fit,), (self.refined,) = fit_law(cells), fit_refined(cells)
        self.laws = [law for law in (self.fit, self.refined) if law.psi and law.psi < 1]
        self.frontier, self.half_frontier = observed_frontier(cells), half_frontier(cells)
        judged = cells.query("runs > 0")
        self.spans_grid = len(judged) >= 4 and (judged[CELL].nunique() > 1).all()

    def contours(self, law: Fit) -> pd.DataFrame:
        """By size, the hardness at which a law falls to each level. NaN beyond the cells run."""
        sizes, hardness = (self.cells.query("runs > 0")[name] for name in CELL)
        members = np.geomspace(sizes.min(), sizes.max(), 200)
        contours = pd.DataFrame({p: hardness_at(law, p, members) for p in LEVELS}, members)
        hardest = hardness.groupby(sizes).max()
        tried = np.interp(np.log(members), np.log(hardest.index.to_numpy(float)), hardest)
        return contours.where((contours >= hardness.min()) & contours.le(tried, axis=0))

    def mean_residuals(self, law: Fit) -> pd.DataFrame:
        """For each ensemble size, the `mean` of observed less predicted, with its interval."""
        cells = self.cells.query("runs > 0")
        found, runs = seed_table(cells["by_seed"]).transpose(1, 0, 2)
        predicted = law.probability(cells["hardness"], cells["ensemble_size"])
        each = pd.DataFrame(found / np.where(runs > 0, runs, np.nan) - predicted[:, None])
        by_seed = (
            each.groupby(cells["ensemble_size"].to_numpy()).mean().rename_axis("ensemble_size")
        )
        rows = by_seed.melt(value_name="residual", ignore_index=False).reset_index()
        return grouped_means(rows, ["ensemble_size"], "residual")


@dataclass(frozen=True)
class Scaling:
    counts: pd.DataFrame
    fits: list[Fit]
    landscapes: list[Landscape]
    sweeps: list[Sweep]


def summarise_scaling(runs: pd.DataFrame, curves: CurveSource) -> Scaling | None:
    """Fits every group, and describes those large enough to show scaling. None if none is."""
    placed = cell_runs(runs).query("hardness >= 0")
    counts = with_rates(count_cells(placed))
    sizes = counts[counts["runs"] > 0].groupby(GROUP)["ensemble_size"].agg(["size", "max"])
    sizes = sizes.loc[sizes["size"] >= np.where(sizes["max"] > 1, 2, 3), "size"]
    if sizes.empty:
        return None
    largest = counts.merge(sizes.nlargest(MOST_GROUPS).reset_index()[GROUP])
    landscapes: list[Landscape] = []
    for _, cells in largest.groupby(GROUP, sort=False):
        room = sum(bool(other.diversity) for other in landscapes) < MOST_DIVERSITY_GROUPS
        whole = placed.merge(cells.query("runs > 0")[[*GROUP, *CELL]])
        landscapes.append(Landscape(cells, q_diversity(whole, curves) if room else {}))
    sweeps = psi_sweeps(placed.merge(sizes.reset_index()[GROUP]))
    return Scaling(counts, fit_law(counts), landscapes, sweeps)


def q_diversity(
    runs: pd.DataFrame, curves: CurveSource, most: int = MOST_DIVERSITY_RUNS
) -> dict[bool, Band]:
    """Over the share of the budget, for a sample of the ensembles that did and did not discover."""
    runs = runs[(runs["status"] == Status.FINISHED) & (runs["ensemble_size"] > 1)]
    if not runs["until_discovery"].all():
        runs = runs[~runs["until_discovery"].astype(bool)]
    bands = {}
    for discovered, alike in runs.groupby("discovered"):
        chosen = alike.sample(min(len(alike), most), random_state=0)
        seeds = dict(zip(chosen["run_id"], chosen["seed"], strict=True))
        loaded = {run: c for run, c in curves(list(seeds)).items() if "q_diversity" in c}
        lines = [(c["step"] / c["step"][-1:], c["q_diversity"]) for c in loaded.values()]
        if band := curve_band(lines, [seeds[run] for run in loaded], logarithmic=True):
            bands[bool(discovered)] = band
    return bands
