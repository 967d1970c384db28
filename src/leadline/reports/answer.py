"""The report's opening: who did best, by how much, and whether the seeds can tell."""

from collections import Counter
from collections.abc import Mapping

from leadline.analysis.laws.depth import Depth
from leadline.analysis.runs.counting import counted
from leadline.analysis.runs.returns import FINAL, SCORE
from leadline.analysis.runs.standings import DISCOVERED, STEPS, Entry, Standings
from leadline.analysis.runs.table import GREEDY
from leadline.analysis.stats.differences import FEWEST_SEEDS, Difference
from leadline.reports.summaries.summary import Summary
from leadline.reports.text import estimate, number

MOST_TASKS = 4
MEASURES = {
    GREEDY: "greedy return at the end of training",
    FINAL: "return over the last tenth of training",
    SCORE: "mean return over the whole run",
    DISCOVERED: "share of seeds that found the goal",
    STEPS: "mean number of steps to find the goal",
    "reached": "share of seeds that reached the return",
    "steps_to_return": "mean number of steps to reach the return",
}


def answer(summary: Summary) -> list[str]:
    """The answer in one sentence, and then those for each of the first few tasks."""
    if summary.depths:
        return [text for depth in summary.depths[:MOST_TASKS] for text in _deepest(depth)]
    tasks = sorted((contest.decided for contest in summary.contests), key=lambda s: not s.leads)
    compared = [standings for standings in tasks if standings.leads]
    sentences = [_tally(compared)] if len(compared) > 1 else []
    for standings in tasks[:MOST_TASKS]:
        sentences += _best(standings) if standings.leads else [_alone(standings)]
    if len(tasks) > MOST_TASKS:
        sentences.append(f"The table of results has all {len(tasks):,} tasks.")
    disagreements = [
        f"Training and greedy returns disagree on {contest.decided.task}: {entry.name} had "
        f"{number(entry.returns[FINAL].mean())} over the last tenth of training, but "
        f"{number(entry.returns[GREEDY].mean())} greedily."
        for contest in summary.contests
        if contest.by_return
        for entry in contest.by_return.disagreeing
    ]
    return sentences + disagreements[:MOST_TASKS]


def quantity(standings: Standings, names: Mapping[str, str] = MEASURES) -> str:
    name = names[standings.measure]
    return name.replace("return", "reward per step") if standings.per_step else name


def _tally(compared: list[Standings]) -> str:
    wins = Counter(standings.entries[0].name for standings in compared if standings.clear)
    if not wins:
        return f"There is no clear winner in any of the {len(compared):,} tasks."
    (name, count), *others = wins.most_common()
    rest = "".join(f", {other} in {times:,}" for other, times in others)
    return f"{name} clearly did best in {count:,} of {len(compared):,} tasks{rest}."


def _alone(standings: Standings) -> str:
    (only,) = standings.entries
    if standings.measure == DISCOVERED:
        return f"On {standings.task}, {only.name} found the {_goal(standings)} in {_found(only)}."
    return (
        f"On {standings.task}, {only.name}'s {quantity(standings)} was "
        f"{estimate(only.mean, only.interval)} over {counted(len(only.values), 'seed')}."
    )


def _best(standings: Standings) -> list[str]:
    first, (rival, lead) = standings.entries[0], standings.closest
    if standings.measure != DISCOVERED:
        subject = "its" if lead.clear else f"{first.name}'s"
        enough = (n for n in range(3, 7) if number(first.mean, n) != number(rival.mean, n))
        digits = next(enough, 3)
        ours, theirs = number(first.mean, digits), number(rival.mean, digits)
        figures = f"{subject} {quantity(standings)} was {ours}, against {theirs}"
    elif first.mean > 0:
        figures = f"found the {_goal(standings)} in {_found(first)}, against {_found(rival)}"
        figures = f"{'it' if lead.clear else first.name} {figures}"
    else:
        return [f"Nothing wins on {standings.task}: no run found the {_goal(standings)}."]
    seeds = len(first.values), len(rival.values)
    opening = f"{first.name} did best" if lead.clear else "There is no clear winner"
    return _verdict(f"{opening} on {standings.task}: {figures} for {rival.name}", lead, *seeds)


def _deepest(depth: Depth) -> list[str]:
    """For a study that varied hardness."""
    runs, goal, noun = depth.runs, _goal(depth), "size" if depth.deep_sea else "hardness"
    names = list(runs["name"].unique()[:MOST_TASKS])
    if depth.leads and runs["discovered"].any():
        *sides, lead = depth.leads[0]
        first, rival = names = [side["name"].iloc[0] for side in sides]
        ours, theirs = (f"{side['discovered'].sum():,} of {len(side):,}" for side in sides)
        opening = f"{first} explored deepest" if lead.clear else "There is no clear winner"
        figures = (
            f"{opening} on {depth.task}: where both ran, {'it' if lead.clear else first} found the "
            f"{goal} in {ours} runs, against {theirs} for {rival}"
        )
        sentences = _verdict(figures, lead, *(side["seed"].nunique() for side in sides))
    else:
        sentences = [
            f"On {depth.task}, from {noun} {runs['hardness'].min():g} to "
            f"{runs['hardness'].max():g}, {runs['discovered'].sum():,} of {len(runs):,} runs "
            f"found the {goal}."
        ]
    for name in names:
        if frontiers := depth.frontiers(name):
            middle, low, high = frontiers[max(frontiers)].summary()
            sentences.append(
                f"For {name}, half of the runs at K = {max(frontiers)} find the {goal} at {noun} "
                f"{estimate(middle, (low, high))}."
            )
    return sentences


def _verdict(figures: str, lead: Difference, ours: int, theirs: int) -> list[str]:
    """Ends the sentence with the lead's size, and says what would settle one that is in doubt."""
    if lead.tied:
        return [f"{figures}, which is a tie{' but for move costs' if lead.value else ''}."]
    seeds = f"{counted(ours, 'seed')} each" if ours == theirs else f"{ours:,} and {theirs:,} seeds"
    text = f"{figures}, a lead of {estimate(lead.value, lead.interval)} that {seeds}"
    if lead.clear:
        return [f"{text} are enough to tell from chance."]
    advice = f"A verdict takes at least {FEWEST_SEEDS} seeds of each."
    if needed := lead.seeds_to_tell(min(ours, theirs)):
        advice = f"If it is real, about {needed:,} seeds each would show it in 4 studies out of 5."
    return [f"{text} cannot tell from chance.", advice]


def _goal(task: Standings | Depth) -> str:
    return "reward" if task.deep_sea else "goal"


def _found(entry: Entry) -> str:
    return f"{int(entry.values.sum()):,} of {counted(len(entry.values), 'seed')}"
