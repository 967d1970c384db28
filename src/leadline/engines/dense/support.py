"""Which runs the dense kernel can do. Importing this does not import Numba."""

from typing import Any

from leadline.agents.bayesian_dqn import BayesianDQN
from leadline.agents.dqn import DQN
from leadline.agents.ensembles import BootstrappedDQN, PriorDQN
from leadline.agents.scout_dqn import ScoutDQN
from leadline.core.agent import Agent
from leadline.core.environment import HostEnvironment, Problem
from leadline.core.settings import settings_of
from leadline.core.task import Dense, OneHot

# By exact class, since a subclass may have changed anything.
AGENTS = (ScoutDQN, DQN, BootstrappedDQN, PriorDQN, BayesianDQN)
# Each built-in environment's class, with the name of its kind in `kernel.dense.worlds`.
_WORLDS = {
    **{"DeepSea": "FINITE", "Mnist": "BANDIT", "TableBandit": "BANDIT", "CartPole": "CARTPOLE"},
    **{"CartPoleSwingup": "SWINGUP", "BsuiteSwingup": "BSUITE_SWINGUP"},
}

_NOT_IMPLEMENTED = (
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
    for name in _NOT_IMPLEMENTED:
        if name in settings and getattr(agent, name) != settings[name].default:
            return f"it needs agent.{name} at its default, {settings[name].default}"
    if agent.activation == "glu":
        return "it needs agent.activation to be relu or gelu"
    if isinstance(observations, Dense) and len(observations.shape) == 3:
        return "it has no convolutions for images"
    if isinstance(observations, OneHot) and observations.size >= 2**24:
        return "it holds a state's number in 24 bits"
    return None


def declined_because(agent: Agent, env: Problem) -> str | None:
    """Why the dense kernel cannot do a run, or None if it can."""
    if not isinstance(env, HostEnvironment) and not world_of(env):
        return "it cannot step an environment written in JAX, other than the built-in ones"
    return agent_declined_because(agent)
