import pytest
from shops import log_of, taught

import leadline


@pytest.fixture(scope="session")
def _saved(tmp_path_factory):
    taught(log_of(300)).save(path := tmp_path_factory.mktemp("bandit") / "shop.npz")
    return path


@pytest.fixture
def bandit(_saved):
    """It has learnt from 300 random offers."""
    return leadline.Bandit.load(_saved, seed=0)
