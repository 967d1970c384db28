"""The kernel's loop: act, step, record, learn. `entry` compiles `train` and `tabulate`."""

import numpy as np

from leadline.kernel.acting import act, freeze, judge
from leadline.kernel.learning import below, evaluate_all, settle_all, sync, update
from leadline.kernel.state import INDEX, Learner, RandomDraws, Scratch, Settings, World
from leadline.kernel.vector import inlined

# Judging an action takes every member's values, so an ensemble does it in one round out of 32.
# Multiples of the golden ratio pick those rounds evenly from every position in an episode, and a
# random phase gives every round the same chance.
_GOLDEN, _SAMPLED = 0x9E3779B9, 2**32 // 32


@inlined
def deal(world: World, luck: RandomDraws, row: int) -> None:
    """Shows each of a bandit's actors its state."""
    for i in range(luck.starts.shape[1]):
        world.actors[i].state = luck.starts[row, i]


@inlined
def _choose(
    settings: Settings,
    learner: Learner,
    world: World,
    scratch: Scratch,
    luck: RandomDraws,
    row: int,
    now: int,
) -> None:
    """Sets every actor's action."""
    actors, members, frozen = world.actors, len(learner.target), len(world.policies) > 0
    for i in range(len(actors)):
        if actors[i].state == world.start:
            if now >= 0:
                actors[i].member = INDEX(below(luck.members[row, i], members))
            if frozen:
                freeze(settings.activation, learner, scratch, actors[i].member, world.policies[i])
    judged = now >= 0 and (members == 1 or (now * _GOLDEN + settings.phase) % 2**32 < _SAMPLED)
    if judged or not frozen:
        act(settings.activation, learner, scratch, actors, judged)
    for i in range(len(actors)):
        if frozen:
            actors[i].action = world.policies[i, actors[i].state]
        if len(luck.dithers) and luck.dithers[row, i] >= 0:
            actors[i].action = luck.dithers[row, i]
    if judged:
        judge(scratch.opinions, actors, world.tally[0])


@inlined
def step(world: World, learner: Learner, luck: RandomDraws, row: int, before: int) -> None:
    """Moves every actor, and records its transition."""
    counters, end = learner.counters[0], len(world.successor)
    episodes_before = counters.episodes
    slot = counters.added % len(learner.replay)
    for i in range(len(world.actors)):
        actor, seen = world.actors[i], learner.replay[INDEX(slot)]
        state, action = actor.state, actor.action
        reward, successor = world.reward[state, action], world.successor[state, action]
        if len(luck.slips):
            reward += world.noise[state, action] * luck.noise[row, i]
            successor = world.slipped[state, action] if luck.slips[row, i] else successor
        seen.state, seen.action, seen.reward, seen.successor = state, action, reward, successor
        for k in range(len(learner.masks)):
            learner.masks[k, slot] = luck.masks[row, i, k]
        slot = slot + 1 if slot + 1 < len(learner.replay) else 0
        actor.earned += reward
        actor.state = successor
        if before >= 0:
            world.visits[state, action] += 1
            if world.success[state, action] and counters.discovery < 0:
                counters.discovery = before + i + 1
                counters.discovery_episode = episodes_before + i + 1
        if successor == end:
            if before >= 0:
                world.tally[0]["return"] += actor.earned
                counters.episodes += 1
            actor.state, actor.earned = world.start, 0
    counters.added += len(world.actors)


def train(
    settings: Settings,
    learner: Learner,
    scratch: Scratch,
    world: World,
    first_round: int,
    luck: RandomDraws,
) -> int:
    """Plays one round per row of `luck.members`, or up to a discovery. Returns how many it played.

    Rounds before 0 are the warm-up.
    """
    actors, updates = len(world.actors), 0
    for row in range(len(luck.members)):
        now = first_round + row
        before, after = now * actors, (now + 1) * actors
        deal(world, luck, row)
        _choose(settings, learner, world, scratch, luck, row, now)
        step(world, learner, luck, row, before)
        if after >= settings.first_learning_step:
            for _ in range(after // settings.update_period - before // settings.update_period):
                update(settings, learner, scratch, luck.batches[updates], world.tally[0])
                updates += 1
            if after // settings.target_period > before // settings.target_period:
                sync(learner, settings.activation, scratch)
        if settings.until_discovery and learner.counters[0].discovery >= 0:
            return row + 1
    return len(luck.members)


def tabulate(
    settings: Settings, learner: Learner, scratch: Scratch, states: np.ndarray, out: np.ndarray
) -> None:
    """Settles every row, and fills `out[member, state, action]` with the online values."""
    settle_all(learner.online, learner.touched, learner.gaps, learner.counters[0])
    for k in range(len(out)):
        evaluate_all(learner, settings.activation, scratch.work, k, states)
        for i in range(len(states)):
            for a in range(out.shape[2]):
                out[k, i, a] = scratch.work.values[states[i], a]
