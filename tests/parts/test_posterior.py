import jax
import jax.random as jr
import numpy as np
import pytest

from leadline.parts.posterior import LinearGaussian


def fitted(model, batches):
    evidence = model.no_evidence(batches[0][0].shape[1])
    for features, targets in batches:
        evidence = model.update(evidence, features, targets)
    return model.posterior(evidence)


def closed_form(model, batches):
    gram, moment = 0, 0
    for features, targets in batches:
        gram = (1 - model.forgetting) * gram + features.T @ features
        moment = (1 - model.forgetting) * moment + features.T @ targets
    covariance = np.linalg.inv(gram / model.noise_std**2 + np.eye(len(gram)) / model.prior_std**2)
    return covariance @ moment / model.noise_std**2, covariance


@pytest.mark.parametrize(("x64", "tolerance"), [(True, 1e-11), (False, 1e-4)])
@pytest.mark.parametrize("forgetting", [0.0, 0.01, 0.9, 1.0])
def test_the_posterior_equals_the_closed_form(forgetting, x64, tolerance):
    rng = np.random.default_rng(0)
    batches = [(rng.normal(size=(30, 6)) + 1, rng.normal(size=30)) for _ in range(5)]
    model = LinearGaussian(prior_std=0.5, noise_std=0.8, forgetting=forgetting)
    mean, covariance = closed_form(model, batches)

    with jax.enable_x64(x64), jax.default_matmul_precision("highest"):
        posterior = fitted(model, batches)
        variance = posterior.variance(batches[0][0][0])

    scale = np.asarray(posterior.scale, float)
    np.testing.assert_allclose(posterior.mean, mean, rtol=tolerance, atol=tolerance / 100)
    np.testing.assert_allclose(scale.T @ scale, covariance, rtol=tolerance, atol=tolerance / 100)
    assert variance == pytest.approx(
        batches[0][0][0] @ covariance @ batches[0][0][0], rel=tolerance
    )


@pytest.mark.parametrize("count", [0, 1, 256, 257, 700])
def test_only_the_chosen_samples_count_however_many_blocks_they_fill(count):
    rng = np.random.default_rng(count)
    features, targets = rng.normal(size=(700, 4)), rng.normal(size=700)
    chosen = rng.permutation(700) < count
    model = LinearGaussian(prior_std=0.5, noise_std=0.8, forgetting=0.3)

    posterior = model.posterior(model.update(model.no_evidence(4), features, targets, chosen))

    mean, covariance = closed_form(model, [(features[chosen], targets[chosen])])
    np.testing.assert_allclose(posterior.mean, mean, atol=1e-5)
    np.testing.assert_allclose(posterior.scale.T @ posterior.scale, covariance, atol=1e-6)


@pytest.mark.parametrize("size", [100.0, 50_000.0])
@pytest.mark.slow
def test_collinear_and_huge_features_leave_it_finite_and_right(size):
    features = np.full((10_000, 2), size, np.float32)
    model = LinearGaussian(prior_std=0.5, noise_std=0.8, forgetting=0.01)

    posterior = fitted(model, [(features, np.full(10_000, 3, np.float32))] * 5)

    assert all(np.isfinite(x).all() for x in (*posterior, posterior.sample(jr.key(0))))
    assert np.asarray(posterior.mean, float) @ features[0] == pytest.approx(3, rel=1e-2)


def test_draws_have_the_posteriors_mean_and_variance():
    model = LinearGaussian(prior_std=1.0, noise_std=1.0, forgetting=0.0)
    posterior = fitted(model, [(np.ones((99, 1)), np.ones(99))])

    draws = jax.vmap(posterior.sample)(jr.split(jr.key(0), 40_000))

    # Four standard errors.
    assert draws.mean() == pytest.approx(0.99, abs=0.002)
    assert draws.var() == pytest.approx(0.01, rel=0.03)


def test_draws_have_the_posteriors_correlations():
    rng = np.random.default_rng(1)
    batches = [(rng.normal(size=(20, 3)) + 2, rng.normal(size=20))]
    model = LinearGaussian(prior_std=2.0, noise_std=0.5, forgetting=0.0)

    draws = jax.vmap(fitted(model, batches).sample)(jr.split(jr.key(0), 40_000))

    covariance = closed_form(model, batches)[1]
    np.testing.assert_allclose(np.cov(draws.T), covariance, atol=0.03 * covariance.max())
