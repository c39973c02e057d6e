"""`Validation`: the verdict on some runs, with its reasons and its tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ogive.comparisons.samplers.pairs import DIFFERENCE_COLUMNS, Pair, worst_first
from ogive.comparisons.samplers.reasons import grounds, omissions, tuning_notes
from ogive.comparisons.samplers.runs import Run
from ogive.diagnostics.trajectories import at_max_depth, e_bfmi
from ogive.results.fit import Fit
from ogive.text import notebook_html, records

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
    "at_max_depth": ",.0f",
    "e_bfmi": ".2f",
    "elpd": ",.1f",
    "seconds": ".2f",
    "compile_seconds": ".1f",
    "ess_per_second": ",.0f",
}
_OF_ANY_DRAWS = ["status", "draws", "r_hat", "ess_bulk", "ess_tail", "divergences", "e_bfmi"]


def decide(runs: Sequence[Run], pairs: Sequence[Pair]) -> str:
    densities = [run.density.status for run in runs]
    if "failed" in densities or any(pair.differs.any() for pair in pairs):
        return "disagree"
    sound = all(run.converged and not run.failure for run in runs)
    close = bool(pairs) and all(pair.found.within_margin.all() for pair in pairs)
    return "agree" if sound and close and "wrong gradient" not in densities else "inconclusive"


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """What `agree` or `validate` found. Printing it gives the verdict, the reasons and the runs."""

    runs: tuple[Run, ...]
    pairs: tuple[Pair, ...]
    seed: int | None  # None: nothing was drawn.
    seconds: float
    remarks: tuple[str, ...] = ()

    @cached_property
    def verdict(self) -> str:
        """One of "agree", "disagree" and "inconclusive"."""
        return decide(self.runs, self.pairs)

    @property
    def fits(self) -> dict[str, Fit]:
        """The last fit of each sampler that ran."""
        return {run.name: run.fit for run in self.runs if run.fit}

    @property
    def not_compared(self) -> dict[str, list[str]]:
        """By run, the variables that it holds and that the model, or another run, lacks."""
        return {run.name: list(run.unused) for run in self.runs if run.unused}

    @cached_property
    def reasons(self) -> tuple[str, ...]:
        """The grounds for the verdict, and then what it leaves out, as sentences."""
        sentences = grounds(self.verdict, self.runs, self.pairs)
        return (*sentences, *tuning_notes(self.runs), *self.remarks, *omissions(self.runs))

    @property
    def _headline(self) -> str:
        partial = self.verdict == "agree" and self.not_compared
        which = "the model's parameters" if self.runs[0].has_model else "the variables they share"
        scope = f" on {which}; other variables were not compared" if partial else ""
        return f"{_HEADLINES[self.verdict]}{scope}."

    @cached_property
    def backends(self) -> pd.DataFrame:
        """A row for each sampler. `draws` counts all chains; R-hat and ESS are the worst."""
        names = pd.Index([run.name for run in self.runs], name="backend")
        columns = list(_BACKEND_COLUMNS) if self.runs[0].has_model else _OF_ANY_DRAWS
        return pd.DataFrame(map(_backend_row, self.runs), names, columns)

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Every statistic of every pair of runs `a` and `b`, worst first."""
        if not self.pairs:
            return pd.DataFrame(columns=DIFFERENCE_COLUMNS)
        return worst_first(pd.concat([pair.table for pair in self.pairs]))[DIFFERENCE_COLUMNS]

    def to_dict(self, differences: int = 50) -> dict[str, Any]:
        """Plain data for JSON, with the worst `differences`. What is not finite becomes None."""
        return {
            "verdict": self.verdict,
            "reasons": list(self.reasons),
            "not_compared": self.not_compared,
            "seed": self.seed,
            "seconds": self.seconds,
            "backends": records(self.backends),
            "differences": records(self.differences.head(differences).set_index(["a", "b"])),
        }

    def __str__(self) -> str:
        shown = self.backends.rename(index=lambda name: repr(name)[1:-1]).rename_axis(None)
        formats: Any = {name: f"{{:{form}}}".format for name, form in _BACKEND_COLUMNS.items()}
        reasons = "\n".join(f"- {reason}" for reason in self.reasons)
        table = shown.to_string(formatters=formats, na_rep="-")
        return f"{self._headline}\n{reasons}\n\n{table}"

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return notebook_html([self._headline, *self.reasons], self.backends)


def _backend_row(run: Run) -> dict[str, Any]:
    status = "failed" if run.failure else "converged" if run.converged else "not converged"
    row = {"status": status, "density": run.density.status}
    if run.draws is None:
        return row
    draws, found = run.draws, run.diagnostics
    return row | {
        "draws": draws.values[..., 0].size,
        "r_hat": found.r_hat.max(),
        "ess_bulk": found.ess_bulk.min(),
        "ess_tail": found.ess_tail.min(),
        "divergences": draws.divergences,
        "at_max_depth": at_max_depth(draws.stats),
        "e_bfmi": e_bfmi(draws.stats),
        "elpd": run.fit.unchecked_loo.elpd if run.fit else np.nan,
        "seconds": draws.seconds,
        "compile_seconds": draws.compile_seconds,
        "ess_per_second": found.ess_bulk.min() / draws.seconds if draws.seconds else np.nan,
    }
