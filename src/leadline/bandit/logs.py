"""A log of decisions, with each column in its role."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
import pandas as pd

from leadline.bandit import audit
from leadline.bandit.actions import Actions, logged_actions
from leadline.bandit.columns import Contexts
from leadline.bandit.history import Outcomes
from leadline.bandit.inputs import Inputs
from leadline.errors import InputError
from leadline.tables.roles import PROBABILITY, WEIGHT, named

NO_PROBABILITY = (
    "The log cannot answer without the chance that each action had of being chosen. If they were "
    "chosen uniformly at random, add a column that holds 1 over the number of actions."
)
_NEEDED = ("action", "reward")
_UNTRIED = "was never tried in the log, so the log cannot say what it pays"


@dataclasses.dataclass(frozen=True)
class Log:
    """`roles` has the column of the action, the reward and any probability or weight.

    `others` are the rest, of which some are `ignored`. `outcomes` has no context yet.
    """

    roles: dict[str, str]
    others: Inputs
    ignored: list[str]
    actions: Actions
    outcomes: Outcomes

    @classmethod
    def of(cls, rows: Inputs, ignore: Iterable[str], **names: str | None) -> Self:
        """`names` are by role. A probability or weight of None is found, and "" is none."""
        roles = {
            role: rows.find(str(name)) for role, name in names.items() if name or role in _NEEDED
        }
        if len(set(roles.values())) < len(roles):
            raise InputError(f"{', '.join(roles)} must name different columns.")
        ignored, rewards = list(map(rows.find, ignore)), rows.rewards(rows.columns[roles["reward"]])
        free = rows.without([*roles.values(), *ignored])
        usual = named(free.columns, PROBABILITY)
        usual.sort(key=lambda name: name.lower() != "probability")  # As `decide` calls it.
        if names["probability"] is None and usual:
            roles["probability"] = usual[0]
        if names["weight"] is None and (weight := _weight_column(free, rewards)):
            roles["weight"] = weight
        given: dict[str, Any] = {role: rows.columns[name] for role, name in roles.items()}
        actions = Actions(logged_actions(rows, given["action"]), _UNTRIED)
        outcomes = Outcomes.of(
            Contexts.none(len(rows)),
            actions.positions(rows, given["action"], "action"),
            rewards,
            rows.probabilities(given.get("probability"), NO_PROBABILITY),
            rows.weights(given.get("weight")),
        )
        others = rows.without([*roles.values(), *usual])
        return cls(roles, others, list(filter(others.match, ignored)), actions, outcomes)

    def context(self, group: str | None, time: str, note: Callable) -> tuple[Inputs, audit.Units]:
        """The other columns that were known before each decision, and the units of the rows."""
        others, shown = self.others, []
        for name in (name for name in self.others.columns if name not in self.ignored):
            if reason := audit.came_afterwards(others.columns[name], self.outcomes):
                note(f"Column {name!r} is left out, as filled in after the decision: {reason}.")
                others = others.without([name])
            else:
                shown.append(name)
        units = audit.units_of(others, [n for n in shown if n != time], self.outcomes, group)
        if units.sticking > 0.85 and units.column in shown:
            note(f"Column {units.column!r} is left out: each of its values keeps to one action.")
            shown.remove(units.column)
        contexts = others.without([name for name in others.columns if name not in shown])
        if "probability" in self.roles:
            audit.check_probabilities(contexts, self.outcomes, self.actions, units)
        return contexts, units


def _weight_column(rows: Inputs, rewards: np.ndarray) -> str:
    """Under a usual name, it only depends on the reward, or else it may be a customer's weight."""
    unpaid = rewards == rewards.min()
    for name, column in rows.columns.items():
        cells, usual = pd.Series(column), named([name], WEIGHT)
        by_reward = cells.dtype.kind in "iuf" and cells.groupby(unpaid).nunique().max() < 2
        if usual and (by_reward or name.lower() not in ("weight", "weights", "wt")):
            return name
        # As when all the clicks are kept, and a tenth of the rest.
        if usual or (by_reward and set(cells[~unpaid]) == {1} and 0 < cells[unpaid].max() != 1):
            raise InputError(
                f"Column {name!r} may show how the rows were sampled. If so, name as the weight a "
                'column of how many decisions each row stands for. If not, give "" as the weight.'
            )
    return ""
