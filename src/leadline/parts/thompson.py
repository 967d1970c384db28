"""Thompson sampling's choice as a distribution, so that each draw has a known probability."""

import numpy as np
from jaxtyping import Float

from leadline.parts.namespaces import AnyArray, namespaces

_REACH = 5.0
# Dense near 0, since the narrower a contender is, the nearer to the grid's start it must lie.
_GRID = np.linspace(0, 1, 33, dtype=np.float32) ** 3


def chance_of_being_highest(
    mean: Float[AnyArray, "row action"], std: Float[AnyArray, "row action"]
) -> Float[AnyArray, "row action"]:
    """For independent normal draws, by quadrature. A mean of minus infinity never wins.

    The highest draw has the distribution function ∏ Fₐ. Its mass in each cell of a grid is shared
    among the actions in proportion to the rise of log Fₐ there.
    """
    xp, special = namespaces(mean)
    mean = mean - (mean - _REACH * std).max(axis=-1, keepdims=True)
    grid = (mean + _REACH * std).max(axis=-1, keepdims=True) * _GRID[None]
    scores = (grid[:, None, :] - mean[:, :, None]) / std[:, :, None]
    logs = xp.log(special.ndtr(xp.maximum(scores, -_REACH)))
    rises = xp.maximum(logs[..., 1:] - logs[..., :-1], 0)
    highest = xp.exp(logs.sum(axis=1, keepdims=True))
    mass = xp.maximum(highest[..., 1:] - highest[..., :-1], 0)
    chances = (rises * (mass / (rises.sum(axis=1, keepdims=True) + 1e-30))).sum(axis=-1)
    return chances / chances.sum(axis=-1, keepdims=True)
