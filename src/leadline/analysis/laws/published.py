"""Our discovery counts beside those of Knyazhitskiy (2025), whose data is CC BY 4.0."""

from dataclasses import replace
from importlib import resources
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from leadline.analysis.laws.law import Fit, fit_law
from leadline.analysis.laws.planning import Plan
from leadline.analysis.laws.run_cost import Cost
from leadline.analysis.runs.cells import (
    CELL,
    GROUP,
    cell_counts,
    seed_residuals,
    seed_table,
    summed_counts,
)
from leadline.analysis.runs.groups import row_groups
from leadline.analysis.stats.intervals import variance_inflation

CREDIT = "Knyazhitskiy, A Unified Scaling Law for Bootstrapped DQNs (2025), CC BY 4.0"
PRESETS = ("scaling-study", "scaling-paper")
EPISODES = 50_000
STEPS_PER_UPDATE = 24
# Three tests at this level reject counts that truly agree at most 5% of the time.
LEVEL = 0.05 / 3


def published_counts() -> pd.DataFrame:
    """The 332 cells of the thesis's Figure 3, read back from its colours."""
    with (resources.files(__package__) / "data" / "scaling-study-counts.csv").open("rb") as file:
        return pd.read_csv(file)


def published_cost(names: tuple[str, str, str], members: int, hardness: float) -> Cost:
    """By the thesis's recipe, in which an episode has as many steps as the sea is deep."""
    updates = members * int(EPISODES * hardness // STEPS_PER_UPDATE)
    return Cost(updates, note="The published counts record no times: `sweep --dry-run` gives one.")


def with_cause_of_ceiling(plan: Plan) -> Plan:
    """For a plan from the published counts, where their ceiling leaves no size sure to suffice."""
    if plan.best_probability is None or plan.safe_ensemble_size:
        return plan
    cause = (
        "This preset multiplies the learning rate by K. With agent.scale_learning_rate=false, "
        "large prior-dqn ensembles go deeper than these counts show."
    )
    return replace(plan, warnings=(*plan.warnings, cause))


def comparable_counts(runs: pd.DataFrame) -> pd.DataFrame:
    """The cell counts of runs that began from the thesis's recipe and had its budget."""
    on_budget = runs["episodes"].eq(EPISODES).fillna(False).astype(bool)
    return cell_counts(runs[runs["preset"].isin(PRESETS) & (runs["env"] == "deep-sea") & on_budget])


def compare_with_published(counts: pd.DataFrame) -> pd.DataFrame:
    """Each shared cell, with both counts and the two-sided p-value of Fisher's exact test.

    `inflation` is what sharing seeds multiplies the variance of its group's total by.
    """
    shared = _shared_cells(counts).query("runs > 0").reset_index(drop=True)
    inflation = np.ones(len(shared))
    for rows in row_groups(shared, GROUP) if "by_seed" in shared else ():
        inflation[rows] = variance_inflation(seed_residuals(seed_table(shared["by_seed"][rows])))
    shared = shared.drop(columns=["by_seed", "missing", "undefined"], errors="ignore")
    found = shared[["discoveries", "published_discoveries"]].to_numpy(dtype=int)
    failed = shared[["runs", "published_runs"]].to_numpy(dtype=int) - found
    p_values = [stats.fisher_exact(table).pvalue for table in np.stack([found, failed], axis=2)]
    return shared.assign(p_value=np.array(p_values), inflation=inflation)


def same_cell_fits(counts: pd.DataFrame) -> list[tuple[Fit, Fit]]:
    """For each group, our fit and the published one on exactly the cells that both have."""
    shared = _shared_cells(counts)
    theirs = shared[[*GROUP, *CELL]].assign(
        discoveries=shared["published_discoveries"], runs=shared["published_runs"]
    )
    # A cell that we leave out, they must too.
    theirs.loc[shared["runs"] == 0, ["discoveries", "runs"]] = 0
    return list(zip(fit_law(shared), fit_law(theirs), strict=True))


def _shared_cells(counts: pd.DataFrame) -> pd.DataFrame:
    ours = summed_counts(counts)
    theirs = published_counts().rename(
        columns={"discoveries": "published_discoveries", "runs": "published_runs"}
    )
    return ours.merge(theirs, on=["agent", *CELL])


class Agreement(NamedTuple):
    worst_cell_p: float  # Fisher's exact test, with Bonferroni's correction.
    scatter_p: float  # The cells' χ² statistics, summed.
    shift_p: float  # Cochran, Mantel and Haenszel's test for a difference in one direction.
    agrees: bool


def agreement(cells: pd.DataFrame) -> Agreement:
    """`cells` is a table from `compare_with_published`.

    The test for a shift allows for shared seeds, taking the published cells to share theirs as ours
    do. The test of scatter takes cells as independent.
    """
    runs = cells["runs"] + cells["published_runs"]
    rate = (cells["discoveries"] + cells["published_discoveries"]) / runs
    excess = cells["discoveries"] - cells["runs"] * rate
    variance = cells["runs"] * cells["published_runs"] * rate * (1 - rate) / (runs - 1)
    excess, variance = excess[variance > 0], variance[variance > 0]
    worst, scatter, shift = min(1.0, float(cells["p_value"].min()) * len(cells)), 1.0, 1.0
    if len(variance):
        scatter = float(stats.chi2.sf((excess**2 / variance).sum(), len(variance)))
        total = (variance * cells.get("inflation", 1)).sum()
        shift = float(stats.chi2.sf(excess.sum() ** 2 / total, 1))
    return Agreement(worst, scatter, shift, agrees=min(worst, scatter, shift) >= LEVEL)
