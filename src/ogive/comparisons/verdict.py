"""`Validation`: the verdict on some runs, with its reasons and its tables."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ogive.arrays import Bools
from ogive.comparisons.agreement import CENTRE, MARGINS, Differences
from ogive.comparisons.runs import Run, least_ess
from ogive.errors import listing
from ogive.results.fit import Fit
from ogive.text import notebook_html

_HEADLINES = {
    "agree": "The samplers agree",
    "disagree": "The samplers disagree",
    "inconclusive": "The comparison is inconclusive",
}
_BACKEND_COLUMNS = {
    "status": "",
    "density": "",
    "draws": ",.0f",
    "r_hat": ".3f",
    "ess_bulk": ",.0f",
    "ess_tail": ",.0f",
    "divergences": ",.0f",
    "elpd": ",.1f",
    "seconds": ".2f",
    "compile_seconds": ".1f",
    "ess_per_second": ",.0f",
}
_DIFFERENCE_COLUMNS = [
    *("a", "b", "parameter", "statistic", "value_a", "value_b"),
    *("posterior_sds", "mc_errors", "of_margin", "result"),
]
_VALUES = {"centre": "median", "lower tail": "2.5% point", "upper tail": "97.5% point"}


@dataclass(frozen=True, eq=False)
class Pair:
    a: Run
    b: Run
    found: Differences
    false_alarms: float  # This comparison's share of them.

    @property
    def converged(self) -> bool:
        return self.a.converged and self.b.converged

    @property
    def differs(self) -> Bools:
        """The error of a run that has not converged is unknown, so it proves no difference."""
        if not self.converged:
            return np.zeros(len(self.found.gap), bool)
        pair = self.a, self.b
        # A marginal difference that rests on a short run waits for a longer one, if one can be had.
        ess = np.array([least_ess(x.fit) if x.fit and x.can_grow else np.inf for x in pair])
        return self.found.beyond_doubt(self.false_alarms, ess)

    @cached_property
    def table(self) -> pd.DataFrame:
        """Every statistic, with a `severity` to sort by."""
        a, b, found = self.a, self.b, self.found
        assert a.fit is not None
        names = np.array([*a.fit.names, "log density"], object)
        first, second = found.parameters.T
        parameter = names[first]
        parameter[first != second] += " with " + names[second[first != second]]
        trusted = [a.converged or not b.converged, b.converged or not a.converged]
        with np.errstate(all="ignore"):
            sd = np.sqrt((found.spread[:, trusted] ** 2).mean(axis=1))
            sds = (found.values[:, 0] - found.values[:, 1]) / sd
        settled = np.where(found.within_margin & self.converged, "within margin", "undecided")
        columns = [
            *(a.name, b.name, parameter, np.array(list(MARGINS), object)[found.statistic]),
            *(*found.values.T, sds, found.gap / found.error, np.abs(found.gap) / found.margin),
            np.where(self.differs, "differs", settled),
        ]
        table = pd.DataFrame(dict(zip(_DIFFERENCE_COLUMNS, columns, strict=True)))
        # Ranks cannot tell far from very far, and the distance in SDs can.
        far = (found.statistic == CENTRE) & (np.abs(sds) > 1) & (first >= 0)
        return table.assign(severity=np.where(far, np.abs(sds) / found.margin, table["of_margin"]))


def decide(runs: Sequence[Run], pairs: Sequence[Pair]) -> str:
    densities = [run.density.status if run.density else None for run in runs]
    if "failed" in densities or any(pair.differs.any() for pair in pairs):
        return "disagree"
    sound = all(run.converged and not run.failure for run in runs)
    close = bool(pairs) and all(pair.found.within_margin.all() for pair in pairs)
    return "agree" if sound and close and "wrong gradient" not in densities else "inconclusive"


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """What `validate` found. Printing it gives the verdict, the reasons and the backends."""

    runs: tuple[Run, ...]
    pairs: tuple[Pair, ...]
    seed: int
    seconds: float

    @cached_property
    def verdict(self) -> str:
        """One of "agree", "disagree" and "inconclusive"."""
        return decide(self.runs, self.pairs)

    @property
    def fits(self) -> dict[str, Fit]:
        """The last fit of each sampler that ran."""
        return {run.name: run.fit for run in self.runs if run.fit}

    @cached_property
    def reasons(self) -> tuple[str, ...]:
        """The grounds for the verdict, as sentences."""
        if self.verdict == "agree":
            widest = max(np.abs(p.found.gap[p.found.statistic == CENTRE]).max() for p in self.pairs)
            return (
                f"{listing(self.fits)} all converged, and differ by Monte Carlo error alone.",
                f"Every centre is shown to be within {MARGINS['centre']} posterior SD (the widest "
                f"gap is {widest:.2f}), and every spread, tail and correlation within its margin.",
            )
        reasons = [_differing(pair) for pair in self.pairs if pair.differs.any()]
        reasons += [reason for run in self.runs for reason in _run_reasons(run, self.pairs)]
        if len(self.fits) < 2:
            reasons.append("Agreement takes two finished runs; add a backend, or external draws.")
        if self.verdict == "inconclusive":
            undecided = (p for p in self.pairs if p.converged and not p.found.within_margin.all())
            reasons += map(_undecided, undecided)
        return tuple(reasons)

    @cached_property
    def backends(self) -> pd.DataFrame:
        """A row for each sampler. `draws` counts all chains; R-hat and ESS are the worst."""
        names = pd.Index([run.name for run in self.runs], name="backend")
        return pd.DataFrame(map(_backend_row, self.runs), names, list(_BACKEND_COLUMNS))

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Every statistic of every pair of runs `a` and `b`, worst first."""
        if not self.pairs:
            return pd.DataFrame(columns=_DIFFERENCE_COLUMNS)
        return _worst_first(pd.concat([pair.table for pair in self.pairs]))[_DIFFERENCE_COLUMNS]

    def to_dict(self, differences: int = 50) -> dict[str, Any]:
        """Plain data for JSON, with the worst `differences`. What is not finite becomes None."""
        tables = self.backends.reset_index(), self.differences.head(differences)
        backends, worst = (
            json.loads(table.to_json(orient="records", double_precision=15)) for table in tables
        )
        return {
            "verdict": self.verdict,
            "reasons": list(self.reasons),
            "seed": self.seed,
            "seconds": self.seconds,
            "backends": backends,
            "differences": worst,
        }

    def __str__(self) -> str:
        shown = self.backends.rename(index=lambda name: repr(name)[1:-1]).rename_axis(None)
        formats: Any = {name: f"{{:{form}}}".format for name, form in _BACKEND_COLUMNS.items()}
        reasons = "\n".join(f"- {reason}" for reason in self.reasons)
        table = shown.to_string(formatters=formats, na_rep="-")
        return f"{_HEADLINES[self.verdict]}.\n{reasons}\n\n{table}"

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return notebook_html([f"{_HEADLINES[self.verdict]}.", *self.reasons], self.backends)


