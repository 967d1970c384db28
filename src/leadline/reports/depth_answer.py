"""The report's opening for a study that varied hardness: who gets deepest, and how deep."""

from leadline.analysis.laws.depth import Depth, Lead, lead_of
from leadline.analysis.runs.counting import counted
from leadline.analysis.runs.groups import value_text
from leadline.analysis.stats.differences import FEWEST_SEEDS
from leadline.reports.content import estimate, listed, number
from leadline.reports.wording import found, goal, lead_text, more_seeds, telling

MOST_TASKS = 3
MOST_NAMES = 3


def depth_answer(depths: list[Depth]) -> list[str]:
    sentences = [text for depth in depths[:MOST_TASKS] for text in _sentences(depth)]
    if len(depths) > MOST_TASKS:
        sentences.append(f"The tables have {counted(len(depths) - MOST_TASKS, 'more task')}.")
    return sentences


def _sentences(depth: Depth) -> list[str]:
    runs = depth.runs
    if runs["discovered"].nunique() == 1:
        who = f" of {depth.names[0]}" if len(depth.names) == 1 else ""
        ends = value_text(runs["hardness"].min()), value_text(runs["hardness"].max())
        text = (
            f"{len(runs):,} runs{who} found the {goal(depth.deep_sea)} of {depth.task}, from "
            f"{_noun(depth)} {ends[0]} to {ends[1]}"
        )
        if runs["discovered"].all():
            return [f"All {text}, so it takes a harder task to show a limit."]
        return [f"Not one of the {text}."]
    if not depth.leads:
        return [text for name in depth.names[:MOST_NAMES] for text in _alone(depth, name)]
    closest, *others = depth.leads
    sentences = [_verdict(depth, closest)]
    sentences += more_seeds(closest.difference, min(closest.first.seeds, closest.second.seeds))
    sentences += [_over(lead) for lead in others[:MOST_NAMES]]
    if unnamed := len(depth.names) - 2 - len(others[:MOST_NAMES]):
        sentences.append(f"The table of cells has {unnamed:,} more to compare.")
    names = [closest.first.name, *(lead.second.name for lead in depth.leads)][:MOST_NAMES]
    return sentences + [text for name in names for text in _reach(depth, name)]


def _verdict(depth: Depth, lead: Lead) -> str:
    first, second = lead.first, lead.second
    beaten = [other.second.name for other in depth.leads if other.difference.clear]
    if lead.difference.clear:
        most = "deepest" if len(beaten) > 1 else "deeper"
        opening = f"{first.name} explored {most} on {depth.task}"
    elif beaten:
        opening = (
            f"{first.name} explored deeper than {listed(beaten, MOST_NAMES)} on {depth.task}, but "
            f"not clearly deeper than {second.name}"
        )
    else:
        opening = f"There is no clear winner on {depth.task}"
    alike = "sizes" if depth.deep_sea else "levels of hardness"
    if depth.runs.groupby("name")["ensemble_size"].nunique().max() > 1:
        alike += " and with the same numbers of members"
    return (
        f"{opening}: at the same {alike}, "
        f"{'it' if lead.difference.clear else first.name} found the {goal(depth.deep_sea)} in "
        f"{found(first.discoveries, first.runs, 'run')}, against {second.discoveries:,} of "
        f"{second.runs:,} for {second.name}, "
        f"{telling(lead.difference, first.seeds, second.seeds, rates=True)}."
    )


def _over(lead: Lead) -> str:
    first, second = lead.first, lead.second
    how = "clearly" if lead.difference.clear else "not clearly"
    return (
        f"{second.name} is {how} behind {first.name}, by {lead_text(lead.difference, rates=True)}: "
        f"it found it in {found(second.discoveries, second.runs, 'run')}, against "
        f"{first.discoveries:,} of {first.runs:,}."
    )


def _alone(depth: Depth, name: str) -> list[str]:
    """How one agent's reach grows with its ensemble, or else how it falls with hardness."""
    frontiers, runs = depth.frontiers(name), depth.runs[depth.runs["name"] == name]
    if len(frontiers) > 1:
        few, many = min(frontiers), max(frontiers)
        gain, low, high = (frontiers[many] - frontiers[few]).summary()
        seeds = runs["seed"].nunique()
        clear = low * high > 0 and seeds >= FEWEST_SEEDS
        return [
            f"On {depth.task}, half of {name}'s runs find the {goal(depth.deep_sea)} at "
            f"{_noun(depth)} {number(frontiers[many].summary()[0])} with {many:,} members and at "
            f"{number(frontiers[few].summary()[0])} with {few:,}, a difference of "
            f"{estimate(gain, (low, high))} that {counted(seeds, 'seed')} "
            f"{'can' if clear else 'cannot'} tell from chance."
        ]
    spans = runs.groupby("ensemble_size")["hardness"].nunique()
    members = spans[::-1].idxmax()
    row = runs[runs["ensemble_size"] == members]
    who = f"{name} with {counted(members, 'member')}" if len(spans) > 1 else name
    easy, hard = row["hardness"].min(), row["hardness"].max()
    lead = lead_of(row[row["hardness"] == easy], row[row["hardness"] == hard])
    text = (
        f"On {depth.task}, {who} found the {goal(depth.deep_sea)} in "
        f"{found(lead.first.discoveries, lead.first.runs, 'seed')} at {_noun(depth)} "
        f"{value_text(easy)}"
    )
    if hard > easy:
        count = f"{lead.second.discoveries:,} of {lead.second.runs:,}"
        text += f" and in {count} at {_noun(depth)} {value_text(hard)}"
    more = []
    if lead.difference.value > 0:
        judgement = telling(lead.difference, lead.first.seeds, lead.second.seeds, True, "fall")
        text += f", {judgement}"
        more = more_seeds(lead.difference, min(lead.first.seeds, lead.second.seeds), "fall")
    return [text + ".", *more, *_reach(depth, name)]


def _reach(depth: Depth, name: str) -> list[str]:
    """How deep an agent gets with its largest ensemble, if the cells say."""
    runs = depth.runs[depth.runs["name"] == name]
    members = runs["ensemble_size"].max()
    sized = f" with {counted(members, 'member')}" * (runs["ensemble_size"].nunique() > 1)
    if crossing := depth.frontiers(name).get(members):
        middle, low, high = crossing.summary()
        return [
            f"Half of {name}'s runs{sized} find the {goal(depth.deep_sea)} at {_noun(depth)} "
            f"{estimate(middle, (low, high))}."
        ]
    row = runs[runs["ensemble_size"] == members]
    hardest = row.loc[row["hardness"] == row["hardness"].max(), "discovered"]
    if not depth.leads or hardest.mean() < 0.5:
        return []
    return [
        f"{name}{sized} still found the {goal(depth.deep_sea)} in "
        f"{found(int(hardest.sum()), len(hardest), 'run')} at {_noun(depth)} "
        f"{value_text(row['hardness'].max())}, the hardest that it was given."
    ]


def _noun(depth: Depth) -> str:
    return "size" if depth.deep_sea else "hardness"
