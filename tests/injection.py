"""Making the kernel draw what the JAX engine draws."""

import jax
import jax.random as jr
import numpy as np
from scipy.special import ndtr

from leadline.core.keys import round_key
from leadline.engines.jax.engine import JaxTrainer

SEED = 7


class Injected:
    """Gives the kernel bits that lead to chosen integers."""

    def __init__(self, row):
        self.row = row

    def rows(self, first, count):
        rows = [self.row(index) for index in range(first, first + count)]
        bits = [-(-np.asarray(x, np.int64).ravel() * 2**32 // limit) for x, limit in rows]
        return (
            np.array(bits, np.uint32).reshape(count, -1) if count else np.zeros((0, 2), np.uint32)
        )


def drawn_slots(key, shape, size):
    return jr.bits(key, shape, np.uint32) % jax.numpy.asarray(size, np.uint32)


def inject_jax_draws(kernel, agent, rounds):
    """Draws as the JAX engine does, by a reading of its key streams made apart from the kernel."""
    actors, members, warmup = agent.actors, agent.members, agent.warmup_rounds
    batches = 1 if getattr(agent, "shared_batch", False) else members
    pick = jax.jit(
        lambda key: jax.vmap(lambda k: jr.randint(k, (), 0, members))(jr.split(key, actors))
    )
    slots = jax.jit(lambda key, size: drawn_slots(key, (agent.batch_size, batches), size).T)
    updates = [
        (now, index)
        for now in range(rounds + agent.learning_starts + 2)
        if (now + 1) * actors >= agent.learning_starts
        for index in range(
            (now + 1) * actors // agent.update_period - now * actors // agent.update_period
        )
    ]

    def size(now):
        return min((warmup + now + 1) * actors, agent.replay_capacity)

    def member_row(now):
        return pick(
            round_key(SEED, "actors", 0) if now < -warmup else round_key(SEED, "act", now)
        ), members

    def batch_row(update):
        now, index = updates[update]
        return slots(jr.fold_in(round_key(SEED, "learn", now), index), size(now)), size(now)

    def probe_row(_):
        key = jr.fold_in(round_key(SEED, "learn", 0), 2**32 - 1)
        return drawn_slots(key, (getattr(agent, "diversity_probes", 1),), size(0)), size(0)

    kernel.rng.streams["members"], kernel.rng.streams["batches"] = (
        Injected(member_row),
        Injected(batch_row),
    )
    kernel.rng.streams["probes"] = Injected(probe_row)


def uniforms(name, agent, draw, axis):
    """The numbers that each actor draws from one of the JAX engine's streams, as kernel bits."""
    each = jax.jit(lambda now: jax.vmap(draw)(jr.split(round_key(SEED, name, now), agent.actors)))
    return lambda now: np.moveaxis(np.array(each(now), float), 0, axis)


def inject_chance(kernel, agent):
    def move(key):
        slip_key, noise_key = jr.split(key)
        return jax.numpy.array([jr.uniform(slip_key), jr.normal(noise_key)])

    def bits(numbers):
        return np.floor(numbers * 2**30), 2**30

    dithers = uniforms("act", agent, lambda key: jr.uniform(key, (2,)), 1)
    moves = uniforms("step", agent, move, 1)
    masks = uniforms("record", agent, lambda key: jr.uniform(jr.split(key)[0], (agent.members,)), 0)
    kernel.rng.streams["dithers"] = Injected(lambda now: bits(dithers(now)))
    kernel.rng.streams["moves"] = Injected(
        lambda now: bits(np.array([moves(now)[0], ndtr(moves(now)[1])]))
    )
    kernel.rng.streams["masks"] = Injected(lambda now: bits(masks(now)))


def inject_images(kernel, agent):
    images = len(agent.task.observations.table)

    def shown(now):
        key = round_key(SEED, "reset", now - 1) if now else round_key(SEED, "first reset", 0)
        return jax.vmap(lambda k: jr.randint(k, (), 0, images))(jr.split(key, agent.actors)), images

    kernel.rng.streams["starts"] = Injected(shown)


def signs_by_round(run, rounds):
    """QR leaves the sign of each row of the JAX posterior's scale to chance."""
    plain, signs = JaxTrainer([run]), []
    plain.begin(None)
    for now in range(rounds):
        signs.append(np.sign(np.diagonal(plain._carry.agent.learner.posterior.scale, 0, 1, 2)))
        plain.play(now, now + 1)
    return signs


def inject_posterior(kernel, agent, signs):
    """`signs[round]` turns the JAX engine's normal numbers into those with the same effect."""
    actors, shape = agent.actors, (agent.hidden_sizes[1],)
    steps = range(2 * actors * len(signs))
    drawing = sorted({step // actors for step in steps if step % agent.sample_period == 0})
    fitting = sorted({step // actors for step in steps if (step + 1) % agent.posterior_period == 0})
    fitting = [now for now in fitting if (now + 1) * actors >= agent.learning_starts]

    def normals(key):
        return jax.vmap(lambda k: jr.normal(k, shape))(jr.split(key, agent.task.actions))

    each = uniforms("act", agent, normals, 0)

    def weight_row(draw):
        now = min(drawing[draw], len(signs) - 1)
        return np.floor(ndtr(each(now) * signs[now]) * 2**30), 2**30

    def fit_row(fit):
        now = fitting[fit]
        size = min((now + 1) * actors, agent.replay_capacity)
        key = jr.fold_in(round_key(SEED, "learn", now), 2**32 - 1)
        return drawn_slots(key, (agent.posterior_batch,), size), size

    kernel.rng.streams["weights"], kernel.rng.streams["fits"] = (
        Injected(weight_row),
        Injected(fit_row),
    )
