import jax
import numpy as np
import optax

from leadline.parts.optimiser import adamw


def test_adamw_has_the_steps_and_the_state_of_optaxs():
    rng = np.random.default_rng(0)
    scales = 10.0 ** np.arange(-8, 3)
    weights = {"layer": rng.normal(size=scales.shape).astype("f4")}
    ours, plain = adamw(0.01, 0.1, 1e-6), optax.adamw(0.01, eps=1e-6, weight_decay=0.1)
    state, expected_state = ours.init(weights), plain.init(weights)

    for _ in range(30):
        gradient = {"layer": (scales * rng.normal(size=scales.shape)).astype("f4")}
        step, state = ours.update(gradient, state, weights)
        expected, expected_state = plain.update(gradient, expected_state, weights)
        # In float32, the last bit of 0.999**t is up to 6e-5 of the correction 1 - 0.999**t.
        np.testing.assert_allclose(step["layer"], expected["layer"], rtol=6e-5, atol=1e-8)

    jax.tree.map(np.testing.assert_allclose, state, expected_state)
