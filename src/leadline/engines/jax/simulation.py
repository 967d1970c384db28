"""A run's simulator: kept alive between slices, and rebuilt by replay if its process is lost."""

import contextlib
import logging
import struct
import threading
import zlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from leadline.core.environment import HostEnvironment, Simulator
from leadline.core.global_random import OwnGlobalRandom
from leadline.core.task import Task
from leadline.engines.checks import action_error
from leadline.engines.job import Arrays

log = logging.getLogger("leadline")

_pack_outcome = struct.Struct("=f?????").pack
_CALLS_PER_DIGEST = 1024
_ABANDONED_SECONDS = 600  # A paused run's next slice comes at once, unless its study has died.


def answerer(simulator: Simulator, task: Task) -> Callable[[np.ndarray], bytes]:
    """A function that steps the simulator, and gives the bytes of all that a compiled loop needs.

    Those are the observations to act on next, then the successors, rewards, `terminated`,
    `truncated`, `success`, `real` and `first`, and then any masks for both observations.
    """
    kind, count, masked = jax.eval_shape(task.observations.blank).dtype, task.actions, task.masked
    alone: Any = None if task.action_shape else simulator.step_alone

    def answer(actions: np.ndarray) -> bytes:
        if not 0 <= (least := actions.min()) <= (most := actions.max()) < count:
            raise action_error(least if least < 0 else most, count)
        step, real, obs, first = simulator.step(actions.copy())
        flags = *step[2:5], real, first, *[step.action_mask, simulator.allowed()] * masked
        parts = (
            (obs, kind),
            (step.obs, kind),
            (step.reward, np.float32),
            *((x, bool) for x in flags),
        )
        return b"".join([np.asarray(*part).tobytes() for part in parts])

    def answer_alone(actions: np.ndarray) -> bytes:
        if not 0 <= (action := actions.item()) < count:
            raise action_error(action, count)
        successor, reward, terminated, truncated, success, mask, obs = alone(action)
        rest = _pack_outcome(reward, terminated, truncated, success, True, terminated or truncated)
        if masked:
            rest += np.asarray([mask, simulator.allowed()[0]], np.bool_).tobytes()  # type: ignore[index]
        return np.asarray(obs, kind).tobytes() + np.asarray(successor, kind).tobytes() + rest

    return answer_alone if alone else answer


class Simulation:
    """A simulator, with every action that it was given and digests of all that it answered.

    Use it only inside `own_random`.
    """

    def __init__(self, env: HostEnvironment, seed: int, actors: int) -> None:
        self.own_random, self._shape = OwnGlobalRandom(), (actors, *env.task.action_shape)
        with self.own_random:
            self.simulator = env.open(seed, actors)
        self._answer, self._actions = answerer(self.simulator, env.task), bytearray()
        self._calls, self._digests = 0, [0]  # The last is still being added to.

    def start(self) -> np.ndarray:
        obs = self.simulator.start()
        self._digests[-1] = zlib.crc32(obs.tobytes())
        return obs

    def step(self, actions: np.ndarray) -> bytes:
        """See `answerer`. The actions are int32."""
        answer = self._answer(actions)
        self._actions += actions.tobytes()
        self._calls += 1
        digest = self._digests[-1] = zlib.crc32(answer, self._digests[-1])
        if self._calls % _CALLS_PER_DIGEST == 0:
            self._digests.append(digest)
        return answer

    def save(self) -> Arrays:
        actions = np.frombuffer(bytes(self._actions), np.int32).reshape(-1, *self._shape)
        return {"actions": actions, "digests": np.array(self._digests, np.uint32)}

    def replays(self, saved: Arrays, tick: Callable[[], None]) -> bool:
        """Plays the saved actions from the start, and says whether every answer was the same."""
        digests = saved["digests"].tolist()
        self.start()
        for actions in saved["actions"]:
            self.step(actions)
            tick()
            if (done := len(self._digests) - 2) >= 0 and self._digests[done] != digests[done]:
                return False
        self.simulator.drain()
        return self._digests == digests

    def close(self) -> None:
        try:
            with self.own_random:
                self.simulator.close()
        except Exception as error:  # The run's result is whole, and must not be lost to this.
            log.warning("The environment failed to close: %s: %s", type(error).__name__, error)


_paused: dict[tuple[str, int, int], tuple[Simulation, threading.Timer]] = {}


def _key(run_id: str, saved: Arrays) -> tuple[str, int, int]:
    return run_id, len(saved["actions"]), int(saved["digests"][-1])


def pause(run_id: str, simulation: Simulation) -> None:
    key = _key(run_id, simulation.save())
    _abandon(key)
    timer = threading.Timer(_ABANDONED_SECONDS, _abandon, [key])
    timer.daemon, _paused[key] = True, (simulation, timer)
    timer.start()


def _take(key: tuple[str, int, int]) -> Simulation | None:
    with contextlib.suppress(KeyError):
        simulation, timer = _paused.pop(key)
        timer.cancel()
        return simulation
    return None


def _abandon(key: tuple[str, int, int]) -> None:
    if simulation := _take(key):
        simulation.close()


def unpause(run_id: str, saved: Arrays) -> Simulation | None:
    """The simulation that made this checkpoint, if it is still alive in this process."""
    return _take(_key(run_id, saved))


def abandon_paused(run_ids: list[str]) -> None:
    for key in list(_paused):
        if key[0] in run_ids:
            _abandon(key)
