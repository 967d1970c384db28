"""Noticing runs that have stopped making progress."""

import logging
import time

from leadline.engines.job import Run

log = logging.getLogger("leadline")

# A Python environment reports after every step. Elsewhere a silence may be compilation, a long
# chunk of compiled code, or a slice on a cluster.
STEP_SECONDS, SILENCE_SECONDS = 30.0, 120.0


class Stalls:
    def __init__(self) -> None:
        self._jobs: dict[str, tuple[Run, float, float]] = {}  # When last heard, and the patience.
        self._stalled: set[str] = set()

    def started(self, run: Run, seconds: float) -> None:
        self._jobs[run.id] = run, time.monotonic(), SILENCE_SECONDS + seconds

    def heard(self, run: Run) -> None:
        patience = STEP_SECONDS if run.setup.has_simulator else SILENCE_SECONDS
        self._jobs[run.id] = run, time.monotonic(), patience
        self._stalled.discard(run.id)

    def ended(self, run: Run) -> None:
        self._jobs.pop(run.id, None)
        self._stalled.discard(run.id)

    def check(self) -> int:
        """Warns of each stalled run, at doubling intervals. Returns how many there are."""
        for run, since, patience in list(self._jobs.values()):
            if (silence := time.monotonic() - since) > patience:
                self._jobs[run.id] = run, since, 2 * silence
                self._stalled.add(run.id)
                config = run.setup.config
                log.warning(
                    f"{config.agent} on {config.env}, seed {run.seed} (run {run.id}), has made no "
                    f"progress for {silence:.0f} s. It may have stalled in the environment's step "
                    "or reset. Ctrl-C keeps finished runs and checkpoints."
                )
        return len(self._stalled)
