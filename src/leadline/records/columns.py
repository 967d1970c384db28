"""The table of runs, which the store returns and the analyses take.

It has one row per run: the columns below, one column per setting (`agent.NAME`, `env.NAME`;
empty where a run has no such setting or leaves a later one off, and text such as "24,24" for a
list), and one per metric (see `Outcome`). A run that was asked for but never finished has status
"missing" and no outcome.
"""

import pandas as pd

# docs/formats.md gives their meanings. Texts that do not apply are empty strings.
REQUEST = (
    *("run_id", "config_id", "agent", "env", "seed", "engine", "episodes", "steps"),
    *("until_discovery", "checksum", "behaviour", "preset", "data", "hardness_setting"),
    *("env_checksum", "agent_checksum", "caveat"),
)
OUTCOME = (
    *("status", "discovered", "discovery_step", "discovery_episode", "env_steps", "episodes_done"),
    *("member_updates", "score", "final_return", "seconds", "versions", "notes"),
)


def setting_columns(runs: pd.DataFrame) -> list[str]:
    return [name for name in runs.columns if name.startswith(("agent.", "env."))]
