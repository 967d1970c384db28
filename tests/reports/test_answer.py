"""The report's opening, on studies whose answer is planted."""

import re

import numpy as np
import pytest
from analysis.simulated import scaling_rows, table
from reporting import plots_in
from scipy import stats

from leadline.reports.answer import answer
from leadline.reports.sections.runs import omissions
from leadline.reports.summaries.selection import Options
from leadline.reports.summaries.summary import Summary

CAR = {"env": "gymnasium:Car", "hardness_setting": ""}
SEA = {"env.size": 10}


def rows(agent, returns, task=CAR, greedy=None, **shared):
    return [
        task
        | {"agent": agent, "seed": seed, "score": value, "final_return": value}
        | {"discovered": task is not CAR and value > 0.5}
        | ({"final_greedy_return": greedy[seed]} if greedy else {})
        | shared
        for seed, value in enumerate(returns)
    ]


def summary_of(*groups):
    return Summary(table(row for group in groups for row in group), lambda run_ids: {})


def opening(*groups):
    return answer(summary_of(*groups))


def test_runs_that_stop_at_a_return_are_judged_by_their_steps_or_by_who_reached_it():
    def race(agent, steps):
        target = {"until_return": 9, "until_discovery": True}
        return [
            row
            | {"status": "stopped" if x else "finished", "reached": bool(x), "steps_to_return": x}
            for row, x in zip(rows(agent, [None] * 3, **target), steps, strict=True)
        ]

    quick = race("quick", [2000, 4000, 3000])
    first = opening(race("slow", [80_000, 88_000, 84_000]), quick)[0]
    assert (
        first.startswith("quick did best") and "reach the return was 3,000, against 84,000" in first
    )
    first = opening(race("slow", [None, None, 2000]), quick)[0]
    assert "share of seeds that reached the return was 1.00, against 0.333 for slow" in first


def test_the_first_sentence_names_the_winner_its_lead_and_the_runner_up():
    best, second = [-102.0, -104.0, -103.0], [-140.0, -128.0, -122.0]
    first, *_ = opening(rows("a", [-190, -200, -180]), rows("b", best), rows("c", second))
    low, high = stats.ttest_ind(best, second, equal_var=False).confidence_interval()
    assert first == (
        "b did best on gymnasium:Car: its return over the last tenth of training was −103, against "
        f"−130 for c, a lead of 27.0 (95% interval {low:.2f} to {high:.1f}) that 3 seeds each are "
        "enough to tell from chance."
    )


def test_an_open_contest_says_how_many_seeds_would_settle_it():
    first, second, *_ = opening(rows("a", [0, 2, 4]), rows("b", [2, 4, 6]))
    assert first.startswith("There is no clear winner") and "cannot tell" in first
    # Cohen's tables give 17 in each group for a difference of one standard deviation.
    assert "about 17 seeds each" in second


def test_a_winner_must_beat_the_erratic_rival_too():
    first, *_ = opening(rows("a", [9, 10, 11]), rows("b", [5, 5.5, 6]), rows("c", [-9, 2, 19]))
    assert first.startswith("There is no clear winner") and "against 4.00 for c" in first


def test_one_seed_is_no_verdict():
    first, second, *_ = opening(rows("a", [0]), rows("b", [100]))
    assert first.startswith("There is no clear winner") and "at least 3 seeds" in second


def test_deep_sea_is_decided_by_who_finds_the_reward():
    first, *_ = opening(rows("dqn", [-0.001] * 5, SEA), rows("prior-dqn", [0.99] * 5, SEA))
    assert first.startswith("prior-dqn did best")
    assert "found the reward in 5 of 5 seeds, against 0 of 5 seeds for dqn" in first


@pytest.mark.parametrize("evaluated", [False, True])
@pytest.mark.parametrize(("reward", "start"), [(0, "Nothing wins"), (0.99, "There is no clear")])
def test_move_costs_are_no_win(reward, start, evaluated):
    returns = {agent: [reward - cost] * 5 for agent, cost in (("a", 0.0), ("b", 0.006))}
    summary = summary_of(*(rows(a, own, SEA, evaluated and own) for a, own in returns.items()))
    first, *_ = answer(summary)
    assert first.startswith(start) and ("move costs" if reward else "no run found") in first
    assert summary.ranking.improvement["probability"].tolist() == [0.5]
    assert not plots_in(summary).keys() & {"iqm", "improvement"}


def test_greedy_returns_decide_and_a_disagreement_with_training_is_named():
    first, *rest = opening(
        rows("a", [0.81, 0.82, 0.83], greedy=[0, 0, 0]),
        rows("b", [0.6, 0.61, 0.62], greedy=[0.69, 0.7, 0.71]),
    )
    assert (
        first.startswith("b did best") and "greedy return at the end of training was 0.7" in first
    )
    (warning,) = (text for text in rest if "disagree" in text)
    assert "a had 0.820 over the last tenth of training, but 0 greedily" in warning


def test_a_lone_agents_disagreement_is_named_but_a_small_gap_is_not():
    assert "disagree" in opening(rows("a", [0.82, 0.8, 0.81], greedy=[0, 0, 0]))[1]
    assert len(opening(rows("a", [0.95] * 3, greedy=[0.99] * 3))) == 1


@pytest.mark.parametrize(
    ("final", "greedy"),
    [([-0.04, -0.06], [0.2, -0.2]), ([-0.05] * 2, [0, 0]), ([-0.1, 0, -0.05], [0.2, -0.4, 0.2])],
)
def test_a_gap_that_chance_explains_is_no_disagreement(final, greedy):
    assert len(opening(rows("a", final, greedy=greedy))) == 1


