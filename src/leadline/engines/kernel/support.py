"""Which runs the kernel can do, and the reason when it cannot."""

from typing import Any

from leadline.agents.ensembles import BootstrappedDQN, EnsembleAgent, PriorDQN
from leadline.core.agent import Agent
from leadline.core.environment import FiniteEnvironment, Problem

# Every setting of the ensemble agents is ruled on here, and a test fails when one is not.
ANY_VALUE = frozenset(
    {
        "activation",
        "actors",
        "batch_size",
        "discount",
        "diversity_probes",
        "ensemble_size",
        "first_target",
        "hidden_sizes",
        "learning_rate",
        "learning_starts",
        "prefill_replay",
        "prior_scale",
        "replay_capacity",
        "scale_learning_rate",
        "target_period",
        "update_period",
        "weight_decay",
        "weight_init",
    }
)
ONE_VALUE: dict[str, Any] = {
    "double_q": False,
    "mask_probability": 1.0,
    "network": None,
    "reward_noise": 0.0,
    "shared_trunk": False,
}


def declined_because(agent: Agent, env: Problem) -> str | None:
    if not isinstance(env, FiniteEnvironment) or env.episode_length is None:
        return "it needs a finite-state environment such as deep-sea"
    if env.not_tabular_because:
        return env.not_tabular_because
    # A subclass may have changed anything.
    if not isinstance(agent, EnsembleAgent) or type(agent) not in (BootstrappedDQN, PriorDQN):
        return "it implements only bootstrapped-dqn and prior-dqn"
    for name, value in ONE_VALUE.items():
        if getattr(agent, name) != value:
            return f"it needs agent.{name} at its default, {value}"
    if len(agent.hidden_sizes) != 2:
        return "it needs two hidden layers"
    return None


def bytes_needed(agent: EnsembleAgent) -> int:
    """Weights with their moments, as drawn and as packed; replay; and buffers for a batch."""
    first, second = (2 * width + 16 for width in agent.hidden_sizes)
    weights = agent.members * (agent.task.observations.shape[0] + second) * first
    batch = max(agent.batch_size, agent.actors) * (4 * (first + second) + 4 * agent.members)
    return 4 * (8 * weights + batch + agent.diversity_probes) + 16 * agent.replay_capacity
