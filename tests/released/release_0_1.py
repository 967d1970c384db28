"""What release 0.1.0 promised, written out. Never edit this to suit a later release."""

import contextlib
import io
import sys
from importlib.metadata import entry_points
from unittest import mock

NAMES = """Agent Dense Environment Explorer InputError OneHot ReplayAgent Step StoreError Task
describe estimate evaluate export fit load plan report reproduce run sensitivity setting sweep"""

# A default of ... is one that exists but has no spelling.
SIGNATURES = {
    "describe": lambda name=None: 0,
    "estimate": lambda study, *, out="leadline-results", workers=None, scheduler=None,
    keep_agents=False: 0,
    "evaluate": lambda path, env=None, *, agent=None, settings=None, episodes=100, seed=0,
    progress=True: 0,
    "export": lambda store, file: 0,
    "fit": lambda source=None, *, law="best-of-k": 0,
    "load": lambda store: 0,
    "plan": lambda source=None, *, hardness, probability=0.9, law=None: 0,
    "report": lambda store, *, progress=True: 0,
    "reproduce": lambda thesis, *, quick=False, seeds=None, mnist=None, out=None, workers=None,
    scheduler=None, progress=True: 0,
    "run": lambda agent, env, *, preset=None, settings=None, seeds=1, episodes=None, steps=None,
    until_discovery=False, milestones=False, until=None, engine="auto", out="leadline-results",
    workers=None, keep_agents=False, tensorboard=False, progress=True: 0,
    "sensitivity": lambda source, *, algorithm=None, environment=None, score="score",
    hyperparameters=None, seed_column=None, normalised=False, plot=None, reference=None: 0,
    "setting": lambda default, meaning, *, static=False, unrecorded_at=..., recorded=True,
    ge=None, gt=None, le=None, lt=None: 0,
    "sweep": lambda study, *, out="leadline-results", workers=None, scheduler=None,
    keep_agents=False, tensorboard=False, checkpoint_seconds=5.0, progress=True: 0,
    "Dense": lambda shape, dtype="float32": 0,
    "OneHot": lambda size: 0,
    "Task": lambda observations, actions: 0,
    "Step": lambda obs, reward, terminated, truncated=False, success=False, metrics=...: 0,
    "Explorer": lambda agent, observation_space, action_space, *, preset=None, settings=None,
    seed=0, planned_steps=100_000: 0,
    "Explorer.load": lambda path, agent=None: 0,
    "Explorer.act": lambda self, obs, *, explore=True: 0,
    "Explorer.observe": lambda self, obs, action, reward, next_obs, terminated,
    truncated=False: 0,
    "Explorer.q_values": lambda self, obs: 0,
    "Explorer.save": lambda self, path: 0,
    "ReplayAgent.new_torso": lambda self, key: 0,
    "ReplayAgent.new_replay": lambda self: 0,
    "ReplayAgent.optimiser": lambda self: 0,
    "ReplayAgent.descend": lambda self, weights, moments, gradient: 0,
}  # fmt: skip

FLAGS = {
    "run": """--preset --set --seeds=1 --episodes --steps --until-discovery --milestones --until
        --engine=auto --workers --out=leadline-results --keep-agents --tensorboard --json""",
    "sweep": """--out=leadline-results --workers --scheduler --dry-run --keep-agents --tensorboard
        --checkpoint-seconds=5.0 --json""",
    "reproduce": """--quick --check --seeds --mnist --out --workers --scheduler --dry-run --show
        --json""",
    "evaluate": "--agent --set --episodes=100 --seed=0 --json",
    "list": "--json",
    "fit": "--law=best-of-k --json",
    "plan": "--hardness --probability=0.9 --law --json",
    "sensitivity": """--algorithm --environment --score=score --hyperparameters --seed-column
        --normalised --plot --reference --json""",
    "report": "--json",
    "export": "--json",
}

