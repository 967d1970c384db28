import jax
import numpy as np

from leadline.engines.bundles import Bundling


def test_small_leaves_travel_as_one_array_and_every_bit_comes_back():
    tree = {
        "floats": np.array([[-0.0, np.nan], [1e-45, -np.inf]], np.float32),
        "count": np.array(-7, np.int32),
        "seed": np.array(2**32 - 1, np.uint32),
        "nothing": np.zeros((0, 3), np.float32),
        "flags": np.array([True, False]),
        "large": np.arange(50_000, dtype=np.float32),
    }
    bundling = Bundling.of(tree)

    for pack, unpack in [
        (jax.jit(bundling.pack), bundling.unpack),
        (bundling.pack, jax.jit(bundling.unpack)),
    ]:
        bundle = [np.asarray(array) for array in pack(tree)]
        assert [array.size for array in bundle] == [6, 2, 50_000]
        for name, leaf in unpack(bundle).items():
            assert (leaf.shape, leaf.dtype) == (tree[name].shape, tree[name].dtype)
            assert leaf.tobytes() == tree[name].tobytes()
