"""A store's curves, for plots of one's own."""

import os

import pandas as pd

from leadline.store.curve_table import curve_table
from leadline.store.folder import Store


def load_curves(store: str | os.PathLike[str]) -> pd.DataFrame:
    """A store's curves, with a row for each `value` of each `curve` at each `step`.

    Each row also has its run's `run_id`, `config_id`, `agent`, `env` and `seed`, and the settings
    that vary.
    """
    opened = Store.existing(store)
    runs = opened.table()
    return curve_table(runs, opened.curves(list(runs["run_id"])))
