"""What there is to choose from: names, presets and settings."""

import inspect
import pkgutil
from typing import Any

from leadline.config import registry
from leadline.config.presets import PRESETS
from leadline.core.agent import Agent
from leadline.core.environment import Problem
from leadline.core.settings import settings_of
from leadline.errors import unknown
from leadline.records.run import Budget

_ENVS = registry.ENVS | registry.FAMILIES


def _summary(thing: Any) -> str:
    return (inspect.getdoc(thing) or "").partition("\n\n")[0].replace("\n", " ")


def describe(name: str | None) -> dict[str, Any]:
    if name is None:
        return {
            "agents": {k: _summary(pkgutil.resolve_name(v)) for k, v in registry.PLAYERS.items()},
            "environments": {k: _summary(pkgutil.resolve_name(v)) for k, v in _ENVS.items()},
            "presets": {k: _summary(v) for k, v in PRESETS.items()},
        }
    if name in PRESETS:
        cases = {"on deep-sea": PRESETS[name](True), "elsewhere": PRESETS[name](False)}
        values = {
            case: {f"agent.{k}": v for k, v in preset.agent.items()}
            | {f"env.{k}": v for k, v in preset.env.items()}
            | {k: v for k, v in vars(preset.budget or Budget()).items() if v}
            for case, preset in cases.items()
        }
        return {"name": name, "summary": _summary(PRESETS[name]), "values": values}
    cls = _find(name)
    owner = "agent" if issubclass(cls, Agent) else "env"
    settings = [
        {"name": f"{owner}.{setting.name}", "default": setting.default, "meaning": setting.meaning}
        for setting in settings_of(cls).values()
    ]
    return {"name": name, "summary": _summary(cls), "settings": settings}


def _find(name: str) -> type:
    if cls := registry.family(name.partition(":")[0]):
        return cls
    named = registry.PLAYERS | registry.ENVS
    if name not in named and ":" not in name:
        raise unknown("agent, environment or preset", name, {*named, *_ENVS, *PRESETS})
    return registry.find_class(name, "agent or environment", (Agent, Problem), named)
