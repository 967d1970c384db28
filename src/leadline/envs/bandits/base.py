"""Contextual bandits over the rows of a data set."""

import abc

import jax.numpy as jnp
import jax.random as jr
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, Shaped

from leadline.core.environment import Environment, Step
from leadline.core.settings import internal
from leadline.core.task import Rows, Task


class Bandit(Environment):
    """An episode is one row of `features`, paid by its `labels` or else its `payoffs`."""

    features: Shaped[np.ndarray, "row feature"] = internal()
    labels: Int[np.ndarray, " row"] | None = internal()
    payoffs: Float[np.ndarray, "row action"] | None = internal()

    @property
    @abc.abstractmethod
    def actions(self) -> tuple[str, ...]:
        """The name of each action."""

    @property
    def task(self) -> Task:
        return Task(Rows(self.features), actions=len(self.actions))

    @property
    def episode_length(self) -> int:
        return 1

    def reset(self, layout: None, key: PRNGKeyArray) -> tuple[Array, Array]:
        row = jr.randint(key, (), 0, len(self.features), jnp.int32)
        return row, row

    def step(
        self, layout: None, state: Array, action: Array, key: PRNGKeyArray
    ) -> tuple[Array, Step]:
        if self.labels is None:
            rewards = jnp.asarray(self.payoffs)[state]
            reward = rewards[action]
            metrics = {"regret": rewards.max() - reward}
        else:
            right = (action == jnp.asarray(self.labels)[state]).astype(jnp.float32)
            reward = 2 * right - 1
            metrics = {"accuracy": right, "regret": 1 - reward}
        return state, Step(state, reward, terminated=jnp.bool_(True), metrics=metrics)
