"""Choosing an engine, and doing a job on it."""

from collections.abc import Callable, Sequence
from typing import Any

from leadline.core.agent import Agent
from leadline.core.environment import HostEnvironment, Problem
from leadline.engines.dense import support as dense
from leadline.engines.host.engine import HostTrainer
from leadline.engines.host.stepper import Stepper
from leadline.engines.jax.engine import JaxTrainer
from leadline.engines.job import Arrays, Done, Run, Setup
from leadline.engines.kernel.adapters import declined_because
from leadline.engines.trainer import Trainer
from leadline.errors import InputError, unknown

ENGINES = ("auto", "kernel", "dense", "jax", "host")


def _dense_declined(agent: Agent, env: Problem, saved: Arrays | None) -> str | None:
    if saved is None or "dense/rng" in saved:
        return dense.declined_because(agent, env)
    return "it can start only from an agent that the dense engine trained"


def declined(agent: Agent, env: Problem, saved: Arrays | None = None) -> str | None:
    """Why neither CPU kernel can do a run from any `saved` agent, or None if one can."""
    if saved is None and not declined_because(agent, env):
        return None
    return _dense_declined(agent, env, saved)


def choose_engine(asked: str, agent: Agent, env: Problem, saved: Arrays | None = None) -> str:
    """The engine asked for. `auto` is the fastest that applies, and `kernel` either kernel."""
    if asked not in ENGINES:
        raise unknown("engine", asked, ENGINES)
    general = "host" if isinstance(env, HostEnvironment) else "jax"
    if asked in ("auto", "kernel") and saved is None and not declined_because(agent, env):
        return "kernel"
    if asked in ("auto", "kernel", "dense"):
        reason = _dense_declined(agent, env, saved)
        if reason and asked != "auto":
            raise InputError(
                f"The CPU kernel cannot do this run: {reason}. Use --engine {general}."
            )
        return general if reason else "dense"
    if asked != general:
        language = "plain Python" if general == "host" else "JAX"
        raise InputError(
            f"The {asked} engine cannot step an environment written in {language}. "
            f"Use --engine {general}."
        )
    return asked


def stepper_for(agent: Agent, seed: int, saved: Arrays | None) -> Any:
    """What drives one agent from Python. One that was saved from JAX carries on in JAX."""
    if dense.agent_declined_because(agent) or not (saved is None or "dense/rng" in saved):
        return Stepper(agent, seed)
    from leadline.engines.dense.stepper import DenseStepper

    return DenseStepper(agent, seed)


def work(
    runs: Sequence[Run], seconds: float, watch: Callable[[float], bool] = lambda _: False
) -> Done:
    """Advances runs of one shape for about so many seconds. See `Trainer.work`."""
    try:
        return _trainer_for(runs[0].setup)(runs).work(seconds, watch)
    except SystemExit as error:
        raise RuntimeError(f"The environment or agent called sys.exit({error.code!r}).") from error


def _trainer_for(setup: Setup) -> type[Trainer]:
    # Importing Numba takes a second, which workers on the other engines need not spend.
    if setup.config.engine == "kernel":
        from leadline.engines.kernel.engine import KernelTrainer

        return KernelTrainer
    if setup.config.engine == "dense":
        from leadline.engines.dense.engine import DenseHostTrainer, DenseTrainer

        return DenseHostTrainer if setup.has_simulator else DenseTrainer
    return HostTrainer if setup.has_simulator else JaxTrainer
