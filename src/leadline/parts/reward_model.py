"""A Bayesian linear head for each action, on the features and on what networks make of them.

Rewards are standardised throughout, so that neither their scale nor their offset matters.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
from jax.ops import segment_max, segment_min, segment_sum
from jaxtyping import Array, Float, Int, PRNGKeyArray

from leadline.parts.namespaces import AnyArray, namespaces
from leadline.parts.posterior import Gaussian, LinearGaussian
from leadline.parts.reward_networks import Examples, RewardNetworks, holder

# The head's cost is the square of its width, so wider features are projected down to this.
LINEAR_FEATURES = 128
_LEARNT_FEATURES = 3
_PROJECTION_ROWS = 2048
# Prior variances, in units of the noise: of the linear part's output, and of a learnt feature's
# weight. The intercept's is 1. Features are scaled by them, so the regression itself is standard.
_LINEAR_PRIOR, _LEARNT_PRIOR = 5.0, 0.03
_REGRESSION = LinearGaussian(prior_std=1.0, noise_std=1.0, forgetting=0.0)
_IMAGINED_ROWS = 5


class Rewards(NamedTuple):
    """The rewards that a model was fitted to. Their standard deviation is 0 if all were equal."""

    mean: Float[Array, ""]
    std: Float[Array, ""]
    low: Float[Array, ""]
    high: Float[Array, ""]

    @staticmethod
    def of(rewards: Float[AnyArray, " row"], weights: AnyArray) -> "Rewards":
        """Empty rows have a weight of 0."""
        xp, _ = namespaces(rewards)
        filled, weights = weights > 0, weights.astype(rewards.dtype)
        low, high = xp.where(filled, rewards, xp.inf), xp.where(filled, rewards, -xp.inf)
        low, high, count = low.min(), high.max(), weights.sum()
        # As shares of the range, which can neither overflow nor differ from 0 by rounding alone.
        shares = xp.where(filled, rewards - low, 0) / xp.where(high > low, high - low, 1)
        mean = (weights * shares).sum() / count
        std = xp.sqrt((weights * (shares - mean) ** 2).sum() / count)
        return Rewards(low + mean * (high - low), std * (high - low), low, high)

    @property
    def unit(self) -> Float[Array, ""]:
        """The standard deviation, or 1 while there is none."""
        return self.std + (self.std == 0)

    def standardised(self, rewards: AnyArray) -> AnyArray:
        return (rewards - self.mean) / self.unit

    def restored(self, mean: AnyArray, std: AnyArray) -> tuple[AnyArray, AnyArray]:
        """A standardised prediction in the rewards' own units."""
        return self.mean + self.unit * mean, self.unit * std

    def rule_out(self, rewards: Float[AnyArray, " row"]) -> AnyArray:
        """Whether any reward is further outside the range than the range is wide."""
        width = self.high - self.low
        return ((rewards > self.high + width) | (rewards < self.low - width)).any()


class Link(NamedTuple):
    """For each action, a logistic curve from its lowest reward to its highest."""

    low: Float[Array, " action"]
    width: Float[Array, " action"]
    offset: Float[Array, " action"]

    def __call__(self, logits: Float[AnyArray, "member row action"]) -> AnyArray:
        _, special = namespaces(logits)
        low, width, offset = (part[None, None] for part in self)
        return low + width * special.expit(logits + offset)

    def relative_noise(self, guess: Float[AnyArray, "row action"]) -> Float[AnyArray, "row action"]:
        """The variance here over the action's usual one: halfway from 1 to what a coin's would be.

        A coin's variance is p (1 − p), so rare rewards are noisiest where they are likeliest.
        """
        xp, special = namespaces(guess)
        low, width, offset = (part[None] for part in self)
        usual = special.expit(offset) * special.expit(-offset)
        share = (guess - low) / xp.where(width > 0, width, 1)
        return xp.where(width > 0, (1 + xp.clip(share * (1 - share) / usual, 0, 4)) / 2, 1)


