"""The chances that a user's policy gives to a log's actions, in whatever form it comes."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from leadline.bandit import repeats
from leadline.bandit.actions import Actions, Mask
from leadline.bandit.bandit import Bandit
from leadline.bandit.exploring import Chances
from leadline.bandit.history import joined
from leadline.bandit.logs import Log
from leadline.errors import InputError


def allowed_in(log: Log, allowed: Any) -> tuple[Mask, Log]:
    """And the log without that column."""
    rows, taken = log.others, log.outcomes.actions
    if isinstance(allowed, str):
        log = dataclasses.replace(log, others=rows.without([allowed]))
        allowed = rows.columns[rows.find(allowed)]
    elif not (allowed is None or isinstance(allowed, pd.DataFrame | pd.Series)):
        raise InputError("allowed must name a column, or be a DataFrame with a column per action.")
    mask = log.actions.mask(rows, allowed, np.arange(len(log.actions)))
    names = log.actions.index[taken].tolist()
    rows.refuse(~mask[np.arange(len(rows)), taken], names, "action", "is not allowed in that row")
    return mask, log


def chances_of(policy: Any, log: Log, mask: Mask, masked: bool, note: Callable) -> Chances:
    """An array's columns are the log's actions, sorted."""
    contexts, actions = log.others, log.actions
    if isinstance(policy, Bandit):
        frame = contexts.frame()[list(map(contexts.find, policy.columns))]
        _check_unseen(policy, frame, log)
        # Without a mask, its actions that the log lacks stay open, and are then refused below.
        offered = Actions(policy.actions)
        names = [at for at, name in enumerate(actions.names) if name in offered]
        open_to_it = pd.DataFrame(mask[:, names], contexts.index, actions.index[names])
        policy = policy.probabilities(frame, allowed=open_to_it if masked else None)
    else:
        note("This assumes that the policy did not learn from these rows.")
        policy = policy(contexts.frame()) if callable(policy) else policy
    if not isinstance(policy, pd.DataFrame) and np.ndim(policy) == 2 and np.shape(policy)[1] > 1:
        if np.shape(policy) != mask.shape:
            raise InputError(
                f"The policy has the shape {np.shape(policy)}. It needs a probability for each row "
                f"and logged action: {mask.shape}."
            )
        note(f"The policy's columns are taken for the sorted actions, from {actions.names[0]!r}.")
        policy = pd.DataFrame(np.asarray(policy), contexts.index, actions.index)
    if isinstance(policy, pd.DataFrame):
        chances = actions.spread(contexts, policy, "policy")
    else:
        chances = np.eye(len(actions))[actions.positions(contexts, policy, "policy's action")]
    faults = {
        "gives probabilities that are negative or do not sum to 1": (chances < 0).any(axis=1)
        | (np.abs(chances.sum(axis=1) - 1) > 1e-3),
        "takes an action that is not allowed": (chances * ~mask).any(axis=1),
    }
    for fault, bad in faults.items():
        if bad.any():
            raise InputError(f"{contexts.row_name(int(bad.argmax()))}: the policy {fault}.")
    return chances


def _check_unseen(bandit: Bandit, frame: pd.DataFrame, log: Log) -> None:
    known, _, contexts = bandit._read(frame)
    places = [known.actions.position(n) if n in known.actions else -1 for n in log.actions.names]
    rows = log.outcomes._replace(contexts=contexts, actions=np.array(places)[log.outcomes.actions])
    if repeats.repeated_rows(known, rows) or (
        known.seen and known.history and repeats.overlap(joined(known.history), rows)
    ):
        raise InputError(
            "The bandit has learnt from rows of this log, which would flatter it. Assess it on "
            "other rows, or give no policy, and each row is scored by a bandit that never saw it."
        )
