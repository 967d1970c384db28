"""Which runs the kernel can do, and the reason when it cannot."""

from typing import Any

from leadline.agents.dqn import DQN
from leadline.agents.ensembles import BootstrappedDQN, PriorDQN
from leadline.core.agent import Agent
from leadline.core.environment import FiniteEnvironment, Problem
from leadline.parts.replay_agent import ReplayAgent

# Every setting of its three agents is ruled on here, and a test fails when one is not.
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
        "freeze_episodes",
        "hidden_sizes",
        "learning_rate",
        "learning_starts",
        "mask_probability",
        "prefill_replay",
        "prior_fan_in",
        "prior_scale",
        "replay_capacity",
        "scale_learning_rate",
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


def declined_because(agent: Agent, env: Problem) -> str | None:
    if not isinstance(env, FiniteEnvironment) or env.episode_length is None:
        return "it needs a finite-state environment such as deep-sea"
    tabulated = next(cls for cls in type(env).__mro__ if "model" in vars(cls))
    subclasses = type(env).__mro__[: type(env).__mro__.index(tabulated)]
    if any({"step", "reset"} & vars(cls).keys() for cls in subclasses):
        return f"it would play {tabulated.__name__}'s own rules, which this subclass changes"
    # A subclass may have changed anything.
    if not isinstance(agent, ReplayAgent) or type(agent) not in (DQN, BootstrappedDQN, PriorDQN):
        return "it implements only dqn, bootstrapped-dqn and prior-dqn"
    for name, value in ONE_VALUE.items():
        if getattr(agent, name, value) != value:
            return f"it needs agent.{name} at its default, {value}"
    if len(agent.hidden_sizes) != 2:
        return "it needs two hidden layers"
    return None


def bytes_needed(agent: ReplayAgent) -> int:
    """Weights with their moments, as drawn and as packed; replay; and buffers for a batch."""
    first, second = (2 * width + 16 for width in agent.hidden_sizes)
    weights = agent.members * (agent.task.observations.shape[0] + second) * first
    batch = max(agent.batch_size, agent.actors) * (4 * (first + second) + 4 * agent.members)
    policies = agent.actors * agent.task.observations.shape[0]
    floats = 8 * weights + batch + policies + getattr(agent, "diversity_probes", 0)
    return 4 * floats + (16 + agent.members) * agent.replay_capacity
