"""DeepSea (Osband et al. 2018), with the rules of bsuite's."""

from typing import ClassVar, Literal

import jax.numpy as jnp
import jax.random as jr
import numpy as np
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from leadline.core.environment import Chance, FiniteEnvironment, FiniteModel, Step
from leadline.core.graded import WRONG_TURN, BsuiteRule, Path
from leadline.core.settings import setting
from leadline.core.task import OneHot, Task

MOVE_COST = 0.01

ActionMap = Int[Array, " cell"]
Cell = Int[Array, ""]


class DeepSea(FiniteEnvironment):
    """An n×n grid in which only n moves to the right, each at a cost, reach the reward.

    A state is its cell, `row * n + column`. The layout gives the action that means right in each.
    """

    hardness_setting: ClassVar[str] = "size"

    size: int = setting(10, "Side of the grid, n.", ge=1, le=1000)
    stochastic: bool = setting(False, "Right fails with chance 1/n, and end rewards are noisy.")
    action_map: Literal["per-seed", "bsuite", "scaling-study"] = setting(
        "per-seed", "Which action means right: drawn per-seed, or fixed as bsuite or scaling-study."
    )

    @property
    def task(self) -> Task:
        return Task(OneHot(self.size**2), actions=2)

    @property
    def episode_length(self) -> int:
        return self.size

    @property
    def has_success(self) -> bool:
        return True  # Tracing `step` to find that out would slow every command's start.

    def layout(self, key: PRNGKeyArray) -> ActionMap:
        shape = (self.size, self.size)
        if self.action_map == "bsuite":
            right = jnp.asarray(np.random.RandomState(42).binomial(1, 0.5, shape))
        else:
            shared = self.action_map == "scaling-study"
            key = jr.key(42, impl="threefry2x32") if shared else key
            right = jr.bernoulli(key, jnp.float32(0.5), shape)
        return right.astype(jnp.int32).ravel()

    def reset(self, layout: ActionMap, key: PRNGKeyArray) -> tuple[Cell, Cell]:
        return jnp.int32(0), jnp.int32(0)

    def step(
        self, layout: ActionMap, state: Cell, action: Array, key: PRNGKeyArray
    ) -> tuple[Cell, Step]:
        slipped, noise = jnp.array(False), jnp.zeros(())
        if self.stochastic:
            slip_key, noise_key = jr.split(key)
            slipped, noise = jr.bernoulli(slip_key, 1 / self.size), jr.normal(noise_key)
        step = self.move(state, action == layout[state], slipped, noise)
        return jnp.asarray(step.obs), step

    def move(self, cell: Cell, right: Bool[Array, ""], slipped: Array, noise: Array) -> Step:
        """The rules, given the outcomes of chance."""
        last = self.size - 1
        row, column = jnp.divmod(cell, self.size)
        success = right & (column == last)
        noisy = (row == last) & ((column == 0) | (column == last))
        reward = jnp.where(success, 1.0, 0.0) - jnp.where(right, MOVE_COST / self.size, 0.0)
        moved = jnp.clip(column + jnp.where(right, jnp.where(slipped, 0, 1), -1), 0, last)
        return Step(
            obs=jnp.where(row == last, self.size**2, (row + 1) * self.size + moved),
            reward=reward + jnp.where(noisy, noise, 0),
            terminated=row == last,
            success=success,
            metrics={"last_cell": cell == self.size**2 - 1, WRONG_TURN: ~right & (row == column)},
        )

    def optimal_path(self, layout: ActionMap) -> Path:
        diagonal = jnp.arange(self.size) * (self.size + 1)
        return Path(diagonal, layout[diagonal])

    def bsuite_rule(self) -> BsuiteRule:
        bad_share, earliest = (0.8, 100) if self.stochastic else (0.9, 1)
        return BsuiteRule(bad_share, earliest, late=2**self.size + 100)

    def model(self, layout: ActionMap) -> FiniteModel:
        cells, actions = jnp.indices((self.size**2, 2))
        right = actions == layout[cells]
        step, chance = self.move(cells, right, jnp.array(False), jnp.zeros(())), None
        if self.stochastic:
            unlucky = self.move(cells, right, jnp.array(True), jnp.ones(()))
            noisy = jnp.not_equal(unlucky.reward, step.reward)
            chance = Chance(1 / self.size, unlucky.obs, noisy.astype(float))
        return FiniteModel(0, step.obs, step.reward, step.success, step.metrics, chance)
