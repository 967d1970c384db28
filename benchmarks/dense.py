"""The dense kernel beside its peers. Run it on an idle machine, and compare only within one run.

Usage: python benchmarks/dense.py PEER_PYTHON RELEASE_PYTHON NAME...

The first Python has stable-baselines3, rl_zoo3 and rejax, and the second has Leadline 0.1.
"""

import math
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import measure
from speed import REPEATS, script, spread

import leadline

THRESHOLDS = {"CartPole-v1": 490, "MountainCar-v0": -110, "Acrobot-v1": -85}
BUDGETS = (10_000, 15_000, 20_000, 30_000, 40_000, 60_000, 80_000, 120_000)
PATIENCE = 15


def _side_by_side(unit: str, measures: dict[str, Callable[[], float]]) -> None:
    """Each measure, and its ratio to the first."""
    rounds = [[take() for take in measures.values()] for _ in range(REPEATS)]
    for index, name in enumerate(measures):
        ratios = [values[index] / values[0] for values in rounds]
        print(f"{name}: {spread([x[index] for x in rounds])} {unit}, ratio {spread(ratios, 2)}")


def _steps(command: str) -> Callable[[], float]:
    return lambda: measure.steps_per_second(f"run {command}")


def peers(peer: str, _: str) -> None:
    """One seed of CartPole, with two layers of 64, a batch of 64 and one update in four steps."""
    gymnasium = "gymnasium:CartPole-v1 --steps 50000"
    measures = {
        "Stable-Baselines3": lambda: float(script(peer, "sb3_dqn.py", 6000)),
        "rejax": lambda: float(script(peer, "rejax_dqn.py", 12_000)),
        "dqn": _steps(f"dqn {gymnasium}"),
        "scout-dqn": _steps(f"scout-dqn {gymnasium}"),
        "dqn on cartpole": _steps("dqn cartpole --steps 100000"),
    }
    _side_by_side("steps/s", measures)


def ensemble(*_: str) -> None:
    """`prior-dqn` on the built-in `cartpole`."""
    run = "prior-dqn cartpole --steps 10000 --engine"
    _side_by_side("steps/s", {name: _steps(f"{run} {name}") for name in ("jax", "dense")})


def explorer(_: str, release: str) -> None:
    """One call of `Explorer.act`."""
    pythons = {"0.1": release, "now": sys.executable}
    _side_by_side(
        "µs", {k: lambda p=p: float(script(p, "explorer_act.py")) for k, p in pythons.items()}
    )


def _train(name: str, steps: int, seeds: int, store: str) -> float:
    train = f"run scout-dqn gymnasium:{name} --steps {steps} --seeds {seeds} --keep-agents"
    return measure.watch([*measure.LEADLINE, *train.split(), "--out", store])[1]


def _least_budgets(name: str, wanted: float) -> dict[int, int]:
    """For each seed, the least of `BUDGETS` after which its greedy mean return is enough."""
    found: dict[int, int] = {}
    for steps in BUDGETS:
        with tempfile.TemporaryDirectory() as store:
            _train(name, steps, REPEATS, store)
            for run in leadline.load(store).itertuples():
                agent = Path(store, "agents", f"{run.run_id}.npz")
                if leadline.evaluate(agent, episodes=20, progress=False).score >= wanted:
                    found.setdefault(run.seed, steps)
        if len(found) == REPEATS:
            break
    return found


def solving(peer: str, _: str) -> None:
    """Wall time to a greedy policy that meets each threshold, evaluation aside, for three seeds.

    Stable-Baselines3 is stopped at its first good check. If RL Zoo's budget ends first, or it has
    taken `PATIENCE` times our time, the ratio is only an upper bound.
    `scout-dqn` is timed on the least budget that was enough, and the shorter tries are not counted.
    """
    for name, wanted in THRESHOLDS.items():
        budgets, ratios = _least_budgets(name, wanted), []
        for seed in range(REPEATS):
            with tempfile.TemporaryDirectory() as store:
                ours = _train(name, budgets[seed], 1, store) if seed in budgets else math.inf
            file = Path(__file__).with_name("sb3_dqn.py")
            words = [peer, file, name, wanted, seed, PATIENCE * ours]
            output, seconds, _ = measure.watch(list(map(str, words)))
            taken, solved, evaluating = map(float, output.split())
            ratios.append(ours / (seconds - evaluating))
            print(
                f"{name}, seed {seed}: scout-dqn {ours:.1f} s for {budgets.get(seed)} steps; "
                f"Stable-Baselines3 {seconds - evaluating:.1f} s for {taken:.0f}"
                + ", and not there yet"
                * (not solved),
                flush=True,
            )
        print(f"{name}: ratio {spread(ratios, 2)}", flush=True)


if __name__ == "__main__":
    benchmarks = {f.__name__: f for f in (peers, ensemble, explorer, solving)}
    for chosen in sys.argv[3:] or benchmarks:
        print(f"\n{chosen}: {benchmarks[chosen].__doc__.splitlines()[0]}", flush=True)
        benchmarks[chosen](*sys.argv[1:3])
