"""The `dense` engine: its kernel around a Python environment, or with the whole loop compiled."""

from collections.abc import Sequence

import numpy as np

from leadline.engines.dense.stepper import DenseStepper
from leadline.engines.dense.worlds import new_world
from leadline.engines.greedy.compiled import SideBySide
from leadline.engines.greedy.episodes import Episode
from leadline.engines.host.engine import HostTrainer
from leadline.engines.job import Arrays, Run
from leadline.engines.metrics import Chunk
from leadline.engines.trainer import Diagnosis, Trainer
from leadline.engines.trees import nest, under
from leadline.kernel.dense.worlds import FINITE


class DenseHostTrainer(HostTrainer):
    name = "dense"
    stepper_class = DenseStepper

    def _play_rounds(self, stop: int) -> None:
        """One actor's rounds in Python's own numbers, since NumPy's would take half of the time."""
        simulation, stepper, env_state = self._running, self._stepper, self._env_state
        if simulation.simulator.step_alone is None or stepper.round < 0:
            return super()._play_rounds(stop)
        budget, rounds = self._setup.config.budget, self._setup.rounds
        before, visits = self.metrics[0].episodes, env_state["visits"]
        obs, first, earned = (
            env_state["obs"][0],
            env_state["first"].item(),
            env_state["earned"].item(),
        )
        allowed, one_hot, start = simulation.simulator.allowed(), len(visits) > 0, stepper.round
        for now in range(start, stop):
            episodes = before + self._episodes
            progress = now / rounds if rounds else episodes / (budget.episodes or 1)
            if progress >= 1 or (self._discovery and budget.until_discovery):
                break
            action = stepper.act_alone(obs, first, progress, allowed)
            step = simulation.step_alone(action)
            stepper.observe_alone(action, step, progress)
            self._beat()
            if one_hot:
                visits[obs] += 1
            _, reward, terminated, truncated, success, allowed, obs = step
            earned, first = earned + reward, terminated or truncated
            if success:
                self._totals["goal"] += 1
                self._discovery = self._discovery or (now + 1, episodes + 1)
            if first:
                self._returns, self._episodes, earned = (
                    self._returns + earned,
                    self._episodes + 1,
                    0.0,
                )
                allowed = simulation.simulator.allowed()
        self._steps = stepper.round - start
        env_state |= {"obs": obs[None], "first": np.array([first]), "earned": np.array([earned])}
        return None


class DenseTrainer(Trainer):
    name = "dense"
    chunk_rounds = 8192

    def __init__(self, runs: Sequence[Run]) -> None:
        super().__init__(runs)
        (run,) = runs
        self._stepper = DenseStepper(run.setup.agent, run.training_seed)
        self._world, self._metric_names = new_world(run.setup, run.training_seed)
        if run.setup.config.budget.eval_every:
            self._greedy = SideBySide(run)

    def _world_state(self) -> Arrays:
        world, learner = self._world, self._stepper.learner
        own = {name: getattr(world, name) for name in ("earned", "visits", "rng", "discovery")}
        own |= {"carts": world.carts.view(float), "episodes": world.view("episodes")}
        return own | {"obs": learner.obs, "first": learner.first}

    def begin(self, saved: list[Arrays] | None) -> None:
        if saved is None:
            self._stepper.begin()
            if parent := self.runs[0].setup.parent:
                self._stepper.begin(parent.over(self._stepper.save()))
                self._stepper.redraw()
            self._stepper.reset(self._world)
            return
        self._stepper.begin(under("agent", saved[0]))
        for name, view in self._world_state().items():
            view[...] = saved[0][f"world/{name}"]

    def play(self, start: int, stop: int) -> list[Chunk]:
        stepper, world = self._stepper, self._world
        episodes = world.episodes
        world.totals.fill(0)
        stepper.play(world, stop - start)
        episodes, rounds = world.episodes - episodes, stepper.round - start
        updates, sums = stepper.drain()
        returns, *per_step = world.totals.tolist()
        for name, total in zip(("goal", *self._metric_names), per_step, strict=True):
            sums[name] = total, rounds * len(world.carts)
        step, episode = world.discovery.tolist()
        sums["return"] = returns, episodes
        return [Chunk(rounds, episodes, updates, sums, (step, episode) if step else None)]

    def diagnose(self) -> list[Diagnosis]:
        return [Diagnosis(*self._stepper.diagnose())]

    def greedy_episodes(self, index: int) -> list[Episode]:
        return self._greedy.play(self._stepper.mean_values)

    def path_values(self) -> np.ndarray:
        return self._stepper.mean_values(np.asarray(self.paths[0].observations))[None]

    def coverage(self, index: int) -> np.ndarray | None:
        return self._world.visits if self._world.kind == FINITE else None

    def save(self, index: int) -> Arrays:
        world = {name: view.copy() for name, view in self._world_state().items()}
        return nest("agent", self._stepper.save()) | nest("world", world)

    def agent_state(self, index: int) -> Arrays:
        return self._stepper.save()
