"""Opening a run's checkpoint as an agent."""

import contextlib
import dataclasses
import json
from pathlib import Path
from typing import Any, NamedTuple

from leadline.config import agent_file, kept
from leadline.config.agent_file import AgentFile, KeptRun, Origin
from leadline.config.building import build_agent, build_env, find_env
from leadline.core.environment import HostEnvironment, Normalisers, Problem
from leadline.core.global_random import OwnGlobalRandom
from leadline.core.settings import settings_of
from leadline.engines.job import Arrays, Run, Setup
from leadline.engines.replay_sizes import rows_of, with_room_for
from leadline.engines.trees import under
from leadline.envs import masking
from leadline.errors import InputError
from leadline.records.run import Budget, Config
from leadline.store.folder import Store
from leadline.store.migration import added_settings


class Checkpoint(NamedTuple):
    """One that makes an agent only with its environment. Its `state` is an engine's own.

    That is so on the kernel, on a table, and if an `earlier` release wrote it.
    """

    agent: str
    settings: dict[str, Any]
    origin: Origin
    run: KeptRun
    state: Arrays
    earlier: bool = False

    def as_agent(self, cls: type, settings: dict[str, Any], env: Any, origin: Origin) -> AgentFile:
        """`env` is the environment of its run, as `leadline.run` would take it."""
        kind, source = find_env(env)
        recorded = added_settings(kind) | origin.env_settings
        values = {k: x for k, x in recorded.items() if k in settings_of(kind) and k != "log_dir"}
        agent_file.refuse_hidden(values)
        problem = build_env(kind, source, values)
        task = masking.task_for(problem, recorded.get("action_mask", False))
        known = {name: x for name, x in settings.items() if name in settings_of(cls)}
        agent = build_agent(cls, known | {"actors": self.run.actors}, task)
        if state := under("agent", self.state):
            agent = with_room_for(agent, rows_of(state))
        else:
            state = self._from_the_kernel(agent, problem)
        if self.earlier:
            origin = dataclasses.replace(origin, normalisers=self._normalisers(problem))
        alone, origin = kept.described(agent, problem, origin)
        if self.origin.encoder not in (None, origin.encoder):
            raise InputError("This checkpoint learnt from another table. Give it that one.")
        arrays = kept.with_rows(alone, agent, kept.for_one_actor(state, origin.planned_steps))
        return AgentFile(self.agent, known | {"actors": 1}, alone.task, arrays, origin, self.run)

    def _from_the_kernel(self, agent: Any, env: Problem) -> Arrays:
        from leadline.engines.dispatch import choose_engine
        from leadline.engines.kernel.engine import KernelTrainer  # It imports Numba.

        budget, engine = Budget(steps=agent.actors), choose_engine("kernel", agent, env)
        setup = Setup(Config(self.agent, "", {}, budget, engine), agent, env)
        trainer = KernelTrainer([Run(setup, self.origin.seed)])
        try:
            trainer.begin([self.state])
        except (KeyError, ValueError):
            raise InputError(f"Checkpoint {self.run.id} does not fit this environment.") from None
        return trainer.agent_state(0)

    def _normalisers(self, env: Problem) -> Normalisers:
        """It holds a simulator's actions, which lead to the same statistics again."""
        if not isinstance(env, HostEnvironment):
            return {}
        opened = env.open(self.origin.seed, self.run.actors)
        with OwnGlobalRandom(), contextlib.closing(opened) as simulator:
            simulator.start()
            for actions in self.state["simulator/actions"] if simulator.normalisers() else ():
                simulator.step(actions)
            return simulator.normalisers()


def read_checkpoint(path: Path, arrays: Arrays, facts: dict[str, Any]) -> AgentFile | Checkpoint:
    """Runs no code that it names."""
    state = under("state", arrays)
    if "as_agent" not in facts:
        return _by_its_record(path, arrays)
    file = agent_file.parse(path, {}, facts["as_agent"])
    if file.run and facts["as_agent"].get("needs_environment"):
        return Checkpoint(file.agent, file.settings, file.origin, file.run, state)
    arrays = kept.for_one_actor(under("agent", state), file.origin.planned_steps)
    return agent_file.parse(path, arrays, facts["as_agent"])


def _by_its_record(path: Path, arrays: Arrays) -> Checkpoint:
    if (row := Store(path.absolute().parents[1]).record(path.stem)) is None:
        raise InputError(
            f"{path} is an earlier release's checkpoint, which opens only in its place in its "
            "store. Put it back there."
        )
    settings, held = json.loads(row["settings"]), json.loads(row["held"] or "{}")
    agent, env = (
        {k.removeprefix(owner): x for k, x in settings.items() if k.startswith(owner)}
        for owner in ("agent.", "env.")
    )
    of_task = {"env_checksum": row["env_checksum"], "held": held}
    task = Config("", row["env"], settings, Budget(), "", **of_task).task_checksum
    steps = max(int(arrays["metrics/counts"][0]), 1) * (actors := agent.get("actors", 1))
    origin = Origin(int(row["seed"]), steps, env=row["env"], env_settings=env, trusted=False)
    run = KeptRun(path.stem, task, actors)
    return Checkpoint(row["agent"], agent, origin, run, under("state", arrays), earlier=True)
