"""Which runs the dense kernel can do. Importing this does not import Numba."""

import itertools
import math
from typing import Any

import numpy as np

from leadline.agents.bayesian_dqn import BayesianDQN
from leadline.agents.dqn import DQN
from leadline.agents.ensembles import BootstrappedDQN, PriorDQN
from leadline.agents.scout_dqn import ScoutDQN
from leadline.core.agent import Agent
from leadline.core.environment import HostEnvironment, Problem
from leadline.core.settings import settings_of
from leadline.core.task import Dense, OneHot, Rows
from leadline.parts.novelty import BUCKETS, CELLS, TABLES, WAYS

# By exact class, since a subclass may have changed anything.
AGENTS = (ScoutDQN, DQN, BootstrappedDQN, PriorDQN, BayesianDQN)
# Each built-in environment's class, with the name of its kind in `kernel.dense.worlds`.
_WORLDS = {
    **{"DeepSea": "FINITE", "Mnist": "BANDIT", "TableBandit": "BANDIT", "CartPole": "CARTPOLE"},
    **{"CartPoleSwingup": "SWINGUP", "BsuiteSwingup": "BSUITE_SWINGUP"},
}

NOT_IMPLEMENTED = (
    "network",
    "mask_probability",
    "reward_noise",
    "shared_trunk",
    "freeze_episodes",
)


def world_of(env: Problem) -> str | None:
    cls = type(env)
    return _WORLDS.get(cls.__name__) if cls.__module__.startswith("leadline.envs.") else None


def agent_declined_because(agent: Any) -> str | None:
    if type(agent) not in AGENTS:
        return "it implements only scout-dqn, dqn, bootstrapped-dqn, prior-dqn and bayesian-dqn"
    settings, observations = settings_of(agent.__class__), agent.task.observations
    for name in NOT_IMPLEMENTED:
        if name in settings and getattr(agent, name) != settings[name].default:
            return f"it needs agent.{name} at its default, {settings[name].default}"
    if agent.activation == "glu":
        return "it needs agent.activation to be relu or gelu"
    if isinstance(observations, Dense) and len(observations.shape) == 3:
        return "it has no convolutions for images"
    if isinstance(observations, OneHot) and observations.size >= 2**24:
        return "it holds a state's number in 24 bits"
    return None


def bytes_needed(agent: Any) -> int:
    """The kernel's arrays, and the copies that a checkpoint makes on each side of the hand-over."""
    observations, actions = agent.task.observations, agent.task.actions
    features, widths = math.prod(observations.shape), [64 * -(-x // 64) for x in agent.hidden_sizes]
    weights = sum((a + 4) * b for a, b in itertools.pairwise([features, *widths, actions]))
    floats = 16 * weights * agent.members * (1 + isinstance(agent, PriorDQN))
    entries = (
        features if isinstance(observations, Dense) else len(getattr(observations, "sizes", "1"))
    )
    floats += 4 * agent.replay_capacity * (2 * entries + 13 + actions // 4)
    dense = features * isinstance(observations, Dense | Rows)
    per_sample = 5 * sum(widths) + 2 * (dense + 2 * entries) + (3 + agent.members) * (actions + 2)
    floats += max(agent.batch_size, agent.actors) * per_sample
    floats += np.size(getattr(observations, "table", ())) + 2 * getattr(agent, "posterior_batch", 0)
    floats += getattr(agent, "diversity_probes", 0) * entries
    if isinstance(agent, BayesianDQN):
        floats += 16 * actions * widths[-1] * (widths[-1] + agent.actors)
    if isinstance(agent, ScoutDQN):
        floats += 4 * (2 * max(BUCKETS * WAYS, features) * actions + TABLES * CELLS)
    return 4 * floats


def declined_because(agent: Agent, env: Problem) -> str | None:
    """Why the dense kernel cannot do a run, or None if it can."""
    if not isinstance(env, HostEnvironment) and not world_of(env):
        return "it cannot step an environment written in JAX, other than the built-in ones"
    return agent_declined_because(agent)
