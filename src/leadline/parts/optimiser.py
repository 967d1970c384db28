"""Taking a gradient step."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

_BETA_1, _BETA_2 = 0.9, 0.999


def adamw(
    rate: float, weight_decay: float = 0.0, epsilon: float = 1e-8
) -> optax.GradientTransformation:
    """Optax's AdamW, with the same state, but with one division for each weight and not three."""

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


def gradient_step(
    optimiser: optax.GradientTransformation,
    weights: Any,
    opt_state: Any,
    gradient: Any,
    max_norm: float = 0.0,
) -> tuple[Any, Any]:
    """The new weights and state. The gradient's norm is first clipped to any `max_norm`."""
    if max_norm:
        factor = max_norm / jnp.maximum(optax.tree.norm(gradient), max_norm)
        gradient = jax.tree.map(lambda g: factor * g, gradient)
    step, opt_state = optimiser.update(gradient, opt_state, weights)
    return optax.apply_updates(weights, step), opt_state
