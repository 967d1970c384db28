"""The numbers that decide the scaling thesis's claims. Brackets hold 95% intervals.

The tables keep each cell's count and not its seeds, so most intervals take cells as independent.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from psi_change import psi_change
from scaling_law_evidence import (
    AGENTS,
    BOOTSTRAPPED,
    OURS,
    PRIOR,
    PUBLISHED,
    PUBLISHED_SWEEPS,
    Evidence,
)
from scaling_law_tables import LONE, MAIN, PAPER
from scipy import special

import leadline
from leadline.analysis.laws.frontier import Crossing, half_crossings
from leadline.analysis.laws.law import Fit, fit_law, hardness_at
from leadline.analysis.laws.published import (
    agreement,
    compare_with_published,
    published_counts,
    same_cell_fits,
)
from leadline.analysis.laws.refined import PARAMETERS
from leadline.analysis.laws.sweeps import Sweep, shared_cells
from leadline.analysis.stats.differences import POWER
from leadline.analysis.stats.intervals import Z, mean_interval
from leadline.cli.printing import number, table

Rows = Iterator[dict[str, Any]]
SHARED_SEEDS = 1.46  # By how much intervals widen, as `shared_seeds` measures it.
SIZE_RANGES = ((2, 3), (6, 12), (24, 40))
SIZE_STEPS = ((4, 10), (10, 20), (20, 40), (10, 40))


def print_claims(evidence: Evidence) -> None:
    for index, claim in enumerate(CLAIMS, 1):
        print(f"\n{index}. {claim.__doc__}")
        rows = list(claim(evidence))
        header = list(dict.fromkeys(name for row in rows for name in row))
        if rows:
            table(header, ([row.get(name, "-") for name in header] for row in rows))
        else:
            print("Not run yet.")


def shared_psi(evidence: Evidence) -> Rows:
    """ψ on the cells shared with the published grid, and whether the counts agree."""
    for agent, cells in evidence.counts[evidence.counts["study"] == MAIN].groupby("agent"):
        for ours, theirs in same_cell_fits(cells):
            both = compare_with_published(cells)
            tests = agreement(both)._asdict()
            published = both.assign(
                discoveries=both["published_discoveries"], runs=both["published_runs"]
            )
            yield (
                {"agent": agent, "cells": ours.cells, OURS: _psi(ours), PUBLISHED: _psi(theirs)}
                | {"difference": _psi_change(published, cells)}
                | {name: number(p, 3) for name, p in tests.items() if name != "agrees"}
            )


def shared_seeds(evidence: Evidence) -> Rows:
    """Discoveries over eight cells in blocks of 32 seeds, and what sharing seeds adds to error."""
    found = evidence.seeds.pivot(index="seed", columns="hardness", values="discovered")
    if len(found):
        totals = found.sum(axis=1)
        runs = evidence.seeds.rename(columns={"discovered": "discoveries"})
        runs = runs.assign(ensemble_size=2, runs=1)
        (by_seed,), (by_cell,) = leadline.fit(runs), leadline.fit(runs.drop(columns="seed"))
        yield {
            "blocks": ", ".join(map(str, totals.groupby(totals.index // 32).sum())),
            "standard error, over independent cells'": number(
                np.sqrt(totals.var() / found.var().sum()), 2
            ),
            "ψ, over seeds": _psi(by_seed),
            "ψ, over cells": _psi(by_cell),
        }


def laws(evidence: Evidence) -> Rows:
    """Each law on each grid's own cells."""
    for (source, agent), own in evidence.grids.items():
        for fit in (own.fit, own.refined):
            yield (
                {"source": source, "agent": agent, "law": fit.law, "cells": fit.cells}
                | {"ψ": _psi(fit), "R²": number(fit.r2, 3), "dispersion": number(fit.dispersion, 2)}
                | {"MSE": number(fit.mse), "note": fit.note}
            )


