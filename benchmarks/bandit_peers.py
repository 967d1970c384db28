"""Other contextual bandits behind one interface: `decide` on some rows, then `learn` from them.

The peers are given standardised and one-hot columns, scaled by the whole stream in advance.
"""

import warnings
from typing import Any

import numpy as np
from bandit_problems import Problem, standardised

import leadline


class Leadline:
    """It is given the columns as they are."""

    def __init__(self, problem: Problem, seed: int) -> None:
        self.contexts = problem.contexts
        self.bandit = leadline.Bandit(range(problem.rewards.shape[1]), seed=seed)

    def decide(self, rows: slice) -> np.ndarray:
        return self.bandit.decide(self.contexts.iloc[rows])["action"].to_numpy()

    def learn(self, rows: slice, actions: np.ndarray, rewards: np.ndarray) -> None:
        self.bandit.learn(self.contexts.iloc[rows], actions, rewards)


class LinUCB:
    """Li et al. (2010), with a ridge of 1 and a `bonus` in standard deviations of the rewards.

    If `centred`, it expects the middle of the rewards' range of an untried action, and otherwise 0.
    """

    def __init__(self, problem: Problem, seed: int, bonus: float, centred: bool) -> None:
        self.features = np.column_stack([standardised(problem.contexts), np.ones(len(problem[0]))])
        self.bonus, self.rng = bonus * problem.rewards.std(), np.random.default_rng(seed)
        self.centre = centred * (problem.rewards.min() + problem.rewards.max()) / 2
        shape = problem.rewards.shape[1], self.features.shape[1]
        self.covariances, self.sums = np.stack([np.eye(shape[1])] * shape[0]), np.zeros(shape)

    def decide(self, rows: slice) -> np.ndarray:
        projected = self.features[rows] @ self.covariances
        means = np.einsum("arf,af->ar", projected, self.sums)
        bounds = means + self.bonus * np.sqrt((projected * self.features[rows]).sum(axis=-1))
        return (bounds + 1e-9 * self.rng.random(bounds.shape)).argmax(axis=0)

    def learn(self, rows: slice, actions: np.ndarray, rewards: np.ndarray) -> None:
        for action in set(actions):
            features = self.features[rows][actions == action]
            projected = features @ self.covariances[action]
            inner = np.eye(len(features)) + projected @ features.T
            self.covariances[action] -= projected.T @ np.linalg.solve(inner, projected)
            self.sums[action] += (rewards[actions == action] - self.centre) @ features


class VowpalWabbit:
    """Its costs run from -1 to 0, by the rewards' known range."""

    def __init__(self, problem: Problem, seed: int, explorer: str) -> None:
        import vowpalwabbit

        options = f"--cb_explore_adf -q ca {explorer} --random_seed {seed} --quiet"
        self.model, self.rng = vowpalwabbit.Workspace(options), np.random.default_rng(seed)
        self.features, self.top = standardised(problem.contexts), problem.rewards.max()
        self.actions = [f"|a action{action}" for action in range(problem.rewards.shape[1])]
        self.chances = np.full(len(self.features), 1 / len(self.actions))

    def _example(self, row: int) -> list[str]:
        cells = " ".join(f"f{i}:{x:.5g}" for i, x in enumerate(self.features[row].tolist()) if x)
        return [f"shared |c {cells}", *self.actions]

    def decide(self, rows: slice) -> np.ndarray:
        chosen = []
        for row in range(len(self.features))[rows]:
            totals = np.cumsum(chances := self.model.predict(self._example(row)))
            chosen.append((totals > self.rng.random() * totals[-1]).argmax())
            self.chances[row] = chances[chosen[-1]]
        return np.array(chosen)

    def learn(self, rows: slice, actions: np.ndarray, rewards: np.ndarray) -> None:
        for row, action, paid in zip(
            range(len(self.features))[rows], actions, rewards, strict=True
        ):
            lines = self._example(row)
            lines[1 + action] = f"0:{-paid / self.top}:{self.chances[row]} {lines[1 + action]}"
            self.model.learn(lines)


class MABWiser:
    """Its rewards run from 0 to 1, by their known range. Until it has some, it acts at random."""

    def __init__(self, problem: Problem, seed: int, explorer: str, **options: float) -> None:
        with warnings.catch_warnings(action="ignore"):
            from mabwiser.mab import MAB, LearningPolicy

        self.arms, self.rng = list(range(problem.rewards.shape[1])), np.random.default_rng(seed)
        self.model: Any = MAB(self.arms, getattr(LearningPolicy, explorer)(**options), seed=seed)
        self.features = np.column_stack([standardised(problem.contexts), np.ones(len(problem[0]))])
        self.top, self.fitted = problem.rewards.max(), False

    def decide(self, rows: slice) -> np.ndarray:
        if not self.fitted:
            return self.rng.choice(self.arms, len(self.features[rows]))
        return np.atleast_1d(self.model.predict(self.features[rows]))

    def learn(self, rows: slice, actions: np.ndarray, rewards: np.ndarray) -> None:
        self.model.partial_fit(actions, rewards / self.top, self.features[rows])
        self.fitted = True


PEERS = {
    "VW epsilon 0.05": lambda *given: VowpalWabbit(*given, "--epsilon 0.05"),
    "VW SquareCB": lambda *given: VowpalWabbit(*given, "--squarecb"),
    "VW bag 5": lambda *given: VowpalWabbit(*given, "--bag 5"),
    "MABWiser LinUCB": lambda *given: MABWiser(*given, "LinUCB"),
    "MABWiser LinTS": lambda *given: MABWiser(*given, "LinTS"),
    "MABWiser LinGreedy": lambda *given: MABWiser(*given, "LinGreedy"),
}
