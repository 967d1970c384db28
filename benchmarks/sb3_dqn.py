"""Stable-Baselines3's DQN on CartPole, with the settings of the preset `bayesian-study`.

Usage: python sb3_dqn.py STEPS   Prints steps per second. Needs stable-baselines3.
"""

import sys
import time

from stable_baselines3 import DQN

if __name__ == "__main__":
    model = DQN(
        "MlpPolicy",
        "CartPole-v1",
        learning_rate=2.5e-4,
        buffer_size=10_000,
        learning_starts=10_000,
        batch_size=128,
        train_freq=10,
        target_update_interval=500,
        exploration_fraction=0.5,
        exploration_final_eps=0.05,
        policy_kwargs={"net_arch": [120, 84]},
        seed=0,
        device="cpu",
    )
    steps, started = int(sys.argv[1]), time.perf_counter()
    model.learn(steps)
    print(steps / (time.perf_counter() - started))
