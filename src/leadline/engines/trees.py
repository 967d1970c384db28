"""Trees of arrays as flat dictionaries, which can be stored without a pickle."""

from typing import Any

import jax
import numpy as np

from leadline.core.keys import HASHED
from leadline.engines.job import Arrays


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


def is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(getattr(leaf, "dtype", np.dtype(int)), jax.dtypes.prng_key)


def flatten(tree: Any) -> Arrays:
    """Copies of the leaves, each under its path."""
    return {
        _name(path): np.array(jax.random.key_data(leaf) if is_key(leaf) else leaf)
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def unflatten(like: Any, arrays: Arrays) -> Any:
    """A tree with the structure of `like`, from what `flatten` made of such a tree."""

    def fetch(path: Any, leaf: Any) -> Any:
        array: Any = arrays[_name(path)]
        return jax.random.wrap_key_data(array, impl=HASHED) if is_key(leaf) else array

    return jax.tree.map_with_path(fetch, like)


def nest(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: Arrays) -> Arrays:
    start = f"{prefix}/"
    return {name[len(start) :]: array for name, array in arrays.items() if name.startswith(start)}


def size_in_bytes(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def shapes_by_name(tree: Any) -> dict[str, tuple[int, ...]]:
    return {name: leaf.shape for name, leaf in layout_of(tree).items()}


def layout_of(tree: Any) -> dict[str, Any]:
    """The shapes and types of the arrays that `flatten` would make."""
    return {
        _name(path): jax.eval_shape(jax.random.key_data, leaf) if is_key(leaf) else leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }
