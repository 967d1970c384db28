import functools
import random
from types import SimpleNamespace

import optuna
import pytest
from analysis.simulated import table

import leadline
from leadline.analysis.laws.published import published_counts
from leadline.config.study_file import Range
from leadline.errors import InputError
from leadline.records.outcome import Verdict
from leadline.studies.reproductions import study_for
from leadline.studies.searches.frontier import FrontierWalk
from leadline.studies.searches.objectives import Single, Walked
from leadline.studies.searches.optimise import Optimisation


def drive(search, verdicts_of, seed=0):
    """Everything that a search asks for, when its runs finish one by one in a random order."""
    rng, asked, known, waiting = random.Random(seed), [], {}, []

    def results(setup):
        return [known.get((repr(setup), index)) for index in range(len(verdicts_of(setup)))]

    while True:
        for setup in search.advance(results):
            asked.append(setup)
            waiting += [((repr(setup), i), verdict) for i, verdict in enumerate(verdicts_of(setup))]
        if not waiting:
            return asked
        known.update([waiting.pop(rng.randrange(len(waiting)))])


def found_in(count, runs):
    return [Verdict("finished", index < count, 0.0, 0.0) for index in range(runs)]


@pytest.mark.parametrize("agent", ["bootstrapped-dqn", "prior-dqn"])
@pytest.mark.slow
def test_given_the_published_counts_the_walk_visits_the_published_cells(agent):
    cells = published_counts().query("agent == @agent").set_index(["ensemble_size", "hardness"])
    counts = cells["discoveries"].to_dict()
    recipe = study_for("scaling-law", "", None)[0]["part"][0]["frontier"]
    walk = FrontierWalk(lambda k, n: (k, n), recipe["ensemble_sizes"], recipe["hardness"], 3, False)

    asked = drive(walk, lambda cell: found_in(counts[cell], 32))

    # The counts, read from a figure's colours, give prior-dqn 32 of 32 at K=20 and n=22. Yet its
    # larger ensembles started from n=20, as they would if that cell had been 31.
    skipped = {(24, 20), (32, 20), (40, 20)} if agent == "prior-dqn" else set()
    assert sorted(asked) == sorted(counts.keys() - skipped)


@pytest.mark.parametrize(("consecutive", "last"), [(False, 4), (True, 5)])
@pytest.mark.parametrize("order", range(5))
def test_patience_counts_empty_cells_in_total_or_in_a_row(consecutive, last, order):
    counts = {1: 2, 2: 0, 3: 1, 4: 0, 5: 0, 6: 2}
    walk = FrontierWalk(lambda k, n: n, [2], list(counts), patience=2, consecutive=consecutive)

    assert drive(walk, lambda n: found_in(counts[n], 2), order) == list(range(1, last + 1))


def optimisation():
    def build(values):
        if values["x"] > 0.8 and values["shape"] == [1]:
            raise InputError("These do not go together.")
        return SimpleNamespace(config=SimpleNamespace(id=repr(values)), **values)

    space = {"x": Range(low=0.0, high=1.0), "shape": [[1], [2, 2]]}
    return Optimisation(build, space, "score", trials=40, parallel=2, seed=0)


def noisy_scores(setup):
    if setup.x > 0.9:
        return [Verdict("diverged", False, None, None)] * 2
    score = len(setup.shape) - (setup.x - 0.3) ** 2
    # Either seed alone would lead to an end of the range. Only their mean peaks inside it.
    return [Verdict("finished", False, score + sign * 5 * setup.x, None) for sign in (1, -1)]


def test_optimisation_climbs_the_mean_over_seeds_whatever_order_they_finish_in():
    asked = drive(optimisation(), noisy_scores)

    assert asked == drive(optimisation(), noisy_scores, seed=1)
    late = asked[-16:]
    assert sum(len(setup.shape) == 2 and abs(setup.x - 0.3) < 0.2 for setup in late) > 8


