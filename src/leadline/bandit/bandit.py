"""A contextual bandit for a service, a notebook or a nightly job."""

import contextlib
import logging
import numbers
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from leadline.agents.neural_linear import NeuralLinear
from leadline.bandit import exploring, learning, repeats, saving
from leadline.bandit.actions import Actions, Name
from leadline.bandit.columns import Columns, Contexts
from leadline.bandit.features import Descriptions
from leadline.bandit.history import Outcomes
from leadline.bandit.inputs import Inputs
from leadline.bandit.knowledge import Knowledge, program_for
from leadline.config.building import split_by_owner
from leadline.config.study_file import flattened
from leadline.core.forks import check_not_forked
from leadline.core.keys import host_stream
from leadline.core.settings import parse_settings
from leadline.errors import InputError, unknown
from leadline.execution import costs

log = logging.getLogger("leadline")

_DECISION = pd.Index(["action", "probability"])


class Bandit:
    """Chooses an action for each row of context, and learns from rewards whenever they arrive.

    `actions` are names, or a DataFrame whose index names them and whose columns describe them.
    Its draws are fresh unless it has a `seed`. `text` names columns whose numbers are really
    categories. `settings` are those of `neural-linear`, such as `{"agent.epsilon": 0.05}`.
    Any number of threads may share a bandit.
    """

    def __init__(
        self,
        actions: Iterable[Name] | pd.DataFrame,
        *,
        seed: int | None = None,
        text: Iterable[str] = (),
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self._start(blank(actions, seed or 0, text, settings), seed, {})

    def _start(self, known: Knowledge, seed: int | None, stamps: saving.Stamps) -> None:
        # Deciding reads `_known` once and takes no lock. Learning replaces it when all went well.
        self._known, self._stamps = known, stamps
        entropy = None if seed is None else host_stream(_checked(seed), "act")
        self._rng = np.random.default_rng(entropy)
        self._process, self._lock, self._absent = os.getpid(), threading.Lock(), set[str]()

    def _learning(self) -> threading.Lock:
        check_not_forked("A bandit's learning")
        return self._lock

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, seed: int | None = None) -> Self:
        """Opens a file from `save`. Its draws are fresh, unless it is given a `seed`."""
        stamps: saving.Stamps = {}
        bandit = cls.__new__(cls)
        bandit._start(saving.read(path, stamps), seed, stamps)
        return bandit

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model to `path`, and the rows that further learning needs to a file beside it.

        It refuses to undo what someone else has saved there since this bandit was loaded.
        """
        with saving.lock(path):
            saving.write(path, self._known, self._stamps)

    @classmethod
    @contextlib.contextmanager
    def updating(cls, path: str | os.PathLike[str]) -> Iterator[Self]:
        """Loads a bandit, and saves it if the block succeeds. Other writers wait meanwhile."""
        with saving.lock(path):
            yield (bandit := cls.load(path))
            bandit.save(path)

    @property
    def actions(self) -> tuple[Name, ...]:
        return self._known.offered.names

    @property
    def columns(self) -> dict[str, str]:
        """The columns that it has learnt from, and each one's kind: number, date, text or tags."""
        return dict(self._known.columns.kinds)

    def add_actions(self, actions: Iterable[Name] | pd.DataFrame) -> None:
        """Offers some new actions too, described if the others are, or some that were removed."""
        frame = actions if isinstance(actions, pd.DataFrame) else None
        names = Actions([actions] if isinstance(actions, str) else actions).names
        with self._learning():
            known = self._known
            back = [n for n in names if n in known.actions and n not in known.offered]
            new = tuple(name for name in names if name not in back or frame is not None)
            removed = set(known.removed) - set(map(known.actions.position, back))
            known = replace(known, removed=tuple(sorted(removed)))
            self._known = learning.with_actions(known, new, frame) if new else known

    def remove_actions(self, actions: Iterable[Name]) -> None:
        """Stops offering some actions. It still learns from their late rewards."""
        with self._lock:
            known, names = self._known, [actions] if isinstance(actions, str) else list(actions)
            if strangers := [name for name in names if name not in known.actions]:
                raise unknown("action", str(strangers[0]), map(str, self.actions))
            removed = {*known.removed, *map(known.actions.position, names)}
            if len(removed) == len(known.actions):
                raise InputError("That would leave no action. Add another first.")
            self._known = replace(known, removed=tuple(sorted(removed)))

    def learn(
        self,
        contexts: Any,
        actions: Any,
        rewards: Any,
        *,
        probabilities: Any = None,
        weights: Any = None,
        again: bool = False,
    ) -> None:
        """Learns from decisions that anyone made. A bad row changes nothing.

        `probabilities` are the chances that the actions had, and `weights` how many decisions each
        row stands for. A batch that it has learnt from before is refused, unless `again`.
        """
        with self._learning():
            known = self._known
            rows = self._inputs(contexts, known)
            taken = known.actions.positions(rows, actions, "action")
            paid = rows.rewards(rewards), rows.probabilities(probabilities), rows.weights(weights)
            if not len(rows):
                return
            columns = known.columns.including(rows)
            new = Outcomes.of(columns.read(rows), taken, *paid)
            if len(rows) > 1:
                if not again and (count := repeats.repeated_rows(known, new)):
                    raise InputError(
                        f"The bandit has already learnt from {count:,} of these rows. Give only "
                        "new ones. If they are new and just the same, add again=True or --again."
                    )
                known = replace(known, batches=repeats.remembering(known.batches, new))
            self._known = learning.learnt(known, columns, new)
            if (lost := known.added + new.rows - self._known.added) > 0:
                log.warning("It drops %d rows: outdated, or beyond agent.replay_capacity.", lost)

    def decide(self, contexts: Any, *, allowed: Any = None) -> Any:
        """A fresh draw for each row: its `action`, and the `probability` that this had.

        For several rows, a DataFrame with their index; for a lone row, a Series.
        """
        known, rows, chances = self._chances(contexts, allowed)
        if self._process != os.getpid():  # Forked workers would all make the same draws.
            self._process, self._rng = os.getpid(), np.random.default_rng()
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
        sizes = f"{len(known.columns.kinds)} columns, {known.seen:,} rewards"
        return f"<Bandit: {len(known.offered)} actions, {sizes}>"

    def __getstate__(self) -> tuple[Knowledge, None, saving.Stamps]:
        """A copy has fresh draws, since it may be one of many workers."""
        return self._known, None, dict(self._stamps)

    def __setstate__(self, state: tuple[Knowledge, None, saving.Stamps]) -> None:
        self._start(*state)

    def _read(self, contexts: Any) -> tuple[Knowledge, Inputs, Contexts]:
        known = self._known
        return known, (rows := self._inputs(contexts, known)), known.columns.read(rows)

    def _inputs(self, contexts: Any, known: Knowledge) -> Inputs:
        rows = Inputs.of(contexts, list(known.columns.kinds))
        for name in known.columns.absent_keys(rows) - self._absent:
            self._absent.add(name)
            log.warning("A row has no %r, which counts as a gap.", name)
        return rows

    def _chances(self, contexts: Any, allowed: Any) -> tuple[Knowledge, Inputs, np.ndarray]:
        known, rows, parsed = self._read(contexts)
        mask = known.actions.mask(rows, allowed, known.on_offer)
        return known, rows, exploring.probabilities(known, parsed, mask)


