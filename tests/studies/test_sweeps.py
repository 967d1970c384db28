import os
import warnings

import jax.numpy as jnp
import pandas as pd
import pytest
from scipy.stats import fisher_exact
from support import TINY, assert_same_store
from tensorboardX.proto.event_pb2 import Event
from toys import Drifter

import leadline
from leadline.analysis.laws.published import agreement, comparable_counts, compare_with_published
from leadline.studies.reproductions import study_for

TINY_RUN = {"preset": "scaling-study", "settings": TINY, "episodes": 500, "progress": False}


def test_more_seeds_run_only_the_new_ones_and_company_changes_nothing(tmp_path):
    first = leadline.run(
        "prior-dqn", "deep-sea", seeds=4, out=tmp_path / "a", workers=1, **TINY_RUN
    )
    more = leadline.run("prior-dqn", "deep-sea", seeds=32, out=tmp_path / "a", **TINY_RUN)
    again = leadline.run("prior-dqn", "deep-sea", seeds=32, out=tmp_path / "a", **TINY_RUN)
    leadline.run("prior-dqn", "deep-sea", seeds=32, out=tmp_path / "b", workers=3, **TINY_RUN)

    assert (more.runs, more.reused, more.engine) == (32, 4, "kernel")
    assert more.member_updates == 7 * first.member_updates > 0
    assert (again.reused, again.env_steps, again.train_seconds) == (32, 0, 0)
    assert again.score == more.score == pytest.approx(more.table()["score"].mean())
    assert_same_store(tmp_path / "a", tmp_path / "b")


def test_a_later_first_seed_makes_the_same_runs_as_counting_from_zero(tmp_path):
    study = {"agent": "prior-dqn", "env": "deep-sea", "preset": "scaling-study", "set": TINY}
    study |= {"episodes": 500, "seeds": 2, "first_seed": 3}
    later = leadline.sweep(study, out=tmp_path / "a", progress=False).table()
    every = leadline.run("prior-dqn", "deep-sea", seeds=5, out=tmp_path / "b", **TINY_RUN).table()

    assert (
        later.set_index("seed")["score"].to_dict() == every.set_index("seed")["score"][3:].to_dict()
    )
    assert (
        leadline.run("prior-dqn", "deep-sea", seeds=5, out=tmp_path / "a", **TINY_RUN).reused == 2
    )
    with pytest.raises(leadline.InputError, match="first_seed"):
        leadline.sweep(study | {"first_seed": -1}, out=tmp_path / "a")


def test_a_dry_run_counts_what_is_stored_and_writes_nothing(tmp_path):
    study = {"agent": "prior-dqn", "env": "deep-sea", "preset": "scaling-study", "set": TINY}
    study |= {"episodes": 500, "seeds": 3, "one_at_a_time": {"agent.prior_scale": [1, 3, 5]}}
    leadline.run("prior-dqn", "deep-sea", seeds=2, out=tmp_path, **TINY_RUN)
    files = sorted(tmp_path.rglob("*"))

    estimate = leadline.estimate(study, out=tmp_path)

    assert (estimate.runs, estimate.reused, estimate.to_do, estimate.more_at_most) == (9, 2, 7, 0)
    assert estimate.seconds > 0 and estimate.memory_bytes > 0
    assert sorted(tmp_path.rglob("*")) == files
    assert leadline.sweep(study, out=tmp_path).reused == 2
    assert sorted(fit.group for fit in leadline.fit(tmp_path)) == [
        f"agent.prior_scale={x}" for x in (1, 3, 5)
    ]


def test_runs_that_crash_raise_or_diverge_never_stop_the_others(tmp_path):
    jnp.ones(2).block_until_ready()  # Workers must start cleanly from a process that uses JAX.
    faults = {"agent.fault": ["exit", "raise", "nan", "none"]}
    study = {
        "agent": Drifter,
        "env": "cartpole",
        "steps": 200,
        "grid": faults,
        "set": {"agent.driver": os.getpid()},
    }

    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        results = leadline.sweep(study, out=tmp_path, workers=2)

    assert not [warning for warning in warned if "fork" in str(warning.message)]
    statuses = results.table().set_index("agent.fault")["status"].to_dict()
    assert statuses == {
        "exit": "missing",
        "raise": "missing",
        "nan": "diverged",
        "none": "finished",
    }
    assert (results.runs, results.failed, results.diverged) == (4, 2, 1)
    assert any("broken on purpose" in error for error in results.errors)


def test_settings_of_users_own_classes_reach_the_workers(tmp_path):
    grid = {"agent.bias": [0.0, 1.0], "env.wage": [3.0, 7.0]}
    study = {"agent": "toys:Drifter", "env": "toys:Pension", "steps": 10, "grid": grid}

    runs = leadline.sweep(study, out=tmp_path).table()

    assert (
        runs["score"].tolist() == (runs["agent.bias"] * runs["env.wage"]).tolist() == [0, 0, 3, 7]
    )


@pytest.mark.slow
def test_discovery_rates_agree_with_the_published_counts_on_the_cheapest_cells(tmp_path):
    study = study_for("scaling-law", "check", None)[0]
    study["part"] = study["part"][:2]

    cells = compare_with_published(comparable_counts(leadline.sweep(study, out=tmp_path).table()))

    assert len(cells) == 4 and agreement(cells).agrees


