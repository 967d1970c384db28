"""The points of runs' curves, each handed over once as it becomes final."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from leadline.engines.job import Arrays, Run, Update
from leadline.records.private import shareable


class Point(NamedTuple):
    """The `value` of a `curve` at a `step`. A run that is `reused` was in the store already."""

    run_id: str
    agent: str
    env: str
    seed: int
    settings: dict[str, Any]
    curve: str
    step: int
    value: float
    reused: bool


class Points:
    """Each of the `sinks` is given a run and its new points, in order of step."""

    def __init__(self, sinks: Sequence[Callable[[Run, list[Point]], object]]) -> None:
        self._sinks, self.reached = sinks, dict[str, float]()

    def hear(self, run: Run, update: Update) -> None:
        # A run that goes on is still adding to its last point.
        self.send(run, update.curves, len(update.curves["step"]) - (update.outcome is None))

    def send(self, run: Run, curves: Arrays, whole: int, reused: bool = False) -> None:
        steps, config = curves["step"], run.setup.config
        labels = run.id, config.agent, config.env, run.seed, shareable(config.settings)
        new = [i for i in range(whole) if steps[i] > self.reached.setdefault(run.id, 0)]
        points = [
            Point(*labels, name, int(steps[i]), float(curve[i]), reused)
            for i in new
            for name, curve in curves.items()
            if name not in ("step", "coverage") and math.isfinite(curve[i])
        ]
        if points:
            self.reached[run.id] = steps[new[-1]]
            for sink in self._sinks:
                sink(run, points)