def blank(actions: Any, seed: int, text: Iterable[str], settings: Mapping | None) -> Knowledge:
    """What a bandit knows before its first reward."""
    given, _ = split_by_owner(flattened(settings or {}), NeuralLinear, None)
    if "actors" in given:
        raise InputError("A bandit decides for any number of rows. Leave agent.actors unset.")
    checked, text = tuple(parse_settings(NeuralLinear, given, "agent").items()), names_in(text)
    names, descriptions = Actions(actions), None
    if isinstance(actions, pd.DataFrame) and not actions.empty:
        theirs = tuple(filter(Inputs.of(actions).match, text))
        descriptions = Descriptions(Columns({}, theirs), Contexts.none()).including(actions)
        text = tuple(name for name in text if name not in theirs)
    if given:
        costs.check_agent_memory(program_for(checked, 128, len(names)).agent)
    return Knowledge(checked, names, descriptions, seed=_checked(seed), columns=Columns({}, text))


def names_in(given: Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(map(str, given))


def _checked(seed: Any) -> int:
    if not isinstance(seed, numbers.Integral) or not 0 <= int(seed) < 2**32:
        raise InputError(f"seed={seed!r} must be a whole number from 0 to 2³² − 1.")
    return int(seed)


def _by_action(known: Knowledge, rows: Inputs, values: np.ndarray) -> pd.Series | pd.DataFrame:
    if rows.index is None:
        return pd.Series(values[0, known.on_offer], known.offered.index)
    return pd.DataFrame(values[:, known.on_offer], rows.index, known.offered.index)
