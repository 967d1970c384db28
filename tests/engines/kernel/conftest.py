import numpy as np
import pytest

from leadline.envs.bandits.idx import write_idx


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("digits"), np.random.default_rng(0)
    # Half of the pixels are dark. So are one whole image, and one pixel in every image.
    images = rng.integers(256, size=(40, 5, 5)) * (rng.random((40, 5, 5)) < 0.5)
    images[7] = images[:, 2, 3] = 0
    write_idx(folder / "train-images-idx3-ubyte", images)
    write_idx(folder / "train-labels-idx1-ubyte", rng.integers(10, size=40))
    return str(folder)
