"""Bayesian linear regression with forgetting, kept in square-root form.

For features Φ (a column per sample) and targets y, the posterior over the weights is Gaussian:

    covariance = (ΦΦᵀ / noise_std² + I / prior_std²)⁻¹,    mean = covariance Φy / noise_std²

Forming ΦΦᵀ squares the features' condition number, and in float32 it then loses definiteness.
So we keep a triangular factor of it instead, and update that by QR, which cannot fail that way.
"""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

_BLOCK = 256


class Gaussian(NamedTuple):
    """The covariance is `scale.T @ scale`."""

    mean: Float[Array, " feature"]
    scale: Float[Array, "feature feature"]

    def sample(self, key: PRNGKeyArray) -> Float[Array, " feature"]:
        return self.mean + jr.normal(key, self.mean.shape, self.mean.dtype) @ self.scale

    def variance(self, features: Float[Array, " feature"]) -> Float[Array, ""]:
        """Of the prediction at these features: φᵀ covariance φ."""
        return jnp.sum((self.scale @ features) ** 2)

    def given(self, features: Float[Array, " feature"], target: Float[Array, ""]) -> "Gaussian":
        """The posterior after one more sample, whose noise has a variance of 1."""
        # Potter's form of the Kalman update, which works on the square root.
        projected = self.scale @ features
        total = 1 + projected @ projected
        gain = projected @ self.scale / total
        return Gaussian(
            self.mean + gain * (target - self.mean @ features),
            self.scale - jnp.outer(projected, gain) / (1 + total**-0.5),
        )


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
        chosen: Bool[Array, " sample"] | None = None,
    ) -> Evidence:
        """Multiplies ΦΦᵀ and Φy by `1 - forgetting`, and adds those of the chosen samples."""
        samples = jnp.column_stack([features, targets])
        chosen = jnp.ones(len(samples), bool) if chosen is None else chosen
        return self.update_lazily(evidence, lambda rows: samples[rows], chosen)

    def update_lazily(
        self,
        evidence: Evidence,
        samples_at: Callable[[Int[Array, " row"]], Float[Array, "row feature+1"]],
        chosen: Bool[Array, " sample"],
    ) -> Evidence:
        """`update`, which asks for the features and the target of the chosen samples alone."""
        # In blocks, so that the work follows the number chosen though every shape is fixed.
        block = min(_BLOCK, len(chosen))
        (rows,) = jnp.nonzero(chosen, size=len(chosen) + block, fill_value=-1)

        def add_block(index: Array, evidence: Evidence) -> Evidence:
            own = jax.lax.dynamic_slice_in_dim(rows, index * block, block)
            more = jnp.where(own[:, None] < 0, 0, samples_at(own))
            return jnp.linalg.qr(jnp.vstack([evidence, more]), mode="r")

        kept = jnp.sqrt(1 - self.forgetting) * evidence
        return jax.lax.fori_loop(0, -(-chosen.sum() // block), add_block, kept)

    def signal(self, evidence: Evidence) -> Float[Array, ""]:
        """How far the remembered targets stand out from zero: `Σ y² / noise_std²`."""
        return jnp.sum((evidence[:, -1] / self.noise_std) ** 2)

    def misfit(self, evidence: Evidence, weights: Float[Array, " feature"]) -> Float[Array, ""]:
        """`|y - Φᵀ weights|² / noise_std² + |weights|² / prior_std²`, least at the mean."""
        residuals = evidence @ jnp.append(weights, -1) / self.noise_std
        return residuals @ residuals + weights @ weights / self.prior_std**2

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
