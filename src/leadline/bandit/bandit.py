"""A contextual bandit for a service, a notebook or a nightly job."""

import logging
import numbers
import os
import threading
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from leadline.agents.neural_linear import NeuralLinear
from leadline.bandit import saving
from leadline.bandit.actions import Actions, Name
from leadline.bandit.columns import Columns, Contexts
from leadline.bandit.history import Outcomes
from leadline.bandit.inputs import Inputs
from leadline.bandit.knowledge import Knowledge, program_for
from leadline.config.building import split_by_owner
from leadline.config.study_file import flattened
from leadline.core.keys import host_stream
from leadline.core.settings import parse_settings
from leadline.errors import InputError
from leadline.execution import costs

log = logging.getLogger("leadline")

NO_REWARD = (
    "Leave out decisions whose reward is still to come, and write 0 for those that paid none."
)
_MOST_NOTES = 200
_DECISION = pd.Index(["action", "probability"])


class Bandit:
    """Chooses an action for each row of context, and learns from rewards whenever they arrive.

    `text` names columns whose numbers are really categories. `settings` are those of the agent
    `neural-linear`, such as `{"agent.epsilon": 0.05}`. Any number of threads may share a bandit.
    """

    def __init__(
        self,
        actions: Iterable[Name],
        *,
        seed: int = 0,
        text: Iterable[str] = (),
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self._start(blank(Actions(actions), seed, text, settings), _draws(seed))

    def _start(self, known: Knowledge, rng: np.random.Generator) -> None:
        # Deciding reads `_known` once and takes no lock. Learning replaces it when all went well.
        self._known, self._rng = known, rng
        self._learning = threading.Lock()
        self._noted: set[str] = set()

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, seed: int | None = None) -> Self:
        """Opens a file from `save`, and goes on with its draws.

        So copies of one file draw alike. To keep them independent, give each its own `seed`.
        """
        known, rng = saving.read(path)
        bandit = cls.__new__(cls)
        bandit._start(known, rng if seed is None else _draws(seed))
        return bandit

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes everything, the rows that it learnt from included. The file is whole or absent."""
        saving.write(path, self._known, self._rng)

    @property
    def actions(self) -> tuple[Name, ...]:
        return self._known.actions.names

    @property
    def columns(self) -> dict[str, str]:
        """The columns that it has learnt from, and whether each holds a number, a date or text."""
        return dict(self._known.columns.kinds)

    def add_actions(self, actions: Iterable[Name]) -> None:
        """Offers some new actions too, and keeps what it knows of the others."""
        new = Actions([actions] if isinstance(actions, str) else actions)
        with self._learning:
            known = self._known
            self._known = known.with_actions(Actions(known.actions.names + new.names), self._note)

    def learn(self, contexts: Any, actions: Any, rewards: Any) -> None:
        """Learns from decisions that anyone made, in any order. A bad row changes nothing."""
        with self._learning:
            known, notes = self._known, list[str]()
            rows = Inputs.of(contexts, list(known.columns.kinds))
            taken = known.actions.positions(rows, actions, "action")
            paid = rows.finite(rows.beside(rewards, "rewards"), "reward", NO_REWARD)
            if not len(rows):
                return
            columns = known.columns.including(rows, notes.append)
            new = Outcomes(columns.read(rows, notes.append), taken, paid)
            self._known = known.learnt(columns, new, notes.append)
        for note in notes:
            self._note(note)

    def decide(self, contexts: Any, *, allowed: Any = None) -> Any:
        """A fresh draw for each row: its `action`, and the `probability` that this had.

        For several rows, a DataFrame with their index; for a lone row, a Series.
        """
        known, rows, chances = self._chances(contexts, allowed)
        totals = chances.cumsum(axis=1)
        chosen = (totals / totals[:, -1:] > self._rng.random((len(rows), 1))).argmax(axis=1)
        probability = chances[np.arange(len(rows)), chosen].clip(max=1)
        if rows.index is None:
            decision = np.array([known.actions.names[chosen[0]], float(probability[0])], object)
            return pd.Series(decision, _DECISION, dtype=object, copy=False)
        columns = {"action": known.actions.index[chosen], "probability": probability}
        return pd.DataFrame(columns, rows.index)

    def probabilities(self, contexts: Any, *, allowed: Any = None) -> Any:
        """The chance that `decide` gives to every action. It makes no draw."""
        return _by_action(*self._chances(contexts, allowed))

    def predict(self, contexts: Any) -> tuple[Any, Any]:
        """Each action's expected reward, and the standard deviation of that estimate."""
        known, rows, parsed = self._read(contexts)
        mean, std = known.predict(parsed)
        return _by_action(known, rows, mean), _by_action(known, rows, std)

    def __repr__(self) -> str:
        known = self._known
        sizes = f"{len(known.columns.kinds)} columns, {known.added:,} rewards"
        return f"<Bandit: {len(known.actions)} actions, {sizes}>"

    def __getstate__(self) -> tuple[Knowledge, np.random.Generator]:
        return self._known, self._rng

    def __setstate__(self, state: tuple[Knowledge, np.random.Generator]) -> None:
        self._start(*state)

    def _read(self, contexts: Any) -> tuple[Knowledge, Inputs, Contexts]:
        known = self._known
        rows = Inputs.of(contexts, list(known.columns.kinds))
        parsed = known.columns.read(rows, self._note)
        known.features.note_strangers(parsed, self._note)
        return known, rows, parsed

    def _chances(self, contexts: Any, allowed: Any) -> tuple[Knowledge, Inputs, np.ndarray]:
        known, rows, parsed = self._read(contexts)
        return known, rows, known.probabilities(parsed, known.actions.mask(rows, allowed))

    def _note(self, note: str) -> None:
        if note not in self._noted and len(self._noted) < _MOST_NOTES:
            self._noted.add(note)
            log.warning("%s", note)


def blank(
    actions: Actions, seed: int, text: Iterable[str], settings: Mapping[str, Any] | None
) -> Knowledge:
    """What a bandit knows before its first reward."""
    _check_seed(seed)
    given, _ = split_by_owner(flattened(settings or {}), NeuralLinear, None)
    if "actors" in given:
        raise InputError("A bandit decides for any number of rows. Leave agent.actors unset.")
    checked = tuple(parse_settings(NeuralLinear, given, "agent").items())
    known = Knowledge(checked, int(seed), actions, Columns({}, names_in(text)))
    if given:
        costs.check_agent_memory(program_for(checked, 128, len(actions)).agent)
    return known


def names_in(given: Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(map(str, given))


def _check_seed(seed: Any) -> None:
    if not isinstance(seed, numbers.Integral) or not 0 <= int(seed) < 2**32:
        raise InputError(f"seed={seed!r} must be a whole number from 0 to 2³² − 1.")


def _draws(seed: int) -> np.random.Generator:
    _check_seed(seed)
    return np.random.default_rng(host_stream(seed, "act"))


def _by_action(known: Knowledge, rows: Inputs, values: np.ndarray) -> pd.Series | pd.DataFrame:
    if rows.index is None:
        return pd.Series(values[0], known.actions.index)
    return pd.DataFrame(values, rows.index, known.actions.index)
