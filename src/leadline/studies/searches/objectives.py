"""What one trial of an optimisation runs, and what it is then worth."""

import statistics

import numpy as np
import pandas as pd

from leadline.analysis.laws.frontier import observed_frontier
from leadline.analysis.laws.law import fitted_cells
from leadline.analysis.laws.likelihood import Cells, best_psi
from leadline.analysis.runs.counting import too_many_diverged
from leadline.engines.job import Setup
from leadline.studies.searches.base import Forecast, Listed, Results
from leadline.studies.searches.frontier import FrontierWalk


class Single(Listed):
    """One configuration, worth the mean over its seeds of one field of their verdicts."""

    def __init__(self, setup: Setup, objective: str) -> None:
        super().__init__([setup])
        self._setup, self._objective = setup, objective

    def examples(self) -> list[Setup]:
        return [self._setup]

    def forecast(self) -> Forecast:
        return Forecast(0, []) if self._asked else Forecast(1, [self._setup])

    def value(self, results: Results) -> float | None:
        """None until every seed has run. With too many seeds that lack a score, it is the worst."""
        verdicts = results(self._setup)
        if None in verdicts:
            return None
        values = [getattr(verdict, self._objective) for verdict in verdicts]
        if self._objective == "discovered":
            return statistics.fmean(map(bool, values))
        if too_many_diverged(values.count(None), len(values)):
            return -float("inf")
        return statistics.fmean(value for value in values if value is not None)


class Walked:
    """A frontier walk, worth its ψ, or its frontier averaged over the ensemble sizes."""

    def __init__(self, walk: FrontierWalk, objective: str) -> None:
        self._walk, self._objective = walk, objective
        self.advance, self.examples, self.forecast = walk.advance, walk.examples, walk.forecast

    def value(self, results: Results) -> float | None:
        """None until the walk is over."""
        if not self._walk.over:
            return None
        cells = pd.DataFrame(
            [(*cell, *counts) for cell, counts in self._walk.counts.items()],
            columns=["ensemble_size", "hardness", "discoveries", "runs"],
        )
        if self._objective == "psi":
            return best_psi(fitted_cells(Cells(*cells.to_numpy(float).T))[0])
        # Every run would find a goal of no hardness. That gives each size a crossing, unless half
        # of its runs succeed in the hardest cell of all.
        trivial = cells.drop_duplicates("ensemble_size").assign(hardness=0, discoveries=1, runs=1)
        crossings = observed_frontier(pd.concat([trivial, cells]))[0.5]
        return float(np.mean(crossings.fillna(cells["hardness"].max())))
