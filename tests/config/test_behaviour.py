import pytest
from support import setup_for

import leadline
from leadline.config import behaviour, registry
from leadline.engines.dispatch import ENGINES


class Mine(leadline.PriorDQN):
    pass


RUNS = {
    "dqn on the kernel": ("dqn", "deep-sea", "kernel"),
    "dqn on jax": ("dqn", "deep-sea", "jax"),
    "bootstrapped": ("bootstrapped-dqn", "cartpole", "jax"),
    "prior": ("prior-dqn", "deep-sea", "kernel"),
    "mine": (Mine, "cartpole", "jax"),
}


def test_everything_that_computes_has_an_entry():
    named = {*registry.PLAYERS, *registry.ENVS, *registry.FAMILIES, *ENGINES} - {"auto"}

    assert named <= behaviour.BEHAVIOUR.keys()


@pytest.mark.parametrize(
    ("entry", "covered"),
    [
        ("kernel", {"dqn on the kernel", "prior"}),
        ("dqn", {"dqn on the kernel", "dqn on jax"}),
        ("prior-dqn", {"prior", "mine"}),
        ("bootstrapped-dqn", {"bootstrapped", "mine"}),
        ("cartpole", {"bootstrapped", "mine"}),
    ],
)
def test_raising_an_entry_orphans_only_the_runs_that_it_covers(entry, covered, monkeypatch):
    def identities():
        return {(k, setup_for(a, e, engine=engine).config.id) for k, (a, e, engine) in RUNS.items()}

    before = identities()
    monkeypatch.setitem(behaviour.BEHAVIOUR, entry, behaviour.BEHAVIOUR[entry] + 1)

    assert {name for name, _ in identities() - before} == covered