def refined_law(evidence: Evidence) -> Rows:
    """The refined law's other parameters."""
    for (source, agent), own in evidence.grids.items():
        yield {"source": source, "agent": agent} | {
            symbol: _text(getattr(own.refined, name), getattr(own.refined, f"{name}_interval"), 2)
            for name, symbol in PARAMETERS.items()
            if name != "psi"
        }


def held_out(evidence: Evidence) -> Rows:
    """Mean squared error on held-out ensemble sizes."""
    for (source, agent), own in evidence.grids.items():
        for test, scores in itertools.groupby(own.refined.held_out, lambda score: score.test):
            errors = {score.law: number(score.mse) for score in scores}
            yield {"source": source, "agent": agent, "held out": test} | errors


def single_members(evidence: Evidence) -> Rows:
    """ψ for K = 1, which the thesis puts at about 0.4."""
    sources = {
        OURS: evidence.counts[evidence.counts["study"] == LONE],
        PUBLISHED: published_counts().query("ensemble_size == 1"),
    }
    for source, cells in sources.items():
        for agent, alone in cells.groupby("agent"):
            (fit,) = fit_law(alone)
            row = {"source": source, "agent": agent, "cells": fit.cells, "ψ": _psi(fit)}
            yield row | {"seeds to decide": _seeds(alone, fit.psi, fit.psi_interval, 0.4)}


def residual_shape(evidence: Evidence) -> Rows:
    """Observed less predicted by the best-of-K law: negative at both ends, says the thesis."""
    for (source, agent), own in evidence.grids.items():
        cells, row = own.cells, {"source": source, "agent": agent}
        predicted = own.fit.probability(cells["hardness"], cells["ensemble_size"])
        cells = cells.assign(residual=cells["discoveries"] / cells["runs"] - predicted)
        for least, most in SIZE_RANGES:
            if len(errors := cells["residual"][cells["ensemble_size"].between(least, most)]):
                estimate = errors.mean(), mean_interval(errors)
                row[f"K {least} to {most}"] = _text(*estimate)
                row[f"seeds, {least} to {most}"] = _seeds(cells, *estimate)
        yield row


def large_ensembles(evidence: Evidence) -> Rows:
    """Discoveries at K = 32 and n of 32 or more, and the best-of-K law's chance at n = 32."""
    for (source, agent), own in evidence.grids.items():
        cells = own.cells.query("ensemble_size == 32 and hardness >= 32")
        if agent == PRIOR and len(cells):
            law = number(own.fit.probability(32, 32).item(), 2)
            yield {"source": source, "discoveries": _tally(cells), "law": law}


def returns(evidence: Evidence) -> Rows:
    """The frontier's gain as K grows, and what the best-of-K law expects."""
    for (source, agent), own in evidence.grids.items():
        for step, (sizes, gain) in _gains(half_crossings(own.cells)).items():
            expected = np.diff(hardness_at(own.fit, 0.5, np.array(sizes))).item()
            row = {"source": source, "agent": agent, "K": step}
            yield row | {"gain in n": _depth(gain), "law": number(expected, 1)}


def reach(evidence: Evidence) -> Rows:
    """The frontier at each agent's largest ensemble, and its hardest cell with any discovery."""
    for source, plain, prior in _both_agents(evidence):
        firsts, seconds = half_crossings(plain, 1), half_crossings(prior, 2)
        if size := max(firsts.keys() & seconds.keys(), default=None):
            ratio = Crossing(seconds[size].draws / firsts[size].draws)
            row = {"source": source, "measure": f"frontier at K = {size}"}
            row |= {BOOTSTRAPPED: _depth(firsts[size]), PRIOR: _depth(seconds[size])}
            yield row | {"ratio": _depth(ratio, 2)}
        depths = _hardest_found(plain), _hardest_found(prior)
        row = {"source": source, "measure": "hardest discovery"}
        yield (
            row | dict(zip(AGENTS, depths, strict=True)) | {"ratio": f"{depths[1] / depths[0]:.2f}"}
        )


