"""ε-greedy DQN (Mnih et al. 2015), plain or double (van Hasselt et al. 2016)."""

from typing import Any

import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, Float, Int, PRNGKeyArray

from leadline.core.agent import Clock, Stats
from leadline.core.settings import setting
from leadline.parts.learner import LearnerState
from leadline.parts.q_agent import QAgent
from leadline.parts.td import Allowed, decision_stats, greedy_value, random_action, restricted

# The textbook algorithm, without what steadies it.
PLAIN = {
    "n_step": 1,
    "embedding_size": 0,
    "normalise_observations": False,
    "recency": 1.0,
    "normalise_rewards": False,
    "correct_returns": False,
    "layer_norm": False,
    "double_q": False,
    "final_rate_share": 1.0,
    "max_gradient_norm": 0.0,
    "learning_rate": 1e-3,
    "epsilon_end": 0.02,
    "epsilon_fraction": 0.2,
}


class DQN(QAgent):
    """Explores by taking a uniformly random action with probability ε."""

    epsilon_start: float = setting(1.0, "ε at the first step.", ge=0, le=1)
    epsilon_end: float = setting(0.002, "ε once it has stopped changing.", ge=0, le=1)
    epsilon_fraction: float = setting(
        0.1, "Share of the budget over which ε moves, linearly, from start to end.", gt=0, le=1
    )
    double_q: bool = setting(True, "Choose the target's action with the online network.")

    def epsilon(self, progress: Any) -> Any:
        """ε once this share of the budget is spent, for a JAX or a NumPy array."""
        annealed = (progress / self.epsilon_fraction).clip(0, 1)
        return self.epsilon_start + annealed * (self.epsilon_end - self.epsilon_start)

    def init_actor(self, learner: LearnerState, key: PRNGKeyArray) -> Any:
        return self.blank_memory()

    def act(
        self,
        learner: LearnerState,
        actor: Any,
        obs: Array,
        first: Array,
        clock: Clock,
        key: PRNGKeyArray,
        allowed: Allowed = None,
    ) -> tuple[Any, Int[Array, "..."], Stats]:
        task, (actor, seen) = self.task, self.recall(actor, obs, first)
        explore, pick = jr.uniform(key, (2, *task.action_shape))
        at_random = explore < self.epsilon(clock.progress)
        values = self.q(learner.online, seen[None])[0]
        greedy = jnp.argmax(restricted(values, allowed), axis=-1)
        drawn = random_action(pick, task.action_sizes or task.actions, allowed)
        action = jnp.where(at_random, drawn, greedy)
        stats = decision_stats(action, values, values, allowed)
        return actor, action, {**stats, "random_action": at_random.any()}

    def next_value(
        self, learner: LearnerState, actors: Any, next_obs: Array, allowed: Allowed = None
    ) -> Float[Array, " sample"]:
        selector = self.q(learner.online, next_obs) if self.double_q else None
        best = greedy_value(self.q(learner.target, next_obs), selector, allowed)
        return self.bounded(learner, self.joint(best))