_FIT = "agent group psi psi_interval r2 dispersion mse cells note env law"
FIELDS = {
    "results": """store runs reused discovered diverged failed engine env_steps member_updates
        train_seconds score final_return errors agents learnt episodes_to_learn bsuite_score""",
    "estimate": "runs reused to_do more_at_most engine workers seconds memory_bytes",
    "evaluation": "episodes score score_interval success_rate",
    "fit": _FIT,
    "refined fit": f"""{_FIT} worth worth_interval cooperation cooperation_interval ceiling
        ceiling_interval ceiling_width ceiling_width_interval held_out""",
    "held out": "test law ensemble_sizes cells mse deviance",
    "plan": """agent env group law hardness probability ensemble_size ensemble_size_interval
        safe_ensemble_size best_probability best_probability_interval greatest_hardness
        member_updates seconds safe_member_updates safe_seconds extrapolates warnings note""",
    "sensitivity": """algorithm per_environment cross_environment sensitivity dimensionality
        shared_settings settings environments hyperparameters per_environment_interval
        cross_environment_interval sensitivity_interval warning""",
    "table": """run_id config_id agent env seed engine episodes steps until_discovery checksum
        behaviour preset data hardness_setting status discovered discovery_step discovery_episode
        env_steps episodes_done member_updates score final_return seconds versions""",
}

PRESETS = ["scaling-study", "scaling-paper", "bayesian-study", "bsuite"]

_REPLAY = {
    "actors": 1, "discount": 0.99, "learning_rate": 0.001, "weight_decay": 0.0, "batch_size": 64,
    "replay_capacity": 100_000, "learning_starts": 500, "prefill_replay": False, "update_period": 4,
    "target_period": 200, "hidden_sizes": (64, 64), "activation": "relu", "weight_init": "uniform",
    "network": None,
}  # fmt: skip
_ENSEMBLE = dict(
    _REPLAY, ensemble_size=10, scale_learning_rate=False, mask_probability=1.0, reward_noise=0.0,
    double_q=False, shared_trunk=False, shared_batch=False, freeze_episodes=False,
    first_target="independent", diversity_probes=128,
)  # fmt: skip
DEFAULTS = {
    "dqn": dict(_REPLAY, epsilon_start=1.0, epsilon_end=0.02, epsilon_fraction=0.2, double_q=False),
    "bootstrapped-dqn": _ENSEMBLE,
    "prior-dqn": dict(_ENSEMBLE, target_period=100, prior_scale=3.0, prior_fan_in="active"),
    "bayesian-dqn": dict(
        _REPLAY, forgetting=0.1, prior_std=1.0, noise_std=0.2, posterior_period=500,
        posterior_batch=2000, sample_period=100, settling=0.0,
    ),
    "hyper-agent": dict(
        _REPLAY, batch_size=128, replay_capacity=200_000, learning_starts=128, update_period=1,
        target_period=2, weight_init="lecun", index_size=6, index_samples=5, prior_scale=1.0,
        reward_noise=0.0, recency=2.0, row_learning_rate=0.01,
    ),
    "deep-sea": {"size": 10, "stochastic": False, "action_map": "per-seed"},
    "cartpole": {},
    "cartpole-swingup": {"hardness": 8},
    "mnist": {"path": ""},
    "table:FILE": {"label": "", "rewards": (), "ignore": ()},
    "gymnasium:ID": {
        "max_episode_steps": 0, "options": "", "success_return": None, "hardness": None,
        "hardness_option": "size",
    },
    "gymnax:ID": {"options": "", "success_return": None},
    "bsuite:ID": {"log_dir": ""},
}  # fmt: skip


def assert_fields(result, kind):
    """`result` is what a function returned, or the object that `--json` printed for it."""
    has = result.__contains__ if isinstance(result, dict) else lambda name: hasattr(result, name)
    assert [name for name in FIELDS[kind].split() if not has(name)] == []


def command(line, status=0):
    """What the installed `leadline` command prints. It runs in this process, which is quicker."""
    (script,) = entry_points(group="console_scripts", name="leadline")
    printed, code = io.StringIO(), 0
    with mock.patch.object(sys, "argv", ["leadline", *line.split()]):
        try:
            with contextlib.redirect_stdout(printed):
                script.load()()
        except SystemExit as stop:
            code = stop.code or 0
    assert code == status, printed.getvalue()
    return printed.getvalue()
