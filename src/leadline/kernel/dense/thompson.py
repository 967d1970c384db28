"""Bayesian DQN's posterior over the head, on the features of the dense kernel's network."""

import numpy as np

from leadline.kernel import posterior as posteriors
from leadline.kernel.dense.linking import compiled, inlined
from leadline.kernel.dense.network import BLOCK, ONLINE, Networks, last_features, network
from leadline.kernel.dense.rng import normal
from leadline.kernel.dense.state import Learner, Regression
from leadline.kernel.matrix import Mat, from_row
from leadline.kernel.posterior import Posterior


@inlined
def _posterior(regression: Regression) -> Posterior:
    unused = regression.features
    return Posterior(regression.evidence, regression.roots, regression.sampled, unused, unused)


@inlined
def sampled_head(nets: Networks, actor: int) -> Mat:
    return from_row(nets.weights, nets.size + actor * (nets.size - nets.head))


@compiled
def _set_head(nets: Networks, head: Mat, weights: np.ndarray, first: int) -> None:
    for a in range(nets.actions):
        for j in range(weights.shape[1]):
            head[j // BLOCK * nets.actions + a, j % BLOCK] = weights[first + a, j]


@inlined
def _read_features(learner: Learner, sample: int) -> None:
    phi, features, rows = (
        learner.regression.features,
        last_features(learner.nets),
        learner.nets.rows,
    )
    for j in range(len(phi)):
        phi[j] = features[j // BLOCK * rows + sample, j % BLOCK]


@compiled
def draw(learner: Learner) -> None:
    """Gives each actor a new head."""
    regression, nets, normals = learner.regression, learner.nets, learner.regression.normals
    for actor in range(len(normals)):
        for a in range(nets.actions):
            for j in range(normals.shape[2]):
                normals[actor, a, j] = normal(learner.rng)
    posterior = _posterior(regression)
    posteriors.draw(
        posterior, regression.mean, posteriors.settling_factor(regression, posterior), normals
    )
    for actor in range(len(normals)):
        _set_head(nets, sampled_head(nets, actor), regression.sampled, actor * nets.actions)


@compiled
def variance(learner: Learner, sample: int, action: int) -> float:
    """Of an action's value, at one sample of the last pass."""
    _read_features(learner, sample)
    phi, projected = learner.regression.features, learner.regression.elimination[0]
    for j in range(len(phi)):
        projected[j] = 0
    for i in range(len(phi)):
        if phi[i] != 0:
            root, weight = learner.regression.roots[action * len(phi) + i], phi[i]
            for j in range(len(phi)):
                projected[j] += weight * root[j]
    summed = 0.0
    for j in range(len(phi)):
        summed += projected[j] ** 2
    return summed


@inlined
def forget(regression: Regression) -> None:
    factor = posteriors.settling_factor(regression, _posterior(regression))
    posteriors.forget(regression.evidence, regression.forgetting * factor)


@compiled
def observe(learner: Learner, count: int) -> None:
    """Adds the batch's targets, with the features of the last pass, to the evidence."""
    batch, last = learner.batch, len(learner.regression.features)
    for i in range(count):
        evidence, target = (
            learner.regression.evidence[batch.actions[i]],
            np.float64(batch.targets[i]),
        )
        _read_features(learner, i)
        posteriors.observe(evidence, learner.regression.features, 1.0, target)
        evidence[last, last] += target * target


@compiled
def solve(learner: Learner) -> None:
    regression, nets = learner.regression, learner.nets
    for a in range(nets.actions):
        posteriors.solve(
            regression, _posterior(regression), a, regression.mean, regression.elimination
        )
    _set_head(nets, from_row(network(nets, 0, ONLINE), nets.head), regression.mean, 0)
