"""What each of the theses' agents adds to a plain replay agent, on the kernel."""

import dataclasses
import math
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from leadline.agents.dqn import PLAIN
from leadline.engines.kernel.adapters.base import Adapter, FirstNetworks
from leadline.engines.kernel.draws import Rng, normal
from leadline.parts.networks import QNetwork
from leadline.parts.posterior import Gaussian
from leadline.parts.torsos import Linear


class DQNAdapter(Adapter):
    implemented = (
        *Adapter.implemented,
        *("prefill_replay", "epsilon_start", "epsilon_end", "epsilon_fraction"),
    )
    plain = PLAIN
    diagnostics = ("random_action",)

    def draw(self, rng: Rng, start: int, count: int, period: range) -> dict[str, np.ndarray]:
        agent = self.agent
        explore, pick = np.hsplit(rng.uniform("dithers", start, count, 2 * agent.actors), 2)
        epsilon = agent.epsilon((start - period.start + np.arange(count)[:, None]) / len(period))
        actions = np.where(explore < epsilon, pick * agent.task.actions, -1)
        return {"random_actions": actions.astype(np.int32)}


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

    def draw(self, rng: Rng, start: int, count: int, period: range) -> dict[str, np.ndarray]:
        if not self.masked:
            return {}
        agent = self.agent
        drawn = rng.uniform("masks", start, count, agent.actors * agent.members)
        return {"masks": (drawn < agent.mask_probability).reshape(count, agent.actors, -1)}


class BayesianAdapter(Adapter):
    """An ensemble of one, whose head is the posterior's mean."""

    implemented = (
        *Adapter.implemented,
        *("forgetting", "prior_std", "noise_std", "settling"),
        *("posterior_period", "posterior_batch", "sample_period"),
    )
    diagnostics = ("uncertainty",)

    @property
    def _weights_shape(self) -> tuple[int, int, int]:
        return self.agent.actors, self.agent.task.actions, self.agent.hidden_sizes[1]

    def bytes_needed(self) -> int:
        actors, actions, width = self._weights_shape
        floats = 3 * actions * width * (3 * width + 4 * actors) + 4 * self.agent.posterior_batch
        return super().bytes_needed() + 4 * floats

    def settings(self) -> dict[str, Any]:
        return {"fixed_head": True}

    def network(self, learner: Any) -> QNetwork:
        weight = learner.posterior.mean.T
        like = Linear(len(weight), self.agent.task.actions, "lecun", jax.random.key(0))
        return QNetwork(learner.online, eqx.tree_at(lambda head: head.weight, like, weight))

    def allocate(self, learner: Any) -> Any:
        from leadline.kernel.posterior import Regression
        from leadline.kernel.thompson import new_bayes

        kinds = Regression.__annotations__.items()
        regression = Regression(*(kind(getattr(self.agent, name)) for name, kind in kinds))
        bayes = new_bayes(regression, learner, self.agent.hidden_sizes[1], self.agent.actors)
        self.posterior = bayes.posterior
        return bayes

    def set_first_targets(self, learner: Any, values: np.ndarray) -> None:
        self.posterior.target[...] = values[0]

    def state(self) -> dict[str, Any]:
        return {"posterior": self.posterior._asdict()}

    def own_fields(self, learner: Any, probes: np.ndarray) -> dict[str, Any]:
        _, actions, width = self._weights_shape
        mean = learner.online.head[0, :actions, :width]
        scale = self.posterior.roots[:, :width].reshape(actions, width, width).mT
        # The evidence is often singular, so Cholesky's method would fail to find its triangle.
        sizes, directions = np.linalg.eigh(self.posterior.evidence, UPLO="L")
        evidence: Any = np.linalg.qr(np.sqrt(sizes.clip(0))[..., None] * directions.mT, mode="r")
        return {"posterior": Gaussian(mean, scale), "evidence": evidence.astype(np.float32)}

    @property
    def draws_per_round(self) -> float:
        agent, weights = self.agent, math.prod(self._weights_shape)
        periods = (weights, agent.sample_period), (agent.posterior_batch, agent.posterior_period)
        more = sum(draws * min(1, agent.actors / period) for draws, period in periods)
        return super().draws_per_round + more

    def draw(self, rng: Rng, start: int, count: int, period: range) -> dict[str, np.ndarray]:
        agent, shape, done = self.agent, self._weights_shape, self.posterior.counters[0]
        draws, fits = (
            min(count, count * agent.actors // steps + 1)
            for steps in (agent.sample_period, agent.posterior_period)
        )
        weights = rng.uniform("weights", int(done["draws"]), draws, math.prod(shape))
        return {
            "normals": normal(weights).reshape(draws, *shape),
            "fits": rng.bits("fits", int(done["fits"]), fits, agent.posterior_batch),
        }
