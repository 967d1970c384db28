"""Reading the runs, checkpoints and saved agents of earlier formats."""

import json
import re
from typing import Any

import numpy as np
import pyarrow as pa

Arrays = dict[str, np.ndarray]

# Each built-in setting that came after its class, with the value that computes what came before.
# A record that lacks one has this value, and so a run at this value is recorded without it.
_ADDED_SETTINGS = {
    "n_step": 1,
    "normalise_observations": False,
    "recency": 1.0,
    "normalise_rewards": False,
    "correct_returns": False,
    "memory": False,
    "embedding_size": 0,
    "episodic_novelty": False,
    "brake": False,
    "avoid_loops": False,
    "rehearse": False,
    "layer_norm": False,
    "target_rate": 0.0,
    "final_rate_share": 1.0,
    "max_gradient_norm": 0.0,
    "shared_batch": False,
    "freeze_episodes": False,
    "prior_fan_in": "all",
    "settling": 0.0,
    "columns": (),
    "wrappers": (),
    "reset_options": "",
    "hardness": None,
    "hardness_option": "size",
    "name": "",
    "action_mask": False,
}
_ENGINES_NAMES = {
    "^ledger/": "metrics/",
    "^state/mind/": "state/agent/",
    "^state/scene/": "state/env/",
    "^state/belief/": "state/posterior/",
}
_LEARNERS_NAMES = {
    "learner/moments/": "learner/opt_state/",
    "learner/torso/": "learner/online/",
    "learner/target_(torso|mean)": r"learner/target/\1",
    "replay/items/transition/": "replay/items/",
    "replay/items/(mask|noise|direction)$": r"replay/items/extras/\1",
}


def added_settings(cls: type) -> dict[str, Any]:
    """The values that a stored record means by leaving out settings of this class."""
    built_in = (vars(base) for base in cls.__mro__ if base.__module__.startswith("leadline."))
    fields = {name for base in built_in for name in base.get("__dataclass_fields__", ())}
    return {name: value for name, value in _ADDED_SETTINGS.items() if name in fields}


def with_later_columns(rows: pa.Table) -> pa.Table:
    if "caveat" not in rows.column_names:
        configs = rows["config_id"].combine_chunks().dictionary_encode().indices
        firsts = rows.take(np.unique(configs.to_numpy(), return_index=True)[1])
        facts = firsts.select(["agent", "env", "settings", "checksum", "preset"]).to_pylist()
        derived = [_checksums_and_caveat(**row) for row in facts]
        for index, name in enumerate(("env_checksum", "agent_checksum", "caveat")):
            texts = pa.array([row[index] for row in derived], pa.string())
            rows = rows.append_column(name, texts.take(configs))
    for name in ("notes", "own", "held", "imports"):
        if name not in rows.column_names:
            rows = rows.append_column(name, pa.repeat("", len(rows)))
    return rows


def _checksums_and_caveat(
    agent: str, env: str, settings: str, checksum: str, preset: str
) -> tuple[str, str, str]:
    """Format 1 joined the checksum of the data to one for each class that was not built in."""
    network = json.loads(settings).get("agent.network")
    parts = checksum.split("-") if checksum else []
    own_network, own_env, own_agent = (
        parts.pop() if _is_a_class(name) and parts and len(parts[-1]) == 16 else ""
        for name in (network, env, agent)
    )
    fault = ""
    if env.startswith("gymnasium:"):
        fault = "rebuilt, reseeded or cut short Gymnasium environments, and could confuse two"
    elif own_network or own_env or own_agent:
        fault = "could miss a change in your own code or data"
    elif preset == "bayesian-study" and env.startswith(("bsuite:deep_sea", "gymnax:DeepSea")):
        fault = "gave this DeepSea the preset's recipe for CartPole"
    return (
        "-".join(filter(None, [*parts, own_env])),
        "-".join(filter(None, [own_agent, own_network])),
        fault and f"Made by Leadline 0.1.0, which {fault}.",
    )


def _is_a_class(name: object) -> bool:
    built_in = "leadline.", "table:", "gymnasium:", "gymnax:", "bsuite:"
    return isinstance(name, str) and ":" in name and not name.startswith(built_in)


def _renamed(arrays: Arrays, names: dict[str, str]) -> Arrays:
    for old, new in names.items():
        arrays = {re.sub(old, new, name): array for name, array in arrays.items()}
    return arrays


def from_format_1(arrays: Arrays) -> Arrays:
    arrays = _renamed(arrays, _ENGINES_NAMES)
    # A user's own learner may have the old names still, so those stay beside the new ones.
    arrays = _renamed(arrays, _LEARNERS_NAMES) | arrays
    # Truncation was not stored. One-step returns, the only kind there was, do not depend on it.
    never_truncated = {
        name.removesuffix("terminated") + "truncated": np.zeros_like(array)
        for name, array in arrays.items()
        if name.endswith("/terminated")
    }
    return never_truncated | arrays


def with_later_arrays(arrays: Arrays) -> Arrays:
    """Version 0.2 kept scales as running moments and maxima, and its scout-dqn had fewer parts."""
    added: dict[str, Any] = {}
    for name, array in arrays.items():
        agent, _, field = name.rpartition("learner/")
        new: dict[str, Any] = {}
        if field == "moments/squares":
            parts = (arrays[name.replace("squares", x)] for x in ("count", "mean", "low", "high"))
            new = _spread(array, *parts)
        elif field == "returns/running":
            most = np.full(2, np.inf, np.float32)
            new = {"returns/rose": np.int32(0), "returns/least": -most, "returns/most": most}
            new |= {"shocks/slots": np.zeros(64, np.int32), "shocks/share": np.float32(0)}
        elif field == "search/paid" and f"{agent}actors" in arrays:
            places, zero = arrays[f"{agent}actors"], np.float32(0)
            added[f"{agent}actors/place"] = places
            added[f"{agent}actors/trail"] = np.zeros((len(places), 64), np.uint32)
            new = {"search/steps": np.int32(0), "futile_loops": False, "brake/ready": False}
            new |= {"brake/mean": zero, "brake/deviation": zero, "brake/share": np.float32(1)}
            new |= {"search/way": np.array([1, 0], np.int32), "flatness": np.float32(1)}
            new["search/earned_in"] = np.zeros(len(places), np.int32)
        added |= {f"{agent}learner/{part}": x for part, x in new.items()}
    return {name: np.asarray(x) for name, x in added.items()} | arrays


def _spread(squares: Any, count: Any, mean: Any, low: Any, high: Any) -> Arrays:
    if mean.ndim == 3:
        shift, scale = low.min(), high.max() - low.min()
    else:
        shift, scale = mean, np.maximum(np.sqrt(squares / max(count, 1)), (high - low) / 6)
    spread = {"shift": shift, "scale": np.where(scale > 0, scale, 1), "surveys": count // 256}
    return {f"spread/{name}": np.full(mean.shape, x, np.float32) for name, x in spread.items()}
