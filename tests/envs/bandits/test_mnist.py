import gzip
import hashlib
import http.server
import struct
import threading

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
import pytest

from leadline.envs.bandits import mnist_files
from leadline.envs.bandits.idx import idx_bytes
from leadline.envs.bandits.mnist import Mnist
from leadline.errors import InputError

PIXELS = [0, 255, 51, 128] * 3
IMAGES = struct.pack(">4I", 2051, 3, 2, 2) + bytes(PIXELS)
LABELS = struct.pack(">2I", 2049, 3) + bytes([7, 0, 9])
PUBLISHED = {mnist_files.IMAGES: gzip.compress(IMAGES), mnist_files.LABELS: gzip.compress(LABELS)}


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    """Keeps every test away from the real mirrors and the real cache."""
    monkeypatch.setattr(mnist_files, "MIRRORS", ())
    monkeypatch.setattr(mnist_files, "cache_folder", lambda: tmp_path / "cache")
    return tmp_path / "cache"


def folder_of(path, images=IMAGES, labels=LABELS, dash="-", suffix=""):
    path.mkdir(exist_ok=True)
    pack = gzip.compress if suffix else bytes
    (path / f"train-images{dash}idx3-ubyte{suffix}").write_bytes(pack(images))
    (path / f"train-labels{dash}idx1-ubyte{suffix}").write_bytes(pack(labels))
    return str(path)


@pytest.mark.parametrize("dash", "-.")
@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_every_form_of_idx_is_the_same_data_with_255_as_one(tmp_path, dash, suffix):
    env = Mnist(path=folder_of(tmp_path / "a", dash=dash, suffix=suffix))
    np.testing.assert_allclose(env.task.observations.features(0), [0, 1, 0.2, 128 / 255], 1e-6)
    assert env.data == "3 images from IDX files, not the full MNIST"
    assert env.checksum == Mnist(path=folder_of(tmp_path / "b")).checksum
    assert env.checksum != Mnist(path=folder_of(tmp_path / "c", IMAGES[:-1] + b"\1")).checksum


def test_the_writer_writes_the_published_layout(tmp_path):
    (tmp_path / "images").write_bytes(idx_bytes(np.reshape(PIXELS, (3, 2, 2))))
    assert (tmp_path / "images").read_bytes() == IMAGES


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"images": IMAGES[:-1]}, "holds only 11"),
        ({"images": IMAGES + b"\0"}, "holds more"),
        ({"images": IMAGES[:6]}, "cannot be read"),
        ({"images": gzip.compress(IMAGES)[:-12]}, "cannot be read"),
        ({"images": b"<html>"}, "not an IDX file"),
        ({"images": struct.pack(">4I", 2051, 2**31, 28, 28)}, "can be used"),
        ({"labels": struct.pack(">2I", 2049, 1) + b"\1"}, "matching pair"),
        ({"labels": LABELS[:-1] + b"\x0a"}, "label 10"),
    ],
)
def test_damaged_files_are_refused(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        Mnist(path=folder_of(tmp_path, **files))


def test_a_folder_without_the_files_says_what_it_needs(tmp_path):
    with pytest.raises(InputError, match=r"env\.path.*train-images-idx3-ubyte"):
        Mnist(path=str(tmp_path))


def test_an_episode_is_one_image_and_pays_for_its_digit(tmp_path):
    env = Mnist(path=folder_of(tmp_path))
    rows, obs = jax.vmap(lambda key: env.reset(None, key))(jr.split(jr.key(0), 60))
    _, step = jax.vmap(lambda row: env.step(None, row, jnp.int32(7), jr.key(0)))(rows)
    assert set(obs.tolist()) == {0, 1, 2}
    assert step.terminated.all()
    np.testing.assert_array_equal(step.reward, np.where(obs == 0, 1, -1))
    np.testing.assert_array_equal(step.metrics["accuracy"], obs == 0)
    np.testing.assert_array_equal(step.metrics["regret"], np.where(obs == 0, 0, 2))


class Mirror(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        _, kind, name = self.path.split("/")
        self.server.asked.append(kind)
        self.send_response(403 if kind == "forbidden" else 200)
        self.end_headers()
        self.wfile.write(PUBLISHED[name] if kind == "good" else b"<html>Sign in</html>")

    def log_message(self, *_):
        """Stays quiet."""


@pytest.fixture
def mirrors(monkeypatch):
    server = http.server.HTTPServer(("127.0.0.1", 0), Mirror)
    server.asked = []
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    sums = {name: hashlib.sha256(content).hexdigest() for name, content in PUBLISHED.items()}
    monkeypatch.setattr(mnist_files, "SHA256", sums)
    unpacked = tuple(hashlib.sha256(content).hexdigest() for content in (IMAGES, LABELS))
    monkeypatch.setattr(mnist_files, "_UNPACKED_SHA256", unpacked)
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def use(*kinds):
        urls = tuple(f"http://127.0.0.1:{server.server_port}/{kind}/" for kind in kinds)
        monkeypatch.setattr(mnist_files, "MIRRORS", urls)
        return server.asked

    yield use
    server.shutdown()
    server.server_close()


def test_only_bytes_with_the_right_checksum_are_kept(mirrors, cache):
    asked = mirrors("forbidden", "html", "good")
    assert Mnist().data.startswith("the full MNIST")
    assert {path.name: path.read_bytes() for path in cache.iterdir()} == PUBLISHED
    Mnist()
    assert asked == ["forbidden", "html", "good"] * 2


def test_a_failed_download_says_what_to_get_and_where_to_put_it(mirrors, cache):
    mirrors("forbidden", "html")
    with pytest.raises(InputError, match=r"train-labels-idx1-ubyte\.gz.*cache.*env\.path"):
        Mnist()
    assert not list(cache.iterdir())
