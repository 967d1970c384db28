"""The runs that a user chose to see, under the names that they chose."""

import pandas as pd

from leadline.analysis.runs.counting import counted
from leadline.analysis.runs.table import standardised
from leadline.analysis.runs.tasks import named, with_names
from leadline.errors import InputError, unknown
from leadline.reports.options import Options


class Selection:
    """In `runs`, `agent` is the name to show and `stored_agent` the store's.

    A variant that is chosen or labelled by its own name becomes an agent of its own. `notes` say
    what was left out and renamed.
    """

    def __init__(self, runs: pd.DataFrame, options: Options) -> None:
        runs = standardised(runs)
        self.runs, self._labels = runs.assign(stored_agent=runs["agent"]), options.labels
        self.notes: list[str] = []
        if not (options.agents or options.labels):
            return
        agents = runs["agent"].astype(object)
        variants = pd.Series(map(named, agents, with_names(runs)["variant"]), runs.index, object)
        known = {*agents, *variants}
        for name in options.agents:
            if name not in known:
                raise unknown("agent", name, known)

        apart = variants.isin([*options.agents, *options.labels])
        names = variants.where(apart, agents)
        kept = variants.isin(options.agents) | agents.isin(options.agents) | (not options.agents)
        shown = {
            name: self.shown(name, agent)
            for name, agent in {*zip(names[kept], agents[kept], strict=True)}
        }
        _refuse_merging(shown)
        self.runs = self.runs[kept].assign(agent=names[kept].map(shown)).reset_index(drop=True)

        tasks = with_names(self.runs)[["task", "env"]].drop_duplicates()
        known |= {*tasks["task"], *runs["env"]}
        for name in options.labels:
            if name not in known:
                raise unknown("agent or task to label", name, known)
        _refuse_merging(
            {task: self.shown(task, env) for task, env in tasks.itertuples(index=False)}
        )
        if not kept.all():
            others = counted(int((~kept).sum()), "run")
            self.notes.append(f"The store also has {others} of agents that were not chosen.")
        if options.labels:
            pairs = "; ".join(f"“{text}” is {name}" for name, text in options.labels.items())
            self.notes.append(f"Labels: {pairs}.")

    def labelled(self, runs: pd.DataFrame) -> pd.DataFrame:
        """Runs from `with_tasks`, with each `task` as it is to be shown."""
        return runs.assign(task=list(map(self.shown, runs["task"], runs["env"])))

    def shown(self, name: str, stem: str) -> str:
        """A label for the agent or environment `stem` also starts the names that it starts."""
        return self._labels.get(name, self._labels.get(stem, stem) + name.removeprefix(stem))


def _refuse_merging(shown: dict[str, str]) -> None:
    owners: dict[str, str] = {}
    for name, text in sorted(shown.items()):
        if (first := owners.setdefault(text, name)) != name:
            raise InputError(
                f"{first!r} and {name!r} would both be shown as {text!r}. Give each its own label."
            )
