"""The one way in which diverged and missing runs count, and the words that say so.

- A run that diverged before it discovered is a failure to discover. Leaving it out would flatter
  the agent, since the runs that stop at a discovery have less time in which to diverge.
- A diverged run has no score, and a setting has none once over a tenth of its runs lack one.
- A cell or setting with a missing run is left out whole, since the runs that end first are no
  fair sample of it.
"""

from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from leadline.records.outcome import Status
from leadline.records.tabular import Tabular

COUNTS = ["discoveries", "runs", "diverged", "missing", "undefined"]


def too_many_diverged(diverged: Any, runs: Any) -> Any:
    """The rule of Adkins, Bowling and White, for numbers or arrays."""
    return 10 * diverged > runs


def count_verdicts(runs: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The columns of `COUNTS` for each value of `keys`. Where it is left out, `runs` is 0."""
    verdicts = runs[[*keys, "undefined"]].assign(
        discoveries=runs["discovered"],
        runs=runs["status"] != Status.MISSING,
        diverged=(runs["status"] == Status.DIVERGED) & ~runs["discovered"],
        missing=runs["status"] == Status.MISSING,
    )
    counts = verdicts.groupby(keys, sort=False, observed=True)[COUNTS].sum().astype(int)
    return without_incomplete(counts.reset_index())


def without_incomplete(counts: pd.DataFrame) -> pd.DataFrame:
    whole = (counts["missing"] == 0) & (counts["undefined"] == 0)
    return counts.assign(discoveries=counts["discoveries"] * whole, runs=counts["runs"] * whole)


@dataclass(frozen=True, kw_only=True)
class Accounted(Tabular):
    """A result that accounts for the runs behind it, in the fields that the manual lists."""

    diverged: int = 0
    missing: int = 0
    unfinished_cells: int = 0
    undefined: int = 0
    caveat: str = ""
    assumption: str = ""

    @classmethod
    def of(cls, cells: dict[str, Any]) -> Self:
        """From the columns of one group's counts."""
        unknown = "The counts do not say which seeds discovered, so cells are assumed independent."
        wider = "If they share seeds, the intervals are too narrow."
        return cls(
            diverged=int(cells["diverged"][cells["runs"] > 0].sum()),
            missing=int(cells["missing"].sum()),
            unfinished_cells=int((cells["missing"] > 0).sum()),
            undefined=int(cells["undefined"].sum()),
            caveat=caveats(cells["caveat"]),
            assumption="" if "by_seed" in cells else f"{unknown} {wider}",
        )

    def remarks(self) -> list[str]:
        sentences = {
            f"Counted as failures: {counted(self.diverged, 'run')} diverged before "
            "discovering.": self.diverged,
            f"Left out whole: {counted(self.unfinished_cells, 'unfinished cell')}, with "
            f"{counted(self.missing, 'run')} missing. {how_to_complete(self.caveat)}": self.missing,
            f"Left out: the cells of {counted(self.undefined, 'run')} whose success is undefined, "
            "since the environment signals none.": self.undefined,
            caveat_remark(self.caveat): self.caveat,
        }
        return [sentence for sentence, applies in sentences.items() if applies]


def caveats(texts: Any) -> str:
    """The distinct caveats of some runs, as one text."""
    return " ".join(text.rstrip(".") + "." for text in sorted(set(texts) - {""}))


def how_to_complete(caveat: str) -> str:
    usual = "Repeat the command that made the runs to complete them."
    earlier = (
        " Those of an earlier release are trained anew instead, and stay missing until you delete "
        "the store's folder `pending`."
    )
    return usual + earlier * bool(caveat)


def caveat_remark(caveat: str) -> str:
    return f"This uses runs stored by an earlier release: {caveat}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
