"""Plain words for measures, counts and leads."""

from leadline.analysis.runs.counting import counted
from leadline.analysis.runs.returns import FINAL, SCORE
from leadline.analysis.runs.standings import DISCOVERED, STEPS
from leadline.analysis.runs.table import GREEDY
from leadline.analysis.stats.differences import FEWEST_SEEDS, Difference
from leadline.reports.content import estimate, number

MOST_SEEDS = 1000
_MEASURES = {
    GREEDY: "greedy return at the end of training",
    FINAL: "return over the last tenth of training",
    SCORE: "mean return over the whole run",
    DISCOVERED: "share of seeds that found the {goal}",
    STEPS: "mean number of steps to find the {goal}",
}
PSI = (
    "ψ (psi) says how deeply an agent explores. It is the chance that one network gets one level "
    "further, so by the best-of-K law one network finds the goal at hardness n with chance ψⁿ, and "
    "an ensemble of K with chance 1 − (1 − ψⁿ)^K. Closer to 1 is deeper. A cell is one ensemble "
    "size at one hardness, which in DeepSea is its size."
)


def goal(deep_sea: bool) -> str:
    return "reward" if deep_sea else "goal"


def measure_text(measure: str, deep_sea: bool = False) -> str:
    return _MEASURES[measure].format(goal=goal(deep_sea))


def found(discoveries: int, total: int, noun: str) -> str:
    return f"{discoveries:,} of {counted(total, noun)}"


def lead_text(lead: Difference, rates: bool = False, interval: bool = True) -> str:
    """A difference in `rates` is in percentage points."""
    ends = lead.interval if interval else None
    if ends and ends[0] == ends[1]:
        return f"{number(lead.value)} in every seed"
    if not rates:
        return estimate(lead.value, ends)
    value, *bounds = (number(round(100 * share)) for share in (lead.value, *(ends or ())))
    return f"{value} percentage points" + (f" (95% interval {' to '.join(bounds)})" if ends else "")


def telling(lead: Difference, ours: int, theirs: int, rates: bool, noun: str = "lead") -> str:
    """The end of a sentence: how large a lead is, and whether so many seeds can tell."""
    if not lead.value:
        return "which is a tie"
    seeds = f"{counted(ours, 'seed')} each" if ours == theirs else f"{ours:,} and {theirs:,} seeds"
    can = "are enough" if lead.clear else "is too few" if ours == theirs == 1 else "are too few"
    return f"a {noun} of {lead_text(lead, rates)} that {seeds} {can} to tell from chance"


def seeds_to_tell(lead: Difference, seeds: int) -> int | None:
    """For a lead that is not clear with so many `seeds`, how many would show it."""
    return None if lead.clear or lead.seeds_needed is None else max(lead.seeds_needed, seeds + 1)


def more_seeds(lead: Difference, seeds: int, noun: str = "lead") -> list[str]:
    """What it would take to settle a lead that is not clear with so many `seeds`."""
    if lead.tied or lead.clear:
        return []
    if (needed := seeds_to_tell(lead, seeds)) is None:
        return [f"A verdict takes at least {FEWEST_SEEDS} seeds of each."]
    many = f"over {MOST_SEEDS:,}" if needed > MOST_SEEDS else f"about {needed:,}"
    return [f"If that {noun} is real, {many} seeds each would show it in four studies out of five."]
