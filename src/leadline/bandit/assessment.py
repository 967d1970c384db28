"""Estimating from a log what a policy would earn, before it is launched."""

import dataclasses
import html
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from leadline.analysis.stats.off_policy import Estimate, Estimates, effective_sample_size, estimates
from leadline.bandit import audit, cross_fitting, policies
from leadline.bandit.bandit import blank, names_in
from leadline.bandit.history import Outcomes
from leadline.bandit.inputs import Inputs
from leadline.bandit.logs import NO_PROBABILITY, Log
from leadline.errors import InputError

_FEW_EFFECTIVE_ROWS = 100
# Beyond this share of decisions that the log could not make, bounds would be mostly guesswork.
_MOST_UNSUPPORTED = 0.01
_OTHER_FOLDS = "The policy is a bandit that learnt from 4/5 of the log."
_EARLIER_ROWS = "The policy is a bandit taught by earlier rows, by {!r}. The first only teach it."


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

    def _estimates(self) -> dict[str, Estimate]:
        return {
            "The policy, doubly robust": self.doubly_robust,
            "The policy, self-normalised": self.self_normalised,
            "The policy, inverse propensity": self.inverse_propensity,
            "The log itself": self.logged,
            "The policy's gain over the log": self.gain,
        }

    def _repr_html_(self) -> str:
        table = pd.DataFrame(self._estimates(), ["Reward per decision", "95% from", "to"]).T
        remarks = str(self).splitlines()[len(table) + 1 :]
        return table.to_html() + "".join(f"<p>{html.escape(line)}</p>" for line in remarks)

    def __str__(self) -> str:
        # Enough places to show two digits of the gain's uncertainty.
        places = int(np.clip(1 - np.floor(np.log10(self.gain.high - self.gain.value or 1)), 0, 12))
        lines = [f"{'Reward per decision':32}{'Estimate':>10}  95% interval"]
        for name, estimate in self._estimates().items():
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
    probability: str | None = None,
    policy: Any = None,
    allowed: str | pd.DataFrame | None = None,
    group: str | None = None,
    time: str | None = None,
    weight: str | None = None,
    ignore: Iterable[str] = (),
    text: Iterable[str] = (),
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> Assessment:
    """What a policy would have earned on the log's rows. Other columns are their context.

    By default the policy is a `Bandit` that learns from this log, and no row scores one that learnt
    from it. Otherwise it is a `Bandit`, one action, an action for each row, a DataFrame or array of
    each action's probability, or a function of the contexts that returns any of the last three.

    The columns of the `probability`, the unit or `group`, the `time` and the sampling `weight` are
    found unless they are named. "" says that there is none.
    """
    if not isinstance(log, pd.DataFrame):
        raise InputError(f"The log must be a DataFrame, not this {type(log).__name__}.")
    roles = {"action": action, "reward": reward, "probability": probability, "weight": weight}
    # A named index may hold the units or the time, but is no context.
    levels = {n: log.index.get_level_values(n) for n in log.index.names if isinstance(n, str)}
    levels = {name: values for name, values in levels.items() if name not in log}
    opened = Log.of(Inputs.of(log.assign(**levels)), [*names_in(ignore), *levels], **roles)
    mask, opened = policies.allowed_in(opened, allowed)
    _check_can_answer(opened)
    time, times = audit.time_of(opened.others, opened.ignored, time)
    contexts, units = opened.context(group, time, (notes := list[str]()).append)
    supported = mask & audit.possible(contexts, opened.outcomes, len(opened.actions))
    given, periods, share = None, None, 0.0
    if policy is None:
        periods = cross_fitting.periods_of(times)
        notes.append(_OTHER_FOLDS if periods is None else _EARLIER_ROWS.format(time))
        if count := (mask & ~supported).any(axis=1).sum():
            notes.append(f"In {count:,} rows, the policy avoids actions that had no chance.")
    else:
        given = policies.chances_of(policy, opened, mask, allowed is not None, notes.append)
        blind = (given * ~supported).sum(axis=1)
        if (share := np.average(blind, weights=opened.outcomes.weights)) > _MOST_UNSUPPORTED:
            raise InputError(
                f"{contexts.row_name(int(blind.argmax()))}, among others: {share:.1%} of the "
                "policy's decisions had no chance in the log, so it cannot say what they would "
                "earn. Leave those rows out, or have the policy follow the log there."
            )
    if (count := units.labels.max() + 1) < cross_fitting.FOLDS:
        raise InputError(f"A log of {count} units cannot answer. It needs {cross_fitting.FOLDS}.")
    if count < len(log):
        shared = f"a value of {units.column!r}" if units.column else "their context"
        notes.append(f"Rows that share {shared} count as one unit. There are {count:,} units.")
    if "weight" in opened.roles:
        notes.append(f"Each row stands for as many decisions as {opened.roles['weight']!r} says.")

    text = [name for name in names_in(text) if contexts.match(opened.others.find(name))]
    known = blank(opened.actions.names, seed, text, settings)
    known = dataclasses.replace(known, columns=known.columns.including(contexts))
    rows = opened.outcomes._replace(contexts=known.columns.read(contexts))
    expected, learnt, apart = cross_fitting.scores(known, rows, supported, units.labels, periods)

    at = slice(None) if periods is None else periods >= 0
    rows, labels, expected = rows.at(at), units.labels[at], expected[at]
    followed, taken = learnt[at] if given is None else given, (np.arange(rows.rows), rows.actions)
    importances = followed[taken] / rows.probabilities
    if (share := max(share, _shortfall(importances, rows, labels))) > 1e-4:
        notes.append(f"The intervals allow any reward for the {share:.2%} that had no chance.")
    found = estimates(
        rows.rewards,
        importances,
        expected[taken],
        (followed * expected).sum(axis=1),
        apart if given is None else 0,
        weights=rows.weights,
        units=labels,
        periods=cross_fitting.drifting(opened.outcomes, periods),
        unsupported=share,
    )
    _check_agreement(found, contexts)
    if (size := effective_sample_size(importances * rows.weights)) < _FEW_EFFECTIVE_ROWS:
        notes.insert(0, f"Only about {size:.0f} rows speak for this policy. Log more decisions.")
    return Assessment(*found, rows.rows, size, dict(known.columns.kinds), tuple(notes))


