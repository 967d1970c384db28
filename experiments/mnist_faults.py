"""How much of the Bayesian thesis's 50% on MNIST do its two faults explain?

Its scripts read pixels as signed bytes, and spend a step on every reset. This runs its settings
with and without each fault. The thesis's budget is 500,000 steps.

Usage: python experiments/mnist_faults.py MNIST_FOLDER STORE STEPS
"""

import sys

import jax.numpy as jnp
import jax.random as jr
import numpy as np
from jaxtyping import Array, PRNGKeyArray

import leadline
from leadline import Step
from leadline.analysis.stats.intervals import mean_interval
from leadline.envs.bandits.mnist import Mnist


class FaultyMnist(Mnist):
    """The table's last row is the all-zero observation from which a dummy step starts."""

    signed_pixels: bool = False
    dummy_steps: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        pixels = self.features.view(np.int8) if self.signed_pixels else self.features
        self.features = np.concatenate([pixels, np.zeros_like(pixels[:1])], dtype=np.float32) / 255

    @property
    def episode_length(self) -> int:
        return 1 + self.dummy_steps

    def reset(self, layout: None, key: PRNGKeyArray) -> tuple[Array, Array]:
        images = len(self.labels)
        row = jnp.int32(images) if self.dummy_steps else jr.randint(key, (), 0, images)
        return row, row

    def step(self, layout: None, state: Array, action: Array, key: PRNGKeyArray) -> tuple:
        dummy = state == len(self.labels)
        reward = jnp.where(dummy, 0.0, 2.0 * (action == jnp.asarray(self.labels)[state]) - 1)
        row = jr.randint(key, (), 0, len(self.labels))
        return row, Step(row, reward, terminated=~dummy)


def main(folder: str, store: str, steps: str) -> None:
    faults = ["env.signed_pixels", "env.dummy_steps"]
    study = {
        "agent": ["bayesian-dqn", "dqn"],
        "env": FaultyMnist,
        "preset": "bayesian-study",
        "steps": int(steps),
        "seeds": 3,
        "set": {"env.path": folder},
        "grid": {fault: [False, True] for fault in faults},
    }
    runs = leadline.sweep(study, out=store).table()
    print("agent,signed_pixels,dummy_steps,steps,accuracy,low,high")
    for key, group in runs.groupby(["agent", *faults, "steps"]):
        accuracy = (group["final_return"] + 1) / 2
        print(*key, *(f"{x:.4f}" for x in (accuracy.mean(), *mean_interval(accuracy))), sep=",")


if __name__ == "__main__":
    main(*sys.argv[1:])
