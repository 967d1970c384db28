"""A tree of many arrays as a few, since a compiled call costs microseconds for each one."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

_MOST_PACKED = 2**14  # Beyond so many elements, copying a leaf costs more than passing it.

Bundle = list[Any]


def _is_small(leaf: Any) -> bool:
    return leaf.size <= _MOST_PACKED and leaf.dtype in (jnp.float32, jnp.int32, jnp.uint32)


@dataclasses.dataclass(frozen=True)
class Bundling:
    """For trees of one form: the small 32-bit leaves joined end to end, then each of the rest.

    It works inside compiled code, and outside it on small leaves that are NumPy's.
    """

    shapes: tuple[jax.ShapeDtypeStruct, ...]
    structure: Any

    @staticmethod
    def of(like: Any) -> "Bundling":
        leaves, structure = jax.tree.flatten(like)
        return Bundling(tuple(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in leaves), structure)

    def pack(self, tree: Any) -> Bundle:
        leaves = jax.tree.leaves(tree)
        small = [leaf for leaf in leaves if _is_small(leaf)]
        xp: Any = jnp if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves) else np
        joined = xp.concatenate([xp.asarray(leaf).ravel().view(np.int32) for leaf in small])
        return [joined, *(leaf for leaf in leaves if not _is_small(leaf))]

    def unpack(self, bundle: Bundle) -> Any:
        joined, large, leaves, end = bundle[0], iter(bundle[1:]), [], 0
        for like in self.shapes:
            if _is_small(like):
                start, end = end, end + like.size
                leaves.append(joined[start:end].view(like.dtype).reshape(like.shape))
            else:
                leaves.append(next(large))
        return jax.tree.unflatten(self.structure, leaves)
