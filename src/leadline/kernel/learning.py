"""What the learner does: evaluate a member, take a gradient step, and sync the targets."""

from typing import Any

import numpy as np

from leadline.kernel import adam, images
from leadline.kernel.matrix import Mat, height, prefetch, store, width
from leadline.kernel.network import Network, Pass, backward, forward, member_of, network_of
from leadline.kernel.state import INDEX, Learner, Record, Scratch, Settings
from leadline.kernel.vector import compiled, inlined


@inlined
def below(draw: np.uint32, limit: int) -> np.uint64:
    """Turns 32 random bits into an integer from 0 up to `limit`."""
    return np.uint64(draw) * np.uint64(limit) >> np.uint64(32)


@compiled
def _evaluate(
    network: Network,
    prior: Mat,
    touched: np.ndarray,
    gaps: np.ndarray,
    now: int,
    activation: int,
    work: Pass,
    count: int,
    pictures: Any,
) -> None:
    # Numba drops the branch that does not apply, but only on an argument that is or is not None.
    if pictures is None:
        for i in range(count):
            state = work.states[i]
            gap = gaps[INDEX(now - touched[state])]
            touched[state] = now
            store(work.first.linear, i, 0, adam.settle(network.first, state, gap))
    else:
        images.project(pictures, network.first, work.states, count, work.first.linear)
    forward(network, prior, activation, work, count)


@inlined
def evaluate(learner: Learner, activation: int, work: Pass, k: int, count: int) -> None:
    """Member k's values at the first `count` of `work.states`, into `work.values`."""
    network, prior = network_of(learner.online, k), member_of(learner.prior, k)
    touched, now = learner.touched[INDEX(k)], learner.counters[0].updates
    _evaluate(network, prior, touched, learner.gaps, now, activation, work, count, work.images)


@inlined
def evaluate_all(learner: Learner, activation: int, work: Pass, k: int, states: np.ndarray) -> None:
    """Member k's values at any number of states, into `work.values`."""
    room = height(work.first.linear)
    for start in range(0, len(states), room):
        count = min(room, len(states) - start)
        for i in range(count):
            work.states[i] = states[INDEX(start + i)]
        evaluate(learner, activation, work, k, count)


@inlined
def best_action(values: Mat, state: int) -> int:
    best = 0
    for a in range(1, width(values)):
        best = a if values[state, a] > values[state, best] else best
    return best


@inlined
def _draw_batch(learner: Learner, batch: np.ndarray, draws: np.ndarray, k: int) -> None:
    """Fills `batch` for member k, and sends for the rows that it will need."""
    replay, first = learner.replay, member_of(learner.online.first, k)
    size = min(learner.counters[0].added, len(replay))
    # Reading replay in a loop of its own lets the cache misses overlap.
    for sample in range(len(batch)):
        batch[sample] = replay[below(draws[sample], size)]
    for sample in range(len(batch) if learner.touched.shape[1] else 0):
        prefetch(first, batch[sample].state)
        prefetch(member_of(learner.prior, k), batch[sample].state)


@inlined
def _list_states(scratch: Scratch) -> int:
    """Lists the batch's distinct states, and returns how many they are."""
    batch, last = scratch.batch, scratch.last_seen
    for sample in range(len(batch)):
        last[batch[sample].state] = sample
    # Whether a state is new is a coin flip, so this is written to need no branch.
    count = 0
    for sample in range(len(batch)):
        state = batch[sample].state
        scratch.work.states[INDEX(count)] = state
        count += last[state] == sample
    return count


@inlined
def _find_errors(
    settings: Settings, learner: Learner, scratch: Scratch, k: int, draws: np.ndarray, count: int
) -> tuple[np.float32, np.float32]:
    """Fills `work.errors`, and returns the batch's summed squared errors and summed values."""
    work, batch = scratch.work, scratch.batch
    evaluate(learner, settings.activation, work, k, count)

    # The gradient is linear in the errors, so samples that share a state share a backward pass.
    size, masks = min(learner.counters[0].added, len(learner.replay)), learner.masks
    target, discount = learner.target[INDEX(k)], np.float32(settings.discount)
    scale = np.float32(2 / (len(batch) * len(learner.target)))
    squares = values = np.float32(0)
    for sample in range(len(batch)):
        seen = batch[sample]
        state, action = seen.state, seen.action
        value = work.values[state, action]
        error = value - (seen.reward + discount * target[seen.successor])
        if len(masks):
            error *= np.float32(masks[INDEX(k), below(draws[sample], size)])
        work.errors[state, action] += scale * error
        squares += error * error
        values += value
    return squares, values


@compiled
def settle_all(online: Network, touched: np.ndarray, gaps: np.ndarray, counters: Record) -> None:
    now = counters.settled = counters.updates
    for k in range(len(touched)):
        first = member_of(online.first, k)
        for state in range(touched.shape[1]):
            adam.settle(first, state, gaps[INDEX(now - touched[k, state])])
            touched[k, state] = now


@inlined
def update(
    settings: Settings, learner: Learner, scratch: Scratch, draws: np.ndarray, sums: Record
) -> None:
    """One gradient step of every member, each on the batch that its share of `draws` picks."""
    counters, members, batch = learner.counters[0], len(learner.target), len(scratch.batch)
    longest = counters.updates - counters.settled
    if longest >= adam.longest_gap(counters.updates):
        settle_all(learner.online, learner.touched, learner.gaps, counters)
    rates = adam.rates_at(counters.updates + 1, settings.learning_rate, settings.weight_decay)
    step, losses, values = adam.single_step(rates), 0.0, 0.0
    stride = 0 if settings.shared_batch else batch
    _draw_batch(learner, scratch.batch, draws, 0)
    for k in range(members):
        count = _list_states(scratch)
        loss, value = _find_errors(settings, learner, scratch, k, draws[k * stride :], count)
        # Drawn now, the next member's rows arrive from memory during the backward pass.
        if k + 1 < members:
            _draw_batch(learner, scratch.batch, draws[(k + 1) * stride :], k + 1)
        backward(network_of(learner.online, k), scratch.work, count, step, settings.fixed_head)
        losses, values = losses + np.float64(loss), values + np.float64(value)
    sums.loss += losses / (members * batch)
    sums.q_replay += values / (members * batch)
    counters.updates += 1
    adam.extend_gaps(learner.gaps, counters.updates - counters.settled, rates)
    if counters.updates % adam.MAX_GAP == 0:
        first, second, head = learner.online
        adam.flush(first, members * height(first))
        adam.flush(second, members * height(second))
        adam.flush(head, members * height(head))


@inlined
def sync(learner: Learner, activation: int, scratch: Scratch) -> None:
    values = scratch.work.values
    for k in range(len(learner.target)):
        evaluate_all(learner, activation, scratch.work, k, scratch.all_states)
        # The last state ends an episode, and its target stays 0.
        for state in range(len(scratch.all_states) - 1):
            best = values[state, 0]
            for a in range(1, width(values)):
                best = max(best, values[state, a])
            learner.target[k, state] = best
    learner.counters[0].settled = learner.counters[0].updates
