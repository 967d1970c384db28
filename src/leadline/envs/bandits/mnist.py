"""MNIST as a contextual bandit."""

import numpy as np

from leadline.core.environment import FiniteBandit, FiniteModel
from leadline.core.settings import internal, setting
from leadline.envs.bandits import mnist_files
from leadline.envs.bandits.base import Bandit
from leadline.envs.bandits.idx import read_idx
from leadline.errors import InputError
from leadline.identity.checksums import digest

_DIGITS = tuple("0123456789")


class Mnist(Bandit, FiniteBandit):
    """Shows a training image, and pays 1 for naming its digit and -1 otherwise."""

    path: str = setting("", "Folder of MNIST's IDX files. Empty downloads them.", recorded=False)
    checksum: str = internal(static=True)
    data: str = internal(static=True)

    def __post_init__(self) -> None:
        image_file, label_file = (
            mnist_files.find(self.path, name) if self.path else mnist_files.download(name)
            for name in (mnist_files.IMAGES, mnist_files.LABELS)
        )
        images, labels = read_idx(image_file, axes=3), read_idx(label_file, axes=1)
        if len(images) != len(labels):
            raise InputError(
                f"{image_file} holds {len(images):,} images but {label_file} holds "
                f"{len(labels):,} labels. Point env.path at a matching pair."
            )
        if labels.max() >= len(_DIGITS):
            raise InputError(f"{label_file} holds the label {labels.max()}; digits end at 9.")
        self.features = images.reshape(len(images), -1)
        self.labels = labels.astype(np.int32)
        self.checksum = digest(images, labels)
        self.data = f"{len(images):,} images from IDX files, not the full MNIST"
        if mnist_files.is_published(images, labels):
            self.data = f"the full MNIST training set, {len(images):,} images"

    def model(self) -> FiniteModel:
        right = (np.asarray(self.labels)[:, None] == np.arange(len(_DIGITS))).astype(np.float32)
        reward, ended = 2 * right - 1, np.full(right.shape, len(right))
        return FiniteModel(0, ended, reward, 0 * right, {"accuracy": right, "regret": 1 - reward})

    @property
    def actions(self) -> tuple[str, ...]:
        return _DIGITS
