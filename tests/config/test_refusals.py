"""Bad requests get one message that names the cause, before anything compiles or is written."""

import equinox as eqx
import jax.numpy as jnp
import pytest
from support import setup_for
from toys import Drifter

import leadline
from leadline.engines import compiling

BASE = {"agent": "prior-dqn", "env": "deep-sea"}
WALK = {"ensemble_sizes": [2], "hardness": [3]}


class Unannotated(Drifter):
    bias = 0.1


class WithCounts(eqx.Module):
    counts: object

    def __init__(self, shape, key):
        self.counts = jnp.arange(3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"agent": "prior-dqm"}, "nearest is 'prior-dqn'"),
        ({"agent": "nowhere:Thing"}, "cannot be imported"),
        ({"agent": "toys:Treadmill"}, "subclass of Agent"),
        ({"agent": "toys:Drifted"}, "nearest is 'Drifter'"),
        ({"agent": leadline.ReplayAgent}, "must define: act"),
        ({"agent": Unannotated}, "bias needs a type"),
        ({"set": {"agent.network": WithCounts}}, "counts is not a float array"),
        ({"env": [{"name": "deep-sea", "size": 5}], "grid": {"env.size": [3]}}, "Keep one"),
        ({"env": "deepsea"}, "nearest is 'deep-sea'"),
        ({"agent": "prior-dqn", "env": "gymnax:PointRobot-misc"}, "Use scout-dqn or dqn"),
        ({"preset": "scaling"}, "nearest is 'scaling-"),
        ({"engine": "kernel", "env": "toys:Treadmill"}, "Use --engine jax"),
        ({"set": {"agent.ensemble_sise": 3}}, "nearest is 'agent.ensemble_size'"),
        ({"set": {"size": 3}}, "nearest is 'env.size'"),
        (
            {"set": {"agent.ensemble_size": 0}},
            "agent.ensemble_size=0 .* greater than or equal to 1",
        ),
        ({"set": {"agent.ensemble_size": 2.5}}, "agent.ensemble_size=2.5"),
        ({"set": {"agent.ensemble_size": True}}, "needs a number"),
        ({"set": {"agent.learning_rate": "nan"}}, "finite"),
        ({"set": {"agent.hidden_sizes": "8,0"}}, "positive widths"),
        ({"set": {"agent.batch_size": 512, "agent.replay_capacity": 256}}, "512 exceeds .*256"),
        ({"agent": "bayesian-dqn", "set": {"agent.noise_std": 0}}, "agent.noise_std=0"),
        ({"set": {"agent.ensemble_size": 10**9}}, "GB of memory.*agent.ensemble_size"),
        (
            {"env": "cartpole", "steps": 10**9, "set": {"agent.replay_capacity": 10**9}},
            "GB of memory",
        ),
        ({"episodes": 5, "steps": 5}, "only one"),
        ({"steps": 10**12}, "more than"),
        ({"steps": 5, "preset": "scaling-study"}, "less than one step"),
        ({"seeds": 0}, "seeds=0"),
        ({"seed": 3}, "Unknown key 'seed'. The nearest is 'seeds'"),
        ({"frontier": WALK | {"patients": 2}}, "nearest is 'frontier.patience'"),
        ({"frontier": WALK, "env": "cartpole"}, "has none"),
        ({"frontier": WALK | {"hardness": [3, 5000]}}, "env.size=5000"),
        ({"frontier": WALK, "one_at_a_time": {"env.size": [3]}}, "cannot be combined"),
        ({"grid": {"env": {"size": 3}}}, "grid.env.size=3 .* list"),
        ({"grid": {"env": {"sise": [3]}}}, "nearest is 'env.size'"),
        ({"optimise": {"space": {"agent.discount": {"low": 0.5, "hi": 1}}}}, "nearest is .*high'"),
        ({"optimise": {"space": {"agent.discount": {"low": 0.5, "high": 2}}}}, "agent.discount=2"),
        (
            {"grid": dict.fromkeys(["a.a", "a.b", "a.c", "a.d"], range(1000))},
            "1,000,000,000,000 runs",
        ),
    ],
)
def test_a_bad_study_is_refused(changes, message, tmp_path):
    compiled = compiling._cached.cache_info()

    with pytest.raises(leadline.InputError, match=message):
        leadline.sweep(BASE | changes, out=tmp_path / "store")

    assert compiling._cached.cache_info() == compiled
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"agent = ", "not valid TOML"),
        (b"\xff\xfe", "not UTF-8"),
        (b'agent = "dqn"', "must give env"),
    ],
)
def test_a_bad_study_file_is_refused(content, message, tmp_path):
    (tmp_path / "study.toml").write_bytes(content)

    with pytest.raises(leadline.InputError, match=message):
        leadline.estimate(tmp_path / "study.toml", out=tmp_path)


def test_typed_and_written_values_name_the_same_run():
    typed = {"agent.prior_scale": "3", "agent.hidden_sizes": "[8, 8]", "agent.double_q": "true"}
    written = {"agent.prior_scale": 3.0, "agent.hidden_sizes": (8, 8), "agent.double_q": True}

    assert (
        len({setup_for("prior-dqn", "deep-sea", None, s).config.id for s in (typed, written)}) == 1
    )


def test_a_setting_added_later_is_recorded_only_when_it_changes_behaviour():
    def recorded(n_step):
        return setup_for("dqn", "cartpole", None, {"agent.n_step": n_step}).config.settings

    assert "agent.n_step" not in recorded(1)
    assert recorded(2)["agent.n_step"] == 2