def five_times(evidence: Evidence) -> Rows:
    """prior-dqn against bootstrapped-dqn with five times the members, and beyond its reach."""
    for source, plain, prior in _both_agents(evidence):
        firsts, seconds = half_crossings(plain, 1), half_crossings(prior, 2)
        for size in (size for size in seconds if 5 * size in firsts):
            limit = _hardest_found(plain[plain["ensemble_size"] == 5 * size])
            beyond = prior[(prior["ensemble_size"] == size) & (prior["hardness"] > limit)]
            row = {"source": source, "K": f"{size} against {5 * size}"}
            row |= {
                "lead in n": _depth(seconds[size] - firsts[5 * size]),
                "larger one's hardest": limit,
            }
            yield row | {"prior-dqn beyond it": _tally(beyond)}


def diversity(evidence: Evidence) -> Rows:
    """Q-diversity, and the share of the budget by which it has lost nine tenths."""
    for agent, bands in evidence.diversity.items():
        for discovered, band in bands.items():
            fallen = band.time[band.value < band.value[0] / 10]
            row = {"agent": agent, "discovered": discovered, "start": number(band.value[0])}
            row |= {"end": _text(band.value[-1], (band.low[-1], band.high[-1]), 4)}
            row |= {"collapsed by": f"{fallen[0]:.0%}" if len(fallen) else "never"}
            if agent == PRIOR and (
                other := evidence.diversity.get(BOOTSTRAPPED, {}).get(discovered)
            ):
                row["end, over bootstrapped-dqn's"] = number(band.value[-1] / other.value[-1], 1)
            yield row


def sweep_values(evidence: Evidence) -> Rows:
    """ψ at each swept value. The published ones are from other cells, with larger ensembles."""
    for sweep in evidence.sweeps:
        own = _swept(evidence, sweep)
        for value, fit, shared in itertools.zip_longest(
            sweep.values, sweep.fits, sweep.shared_fits
        ):
            frontier = half_crossings(own[own["group"] == fit.group]).get(10)
            yield (
                {"setting": sweep.setting, "agent": sweep.agent, "value": f"{value:g}"}
                | {"cells": fit.cells, "ψ": _psi(fit), "on shared cells": _psi(shared)}
                | {PUBLISHED: number(PUBLISHED_SWEEPS[sweep.agent, sweep.setting].get(value), 3)}
                | {"frontier at K = 10": _depth(frontier)}
            )


def sweep_trends(evidence: Evidence) -> Rows:
    """The change in ψ between published values, on the cells that both of them ran."""
    for sweep in evidence.sweeps:
        published, own = PUBLISHED_SWEEPS[sweep.agent, sweep.setting], _swept(evidence, sweep)
        cells = {float(value): rows for value, rows in own.groupby("value")}
        for low, high in itertools.combinations([v for v in published if v in cells], 2):
            change = psi_change(cells[low], cells[high])
            yield (
                {"setting": sweep.setting, "agent": sweep.agent, "values": f"{low:g} to {high:g}"}
                | {"seeds to decide": _seeds(cells[low], *change) if change else "-"}
                | {OURS: _text(*change) if change else "-"}
                | {PUBLISHED: number(published[high] - published[low], 3)}
            )


def prior_lead(evidence: Evidence) -> Rows:
    """prior-dqn's ψ less bootstrapped-dqn's, on the cells that both ran."""
    for (study, value), cells in evidence.counts.groupby(["study", "value"], sort=False):
        if cells["agent"].nunique() == len(AGENTS):
            lead = _psi_change(*(cells[cells["agent"] == agent] for agent in AGENTS))
            yield {"study": study, "value": value, "lead": lead}


def paper_preset(evidence: Evidence) -> Rows:
    """The recipe in the thesis's text, against that in its code on the cells that both ran."""
    counts = evidence.counts[evidence.counts["study"].isin([MAIN, PAPER])]
    for agent, own in counts.assign(group=counts["study"]).groupby("agent"):
        if len(paper := own[own["study"] == PAPER]):
            (fit,) = fit_law(paper)
            row = {"agent": agent, "cells": fit.cells, "ψ": _psi(fit)}
            row["frontier at K = 10"] = _depth(half_crossings(paper).get(10))
            shared = {fit.group: fit for fit in fit_law(shared_cells(own))}
            if MAIN in shared:
                row |= {"shared": shared[MAIN].cells, "text": _psi(shared[PAPER])}
                row |= {
                    "code": _psi(shared[MAIN]),
                    "change": _psi_change(own[own["study"] == MAIN], paper),
                }
            yield row