class RewardModel(NamedTuple):
    """`heads` is a posterior for a noise of 1, and `noise` is each action's actual variance.

    `projection` scales the features, and reduces them if they are many. `unexplained` is the share
    of the rewards' variance that is left over.
    """

    networks: RewardNetworks
    link: Link
    projection: Float[Array, "feature linear"]
    heads: Gaussian
    noise: Float[Array, " action"]
    unexplained: Float[Array, ""]
    counts: Float[Array, " action"]

    @staticmethod
    def new(
        features: int, hidden: tuple[int, ...], actions: int, key: PRNGKeyArray
    ) -> "RewardModel":
        linear, zeros = min(features, LINEAR_FEATURES), jnp.zeros(actions)
        width = 1 + _LEARNT_FEATURES + linear
        return RewardModel(
            RewardNetworks.new(features, hidden, actions, key),
            Link(zeros, zeros, zeros),
            jnp.zeros((features, linear)),
            Gaussian(jnp.zeros((actions, width)), jnp.tile(jnp.eye(width), (actions, 1, 1))),
            noise=jnp.ones(actions),
            unexplained=jnp.ones(()),
            counts=zeros,
        )

    def predict(
        self, features: Float[AnyArray, "row feature"]
    ) -> tuple[Float[AnyArray, "row action"], Float[AnyArray, "row action"]]:
        """Each action's expected reward, and that estimate's standard deviation."""
        xp, _ = namespaces(features)
        members = self.link(self.networks.logits(features))
        guess = members.mean(axis=0)
        linear = features @ self.projection
        phi = xp.concatenate(
            [_learnt_features(guess), xp.broadcast_to(linear, (len(self.noise), *linear.shape))], -1
        )
        mean = (phi @ self.heads.mean[:, :, None])[..., 0].T
        leverage = ((phi @ self.heads.scale.mT) ** 2).sum(axis=-1).T
        trust = _LEARNT_PRIOR**0.5 * self.heads.mean[None, :, 1]
        disagreement = ((members - guess[None]) ** 2).mean(axis=0) * trust**2
        variance = leverage * self.noise[None] * self.link.relative_noise(guess)
        return mean, xp.sqrt(variance + disagreement)

    def updated(self, examples: Examples) -> "RewardModel":
        """With a few new rows in its heads, and all else as it was."""
        features = examples.features_at(jnp.arange(len(examples.actions)))
        guess = self.link(self.networks.logits(features)).mean(axis=0)
        samples = self._samples(features, guess, examples.actions, examples.rewards)

        def add(row: Array, model: RewardModel) -> RewardModel:
            action, sample = examples.actions[row], samples[row]
            head = jax.tree.map(lambda x: x[action], model.heads).given(sample[:-1], sample[-1])
            heads = jax.tree.map(lambda old, new: old.at[action].set(new), model.heads, head)
            return model._replace(heads=heads, counts=model.counts.at[action].add(1))

        return jax.lax.fori_loop(0, examples.size, add, self)

    def refitted(
        self, examples: Examples, steps: Int[Array, ""], learning_rate: float, key: PRNGKeyArray
    ) -> "RewardModel":
        """With its networks trained further, and all else fitted anew."""
        actions, filled = len(self.noise), jnp.arange(len(examples.actions)) < examples.size
        # Empty rows get an action that does not exist, which the sums pass over.
        taken = jnp.where(filled, examples.actions, actions)
        weights = jnp.where(filled, examples.weights, 0)
        counts, size = segment_sum(weights, taken, actions), weights.sum()
        link, shares, dispersions = _fit_link(examples.rewards, weights, taken, counts)
        revival_key, training_key, projection_key = jr.split(key, 3)
        networks = self.networks.revived(revival_key).trained(
            examples._replace(rewards=shares),
            link.offset,
            dispersions,
            3 * jnp.minimum(self.unexplained, 1) ** 2,  # Noisy rewards get simpler networks.
            steps,
            learning_rate,
            training_key,
        )
        projection = _fit_projection(examples, projection_key)
        model = self._replace(networks=networks, link=link, projection=projection, counts=counts)
        heads, misfits = model._fit_heads(examples, taken)

        # A variance takes more rows to estimate the heavier the tails are, as with rare clicks.
        kurtosis = jnp.where(filled, weights * examples.rewards**4, 0).sum() / size
        borrowed = _IMAGINED_ROWS * jnp.maximum(kurtosis, 1)
        unexplained = (misfits.sum() + _IMAGINED_ROWS) / (size + _IMAGINED_ROWS)
        noise = (misfits + borrowed * unexplained + 1) / (counts + borrowed)
        return model._replace(heads=heads, noise=noise, unexplained=unexplained)

    def errors(self, rows: AnyArray, features: AnyArray, actions: AnyArray, paid: AnyArray) -> Any:
        """Each reward less what its head expects, from the network that holds that row out."""
        samples = self._held_out(rows, features, actions, paid)
        return paid - (samples[:, :-1] * self.heads.mean[actions]).sum(axis=1)

    def _held_out(self, rows: AnyArray, features: AnyArray, *outcomes: AnyArray) -> AnyArray:
        guesses = self.link(self.networks.logits(features))
        return self._samples(features, guesses[holder(rows), np.arange(len(rows))], *outcomes)

    def _fit_heads(self, examples: Examples, taken: Array) -> tuple[Gaussian, Array]:
        def samples_at(rows: Array) -> Array:
            given = examples.features_at(rows), examples.actions[rows], examples.rewards[rows]
            return self._held_out(rows, *given) * jnp.sqrt(examples.weights[rows])[:, None]

        def fit(action: Array) -> tuple[Gaussian, Array]:
            evidence = _REGRESSION.no_evidence(self.heads.mean.shape[1])
            evidence = _REGRESSION.update_lazily(evidence, samples_at, taken == action)
            head = _REGRESSION.posterior(evidence)
            return head, _REGRESSION.misfit(evidence, head.mean)

        heads, misfits = jax.lax.map(fit, jnp.arange(len(self.noise)))
        return _with_shared_trust(heads, misfits, self.unexplained)

    def _samples(self, features: Array, guess: Array, actions: Array, rewards: Array) -> Array:
        """Each row's features for its action's head, and then its reward."""
        xp, _ = namespaces(features)
        learnt = _learnt_features(guess)[actions, xp.arange(len(actions))]
        return xp.column_stack([learnt, features @ self.projection, rewards])


