import numpy as np
import pandas as pd
import pytest

import leadline
from leadline.analysis.sensitivity.scores import Sensitivity
from leadline.errors import InputError
from leadline.reports.figures.plane import plane

RESULTS = [
    Sensitivity("first", 1.2, 1.1, 0.1, 1, 9, 9, 3, ("rate",)),
    Sensitivity(r"$\second$", 1.4, 1.0, 0.4, 1, 9, 9, 3, ("rate",)),
    Sensitivity("unshared", 1.0, None, None, None, 0, 9, 3, ("rate",)),
]


def save_plane(path, reference=None):
    rows = [("first", env, rate, rate) for env in "ab" for rate in (1, 2)]
    rows += [("unshared", "a", 1, 1), ("unshared", "b", 2, 1)]
    scores = pd.DataFrame(rows, columns=["algorithm", "environment", "rate", "score"])
    leadline.sensitivity(scores, hyperparameters="rate", plot=path, reference=reference)
    return path


def test_the_plane_is_centred_on_the_reference():
    (panel,) = plane(RESULTS, r"$\second$").axes
    assert np.mean([panel.get_xlim(), panel.get_ylim()], axis=1) == pytest.approx([0.4, 1.4])


@pytest.mark.parametrize(("name", "start"), [("plane.pdf", b"%PDF"), ("plane.png", b"\x89PNG")])
def test_the_name_decides_the_format(name, start, tmp_path):
    assert save_plane(tmp_path / name).read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("name", "reference", "cause"),
    [
        ("plane.pdf", "frist", "nearest is 'first'"),
        ("plane.pdf", "unshared", "every environment"),
        ("plane.txt", None, "must end in"),
        ("absent/plane.png", None, "Cannot write"),
    ],
)
def test_a_plane_that_cannot_be_drawn_says_why(name, reference, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        save_plane(tmp_path / name, reference)
