"""The compiler's pass changes nothing that is computed, and programs come back from the disk."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from leadline.engines import compiling

# On small whole numbers, so that no rounding can differ.
STEPS = [
    lambda a, b, big, i: ((a + b.sum()) % 11, b, big),
    lambda a, b, big, i: (b, a, big),
    lambda a, b, big, i: (a, (jnp.sort(b) - a) % 11, big),
    lambda a, b, big, i: (a, (b + big[i]) % 11, big.at[i].set(a)),
    lambda a, b, big, i: ((big[:8] @ a + 1) % 11, b, big),
    lambda a, b, big, i: (a, b, big.at[jnp.argsort(a)].add(b)),
    lambda a, b, big, i: (a, b, (2 * big + a) % 11),
    lambda a, b, big, i: (
        *jax.lax.cond(i % 2, lambda: (b, a + 1), lambda: (a, b @ big[:8] % 11)),
        big,
    ),
    lambda a, b, big, i: (jax.lax.fori_loop(0, i, lambda _, x: (x * b + 1) % 11, a), b, big),
]


@pytest.mark.parametrize("seed", range(4))
def test_a_random_loop_computes_what_plain_jax_does(seed):
    rng = np.random.default_rng(seed)
    order = rng.permutation(2 * len(STEPS)) % len(STEPS)
    start = tuple(rng.integers(11, size=shape).astype("f4") for shape in (8, 8, (3000, 8)))

    def loop(state):
        def body(index, state):
            for step in order:
                state = STEPS[step](*state, index)
            return state

        return jax.lax.fori_loop(0, 3, body, state)

    program = compiling.compiled(loop, start, donate=0)

    for ours, plain in zip(
        program(jax.tree.map(jnp.array, start)), jax.jit(loop)(start), strict=True
    ):
        np.testing.assert_array_equal(ours, plain)
    assert jax.default_backend() != "cpu" or "xla_cpu_small_call" in program.on_arrays.as_text()


SCRIPT = """
import jax, jax.numpy as jnp
from leadline.engines.compiling import compiled

events = []
jax.monitoring.register_event_listener(lambda name, **_: events.append(name))
rows = compiled(lambda: jnp.zeros((1000, 100)))()
address = rows.unsafe_buffer_pointer()
events.clear()
after, _ = compiled(lambda rows: (rows.at[3].set(1), jnp.ones(2)), rows, donate=0)(rows)
hit = any(name.endswith("cache_hits") for name in events)
print(hit, after.unsafe_buffer_pointer() == address, float(after.sum()))
"""


@pytest.mark.slow
def test_a_program_works_in_place_whether_it_is_new_or_from_the_disk(tmp_path):
    cache = {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    command, environment = [sys.executable, "-c", SCRIPT], os.environ | cache

    outputs = [subprocess.check_output(command, env=environment, text=True) for _ in range(2)]

    assert outputs == ["False True 100.0\n", "True True 100.0\n"]
