"""From stores to the small tables behind the scaling thesis's claims page."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from leadline import InputError
from leadline.analysis.laws.published import EPISODES, PRESETS
from leadline.analysis.runs.cells import CELL, cell_runs, count_verdicts
from leadline.analysis.runs.groups import value_text, value_texts
from leadline.analysis.stats.bands import CurveSource
from leadline.config.presets import find_preset
from leadline.config.study_file import Part, parse_study, read_study
from leadline.records.outcome import Status
from leadline.records.run import ENSEMBLE_SIZE
from leadline.reports.summaries.scaling import q_diversity
from leadline.store.folder import Store
from leadline.studies.reproductions import study_for

MAIN = "main"
STUDIES = Path(__file__).parent / "studies"
SWEEPS = ("sweep-learning-rate", "sweep-replay", "sweep-prior-scale")
PAPER, RATE_SCALING, LONE = "scaling-paper", "learning-rate-scaling", "lone-networks"
WORK = ["member_updates", "seconds"]
# A new row replaces the old ones that agree with it in these.
KEYS = {
    "counts": ["study", "agent", "setting", "value", *CELL],
    "diversity": ["agent"],
    "costs": ["preset", "varied"],
    "seeds": ["hardness", "seed"],
}
COLUMNS = {
    "counts": [*KEYS["counts"], "discoveries", "runs", "diverged", *WORK],
    "diversity": ["agent", "discovered", "runs", "seeds", "share", "mean", "low", "high"],
    "costs": ["preset", "varied", "runs", *WORK],
    "seeds": [*KEYS["seeds"], "discovered"],
}


def table_path(folder: Path, name: str) -> Path:
    return folder / f"scaling-law-{name}.csv"


def read_table(folder: Path, name: str) -> pd.DataFrame:
    path, texts = table_path(folder, name), ["setting", "value", "varied"]
    if not path.exists():
        raise InputError(f"There is no {path}. Make it with the step `tables STORE...`.")
    return pd.read_csv(path, dtype=dict.fromkeys(texts, str)).fillna(dict.fromkeys(texts, ""))


def write_tables(paths: Sequence[Path], folder: Path, seeds: int | None) -> None:
    stores = [Store.existing(path) for path in paths]

    def curves(run_ids: Sequence[str]) -> dict[str, Any]:
        return {run: own for store in stores for run, own in store.curves(run_ids).items()}

    runs = pd.concat([store.table() for store in stores], ignore_index=True)
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in condense(runs, curves, seeds).items():
        if table_path(folder, name).exists():
            table = merged(read_table(folder, name), table, KEYS[name])
        table.to_csv(table_path(folder, name), index=False, float_format="%.5g")
        print(f"{table_path(folder, name)}: {len(table):,} rows")


def merged(old: pd.DataFrame, new: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    kept = old[~old.set_index(keys).index.isin(new.set_index(keys).index)]
    parts = [part for part in (kept, new) if len(part)] or [new]
    return pd.concat(parts).sort_values(keys, kind="stable")


def walked_studies(seeds: int | None) -> dict[str, list[Part]]:
    """`seeds` reduces the main grid's."""
    studies = {MAIN: parse_study(study_for("scaling-law", "", None, seeds)[0])[:1]}
    for name in (*SWEEPS, PAPER, RATE_SCALING):
        studies[name] = parse_study(read_study(STUDIES / f"{name}.toml"))
    return studies


def condense(
    runs: pd.DataFrame, curves: CurveSource, seeds: int | None = None
) -> dict[str, pd.DataFrame]:
    """A run may count in several studies' cells, but only once among the costs."""
    runs = _with_changes(runs)
    lone, followed = parse_study(read_study(STUDIES / "small-ensembles.toml"))
    studies = walked_studies(seeds) | {LONE: [lone]}
    rows = {
        "counts": [
            {"study": name} | row
            for name, parts in studies.items()
            for part in parts
            for row in _counts(runs, name, part)
        ],
        "diversity": list(_diversity(runs, followed, curves)),
        "costs": [
            {"preset": preset, "varied": varied, "runs": len(own), **own[WORK].sum()}
            for (preset, varied), own in runs[runs["status"] != Status.MISSING].groupby(
                ["preset", "varied"]
            )
        ],
        "seeds": _by_seed(runs),
    }
    tables = {name: pd.DataFrame(rows[name], columns=COLUMNS[name]) for name in COLUMNS}
    for name in ("counts", "costs"):
        tables[name] = tables[name].astype({"member_updates": int})
    return tables


