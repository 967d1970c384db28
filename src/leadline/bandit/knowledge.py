"""All that a bandit has learnt. It never changes: learning makes a new one.

The agent's own functions do the work. Learning runs them compiled, and deciding runs them in NumPy.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.random as jr
import numpy as np
from jaxtyping import Float, Int

from leadline.agents.neural_linear import NeuralLinear
from leadline.bandit.actions import Actions
from leadline.bandit.columns import Columns, Contexts
from leadline.bandit.features import Descriptions, Features
from leadline.bandit.history import Outcomes
from leadline.core.keys import stream
from leadline.core.task import Dense, Task
from leadline.parts.reward_model import RewardModel, Rewards
from leadline.parts.reward_networks import Examples

# Predictions are made for about this many pairs of a row and an action at once, to stay in cache.
_PAIRS = 4096
# Actions are taken to differ from their descriptions by at least this share of the noise.
_LEAST_EFFECT = 0.05

Settings = tuple[tuple[str, Any], ...]


class Program(NamedTuple):
    agent: NeuralLinear
    new: Callable[..., RewardModel]
    update: Callable[..., RewardModel]
    refit: Callable[..., RewardModel]


@functools.lru_cache(maxsize=16)
def program_for(settings: Settings, features: int, actions: int) -> Program:
    agent = NeuralLinear(task=Task(Dense((features,)), actions), **dict(settings))

    def new(seed: Any) -> RewardModel:
        return agent.new_model(stream(seed, "learner"))

    def update(model: RewardModel, features: Any, *rest: Any) -> RewardModel:
        with jax.default_matmul_precision("float32"):
            return model.updated(Examples(lambda at: features[at], *rest))

    def refit(model: RewardModel, steps: Any, seed: Any, at: Any, features: Any, *rest: Any) -> Any:
        examples, key = Examples(lambda at: features[at], *rest), stream(seed, "learn")
        with jax.default_matmul_precision("float32"):
            return model.refitted(examples, steps, agent.learning_rate, jr.fold_in(key, at))

    return Program(agent, jax.jit(new), jax.jit(update), jax.jit(refit))


class Tallies(NamedTuple):
    """Each action's rows, the sum of the model's errors in them, and the evidence that it rose."""

    rows: Float[np.ndarray, " action"]
    errors: Float[np.ndarray, " action"]
    rise: Float[np.ndarray, " action"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Facts:
    """What JSON holds as it is.

    `seen` counts all rows ever given, `added` those put in the history since the networks were new,
    and `fitted` those up to the last refit. `rows` is the checksum of the file that holds them.
    """

    seed: int
    columns: Columns
    features: Features = Features()  # noqa: RUF009 (it is immutable)
    removed: tuple[int, ...] = ()
    seen: int = 0
    added: int = 0
    fitted: int = 0
    rows: int = 0
    weighted: bool = False
    batches: tuple[int, ...] = ()  # For `repeats`.
    surprises: tuple[float, ...] = ()  # For `drift`.


@dataclasses.dataclass(frozen=True)
class Knowledge(Facts):
    """`actions` include the removed. `history` is in parts, or None if its file was absent."""

    settings: Settings
    actions: Actions
    descriptions: Descriptions | None = None
    history: tuple[Outcomes, ...] | None = (Outcomes.of(Contexts.none(), [], 0),)
    rewards: Rewards = Rewards(*np.zeros(4))  # noqa: RUF009
    tallies: Tallies = Tallies(*np.zeros((3, 0)))  # noqa: RUF009
    model: RewardModel | None = None

    @functools.cached_property
    def on_offer(self) -> Int[np.ndarray, " offered"]:
        return np.setdiff1d(np.arange(len(self.actions)), self.removed)

    @functools.cached_property
    def offered(self) -> Actions:
        return Actions([self.actions.names[at] for at in self.on_offer])

    @functools.cached_property
    def feature_names(self) -> list[tuple]:
        described = self.descriptions.features.names if self.descriptions else []
        return [*self.features.names, *(("action", *name) for name in described)]

    @functools.cached_property
    def width(self) -> int:
        """With zeros for padding, so that new categories seldom call for compiling again."""
        count = len(self.feature_names)
        step = 32 if count <= 32 or self.descriptions else 128
        return max(-(-count // step), 1) * step

    @property
    def program(self) -> Program:
        """Described actions share one head, which sees the context beside the description."""
        return program_for(self.settings, self.width, 1 if self.descriptions else len(self.actions))

    def encode(self, contexts: Contexts, actions: Int[np.ndarray, "row some"]) -> np.ndarray:
        """The features of each row, or with descriptions, of it beside each of its `actions`."""
        encoded = self.features.encode(contexts)
        rows, used = encoded.shape
        features = np.zeros((rows, actions.shape[1] if self.descriptions else 1, self.width), "f4")
        features[..., :used] = encoded[:, None]
        if self.descriptions:
            features[..., used : len(self.feature_names)] = self.descriptions.encoded[actions]
        return features.reshape(-1, self.width)

    def predict(self, contexts: Contexts) -> tuple[np.ndarray, np.ndarray]:
        """Each action's expected reward and that estimate's deviation, as [row, action]."""
        mean = np.zeros((len(contexts.numbers), len(self.actions)))
        std = np.full_like(mean, np.inf)
        for rows, *prediction in self.predictions(contexts):
            mean[rows], std[rows] = self.rewards.restored(*prediction)
        return mean, std

    def predictions(self, contexts: Contexts) -> Iterator[tuple[slice, Any, Any]]:
        """The same, standardised and in blocks of rows. There are none before the first reward."""
        if self.model is None:
            return
        count = len(self.actions)
        size, every = max(_PAIRS // count, 16), np.arange(count)[None]
        for start in range(0, len(contexts.numbers), size):
            rows = slice(start, start + size)
            predicted = self.model.predict(self.encode(contexts.at(rows), every))
            mean, std = (part.astype(float).reshape(-1, count) for part in predicted)
            if self.descriptions:
                effects, variances = self._effects
                mean, std = mean + effects[None], np.sqrt(std**2 + variances[None])
            yield rows, mean, std

    @functools.cached_property
    def _effects(self) -> tuple[np.ndarray, np.ndarray]:
        """The posterior of what each action pays beyond its description: a random intercept.

        The intercepts' variance is found by moments.
        """
        assert self.model is not None
        (rows, errors, _), noise = self.tallies, float(self.model.unexplained)
        excess = (errors**2 / np.maximum(rows, 1) - noise * (rows > 0)).sum()
        evidence = rows + noise / max(excess / rows.sum(), _LEAST_EFFECT**2 * noise)
        return errors / evidence, noise / evidence
