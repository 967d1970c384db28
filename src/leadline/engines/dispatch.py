"""Choosing an engine, and doing a job on it."""

from collections.abc import Callable, Sequence

from leadline.core.agent import Agent
from leadline.core.environment import Problem
from leadline.engines.jax.engine import JaxTrainer
from leadline.engines.jax.simulated import SimulatorTrainer
from leadline.engines.job import Done, Run, Setup
from leadline.engines.kernel.adapters import declined_because
from leadline.engines.trainer import Trainer
from leadline.errors import InputError, unknown
from leadline.parts.baselines import answering

ENGINES = ("auto", "kernel", "jax")


def choose_engine(asked: str, agent: Agent, env: Problem, has_parent: bool = False) -> str:
    """The engine asked for. `auto` is the kernel wherever that applies."""
    if asked not in ENGINES:
        raise unknown("engine", asked, ENGINES)
    if asked == "jax":
        return asked
    reason = "it cannot start from a saved agent" if has_parent else declined_because(agent, env)
    if reason and asked == "kernel":
        raise InputError(f"The CPU kernel cannot do this run: {reason}. Use --engine jax.")
    return "jax" if reason else "kernel"


def work(
    runs: Sequence[Run], seconds: float, watch: Callable[[float], bool] = lambda _: False
) -> Done:
    """Advances runs of one shape for about so many seconds. See `Trainer.work`."""
    try:
        with answering(runs[0].setup.agent, runs[0].seed):
            return _trainer_for(runs[0].setup)(runs).work(seconds, watch)
    except SystemExit as error:
        raise RuntimeError(f"The environment or agent called sys.exit({error.code!r}).") from error


def _trainer_for(setup: Setup) -> type[Trainer]:
    if setup.on_a_kernel:
        # Importing Numba takes a second, which workers on the other engine need not spend.
        from leadline.engines.kernel.engine import KernelTrainer

        return KernelTrainer
    return SimulatorTrainer if setup.has_simulator else JaxTrainer
