"""Estimating from a log what a policy would earn, before it is launched."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from leadline.analysis.stats.off_policy import Estimate, effective_sample_size, estimates
from leadline.bandit.actions import Actions, logged_actions
from leadline.bandit.bandit import NO_REWARD, Bandit, blank, names_in
from leadline.bandit.columns import Note
from leadline.bandit.history import Outcomes
from leadline.bandit.inputs import Inputs
from leadline.bandit.knowledge import Knowledge
from leadline.core.keys import host_stream
from leadline.errors import InputError

FOLDS = 5
_FEWEST_ROWS = 20
_FEW_EFFECTIVE_ROWS = 100
_ROWS_COMPARED = 2000
_UNTRIED = "was never tried in the log, so the log cannot say what it pays"
_NO_PROBABILITY = (
    "The log cannot answer without the chance that each action had of being chosen. If they were "
    "chosen uniformly at random, add a column that holds 1 over the number of actions."
)

Chances = Float[np.ndarray, "row action"]


@dataclasses.dataclass(frozen=True)
class Assessment:
    """Mean rewards per decision. `gain` is the doubly robust estimate less the log's own mean.

    `columns` are those that were taken for the context.
    """

    inverse_propensity: Estimate
    self_normalised: Estimate
    doubly_robust: Estimate
    logged: Estimate
    gain: Estimate
    rows: int
    effective_sample_size: float
    columns: dict[str, str]
    notes: tuple[str, ...]

    def __str__(self) -> str:
        shown = {
            "The policy, doubly robust": self.doubly_robust,
            "The policy, self-normalised": self.self_normalised,
            "The policy, inverse propensity": self.inverse_propensity,
            "The log itself": self.logged,
            "The policy's gain over the log": self.gain,
        }
        # Enough places to show two digits of the gain's uncertainty.
        places = int(np.clip(1 - np.floor(np.log10(self.gain.high - self.gain.value or 1)), 0, 12))
        lines = [f"{'Reward per decision':32}{'Estimate':>10}  95% interval"]
        for name, estimate in shown.items():
            value, low, high = (f"{number:.{places}f}" for number in estimate)
            lines.append(f"{name:32}{value:>10}  {low} to {high}")
        lines.append(
            f"{self.rows:,} rows, with an effective sample size of "
            f"{self.effective_sample_size:,.0f}. {describe_context(self.columns)}"
        )
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])


def describe_context(columns: Mapping[str, str]) -> str:
    listed = ", ".join(f"{name} ({kind})" for name, kind in itertools.islice(columns.items(), 30))
    more = f", and {len(columns) - 30:,} more" if len(columns) > 30 else ""
    return f"Context: {listed or 'none'}{more}."


def assess(
    log: pd.DataFrame,
    *,
    action: str = "action",
    reward: str = "reward",
    probability: str = "probability",
    policy: Any = None,
    allowed: str | pd.DataFrame | None = None,
    ignore: Iterable[str] = (),
    text: Iterable[str] = (),
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> Assessment:
    """What a policy would have earned on the log's rows. Other columns are their context.

    By default the policy is a `Bandit` that learns from this log, and no row scores one that learnt
    from it. Otherwise it is a `Bandit`, one action, an action for each row, a DataFrame of each
    action's probability, or a function of the contexts that returns any of the last three.
    """
    if not isinstance(log, pd.DataFrame):
        raise InputError(f"The log must be a DataFrame, not this {type(log).__name__}.")
    rows, notes = Inputs.of(log), list[str]()
    chances = _logged_chances(rows, probability)
    roles = [rows.find(name) for name in (action, reward, probability)]
    if len(set(roles)) < len(roles):
        raise InputError("action, reward and probability must name three different columns.")
    paid = rows.finite(rows.columns[roles[1]], "reward", NO_REWARD)
    actions = Actions(logged_actions(rows, rows.columns[roles[0]]), _UNTRIED)
    taken = actions.positions(rows, rows.columns[roles[0]], "action")
    if isinstance(allowed, str):
        roles.append(rows.find(allowed))
        allowed = rows.columns[roles[-1]]
    elif not (allowed is None or isinstance(allowed, pd.DataFrame | pd.Series)):
        raise InputError("allowed must name a column, or be a DataFrame with a column per action.")
    mask, at_taken = actions.mask(rows, allowed), (np.arange(len(rows)), taken)
    rows.refuse(~mask[at_taken], rows.columns[roles[0]], "action", "is not allowed in that row")

    contexts = rows.without([*roles, *names_in(ignore)])
    known = blank(actions, seed, text, settings)
    if policy is None:
        given = None
        notes.append(f"The policy is a bandit that learnt from {FOLDS - 1}/{FOLDS} of the log.")
    else:
        given = _given_chances(policy, rows.without(roles), actions, mask, allowed is not None)
        notes.append("This assumes that the policy did not learn from these rows.")
    columns = known.columns.including(contexts, notes.append)
    outcomes = Outcomes(columns.read(contexts, notes.append), taken, paid)
    known = dataclasses.replace(known, columns=columns, history=(outcomes.at(slice(0)),))
    if (chances == 1).all() and (given is None or (given[at_taken] < 1).any()):
        raise InputError(
            "Every probability is 1, so the log never tried an alternative, and cannot say what "
            "other choices would earn. Log some decisions with a random element first."
        )

    expected, learnt, disagreement = _cross_fitted(known, outcomes, mask, notes.append)
    followed = learnt if given is None else given
    weights = followed[at_taken] / chances
    if not weights.any():
        raise InputError("The policy never takes a logged action, so the log cannot answer.")
    found = estimates(
        paid,
        weights,
        expected[at_taken],
        (followed * expected).sum(axis=1),
        disagreement if given is None else 0,
    )
    notes = list(dict.fromkeys([*_doubts(weights), *notes]))
    size = effective_sample_size(weights)
    return Assessment(*found, len(rows), size, dict(columns.kinds), tuple(notes))


def _logged_chances(rows: Inputs, name: str) -> Float[np.ndarray, " row"]:
    try:
        column = rows.columns[rows.find(name)]
    except InputError as error:
        raise InputError(f"{error} {_NO_PROBABILITY}") from None
    chances = rows.finite(column, "probability", _NO_PROBABILITY)
    rows.refuse((chances < 1e-12) | (chances > 1), column, "probability", "is not from 1e-12 to 1")
    if len(rows) < _FEWEST_ROWS:
        raise InputError(
            f"A log of {len(rows)} rows cannot answer. It needs {_FEWEST_ROWS} or more."
        )
    return chances


def _given_chances(
    policy: Any,
    contexts: Inputs,
    actions: Actions,
    mask: Bool[np.ndarray, "row action"],
    masked: bool,
) -> Chances:
    frame = contexts.frame()
    if isinstance(policy, Bandit):
        offered = Actions(policy.actions)
        # Without a mask, its actions that the log lacks stay open, and are then refused below.
        names = [at for at, name in enumerate(actions.names) if name in offered]
        open_to_it = pd.DataFrame(mask[:, names], contexts.index, actions.index[names])
        used = [name for name in policy.columns if contexts.match(name)]
        policy = policy.probabilities(
            frame[list(map(contexts.find, used))], allowed=open_to_it if masked else None
        )
    elif callable(policy):
        policy = policy(frame)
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


def _cross_fitted(
    known: Knowledge, outcomes: Outcomes, mask: Bool[np.ndarray, "row action"], note: Note
) -> tuple[Chances, Chances, float]:
    """Each row's expected rewards and probabilities, from a bandit that learnt from other folds.

    The last result is how often two of those bandits would choose differently.
    """
    order = np.random.default_rng(host_stream(known.seed, "folds")).permutation(outcomes.rows)
    expected, chances, compared = np.empty(mask.shape), np.empty(mask.shape), []
    for fold in np.array_split(order, FOLDS):
        learnt = known.learnt(known.columns, outcomes.at(np.setdiff1d(order, fold)), note)
        expected[fold], _ = learnt.predict(outcomes.contexts.at(fold))
        chances[fold] = learnt.probabilities(outcomes.contexts.at(fold), mask[fold])
        some = order[:_ROWS_COMPARED]
        compared.append(learnt.probabilities(outcomes.contexts.at(some), mask[some]))
    distances = [np.abs(a - b).sum(axis=1).mean() for a, b in itertools.combinations(compared, 2)]
    return expected, chances, float(np.mean(distances) / 2)


def _doubts(weights: Float[np.ndarray, " row"]) -> Iterator[str]:
    # If the probabilities are right and the log could do all that the policy does, the mean is 1.
    mean, error = weights.mean(), weights.std() / np.sqrt(len(weights))
    if abs(mean - 1) > max(3.5 * error, 0.02):
        yield (
            f"Do not rely on these figures. The importance weights average {mean:.2f}, not 1, so "
            "the probabilities are wrong, or the policy takes actions where the log hardly could. "
            "If some were unavailable, say which were allowed."
        )
    if (size := effective_sample_size(weights)) < _FEW_EFFECTIVE_ROWS:
        yield (
            f"Only about {size:.0f} rows speak for this policy, so the intervals may be too "
            "narrow. Log more decisions, or more varied ones."
        )
