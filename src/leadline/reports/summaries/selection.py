"""The runs that a user chose to see, under the names that they chose."""

from typing import Annotated, Any, Self

import pandas as pd
from pydantic import BaseModel, Field, ValidationError

from leadline.analysis.runs.counting import counted
from leadline.analysis.runs.table import standardised
from leadline.analysis.runs.tasks import named, with_names
from leadline.errors import InputError, unknown


class Options(BaseModel, extra="forbid"):
    """`leadline.report` describes them."""

    agents: tuple[str, ...] = Field(default=(), min_length=1)
    labels: dict[str, Annotated[str, Field(pattern=r"\S")]] = {}
    smoothing: float = Field(default=0.0, ge=0, le=1, strict=True)
    width: float | None = Field(default=None, ge=2.5, le=20, strict=True)
    height: float | None = Field(default=None, ge=1.5, le=20, strict=True)

    @classmethod
    def checked(cls, agents: Any = None, **given: Any) -> Self:
        given["agents"] = [agents] if isinstance(agents, str) else agents
        try:
            return cls(**{name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            fault = error.errors()[0]
            name = str(fault["loc"][0])
            cause = "A label needs some text" if "pattern" in fault["type"] else fault["msg"]
            raise InputError(f"{name}={given[name]!r} cannot be used. {cause}.") from None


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
        self.runs["shown_preset"] = runs["preset"].mask(apart, "")  # Their names have it already.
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
