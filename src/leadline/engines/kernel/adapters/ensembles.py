"""`bootstrapped-dqn` and `prior-dqn` on the kernel."""

import dataclasses
from typing import Any

import numpy as np
from jaxtyping import Array, PRNGKeyArray

from leadline.engines.kernel.adapters.base import Adapter, FirstNetworks
from leadline.engines.kernel.draws import Rng


class EnsembleAdapter(Adapter):
    implemented = (
        *Adapter.implemented,
        *("prefill_replay", "ensemble_size", "scale_learning_rate", "mask_probability"),
        *("shared_batch", "freeze_episodes", "first_target", "diversity_probes"),
        *("prior_scale", "prior_fan_in"),
    )
    diagnostics = ("uncertainty", "q_diversity")

    def __init__(self, agent: Any) -> None:
        super().__init__(agent)
        self.probes, self.masked = agent.diversity_probes, agent.mask_probability < 1
        self.shared_batch, self.frozen_episodes = agent.shared_batch, agent.freeze_episodes

    def declined_because(self) -> str | None:
        if self.pixels is not None:
            return "on mnist it implements only dqn and bayesian-dqn"
        return super().declined_because()

    def settings(self) -> dict[str, Any]:
        return {"learning_rate": self.agent.step_size}

    def one_member(self) -> Any:
        return dataclasses.replace(self.agent, ensemble_size=1)

    def first_networks(self, key: PRNGKeyArray, member: Array) -> FirstNetworks:
        return self.agent.first_networks(key, member[None])

    def own_fields(self, learner: Any, probes: np.ndarray) -> dict[str, Any]:
        return {"probes": probes}

    def draw(self, rng: Rng, start: int, count: int, budget: int) -> dict[str, np.ndarray]:
        if not self.masked:
            return {}
        agent = self.agent
        drawn = rng.uniform("masks", start, count, agent.actors * agent.members)
        return {"masks": (drawn < agent.mask_probability).reshape(count, agent.actors, -1)}
