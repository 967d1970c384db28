"""The dense kernel beside its peers. Run it on an idle machine, and compare only within one run.

Usage: python benchmarks/dense.py PEER_PYTHON RELEASE_PYTHON NAME...

The first Python has stable-baselines3, rl_zoo3 and rejax, and the second has Leadline 0.1.
"""

import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import measure
from speed import REPEATS, script, spread

THRESHOLDS = {"CartPole-v1": 490, "MountainCar-v0": -110, "Acrobot-v1": -85}
BUDGETS = (10_000, 15_000, 20_000, 30_000, 40_000, 60_000, 80_000, 120_000)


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


def _ours(name: str, steps: int) -> tuple[float, float]:
    """The training command's wall time, and the greedy mean return of the agent that it kept."""
    with tempfile.TemporaryDirectory() as store:
        train = f"run scout-dqn gymnasium:{name} --steps {steps} --keep-agents --json".split()
        _, seconds, _ = measure.watch([*measure.LEADLINE, *train, "--out", store])
        (agent,) = Path(store, "agents").iterdir()
        play = ["evaluate", str(agent), "--episodes", "20", "--json"]
        return seconds, json.loads(measure.watch([*measure.LEADLINE, *play])[0])["score"]


def solving(peer: str, _: str) -> None:
    """Wall time to a greedy policy that meets each threshold, evaluation aside. One seed.

    Stable-Baselines3 is stopped at its first good check. `scout-dqn` gets the least of `BUDGETS`
    that is enough, and the shorter tries are not counted.
    """
    for name, wanted in THRESHOLDS.items():
        for steps in BUDGETS:
            ours, score = _ours(name, steps)
            if score >= wanted:
                break
        print(
            f"{name}: scout-dqn has {score:.0f} after {steps:,} steps and {ours:.1f} s", flush=True
        )
        words = [peer, str(Path(__file__).with_name("sb3_dqn.py")), name, str(wanted)]
        output, seconds, _ = measure.watch(words)
        taken, solved, evaluating = map(float, output.split())
        theirs, verdict = seconds - evaluating, "got there" if solved else "had not got there"
        print(
            f"Stable-Baselines3 {verdict} at {taken:,.0f} and {theirs:.1f} s: {ours / theirs:.2f}"
        )


if __name__ == "__main__":
    benchmarks = {f.__name__: f for f in (peers, ensemble, explorer, solving)}
    for chosen in sys.argv[3:] or benchmarks:
        print(f"\n{chosen}: {benchmarks[chosen].__doc__.splitlines()[0]}", flush=True)
        benchmarks[chosen](*sys.argv[1:3])
