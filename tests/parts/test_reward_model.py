import jax
import numpy as np
import pytest

from leadline.parts import reward_model
from leadline.parts.posterior import Gaussian, LinearGaussian
from leadline.parts.reward_model import Rewards
from leadline.parts.reward_networks import MEMBERS, holder


def ridge(features, targets, prior_mean):
    """The mean, the covariance and the misfit, for a prior and a noise of 1."""
    covariance = np.linalg.inv(features.T @ features + np.eye(features.shape[1]))
    mean = covariance @ (features.T @ targets + prior_mean)
    misfit = ((targets - features @ mean) ** 2).sum() + ((mean - prior_mean) ** 2).sum()
    return mean, covariance, misfit


def test_one_sample_at_a_time_gives_ridge_regression():
    rng = np.random.default_rng(0)
    features, targets = rng.normal(size=(20, 3)), rng.normal(size=20)
    posterior, given = Gaussian(np.zeros(3), np.eye(3)), jax.jit(Gaussian.given)
    for sample in zip(features, targets, strict=True):
        posterior = given(posterior, *sample)

    mean, covariance, misfit = ridge(features, targets, np.zeros(3))
    scale = np.asarray(posterior.scale)
    np.testing.assert_allclose(posterior.mean, mean, atol=1e-5)
    np.testing.assert_allclose(scale.T @ scale, covariance, atol=1e-5)
    evidence = np.linalg.qr(np.column_stack([features, targets]), mode="r")
    found = jax.jit(LinearGaussian(1.0, 1.0, 0.0).misfit)(evidence, mean)
    assert found == pytest.approx(misfit, rel=1e-5)


def test_the_shared_trust_is_the_best_on_a_grid_of_prior_means():
    rng, scale = np.random.default_rng(0), reward_model._LEARNT_PRIOR**0.5
    features = rng.normal(size=(2, 30, 3))
    targets = features @ [1, 4, 0] + rng.normal(size=(2, 30))

    def fits(move):
        each = [
            ridge(*data, np.array([0, move, 0])) for data in zip(features, targets, strict=True)
        ]
        return [np.array(part) for part in zip(*each, strict=True)]

    means, covariances, misfits = fits(0)
    heads = Gaussian(means, np.linalg.cholesky(covariances).mT)
    moved, moved_misfits = jax.jit(reward_model._with_shared_trust)(heads, misfits, 0.7)

    trusts = np.linspace(0, 1, 501)
    best = min(trusts, key=lambda t: fits(t / scale)[2].sum() / 0.7 + (t - 0.5) ** 2 / 0.5)
    assert 0 < best < 1
    np.testing.assert_allclose(moved.mean, fits(best / scale)[0], atol=1e-3)
    np.testing.assert_allclose(moved_misfits, fits(best / scale)[2], rtol=1e-3)


def test_each_network_holds_out_a_fair_share_of_a_log_that_cycles():
    holders = np.asarray(jax.jit(holder)(np.arange(4000)))

    for period in (1, 2, 3, 4, 5, 10):
        shares = np.bincount(holders[::period]) / len(holders[::period])
        np.testing.assert_allclose(shares, 1 / MEMBERS, atol=0.02)


def test_rewards_that_are_all_equal_have_no_spread_despite_rounding():
    rewards = Rewards.of(np.array([0.1] * 7 + [9]), np.arange(8) < 7)

    assert (rewards.mean, rewards.std, rewards.unit) == (0.1, 0, 1)
    assert rewards.rule_out(np.array([0.1001])) and not rewards.rule_out(np.array([0.1]))
