import pytest
from shops import log_of

from leadline.envs.bandits.table import TableBandit
from leadline.errors import InputError

POINTER = "leadline bandit learn"


def test_a_log_that_is_given_as_labels_gets_a_pointer(caplog):
    TableBandit(source=log_of(30), label="action")
    assert POINTER in caplog.text

    for settings in ({}, {"rewards": ("reward",)}):
        with pytest.raises(InputError, match=POINTER):
            TableBandit(source=log_of(30), **settings)


def test_a_table_of_right_answers_gets_none(caplog):
    TableBandit(source=log_of(30)[["age", "action"]], label="action")

    assert not caplog.text