def _check_can_answer(log: Log) -> None:
    rows = log.outcomes
    if "probability" not in log.roles:
        raise InputError(f"No column has a usual name for the probability. {NO_PROBABILITY}")
    if rows.rows < audit.FEWEST:
        raise InputError(f"A log of {rows.rows} rows cannot answer. It needs {audit.FEWEST}.")
    if not np.ptp(rows.rewards):
        raise InputError("Every reward is the same, so the log cannot say what another would be.")
    if (rows.probabilities == 1).all():
        raise InputError(
            "Every probability is 1, so the log never tried an alternative, and cannot say what "
            "other choices would earn. Log some decisions with a random element first."
        )


def _shortfall(importances: np.ndarray, rows: Outcomes, units: np.ndarray) -> float:
    """They average 1, less the share of the policy's decisions that the log could not make."""
    shares = rows.weights / rows.weights.sum()
    mean = float(shares @ importances)
    spread = np.sqrt((np.bincount(units, shares * (importances - 1)) ** 2).sum())
    if mean and abs(mean - 1) <= 4 * spread:
        return 0.0
    if abs(mean - 1) > 0.05:
        raise InputError(
            f"The log cannot answer. The importance weights average {mean:.2f}, not 1, so the "
            "policy takes actions where the log hardly could, or the probabilities are wrong. If "
            "some actions were unavailable, say which were allowed."
        )
    return max(1 - mean, 0)


def _check_agreement(found: Estimates, contexts: Inputs) -> None:
    robust, plain = found.doubly_robust, found.self_normalised
    if abs(robust.value - plain.value) > plain.high - plain.low:
        raise InputError(
            f"The estimates contradict each other: {robust.value:.4g} with a model of the rewards, "
            f"and {plain.value:.4g} without. Either the probabilities are wrong, or one of these "
            f"was filled in afterwards, and should be ignored: {', '.join(contexts.columns)}."
        )
