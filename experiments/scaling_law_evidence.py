"""The estimates that both the figures and the printed claims take from the tables."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from scaling_law_tables import COLUMNS, MAIN, RATE_SCALING, SWEEPS, read_table

from leadline.analysis.laws.published import published_counts
from leadline.analysis.laws.sweeps import Sweep, sweep_of
from leadline.analysis.runs.cells import GROUP
from leadline.analysis.stats.bands import Band
from leadline.reports.summaries.scaling import Landscape

BOOTSTRAPPED, PRIOR = AGENTS = ("bootstrapped-dqn", "prior-dqn")
OURS, PUBLISHED = "ours", "published"

# ψ in the sweeps of Knyazhitskiy, "A Unified Scaling Law for Bootstrapped DQNs" (2025, CC BY 4.0).
PUBLISHED_SWEEPS = {
    (BOOTSTRAPPED, "agent.learning_rate"): {8e-5: 0.811, 5e-4: 0.808, 1e-3: 0.812},
    (PRIOR, "agent.learning_rate"): {8e-5: 0.878, 5e-4: 0.867, 1e-3: 0.870},
    (BOOTSTRAPPED, "agent.replay_capacity"): {5_000: 0.807, 20_000: 0.803, 40_000: 0.797},
    (PRIOR, "agent.replay_capacity"): {5_000: 0.862, 20_000: 0.866, 40_000: 0.869},
    (PRIOR, "agent.prior_scale"): {1: 0.835, 5: 0.885, 10: 0.903},
}


@dataclass(frozen=True)
class Evidence:
    """`grids` is keyed by source and agent, and `held_rate` by agent."""

    counts: pd.DataFrame
    costs: pd.DataFrame
    seeds: pd.DataFrame
    grids: dict[tuple[str, str], Landscape]
    sweeps: list[Sweep]
    diversity: dict[str, dict[bool, Band]]
    held_rate: dict[str, pd.DataFrame]


def read_evidence(folder: Path) -> Evidence:
    counts, curves, costs, seeds = (read_table(folder, name) for name in COLUMNS)
    counts = counts[counts["runs"] > 0].assign(env="", group=counts["value"])
    sources = {OURS: counts[counts["study"] == MAIN], PUBLISHED: published_counts()}
    grids = {
        (source, agent): Landscape(own, {})
        for source, cells in sources.items()
        for agent, own in cells.groupby("agent")
    }
    sweeps = []
    for (setting, _), own in counts[counts["study"].isin(SWEEPS)].groupby(["setting", "agent"]):
        groups = own[GROUP].drop_duplicates()
        groups[setting] = groups["group"].astype(float)
        if len(groups) > 1:
            sweeps.append(sweep_of(groups.sort_values(setting), "", setting, own))
    diversity: dict[str, dict[bool, Band]] = {}
    for (agent, discovered), own in curves.groupby(["agent", "discovered"]):
        lines = own[["share", "mean", "low", "high"]].to_numpy().T
        diversity.setdefault(agent, {})[discovered] = Band(*lines, own["seeds"].iloc[0])
    held_rate = dict(list(counts[counts["study"] == RATE_SCALING].groupby("agent")))
    return Evidence(counts, costs, seeds, grids, sweeps, diversity, held_rate)
