"""What the `kernel` engine adds for Bayesian DQN: the posterior, and its random numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from leadline.engines.job import Run
from leadline.engines.kernel.draws import Draws, normal
from leadline.engines.kernel.engine import KernelTrainer
from leadline.kernel import state
from leadline.kernel.posterior import Posterior


class BayesianTraining(KernelTrainer):
    def __init__(self, runs: Sequence[Run]) -> None:
        super().__init__(runs)
        agent, seed = self._agent, runs[0].seed
        self._shape = agent.actors, agent.task.actions, agent.hidden_sizes[1]
        self._per_draw = int(np.prod(self._shape))
        self.weight_draws = Draws(seed, "weights", self._per_draw)
        self.fit_draws = Draws(seed, "fits", agent.posterior_batch)

    @property
    def belief(self) -> Posterior:
        assert self.bayes is not None
        return self.bayes.belief

    def _draws_per_round(self) -> float:
        agent = self._agent
        weights = agent.actors * agent.task.actions * agent.hidden_sizes[1]
        periods = (weights, agent.sample_period), (agent.posterior_batch, agent.posterior_period)
        more = sum(draws * min(1, agent.actors / period) for draws, period in periods)
        return super()._draws_per_round() + more

    def _aim_at(self, values: np.ndarray) -> None:
        self.belief.target[...] = values[0]

    def _luck(self, start: int, rounds: int) -> state.RandomDraws:
        agent, counters = self._agent, self.belief.counters[0]
        draws, fits = (
            min(rounds, rounds * agent.actors // period + 1)
            for period in (agent.sample_period, agent.posterior_period)
        )
        bits = self.weight_draws.rows(int(counters["draws"]), draws)[:, : self._per_draw]
        slots = self.fit_draws.rows(int(counters["fits"]), fits)[:, : agent.posterior_batch]
        luck = super()._luck(start, rounds)
        return luck._replace(
            normals=normal(bits).reshape(draws, *self._shape), fits=np.ascontiguousarray(slots)
        )

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"belief": self.belief._asdict()}
