"""One agent on the dense kernel, driven as `engines.host.stepper` drives one in JAX."""

import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from leadline.core.environment import LoneStep
from leadline.core.keys import host_stream
from leadline.core.task import Dense
from leadline.engines.dense import allocation, exchange, initial, worlds
from leadline.engines.job import Arrays
from leadline.kernel.dense import loop, state
from leadline.kernel.dense.entry import compile_kernel
from leadline.kernel.dense.network import ONLINE
from leadline.kernel.dense.worlds import World

_pack_transition = struct.Struct("if??").pack_into  # The first fields of `state.TRANSITION`.
_PER_STEP = {
    state.DQN: ("random_action",),
    state.ENSEMBLE: ("uncertainty",),
    state.BAYESIAN: ("uncertainty",),
    state.SCOUT: ("random_action", "novelty"),
}


class DenseStepper:
    """Holds an agent's state. `round` counts rounds observed, and is negative in a warm-up."""

    def __init__(self, agent: Any, seed: int) -> None:
        self._agent, self._seed = agent, seed
        self.learner = learner = allocation.new_learner(agent)
        self._nowhere = worlds.empty_world()
        self._enter = compile_kernel(learner, self._nowhere)
        self._exchange = exchange.Exchange(agent, learner, self._values)
        self._first_networks = initial.first_networks(agent, seed)
        observations = agent.task.observations
        self._pixels = isinstance(observations, Dense) and observations.dtype == "uint8"
        # Views in the caller's shape, since at these sizes each call into NumPy counts.
        shape = agent.actors, *(exchange.blank_of(observations).shape)
        self._obs = learner.obs.reshape(shape)
        self._before, self._after = (learner.seen_observations[:, i].reshape(shape) for i in (0, 1))
        self._seen = [
            learner.seen[name] for name in ("action", "reward", "terminated", "truncated")
        ]
        self._first, self._actions = learner.first.data, learner.actions.data
        self._obs_bytes, self._both_bytes, self._seen_bytes = (
            array.reshape(-1).view(np.uint8).data
            for array in (learner.obs, learner.seen_observations, learner.seen)
        )
        kind = exchange.blank_of(observations).dtype
        self._as_bytes: Callable[[np.ndarray], bytes] = (
            np.ndarray.tobytes
            if kind == np.float32
            else (lambda obs: allocation.as_features(obs).tobytes())
            if self._pixels
            else (lambda obs: obs.astype(np.float32).tobytes())
        )
        self.round = -agent.warmup_rounds

    def begin(self, saved: Arrays | None = None) -> None:
        """Starts afresh, or from what `save` returned."""
        if saved is None:
            self._exchange.start(self._first_networks, host_stream(self._seed, "dense"))
            if self.round < 0:  # No period of Thompson sampling need begin with a warm-up.
                self.redraw()
        else:
            self._exchange.load(saved)
            self.round = int(saved["counters"][0])

    def save(self) -> Arrays:
        """The state as the JAX engines hold it, and under `dense` what they have no place for."""
        return self._exchange.save() | {"counters": np.array([self.round, self.round])}

    def act(
        self, obs: np.ndarray, first: np.ndarray, progress: float, allowed: np.ndarray | None = None
    ) -> np.ndarray:
        learner = self.learner
        self._obs[...] = allocation.as_features(obs) if self._pixels else obs
        learner.first[...] = first
        if allowed is not None:
            learner.allowed[...] = allowed
        self._enter(learner, self._nowhere, loop.ACT, self.round, 1, progress)
        return learner.actions.copy()

    def observe(self, seen: Any, progress: float) -> None:
        """Takes one `Transition` per actor."""
        obs, action, reward, next_obs, terminated = seen
        if self._pixels:
            obs, next_obs = allocation.as_features(obs), allocation.as_features(next_obs)
        self._before[...], self._after[...] = obs, next_obs
        fields = self._seen
        fields[0][...], fields[1][...], fields[2][...], fields[3][...] = (
            action,
            reward,
            terminated,
            seen.truncated,
        )
        if seen.next_allowed is not None:
            self.learner.seen_allowed[...] = seen.next_allowed
        self._enter(self.learner, self._nowhere, loop.OBSERVE, self.round, 1, progress)
        self.round += 1

    def act_alone(
        self, obs: np.ndarray, first: bool, progress: float, allowed: np.ndarray | None
    ) -> int:
        """`act`, for one actor."""
        self._shown = self._obs_bytes[:] = self._as_bytes(obs)
        self._first[0] = first
        if allowed is not None:
            self.learner.allowed[...] = allowed
        self._enter(self.learner, self._nowhere, loop.ACT, self.round, 1, progress)
        return self._actions[0]

    def observe_alone(self, action: int, step: LoneStep, progress: float) -> None:
        """`observe`, for the step that followed `act_alone`."""
        successor, reward, terminated, truncated, _, allowed, _ = step
        self._both_bytes[:] = self._shown + self._as_bytes(successor)
        _pack_transition(self._seen_bytes, 0, action, reward, terminated, truncated)
        if allowed is not None:
            self.learner.seen_allowed[...] = allowed
        self._enter(self.learner, self._nowhere, loop.OBSERVE, self.round, 1, progress)
        self.round += 1

    def redraw(self) -> None:
        """Gives each actor a new hypothesis, where being `first` in an episode would not."""
        if self.learner.kind == state.BAYESIAN:
            self._enter(self.learner, self._nowhere, loop.REDRAW, 0, 0, 0.0)

    def reset(self, world: World) -> None:
        self._enter(self.learner, world, loop.RESET, 0, 0, 0.0)

    def play(self, world: World, rounds: int) -> None:
        """Acts and observes in a compiled world, for so many rounds or until its run ends."""
        self.round += self._enter(self.learner, world, loop.PLAY, self.round, rounds, 0.0)

    def drain(self) -> tuple[int, dict[str, tuple[float, float]]]:
        """The gradient steps taken, and the diagnostics summed, since the last call."""
        totals = dict(zip(state.SUMS.names or (), self.learner.sums.item(), strict=True))
        self.learner.sums.fill(0)
        per_step = "exploration", "q_chosen", "q_difference", *_PER_STEP[self.learner.kind]
        sums = {name: (totals[name], totals["decisions"]) for name in per_step}
        sums |= {name: (totals[name], totals["updates"]) for name in ("loss", "q_replay")}
        return int(totals["updates"]), sums

    def _values(self, observations: np.ndarray, column: int = ONLINE) -> np.ndarray:
        """In the learner's own units: [member, observation, action]."""
        learner, pieces = self.learner, []
        for start in range(0, len(observations), len(learner.asked)):
            piece = observations[start : start + len(learner.asked)]
            learner.asked[: len(piece)] = piece.reshape(len(piece), -1)
            self._enter(learner, self._nowhere, loop.VALUE, column, len(piece), 0.0)
            pieces.append(learner.values[:, : len(piece)].copy())
        return np.concatenate(pieces, axis=1)

    def mean_values(self, observations: np.ndarray) -> np.ndarray:
        values = self._values(observations)
        return values.mean(axis=0) if self.learner.kind == state.ENSEMBLE else values[0]

    def values(self, obs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = self._values((allocation.as_features(obs) if self._pixels else obs)[None])[:, 0]
        kind, unit = self.learner.kind, self.learner.scales.unit
        if kind == state.ENSEMBLE:
            return unit * values.mean(axis=0), unit * values.std(axis=0)
        return unit * values[0], unit * np.sqrt(
            self.learner.uncertainties[0] * (kind == state.BAYESIAN)
        )

    def diagnose(self) -> tuple[bool, dict[str, float]]:
        # A weight that is not finite reaches a bias within one step, and so every value.
        learner = self.learner
        values = self._values(learner.probes if len(learner.probes) else learner.obs)
        diversity = {"q_diversity": learner.scales.unit * float(values.std(axis=0).mean())}
        return bool(np.isfinite(values).all()), diversity if len(learner.probes) else {}
