"""Reading the runs, checkpoints and saved agents of earlier formats."""

import re

import numpy as np
import pyarrow as pa

Arrays = dict[str, np.ndarray]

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


def with_later_columns(rows: pa.Table) -> pa.Table:
    if "notes" not in rows.column_names:
        rows = rows.append_column("notes", pa.repeat("", len(rows)))
    return rows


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
