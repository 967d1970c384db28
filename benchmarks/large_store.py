"""Fills a store with made-up outcomes of real size, for timing what reads it.

Usage: python large_store.py FOLDER RUNS   Writes FOLDER/study.toml, which finds every run stored.
"""

import sys
from pathlib import Path

import numpy as np

from leadline.config.setups import Builder
from leadline.config.study_file import parse_study, read_study
from leadline.records.outcome import Outcome, Status
from leadline.store.folder import Store
from leadline.store.schema import to_row
from leadline.studies.planning import plan

STUDY = """agent = ["bootstrapped-dqn", "prior-dqn"]
env = "deep-sea"
preset = "scaling-study"
seeds = 25
grid.agent.ensemble_size = [2, 3, 4, 6, 8, 10, 12, 16, 20, 24]
grid.env.size = [4, 6, 8, 10, 12, 14, 16, 18, 20, 22]
grid.agent.learning_rate = {rates}
"""
CURVES = "step return goal last_cell loss q_replay q_chosen q_difference q_diversity uncertainty"


def main(folder: Path, runs: int) -> None:
    folder.mkdir(parents=True)
    rates = [1e-4 * (index + 1) for index in range(runs // 5000)]
    (folder / "study.toml").write_text(STUDY.format(rates=rates))
    ((search, seeds),) = plan(parse_study(read_study(folder / "study.toml")), Builder())
    store, rng = Store(folder), np.random.default_rng(0)
    for setup in search.advance(lambda _: []):
        chance = 1 - (1 - 0.85**setup.env.size) ** setup.agent.members
        rows = []
        for seed in range(seeds):
            found = 1 if rng.random() < chance else None
            curves = {name: rng.random(100) for name in CURVES.split()}
            metrics = {f"{a}_{b}": rng.random() for a in ("mean", "final") for b in curves}
            outcome = Outcome(Status.FINISHED, found, found, 1, 1, 1, 0.5, 0.5, metrics, curves)
            rows.append(to_row(setup.config, seed, outcome))
        store.add(rows)
    store.tidy()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
