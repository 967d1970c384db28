"""Optax's AdamW, with the same state, but with one division for each weight instead of three."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

_BETA_1, _BETA_2 = 0.9, 0.999


def adamw(rate: float, weight_decay: float, epsilon: float = 1e-8) -> optax.GradientTransformation:
    def directions(gradient: Any, state: Any, weights: Any = None) -> tuple[Any, Any]:
        count = optax.safe_increment(state.count)
        means = optax.tree.update_moment(gradient, state.mu, _BETA_1, 1)
        squares = optax.tree.update_moment(gradient, state.nu, _BETA_2, 2)
        first, second = 1 / (1 - _BETA_1**count), 1 / (1 - _BETA_2**count)
        moves = jax.tree.map(
            lambda m, v: first * m / (jnp.sqrt(second * v) + epsilon), means, squares
        )
        return moves, optax.ScaleByAdamState(count, means, squares)

    return optax.chain(
        optax.GradientTransformation(optax.scale_by_adam().init, directions),
        optax.add_decayed_weights(weight_decay),
        optax.scale_by_learning_rate(rate),
    )
