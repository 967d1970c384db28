"""Microseconds for an `Explorer` to act and observe on CartPole, less the environment's step.

Usage: python benchmarks/explorer_step.py AGENT
"""

import sys
import time

import gymnasium

import leadline

_WARM_UP, _STEPS = 2000, 10_000

if __name__ == "__main__":
    env = gymnasium.make("CartPole-v1")
    explorer = leadline.Explorer(sys.argv[1], env.observation_space, env.action_space)
    (obs, _), stepping = env.reset(seed=0), 0.0
    for step in range(-_WARM_UP, _STEPS):
        if step == 0:
            started, stepping = time.perf_counter(), 0.0
        action, acted = explorer.act(obs), time.perf_counter()
        after, reward, terminated, truncated, _ = env.step(action)
        following = env.reset()[0] if terminated or truncated else after
        stepping += time.perf_counter() - acted
        explorer.observe(obs, action, reward, after, terminated, truncated)
        obs = following
    print(1e6 * (time.perf_counter() - started - stepping) / _STEPS)
