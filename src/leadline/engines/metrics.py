"""One run's metrics: sums over stretches of its budget, and the outcome that they add up to."""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from leadline.core.graded import WRONG_TURN
from leadline.engines import evaluation_schedule as schedule
from leadline.engines.episodes import Episode, curve_values
from leadline.engines.job import Arrays, Setup
from leadline.engines.milestones import Milestones
from leadline.engines.trees import under
from leadline.records.outcome import CURVE_POINTS, PER_STEP, TOTALS, Outcome, Status

MAX_STEPS = 2_000_000_000  # Compiled code counts steps in 32 bits.
_POINTS_PER_PERIOD = 20  # Of a doubling schedule.
_VITAL = ("return", "loss", "q_chosen")  # Other diagnostics may have gaps.

Sums = Mapping[str, tuple[float, float]]  # A diagnostic's total, and how many values went into it.


class Chunk(NamedTuple):
    """What happened in some consecutive rounds. `discovery` is a step and an episode."""

    rounds: int
    episodes: int
    updates: int
    sums: Sums
    discovery: tuple[int, int] | None


@functools.lru_cache(maxsize=64)
def stretch_ends(period_ends: tuple[int, ...], actors: int) -> np.ndarray:
    """Equal stretches of each period. In an unknown budget, each is 2% of what came before."""
    if period_ends:
        count = CURVE_POINTS if len(period_ends) == 1 else _POINTS_PER_PERIOD
        periods, parts = itertools.pairwise((0, *period_ends)), np.arange(1, count + 1)
        return np.unique([start - (parts * (start - stop) // count) for start, stop in periods])
    ends, last = [1], MAX_STEPS // actors
    while ends[-1] < last:
        ends.append(min(ends[-1] + math.ceil(ends[-1] / 50), last))
    return np.array(ends)


class RunMetrics:
    def __init__(self, setup: Setup) -> None:
        self._setup, self._rounds = setup, setup.rounds
        self._ends = stretch_ends(setup.period_ends, setup.agent.actors)
        self._sums: Arrays = {}  # [stretch, (total, count)]
        self._greedy: Arrays = {}  # [stretch], and NaN where there was no evaluation.
        self._evaluated = schedule.evaluated_rounds(setup, self._ends)
        self._milestones = Milestones(setup) if setup.config.budget.milestones else None
        self.round = -setup.agent.warmup_rounds
        self.episodes = self.updates = 0
        self.discovery: tuple[int, int] | None = None
        self.seconds = 0.0
        self.diverged = False
        self.confirmed: float | None = None  # The return, once it has reached `until_return`.
        self.best = -math.inf  # The greedy return of the best agent that has been kept.
        self.notes: tuple[str, ...] = (setup.parent.lineage,) if setup.parent else ()

    def note(self, *sentences: str) -> None:
        self.notes = tuple(dict.fromkeys([*self.notes, *sentences]))

    @property
    def env_steps(self) -> int:
        return max(self.round, 0) * self._setup.agent.actors

    @property
    def member_updates(self) -> int:
        return self.updates * self._setup.agent.members

    @property
    def progress(self) -> float:
        if self._rounds is None and self.round < self._ends[-1]:
            return min(self.episodes / (self._setup.config.budget.episodes or 1), 1.0)
        return max(self.round, 0) / int(self._ends[-1])

    @property
    def status(self) -> Status | None:
        """None while the run goes on."""
        if self.diverged:
            return Status.DIVERGED
        budget = self._setup.config.budget
        reached = self._milestones and self._milestones.reached.get(budget.until)
        if self.confirmed is not None or (self.discovery and (budget.until_discovery or reached)):
            return Status.STOPPED
        return Status.FINISHED if self.progress >= 1 else None

    @property
    def next_pause(self) -> int:
        """The round at which the warm-up or the current stretch ends."""
        if self.round < 0:
            return 0
        return int(self._ends[self._ends.searchsorted(self.round, side="right")])

    def pauses_ahead(self) -> list[int]:
        """`next_pause`, and all that follow it."""
        later = self._ends[self._ends.searchsorted(self.round, side="right") :].tolist()
        return [0, *later] if self.round < 0 else later

    @property
    def next_check(self) -> int:
        """`next_pause`, or an earlier round at which milestones are checked."""
        if self._milestones is None:
            return self.next_pause
        return min(self.next_pause, self._milestones.next_pause(self.round))

    @property
    def wants_policy(self) -> bool:
        """Whether the greedy policy is to be evaluated now."""
        due = self._milestones is not None and self._milestones.wants_policy(self.round)
        return due and not self.diverged

    def mark_learnt(self) -> None:
        assert self._milestones is not None
        self._milestones.reached["learnt"] = self.episodes

    def is_evaluated_at(self, now: int) -> bool:
        return now in self._evaluated

    @property
    def wants_episodes(self) -> bool:
        """Whether greedy episodes are to be played now."""
        if self.status is None:
            return self.is_evaluated_at(self.round)
        return self.status == Status.FINISHED and bool(self._setup.config.budget.eval_episodes)

    def add_episodes(self, episodes: Sequence[Episode]) -> None:
        values = curve_values(episodes)
        if self._never_ends and all(episode.endless for episode in episodes):
            limit = schedule.episode_limit(self._setup)
            values[f"greedy_{PER_STEP}"] = values["greedy_return"] / limit
        elif any(episode.endless for episode in episodes):
            self.note(schedule.cut_note(self._setup))
        for name, value in values.items():
            curve = self._greedy.setdefault(name, np.full(len(self._ends), np.nan))
            curve[self._ends.searchsorted(self.round)] = value

    @property
    def _never_ends(self) -> bool:
        """Whether the environment declares no end, and only Leadline has yet cut an episode."""
        env: Any = self._setup.env
        if not self._setup.has_simulator:
            return not (self.episodes or env.episode_length)
        cuts = env.fallback_limit and self.round // env.fallback_limit * self._setup.agent.actors
        return cuts is not None and self.episodes <= cuts

    @property
    def _shown_sums(self) -> list[tuple[str, np.ndarray]]:
        return sorted(x for x in self._sums.items() if x[0] != PER_STEP or self._never_ends)

    def add(self, chunk: Chunk) -> None:
        """Adds a chunk, which must not go past `next_check`."""
        self.round += chunk.rounds
        if self.round > 0:
            self.episodes += chunk.episodes
            self.updates += chunk.updates
            self.discovery = self.discovery or chunk.discovery
            self.measure(chunk.sums)
            if self._milestones:
                self._milestones.count(self.round, self.episodes, round(chunk.sums[WRONG_TURN][0]))

    def add_diagnosis(self, finite: bool, diagnostics: Mapping[str, float]) -> None:
        self.diverged |= not finite
        self.measure({name: (x, 1) for name, x in diagnostics.items()})

    def measure(self, sums: Sums) -> None:
        stretch = self._ends.searchsorted(self.round)
        for name, (total, count) in sums.items():
            if name not in self._sums:
                self._sums[name] = np.zeros((len(self._ends), 2))
            self._sums[name][stretch, 0] += total
            self._sums[name][stretch, 1] += count
            self.diverged |= name in _VITAL and not math.isfinite(total)

    @property
    def _ends_so_far(self) -> np.ndarray:
        used = self._ends.searchsorted(self.round) + 1
        return np.minimum(self._ends[:used], max(self.round, 0))

    def curves(self) -> Arrays:
        ends = self._ends_so_far
        starts = np.arange(len(ends))
        if self._rounds is None:
            # Merge the many short stretches, into at most `CURVE_POINTS` of about equal length.
            points = -(-ends * CURVE_POINTS // max(self.round, 1))
            starts = np.flatnonzero(np.diff(points, prepend=-1))
        curves = {"step": np.maximum.reduceat(ends, starts) * float(self._setup.agent.actors)}
        with np.errstate(all="ignore"):
            for name, sums in self._shown_sums:
                curves[name] = np.divide(*np.add.reduceat(sums[: len(ends)], starts).T)
        for name, values in sorted(self._greedy.items()):
            known = np.where(np.isnan(values[: len(ends)]), -1, np.arange(len(ends)))
            last = np.maximum.reduceat(known, starts)
            curves[name] = np.where(last < 0, np.nan, values[last])
        return curves

    def outcome(self, coverage: np.ndarray | None) -> Outcome:
        status, curves, metrics = self.status, self.curves(), {}
        assert status is not None
        # The stretches whose middles fall in the last tenth, and at least the last of all.
        ends = self._ends_so_far
        middles = ends - np.diff(ends, prepend=0) / 2
        late = np.flatnonzero(middles >= min(0.9 * self.round, middles[-1]))
        with np.errstate(all="ignore"):
            for name, sums in self._shown_sums:
                metrics[f"mean_{name}"] = np.divide(*sums.sum(axis=0))
                if status == Status.FINISHED:
                    metrics[f"final_{name}"] = np.divide(*sums[late].sum(axis=0))
                if name in TOTALS:
                    metrics[TOTALS[name]] = round(metrics[f"mean_{name}"] * self.env_steps, 6)
        if status == Status.FINISHED:
            metrics |= {f"final_{name}": x[len(ends) - 1] for name, x in self._greedy.items()}
        if coverage is not None:
            curves["coverage"] = coverage.astype(float)
            metrics["states_visited"] = np.count_nonzero(coverage)
        if self._milestones:
            metrics |= self._milestones.metrics(cut_short=status != Status.FINISHED)
        if (budget := self._setup.config.budget).until_return is not None:
            metrics["reached"] = self.confirmed is not None
        if self.confirmed is not None:
            metrics |= {"confirmed_return": self.confirmed, "steps_to_return": self.env_steps}
        metrics = {name: float(value) for name, value in metrics.items() if np.isfinite(value)}
        score, final_return = metrics.pop("mean_return", None), metrics.pop("final_return", None)
        if status == Status.FINISHED and not (self.episodes or self._never_ends):
            self.note("No episode ended within the budget, so there is no score.")
        if status == Status.FINISHED and (target := budget.until_return) is not None:
            limit = f"{budget.steps:,} steps" if budget.steps else f"{budget.episodes:,} episodes"
            self.note(f"A run did not reach a greedy return of {target:g} within {limit}.")
        step, episode = self.discovery or (None, None)
        return Outcome(
            status=status,
            discovery_step=step,
            discovery_episode=episode,
            env_steps=self.env_steps,
            episodes_done=self.episodes,
            member_updates=self.member_updates,
            score=score if status == Status.FINISHED else None,
            final_return=final_return,
            metrics=metrics,
            curves=curves,
            seconds=self.seconds,
            notes=self.notes,
        )

    def save(self) -> Arrays:
        return {
            "counts": np.array([self.round, self.episodes, self.updates]),
            "discovery": np.array(self.discovery or (), np.int64),
            "seconds": np.array(self.seconds),
            "best": np.array(self.best),
            **({"notes": np.array(self.notes)} if self.notes else {}),
            **{f"sums/{name}": sums for name, sums in self._sums.items()},
            **{f"greedy/{name}": values for name, values in self._greedy.items()},
            **(self._milestones.save() if self._milestones else {}),
        }

    def restore(self, saved: Arrays) -> None:
        self.round, self.episodes, self.updates = saved["counts"].tolist()
        self.discovery = tuple(saved["discovery"].tolist()) or None
        self.seconds, self.best = float(saved["seconds"]), float(saved.get("best", -math.inf))
        self.note(*map(str, saved.get("notes", ())))
        if self._milestones:
            self._milestones.restore(saved)
        self._sums, self._greedy = (
            {name: x.copy() for name, x in under(kind, saved).items()}
            for kind in ("sums", "greedy")
        )
