"""Rows of Parquet as the table of runs."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from leadline.records.columns import OUTCOME, REQUEST
from leadline.records.private import shareable


def to_frame(rows: pa.Table) -> pd.DataFrame:
    """The table of runs that `records.columns` describes."""
    fixed = rows.select([*REQUEST, *OUTCOME]).to_pandas(
        types_mapper={pa.int64(): pd.Int64Dtype()}.get
    )
    flags = "boolean" if rows["discovered"].null_count else "bool"
    fixed = fixed.astype({"seed": "int64", "behaviour": "int64", "discovered": flags})
    return pd.concat([fixed, _settings(rows["settings"]), _metrics(rows["metrics"])], axis=1)


def _settings(texts: pa.ChunkedArray) -> pd.DataFrame:
    """Earlier releases stored secrets and folders as they were."""
    coded = texts.combine_chunks().dictionary_encode()
    distinct = [
        {name: ",".join(map(str, x)) if isinstance(x, list) else x for name, x in values.items()}
        for values in map(json.loads, map(shareable, coded.dictionary.to_pylist()))
    ]
    table = pd.DataFrame(distinct, index=range(len(distinct))).sort_index(axis=1)
    return table.take(coded.indices.to_numpy()).reset_index(drop=True)


def _metrics(maps: pa.ChunkedArray) -> pd.DataFrame:
    pairs = pa.list_(pa.struct([pa.field("key", pa.string(), False), ("value", pa.float64())]))
    lists = maps.cast(pairs).combine_chunks()
    names, values = lists.flatten().flatten()
    coded = names.dictionary_encode()
    table = np.full((len(lists), len(coded.dictionary)), np.nan)
    table[pc.list_parent_indices(lists).to_numpy(), coded.indices.to_numpy()] = values.to_numpy()
    return pd.DataFrame(table, columns=coded.dictionary.to_pylist()).sort_index(axis=1)
