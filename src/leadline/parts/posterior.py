"""Bayesian linear regression with forgetting, kept in square-root form.

For features Φ (a column per sample) and targets y, the posterior over the weights is Gaussian:

    covariance = (ΦΦᵀ / noise_std² + I / prior_std²)⁻¹,    mean = covariance Φy / noise_std²

Forming ΦΦᵀ squares the features' condition number, and in float32 it then loses definiteness.
So we keep a triangular factor of it instead, and update that by QR, which cannot fail that way.
"""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import jax.random as jr
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float, PRNGKeyArray


class Gaussian(NamedTuple):
    """The covariance is `scale.T @ scale`."""

    mean: Float[Array, " feature"]
    scale: Float[Array, "feature feature"]

    def sample(self, key: PRNGKeyArray) -> Float[Array, " feature"]:
        return self.mean + jr.normal(key, self.mean.shape, self.mean.dtype) @ self.scale

    def variance(self, features: Float[Array, " feature"]) -> Float[Array, ""]:
        """Of the prediction at these features: φᵀ covariance φ."""
        return jnp.sum((self.scale @ features) ** 2)


# An upper triangle R with RᵀR = [Φᵀ y]ᵀ[Φᵀ y], which holds both ΦΦᵀ and Φy.
Evidence = Float[Array, "feature+1 feature+1"]


class LinearGaussian(eqx.Module):
    prior_std: float
    noise_std: float
    forgetting: float | Array

    def no_evidence(self, features: int) -> Evidence:
        return jnp.zeros((features + 1, features + 1))

    def update(
        self,
        evidence: Evidence,
        features: Float[Array, "sample feature"],
        targets: Float[Array, " sample"],
    ) -> Evidence:
        """Multiplies ΦΦᵀ and Φy by `1 - forgetting`, and adds those of the samples."""
        samples = jnp.column_stack([features, targets])
        kept = jnp.sqrt(1 - self.forgetting) * evidence
        return jnp.linalg.qr(jnp.vstack([kept, samples]), mode="r")

    def signal(self, evidence: Evidence) -> Float[Array, ""]:
        """How far the remembered targets stand out from zero: `Σ y² / noise_std²`."""
        return jnp.sum((evidence[:, -1] / self.noise_std) ** 2)

    def posterior(self, evidence: Evidence) -> Gaussian:
        size = len(evidence) - 1
        # The prior is one imagined sample per feature, with a target of zero.
        prior = jnp.eye(size, size + 1) / self.prior_std
        factor = jnp.linalg.qr(jnp.vstack([evidence / self.noise_std, prior]), mode="r")
        precision_root, projected_targets = factor[:size, :size], factor[:size, size]
        return Gaussian(
            mean=solve_triangular(precision_root, projected_targets),
            scale=solve_triangular(precision_root, jnp.eye(size)).T,
        )
