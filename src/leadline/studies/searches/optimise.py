"""Bayesian optimisation, in which each trial is scored over all of a study's seeds."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from leadline.engines.job import Setup
from leadline.errors import InputError
from leadline.studies.searches.base import Forecast, Results, Search
from leadline.studies.searches.frontier import FrontierWalk
from leadline.studies.searches.objectives import Single, Walked


def _distribution(choices: Any, whole: bool) -> Any:
    if isinstance(choices, list):
        # Optuna wants plain values, and a choice may be a list, so it is given their positions.
        return CategoricalDistribution(range(len(choices)))
    if whole:
        return IntDistribution(int(choices.low), int(choices.high), choices.log)
    return FloatDistribution(choices.low, choices.high, choices.log)


class Optimisation(Search):
    """Maximises with Optuna's seeded tree-structured Parzen estimator.

    Trials are asked for `parallel` at a time and told in order, so that a repeat of the study asks
    for the same ones and finds them stored. `space` maps a setting to a list or a range.
    """

    def __init__(
        self,
        build: Callable[[Mapping[str, Any]], Setup | FrontierWalk],
        space: Mapping[str, Any],
        objective: str,
        trials: int,
        parallel: int,
        seed: int,
    ) -> None:
        self._build, self._space, self._objective = build, space, objective
        self._left, self._parallel = trials, parallel
        # The setting's type says whether a range is of integers, however its ends were written.
        example = self.examples()[0]
        self._distributions = {
            name: _distribution(choices, isinstance(operator.attrgetter(name)(example), int))
            for name, choices in space.items()
        }
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        # Optuna's defaults change, and with other options a stored search asks for other trials.
        sampler = optuna.samplers.TPESampler(
            seed=seed,
            n_startup_trials=min(10, max(trials // 3, 2)),
            n_ei_candidates=24,
            multivariate=True,
            group=False,
            constant_liar=True,
        )
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        self._open: list[tuple[optuna.Trial, Single | Walked]] = []
        self._tried: set[str] = set()
        self._whole_trial = Forecast(0, [])

    def advance(self, results: Results) -> list[Setup]:
        wanted = []
        while True:
            for _, candidate in self._open:
                wanted += [s for s in candidate.advance(results) if s.config.id not in self._tried]
                self._tried.update(setup.config.id for setup in wanted)
            values = [candidate.value(results) for _, candidate in self._open]
            if None in values:
                return wanted
            for (trial, _), value in zip(self._open, values, strict=True):
                self._study.tell(trial, value)
            self._open = []
            if not self._left:
                return wanted
            for _ in range(min(self._parallel, self._left)):
                self._left -= 1
                self._ask()

    def _candidate(self, values: Mapping[str, Any]) -> Single | Walked:
        built = self._build(values)
        if isinstance(built, FrontierWalk):
            built.examples()  # Its cells are built lazily, and this finds any that cannot be.
            return Walked(built, self._objective)
        return Single(built, self._objective)

    def _ask(self) -> None:
        trial = self._study.ask(self._distributions)
        values = {
            name: choices[trial.params[name]] if isinstance(choices, list) else trial.params[name]
            for name, choices in self._space.items()
        }
        try:
            self._open.append((trial, self._candidate(values)))
            self._whole_trial = self._open[-1][1].forecast()
        except InputError:  # Values that are each allowed may still not go together.
            self._study.tell(trial, -float("inf"))

    def examples(self) -> list[Setup]:
        ends = {
            name: choices if isinstance(choices, list) else [choices.low, choices.high]
            for name, choices in self._space.items()
        }
        first = {name: values[0] for name, values in ends.items()}
        setups = []
        for name, values in ends.items():
            for value in values:
                try:
                    setups += self._candidate(first | {name: value}).examples()
                except InputError:
                    # It may only clash with another setting's first value.
                    last = {other: values[-1] for other, values in ends.items()}
                    setups += self._candidate(last | {name: value}).examples()
        return setups

    def forecast(self) -> Forecast:
        parts = [candidate.forecast() for _, candidate in self._open]
        parts += [self._whole_trial] * self._left
        likely = [setup for part in parts for setup in part.likely]
        return Forecast(sum(part.at_most for part in parts), likely)
