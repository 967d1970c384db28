import numpy as np
import pytest

from leadline.envs.bandits.idx import idx_bytes


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("digits"), np.random.default_rng(0)
    # Half of the pixels are dark. So are one whole image, and one pixel in every image.
    images = rng.integers(256, size=(40, 5, 5)) * (rng.random((40, 5, 5)) < 0.5)
    images[7] = images[:, 2, 3] = 0
    (folder / "train-images-idx3-ubyte").write_bytes(idx_bytes(images))
    (folder / "train-labels-idx1-ubyte").write_bytes(idx_bytes(rng.integers(10, size=40)))
    return str(folder)
