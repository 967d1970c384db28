"""The kernel's loop: act, step, record, learn. `entry` compiles `train`."""

from typing import Any

from leadline.kernel import pcg, thompson
from leadline.kernel.acting import act, add_decision_stats, freeze
from leadline.kernel.chunks import close
from leadline.kernel.learning import below, sync, update
from leadline.kernel.state import INDEX, Chunks, EnvState, Learner, RandomDraws, Record, Run
from leadline.kernel.vector import inlined

# Measuring an action takes every member's values, so an ensemble does it in one round out of 32.
# Multiples of the golden ratio pick those rounds evenly from every position in an episode, and a
# random phase gives every round the same chance.
_GOLDEN, _SAMPLED = 0x9E3779B9, 2**32 // 32


@inlined
def _choose(run: Run, drawn: RandomDraws, row: int, now: int, sums: Record) -> None:
    """Sets every actor's action."""
    settings, learner, scratch, env = run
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
        add_decision_stats(scratch.member_values, actors, sums)


@inlined
def _step(
    env: EnvState, learner: Learner, drawn: RandomDraws, row: int, before: int, sums: Record
) -> None:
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
                sums["return"] += actor.earned
                counters.episodes += 1
            actor.state, actor.earned = env.start, 0
    counters.added += len(env.actors)


@inlined
def _times(period: int, before: int, after: int) -> int:
    """How often something with this period falls due between two counts of steps."""
    return after // period - before // period


def train(run: Run, first_round: int, drawn: RandomDraws, chunks: Chunks, bayes: Any) -> int:
    """Plays one round per row of `drawn.members`, and returns how many chunks it has ended.

    It stops early at a discovery, if asked to, and after a chunk in which the run diverged. Rounds
    before 0 are the warm-up. Numba compiles only the branches that `bayes`, or None, selects.
    """
    settings, learner, scratch, env = run
    actors, updates, samples, fits, index = len(env.actors), 0, 0, 0, 0
    for row in range(len(drawn.members)):
        now, sums = first_round + row, chunks.sums[index]
        before, after = now * actors, (now + 1) * actors
        for i in range(drawn.starts.shape[1]):
            env.actors[i].state = drawn.starts[row, i]
        if bayes is None:
            _choose(run, drawn, row, now, sums)
        else:
            if _times(bayes.regression.sample_period, before - 1, after - 1):
                thompson.resample(run, bayes, drawn.normals[samples])
                samples += 1
            thompson.act(run, bayes.posterior, sums)
        _step(env, learner, drawn, row, before, sums)
        if after >= settings.first_learning_step:
            if bayes is not None and _times(bayes.regression.posterior_period, before, after):
                thompson.regress(run, bayes, drawn.fits[fits])
                fits += 1
            for _ in range(_times(settings.update_period, before, after)):
                draws = drawn.batches[0 if len(drawn.generator) else updates]
                if len(drawn.generator):
                    pcg.fill(drawn.generator, draws)
                if bayes is not None:
                    batch = draws[: len(scratch.batch)]
                    thompson.update_targets(settings.activation, learner, scratch, bayes, batch)
                update(settings, learner, scratch, draws, sums)
                updates += 1
            if _times(settings.target_period, before, after):
                if bayes is None:
                    sync(learner, settings.activation, scratch)
                else:
                    thompson.sync(settings.activation, learner, scratch, bayes.posterior.target)
        found = settings.until_discovery and learner.counters[0].discovery >= 0
        if found or now + 1 == chunks.rows[index].stop:
            finite = close(run, chunks, index, now + 1)
            index += 1
            if found or not finite:
                break
    return index
