"""Curves for TensorBoard, written as runs go."""

import math
import re
from pathlib import Path

from leadline.engines.job import Run, Update
from leadline.errors import import_extra


class TensorBoard:
    def __init__(self, folder: Path) -> None:
        tensorboard = import_extra("tensorboardX", "tensorboard", "Logging to TensorBoard")
        self._writer, self._folder = tensorboard.SummaryWriter, folder
        self._logged: dict[str, float] = {}

    def log(self, run: Run, update: Update) -> None:
        config, steps = run.setup.config, update.curves["step"]
        # A run that goes on is still adding to its last point.
        whole = len(steps) - (update.outcome is None)
        new = [i for i in range(whole) if steps[i] > self._logged.get(run.id, 0)]
        if not new:
            return
        self._logged[run.id] = steps[new[-1]]
        name = re.sub(r"[^\w-]+", "_", f"{config.agent}_{config.env}_{config.id[:8]}")
        folder = self._folder / name / f"seed-{run.seed}"
        with self._writer(str(folder), filename_suffix=f".{steps[new[0]]:012.0f}") as writer:
            for tag, curve in update.curves.items():
                for i in new if tag not in ("step", "coverage") else ():
                    if math.isfinite(curve[i]):
                        writer.add_scalar(tag, float(curve[i]), int(steps[i]))
