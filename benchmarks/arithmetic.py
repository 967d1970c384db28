"""GFLOP/s on one core: of a large matrix product, and of `kernel` on the standard run.

The kernel is credited only with the products of its gradient steps, on distinct states. Its
activations, optimiser, acting and target syncs count for nothing.

Usage: OPENBLAS_NUM_THREADS=1 python benchmarks/arithmetic.py
"""

import time
import timeit

import numpy as np

from leadline.config.requests import Request
from leadline.config.setups import Builder
from leadline.engines.job import Run
from leadline.engines.kernel.engine import KernelTrainer

SIDE, ROUNDS = 1536, 100


def peak() -> float:
    matrix = np.ones((SIDE, SIDE), np.float32)
    return 2 * SIDE**3 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=9)) / 1e9


def kernel() -> float:
    request = Request("prior-dqn", "deep-sea", "scaling-study", {"env.size": 20}, episodes=10_000)
    setup = Builder().build(request)
    agent, (first, second) = setup.agent, setup.agent.hidden_sizes
    # A product and a sum for each weight, in the forward pass and in two backward ones.
    per_state = 6 * (first * second + second * agent.task.actions)
    operations = seconds = 0.0
    for seed in range(4):
        training = KernelTrainer([Run(setup, seed)])
        training.begin(None)
        training.play(-agent.warmup_rounds, 0)
        for start in range(0, setup.rounds, ROUNDS):
            began = time.perf_counter()
            (chunk,) = training.play(start, start + ROUNDS)
            seconds += time.perf_counter() - began
            states = training.learner.replay["state"]
            shares = np.bincount(states) / len(states)
            distinct = (1 - (1 - shares) ** agent.batch_size).sum()
            operations += chunk.updates * agent.members * distinct * per_state
    return operations / seconds / 1e9


if __name__ == "__main__":
    print(f"{peak():.1f} {kernel():.1f}")
