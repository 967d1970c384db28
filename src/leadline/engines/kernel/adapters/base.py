"""What the kernel must know of an agent, with the answers for a plain replay agent."""

from typing import Any, ClassVar

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from leadline.core.settings import settings_of
from leadline.core.task import Rows
from leadline.engines.kernel.draws import Rng
from leadline.parts.ensemble import Ensemble
from leadline.parts.networks import QNetwork

# The online network with its prior, then the first target network with its own.
FirstNetworks = list[tuple[Ensemble, Ensemble | None]]


class Adapter:
    """One run's agent, in the kernel's terms."""

    # The settings that the kernel implements. It needs any other `plain`, or at its default.
    implemented: ClassVar[tuple[str, ...]] = (
        *("actors", "discount", "learning_rate", "weight_decay", "batch_size", "replay_capacity"),
        *("learning_starts", "update_period", "target_period"),
        *("hidden_sizes", "activation", "weight_init"),
    )
    plain: ClassVar[dict[str, Any]] = {}

    # Which of random_action, uncertainty and q_diversity the agent reports.
    diagnostics: ClassVar[tuple[str, ...]] = ()

    # What an ensemble may change.
    probes = 1
    masked = shared_batch = frozen_episodes = False

    def __init__(self, agent: Any) -> None:
        self.agent = agent
        observations = agent.task.observations
        self.pixels = np.asarray(observations.table) if isinstance(observations, Rows) else None

    def declined_because(self) -> str | None:
        for name, setting in settings_of(self.agent.__class__).items():
            plain = self.plain.get(name, setting.default)
            if name not in self.implemented and getattr(self.agent, name) != plain:
                return f"it needs agent.{name} at {plain}" + ", as in --preset plain" * bool(
                    self.plain
                )
        return None if len(self.agent.hidden_sizes) == 2 else "it needs two hidden layers"

    def bytes_needed(self) -> int:
        """Weights with their moments, as drawn and as packed; replay; and buffers for a batch."""
        agent = self.agent
        first, second = (2 * width + 16 for width in agent.hidden_sizes)
        inputs, rows = agent.task.observations.shape[0], max(agent.batch_size, agent.actors)
        floats = 8 * agent.members * (inputs + second) * first + agent.actors * inputs + self.probes
        floats += 4 * rows * (first + second + agent.members)
        if self.pixels is not None:
            # Non-zero pixels, of all images and of a batch, and tables over images and actions.
            images = len(self.pixels)
            floats += 2 * inputs * (images + rows) + 32 * images * agent.task.actions
        return 4 * floats + (16 + agent.members) * agent.replay_capacity

    def settings(self) -> dict[str, Any]:
        """Where the kernel's `Settings` depart from the agent's own."""
        return {}

    def one_member(self) -> Any:
        """An agent that draws the same first weights, one member at a time."""
        return self.agent

    def first_networks(self, key: PRNGKeyArray, member: Array) -> FirstNetworks:
        """One member's first weights, as the `jax` engine draws them."""
        network = self.network(self.agent.init(key))
        torso, head = jax.tree.map(lambda weights: weights[None], network)
        return [(Ensemble(torso, head, shared=False), None)] * 2

    def network(self, learner: Any) -> QNetwork:
        return learner.online

    def allocate(self, learner: Any) -> Any:
        """Any more arrays that its loop takes, beside this `kernel.state.Learner`."""
        return None

    def set_first_targets(self, learner: Any, values: np.ndarray) -> None:
        """From the target network's values: [member, state, action]."""
        learner.target[:, :-1] = values.max(axis=2)[:, :-1]

    def state(self) -> dict[str, Any]:
        """What a checkpoint needs of `allocate`'s arrays."""
        return {}

    def own_fields(self, learner: Any, probes: np.ndarray) -> dict[str, Any]:
        """The fields that the agent adds to its `LearnerState`, and that training changes."""
        return {}

    @property
    def draws_per_update(self) -> int:
        return self.agent.batch_size * (1 if self.shared_batch else self.agent.members)

    @property
    def draws_per_round(self) -> float:
        agent = self.agent
        return agent.actors * (agent.members + self.draws_per_update / agent.update_period)

    def draw(self, rng: Rng, start: int, count: int, period: range) -> dict[str, np.ndarray]:
        """Its own fields of `RandomDraws`, for `count` rounds within a period of its schedules."""
        return {}
