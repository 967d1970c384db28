"""The report's opening: who did best, by how much, and whether the seeds can tell."""

from collections import Counter

from leadline.analysis.runs.counting import counted
from leadline.analysis.runs.returns import FINAL, SCORE
from leadline.analysis.runs.standings import DISCOVERED, STEPS, Contest, Entry, Standings
from leadline.analysis.runs.table import GREEDY
from leadline.analysis.stats.differences import Difference
from leadline.reports.content import estimate, listed, number
from leadline.reports.depth_answer import depth_answer
from leadline.reports.summaries.summary import Summary
from leadline.reports.wording import found, goal, lead_text, measure_text, more_seeds, telling

MOST_TASKS = 4
MOST_NAMES = 3


def answer(summary: Summary) -> list[str]:
    """The answer in one sentence, and then the sentences that support or qualify it."""
    if summary.depths:
        return depth_answer(summary.depths)
    contests = sorted(summary.contests, key=lambda own: not own.decided.leads)
    if not contests:
        return []
    compared = [own.decided for own in contests if own.decided.leads]
    sentences = [_tally(compared)] if len(compared) > 1 else []
    if len(compared) == 1 or len(contests) == 1:
        sentences += _in_full(contests[0], summary)
        rest = contests[1:]
    else:
        rest = contests
    for own in rest[:MOST_TASKS]:
        sentences.append(" ".join([*_judged(own.decided, summary), *_other_orders(own.decided)]))
    if len(rest) > MOST_TASKS:
        sentences.append(f"The table of results has all {len(contests):,} tasks.")
    return sentences + _qualifications(contests, summary)


def _in_full(contest: Contest, summary: Summary) -> list[str]:
    decided, discovery = contest.decided, contest.by_discovery
    sentences = _judged(decided, summary)
    if decided.leads:
        closest, _ = decided.closest
        others = [
            pair
            for pair in zip(decided.entries[1:], decided.leads, strict=True)
            if pair[0] is not closest
        ]
        sentences += [_over(decided, *pair) for pair in others[:MOST_NAMES]]
        if len(others) > MOST_NAMES:
            sentences.append(f"The table of results has all {len(decided.entries):,} compared.")
        sentences += _other_orders(decided)
    if discovery and decided.measure not in (DISCOVERED, STEPS):
        counts = [f"{own.name} in {_found(own)}" for own in discovery.entries[: MOST_NAMES + 2]]
        sentences.append(f"The {goal(decided.deep_sea)} was found by {listed(counts)}.")
    return sentences


def _judged(standings: Standings, summary: Summary) -> list[str]:
    """The verdict, and the seeds that would settle it if it is open."""
    sentences = [_verdict(standings, summary)]
    if standings.leads:
        rival, lead = standings.closest
        sentences += more_seeds(lead, min(len(rival.values), len(standings.entries[0].values)))
    return sentences


def _verdict(standings: Standings, summary: Summary) -> str:
    first, task = standings.entries[0], standings.task
    if not standings.leads:
        return _alone(standings, summary)
    rival, lead = standings.closest
    measure = measure_text(standings.measure, standings.deep_sea)
    if standings.measure == DISCOVERED:
        if first.mean == 0:
            costs = ", and returns differ only by move costs" * standings.deep_sea
            seeds = counted(sum(len(own.values) for own in standings.entries), "run")
            return (
                f"Nothing wins on {task}: none of the {seeds} found the "
                f"{goal(standings.deep_sea)}{costs * (task in summary.returns.index)}."
            )
        figures = (
            f"found the {goal(standings.deep_sea)} in {_found(first)}, against {_found(rival)} "
            f"for {rival.name}"
        )
        subject = "it" if standings.clear else first.name
    else:
        ours, theirs = _means(first, rival)
        figures = f"{measure} was {ours}, against {theirs} for {rival.name}"
        subject = "its" if standings.clear else f"{first.name}'s"

    beaten = [
        own.name for own, by in zip(standings.entries[1:], standings.leads, strict=True) if by.clear
    ]
    if standings.clear:
        opening = f"{first.name} did best on {task}"
    elif beaten:
        names = listed(beaten, MOST_NAMES)
        opening = f"{first.name} beat {names} on {task}, but is not clearly ahead of {rival.name}"
    else:
        opening = f"There is no clear winner on {task}"
    if lead.tied and lead.value:
        judgement = "a difference that DeepSea's move costs can account for"
    else:
        seeds_of_each = len(first.values), len(rival.values)
        judgement = telling(lead, *seeds_of_each, rates=standings.measure == DISCOVERED)
    return f"{opening}: {subject} {figures}, {judgement}."


def _alone(standings: Standings, summary: Summary) -> str:
    (only,), task = standings.entries, standings.task
    discovery, seeds = (
        f"{only.name} found the {goal(standings.deep_sea)} of {task}",
        len(only.values),
    )
    if standings.measure == DISCOVERED:
        return f"{discovery} in {_found(only)}."
    interval = summary.interval(standings, only)
    alike = interval is not None and interval[0] == interval[1]
    value = estimate(only.mean, None if alike else interval)
    if standings.measure == STEPS:
        return f"{discovery} in {found(seeds, seeds, 'seed')}, on average at step {value}."
    return (
        f"On {task}, {only.name}'s {measure_text(standings.measure)} was {value} "
        f"{'in all' if alike else 'over'} {counted(seeds, 'seed')}."
    )


