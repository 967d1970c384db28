"""How a bandit's knowledge changes with new rewards and new actions."""

import functools
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from leadline.bandit import drift, weighting
from leadline.bandit.actions import Actions
from leadline.bandit.columns import Columns
from leadline.bandit.features import Features
from leadline.bandit.history import Outcomes, joined
from leadline.bandit.knowledge import Knowledge, Tallies
from leadline.core.keys import host_stream
from leadline.envs.bandits.table import MAX_ACTIONS
from leadline.errors import InputError
from leadline.parts.reward_model import RewardModel, Rewards

# Compiled code needs fixed shapes, so rows are padded: to these numbers, or to replay's capacity.
_UPDATE_ROWS, _FEW_ROWS = 32, 8192
# Weights are relative to all the rows, so weighted rows wait for a refit, at this much growth.
_WEIGHTED_GROWTH = 0.02
# It looks for drift this many times while the rows turn over.
_LOOKS = 200


def learnt(known: Knowledge, columns: Columns, new: Outcomes) -> Knowledge:
    """After some more rewards. `columns` are the bandit's, and perhaps some more."""
    history, agent, seen = _history(known), known.program.agent, known.seen + new.rows
    if new.rows > (capacity := agent.replay_capacity):
        rng = np.random.default_rng(host_stream(known.seed, "rows", known.added))
        new = new.at(np.sort(rng.choice(new.rows, capacity, replace=False)))
    new = new._replace(later=drift.later_rows(new, columns))
    wider, added = columns != known.columns, known.added + new.rows
    weighted = known.weighted or bool((new.weights != 1).any())
    after = replace(known, columns=columns, added=added, seen=seen, weighted=weighted)
    if (
        wider
        or agent.refit_is_due(added, known.fitted, known.rewards, new.rewards)
        or (weighted and added - known.fitted >= _WEIGHTED_GROWTH * min(known.fitted, capacity))
    ):
        after = _refitted(after, joined([*(h.widened(columns) for h in history), new]), known)
    else:
        after = _updated(after, new)
    period = max(min(known.fitted, capacity) // _LOOKS, _UPDATE_ROWS)
    looks = added // period > known.added // period
    return _following_drift(after, new.rows) if looks else after


def with_actions(known: Knowledge, names: tuple, frame: Any) -> Knowledge:
    """With some more actions, which a DataFrame may describe."""
    if (known.descriptions is None) != (frame is None or frame.empty):
        form = "a DataFrame that describes them" if known.descriptions else "a list of names"
        raise InputError(f"Give new actions as the bandit's others were given: as {form}.")
    if known.removed and len(known.actions) + len(names) > MAX_ACTIONS:
        known = _without_removed(known)
    actions, described = Actions(known.actions.names + names), known.descriptions
    after = replace(known, actions=actions, descriptions=described and described.including(frame))
    return after if known.model is None else _refitted(after, joined(_history(known)), known)


def _without_removed(known: Knowledge) -> Knowledge:
    kept, described = joined(_history(known)), known.descriptions
    kept = kept.at(np.isin(kept.actions, known.on_offer))
    kept = kept._replace(actions=known.on_offer.searchsorted(kept.actions).astype(np.int32))
    described = described and replace(described, rows=described.rows.at(known.on_offer))
    after = replace(known, actions=known.offered, descriptions=described, removed=())
    return _started_anew(after, kept)


def with_history(known: Knowledge, kept: Outcomes) -> Knowledge:
    """With these rows, and the present model's errors in them."""
    kept = kept._replace(errors=_errors(known, kept, _slots(known, kept)))
    return replace(known, history=(kept,), tallies=_tallies(known, kept))


def _history(known: Knowledge) -> tuple[Outcomes, ...]:
    if known.history is None:
        raise InputError(
            "This bandit can decide but not learn, since the file of its rows was absent, "
            "unreadable or from another save. Put NAME.rows beside NAME, and load it again."
        )
    return known.history


def _updated(known: Knowledge, new: Outcomes) -> Knowledge:
    new = new._replace(errors=_errors(known, new, np.arange(new.rows) + known.added))
    model = known.model
    for start in () if known.weighted else range(0, new.rows, _UPDATE_ROWS):
        block = new.at(slice(start, start + _UPDATE_ROWS))
        model = known.program.update(model, *_padded(known, block, _UPDATE_ROWS))
    tallies = Tallies(*np.add(known.tallies, _tallies(known, new)))
    history = (*_history(known), joined([new]))
    return replace(known, history=history, tallies=tallies, model=jax.device_get(model))


def _following_drift(known: Knowledge, new_rows: int) -> Knowledge:
    kept = joined(_history(known))
    surprises = drift.with_surprise(known.surprises, kept, new_rows)
    rise, outdated = drift.changes(kept, len(known.actions), surprises)
    tallies = known.tallies._replace(rise=rise)
    known = replace(known, history=(kept,), surprises=surprises, tallies=tallies)
    return _started_anew(known, kept.at(~outdated)) if outdated.any() else known


def _started_anew(known: Knowledge, kept: Outcomes) -> Knowledge:
    """The networks have learnt from the rows that are gone, so they go too."""
    blank = replace(known, history=(kept,), added=kept.rows, fitted=0, model=None)
    return _refitted(blank, kept, blank) if kept.rows else blank


def _refitted(known: Knowledge, kept: Outcomes, before: Knowledge) -> Knowledge:
    if kept.rows > (capacity := known.program.agent.replay_capacity):
        kept = joined([kept.at(slice(-capacity, None))])
    steps = known.program.agent.refit_steps(np.array(known.added), np.array(known.fitted))
    known = replace(known, features=Features.of(known.columns, kept.contexts))
    start, by_slot = _carried_over(known, before), np.argsort(_slots(known, kept))

    def fitted_with(weights: np.ndarray) -> Knowledge:
        after = replace(known, fitted=known.added, rewards=Rewards.of(kept.rewards, weights))
        size = _FEW_ROWS if kept.rows <= _FEW_ROWS else capacity
        examples = _padded(after, kept._replace(weights=weights).at(by_slot), size)
        counters = np.int32(steps), np.uint32(known.seed), np.uint32(known.added % 2**32)
        model = jax.device_get(after.program.refit(start, *counters, *examples))
        weighted = not np.allclose(weights, 1)
        return with_history(replace(after, model=model, weighted=weighted), kept)

    plain, corrected = weighting.weights_of(kept)
    if weighting.costs_little(plain, corrected):
        return fitted_with(corrected)
    after = fitted_with(plain)
    return fitted_with(corrected) if weighting.is_confounded(_history(after)[0]) else after


def _slots(known: Knowledge, kept: Outcomes) -> np.ndarray:
    """Each row has the slot that it would in replay, so that one network always holds it out."""
    return (np.arange(kept.rows) + known.added) % kept.rows


def _tallies(known: Knowledge, rows: Outcomes) -> Tallies:
    total = functools.partial(np.bincount, rows.actions, minlength=len(known.actions))
    weights = rows.weights / rows.weights.mean()
    return Tallies(total(weights), total(weights * rows.errors), np.zeros(len(known.actions)))


def _errors(known: Knowledge, outcomes: Outcomes, slots: np.ndarray) -> np.ndarray:
    assert known.model is not None
    errors = np.empty(outcomes.rows)
    for start in range(0, outcomes.rows, _FEW_ROWS):
        block = outcomes.at(rows := slice(start, start + _FEW_ROWS))
        errors[rows] = known.model.errors(slots[rows], *_padded(known, block, block.rows)[:3])
    return errors


def _padded(known: Knowledge, outcomes: Outcomes, size: int) -> tuple[np.ndarray, ...]:
    """The fields of `Examples`. Rewards are standardised before they are rounded to 32 bits."""
    features = np.zeros((size, known.width), np.float32)
    for start in range(0, outcomes.rows, _FEW_ROWS):
        rows = slice(start, min(start + _FEW_ROWS, outcomes.rows))
        features[rows] = known.encode(outcomes.contexts.at(rows), outcomes.actions[rows, None])
    heads, (rewards, weights) = np.zeros(size, np.int32), np.zeros((2, size), np.float32)
    heads[: outcomes.rows] = 0 if known.descriptions else outcomes.actions
    rewards[: outcomes.rows] = known.rewards.standardised(outcomes.rewards)
    weights[: outcomes.rows] = outcomes.weights
    return features, heads, rewards, weights, np.array(outcomes.rows, np.int32)


def _carried_over(known: Knowledge, before: Knowledge) -> RewardModel:
    """A model of the present shape, whose networks keep the weights that still have a use."""
    model = jax.tree.map(np.array, known.program.new(np.uint32(known.seed)))
    if before.model is None:
        return model
    old, new = before.model.networks, model.networks
    was = {name: position for position, name in enumerate(before.feature_names)}
    pairs = [(at, was[name]) for at, name in enumerate(known.feature_names) if name in was]
    here, there = np.array(pairs, int).reshape(-1, 2).T
    new.weights[0][:, here] = old.weights[0][:, there]
    new.shortcut[:, here, : old.shortcut.shape[-1]] = old.shortcut[:, there]
    for ours, theirs in zip(*((*n.weights[1:], *n.biases) for n in (new, old)), strict=True):
        ours[..., : theirs.shape[-1]] = theirs
    return model._replace(unexplained=before.model.unexplained)
