"""The table of runs, which the store returns and the analyses take.

It has one row per run: the columns below, one column per setting (`agent.NAME`, `env.NAME`;
empty where a run has no such setting, and text such as "24,24" for a list), and one per metric
(see `Outcome`). A run that was asked for but never finished has status "missing" and no outcome.
"""

import pandas as pd

# What was asked for. Texts that do not apply are empty strings.
REQUEST = {
    "run_id": "Identity of the run",
    "config_id": "Identity of everything but the seed",
    "agent": "Agent name",
    "env": "Environment name",
    "seed": "Seed",
    "engine": "kernel, jax or host",
    "episodes": "Budget in episodes, or empty",
    "steps": "Budget in environment steps, or empty",
    "until_discovery": "Whether the run was to stop at its discovery, or at a milestone after it",
    "checksum": "Checksum of the user's data and code, if any",
    "behaviour": "Version of what the settings compute",
    "preset": "Preset that the settings started from",
    "data": "Description of the data, such as '5,000 images'",
    "hardness_setting": "The setting that is this environment's hardness, such as env.size",
}

OUTCOME = {
    "status": "finished, stopped (at discovery or a milestone), diverged or missing",
    "discovered": "Whether the goal was found",
    "discovery_step": "Environment steps up to and including the discovery",
    "discovery_episode": "Episodes begun up to the discovery",
    "env_steps": "Environment steps taken within the budget",
    "episodes_done": "Episodes completed within the budget",
    "member_updates": "Gradient steps, summed over ensemble members",
    "score": "Mean episode return; empty unless the run finished",
    "final_return": "The same over the last tenth of the run",
    "seconds": "Training time on its worker, without compilation",
    "versions": "Versions of Leadline and its numerical libraries, and the device",
}


def setting_columns(runs: pd.DataFrame) -> list[str]:
    return [name for name in runs.columns if name.startswith(("agent.", "env."))]
