"""The grounds for a verdict, as sentences."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ogive.comparisons.samplers.agreement import CENTRE, MARGINS
from ogive.comparisons.samplers.pairs import Pair, worst_first
from ogive.comparisons.samplers.runs import Run
from ogive.diagnostics.trajectories import cautions
from ogive.errors import listing

_VALUES = {"centre": "median", "lower tail": "2.5% point", "upper tail": "97.5% point"}
_DISCRETE_VALUES = _VALUES | {"centre": "mean", "spread": "SD"}
_MOST_SHOWN = 3  # Quantities in one sentence.


def grounds(verdict: str, runs: Sequence[Run], pairs: Sequence[Pair]) -> Iterator[str]:
    finished = [run.name for run in runs if run.draws]
    if verdict == "agree":
        widest = max(np.abs(p.found.gap[p.found.statistic == CENTRE]).max() for p in pairs)
        yield f"{listing(finished)} all converged, and differ by Monte Carlo error alone."
        yield (
            f"Every centre is shown to be within {MARGINS['centre']} posterior SD (the furthest "
            f"apart are {widest:.2f}), and every spread, tail and dependence within its margin."
        )
        return
    for pair in pairs:
        if pair.modes:
            a, b = repr(pair.a.name), repr(pair.b.name)
            yield f"{a} and {b} sit in different modes: {pair.modes.describe(a, b)}"
        elif pair.differs.any():
            yield _differing(pair)
    for run in runs:
        yield from _run_reasons(run, pairs)
    if len(finished) < 2:
        yield "Agreement takes two finished runs; add a backend, or external draws."
    if verdict == "inconclusive":
        yield from (_undecided(p) for p in pairs if p.converged and not p.found.within_margin.all())


def tuning_notes(runs: Sequence[Run]) -> Iterator[str]:
    for run in runs:
        if run.raised_to:
            yield f"{run.name!r} diverged, so its target acceptance was raised to {run.raised_to}."
        if run.draws and run.converged:  # Otherwise they are among its problems.
            yield from (f"In {run.name!r}: {caution}" for caution in cautions(run.draws.stats))


def omissions(runs: Sequence[Run]) -> list[str]:
    """A sentence on the variables that were not compared, if there are any."""
    held = "; ".join(f"{listing(run.unused)} in {run.name!r}" for run in runs if run.unused)
    if not held:
        return []
    if not runs[0].has_model:
        return [f"Not compared, because some run lacks them: {held}. `rename` can pair them up."]
    return [
        f"Not compared, because the model does not estimate them: {held}. The verdict says "
        "nothing of these; if they are parameters, the draws are from another model."
    ]


def _described(rows: pd.DataFrame, errors: bool) -> str:
    return "; ".join(_difference(row, errors) for row in rows.itertuples())


def _difference(row: Any, errors: bool) -> str:
    value = (_DISCRETE_VALUES if row.discrete else _VALUES).get(row.statistic, row.statistic)
    text = (
        f"the {value} of {row.parameter!r} is {row.value_a:.5g} in {row.a!r} and "
        f"{row.value_b:.5g} in {row.b!r}"
    )
    if not np.isfinite(sds := abs(row.posterior_sds)):  # Two constants.
        return text
    in_errors = f", {abs(row.mc_errors):.1f} Monte Carlo errors" if errors else ""
    return f"{text} ({sds:.{1 if sds > 1 else 2}f} posterior SDs{in_errors} apart)"


def _differing(pair: Pair) -> str:
    rows = worst_first(pair.table[pair.differs]).drop_duplicates("parameter")
    # The worst of each kind, so that many parameters cannot hide a gap or a lost dependence.
    leading = ~rows["kind"].duplicated() & (rows["kind"] != "density")
    shown = pd.concat([rows[leading], rows[~leading]]).head(_MOST_SHOWN).sort_index()
    rest = f", among {len(rows):,} quantities that differ" if len(rows) > len(shown) else ""
    remedy = "Check that both have the same priors and Jacobians"
    if (rows["kind"] == "joint").all():
        remedy = "No single parameter differs, so check that each update uses the newest values"
    return (
        f"{pair.a.name!r} and {pair.b.name!r} converged to different posteriors: "
        f"{_described(shown, True)}{rest}. {remedy}; a third sampler shows which is wrong."
    )


def _undecided(pair: Pair) -> str:
    found = pair.found
    worst = pair.table.iloc[[np.argmax(found.error / found.margin * ~found.within_margin)]]
    given = [run.name for run in (pair.a, pair.b) if run.is_given]
    remedy = f"supply more draws for {listing(given)}" if given else "they need more draws"
    return (
        f"{pair.a.name!r} and {pair.b.name!r} show no difference, but are too imprecise to rule "
        f"one out in {np.count_nonzero(~found.within_margin):,} of {len(found.gap):,} statistics, "
        f"such as {listing(worst['parameter'])} ({worst['statistic'].item()}); {remedy}."
    )


def _run_reasons(run: Run, pairs: Sequence[Pair]) -> Iterator[str]:
    if run.failure:
        yield f"{run.name!r} {run.failure}."
    if run.density.status == "failed":
        yield (
            f"The log density of {run.name!r} departs from the reference by "
            f"{run.density.error:.3g}; check its priors and Jacobians, and do not use its draws."
        )
    if run.density.status == "wrong gradient":
        yield (
            f"The gradient of {run.name!r} is off by {run.density.gradient_error:.0%} of its "
            "size, though its density is right; correct it, or use another backend."
        )
    if run.draws and not run.converged:
        yield f"{run.name!r} has not converged. {' '.join(run.problems)}"
        yield from _far_off(run, pairs)
    if run.halted:
        yield f"{run.name!r} was not lengthened: {run.halted}."


def _far_off(run: Run, pairs: Sequence[Pair]) -> Iterator[str]:
    """Where an unconverged run sits, against the first converged one."""
    pair = next((p for p in pairs if run in (p.a, p.b) and (p.a.converged or p.b.converged)), None)
    if pair is None or pair.modes:
        return
    centres = (pair.table["statistic"] == "centre") & (pair.table["kind"] == "parameter")
    rows = worst_first(pair.table[centres & (pair.table["posterior_sds"].abs() > 1)])
    if len(rows):
        # The worst two of each variable, so that many groups cannot hide the thresholds.
        shown = rows.groupby(rows["parameter"].str.partition("[")[0]).head(2).head(6)
        yield (
            f"Do not use the draws of {run.name!r}, which are over 1 posterior SD off in "
            f"{len(rows):,} of {centres.sum():,} parameters: {_described(shown, False)}."
        )