@pytest.mark.parametrize(
    ("ours", "agrees"),
    [([16] * 12, True), ([20] * 12, False), ([8, 24] * 6, False), ([16] * 11 + [1], False)],
)
def test_agreement_notices_a_shift_scatter_or_an_outlier(ours, agrees):
    p_values = [fisher_exact([[x, 32 - x], [16, 16]]).pvalue for x in ours]
    cells = {"discoveries": ours, "runs": 32, "published_discoveries": 16, "published_runs": 32}

    assert agreement(pd.DataFrame(cells | {"p_value": p_values, "inflation": 1})).agrees == agrees


@pytest.mark.parametrize("thesis", ["scaling-law", "bayesian-dqn"])
@pytest.mark.parametrize("variant", ["", "quick"])
def test_the_shipped_studies_are_valid(thesis, variant, tmp_path):
    study, notes = study_for(thesis, variant, None)
    if (thesis, variant) == ("bayesian-dqn", ""):
        study["env"].pop()  # MNIST would be downloaded.

    assert leadline.estimate(study, out=tmp_path).to_do > 0
    assert any("MNIST" in note for note in notes) == (
        (thesis, variant) == ("bayesian-dqn", "quick")
    )


def test_tensorboard_gets_each_point_once(tmp_path):
    study = {
        "agent": "prior-dqn",
        "env": "deep-sea",
        "preset": "scaling-study",
        "set": TINY,
        "episodes": 48,
    }
    results = leadline.sweep(study, out=tmp_path, tensorboard=True, checkpoint_seconds=0)

    logged = {}
    for file in (tmp_path / "tensorboard").rglob("events.*"):
        data = file.read_bytes()
        while data:  # A record is a length, its checksum, an event, and the event's checksum.
            length = int.from_bytes(data[:8], "little")
            event, data = Event.FromString(data[12 : 12 + length]), data[16 + length :]
            for value in event.summary.value:
                assert (value.tag, event.step) not in logged
                logged[value.tag, event.step] = value.simple_value
    (curves,) = results.curves().values()
    assert [logged["loss", int(step)] for step in curves["step"]] == curves["loss"].tolist()


def test_a_callback_gets_each_point_of_each_curve_once_and_is_told_of_reuse(tmp_path):
    study = {"agent": "prior-dqn", "env": "deep-sea", "preset": "scaling-study", "set": TINY}
    study |= {"episodes": 48, "eval_every": 120}
    leadline.sweep(study, out=tmp_path)
    points = []

    results = leadline.sweep(
        study | {"seeds": 2}, out=tmp_path, checkpoint_seconds=0, callback=points.append
    )

    keys = ["run_id", "curve", "step"]
    heard, stored = (x.sort_values(keys) for x in (pd.DataFrame(points), results.curve_table()))
    assert heard[keys].to_numpy().tolist() == stored[keys].to_numpy().tolist()
    assert heard["value"].tolist() == pytest.approx(stored["value"].tolist())
    assert (heard["reused"] == (heard["seed"] == 0)).all()
    assert points[0].settings["env.size"] == 5


def test_tensorboard_runs_are_named_by_what_varies_and_keep_their_names(tmp_path):
    study = {"agent": "prior-dqn", "env": "deep-sea", "preset": "scaling-study", "set": TINY}
    study |= {"episodes": 48}

    def names(out, **more):
        leadline.sweep(study | more, out=tmp_path / out, tensorboard=True)
        return {x.name[len("prior-dqn_deep-sea_") : -9] for x in tmp_path.glob(f"{out}/tensorb*/*")}

    rates = {"learning_rate=0.01", "learning_rate=0.001"}
    assert names("grid", grid={"agent.learning_rate": [0.01, 0.001]}) == rates
    assert names("grid", set=TINY | {"agent.learning_rate": 0.01}, seeds=2) == rates
    assert len(list(tmp_path.glob("grid/tensorboard/*=0.01_*/seed-*"))) == 2
    leadline.sweep(study, out=tmp_path / "alone")  # Its run is written though it is reused.
    assert names("alone") == {"ensemble_size=3,replay_capacity=480,size=5"}


def test_the_tidy_curves_hold_every_measured_value_with_the_settings_that_vary(tmp_path):
    study = {"agent": "prior-dqn", "env": "deep-sea", "preset": "scaling-study", "set": TINY}
    study |= {"episodes": 96, "seeds": 2, "grid": {"agent.learning_rate": [0.01, 0.001]}}
    results = leadline.sweep(study | {"eval_every": 240}, out=tmp_path)

    tidy, runs = results.curve_table(), results.table().set_index("run_id")

    labels = ["config_id", "agent", "env", "seed", "agent.learning_rate"]
    assert list(tidy) == ["run_id", *labels, "curve", "step", "value"]
    assert tidy[labels].to_numpy().tolist() == runs.loc[tidy["run_id"], labels].to_numpy().tolist()
    assert set(tidy.query("curve == 'greedy_return'")["step"]) == {240, 480}
    assert {(x.run_id, x.curve, x.step): x.value for x in tidy.itertuples()} == {
        (run_id, name, step): value
        for run_id, curves in results.curves().items()
        for name in curves.keys() - {"step", "coverage"}
        for step, value in zip(curves["step"], curves[name], strict=True)
        if value == value
    }
    assert len(leadline.load_curves(tmp_path).merge(tidy)) == len(tidy)


def test_a_reproduction_with_fewer_seeds_says_so_and_never_adds_any():
    study, notes = study_for("bayesian-dqn", "", None, seeds=3)
    assert [part.get("seeds", study["seeds"]) for part in study["part"]] == [3, 2, 2]
    assert notes == ["Reduced from 5 seeds to 3."]
    with pytest.raises(leadline.InputError, match="from 1 to this study's 32"):
        study_for("scaling-law", "", None, seeds=99)
