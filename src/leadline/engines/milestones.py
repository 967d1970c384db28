"""When a run has learnt the optimal policy, and when bsuite would call its task solved."""

import functools
import math

import numpy as np

from leadline.core.graded import Graded
from leadline.engines.job import Arrays, Setup
from leadline.records.outcome import MILESTONES

# bsuite scores the episodes that it logs, in the first 10,000.
_RATIOS = (12, 14, 17, 20, 25, 30, 40, 50, 60, 70, 80, 90, 100)
LOGGED_EPISODES = sorted({1, *(ratio * 10**power // 10 for ratio in _RATIOS for power in range(4))})


@functools.lru_cache(maxsize=64)
def _checked_episodes(most: int) -> tuple[int, ...]:
    """Every episode up to 200, then gaps of at most 1%."""
    episodes = [1]
    while episodes[-1] < most:
        episodes.append(episodes[-1] + max(episodes[-1] // 100, 1))
    return tuple(episodes)


class Milestones:
    """One run's milestones. All its actors end their episodes together, and it is checked then."""

    def __init__(self, setup: Setup) -> None:
        env, length, rounds = setup.env, setup.env.episode_length, setup.rounds
        assert isinstance(env, Graded) and length and rounds
        self._rule, actors = env.bsuite_rule(), setup.agent.actors
        # A warm-up may end within an episode, whose wrong turn then goes uncounted.
        self._first_end = -setup.agent.warmup_rounds % length or length
        self._starts_late = self._first_end < length

        def round_ending(episode: int) -> int:
            return self._first_end + (math.ceil(episode / actors) - 1) * length

        self._logged = {round_ending(x) for x in LOGGED_EPISODES if x >= self._rule.earliest}
        checked = map(round_ending, _checked_episodes(actors * (rounds // length + 1)))
        self._pauses = np.unique([*checked, *self._logged, rounds])
        self._bad_episodes = 0
        self.reached = dict.fromkeys(MILESTONES, 0)  # The episode of each, or 0.

    def next_pause(self, now: int) -> int:
        return int(self._pauses[np.searchsorted(self._pauses, now, side="right")])

    def wants_policy(self, now: int) -> bool:
        return not self.reached["learnt"] and now in self._pauses

    def count(self, now: int, episodes: int, wrong_turns: int) -> None:
        """Adds the chunk that ended at round `now`, with so many episodes completed in all."""
        self._bad_episodes += wrong_turns
        if self._starts_late and now == self._first_end:
            self._bad_episodes = episodes
        scored = now in self._logged and episodes < self._rule.late and not self.reached["solved"]
        if scored and self._bad_episodes / episodes < self._rule.bad_share:
            self.reached["solved"] = episodes

    def metrics(self, cut_short: bool) -> dict[str, float]:
        """A run that stopped or diverged says nothing of a milestone that it had yet to reach."""
        metrics: dict[str, float] = {}
        for name, episode in self.reached.items():
            if episode:
                metrics |= {name: 1, MILESTONES[name]: episode}
            elif not cut_short:
                metrics[name] = 0
        return metrics

    def save(self) -> Arrays:
        return {"milestones": np.array([self._bad_episodes, *self.reached.values()])}

    def restore(self, saved: Arrays) -> None:
        self._bad_episodes, *episodes = saved["milestones"].tolist()
        self.reached = dict(zip(MILESTONES, episodes, strict=True))
