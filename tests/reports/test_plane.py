import numpy as np
import pytest

from leadline.analysis.sensitivity.scores import Sensitivity
from leadline.errors import InputError
from leadline.reports.sensitivity import plane, save_plane

RESULTS = [
    Sensitivity("first", 1.2, 1.1, 0.1, 1, 9, 9, 3, ("rate",)),
    Sensitivity(r"$\second$", 1.4, 1.0, 0.4, 1, 9, 9, 3, ("rate",)),
    Sensitivity("unshared", 1.0, None, None, None, 0, 9, 3, ("rate",)),
]


def test_the_plane_is_centred_on_the_reference():
    (panel,) = plane(RESULTS, r"$\second$").axes
    assert np.mean([panel.get_xlim(), panel.get_ylim()], axis=1) == pytest.approx([0.4, 1.4])


@pytest.mark.parametrize(("name", "start"), [("plane.pdf", b"%PDF"), ("plane.png", b"\x89PNG")])
def test_the_name_decides_the_format(name, start, tmp_path):
    assert save_plane(RESULTS, tmp_path / name).read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("name", "reference", "cause"),
    [
        ("plane.pdf", "frist", "nearest is 'first'"),
        ("plane.pdf", "unshared", "every environment"),
        ("plane.txt", None, "End its name"),
        ("absent/plane.png", None, "Cannot write"),
    ],
)
def test_a_plane_that_cannot_be_drawn_says_why(name, reference, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        save_plane(RESULTS, tmp_path / name, reference)
