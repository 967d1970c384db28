"""Recognising rows that a bandit has already learnt from."""

import numpy as np
import pandas as pd

from leadline.bandit.columns import Contexts
from leadline.bandit.history import Outcomes, joined
from leadline.bandit.knowledge import Knowledge

# A batch is remembered if chance could not repeat it: in any order if it has this many different
# rows, and otherwise in its own order, if that holds this many bits.
_DISTINCT_ROWS, _BITS = 30, 48
_REMEMBERED, _LONG_BATCH = 2000, 100


def hashes(contexts: Contexts, *more: np.ndarray) -> np.ndarray:
    """One for each row. Numbers are rounded, since a trip through text may change them."""
    total = np.zeros(len(contexts.numbers), np.uint64)
    for column in (*contexts.numbers.T, *contexts.words.T, *more):
        if column.dtype != object:
            bits = (column.astype(float) + 0.0).view(np.uint64)
            column = (bits + np.uint64(2**11)) >> np.uint64(12)
        total = pd.util.hash_array(total) + pd.util.hash_array(column)
    return total


def remembering(batches: tuple[int, ...], new: Outcomes) -> tuple[int, ...]:
    rows, placed = _terms(new)
    counts = np.unique(rows, return_counts=True)[1]
    if counts @ np.log2(new.rows / counts) < _BITS:
        return batches
    return (*batches, int((rows if len(counts) >= _DISTINCT_ROWS else placed).sum()))[-_REMEMBERED:]


def repeated_rows(known: Knowledge, new: Outcomes) -> int:
    """How many rows at the start or the end of `new` are a remembered batch, or the latest rows."""
    (rows, placed), marks = _terms(new), np.array(known.batches, np.uint64)
    if known.seen and known.history and new.rows >= _LONG_BATCH:
        latest = _terms(joined(known.history).at(slice(-1, -new.rows - 1, -1)))[0]
        varied = (~pd.Series(latest).duplicated()).cumsum() >= _DISTINCT_ROWS
        marks = np.append(marks, latest.cumsum()[varied])
    sums = np.array([rows.cumsum(), rows[::-1].cumsum(), placed.cumsum()])
    return int(np.isin(sums, marks).nonzero()[1].max(initial=-1)) + 1


def overlap(history: Outcomes, log: Outcomes) -> bool:
    """Whether a log's contexts have the actions that they had in `history` more than by chance."""
    pairs, first = np.unique(hashes(history.contexts, history.actions), return_index=True)
    contexts, tried = np.unique(hashes(history.contexts)[first], return_counts=True)
    chance = pd.Series(tried, contexts).reindex(hashes(log.contexts), fill_value=0).to_numpy()
    found = np.isin(hashes(log.contexts, log.actions), pairs) / log.probabilities
    # A new draw repeats each earlier action with its probability, so `found` averages `chance`.
    variance = np.maximum((found - chance) ** 2, found * (found - chance))
    return bool((found - chance).sum() > 4 * np.sqrt(variance.sum()))


def _terms(new: Outcomes) -> tuple[np.ndarray, np.ndarray]:
    rows = hashes(new.contexts, new.actions, new.rewards)
    return rows, pd.util.hash_array(rows + np.arange(new.rows, dtype=np.uint64))
