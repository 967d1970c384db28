"""Greedy episodes of a Python environment."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from leadline.core.environment import Simulator
from leadline.engines.greedy.episodes import Episode


def episodes(
    simulator: Simulator, values_of: Callable[[np.ndarray], np.ndarray], limit: int | None
) -> Iterator[Episode]:
    """One after another, up to any that is still going after `limit` steps.

    `values_of` takes every actor's observation. Only the first actor's episodes count: among many,
    the first to end are the short ones.
    """
    obs, earned, found, steps = simulator.start(), 0.0, False, 0
    while True:
        values, allowed = values_of(obs), simulator.allowed()
        if allowed is not None:
            values = np.where(allowed | ~allowed.any(axis=1, keepdims=True), values, -np.inf)
        advance = simulator.step(values.argmax(axis=1))
        step: Any = advance.step
        obs = advance.obs
        if not advance.real[0]:
            continue
        earned, found = earned + float(step.reward[0]), found or bool(step.success[0])
        steps += 1
        endless = steps == limit and not step.terminated[0]
        if step.terminated[0] or step.truncated[0] or endless:
            total, count = simulator.drain().get("raw_return", (0, 0))
            yield Episode(earned, found, endless, total / count if count else None)
            if endless:
                return
            earned, found, steps = 0.0, False, 0
