"""The kernel's entry points, compiled once and cached on disk."""

import hashlib
from pathlib import Path
from typing import Any

import numba
import numpy as np

from leadline.kernel import learning, training
from leadline.kernel.state import Learner, Scratch, Settings, World
from leadline.kernel.vector import OPTIONS


def _entry_points(source_digest: str) -> tuple[Any, Any]:
    # Numba notices changes to this file, but not to those it calls into. It does key its cache on
    # a closure's contents, so each function closes over a digest of them all.
    cached = numba.njit(cache=True, nogil=True, **OPTIONS)

    @cached
    def train(
        settings: Settings,
        learner: Learner,
        world: World,
        scratch: Scratch,
        first_round: int,
        member_draws: np.ndarray,
        batch_draws: np.ndarray,
    ) -> int:
        """See `training.train`."""
        _ = source_digest
        return training.train(
            settings, learner, world, scratch, first_round, member_draws, batch_draws
        )

    @cached
    def tabulate(learner: Learner, activation: int, scratch: Scratch, out: np.ndarray) -> None:
        """Fills `out[member, state, action]` with the online values, prior included."""
        _ = source_digest
        learning.settle_all(learner, scratch)
        members, states, actions = out.shape
        for k in range(members):
            for first in range(0, states, len(scratch.rows)):
                for i in range(learning.evaluate_from(learner, activation, scratch, k, first)):
                    for a in range(actions):
                        out[k, first + i, a] = scratch.work.values[i, a]

    return train, tabulate


_sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
train, tabulate = _entry_points(hashlib.sha256(_sources).hexdigest())
