import pytest
from analysis.simulated import scaling_rows, table

from leadline.analysis.runs.cells import cell_counts, each_seed_once
from leadline.analysis.runs.counting import COUNTS

CELL = {"agent.ensemble_size": 4, "env.size": 10}


def test_failing_diverging_and_never_running_are_counted_apart():
    outcomes = [
        {"status": "stopped", "discovered": True},
        {"status": "diverged", "discovered": True},
        {"status": "finished"},
        {"status": "diverged"},
        {"status": "missing"},
        {"status": "missing"},
    ]
    runs = table([CELL | outcome | {"seed": seed} for seed, outcome in enumerate(outcomes)])
    assert cell_counts(runs.iloc[:4])[COUNTS].to_numpy().tolist() == [[2, 4, 1, 0, 0]]
    assert cell_counts(runs)[COUNTS].to_numpy().tolist() == [[0, 0, 1, 2, 0]]


def test_a_seed_run_under_both_stopping_rules_counts_once():
    stopping = CELL | {"until_discovery": True}
    runs = table(
        [
            stopping | {"status": "stopped", "discovered": True},
            CELL | {"discovered": True},
            stopping | {"seed": 1, "status": "missing"},
            CELL | {"seed": 1},
        ]
    )
    assert cell_counts(runs)[COUNTS].to_numpy().tolist() == [[1, 2, 0, 0, 0]]


@pytest.mark.parametrize(
    ("name", "values", "labels"),
    [
        ("agent.learning_rate", [1e-4, 2e-4], ["0.0001", "0.0002"]),
        ("agent.learning_rate", [0.100001, 0.100002], ["0.100001", "0.100002"]),
        ("agent.hidden", ["24,24", "32"], ["24,24", "32"]),
        ("env.stochastic", [False, True], ["false", "true"]),
        ("episodes", [100, 200], ["100", "200"]),
        ("engine", ["jax", "kernel"], ["jax", "kernel"]),
        ("env_checksum", ["a", "b"], ["a", "b"]),
        ("agent_checksum", ["a" * 64, "b" * 64], ["a" * 8, "b" * 8]),
        ("behaviour", [1, 2], ["1", "2"]),
        ("env", ["deep-sea", "mine:Maze"], ["deep-sea", "mine:Maze"]),
    ],
)
def test_runs_that_differ_are_kept_apart_and_named(name, values, labels):
    rows = [CELL | {"agent.discount": 0.99, name: value} for value in values]
    counts = cell_counts(table([*rows, CELL | {"agent": "rival", "agent.discount": 0.5}]))
    assert counts["group"].tolist() == [*(f"{name}={label}" for label in labels), ""]


def test_each_environment_has_its_own_hardness_and_a_lone_network_has_one_member():
    maze = {"env": "mine:Maze", "hardness_setting": "env.sparsity", "env.size": 3}
    rows = [maze | {"env.sparsity": 0.5}, maze | {"env.sparsity": 1.5}]
    counts = cell_counts(table([*rows, {"env": "cartpole", "hardness_setting": ""}]))
    assert counts[["group", "ensemble_size", "hardness"]].to_numpy().tolist() == [
        ["", 1, 0.5],
        ["", 1, 1.5],
    ]


def test_counts_do_not_depend_on_the_order_of_runs():
    runs = table(scaling_rows(0.8) + scaling_rows(0.7, engine="jax"))
    assert cell_counts(runs.sample(frac=1, random_state=0)).equals(cell_counts(runs))


def test_a_table_without_cells_gives_no_counts():
    runs = table([{"env": "cartpole", "hardness_setting": ""}])
    assert cell_counts(runs).empty
    assert cell_counts(runs.iloc[:0]).empty


@pytest.mark.parametrize("rules", [(True, False), (False, True)])
def test_of_a_failure_under_both_stopping_rules_the_one_with_a_score_is_kept(rules):
    runs = table([CELL | {"until_discovery": rule} for rule in rules])

    assert each_seed_once(runs, ["agent"])["until_discovery"].tolist() == [False]