def _over(standings: Standings, rival: Entry, lead: Difference) -> str:
    first, rates = standings.entries[0], standings.measure == DISCOVERED
    result = f"found it in {_found(rival)}" if rates else f"had {_means(first, rival)[1]}"
    if lead.tied:
        costs = ", but for move costs" if lead.value else ""
        return f"{rival.name} {result}, level with {first.name}{costs}."
    how = "clearly" if lead.clear else "not clearly"
    return f"{rival.name} {result}: {how} behind {first.name}, by {lead_text(lead, rates)}."


def _other_orders(standings: Standings) -> list[str]:
    """Says so if another return puts someone else first, as one that counts exploration can."""
    first, sentences = standings.entries[0], []
    if not standings.leads or standings.measure not in (GREEDY, FINAL):
        return []
    for measure in (FINAL, SCORE):
        if all(measure in own.returns for own in standings.entries):
            best = max(standings.entries, key=lambda own: own.returns[measure])
            theirs, ours = best.returns[measure], first.returns[measure]
            if theirs - ours > standings.margin:
                sentences.append(
                    f"By the {measure_text(measure)}, which counts the cost of exploring, "
                    f"{best.name} comes first instead, with {number(theirs)} against "
                    f"{first.name}'s {number(ours)}."
                )
    return sentences


def _tally(compared: list[Standings]) -> str:
    measures = {measure_text(own.measure, own.deep_sea) for own in compared}
    by = measures.pop() if len(measures) == 1 else "each task's own measure"
    won = [own for own in compared if own.clear]
    if not won:
        return (
            f"There is no clear winner in any of the {len(compared):,} tasks: by {by}, the best "
            "two are level or the seeds cannot tell them apart."
        )
    wins = Counter(own.entries[0].name for own in won).most_common()
    (name, count), others = wins[0], wins[1:]
    leads = [
        f"by {lead_text(own.closest[1], own.measure == DISCOVERED, interval=False)} on {own.task}"
        for own in won
        if own.entries[0].name == name
    ]
    clauses = [
        f"By {by}, {name} clearly did best in {count:,} of {len(compared):,} tasks, "
        f"{'for example ' * (len(leads) > 2)}{listed(leads[:2])}"
    ]
    if others:
        clauses.append(listed((f"{other} in {times:,}" for other, times in others), MOST_NAMES))
    if undecided := len(compared) - len(won):
        rest = "the other" if undecided == 1 else f"the other {undecided:,}"
        clauses.append(f"in {rest} the seeds show no winner")
    return "; ".join(clauses) + "."


def _qualifications(contests: list[Contest], summary: Summary) -> list[str]:
    decided, sentences = [own.decided for own in contests], _disagreements(contests)
    chosen = dict.fromkeys(e.agent for own in decided for e in own.entries if e.best_of > 1)
    if chosen:
        sentences.append(
            f"The best variant of {listed(chosen, MOST_NAMES)} is chosen in each task on the same "
            "seeds that score it, which flatters it. The table of results names it."
        )
    training = [own.task for own in decided if own.measure in (FINAL, SCORE)]
    if mixed := [task for task in training if summary.returns["some_greedy"][task]]:
        sentences.append(
            f"Only some runs on {listed(mixed, MOST_NAMES)} were evaluated greedily, so all are "
            "judged by their training episodes."
        )
    elif training:
        sentences.append(
            "These returns include any exploration that the agents still did. Train with "
            "--eval-every to judge them by their greedy policies."
        )
    return sentences


def _disagreements(contests: list[Contest]) -> list[str]:
    tasks = [own.by_return for own in contests if own.by_return]
    sentences = []
    for task, entry in ((own.task, entry) for own in tasks for entry in own.disagreeing):
        greedy, final = entry.returns[GREEDY], entry.returns[FINAL]
        meaning = (
            "Its training curve overstates what the greedy policy can do."
            if greedy < final
            else "Its training curve understates what the greedy policy can do."
        )
        sentences.append(
            f"Training and greedy returns disagree on {task}: {entry.name} had {number(final)} "
            f"over the last tenth of training, but {number(greedy)} greedily. {meaning}"
        )
    if len(sentences) > MOST_NAMES:
        more = counted(len(sentences) - MOST_NAMES, "more configuration")
        sentences[MOST_NAMES:] = [f"They also disagree for {more}, in the table of scores."]
    return sentences


def _found(entry: Entry) -> str:
    return found(int(entry.values.sum()), len(entry.values), "seed")


def _means(*entries: Entry) -> list[str]:
    """With as many digits as it takes to tell them apart."""
    means = [entry.mean for entry in entries]
    enough = (n for n in range(3, 7) if len({number(own, n) for own in means}) == len(set(means)))
    digits = next(enough, 3)
    return [number(mean, digits) for mean in means]
