"""The columns of the table of runs, beside those for settings and metrics."""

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
