"""Finding MNIST's training files in a folder, or downloading them."""

import contextlib
import hashlib
import os
from pathlib import Path

import numpy as np
import platformdirs

from leadline.envs.bandits.idx import idx_bytes
from leadline.errors import InputError

IMAGES = "train-images-idx3-ubyte.gz"
LABELS = "train-labels-idx1-ubyte.gz"
SHA256 = {
    IMAGES: "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
    LABELS: "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
}
_UNPACKED_SHA256 = (
    "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
)
MIRRORS = (
    "https://storage.googleapis.com/cvdf-datasets/mnist/",
    "https://ossci-datasets.s3.amazonaws.com/mnist/",
)
_TIMEOUT_SECONDS = 5


def find(folder: str, name: str) -> Path:
    """The file under any of the names it goes by, here or where torchvision keeps it."""
    root = Path(os.path.expanduser(folder))  # noqa: PTH111 (Path's raises on an unknown user)
    stem = name.removesuffix(".gz")
    # Some archivers unpack each file into a folder of the same name.
    for place in (root, root / "raw", root / "MNIST" / "raw", root / stem):
        for spelling in (stem, stem.replace("-idx", ".idx")):
            for path in (place / spelling, place / f"{spelling}.gz"):
                with contextlib.suppress(OSError):
                    if path.is_file():
                        return path
    raise InputError(
        f"env.path={folder!r} is not a folder that holds {stem}. Name the folder with "
        f"{IMAGES} and {LABELS}, gzipped or not."
    )


def is_published(*arrays: np.ndarray) -> bool:
    """Whether these are the published training images and labels, however they were packed."""
    return tuple(hashlib.sha256(idx_bytes(x)).hexdigest() for x in arrays) == _UNPACKED_SHA256


def cache_folder() -> Path:
    return platformdirs.user_cache_path("leadline") / "mnist"


def download(name: str) -> Path:
    """The cached file, fetched if need be. Only bytes with the right checksum are kept."""
    import pooch

    folder = cache_folder()
    fetch = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
    for mirror in MIRRORS:
        # pooch reports a wrong checksum as a ValueError.
        with contextlib.suppress(OSError, ValueError):
            return Path(pooch.retrieve(mirror + name, SHA256[name], name, folder, downloader=fetch))
    raise InputError(
        f"MNIST could not be downloaded. Get {IMAGES} and {LABELS} from {MIRRORS[0]} and put "
        f"them in {folder}, or in any folder that you name with --set env.path=FOLDER."
    )
