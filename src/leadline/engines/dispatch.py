"""Choosing an engine, and doing a job on it."""

from collections.abc import Callable, Sequence

from leadline.core.agent import Agent
from leadline.core.environment import HostEnvironment, Problem
from leadline.engines.host.engine import HostTrainer
from leadline.engines.jax.engine import JaxTrainer
from leadline.engines.job import Done, Run
from leadline.engines.kernel.adapters import declined_because
from leadline.engines.trainer import Trainer
from leadline.errors import InputError, unknown

ENGINES = ("auto", "kernel", "jax", "host")


def choose_engine(asked: str, agent: Agent, env: Problem, keep_agents: bool) -> str:
    """The engine asked for, or for `auto` the fastest that applies."""
    if asked not in ENGINES:
        raise unknown("engine", asked, ENGINES)
    general = "host" if isinstance(env, HostEnvironment) else "jax"
    declined = "it does not keep trained agents" if keep_agents else declined_because(agent, env)
    if asked == "auto":
        return general if declined else "kernel"
    if asked == "kernel" and declined:
        raise InputError(f"The CPU kernel cannot do this run: {declined}. Use --engine {general}.")
    if asked not in ("kernel", general):
        language = "plain Python" if general == "host" else "JAX"
        raise InputError(
            f"The {asked} engine cannot step an environment written in {language}. "
            f"Use --engine {general}."
        )
    return asked


def work(
    runs: Sequence[Run], seconds: float, watch: Callable[[float], bool] = lambda _: False
) -> Done:
    """Advances runs of one shape for about so many seconds. See `Trainer.work`."""
    try:
        return _trainer_for(runs[0].setup.config.engine)(runs).work(seconds, watch)
    except SystemExit as error:
        raise RuntimeError(f"The environment or agent called sys.exit({error.code!r}).") from error


def _trainer_for(engine: str) -> type[Trainer]:
    if engine == "kernel":
        # Importing Numba takes a second, which workers on the other engines need not spend.
        from leadline.engines.kernel.engine import KernelTrainer

        return KernelTrainer
    return JaxTrainer if engine == "jax" else HostTrainer
