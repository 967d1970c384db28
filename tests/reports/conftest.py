import pytest
from analysis.simulated import curves_of, scaling_rows, table, tuning_rows
from reporting import write_report


@pytest.fixture(scope="session")
def awkward():
    """An agent's name that means something to a browser, a spreadsheet, Matplotlib and LaTeX."""
    return r"=1+1 <script>alert(1)</script> $\x$ ../名"


@pytest.fixture(scope="session")
def full_report(tmp_path_factory, awkward):
    """The folder of a report that has every section."""
    rows = [
        row
        for scale, psi in ((1, 0.8), (3, 0.87))
        for row in scaling_rows(
            psi,
            (2, 4),
            (5, 10, 12, 18),
            seeds=6,
            preset="scaling-study",
            **{"agent.prior_scale": scale},
        )
    ]
    rows += [
        row | {"agent": awkward} if row["agent"] == "dqn" else row
        for row in tuning_rows(seeds=3)
        if row.get("env.size") != 10
        and row.get("agent.noise_std", 0.8) == 0.8
        and row.get("agent.epsilon_start", 1) == 1
        and row.get("agent.forgetting") != 0.5
    ]
    rows += [rows[0] | {"seed": 50, "status": "diverged", "discovered": False, "score": None}]
    rows += [rows[-1] | {"seed": seed, "status": "missing", "env.size": 14} for seed in (51, 52)]
    runs, folder = table(rows), tmp_path_factory.mktemp("report")
    write_report(folder, runs, curves_of(runs))
    return folder
