"""The chance of each action: the agent's, with a share for new actions and a floor under all."""

import numpy as np
from jaxtyping import Float

from leadline.agents.neural_linear import NeuralLinear
from leadline.bandit.actions import Mask
from leadline.bandit.columns import Contexts
from leadline.bandit.knowledge import Knowledge

Chances = Float[np.ndarray, "row action"]

# The share of decisions that goes to the floor where noise hides the actions' differences, and the
# part of it that remains where they are plain, and exploring is dear.
_FLOOR, _LEAST_OF_FLOOR = 0.03, 0.05
# An action that may have risen gets up to this many times its floor, to settle the matter.
_MOST_BOOST = 20
# An action is new until it has this many rewards, or a tenth of the mean action's.
_NEW_ROWS, _NEW_SHARE = 30, 0.1


def probabilities(known: Knowledge, contexts: Contexts, allowed: Mask) -> Chances:
    chances = allowed / allowed.sum(axis=1, keepdims=True)
    for rows, mean, std in known.predictions(contexts):
        rationed = _rationed(known, mean, std, allowed[rows])
        chances[rows] = _floored(known, rationed, mean, allowed[rows])
    return chances


def _rationed(known: Knowledge, mean: Chances, std: Chances, allowed: Mask) -> Chances:
    """Optimism would give a new action every row until its first rewards came back."""

    def drawn(among: Mask) -> Chances:
        # Through the class, since Equinox takes a sixth of a decision's time to bind a method.
        assert known.model is not None
        return NeuralLinear.probabilities(known.program.agent, known.model, mean, std, among)

    chances, rows = drawn(allowed), known.tallies.rows
    enough = min(_NEW_ROWS, rows.mean() / 10)
    if enough < 1 or rows[known.on_offer].min() >= enough:
        return chances
    familiar = allowed & (rows >= enough)[None]
    kept = chances * np.minimum(_NEW_SHARE + rows / enough, 1)[None]
    rest = drawn(np.where(familiar.any(axis=1, keepdims=True), familiar, allowed))
    return kept + np.maximum(1 - kept.sum(axis=1, keepdims=True), 0) * rest


def _floored(known: Knowledge, chances: Chances, mean: Chances, allowed: Mask) -> Chances:
    """So that the bandit's log can be assessed, and a change in any action can be seen."""
    assert known.model is not None
    gaps = np.where(allowed, mean, -np.inf).max(axis=1, keepdims=True) - mean
    share = np.maximum(1 / (1 + gaps**2 / known.model.unexplained), _LEAST_OF_FLOOR)
    boost = np.exp(np.minimum(known.tallies.rise - 3, np.log(_MOST_BOOST))).clip(min=1)
    floor = _FLOOR * share * boost[None] * allowed / allowed.sum(axis=1, keepdims=True)
    chances = np.maximum(chances, floor)
    return chances / chances.sum(axis=1, keepdims=True)
