"""The table of runs as the analyses take it, whichever release wrote it."""

import numpy as np
import pandas as pd

from leadline.records.outcome import Status

# Holds "earlier" for a run with a caveat, which keeps it apart from those without.
RELEASE = "release"
# Only runs that were evaluated during training have this.
GREEDY = "final_greedy_return"
# Each return's twin from beneath any reward wrappers, for the runs that have one.
RAW = {
    GREEDY: "final_greedy_raw_return",
    "final_return": "final_raw_return",
    "score": "mean_raw_return",
}
LATER_COLUMNS = ["env_checksum", "agent_checksum", "caveat"]


def distinct_columns(runs: pd.DataFrame) -> pd.DataFrame:
    """A metric that has the name of an earlier column becomes `metric_NAME`."""
    names = runs.columns
    return runs.set_axis(names.where(~names.duplicated(), "metric_" + names.astype(str)), axis=1)


def standardised(runs: pd.DataFrame) -> pd.DataFrame:
    """Fills in the columns that older tables lack, and makes `discovered` a plain flag.

    `undefined` then marks the finished runs whose environment signals no success.
    """
    if "undefined" in runs and RELEASE in runs:
        return runs
    runs = distinct_columns(runs).reset_index(drop=True)
    texts = runs.reindex(columns=LATER_COLUMNS).astype(object)
    texts["env_checksum"] = texts["env_checksum"].where(pd.notna, runs["checksum"])
    runs = runs.assign(**texts.where(pd.notna, ""))
    runs[RELEASE] = np.where(runs["caveat"] == "", "", "earlier")

    silent = runs["discovered"].isna() & runs["status"].isin([Status.FINISHED, Status.STOPPED])
    runs["discovered"] = runs["discovered"].astype("boolean").fillna(False).astype(bool)
    # Some environments speak only on success. Once one has, its silence in other runs is failure.
    alike = runs.groupby(["agent", "env", "env_checksum", RELEASE], observed=True)
    return runs.assign(undefined=silent & ~alike["discovered"].transform("any").astype(bool))
