"""How much of the Bayesian thesis's 50% on MNIST do its two faults explain?

Its scripts read pixels as signed bytes, and spend a step on every reset. Here each seed has each
fault or not, at random, so that all four conditions train in one batch on a GPU.

Usage: python experiments/mnist_faults.py MNIST_FOLDER STORE
"""

import sys

import jax.numpy as jnp
import jax.random as jr
import numpy as np
import pandas as pd
from jaxtyping import Array, PRNGKeyArray

import leadline
from leadline.analysis.intervals import mean_interval
from leadline.core.environment import Step
from leadline.envs.mnist import Mnist


class FaultyMnist(Mnist):
    """The table holds the images, then the images as signed bytes, then one row of zeros."""

    def __post_init__(self) -> None:
        super().__post_init__()
        pixels = self.features
        rows = [pixels, pixels.view(np.int8), np.zeros_like(pixels[:1])]
        self.features = np.concatenate(rows, dtype=np.float32) / 255

    @property
    def episode_length(self) -> None:
        return None

    def layout(self, key: PRNGKeyArray) -> Array:
        return jr.bernoulli(key, 0.5, (2,))

    def _image(self, signed: Array, key: PRNGKeyArray) -> Array:
        return jr.randint(key, (), 0, len(self.labels)) + signed * len(self.labels)

    def reset(self, layout: Array, key: PRNGKeyArray) -> tuple[Array, Array]:
        signed, dummy_steps = layout
        row = jnp.where(dummy_steps, len(self.features) - 1, self._image(signed, key))
        return row, row

    def step(self, layout: Array, state: Array, action: Array, key: PRNGKeyArray) -> tuple:
        signed, dummy_steps = layout
        dummy = state == len(self.features) - 1
        right = action == jnp.asarray(self.labels)[state % len(self.labels)]
        reward, row = jnp.where(dummy, 0.0, 2.0 * right - 1), self._image(signed, key)
        metrics = {"signed": signed, "dummy_steps": dummy_steps}
        return row, Step(row, reward, terminated=~dummy, metrics=metrics)


def main(folder: str, store: str) -> None:
    study = {
        "agent": ["bayesian-dqn", "dqn"],
        "env": FaultyMnist,
        "preset": "bayesian-study",
        "set": {"env.path": folder},
        "seeds": 32,
    }
    runs = leadline.sweep(study, out=store).table()
    runs["accuracy"] = (runs["final_return"] + 1) / 2
    rows = []
    for (agent, signed, dummy), group in runs.groupby(["agent", "mean_signed", "mean_dummy_steps"]):
        accuracy = group["accuracy"]
        row = agent, bool(signed), bool(dummy), accuracy.count(), accuracy.mean()
        rows.append((*row, *mean_interval(accuracy), group["data"].iloc[0]))
    columns = ["agent", "signed_pixels", "dummy_steps", "seeds", "accuracy", "low", "high", "data"]
    print(pd.DataFrame(rows, columns=columns).to_csv(index=False, float_format="%.4f"), end="")


if __name__ == "__main__":
    main(*sys.argv[1:])
