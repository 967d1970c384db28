"""The kernel's arrays as the state that the `jax` engine would hold, which is how agents are kept.

The kernel has its target's values but not its network, so the kept target is freshly synced.
"""

from typing import Any

import equinox as eqx
import jax
import numpy as np

from leadline.core.task import OneHot
from leadline.engines import rounds
from leadline.engines.kernel import packing
from leadline.engines.kernel.adapters.base import Adapter
from leadline.kernel.state import Learner
from leadline.parts.ensemble import Ensemble, Tabulated
from leadline.parts.replay import Replay


def agent_state(
    adapter: Adapter,
    learner: Learner,
    first: tuple[Ensemble, Ensemble | None],
    inputs: np.ndarray,
    observations: np.ndarray,
    probes: np.ndarray,
    seed: int,
) -> rounds.AgentState:
    """Every row of `learner` must be settled. `first` is the first network, with its prior."""
    agent, updates = adapter.agent, int(learner.counters[0]["updates"])
    settings = *rounds.split_settings(agent), agent.task
    # Drawing the first state again would take seconds to compile, and all of it is replaced.
    shapes = jax.eval_shape(lambda: agent.init(jax.random.key(0)))
    kept = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
    (adam, *others), (network, prior) = kept.opt_state, first
    if prior is not None:
        kept = kept._replace(prior=_tabulated(prior, agent.task.observations))
    rate = adapter.settings().get("learning_rate", agent.learning_rate)

    def unpacked(zeros: Any, part: int) -> Any:
        leaves, structure = jax.tree.flatten(zeros)
        rows, *rest = packing.views(learner.online, network, part)
        layer = leaves[0]
        if part == 0:  # The rows of states that no episode can reach have only decayed.
            layer += jax.tree.leaves(network)[0].reshape(layer.shape)
            layer *= (1 - rate * agent.weight_decay) ** updates
        layer[..., inputs[:-1], :] = rows.reshape(*layer.shape[:-2], len(inputs) - 1, -1)
        # A head that is not trained is no part of the online network.
        rest = [view.reshape(leaf.shape) for view, leaf in zip(rest, leaves[1:], strict=False)]
        return jax.tree.unflatten(structure, [layer, *rest])

    adam = adam._replace(count=np.int32(updates), mu=unpacked(adam.mu, 1), nu=unpacked(adam.nu, 2))
    kept = kept._replace(
        online=unpacked(kept.online, 0),
        opt_state=(adam, *others),
        replay=_replay(kept.replay, learner, observations, agent.task.observations),
        **adapter.own_fields(learner, observations[probes].astype(np.int32)),
    )
    return _synced(*settings, kept, np.asarray(seed, np.uint32))


def _replay(empty: Replay, learner: Learner, observations: np.ndarray, kind: Any) -> Replay:
    seen, added = learner.replay, learner.counters[0]["added"]
    written = np.arange(len(seen)) < added
    obs = observations[seen["state"]]
    # A bandit's next observation is the one that it showed.
    next_obs = observations[seen["successor"]] if isinstance(kind, OneHot) else obs
    items = empty.items._replace(
        obs=np.where(written, obs, 0),
        action=seen["action"],
        reward=seen["reward"],
        next_obs=np.where(written, next_obs, 0),
        terminated=written & (seen["successor"] == len(observations) - 1),
    )
    if len(learner.masks):
        items = items._replace(extras=items.extras._replace(mask=learner.masks.T))
    return jax.tree.map(lambda x, old: np.asarray(x, old.dtype), Replay(items, added), empty)


_tabulated = eqx.filter_jit(Tabulated.of)


@eqx.filter_jit
def _synced(numbers: Any, shape: Any, task: Any, learner: Any, seed: Any) -> rounds.AgentState:
    """With actors that are about to begin an episode."""
    agent: Any = rounds.join_settings(numbers, shape, task)
    actors = rounds.new_actors(agent, learner, rounds.round_key(seed, "actors", 0))
    return rounds.AgentState(agent.sync(learner), actors)
