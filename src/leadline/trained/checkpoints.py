"""Opening a run's checkpoint as an agent. Its store's record says what was being trained."""

import contextlib
import json
from pathlib import Path
from typing import Any

from leadline.config.agent_file import Origin, refuse_hidden
from leadline.config.building import build_env, find_env
from leadline.core.environment import HostEnvironment, Normalisers, Problem
from leadline.core.global_random import OwnGlobalRandom
from leadline.core.settings import settings_of
from leadline.engines.trees import under
from leadline.errors import InputError
from leadline.store import files, trust
from leadline.store.folder import Store
from leadline.store.migration import added_settings


class Checkpoint:
    """Reading one runs no code. `agent`, `settings` and `origin` are as in a saved agent's file."""

    def __init__(self, path: Path) -> None:
        store = Store.existing(path.parents[1])
        row, (arrays, facts) = store.record(path.stem), files.read_arrays(path)
        self.state, self._simulator = under("state/agent", arrays), under("state/simulator", arrays)
        if row is None or not self.state:
            raise InputError(
                f"{path} holds no agent that its store knows. If its run is on the kernel, finish "
                "it with the same command and --keep-agents."
            )
        shown = [row["agent"], row["env"], row["settings"]]
        (self.agent, name, text), trusted = trust.unsealed(shown, facts.get("signature"))
        settings = json.loads(text)
        agent, env = (
            {k.removeprefix(owner): x for k, x in settings.items() if k.startswith(owner)}
            for owner in ("agent.", "env.")
        )
        self.settings = agent
        steps = max(int(arrays["metrics/counts"][0]), 1) * agent["actors"]
        self.origin = Origin(int(row["seed"]), steps, env=name, env_settings=env, trusted=trusted)

    def environment(self, given: Any) -> tuple[Problem, bool]:
        """The run's own, or else the one that is given, and whether its masks were used."""
        cls, source = find_env(self.origin.env if given is None else given)
        known = added_settings(cls) | self.origin.env_settings
        values = {k: x for k, x in known.items() if k in settings_of(cls) and k != "log_dir"}
        refuse_hidden(values)
        return build_env(cls, source, values), known.get("action_mask", False)

    def normalisers(self, env: Problem) -> Normalisers:
        """A checkpoint holds a simulator's actions, which lead to the same statistics again."""
        if not isinstance(env, HostEnvironment):
            return {}
        opened = env.open(self.origin.seed, self.settings["actors"])
        with OwnGlobalRandom(), contextlib.closing(opened) as simulator:
            simulator.start()
            for actions in self._simulator["actions"] if simulator.normalisers() else ():
                simulator.step(actions)
            return simulator.normalisers()
