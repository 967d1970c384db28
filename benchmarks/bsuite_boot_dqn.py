"""Steps per second of bsuite's own JAX `boot_dqn`, with its defaults, on its DeepSea 20.

Needs bsuite, dm-haiku, optax and rlax. Compilation and the steps before learning are not timed.

Usage: python benchmarks/bsuite_boot_dqn.py [EPISODES]
"""

import sys
import time

import jax
from bsuite.baselines import experiment
from bsuite.baselines.jax import boot_dqn
from bsuite.environments.deep_sea import DeepSea

SIZE = 20


def steps_per_second(episodes: int = 20) -> float:
    env = DeepSea(SIZE, mapping_seed=42)
    agent = boot_dqn.default_agent(env.observation_spec(), env.action_spec())
    experiment.run(agent, env, num_episodes=8)
    start = time.perf_counter()
    experiment.run(agent, env, num_episodes=episodes)
    jax.block_until_ready(jax.live_arrays())
    return episodes * SIZE / (time.perf_counter() - start)


if __name__ == "__main__":
    print(f"{steps_per_second(*map(int, sys.argv[1:])):.1f}")
