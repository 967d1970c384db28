"""How much `scout-dqn` weighs novelty against reward."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from leadline.core.transition import Transition

_LEAST, _MOST, _GUIDED = 0.03, 10.0, 0.1
BRAKE_PERIOD = 128
_DEVIATIONS, _BRAKING, _RELEASE, _FULL_STOP = 2, 0.25, 1.04, 1e-6


def appetite(place: Float[Array, ""], spent: Float[Array, ""]) -> Float[Array, ""]:
    """Log-uniform if `place` is uniform, times the square of the share not yet `spent`."""
    return _LEAST * (_MOST / _LEAST) ** place * jnp.maximum(1 - spent, 0) ** 2


def boldness(flatness: Float[Array, ""], boost: Float[Array, ""]) -> Float[Array, ""]:
    """Where few rewards equal the one before, they show the way, and novelty need not."""
    return _GUIDED + flatness * (boost - _GUIDED)


class Search(NamedTuple):
    """Whether any episode has `paid`: done better than doing nothing could.

    Until one has, the rewards seen are only costs, and their scale says nothing of the prize. An
    episode pays by a positive return, or by terminating when no step has been `free` of cost.
    `steps` counts those taken until then, and the `way` is that episode's length and actor.
    """

    earned: Float[Array, " actor"]
    earned_in: Int[Array, " actor"]  # So many steps.
    free: Bool[Array, ""]
    paid: Bool[Array, ""]
    steps: Int[Array, ""]
    way: Int[Array, " 2"]

    @staticmethod
    def begin(actors: int) -> "Search":
        no, episodes = jnp.array(False), (jnp.zeros(actors), jnp.zeros(actors, jnp.int32))
        return Search(*episodes, no, no, jnp.int32(0), jnp.array([1, 0]))

    def add(self, seen: Transition) -> "Search":
        earned, lengths = self.earned + seen.reward, self.earned_in + 1
        free = self.free | ((seen.reward >= 0) & ~seen.terminated).any()
        pays = (seen.ended & (earned > 0)) | (seen.terminated & ~free)
        steps = self.steps + jnp.where(self.paid, 0, len(earned))
        way = jnp.where(self.paid, self.way, jnp.stack([lengths[pays.argmax()], pays.argmax()]))
        episodes = jnp.where(seen.ended, 0, earned), jnp.where(seen.ended, 0, lengths)
        return Search(*episodes, free, self.paid | pays.any(), steps, way)


class Brake(NamedTuple):
    """The `share` of the appetite that is left, if exploring may cost little more than chance did.

    Once it is `ready`, it knows the `mean` and `deviation` of the rewards of random play. Where
    exploring has proved ruinous, any better stretch of play takes the place of that.
    """

    ready: Bool[Array, ""]
    mean: Float[Array, ""]
    deviation: Float[Array, ""]
    share: Float[Array, ""]

    @staticmethod
    def begin() -> "Brake":
        return Brake(jnp.array(False), jnp.zeros(()), jnp.zeros(()), jnp.ones(()))

    def after(self, random_play: Array, latest: Array) -> "Brake":
        """From the rewards of the run's first steps, and those since it was last applied."""
        mean = jnp.where(self.ready, self.mean, random_play.mean())
        deviation = jnp.where(self.ready, self.deviation, random_play.std())
        # The latest deviation counts too, so that one rare penalty does not seem ruinous.
        margin = _DEVIATIONS * jnp.maximum(deviation, latest.std()) + 1e-3 * abs(mean)
        share = self.share * jnp.where(latest.mean() < mean - margin, _BRAKING, _RELEASE)
        better = (share < 1) & (latest.mean() > mean)
        mean = jnp.where(better, latest.mean(), mean)
        deviation = jnp.where(better, latest.std(), deviation)
        return Brake(jnp.array(True), mean, deviation, share.clip(_FULL_STOP, 1))
