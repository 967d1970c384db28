"""Targets, gradient steps and the target network."""

import math

import numpy as np

from leadline.kernel import adam
from leadline.kernel.dense import novelty as novelties, priors, thompson
from leadline.kernel.dense.linking import compiled, inlined
from leadline.kernel.dense.network import (
    GRADIENT,
    NEXT,
    NOW,
    ONLINE,
    TARGET,
    add_head,
    backward,
    blocks,
    clear,
    network,
    torso,
)
from leadline.kernel.dense.replay import LARGEST_VALUE, allowed_after, best, filled_slots, gather
from leadline.kernel.dense.rng import below
from leadline.kernel.dense.state import BAYESIAN, SCOUT, Learner
from leadline.kernel.matrix import Mat, from_row, load, store
from leadline.kernel.vector import filled, total


@compiled
def evaluate(
    learner: Learner, member: int, column: int, side: int, count: int, values: np.ndarray
) -> None:
    """A member's values, its prior included. Its trained network's pass stays in the buffers."""
    nets = learner.nets
    clear(values, count)
    for index in range(member + learner.priors * learner.members, -1, -learner.members):
        weights = network(nets, index, column)
        torso(nets, weights, side, count)
        add_head(nets, from_row(weights, nets.head), count, values)


@compiled
def _evaluate_batch(
    learner: Learner, member: int, column: int, side: int, slots: np.ndarray, values: np.ndarray
) -> None:
    """`evaluate`, on a batch whose observations come from these slots."""
    nets, frozen = learner.nets, learner.frozen
    if len(frozen.values) == 0 or (column == TARGET and not frozen.synced):
        evaluate(learner, member, column, side, len(slots), values)
        return
    priors.recall(learner, member, side, slots, values)
    weights = network(nets, member, column)
    torso(nets, weights, side, len(slots))
    add_head(nets, from_row(weights, nets.head), len(slots), values)


@inlined
def set_targets(learner: Learner, member: int, slots: np.ndarray) -> None:
    batch, replay, count = learner.batch, learner.replay, len(slots)
    values, selector = batch.values, batch.selector if learner.double_q else batch.values
    goes_on = False
    for i in range(count):
        goes_on |= not replay.transitions[batch.last[i]].terminated
    if goes_on:  # A bandit is spared these passes.
        if learner.double_q:
            _evaluate_batch(learner, member, ONLINE, NEXT, batch.last[:count], selector)
        if learner.kind == BAYESIAN:
            clear(selector, count)
            add_head(learner.nets, thompson.sampled_head(learner.nets, 0), count, selector)
        _evaluate_batch(learner, member, TARGET, NEXT, batch.last[:count], values)
    of_novelty = learner.kind == SCOUT and member == 1
    if of_novelty:
        novelties.set_bonuses(learner.novelty, slots, batch.rewards)
    for i in range(count):
        last, discount, reward = batch.last[i], batch.discounts[i], batch.rewards[i]
        later = values[i, best(selector[i], allowed_after(replay, last))]
        if of_novelty:
            reward, later = (
                reward - discount * reward,
                np.float32(min(max(later, 0), LARGEST_VALUE)),
            )
        batch.targets[i] = reward + (0 if replay.transitions[last].terminated else discount * later)


@inlined
def _list_rows(learner: Learner, count: int) -> int:
    """Adds the one-hot rows of the batch to `trained`, and returns that list's length."""
    nets, listed, length = learner.nets, learner.listed, learner.always_trained
    for i in range(count * (len(listed) > 0)):
        state = nets.active[NOW, i, 0]
        if state >= 0 and listed[state] <= learner.updates:
            listed[state] = learner.updates + 1
            for b in range(blocks(nets.layers[0].units)):
                learner.trained[length] = b * nets.layers[0].stride + state
                length += 1
    return length


@inlined
def _clipping(learner: Learner, rows: np.ndarray) -> float:
    """The factor that brings the norm of all members' gradient within its limit."""
    squares = filled(load(learner.nets.weights, 0, 0), 0.0)
    for member in range(learner.members * (learner.max_gradient_norm > 0)):
        gradient = network(learner.nets, member, GRADIENT)
        for row in rows:
            squares += load(gradient, row, 0) * load(gradient, row, 0)
    norm = math.sqrt(total(squares))
    return learner.max_gradient_norm / norm if norm > learner.max_gradient_norm else 1.0