def _with_changes(runs: pd.DataFrame) -> pd.DataFrame:
    """The thesis's runs, once each. `varied` names the settings that depart from their preset."""
    wanted = (
        runs["preset"].isin(PRESETS) & runs["env"].eq("deep-sea") & runs["episodes"].eq(EPISODES)
    )
    runs = runs[wanted.fillna(False)].sort_values("status", key=lambda s: s == Status.MISSING)
    runs = runs.drop_duplicates("run_id").reset_index(drop=True).assign(varied="")
    if runs.empty:
        raise InputError("No run is on DeepSea with a scaling preset and the thesis's budget.")
    for preset in PRESETS:
        for name, value in _settings(preset).items():
            if name in runs and name != ENSEMBLE_SIZE:
                differs = runs[name].notna() & (value_texts(runs[name], 8) != setting_text(value))
                runs.loc[differs & (runs["preset"] == preset), "varied"] += f" {name}"
    return runs.assign(varied=runs["varied"].str.strip())


def _settings(name: str) -> dict[str, Any]:
    preset = find_preset(name, deep_sea=True)
    env = {"stochastic": False} | preset.env
    return {f"agent.{k}": v for k, v in preset.agent.items()} | {
        f"env.{k}": v for k, v in env.items()
    }


def setting_text(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple) else value_text(value, 8)


def _counts(runs: pd.DataFrame, study: str, part: Part) -> Iterator[dict[str, Any]]:
    setting, values = next(iter(part.grid.items()), ("", [""]))
    runs = runs[(runs["preset"] == part.preset) & runs["varied"].isin(["", setting])]
    lattice = part.frontier.ensemble_sizes, part.frontier.hardness
    for agent in part.agent:
        for value in values:
            own = runs[runs["agent"] == agent]
            if setting:
                own = own[own[setting].isin([value])]
            names = {
                "agent": agent,
                "setting": setting,
                "value": setting_text(value) if setting else "",
            }
            own = _complete(own, part.seeds, *lattice, f"{study} {agent} {names['value']}".strip())
            if len(own):
                cells = count_verdicts(own, CELL).merge(own.groupby(CELL)[WORK].sum().reset_index())
                yield from (names | cell for cell in cells.to_dict("records"))


def _diversity(runs: pd.DataFrame, part: Part, curves: CurveSource) -> Iterator[dict[str, Any]]:
    runs = runs[(runs["preset"] == part.preset) & (runs["varied"] == "") & ~runs["until_discovery"]]
    lattice = part.grid[ENSEMBLE_SIZE], part.grid["env.size"]
    for agent, own in runs.groupby("agent"):
        own = _complete(own, part.seeds, *lattice, f"Q-diversity {agent}")
        bands = q_diversity(own, curves, most=len(own)) if len(own) else {}
        for discovered, band in bands.items():
            count = (own["discovered"].eq(discovered) & own["status"].eq(Status.FINISHED)).sum()
            for point in zip(band.time, band.value, band.low, band.high, strict=True):
                row = agent, discovered, count, band.seeds, *point
                yield dict(zip(COLUMNS["diversity"], row, strict=True))


def _by_seed(runs: pd.DataFrame) -> list[dict[str, Any]]:
    """Each run of the study of how much a count depends on the seeds that its cells share."""
    (part,) = parse_study(read_study(STUDIES / "seed-blocks.toml"))
    own = runs[(runs["preset"] == part.preset) & (runs["varied"] == "") & runs["until_discovery"]]
    own = own[own["agent"].isin(part.agent)]
    own = _complete(own, part.seeds, part.grid[ENSEMBLE_SIZE], part.grid["env.size"], "seed-blocks")
    return own.reindex(columns=COLUMNS["seeds"]).astype(int).to_dict("records")


def _complete(
    runs: pd.DataFrame, seeds: int, sizes: list[int], hardness: list[float], name: str
) -> pd.DataFrame:
    """The runs of those cells in which all of the study's seeds have ended.

    Discoveries end first, so the rate in an unfinished cell would be too high.
    """
    chosen = (
        (runs["seed"] < seeds) & runs[ENSEMBLE_SIZE].isin(sizes) & runs["env.size"].isin(hardness)
    )
    if not chosen.any():
        return runs[chosen]
    runs = cell_runs(runs[chosen])
    runs = runs.assign(ended=runs["status"] != Status.MISSING)
    # Runs that differ in something else, such as their engine, are never pooled.
    groups = runs.groupby("group")["ended"].sum().sort_values(ascending=False)
    for group, count in groups.iloc[1:].items():
        print(f"{name}: left out {count:,} runs with [{group}], for those with [{groups.index[0]}]")
    runs = runs[runs["group"] == groups.index[0]]
    ended = runs.groupby(CELL)["ended"].transform("sum")
    if unfinished := len(runs[ended < seeds].drop_duplicates(CELL)):
        print(f"{name}: left out {unfinished:,} cells without all {seeds} seeds")
    return runs[ended == seeds]
