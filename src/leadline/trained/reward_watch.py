"""Noticing that rewards are far from the scale that an agent's settings assume."""

import warnings

from leadline.core.agent import Agent

_ENOUGH, _SMALLEST, _LARGEST = 100, 0.05, 30


class RewardWatch:
    """Warns once, and only for an agent that could find the scale itself but is not set to."""

    def __init__(self, agent: Agent) -> None:
        self._watching = getattr(agent, "normalise_rewards", None) is False
        self._count, self._largest = 0, 0.0

    def add(self, reward: float, one_step: bool) -> None:
        self._count, self._largest = self._count + 1, max(self._largest, abs(reward))
        # In a longer episode, small rewards may be costs on the way to a prize not yet found.
        far = self._largest > _LARGEST or (one_step and 0 < self._largest < _SMALLEST)
        if self._watching and far and self._count >= _ENOUGH:
            self._watching = False
            warnings.warn(
                f"The largest reward so far is {self._largest:.3g} in size, but this agent's "
                "settings assume rewards of about 1, so it may explore badly. Rescale them, or use "
                "an agent that finds their scale: leadline.Bandit for one-step decisions, and "
                "otherwise scout-dqn.",
                stacklevel=3,
            )
