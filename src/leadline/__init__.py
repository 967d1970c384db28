"""Deep exploration in reinforcement learning.

The names in `__all__` are the public interface. Each is imported when it is first used, so that
the command line starts quickly and results can be analysed without JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from leadline.api.results import export, fit, load, plan, report, sensitivity
    from leadline.api.training import describe, estimate, evaluate, reproduce, run, sweep
    from leadline.core.agent import Agent
    from leadline.core.environment import Environment, Step
    from leadline.core.settings import setting
    from leadline.core.task import Dense, OneHot, Task
    from leadline.errors import InputError, StoreError
    from leadline.parts.replay_agent import ReplayAgent
    from leadline.studies.explorer import Explorer

__all__ = [
    "Agent",
    "Dense",
    "Environment",
    "Explorer",
    "InputError",
    "OneHot",
    "ReplayAgent",
    "Step",
    "StoreError",
    "Task",
    "describe",
    "estimate",
    "evaluate",
    "export",
    "fit",
    "load",
    "plan",
    "report",
    "reproduce",
    "run",
    "sensitivity",
    "setting",
    "sweep",
]

_HOMES = {
    "api.results": ("export", "fit", "load", "plan", "report", "sensitivity"),
    "api.training": ("describe", "estimate", "evaluate", "reproduce", "run", "sweep"),
    "core.agent": ("Agent",),
    "core.environment": ("Environment", "Step"),
    "core.settings": ("setting",),
    "core.task": ("Dense", "OneHot", "Task"),
    "errors": ("InputError", "StoreError"),
    "parts.replay_agent": ("ReplayAgent",),
    "studies.explorer": ("Explorer",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"leadline.{home}"), name)
    raise AttributeError(f"module 'leadline' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