def _backend_row(run: Run) -> dict[str, Any]:
    status = "failed" if run.failure else "converged" if run.converged else "not converged"
    row = {"status": status, "density": run.density.status if run.density else "not checked"}
    if run.fit is None:
        return row
    draws, found = run.fit.draws, run.fit.diagnostics
    return row | {
        "draws": draws.values[..., 0].size,
        "r_hat": found.r_hat.max(),
        "ess_bulk": found.ess_bulk.min(),
        "ess_tail": found.ess_tail.min(),
        "divergences": draws.divergences,
        "elpd": run.fit.unchecked_loo.elpd,
        "seconds": draws.seconds,
        "compile_seconds": draws.compile_seconds,
        "ess_per_second": found.ess_bulk.min() / draws.seconds if draws.seconds else np.nan,
    }


def _worst_first(table: pd.DataFrame) -> pd.DataFrame:
    rank = table["result"].map({"differs": 0, "undecided": 1, "within margin": 2})
    return table.iloc[np.lexsort([-table["severity"], rank])].reset_index(drop=True)


def _described(rows: pd.DataFrame, errors: bool) -> str:
    return "; ".join(
        f"the {_VALUES.get(row.statistic, row.statistic)} of {row.parameter!r} is "
        f"{row.value_a:.5g} in {row.a!r} and {row.value_b:.5g} in {row.b!r} "
        f"({abs(row.posterior_sds):.{1 if abs(row.posterior_sds) > 1 else 2}f} posterior SDs"
        + (f", {abs(row.mc_errors):.1f} Monte Carlo errors apart)" if errors else " apart)")
        for row in rows.itertuples()
    )


def _differing(pair: Pair) -> str:
    rows = _worst_first(pair.table[pair.differs]).drop_duplicates("parameter")
    rest = f", among {len(rows):,} quantities that differ" if len(rows) > 3 else ""
    return (
        f"{pair.a.name!r} and {pair.b.name!r} converged to different posteriors: "
        f"{_described(rows.head(3), True)}{rest}. Check that both have the same priors and "
        "Jacobians; a third backend shows which is wrong."
    )


def _undecided(pair: Pair) -> str:
    found = pair.found
    worst = pair.table.iloc[[np.argmax(found.error / found.margin * ~found.within_margin)]]
    given = [run.name for run in (pair.a, pair.b) if run.sampler is None]
    remedy = f"supply more draws for {listing(given)}" if given else "they need more draws"
    return (
        f"{pair.a.name!r} and {pair.b.name!r} show no difference, but are too imprecise to rule "
        f"one out in {np.count_nonzero(~found.within_margin):,} of {len(found.gap):,} statistics, "
        f"such as {listing(worst['parameter'])} ({worst['statistic'].item()}); {remedy}."
    )


def _run_reasons(run: Run, pairs: Sequence[Pair]) -> Iterator[str]:
    if run.failure:
        yield f"{run.name!r} {run.failure}."
    if run.density and run.density.status == "failed":
        yield (
            f"The log density of {run.name!r} departs from the reference by "
            f"{run.density.error:.3g}; check its priors and Jacobians, and do not use its draws."
        )
    if run.density and run.density.status == "wrong gradient":
        yield (
            f"The gradient of {run.name!r} is off by {run.density.gradient_error:.0%} of its "
            "size, though its density is right; correct it, or use another backend."
        )
    if run.fit and not run.converged:
        yield f"{run.name!r} has not converged. {' '.join(run.fit.convergence.problems)}"
        yield from _far_off(run, pairs)
    if run.halted:
        yield f"{run.name!r} was not lengthened: {run.halted}."


def _far_off(run: Run, pairs: Sequence[Pair]) -> Iterator[str]:
    """Where an unconverged run sits, against the first converged one."""
    pair = next((p for p in pairs if run in (p.a, p.b) and (p.a.converged or p.b.converged)), None)
    if pair is None:
        return
    centres = (pair.found.statistic == CENTRE) & (pair.found.parameters[:, 0] >= 0)
    rows = _worst_first(pair.table[centres & (pair.table["posterior_sds"].abs() > 1)])
    if len(rows):
        # The worst two of each variable, so that many groups cannot hide the thresholds.
        shown = rows.groupby(rows["parameter"].str.partition("[")[0]).head(2).head(6)
        yield (
            f"Do not use the draws of {run.name!r}, which are over 1 posterior SD off in "
            f"{len(rows):,} of {centres.sum():,} parameters: {_described(shown, False)}."
        )
