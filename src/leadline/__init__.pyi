from . import testing as testing
from .agents.bayesian_dqn import BayesianDQN as BayesianDQN
from .agents.dqn import DQN as DQN
from .agents.ensembles import BootstrappedDQN as BootstrappedDQN, PriorDQN as PriorDQN
from .agents.hyper_agent import HyperAgent as HyperAgent
from .agents.scout_dqn import ScoutDQN as ScoutDQN
from .api.results import (
    export as export,
    figures as figures,
    fit as fit,
    load as load,
    load_curves as load_curves,
    plan as plan,
    report as report,
    sensitivity as sensitivity,
)
from .api.studies import (
    describe as describe,
    estimate as estimate,
    evaluate as evaluate,
    import_runs as import_runs,
    reproduce as reproduce,
    run as run,
    sweep as sweep,
)
from .bandit.assessment import assess as assess
from .bandit.bandit import Bandit as Bandit
from .core.agent import Agent as Agent, Clock as Clock
from .core.environment import Environment as Environment, Step as Step
from .core.settings import setting as setting
from .core.task import Dense as Dense, OneHot as OneHot, Task as Task
from .core.transition import Transition as Transition
from .errors import InputError as InputError, StoreError as StoreError
from .parts.learner import LearnerState as LearnerState
from .parts.networks import Architecture as Architecture, QNetwork as QNetwork
from .parts.normalisers import Returns as Returns, Spread as Spread
from .parts.optimiser import adamw as adamw, gradient_step as gradient_step
from .parts.replay import Replay as Replay
from .parts.replay_agent import ReplayAgent as ReplayAgent
from .parts.td import (
    Batch as Batch,
    decision_stats as decision_stats,
    greedy_value as greedy_value,
    td_target as td_target,
    value_of as value_of,
)
from .trained.explorer import Explorer as Explorer