def test_agents_are_compared_greedily_where_no_training_episode_ended():
    first, *_ = opening(
        rows("a", [None] * 3, greedy=[1, 2, 3]), rows("b", [None] * 3, greedy=[11, 12, 13])
    )
    assert first.startswith("b did best") and "was 12.0, against 2.00" in first


def test_an_agent_that_never_ended_an_episode_still_meets_one_that_did():
    steady, falling = rows("a", [None] * 3, greedy=[97, 98, 99]), rows("b", [8] * 3, greedy=[9] * 3)
    assert opening(steady, falling)[0].startswith("a did best")


def test_a_preset_is_in_the_name_of_its_agent():
    groups = rows("dqn", [11, 12, 13], preset="tuned"), rows("scout-dqn", [1, 2, 3])
    assert opening(*groups)[0].startswith("dqn (tuned) did best")
    chosen = Options(agents=("dqn (tuned)", "scout-dqn"))
    summary = Summary(table([*groups[0], *groups[1]]), lambda run_ids: {}, chosen)
    assert answer(summary)[0].startswith("dqn (tuned) did best")


@pytest.mark.parametrize("evaluated", [False, True])
def test_runs_under_a_reward_wrapper_are_ranked_by_their_raw_returns(evaluated):
    def wrapped(agent, shown, raw):
        names = ["mean_raw_return", "final_raw_return", *["final_greedy_raw_return"] * evaluated]
        given = rows(agent, shown, greedy=evaluated and shown)
        return [row | dict.fromkeys(names, value) for row, value in zip(given, raw, strict=True)]

    summary = summary_of(wrapped("a", [7, 8, 9], [1, 2, 3]), wrapped("b", [1, 2, 3], [97, 98, 99]))
    assert answer(summary)[0].startswith("b did best") and "was 98.0" in answer(summary)[0]
    assert summary.scores["score"].tolist() == [2, 98]


@pytest.mark.parametrize("above", [{}, {"mean_raw_return": 5, "final_raw_return": 5}])
def test_normalised_returns_alone_are_not_ranked(above):
    task = CAR | {"env.wrappers": "gymnasium.wrappers:NormalizeReward"} | above
    summary = summary_of(*(rows(agent, [5, 5, 5], CAR, **task) for agent in "ab"))
    assert answer(summary) == [] and "no raw return" in omissions(summary)[0]


@pytest.mark.slow
def test_the_luckiest_of_many_equal_variants_seldom_wins():
    def study(rng):
        tuned = [rows("a", rng.normal(size=6), **{"agent.rate": rate}) for rate in range(10)]
        summary = summary_of(*tuned, rows("b", rng.normal(size=6)))
        standings, (pair,) = summary.contests[0].decided, summary.ranking.improvement.itertuples()
        chance = pair.probability if pair.agent == "a" else 1 - pair.probability
        return standings.clear and standings.entries[0].agent == "a", chance

    wins, chances = zip(*(study(np.random.default_rng(seed)) for seed in range(60)), strict=True)
    # Of 60 studies, 2.5% is 1.5. The mean chance has a standard error of about 0.025.
    assert sum(wins) <= 4 and np.mean(chances) == pytest.approx(0.5, abs=0.075)


def test_greedy_returns_are_never_set_against_training_returns():
    first, *_ = opening(rows("a", [1, 2, 3], greedy=[90, 91, 92]), rows("b", [11, 12, 13]))
    assert first.startswith("b did best") and "last tenth of training" in first


def test_a_seed_that_was_trained_again_with_evaluation_counts_once():
    plain, evaluated = rows("a", [1, 2, 3]), rows("a", [1, 2, 3], greedy=[2, 2, 2])
    assert re.search(r"greedy return.* 2.00 .* over 3 seeds", opening(plain, evaluated)[0])


def test_several_tasks_are_tallied():
    def task(name, ours, theirs):
        both = {"a": ours, "b": theirs}.items()
        return [row for a, mean in both for row in rows(a, mean + np.arange(3), **{"env": name})]

    first, *_ = opening(task("x", 20, 0), task("y", 0, 30), task("z", 40, 0), task("w", 0, 0.1))
    assert first == "a clearly did best in 2 of 4 tasks, b in 1."


def test_an_agent_with_many_variants_competes_with_its_best():
    tuned = [rows("a", rate + np.arange(3), **{"agent.rate": rate}) for rate in (10, 30, 20)]
    first, *_ = opening(*tuned, rows("b", [0, 1, 2]))
    assert first.startswith("a (best variant) did best") and "was 31.0" in first


def test_a_scaling_study_compares_only_the_cells_that_both_ran():
    deep = scaling_rows(0.9, (2, 4), (4, 8, 12, 40), 16)
    shallow = scaling_rows(0.6, (2, 4), (4, 8, 12), 16, rng=1, agent="bootstrapped-dqn")
    ours, theirs = (
        sum(row["discovered"] for row in own if row["env.size"] < 40) for own in (deep, shallow)
    )
    first, *_ = opening(deep, shallow)
    assert first.startswith("prior-dqn explored deepest on deep-sea") and "ψ" not in first
    assert f"in {ours} of 96 runs, against {theirs} of 96 for bootstrapped-dqn" in first


def test_runs_that_all_stop_at_a_discovery_are_compared_by_its_time():
    def stopped(agent, steps):
        facts = {"agent": agent, "until_discovery": True, "status": "stopped", "discovered": True}
        return [SEA | facts | {"seed": s, "discovery_step": n} for s, n in enumerate(steps)]

    first, *_ = opening(stopped("slow", [900, 1000, 1100]), stopped("fast", [90, 100, 110]))
    assert first.startswith("fast did best") and "was 100, against 1,000 for slow" in first
    (alone,) = opening(stopped("fast", [90, 100, 110]))
    assert "goal was 100 (95% interval 75.2 to 125) over 3 seeds" in alone
