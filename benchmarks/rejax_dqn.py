"""rejax's compiled DQN on its own CartPole, with `dqn`'s default sizes.

Usage: python rejax_dqn.py STEPS   Prints steps per second. Needs rejax and gymnax 0.0.9.
"""

import sys
import time

import jax
from rejax import DQN

if __name__ == "__main__":
    steps = int(sys.argv[1])
    # It updates once for each step of all its environments, so four make a period of four.
    agent = DQN.create(
        env="CartPole-v1",
        total_timesteps=steps,
        eval_freq=steps,
        num_envs=4,
        batch_size=64,
        fill_buffer=500,
        buffer_size=100_000,
        target_update_freq=200,
        polyak=0.0,
        ddqn=False,
        agent_kwargs={"activation": "relu"},
    ).replace(eval_callback=lambda *_: ())
    key = jax.random.PRNGKey(0)
    train = jax.jit(agent.train).lower(key).compile()
    started = time.perf_counter()
    jax.block_until_ready(train(key))
    print(steps / (time.perf_counter() - started))
