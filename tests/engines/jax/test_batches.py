"""What a batch compiles."""

import jax

from leadline.engines import compiling
from leadline.engines.jax import engine


def test_a_shrinking_batch_compiles_once_for_every_sixteenfold_fall():
    compiled = set()

    widths = [engine._width(runs, compiled) for runs in (1000, 500, 250, 120, 60, 30, 10, 4, 1)]

    assert widths == [1024, 1024, 1024, 1024, 64, 64, 64, 64, 1]


def test_xla_knows_the_options_for_a_gpu():
    doubled = jax.jit(lambda x: 2 * x).lower(1.0).compile(compiling._OPTIONS["gpu"])

    assert doubled(2.0) == 4
