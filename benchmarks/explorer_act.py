"""Microseconds for one `Explorer.act` of `dqn` on CartPole's spaces. It runs on every release."""

import timeit

import gymnasium

import leadline

if __name__ == "__main__":
    env = gymnasium.make("CartPole-v1")
    explorer = leadline.Explorer("dqn", env.observation_space, env.action_space)
    obs, _ = env.reset(seed=0)
    explorer.observe(obs, explorer.act(obs), 1.0, obs, False)
    print(1e6 * timeit.timeit(lambda: explorer.act(obs), number=5000) / 5000)
