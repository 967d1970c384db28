"""The `jax` engine beside its peers. Run it on an idle machine, and compare only within one run.

Usage: python benchmarks/any_task.py PEER_PYTHON RELEASE_PYTHON NAME...

The first Python has stable-baselines3, rl_zoo3 and rejax, and the second has Leadline 0.2.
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
CASES = [
    f"{agent},{env},{steps}"
    for agent, steps in (("dqn", 100_000), ("prior-dqn", 20_000), ("scout-dqn", 50_000))
    for env in ("gymnasium:CartPole-v1", "cartpole")
] + ["hyper-agent,deep-sea,20000", "hyper-agent,cartpole,10000"]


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


def subclasses(_: str, release: str) -> None:
    """A user's empty subclass of each agent, beside the release's hand-written kernel for it."""
    sides = (release, "built-in"), (sys.executable, "subclass")
    rounds = [
        [script(python, "subclass_step.py", kind, *CASES).split() for python, kind in sides]
        for _ in range(REPEATS)
    ]
    for index, case in enumerate(CASES):
        theirs, ours = ([float(each[side][index]) for each in rounds] for side in range(2))
        ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
        print(f"{case}: {spread(ours, 0)} steps/s, ratio {spread(ratios, 2)}")


def explorer(*_: str) -> None:
    """One `act` and one `observe` of an `Explorer`."""
    for agent in ("dqn", "scout-dqn"):
        times = [float(script(sys.executable, "explorer_step.py", agent)) for _ in range(REPEATS)]
        print(f"{agent}: {spread(times, 0)} µs")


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
    benchmarks = {f.__name__: f for f in (peers, subclasses, explorer, solving)}
    for chosen in sys.argv[3:] or benchmarks:
        print(f"\n{chosen}: {benchmarks[chosen].__doc__.splitlines()[0]}", flush=True)
        benchmarks[chosen](*sys.argv[1:3])
