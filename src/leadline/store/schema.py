"""A run as a row of Parquet."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from leadline.records.outcome import Outcome, Status
from leadline.records.run import Config
from leadline.store.files import FORMAT

_TEXT, _COUNT, _NUMBER, _FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()
SCHEMA = pa.schema(
    {
        "format": _COUNT,
        **dict.fromkeys(("run_id", "config_id", "agent", "env"), _TEXT),
        "seed": _COUNT,
        **dict.fromkeys(("engine", "settings"), _TEXT),
        **dict.fromkeys(("episodes", "steps"), _COUNT),
        "until_discovery": _FLAG,
        "checksum": _TEXT,
        "behaviour": _COUNT,
        **dict.fromkeys(("preset", "data", "hardness_setting", "status"), _TEXT),
        "discovered": _FLAG,
        **dict.fromkeys(("discovery_step", "discovery_episode", "env_steps"), _COUNT),
        **dict.fromkeys(("episodes_done", "member_updates"), _COUNT),
        **dict.fromkeys(("score", "final_return", "seconds"), _NUMBER),
        **dict.fromkeys(("versions", "notes"), _TEXT),
        **dict.fromkeys(("env_checksum", "agent_checksum", "caveat"), _TEXT),
        **dict.fromkeys(("own", "held", "imports"), _TEXT),
        "metrics": pa.map_(_TEXT, _NUMBER),
        "curves": pa.map_(_TEXT, pa.list_(pa.float32())),
    }
)
_LABELS = (
    *("agent", "env", "engine", "checksum", "env_checksum", "agent_checksum", "behaviour"),
    *("preset", "data", "hardness_setting"),
)
LIGHT_COLUMNS = [name for name in SCHEMA.names if name != "curves"]


def to_row(
    config: Config,
    seed: int,
    outcome: Outcome | None = None,
    versions: str = "",
    marks: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """The row of a run, or without an outcome, of a run that is only asked for."""
    row = {
        **{name: getattr(config, name) for name in _LABELS},
        **dict.fromkeys(("notes", "caveat"), ""),
        "format": FORMAT,
        "run_id": config.run_id(seed),
        "config_id": config.id,
        "seed": seed,
        "settings": config.shareable_json,
        "versions": versions,
        "own": config.user_code,
        "held": json.dumps(config.held) if config.held else "",
        "imports": json.dumps(marks, sort_keys=True) if marks else "",
        "episodes": config.budget.episodes,
        "steps": config.budget.steps,
        "until_discovery": config.budget.may_stop,
    }
    undiscovered = False if config.has_success else None
    if outcome is None:
        return row | {"status": str(Status.MISSING), "discovered": undiscovered, "metrics": {}}
    facts = {field.name: getattr(outcome, field.name) for field in dataclasses.fields(outcome)}
    curves = {name: curve.astype(np.float32) for name, curve in outcome.curves.items()}
    verdict = {"status": str(outcome.status), "discovered": outcome.discovered or undiscovered}
    return row | facts | verdict | {"curves": curves, "notes": "\n".join(outcome.notes)}
