from .api.results import (
    export as export,
    fit as fit,
    load as load,
    plan as plan,
    report as report,
    sensitivity as sensitivity,
)
from .api.studies import (
    describe as describe,
    estimate as estimate,
    evaluate as evaluate,
    reproduce as reproduce,
    run as run,
    sweep as sweep,
)
from .core.agent import Agent as Agent
from .core.environment import Environment as Environment, Step as Step
from .core.settings import setting as setting
from .core.task import Dense as Dense, OneHot as OneHot, Task as Task
from .errors import InputError as InputError, StoreError as StoreError
from .parts.replay_agent import ReplayAgent as ReplayAgent
from .trained.explorer import Explorer as Explorer
