"""What `dqn` and `scout-dqn` share: one estimate of each action's value, and what that allows."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from leadline.core.agent import Allowed, restricted
from leadline.core.settings import setting
from leadline.core.task import Observations
from leadline.core.transition import Transition
from leadline.parts import memory
from leadline.parts.learner import LearnerState
from leadline.parts.replay import Replay
from leadline.parts.replay_agent import ReplayAgent
from leadline.parts.td import Batch, value_of

_NEARLY_GREEDY = 0.02  # As a share of the best value's size.


class QAgent(ReplayAgent):
    """An action may have dimensions. Its value is then the mean of theirs (Seyde et al., 2023)."""

    takes_action_shapes: ClassVar[bool] = True

    n_step: int = 3
    recency: float = 3.0
    learning_rate: float = 2e-3
    embedding_size: int = 4
    normalise_observations: bool = True
    normalise_rewards: bool = True
    layer_norm: bool = True
    final_rate_share: float = 0.02
    max_gradient_norm: float = 10.0
    memory: bool = setting(False, "Also observe fading traces of the episode so far.")
    correct_returns: bool = setting(
        True, "End an n-step return before any action that was not greedy."
    )

    @property
    def cuts_returns(self) -> bool:
        return self.correct_returns and self.n_step > 1

    @property
    def observations(self) -> Observations:
        given = self.task.observations
        return memory.recollections(given) if self.memory else given

    def blank_memory(self) -> Array | None:
        return self.observations.blank() if self.memory else None

    def recall(self, last: Any, obs: Array, first: Array | bool) -> tuple[Array | None, Array]:
        """The next memory, and what the networks are to see."""
        if not self.memory:
            return None, obs
        recollection = memory.recall(last, self.task.observations.features(obs), first)
        return recollection, recollection

    def by_action(self, outputs: Float[Array, "... output"]) -> Float[Array, "... action"]:
        """A dimension that has fewer choices than the others repeats its last."""
        task = self.task
        if task.action_sizes:
            choices = np.minimum(np.arange(task.actions), np.array(task.action_sizes)[:, None] - 1)
            return outputs[..., choices + task.actions * np.arange(len(choices))[:, None]]
        return outputs.reshape(*outputs.shape[:-1], *task.mask_shape)

    def joint(self, values: Array) -> Array:
        """A whole action's value, from those of its dimensions."""
        dimensions = tuple(range(-len(self.task.action_shape), 0))
        return values.mean(dimensions) if dimensions else values

    def q(self, network: Any, seen: Array) -> Float[Array, "sample ... action"]:
        """The values of reward, on a batch of what `recall` gives."""
        return self.by_action(network.on_batch(self.observations, seen))

    def values(self, learner: Any, obs: Array) -> tuple[Array, Array]:
        """With memory, as if the episode began here."""
        _, seen = self.recall(self.blank_memory(), jnp.asarray(obs), True)
        values = self.q(learner.online, seen[None])[0]
        return values, jnp.zeros_like(values)

    def init_policy(self, learner: Any) -> Any:
        return (self.blank_memory(), jnp.array(True)) if self.memory else None

    def recalled_values(self, learner: Any, state: Any, obs: Array) -> tuple[Any, Array]:
        """The state that follows one from `init_policy`, and the values given all that it holds."""
        if not self.memory:
            return None, self.values(learner, obs)[0]
        last, seen = self.recall(state[0], obs, state[1])
        return (last, jnp.array(False)), self.q(learner.online, seen[None])[0]

    def policy(self, learner: Any, state: Any, obs: Array, allowed: Allowed) -> tuple[Any, Array]:
        state, values = self.recalled_values(learner, state, obs)
        return state, jnp.argmax(restricted(values, allowed), axis=-1)

    def new_replay(self, extras: Any = None) -> Replay:
        replay = super().new_replay(extras)
        if not self.cuts_returns:
            return replay
        items = replay.items._replace(off_policy=jnp.zeros(replay.capacity, bool))
        return Replay(items, replay.added, replay.frames)

    def new_learner(self, online: Any, **fields: Any) -> LearnerState:
        """With memory, it keeps each actor's last recollection, and whether its episode goes on."""
        if self.memory:
            last = jnp.zeros((self.actors, *self.observations.shape))
            fields["recalled"] = last, jnp.zeros(self.actors, bool)
        if self.cuts_returns and self.task.masked:
            fields["recalled_masks"] = jnp.ones((self.actors, *self.task.mask_shape), bool)
        return super().new_learner(online, **fields)

    def record(self, learner: Any, transitions: Transition, key: PRNGKeyArray) -> Any:
        def recall(recalled: tuple[Array, Array], new: Transition) -> Transition:
            last, goes_on = recalled
            now, later = map(self.task.observations.features, (new.obs, new.next_obs))
            follows = goes_on & (memory.present(last) == now).all()
            obs = jnp.where(follows, last, memory.recall(last, now, True))
            return new._replace(obs=obs, next_obs=memory.recall(obs, later, False))

        if self.memory:
            transitions = jax.vmap(recall)(learner.recalled, transitions)
            learner = learner._replace(recalled=(transitions.next_obs, ~transitions.ended))
        return self.store(learner, transitions, key)

    def store(self, learner: Any, seen: Transition, key: PRNGKeyArray) -> Any:
        """`record`, of transitions between what `recall` gives."""
        if self.cuts_returns:
            seen = seen._replace(off_policy=self._is_off_policy(learner, seen))
            if self.task.masked:
                learner = learner._replace(recalled_masks=seen.next_allowed)
        return super().record(learner, seen, key)

    def _is_off_policy(self, learner: Any, seen: Transition) -> Bool[Array, " actor"]:
        """Watkins's rule. Without it, the values would be partly those of the behaviour."""
        # The last mask is wrong only at an episode's first step, which no return joins.
        allowed = learner.recalled_masks if self.task.masked else None
        values = self.q(learner.online, seen.obs)
        best = self.joint(restricted(values, allowed).max(axis=-1))
        worse = best - self.joint(value_of(values, seen.action)) > _NEARLY_GREEDY * abs(best)
        return worse | (learner.replay.added < self.first_learning_step)

    def bounded(self, learner: Any, values: Array) -> Array:
        """Only such values as the rewards allow, if it keeps their scale and adds none itself."""
        if self.normalise_rewards and type(self).reward is ReplayAgent.reward:
            return learner.returns.bounded(values, self.discount)
        return values

    def loss(self, online: Any, learner: Any, batch: Batch, targets: Array) -> tuple[Array, Array]:
        values = self.joint(value_of(self.q(online, batch.obs), batch.action))
        return jnp.mean((values - targets) ** 2), values
