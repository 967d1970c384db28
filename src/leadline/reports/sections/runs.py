"""The section that accounts for the runs."""

import pandas as pd

from leadline.analysis.runs.counting import caveat_remark, caveats, counted, how_to_complete
from leadline.analysis.runs.groups import identity_columns, in_order, value_texts
from leadline.analysis.runs.tasks import CONFIGURATION, named
from leadline.records.outcome import Status
from leadline.records.run import IMPORTED
from leadline.reports.content import Section
from leadline.reports.summaries.summary import Summary

MOST_NAMES = 3
MOST_VALUES = 12
COUNTING = (
    "A run that diverged before discovering is among the runs, as a failure. A row with missing "
    "runs, or whose success is undefined, is left out whole and shows no runs."
)


def accounts(summary: Summary) -> Section:
    section, runs = Section("Runs, settings and versions"), summary.runs
    # `labelled` holds a seed once however often it was run, so it supplies only the names.
    names = summary.labelled[["config_id", "task", "variant"]].drop_duplicates("config_id")
    troubled = runs[runs["status"].isin([Status.DIVERGED, Status.MISSING])].merge(names, how="left")
    columns = ["status", *CONFIGURATION, "seed", "env_steps", "run_id"]
    section.table("trouble", "Diverged and missing runs", "", troubled[columns])
    versions = runs[runs["status"] != Status.MISSING].groupby(["engine", "versions"]).size()
    section.table("versions", "Versions", "", versions.reset_index(name="runs"))
    section.table("settings", "Settings", "Every value that was asked for.", _settings(runs))
    return section


def omissions(summary: Summary) -> list[str]:
    """Which runs the answer leaves out or sets apart, and why."""
    runs, statuses, lost = summary.runs, summary.statuses, summary.lost_scores.query("left_out")
    names = [f"{named(row.agent, row.variant)} in {row.task}" for row in lost.itertuples()]
    more = f" and {len(names) - MOST_NAMES:,} more" if len(names) > MOST_NAMES else ""
    caveat, repeats = caveats(runs["caveat"]), len(runs) - len(summary.labelled)
    raw = summary.labelled.loc[summary.labelled["raw"], "task"].unique()
    unknown = [task for task in raw if task not in summary.returns.index]
    endless = summary.labelled.loc[summary.labelled["per_step"], "task"].unique()
    imported = summary.labelled[summary.labelled["engine"] == IMPORTED].groupby(["task", "agent"])
    judged = {(x.decided.task, y.agent) for x in summary.contests for y in x.decided.entries}
    unjudged = [f"{agent} in {task}" for task, agent in imported.groups.keys() - judged]
    sentences = {
        f"The answer leaves out {'; '.join(sorted(unjudged)[:MOST_NAMES])}, whose imported runs "
        "lack the measure that decides there.": unjudged,
        f"No episode ended by itself on {', '.join(endless[:MOST_NAMES])}, so its scores and "
        "returns are rewards per step.": len(endless),
        f"Results on {', '.join(raw[:MOST_NAMES])} are raw returns, from beneath the reward "
        "wrappers.": len(raw) > len(unknown),
        f"Runs on {', '.join(unknown[:MOST_NAMES])} have no raw return to compare. Put "
        "RecordEpisodeStatistics beneath NormalizeReward, and train again.": unknown,
        f"{counted(statuses['diverged'], 'run')} diverged. Such a run has no score, and is a "
        "failure in a discovery rate unless it discovered first.": statuses["diverged"],
        f"{counted(statuses['missing'], 'run')} never finished. Every cell or configuration with "
        f"a missing run is left out whole. {how_to_complete(caveat)}": statuses["missing"],
        f"Left out of the scores: {'; '.join(names[:MOST_NAMES])}{more}.": names,
        f"{caveat_remark(caveat)} They are labelled release=earlier, and never pooled.": caveat,
        f"The results leave out {counted(repeats, 'run')}: a seed that was run under several "
        "rules for stopping or evaluating counts once, by its fullest run.": repeats,
        f"Comparisons leave out {counted(summary.superseded_tasks, 'task')} with a later "
        "revision.": summary.superseded_tasks,
    }
    return [sentence for sentence, applies in sentences.items() if applies]


def _settings(runs: pd.DataFrame) -> pd.DataFrame:
    """The values of each setting: an environment's under its name, the rest under the agent's."""
    runs, rows = runs.drop_duplicates("config_id"), []
    names = ["preset", "data", "until_discovery", *identity_columns(runs), *runs.filter(["until"])]
    for name in names:
        owner = "env" if name.startswith(("env", "data")) else "agent"
        given = runs.loc[runs[name].notna() & (runs[name].astype(str) != ""), [owner, name]]
        for label, values in in_order(given.drop_duplicates(), [name]).groupby(owner)[name]:
            texts = value_texts(values, digits=8)
            ends = f"{len(texts):,} values from {texts[0]} to {texts[-1]}"
            rows.append((label, name, ends if len(texts) > MOST_VALUES else "; ".join(texts)))
    return pd.DataFrame(rows, columns=["of", "setting", "values"]).sort_values("of", kind="stable")
