"""Curves for TensorBoard, written as runs go."""

import collections
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from leadline.engines.job import Run
from leadline.errors import import_extra
from leadline.execution.points import Point
from leadline.records.private import shareable
from leadline.records.run import Config, canonical

_LONGEST_NAME = 200  # In bytes. File systems allow 255.


def _described(config: Config) -> dict[str, Any]:
    budget = {"episodes": config.budget.episodes, "steps": config.budget.steps}
    return {name: canonical(x) for name, x in (shareable(config.settings) | budget).items()}


def varying(configs: Iterable[Config]) -> set[str]:
    """What differs between the configurations of one agent, or of one environment."""
    groups = collections.defaultdict(list)
    for config in configs:
        values = _described(config)
        for of_env, owner in enumerate((config.agent, config.env)):
            own = {k: repr(x) for k, x in values.items() if k.startswith("agent.") != of_env}
            groups[of_env, owner].append(set(own.items()))
    differing = (set.union(*group) - set.intersection(*group) for group in groups.values())
    return {name for pairs in differing for name, _ in pairs}


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return "x".join(map(_text, value))
    return f"{value:.4g}" if isinstance(value, float) else str(value)


class TensorBoard:
    """Each configuration's folder is named by its values of the settings that are `shown`."""

    def __init__(self, folder: Path, shown: Iterable[str]) -> None:
        tensorboard = import_extra("tensorboardX", "tensorboard", "Logging to TensorBoard")
        self._writer, self._folder = tensorboard.SummaryWriter, folder
        self._shown, self._names = sorted(shown), {}
        # A run that another study began carries on under the name that it has.
        for path in folder.glob("*_*"):
            self._names[path.name.rpartition("_")[2]] = path.name

    def _name(self, config: Config) -> str:
        values, short = _described(config), config.id[:8]
        shown = (name for name in self._shown if values.get(name) is not None)
        settings = ",".join(f"{name.split('.')[-1]}={_text(values[name])}" for name in shown)
        words = re.sub(r"[^\w-]+", "_", f"{config.agent}_{config.env}")
        words += re.sub(r"[^\w=,.+-]+", "_", f"_{settings}") if settings else ""
        words = words.encode()[:_LONGEST_NAME].decode(errors="ignore")
        return self._names.setdefault(short, f"{words}_{short}")

    def write(self, run: Run, points: list[Point]) -> None:
        folder = self._folder / self._name(run.setup.config) / f"seed-{run.seed}"
        if not (points[0].reused and folder.exists()):
            with self._writer(str(folder), filename_suffix=f".{points[0].step:012}") as writer:
                for point in points:
                    writer.add_scalar(point.curve, point.value, point.step)
