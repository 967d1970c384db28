"""Published configurations, by name. An agent takes those of a preset's settings that it has."""

from collections.abc import Callable
from typing import Any, NamedTuple

from leadline.agents.dqn import DQN, PLAIN
from leadline.config import registry
from leadline.core.settings import settings_of
from leadline.errors import unknown
from leadline.records.run import Budget


class Preset(NamedTuple):
    agent: dict[str, Any]
    env: dict[str, Any]
    budget: Budget | None
    plain: bool = True  # Whether it takes `dqn` back to the textbook algorithm first.

    def for_agent(self, agent_class: type) -> dict[str, Any]:
        own = {name: x for name, x in self.agent.items() if name in settings_of(agent_class)}
        return PLAIN | own if self.plain and issubclass(agent_class, DQN) else own


_DEEP_SEAS = (registry.ENVS["deep-sea"], "leadline.envs.gymnasium_deep_sea:GymnasiumDeepSea")


def _scaling_study(deep_sea: bool) -> Preset:
    """The code behind Knyazhitskiy (2025), which produced its published numbers."""
    agent = {
        "actors": 24,
        "hidden_sizes": (24, 24),
        "activation": "gelu",
        "weight_init": "uniform",
        "discount": 0.99,
        "learning_rate": 2e-4,
        "scale_learning_rate": True,
        "weight_decay": 1e-4,
        "batch_size": 64,
        "replay_capacity": 10_000,
        "prefill_replay": True,
        "learning_starts": 0,
        "update_period": 24,
        "target_period": 50 * 24,
        "ensemble_size": 10,
        "prior_scale": 3.0,
        "first_target": "independent",
        "mask_probability": 1.0,
        "reward_noise": 0.0,
        "double_q": False,
        "shared_trunk": False,
        "shared_batch": False,
        "freeze_episodes": False,
        "prior_fan_in": "all",
        "diversity_probes": 128,
    }
    of_env = {"action_map": "scaling-study"} if deep_sea else {}
    return Preset(agent, of_env, Budget(episodes=50_000))


def _scaling_paper(deep_sea: bool) -> Preset:
    """The text of Knyazhitskiy (2025), and its code where the text is silent."""
    code = _scaling_study(deep_sea)
    text = {
        "hidden_sizes": (32, 32),
        "activation": "glu",
        "learning_rate": 3e-4,
        "batch_size": 128,
        "weight_decay": 1e-6,
        "target_period": 500,
        "diversity_probes": 64,
    }
    return code._replace(agent=code.agent | text)


def _bayesian_study(deep_sea: bool) -> Preset:
    """Schwartz (2025): one recipe for DeepSea, and another for CartPole and MNIST."""
    agent = {
        "actors": 1,
        "hidden_sizes": (120, 84),
        "activation": "relu",
        "weight_init": "lecun",
        "discount": 0.99,
        "learning_rate": 2.5e-4,
        "weight_decay": 0.0,
        "prefill_replay": False,
        "learning_starts": 10_000,
        "target_period": 500,
        "first_target": "copy",
        "double_q": False,
        "epsilon_start": 1.0,
        "forgetting": 0.01,
        "prior_std": 0.5,
        "noise_std": 0.8,
        "posterior_period": 1000,
        "posterior_batch": 2000,
        "sample_period": 100,
    }
    if deep_sea:
        agent |= {"replay_capacity": 100_000, "batch_size": 32, "update_period": 4}
        agent |= {"epsilon_end": 0.01, "epsilon_fraction": 0.1}
        return Preset(agent, {"action_map": "bsuite"}, Budget(steps=1_000_000))
    agent |= {"replay_capacity": 10_000, "batch_size": 128, "update_period": 10}
    agent |= {"epsilon_end": 0.05, "epsilon_fraction": 0.5}
    return Preset(agent, {}, Budget(steps=500_000))


def _bsuite(deep_sea: bool) -> Preset:
    """The default agent of bsuite's `boot_dqn` (Osband et al. 2020), and its budget on DeepSea."""
    agent = _scaling_study(deep_sea).agent | {
        "actors": 1,
        "ensemble_size": 20,
        "hidden_sizes": (50, 50),
        "activation": "relu",
        "weight_init": "truncated",
        "prior_scale": 5.0,
        "learning_rate": 1e-3,
        "scale_learning_rate": False,
        "weight_decay": 0.0,
        "batch_size": 128,
        "shared_batch": True,
        "prefill_replay": False,
        "learning_starts": 128,
        "update_period": 1,
        "target_period": 4,
        "freeze_episodes": True,
    }
    if deep_sea:
        return Preset(agent, {"action_map": "bsuite"}, Budget(episodes=10_000))
    return Preset(agent, {}, None)


def _tuned(deep_sea: bool) -> Preset:
    """The settings that steady `dqn`, and a soft target, for any replay agent."""
    steady = {name: settings_of(DQN)[name].default for name in PLAIN if name != "recency"}
    return Preset(steady | {"batch_size": 64, "target_rate": 0.02}, {}, None, plain=False)


def _plain(deep_sea: bool) -> Preset:
    """The textbook DQN, with nothing to steady it."""
    return Preset(PLAIN | {"batch_size": 64}, {}, None)


PRESETS: dict[str, Callable[[bool], Preset]] = {
    "scaling-study": _scaling_study,
    "scaling-paper": _scaling_paper,
    "bayesian-study": _bayesian_study,
    "bsuite": _bsuite,
    "tuned": _tuned,
    "plain": _plain,
}


def is_deep_sea(cls: type, env: Any = None) -> bool:
    """In whichever library it is written, which only the built environment can tell."""
    names = [*getattr(env, "lineage", ()), *(f"{x.__module__}:{x.__name__}" for x in cls.__mro__)]
    if names[0] in (registry.FAMILIES["bsuite:ID"], registry.FAMILIES["gymnax:ID"]):
        return env.source.startswith(("deep_sea", "DeepSea-bsuite"))
    return any(name in _DEEP_SEAS for name in names)


def find_preset(name: str | None, deep_sea: bool) -> Preset:
    if not name:
        return Preset({}, {}, None, plain=False)
    if name not in PRESETS:
        raise unknown("preset", name, PRESETS)
    return PRESETS[name](deep_sea)
