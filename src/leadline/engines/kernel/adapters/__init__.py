"""One adapter for each agent that the kernel runs. Importing them does not import Numba."""

from leadline.agents.bayesian_dqn import BayesianDQN
from leadline.agents.dqn import DQN
from leadline.agents.ensembles import BootstrappedDQN, PriorDQN
from leadline.core.agent import Agent
from leadline.core.environment import FiniteBandit, FiniteEnvironment, Problem
from leadline.engines.kernel.adapters.agents import BayesianAdapter, DQNAdapter, EnsembleAdapter
from leadline.engines.kernel.adapters.base import Adapter

# By exact class, since a subclass may have changed anything.
ADAPTERS: dict[type, type[Adapter]] = {
    DQN: DQNAdapter,
    BootstrappedDQN: EnsembleAdapter,
    PriorDQN: EnsembleAdapter,
    BayesianDQN: BayesianAdapter,
}


def adapter_for(agent: Agent) -> Adapter:
    return ADAPTERS[type(agent)](agent)


def declined_because(agent: Agent, env: Problem) -> str | None:
    """Why the kernel cannot do a run, or None if it can."""
    if reason := _beyond_its_tables(env):
        return reason
    if type(agent) not in ADAPTERS:
        return "it implements only dqn, bootstrapped-dqn, prior-dqn and bayesian-dqn"
    return adapter_for(agent).declined_because()


def _beyond_its_tables(env: Problem) -> str | None:
    # A subclass that inherits the tables may have changed the rules.
    if isinstance(env, FiniteBandit) and "model" in vars(type(env)):
        return None
    if not isinstance(env, FiniteEnvironment) or env.episode_length is None:
        return "it needs mnist or a finite-state environment such as deep-sea"
    tabulated = next(cls for cls in type(env).__mro__ if "model" in vars(cls))
    subclasses = type(env).__mro__[: type(env).__mro__.index(tabulated)]
    if any({"step", "reset"} & vars(cls).keys() for cls in subclasses):
        return f"it would play {tabulated.__name__}'s own rules, which this subclass changes"
    return None
