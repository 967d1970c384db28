"""`dqn` on the kernel."""

import numpy as np

from leadline.engines.kernel.adapters.base import Adapter
from leadline.engines.kernel.draws import Rng


class DQNAdapter(Adapter):
    implemented = (
        *Adapter.implemented,
        *("prefill_replay", "epsilon_start", "epsilon_end", "epsilon_fraction"),
    )
    diagnostics = ("random_action",)

    def draw(self, rng: Rng, start: int, count: int, budget: int) -> dict[str, np.ndarray]:
        agent = self.agent
        explore, pick = np.hsplit(rng.uniform("dithers", start, count, 2 * agent.actors), 2)
        epsilon = agent.epsilon(np.arange(start, start + count)[:, None] / budget)
        actions = np.where(explore < epsilon, pick * agent.task.actions, -1)
        return {"random_actions": actions.astype(np.int32)}
