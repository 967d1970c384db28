import pytest
from shops import log_of

from leadline.envs.bandits.table import TableBandit
from leadline.errors import InputError

POINTER = "leadline bandit learn"


@pytest.mark.parametrize("settings", [{"label": "action"}, {}, {"rewards": ("reward",)}])
def test_a_log_is_not_taken_for_right_answers(settings):
    with pytest.raises(InputError, match=POINTER):
        TableBandit(source=log_of(30), **settings)


def test_nor_is_one_whose_actions_have_another_name():
    with pytest.raises(InputError, match=POINTER):
        TableBandit(source=log_of(30).rename(columns={"action": "banner"}), label="banner")


def test_nor_is_one_whose_probability_has_another_name():
    log = log_of(30).rename(columns={"probability": "Logging Propensity", "reward": "euros"})
    with pytest.raises(InputError, match=POINTER):
        TableBandit(source=log, label="action")


def test_right_answers_may_be_called_actions():
    for env in (
        TableBandit(source=log_of(30)[["age", "action"]], label="action"),
        TableBandit(source=log_of(30), label="action", ignore=("reward", "probability")),
    ):
        assert len(env.actions) == 3