def test_a_search_asks_for_the_first_releases_trials_whatever_optunas_defaults(monkeypatch):
    older = functools.partial(optuna.samplers.TPESampler, multivariate=False, constant_liar=False)
    monkeypatch.setattr(optuna.samplers, "TPESampler", older)

    asked = [setup.x for setup in drive(optimisation(), noisy_scores)]

    # As release 0.1.0 asked for them, with Optuna 5.1. Its first ten are drawn at random.
    released = [0.3725348807, 0.2824651297, 0.5192763503, 0.3301193391, 0.3194466797]
    assert asked[10::6] == pytest.approx(released, abs=1e-9)


def planted_walks(objective):
    """Discoveries follow the law, with a ψ that peaks at 0.9 where x is 0.3."""

    def build(values):
        def cell(k, n):
            name = SimpleNamespace(id=(k, n, values["x"]))
            return SimpleNamespace(config=name, k=k, n=n, **values)

        return FrontierWalk(cell, [2, 8], [2, 5, 10, 20, 40], patience=1, consecutive=False)

    def verdicts(setup):
        psi = 0.9 - abs(setup.x - 0.3) / 2
        return found_in(round(20 * (1 - (1 - psi**setup.n) ** setup.k)), 20)

    space = {"x": Range(low=0.0, high=1.0)}
    return build, Optimisation(build, space, objective, trials=16, parallel=2, seed=0), verdicts


@pytest.mark.parametrize(("objective", "expected"), [("psi", 0.9), ("frontier", 19.1)])
def test_a_walk_is_worth_its_planted_psi_or_frontier(objective, expected):
    build, _, verdicts = planted_walks(objective)
    walked = Walked(build({"x": 0.3}), objective)

    drive(walked, verdicts)

    # Rates fall through 1/2 from 12/20 at 10 to 5/20 at 20 for K=2, at 12.9; and from 13/20 at 20
    # to 2/20 at 40 for K=8, at 25.5.
    assert walked.value(None) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("objective", ["psi", "frontier"])
@pytest.mark.slow
def test_optimisation_over_walks_finds_the_planted_peak(objective):
    _, search, verdicts = planted_walks(objective)

    tried = list(dict.fromkeys(setup.x for setup in drive(search, verdicts)))

    assert len(tried) == 16
    assert sum(abs(x - 0.3) < 0.15 for x in tried[-8:]) >= 5


def test_an_optimisation_asks_for_no_more_than_it_forecast():
    _, search, verdicts = planted_walks("psi")
    first = search.advance(lambda setup: [None])

    # Each of 16 trials could ask for 2 sizes at 5 depths.
    assert len(first) + search.forecast().at_most == 160
    assert 16 * 7 < len(drive(planted_walks("psi")[1], verdicts)) <= 160


def test_a_walk_counts_diverged_runs_as_a_fit_does():
    walked = Walked(FrontierWalk(lambda k, n: n, [2], [3], patience=1, consecutive=False), "psi")
    verdicts = found_in(5, 7) + [Verdict("diverged", False, None, None)] * 9

    drive(walked, lambda n: verdicts)

    cell = {"agent.ensemble_size": 2, "env.size": 3}
    runs = table(cell | own._asdict() | {"seed": seed} for seed, own in enumerate(verdicts))
    assert walked.value(None) == pytest.approx(leadline.fit(runs)[0].psi)


@pytest.mark.parametrize(("diverged", "worth"), [(1, 2.0), (2, -float("inf"))])
def test_a_trial_is_dropped_when_over_a_tenth_of_its_runs_diverge(diverged, worth):
    verdicts = [Verdict("diverged", False, None, None)] * diverged
    verdicts += [Verdict("finished", True, 2.0, 2.0)] * (10 - diverged)

    assert Single("setup", "score").value(lambda setup: verdicts) == worth
    assert Single("setup", "discovered").value(lambda setup: verdicts) == 1 - diverged / 10
