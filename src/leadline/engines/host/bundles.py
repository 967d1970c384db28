"""A tree of many arrays as a few, since a compiled call costs microseconds for each one."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

_MOST_PACKED = 4096  # Beyond so many elements, copying a leaf costs more than passing it.

Bundle = list[Any]


class Bundling:
    """For trees like `like`: the small 32-bit leaves joined end to end, then each of the rest.

    It works inside compiled code, and outside it on small leaves that are NumPy's.
    """

    def __init__(self, like: Any) -> None:
        self._shapes, self._structure = jax.tree.flatten(like)
        self._small = [
            leaf.size <= _MOST_PACKED and leaf.dtype in (jnp.float32, jnp.int32, jnp.uint32)
            for leaf in self._shapes
        ]

    def pack(self, tree: Any) -> Bundle:
        pairs = list(zip(jax.tree.leaves(tree), self._small, strict=True))
        bits = [leaf.ravel().view(jnp.int32) for leaf, small in pairs if small]
        join = np.concatenate if isinstance(bits[0], np.ndarray) else jnp.concatenate
        return [join(bits), *(leaf for leaf, small in pairs if not small)]

    def unpack(self, bundle: Bundle) -> Any:
        joined, large, leaves, end = bundle[0], iter(bundle[1:]), [], 0
        for like, small in zip(self._shapes, self._small, strict=True):
            if small:
                start, end = end, end + like.size
                leaves.append(joined[start:end].view(like.dtype).reshape(like.shape))
            else:
                leaves.append(next(large))
        return jax.tree.unflatten(self._structure, leaves)
