"""Summing up each chunk of rounds, so that one call can play many points of a run's curves."""

import math

import numpy as np

from leadline.kernel.learning import evaluate_all, settle_all
from leadline.kernel.state import Chunks, Run
from leadline.kernel.vector import compiled, inlined


@compiled
def diagnose(run: Run, states: np.ndarray, shares: np.ndarray, values: np.ndarray) -> float:
    """Settles every row, and fills `values[member, state, action]` with the online values.

    Returns their standard deviation over members, averaged over actions and by each state's share.
    """
    (settings, learner, scratch, _), (members, count, actions) = run, values.shape
    settle_all(learner.online, learner.touched, learner.gaps, learner.counters[0])
    for k in range(members):
        evaluate_all(learner, settings.activation, scratch.work, k, states)
        for i in range(count):
            for a in range(actions):
                values[k, i, a] = scratch.work.values[states[i], a]
    total = 0.0
    for i in range(count):
        for a in range(actions):
            mean = squares = 0.0
            for k in range(members):
                mean += values[k, i, a]
            for k in range(members):
                squares += (values[k, i, a] - mean / members) ** 2
            total += shares[i] * np.sqrt(squares / members)
    return total / actions


@compiled
def _count_events(
    visits: np.ndarray, events: np.ndarray, total: np.ndarray, out: np.ndarray
) -> None:
    """Empties a chunk's `visits` into the run's `total`."""
    for state in range(visits.shape[0]):
        for a in range(visits.shape[1]):
            count = visits[state, a]
            if count > 0:
                for event in range(len(events)):
                    out[event] += events[event, state, a] * count
                total[state, a] += count
                visits[state, a] = 0


@inlined
def close(run: Run, chunks: Chunks, index: int, now: int) -> bool:
    """Ends a chunk just before round `now`. Returns whether the run's numbers are still finite."""
    chunk, counters, sums = chunks.rows[index], run.learner.counters[0], chunks.sums[index]
    if chunk.diagnosed and now == chunk.stop:
        chunk.diversity = diagnose(run, chunks.probes, chunks.shares, chunks.values)
    chunk.reached, chunk.episodes, chunk.updates = now, counters.episodes, counters.updates
    _count_events(run.env.visits, chunks.events, chunks.visits, chunks.counts[index])
    vital = sums["return"], sums.loss, sums.q_chosen, chunk.diversity
    for number in vital:  # noqa: SIM110 (Numba has no generators without its runtime)
        if not math.isfinite(number):
            return False
    return True
