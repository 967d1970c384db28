"""The `jax` engine for runs that measure milestones, which alone compile a greedy policy."""

from collections.abc import Sequence

import numpy as np

from leadline.engines import rounds
from leadline.engines.jax_engine import JaxTraining
from leadline.engines.jax_program import compile_path_values
from leadline.engines.job import Run


class GradedJaxTraining(JaxTraining):
    def __init__(self, runs: Sequence[Run]) -> None:
        super().__init__(runs)
        setup = runs[0].setup
        shapes = rounds.shapes_of((self._inputs[1], self._program.carry_shape))
        self._values = compile_path_values(
            rounds.split_settings(setup.agent)[1], setup.env, *shapes
        )

    def path_values(self) -> np.ndarray:
        return self._fetch(self._values(self._inputs[1], self._carry))
