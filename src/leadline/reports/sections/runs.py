"""The section that accounts for the runs."""

import pandas as pd

from leadline.analysis.runs.counting import caveat_remark, caveats, counted, how_to_complete
from leadline.analysis.runs.groups import identity_columns, in_order, value_texts
from leadline.analysis.runs.tasks import CONFIGURATION, named
from leadline.records.outcome import Status
from leadline.reports.content import Section, Table
from leadline.reports.style import Colours
from leadline.reports.summaries.summary import Summary

MOST_NAMES = 3
MOST_VALUES = 12
COUNTING = (
    "A run that diverged before discovering is among the runs, as a failure. A row with missing "
    "runs, or whose success is undefined, is left out whole and shows no runs."
)


def runs_section(summary: Summary, colours: Colours) -> Section:
    runs = summary.runs
    versions = runs[runs["status"] != Status.MISSING].groupby(["engine", "versions"]).size()
    tables = [
        Table("trouble", "Diverged and missing runs", "", _trouble(runs, summary.labelled)),
        Table("versions", "Versions", "", versions.reset_index(name="runs")),
        Table("settings", "Settings", "Every value that was asked for.", _settings(runs), True),
    ]
    silent = summary.labelled.loc[summary.labelled["undefined"], "env"].unique()
    findings = []
    if len(silent):
        findings.append(f"Success is undefined in {', '.join(silent)}, which signals none.")
    if repeats := len(runs) - len(summary.labelled):
        findings.append(
            f"The results leave out {counted(repeats, 'run')}: a seed that was run under several "
            "rules for stopping or evaluating counts once, by its fullest run."
        )
    return Section("Runs, settings and versions", findings, tables=tables)


def warnings(summary: Summary) -> list[str]:
    """What a reader must know of the runs before trusting the answer."""
    runs, statuses, findings = summary.runs, summary.statuses, _lost_findings(summary)
    if statuses["diverged"]:
        findings.append(
            f"{counted(statuses['diverged'], 'run')} diverged. Such a run has no score, and is a "
            "failure in a discovery rate unless it discovered first."
        )
    if statuses["missing"]:
        advice = how_to_complete(caveats(runs.loc[runs["status"] == Status.MISSING, "caveat"]))
        findings.append(
            f"{counted(statuses['missing'], 'run')} never finished. Every cell or configuration "
            f"with a missing run is left out whole. {advice}"
        )
    if caveat := caveats(runs["caveat"]):
        count = counted((runs["caveat"] != "").sum(), "run")
        findings.append(
            f"{caveat_remark(caveat)} That goes for {count}, labelled release=earlier and never "
            "pooled with others."
        )
    return findings


def _lost_findings(summary: Summary) -> list[str]:
    out = summary.lost_scores.query("left_out")
    unfinished = out["missing"] > 0
    causes = {
        "having missing runs": out[unfinished],
        "diverging in over 10% of runs": out[~unfinished],
    }
    findings = []
    for cause, rows in causes.items():
        names = [
            f"{named(own.agent, own.variant)} in {own.task}"
            for own in rows.head(MOST_NAMES).itertuples()
        ]
        more = f" and {len(rows) - len(names):,} more" if len(rows) > len(names) else ""
        if names:
            findings.append(f"Left out of the scores for {cause}: {'; '.join(names)}{more}.")
    return findings


def _trouble(runs: pd.DataFrame, labelled: pd.DataFrame) -> pd.DataFrame:
    """`labelled` holds a seed once however often it was run, so it supplies only the names."""
    names = labelled[["config_id", "task", "variant"]].drop_duplicates("config_id")
    troubled = runs[runs["status"].isin([Status.DIVERGED, Status.MISSING])].merge(names, how="left")
    return troubled[["status", *CONFIGURATION, "seed", "env_steps", "run_id"]]


def _settings(runs: pd.DataFrame) -> pd.DataFrame:
    """The values of each setting: an environment's under its name, the rest under the agent's."""
    configurations = runs.drop_duplicates("config_id")
    columns = ["preset", "data", "until_discovery", *identity_columns(runs)]
    columns += ["until"] * ("until" in runs)
    of_env = [
        name for name in columns if name.startswith("env.") or name in ("data", "env_checksum")
    ]
    rows = []
    for owner, names in (("agent", [n for n in columns if n not in of_env]), ("env", of_env)):
        for label, own in configurations.groupby(owner):
            for name in names:
                values = own[[name]].dropna().drop_duplicates()
                if len(values := values[values[name].astype(str) != ""]):
                    rows.append((label, name, _listed(in_order(values, [name])[name])))
    return pd.DataFrame(rows, columns=["of", "setting", "values"])


def _listed(values: pd.Series) -> str:
    texts = value_texts(values, digits=8)
    if len(texts) > MOST_VALUES:
        return f"{len(texts):,} values from {texts[0]} to {texts[-1]}"
    return "; ".join(texts)
