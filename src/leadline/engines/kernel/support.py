"""Which runs the kernel can do, and the reason when it cannot."""

from typing import Any

from leadline.agents.bayesian_dqn import BayesianDQN
from leadline.agents.dqn import DQN
from leadline.agents.ensembles import BootstrappedDQN, PriorDQN
from leadline.core.agent import Agent
from leadline.core.environment import FiniteBandit, FiniteEnvironment, Problem
from leadline.core.task import Rows
from leadline.parts.replay_agent import ReplayAgent

_AGENTS = DQN, BootstrappedDQN, PriorDQN, BayesianDQN
# Every setting of its four agents is ruled on here, and a test fails when one is not.
ANY_VALUE = frozenset(
    {
        "activation",
        "actors",
        "batch_size",
        "discount",
        "diversity_probes",
        "ensemble_size",
        "epsilon_end",
        "epsilon_fraction",
        "epsilon_start",
        "first_target",
        "forgetting",
        "freeze_episodes",
        "hidden_sizes",
        "learning_rate",
        "learning_starts",
        "mask_probability",
        "noise_std",
        "posterior_batch",
        "posterior_period",
        "prefill_replay",
        "prior_fan_in",
        "prior_scale",
        "prior_std",
        "replay_capacity",
        "sample_period",
        "scale_learning_rate",
        "settling",
        "shared_batch",
        "target_period",
        "update_period",
        "weight_decay",
        "weight_init",
    }
)
ONE_VALUE: dict[str, Any] = {
    "double_q": False,
    "network": None,
    "reward_noise": 0.0,
    "shared_trunk": False,
}


def _beyond_its_tables(env: Problem) -> str | None:
    # A subclass that inherits the tables may have changed the rules.
    if isinstance(env, FiniteBandit) and "model" in vars(type(env)):
        return None
    if not isinstance(env, FiniteEnvironment) or env.episode_length is None:
        return "it needs mnist or a finite-state environment such as deep-sea"
    tabulated = next(cls for cls in type(env).__mro__ if "model" in vars(cls))
    subclasses = type(env).__mro__[: type(env).__mro__.index(tabulated)]
    if any({"step", "reset"} & vars(cls).keys() for cls in subclasses):
        return f"it would play {tabulated.__name__}'s own rules, which this subclass changes"
    return None


def declined_because(agent: Agent, env: Problem) -> str | None:
    if reason := _beyond_its_tables(env):
        return reason
    # A subclass may have changed anything.
    if not isinstance(agent, ReplayAgent) or type(agent) not in _AGENTS:
        return "it implements only dqn, bootstrapped-dqn, prior-dqn and bayesian-dqn"
    if isinstance(env, FiniteBandit) and not isinstance(agent, DQN | BayesianDQN):
        return "on mnist it implements only dqn and bayesian-dqn"
    if isinstance(agent, BayesianDQN) and agent.prefill_replay:
        return "for bayesian-dqn it needs agent.prefill_replay at its default, False"
    for name, value in ONE_VALUE.items():
        if getattr(agent, name, value) != value:
            return f"it needs agent.{name} at its default, {value}"
    if len(agent.hidden_sizes) != 2:
        return "it needs two hidden layers"
    return None


def has_posterior(agent: Agent) -> bool:
    return isinstance(agent, BayesianDQN)


def bytes_needed(agent: ReplayAgent) -> int:
    """Weights with their moments, as drawn and as packed; replay; and buffers for a batch."""
    first, second = (2 * width + 16 for width in agent.hidden_sizes)
    weights = agent.members * (agent.task.observations.shape[0] + second) * first
    batch = max(agent.batch_size, agent.actors) * (4 * (first + second) + 4 * agent.members)
    policies = agent.actors * agent.task.observations.shape[0]
    floats = 8 * weights + batch + policies + getattr(agent, "diversity_probes", 0)
    if isinstance(observations := agent.task.observations, Rows):
        # The lit pixels, of all images and of a batch, and some tables over images and actions.
        images, pixels = observations.table.shape
        floats += 2 * pixels * (images + max(agent.batch_size, agent.actors))
        floats += 32 * images * agent.task.actions
    if isinstance(agent, BayesianDQN):
        width = agent.hidden_sizes[1]
        floats += 3 * agent.task.actions * width * (3 * width + 4 * agent.actors)
        floats += 4 * agent.posterior_batch
    return 4 * floats + (16 + agent.members) * agent.replay_capacity
