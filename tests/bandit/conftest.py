import copy

import pytest
from shops import log_of, taught


@pytest.fixture(scope="session")
def _taught():
    return taught(log_of(300))


@pytest.fixture
def bandit(_taught):
    """It has learnt from 300 random offers."""
    return copy.deepcopy(_taught)
