"""The dense kernel's state as the JAX engines lay it out: one format for every use."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from leadline.core.task import Codes, Dense, Observations, OneHot
from leadline.engines.dense import allocation, layout
from leadline.engines.job import Arrays
from leadline.engines.trees import nest, under
from leadline.kernel.dense import state
from leadline.kernel.dense.network import BLOCK, MEAN, ONLINE, SQUARE, TARGET
from leadline.parts.scales import LARGEST_VALUE


def blank_of(observations: Observations) -> np.ndarray:
    """`observations.blank()`, without starting JAX."""
    if isinstance(observations, Dense):
        return np.zeros(observations.shape, observations.dtype)
    if isinstance(observations, Codes):
        return np.zeros(len(observations.sizes), observations.dtype)
    return np.zeros((), np.int32)


class Exchange:
    def __init__(
        self, agent: Any, learner: state.Learner, values: Callable[..., np.ndarray]
    ) -> None:
        self._agent, self._learner, self._values = agent, learner, values
        self._kind, self._observations = learner.kind, agent.task.observations
        self._blank = blank_of(self._observations)
        self._pixels = isinstance(self._observations, Dense) and self._blank.dtype == np.uint8

    def start(self, drawn: Arrays, seeds: np.random.SeedSequence) -> None:
        learner, nets, members = self._learner, self._learner.nets, self._learner.members
        places = {"online": (0, ONLINE), "target": (0, TARGET)}
        places |= {"prior": (members, ONLINE), "target_prior": (members, TARGET)}
        for name, (first, column) in places.items():
            layout.write(nets, under(name, drawn), first, members, column)
        if self._kind == state.BAYESIAN:
            learner.regression.mean[...] = drawn["posterior/mean"]
            for column in (ONLINE, TARGET):
                layout.write(nets, {"head/weight": learner.regression.mean.T}, 0, 1, column)
        for name in ("directions", "phases") if "cells/phases" in drawn else ():
            getattr(learner.novelty, name)[...] = drawn[f"cells/{name}"]
        self._compare_priors()
        generator = np.random.default_rng(seeds)
        learner.rng[0] = generator.integers(2**64, dtype=np.uint64)
        learner.hypotheses[...] = generator.integers(members, size=len(learner.obs))

    def _compare_priors(self) -> None:
        learner, nets = self._learner, self._learner.nets
        rows = nets.weights.array[learner.members * nets.size :]
        online, target = (rows[:, column : column + BLOCK] for column in (ONLINE, TARGET))
        learner.frozen.known, learner.frozen.synced = 0, np.array_equal(online, target)

    def _shared(self) -> Arrays:
        """Views of all that is held in the same form, if not in the same type, as in JAX."""
        agent, learner, replay, scales = (
            self._agent,
            self._learner,
            self._learner.replay,
            self._learner.scales,
        )
        views = {"replay/added": replay.view("added"), "opt_state/0/count": learner.view("updates")}
        names = ["action", "reward", "terminated", "truncated"]
        views |= {f"replay/items/{name}": replay.transitions[name] for name in names}
        if agent.task.masked:
            views["replay/items/next_allowed"] = replay.next_allowed
        if agent.scales_observations:
            shape = self._observations.shape
            views["moments/count"] = scales.view("count")
            views |= {
                f"moments/{x}": getattr(scales, x).reshape(shape)
                for x in ("mean", "squares", "low", "high")
            }
        if agent.normalise_rewards:
            views |= {"returns/running": scales.running, "returns/largest": scales.view("largest")}
        if self._kind == state.BAYESIAN:
            views["posterior/mean"] = learner.regression.mean
            views["posterior/scale"] = learner.regression.roots.reshape(
                *learner.regression.mean.shape, -1
            ).swapaxes(1, 2)
        if self._kind == state.SCOUT:
            novelty = learner.novelty
            views |= {"table/tries": novelty.tries, "table/explored": novelty.explored}
            views |= {
                "replay/items/extras/states": novelty.states,
                "search/earned": novelty.earned,
            }
            views |= {f"search/{x}": novelty.view(x) for x in ("free", "paid")}
        if len(learner.novelty.tags):
            views["table/tags"] = learner.novelty.tags
        if self._kind == state.SCOUT and learner.members > 1:
            views |= {"replay/items/extras/cells": novelty.cells}
            views |= {
                "cells/projection": novelty.projection.array,
                "cells/next_rebuild": novelty.view("next_rebuild"),
            }
            views |= {
                f"cells/{x}": getattr(novelty, x)
                for x in ("directions", "phases", "centre", "offset", "counts")
            }
        return views

    def _observed(self) -> Arrays:
        """Views of all that holds observations, which the kernel keeps as flat floats."""
        observations = self._learner.replay.observations
        views = {
            "replay/items/obs": observations[:, 0],
            "replay/items/next_obs": observations[:, 1],
        }
        return views | ({"probes": self._learner.probes} if self._kind == state.ENSEMBLE else {})

    def _networks(self) -> Iterator[tuple[str, int, int]]:
        """Each network's path, its first place among the kernel's, and its column."""
        members, priors = self._learner.members, self._learner.priors
        yield from (
            ("online", 0, ONLINE),
            ("opt_state/0/mu", 0, MEAN),
            ("opt_state/0/nu", 0, SQUARE),
        )
        yield "target/network" if priors else "target", 0, TARGET
        if priors:
            yield from (("prior", members, ONLINE), ("target/prior", members, TARGET))

    def _leaves(self, path: str) -> list[str]:
        agent, bayesian = self._agent, self._kind == state.BAYESIAN
        torso = "" if bayesian and path != "target" else "torso/"
        parts = ["layers/{}/weight", "layers/{}/bias"] + [
            "norms/{}/gain",
            "norms/{}/offset",
        ] * agent.layer_norm
        names = [part.format(index) for index in range(len(agent.hidden_sizes)) for part in parts]
        if agent.scales_observations:
            names = ["shift", "scale", *(f"inner/{name}" for name in names)]
        return [torso + name for name in names] + ["head/weight", "head/bias"] * (not bayesian)

    def _save_networks(self) -> Arrays:
        learner, nets, saved = self._learner, self._learner.nets, {}
        stacked = self._kind in (state.ENSEMBLE, state.SCOUT)
        for path, first, column in self._networks():
            for name in self._leaves(path):
                leaf = layout.read(nets, name, first, learner.members, column)
                if leaf is None:
                    own = getattr(nets, name.rpartition("/")[2]).reshape(self._observations.shape)
                    leaf = np.stack([own * (column in (ONLINE, TARGET))] * learner.members)
                saved[f"{path}/{name}"] = leaf if stacked else leaf[0]
        if self._kind == state.BAYESIAN:
            head: Any = layout.read(nets, "head/weight", 0, 1, TARGET)
            # Any matrix whose square is the evidence will do for JAX, which takes it through QR.
            spreads, axes = np.linalg.eigh(np.nan_to_num(learner.regression.evidence))
            root = np.sqrt(spreads.clip(0))[..., None] * axes.swapaxes(1, 2)
            saved |= {"target/mean": head[0].T, "evidence": np.linalg.qr(root, mode="r")}
        return saved

    def _tables(self) -> Arrays:
        """On one-hot observations, JAX holds an ensemble's frozen values as tables."""
        agent, learner = self._agent, self._learner
        if self._kind != state.ENSEMBLE or not isinstance(self._observations, OneHot):
            return {}
        if agent.has_soft_target:
            return {}
        states = np.arange(self._observations.size + 1)
        tables = {"target": self._values(states, TARGET)} if agent.tabulates_target else {}
        if learner.priors:
            tables["prior"] = self._prior_values(states, ONLINE)
        if learner.priors and not agent.tabulates_target:
            tables["target/prior"] = self._prior_values(states, TARGET)
        return {f"{path}/entries": values.swapaxes(0, 1) for path, values in tables.items()}

    def _prior_values(self, states: np.ndarray, column: int) -> np.ndarray:
        self._learner.priors = False
        without = self._values(states, column)
        self._learner.priors = True
        return self._values(states, column) - without

    def save(self) -> Arrays:
        learner = self._learner
        saved = self._shared() | self._save_networks() | self._tables()
        narrower = {"f": np.float32, "i": np.int32}
        saved = {
            name: x.astype(narrower.get(x.dtype.kind, x.dtype), order="C")
            for name, x in saved.items()
        }
        for name, flat in self._observed().items():
            held = np.rint(255 * flat) if self._pixels else flat
            saved[name] = held.astype(self._blank.dtype).reshape(-1, *self._blank.shape)
        if self._kind == state.SCOUT:
            saved |= {name: saved[name] > 0 for name in ("search/free", "search/paid")}
        own = {
            "dense/rng": learner.rng.copy(),
            "dense/evidence": learner.regression.evidence.copy(),
        }
        return nest("learner", saved) | self._actors() | own

    def _actors(self) -> Arrays:
        learner = self._learner
        if self._kind == state.BAYESIAN:
            return {
                "actors": learner.regression.sampled.reshape(
                    learner.regression.normals.shape
                ).copy()
            }
        dtype = np.int32 if self._kind == state.ENSEMBLE else np.float32
        return {} if self._kind == state.DQN else {"actors": learner.hypotheses.astype(dtype)}

    def load(self, arrays: Arrays) -> None:
        learner, nets, saved = self._learner, self._learner.nets, under("learner", arrays)
        for name, view in self._shared().items():
            view[...] = saved[name]
        for name, flat in self._observed().items():
            flat[...] = (
                allocation.as_features(saved[name]) if self._pixels else saved[name]
            ).reshape(flat.shape)
        for path, first, column in self._networks():
            leaves = {name: saved[f"{path}/{name}"] for name in self._leaves(path)}
            layout.write(nets, leaves, first, learner.members, column)
            for name in leaves if path == "online" else ():
                if name.endswith(("shift", "scale")):
                    getattr(nets, name.rpartition("/")[2])[...] = leaves[name].ravel()[
                        : len(nets.shift)
                    ]
        learner.scales.unit = learner.scales.largest / LARGEST_VALUE or 1.0
        learner.rng[...], learner.regression.evidence[...] = (
            arrays["dense/rng"],
            arrays["dense/evidence"],
        )
        if self._kind == state.BAYESIAN:
            learner.regression.sampled[...] = arrays["actors"].reshape(
                learner.regression.sampled.shape
            )
            for actor, weights in enumerate(arrays["actors"]):
                layout.write_sampled_head(nets, actor, weights.T)
            for column, mean in ((ONLINE, "posterior/mean"), (TARGET, "target/mean")):
                layout.write(nets, {"head/weight": saved[mean].T}, 0, 1, column)
        elif self._kind != state.DQN:
            learner.hypotheses[...] = arrays["actors"]
        self._compare_priors()
        _join(learner.replay, len(learner.obs))


def _join(replay: state.Replay, actors: int) -> None:
    """Marks each transition from which its actor's next one carries on."""
    capacity, observations, transitions = (
        len(replay.transitions),
        replay.observations,
        replay.transitions,
    )
    slots = np.arange(max(replay.added - capacity, 0), replay.added - actors) % capacity
    same = (observations[slots, 1] == observations[(slots + actors) % capacity, 0]).all(axis=1)
    transitions["joined"][slots] = (
        same & ~(transitions["terminated"] | transitions["truncated"])[slots]
    )