def learning_rate(evidence: Evidence) -> Rows:
    """The frontier with the learning rate scaled by K and held, and its gain as K grows."""
    for agent, cells in evidence.held_rate.items():
        scaled, held = (
            crossings | {step: gain for step, (_, gain) in _gains(crossings).items()}
            for crossings in map(half_crossings, (evidence.grids[OURS, agent].cells, cells), (0, 1))
        )
        for key in held:
            row = {"agent": agent, "K": key, "scaled": _depth(scaled[key])}
            yield row | {
                "held": _depth(held[key]),
                "held − scaled": _depth(held[key] - scaled[key]),
            }


def cost(evidence: Evidence) -> Rows:
    """Training, in hours of one worker's time. Each run counts once in the total."""
    parts = [(f"{own.preset} {own.varied}", own) for _, own in evidence.costs.iterrows()]
    parts.append(("total", evidence.costs.sum(numeric_only=True)))
    main = evidence.counts[evidence.counts["study"] == MAIN]
    for name, own in [*parts, ("of which the main grid", main.sum(numeric_only=True))]:
        row = {"part": name, "runs": f"{own.runs:,.0f}", "hours": f"{own.seconds / 3600:.2f}"}
        yield row | {"member-updates": f"{own.member_updates:,.0f}"}


CLAIMS = (
    *(shared_psi, shared_seeds, laws, refined_law, held_out, single_members, residual_shape),
    *(large_ensembles, returns, reach, five_times, diversity, sweep_values, sweep_trends),
    *(prior_lead, paper_preset, learning_rate, cost),
)


def _both_agents(evidence: Evidence) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
    for source in (OURS, PUBLISHED):
        if all((source, agent) in evidence.grids for agent in AGENTS):
            yield source, *(evidence.grids[source, agent].cells for agent in AGENTS)


def _swept(evidence: Evidence, sweep: Sweep) -> pd.DataFrame:
    counts = evidence.counts
    return counts[(counts["agent"] == sweep.agent) & (counts["setting"] == sweep.setting)]


def _gains(crossings: dict[int, Crossing]) -> dict[str, tuple[tuple[int, int], Crossing]]:
    return {
        f"{small} to {large}": ((small, large), crossings[large] - crossings[small])
        for small, large in SIZE_STEPS
        if small in crossings and large in crossings
    }


def _hardest_found(cells: pd.DataFrame) -> float:
    return cells["hardness"][cells["discoveries"] > 0].max()


def _tally(cells: pd.DataFrame) -> str:
    return f"{cells['discoveries'].sum()}/{cells['runs'].sum()}"


def _seeds(cells: pd.DataFrame, value: float, interval: Any, null: float = 0.0) -> str:
    """The seeds a cell that would part `value` from `null`, with a chance of 0.8."""
    if not interval or value == null:
        return "-"
    half = SHARED_SEEDS * (interval[1] - interval[0]) / 2
    margin = 1 + special.ndtri(POWER) / Z
    return f"{cells['runs'].max() * (margin * half / (value - null)) ** 2:,.0f}"


def _text(value: float | None, interval: Any, digits: int = 3) -> str:
    texts = [number(None if pd.isna(x) else x, digits) for x in (value, *(interval or ()))]
    return "{} ({} to {})".format(*texts) if interval else texts[0]


def _depth(crossing: Crossing | None, digits: int = 1) -> str:
    middle, *ends = crossing.summary() if crossing else [None]
    return _text(middle, ends, digits)


def _psi(fit: Fit | None) -> str:
    return _text(fit.psi, fit.psi_interval) if fit else "-"


def _psi_change(before: pd.DataFrame, after: pd.DataFrame) -> str:
    change = psi_change(before, after)
    return _text(*change) if change else "-"