@inlined
def _follow(weights: Mat, row: int, rate: float) -> None:
    online, target = load(weights, row, ONLINE), load(weights, row, TARGET)
    store(weights, row, TARGET, online if rate == 1 else target + rate * (online - target))


@compiled
def sync(learner: Learner, rate: float) -> None:
    """Moves the target networks this share of the way. Lazy one-hot rows have no lag."""
    nets, skipped = learner.nets, len(learner.listed)
    stride, end = nets.layers[0].stride, blocks(nets.layers[0].units) * nets.layers[0].stride
    for index in range(learner.members * (1 + (learner.priors and not learner.frozen.synced))):
        weights = network(nets, index, ONLINE)
        for start in range(0, end, stride):
            for row in range(start + skipped, start + stride):
                _follow(weights, row, rate)
        for row in range(end, nets.size):
            _follow(weights, row, rate)
    learner.frozen.synced = learner.frozen.synced or rate == 1


@compiled
def _apply_gradients(learner: Learner, progress: float) -> None:
    rows, always = (
        learner.trained[: _list_rows(learner, len(learner.batch.errors))],
        learner.always_trained,
    )
    learner.updates += 1
    share = 1 - (1 - learner.final_rate_share) * progress
    factor = _clipping(learner, rows)
    for lazy in range(2):
        rate = (learner.row_rate if lazy else learner.learning_rate) * share
        step = adam.single_step(adam.rates_at(learner.updates, rate, learner.weight_decay))
        for member in range(learner.members):
            weights = network(learner.nets, member, ONLINE)
            for row in rows[always:] if lazy else rows[:always]:
                gradient = load(weights, row, GRADIENT)
                store(weights, row, GRADIENT, filled(gradient, 0.0))
                adam.apply_gradient(weights, row, factor * gradient, step)
                if lazy:
                    _follow(weights, row, 1.0)
                if lazy or learner.updates % adam.MAX_GAP == 0:
                    adam.flush(from_row(weights, row), 1)


@inlined
def _draw_slots(learner: Learner, slots: np.ndarray) -> None:
    size, rng = filled_slots(learner.replay), learner.rng
    for i in range(len(slots)):
        slots[i] = below(rng, size)


@inlined
def update(learner: Learner, progress: float) -> None:
    """One gradient step of every member."""
    batch, sums, count = learner.batch, learner.sums[0], len(learner.batch.errors)
    share = 1 / (count * learner.members)
    if len(learner.frozen.values):
        priors.catch_up(learner)
    for member in range(learner.members):
        slots = batch.slots[0 if learner.shared_batch else member]
        if member == 0 or not learner.shared_batch:
            _draw_slots(learner, slots)
            gather(learner, slots)
        set_targets(learner, member, slots)
        _evaluate_batch(learner, member, ONLINE, NOW, slots, batch.values)
        for i in range(count):
            value = batch.values[i, batch.actions[i]]
            error = value - batch.targets[i]
            batch.errors[i] = 2 * share * error
            sums.loss += share * error * error
            if learner.kind != SCOUT:
                sums.q_replay += share * value * learner.scales.unit
            elif member == 0:
                sums.q_replay += value * learner.scales.unit / count
        backward(learner.nets, network(learner.nets, member, ONLINE), batch.actions, batch.errors)
    if learner.kind == SCOUT:
        for slot in batch.slots[0]:
            novelties.back_up(learner, slot)
    _apply_gradients(learner, progress)
    if learner.target_rate > 0:
        sync(learner, learner.target_rate)
    sums.updates += 1


@inlined
def update_posterior(learner: Learner) -> None:
    regression, batch, piece = learner.regression, learner.batch, len(learner.batch.errors)
    _draw_slots(learner, regression.slots)
    thompson.forget(regression)
    for start in range(0, len(regression.slots), piece):
        slots = regression.slots[start : start + piece]
        gather(learner, slots)
        set_targets(learner, 0, slots)
        evaluate(learner, 0, ONLINE, NOW, len(slots), batch.values)
        thompson.observe(learner, len(slots))
    thompson.solve(learner)
