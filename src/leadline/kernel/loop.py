"""The kernel's loop: act, step, record, learn. `entry` compiles `train` and `tabulate`."""

import numpy as np

from leadline.kernel.acting import act, add_decision_stats, freeze
from leadline.kernel.learning import below, evaluate_all, settle_all, sync, update
from leadline.kernel.state import INDEX, EnvState, Learner, RandomDraws, Scratch, Settings
from leadline.kernel.vector import inlined

# Measuring an action takes every member's values, so an ensemble does it in one round out of 32.
# Multiples of the golden ratio pick those rounds evenly from every position in an episode, and a
# random phase gives every round the same chance.
_GOLDEN, _SAMPLED = 0x9E3779B9, 2**32 // 32


@inlined
def show_contexts(env: EnvState, drawn: RandomDraws, row: int) -> None:
    """Shows each of a bandit's actors its state."""
    for i in range(drawn.starts.shape[1]):
        env.actors[i].state = drawn.starts[row, i]


@inlined
def _choose(
    settings: Settings,
    learner: Learner,
    env: EnvState,
    scratch: Scratch,
    drawn: RandomDraws,
    row: int,
    now: int,
) -> None:
    """Sets every actor's action."""
    actors, members, frozen = env.actors, len(learner.target), len(env.policies) > 0
    for i in range(len(actors)):
        if actors[i].state == env.start:
            if now >= 0:
                actors[i].member = INDEX(below(drawn.members[row, i], members))
            if frozen:
                freeze(settings.activation, learner, scratch, actors[i].member, env.policies[i])
    measured = now >= 0 and (members == 1 or (now * _GOLDEN + settings.phase) % 2**32 < _SAMPLED)
    if measured or not frozen:
        act(settings.activation, learner, scratch, actors, measured)
    for i in range(len(actors)):
        if frozen:
            actors[i].action = env.policies[i, actors[i].state]
        if len(drawn.random_actions) and drawn.random_actions[row, i] >= 0:
            actors[i].action = drawn.random_actions[row, i]
    if measured:
        add_decision_stats(scratch.member_values, actors, env.sums[0])


@inlined
def step(env: EnvState, learner: Learner, drawn: RandomDraws, row: int, before: int) -> None:
    """Moves every actor, and records its transition."""
    counters, end = learner.counters[0], len(env.successor)
    episodes_before = counters.episodes
    slot = counters.added % len(learner.replay)
    for i in range(len(env.actors)):
        actor, seen = env.actors[i], learner.replay[INDEX(slot)]
        state, action = actor.state, actor.action
        reward, successor = env.reward[state, action], env.successor[state, action]
        if len(drawn.slips):
            reward += env.noise[state, action] * drawn.noise[row, i]
            successor = env.slipped[state, action] if drawn.slips[row, i] else successor
        seen.state, seen.action, seen.reward, seen.successor = state, action, reward, successor
        for k in range(len(learner.masks)):
            learner.masks[k, slot] = drawn.masks[row, i, k]
        slot = slot + 1 if slot + 1 < len(learner.replay) else 0
        actor.earned += reward
        actor.state = successor
        if before >= 0:
            env.visits[state, action] += 1
            if env.success[state, action] and counters.discovery < 0:
                counters.discovery = before + i + 1
                counters.discovery_episode = episodes_before + i + 1
        if successor == end:
            if before >= 0:
                env.sums[0]["return"] += actor.earned
                counters.episodes += 1
            actor.state, actor.earned = env.start, 0
    counters.added += len(env.actors)


def train(
    settings: Settings,
    learner: Learner,
    scratch: Scratch,
    env: EnvState,
    first_round: int,
    drawn: RandomDraws,
) -> int:
    """Plays one round per row of `drawn.members`, or up to a discovery. Returns how many it played.

    Rounds before 0 are the warm-up.
    """
    actors, updates = len(env.actors), 0
    for row in range(len(drawn.members)):
        now = first_round + row
        before, after = now * actors, (now + 1) * actors
        show_contexts(env, drawn, row)
        _choose(settings, learner, env, scratch, drawn, row, now)
        step(env, learner, drawn, row, before)
        if after >= settings.first_learning_step:
            for _ in range(after // settings.update_period - before // settings.update_period):
                update(settings, learner, scratch, drawn.batches[updates], env.sums[0])
                updates += 1
            if after // settings.target_period > before // settings.target_period:
                sync(learner, settings.activation, scratch)
        if settings.until_discovery and learner.counters[0].discovery >= 0:
            return row + 1
    return len(drawn.members)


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