def _with_shared_trust(
    heads: Gaussian, misfits: Float[Array, " action"], noise: Float[Array, ""]
) -> tuple[Gaussian, Float[Array, " action"]]:
    """Moves the prior mean of the weight on the networks' guess from 0 to what fits all heads best.

    A move of δ adds δ times that weight's covariances to the mean, and δ² (1 − variance) − 2 δ mean
    to the misfit. The trust, which is δ in the guess's own units, has a prior of N(½, ½).
    """
    scale = _LEARNT_PRIOR**0.5
    covariances = jnp.einsum("aij,ai->aj", heads.scale, heads.scale[:, :, 1])
    mean, learnt = heads.mean[:, 1], 1 - covariances[:, 1]
    move = (mean.sum() + noise * scale) / (learnt.sum() + 2 * noise * scale**2)
    move = jnp.clip(move, 0, 1 / scale)
    misfits = jnp.maximum(misfits + move**2 * learnt - 2 * move * mean, 0)
    return heads._replace(mean=heads.mean + move * covariances), misfits


def _learnt_features(guess: Float[AnyArray, "row action"]) -> Float[AnyArray, "action row 4"]:
    """A constant, and the networks' guess for this action, its best rival and its mean rival.

    The rivals carry what other actions' rewards taught: that a row suits another action, or that
    it pays well whatever is done.
    """
    xp, _ = namespaces(guess)
    guesses, ranked = guess.T, xp.sort(guess.T, axis=0)
    first, second = ranked[-1:], ranked[-min(2, len(guesses))][None]
    best = xp.where(guesses >= first, second, first)
    mean = (guesses.sum(axis=0, keepdims=True) - guesses) / max(len(guesses) - 1, 1)
    scale = _LEARNT_PRIOR**0.5
    return xp.stack([xp.ones_like(guesses), scale * guesses, scale * best, scale * mean], axis=-1)


def _fit_link(
    rewards: Array, weights: Array, taken: Array, counts: Array
) -> tuple[Link, Array, Array]:
    """The link, each reward as a share of its action's range, and those shares' dispersions.

    A dispersion is a variance over that of a coin with the same mean, as in a quasi-likelihood.
    """
    actions = len(counts)
    low = jnp.where(counts > 0, segment_min(rewards, taken, actions), 0)
    width = jnp.where(counts > 0, segment_max(rewards, taken, actions) - low, 0)
    shares = (rewards - low[taken]) / jnp.where(width > 0, width, 1)[taken]
    # With one imagined row at each end of the range.
    mean, square = (
        (segment_sum(weights * x, taken, actions) + 1) / (counts + 2) for x in (shares, shares**2)
    )
    dispersions = jnp.maximum((square - mean**2) / (mean - mean**2), 1e-3)
    return Link(low, width, jax.scipy.special.logit(mean)), shares, dispersions


def _fit_projection(examples: Examples, key: PRNGKeyArray) -> Float[Array, "feature linear"]:
    """The identity or the leading principal directions, scaled to the linear part's prior."""
    spaced = jnp.arange(_PROJECTION_ROWS) / _PROJECTION_ROWS * examples.size
    sample = examples.features_at(spaced.astype(int))
    if (features := sample.shape[1]) <= LINEAR_FEATURES:
        basis = jnp.eye(features)
    else:
        basis = jr.normal(key, (features, LINEAR_FEATURES))
        for _ in range(2):
            basis, _ = jnp.linalg.qr(sample.T @ (sample @ basis))
    size = (sample**2).sum(axis=1).mean()
    return basis * jnp.sqrt(_LINEAR_PRIOR / jnp.where(size > 0, size, 1))
