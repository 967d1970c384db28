"""All that a bandit has learnt. It never changes: learning makes a new one.

The agent's own functions do the work. Learning runs them compiled, and deciding runs them in NumPy.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import jax
import jax.random as jr
import numpy as np
from jaxtyping import Bool, Float

from leadline.agents.neural_linear import NeuralLinear
from leadline.bandit.actions import Actions
from leadline.bandit.columns import Columns, Contexts, Note
from leadline.bandit.features import Features
from leadline.bandit.history import Outcomes, extended, joined
from leadline.core.keys import host_stream, stream
from leadline.core.task import Dense, Task
from leadline.parts.reward_model import RewardModel, Rewards
from leadline.parts.reward_networks import Examples

# Compiled code needs fixed shapes, so rows are padded: to these numbers, or to replay's capacity.
_UPDATE_ROWS, _FEW_ROWS = 32, 8192
# Predictions are made for about this many pairs of a row and an action at once, to stay in cache.
_PAIRS = 4096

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


@dataclasses.dataclass(frozen=True)
class Knowledge:
    """`added` counts the rows ever put in `history`, and `fitted` those up to the last refit."""

    settings: Settings
    seed: int
    actions: Actions
    columns: Columns
    features: Features = Features()  # noqa: RUF009 (it is immutable)
    history: tuple[Outcomes, ...] = (Outcomes.none(),)
    added: int = 0
    fitted: int = 0
    rewards: Rewards = Rewards(*np.zeros(4))  # noqa: RUF009
    model: RewardModel | None = None

    @property
    def program(self) -> Program:
        return program_for(self.settings, self.features.width, len(self.actions))

    def predict(self, contexts: Contexts) -> tuple[np.ndarray, np.ndarray]:
        """Each action's expected reward and that estimate's deviation, as [row, action]."""
        mean = np.zeros((len(contexts.numbers), len(self.actions)))
        std = np.full_like(mean, np.inf)
        for rows, *prediction in self._predictions(contexts):
            mean[rows], std[rows] = self.rewards.restored(*prediction)
        return mean, std

    def probabilities(
        self, contexts: Contexts, allowed: Bool[np.ndarray, "row action"]
    ) -> Float[np.ndarray, "row action"]:
        chances = allowed / allowed.sum(axis=1, keepdims=True)
        if self.model is None:
            return chances
        # Through the class, since Equinox takes a sixth of a decision's time to bind a method.
        policy = functools.partial(NeuralLinear.probabilities, self.program.agent, self.model)
        for rows, mean, std in self._predictions(contexts):
            chances[rows] = policy(mean, std, allowed[rows])
        return chances

    def _predictions(self, contexts: Contexts) -> Iterator[tuple[slice, Any, Any]]:
        if self.model is None:
            return
        size = max(_PAIRS // len(self.actions), 16)
        for start in range(0, len(contexts.numbers), size):
            rows = slice(start, start + size)
            mean, std = self.model.predict(self.features.encode(contexts.at(rows)))
            yield rows, mean.astype(float), std.astype(float)

    def learnt(self, columns: Columns, new: Outcomes, note: Note) -> Self:
        """After some more rewards. `columns` are its own, and perhaps some more."""
        agent = self.program.agent
        if new.rows > (capacity := agent.replay_capacity):
            note(
                f"It learns from a random {capacity:,} of these {new.rows:,} rows. To use them "
                "all, raise the setting agent.replay_capacity."
            )
            rng = np.random.default_rng(host_stream(self.seed, "rows", self.added))
            new = new.at(np.sort(rng.choice(new.rows, capacity, replace=False)))
        wider, added = columns != self.columns, self.added + new.rows
        history = tuple(part.widened(columns) for part in self.history) if wider else self.history
        after = dataclasses.replace(
            self, columns=columns, history=extended(history, new), added=added
        )
        if wider or agent.refit_is_due(added, self.fitted, self.rewards, new.rewards):
            return after._refitted(note)
        model = self.model
        for start in range(0, new.rows, _UPDATE_ROWS):
            block = new.at(slice(start, start + _UPDATE_ROWS))
            model = self.program.update(model, *self._padded(block, _UPDATE_ROWS))
        return dataclasses.replace(after, model=jax.device_get(model))

    def with_actions(self, actions: Actions, note: Note) -> Self:
        """`actions` are its own, and then some more."""
        after = dataclasses.replace(self, actions=actions)
        return after if self.model is None else after._refitted(note)

    def _refitted(self, note: Note) -> Self:
        kept, capacity = joined(self.history), self.program.agent.replay_capacity
        if kept.rows > capacity:
            note(f"It now forgets all but the latest {capacity:,} rewards (agent.replay_capacity).")
            kept = joined([kept.at(slice(-capacity, None))])
        after = dataclasses.replace(
            self,
            features=Features.of(self.columns, kept.contexts, note),
            history=(kept,),
            fitted=self.added,
            rewards=Rewards.of(kept.rewards, np.ones(kept.rows, bool)),
        )
        # Each row has the slot that it would in replay, so that one network always holds it out.
        slots = np.roll(np.arange(kept.rows), self.added)
        size = _FEW_ROWS if kept.rows <= _FEW_ROWS else capacity
        model = after.program.refit(
            after._carried_over(self),
            np.int32(self.program.agent.refit_steps(np.array(self.added), np.array(self.fitted))),
            np.uint32(self.seed),
            np.uint32(self.added % 2**32),
            *after._padded(kept.at(slots), size),
        )
        return dataclasses.replace(after, model=jax.device_get(model))

    def _padded(self, outcomes: Outcomes, size: int) -> tuple[np.ndarray, ...]:
        """The fields of `Examples`. Rewards are standardised before they are rounded to 32 bits."""
        features = np.zeros((size, self.features.width), np.float32)
        for start in range(0, outcomes.rows, _FEW_ROWS):
            block = self.features.encode(outcomes.contexts.at(slice(start, start + _FEW_ROWS)))
            features[start : start + len(block)] = block
        actions, rewards = np.zeros(size, np.int32), np.zeros(size, np.float32)
        actions[: outcomes.rows] = outcomes.actions
        rewards[: outcomes.rows] = self.rewards.standardised(outcomes.rewards)
        return features, actions, rewards, np.array(outcomes.rows, np.int32)

    def _carried_over(self, before: "Knowledge") -> RewardModel:
        """A model of the present shape, whose networks keep the weights that still have a use."""
        model = jax.tree.map(np.array, self.program.new(np.uint32(self.seed)))
        if before.model is None:
            return model
        old, new = before.model.networks, model.networks
        was = {name: position for position, name in enumerate(before.features.names)}
        pairs = [(at, was[name]) for at, name in enumerate(self.features.names) if name in was]
        here, there = np.array(pairs, int).reshape(-1, 2).T
        new.weights[0][:, here] = old.weights[0][:, there]
        new.shortcut[:, here, : old.shortcut.shape[-1]] = old.shortcut[:, there]
        for ours, theirs in zip(*((*n.weights[1:], *n.biases) for n in (new, old)), strict=True):
            ours[..., : theirs.shape[-1]] = theirs
        return model._replace(unexplained=before.model.unexplained)
