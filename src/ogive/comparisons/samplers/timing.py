"""`benchmark`: time each backend on the user's model, and recommend one that can be trusted."""

import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from ogive.backends import DEFAULT_BACKENDS
from ogive.backends.options import with_options
from ogive.comparisons.samplers.model_runs import ModelRun
from ogive.comparisons.samplers.pairs import Pair
from ogive.comparisons.samplers.runs import Run
from ogive.comparisons.samplers.validation import planned_runs, settle, workers
from ogive.comparisons.samplers.verdict import Validation
from ogive.comparisons.sampling import Backends
from ogive.errors import listing
from ogive.fitting import checked_settings
from ogive.models.spec import Model
from ogive.text import notebook_html, records, table_text


def benchmark(
    model: Model,
    data: Any,
    backends: Backends = DEFAULT_BACKENDS,
    *,
    chains: int = 4,
    draws: int = 1000,
    seed: int | None = None,
    options: Mapping[str, Any] | None = None,
    budget: float = 600.0,
    timeout: float | None = None,
    progress: bool = False,
) -> Benchmark:
    """Validate the backends, each in a new process and one at a time, and time them.

    The arguments are those of `validate`. A user's function is run twice before it is timed, to
    tell its compilation from its sampling.
    """
    start = time.perf_counter()
    settings = checked_settings(chains, draws, None, seed, progress)
    runs = planned_runs(model, data, settings, backends, {}, budget, timeout)
    settings = with_options(settings, options, runs[0].design)
    with workers(runs):
        for run in runs:
            if progress:
                print(f"Compiling {run.name!r}", file=sys.stderr)
            run.compile(settings)
        return Benchmark(settle(runs, settings, budget, start))


@dataclass(frozen=True, eq=False, repr=False)
class Benchmark:
    """What `benchmark` found. Printing it gives the recommendation, the reason and the table."""

    validation: Validation

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each backend's last run. ESS is that of the worst parameter."""
        runs, found = self.validation.runs, self.validation.backends
        return pd.DataFrame(
            {
                "validated": [_validated(run, self.validation.pairs) for run in runs],
                "status": found["status"],
                "draws": found["draws"],
                "compile_seconds": found["compile_seconds"],
                "warm_seconds": found["seconds"],
                "ess_bulk_per_second": found["ess_bulk"] / found["seconds"],
                "ess_tail_per_second": found["ess_tail"] / found["seconds"],
                "peak_mb": np.round([cast(ModelRun, run).peak_bytes / 1e6 for run in runs]),
                "divergences": found["divergences"],
            },
            found.index,
        )

    @cached_property
    def _speeds(self) -> pd.Series:
        """Effective draws a second of the validated backends, fastest first."""
        rates = self.table.loc[self.table["validated"]].filter(like="per_second")
        return rates.min(axis=1).sort_values(ascending=False, kind="stable")

    @property
    def recommended(self) -> str | None:
        """The fastest backend that was validated, if any was."""
        return next(iter(self._speeds.index), None)

    @property
    def reason(self) -> str:
        """Why that backend is recommended, or why none is."""
        speeds, best = self._speeds, self.recommended
        if best is None:
            return "No backend is recommended, because none was validated."
        text = (
            f"Use {best!r}: of the validated backends it gives the most effective draws a second "
            f"({speeds.iloc[0]:,.0f}, the lower of bulk and tail)"
        )
        if len(speeds) > 1:
            text += f", {speeds.iloc[0] / speeds.iloc[1]:,.1f} times as many as {speeds.index[1]!r}"
        once = self.table.loc[speeds.index, ["compile_seconds", "warm_seconds"]].sum(axis=1)
        if once.min() < once[best] - 1:
            text += (
                f". For a single fit, compilation included, {once.idxmin()!r} took "
                f"{once.min():,.1f} s against its {once[best]:,.1f} s"
            )
        if len(others := self.table.index[~self.table["validated"]]):
            text += f". Not validated, and so not considered: {listing(others)}"
        return f"{text}."

    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON."""
        return {
            "recommended": self.recommended,
            "reason": self.reason,
            "benchmark": records(self.table),
            "validation": self.validation.to_dict(),
        }

    def __str__(self) -> str:
        verdict = [f"Validation: {self.validation.verdict}.", *self.validation.reasons]
        return "\n\n".join([self.reason, table_text(self.table), "\n- ".join(verdict)])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        verdict = [f"Validation: {self.validation.verdict}.", *self.validation.reasons]
        return notebook_html([self.reason, *verdict], self.table)


def _sound(run: Run) -> bool:
    return run.converged and run.density.status in ("passed", "none") and not run.failure


def _validated(run: Run, pairs: tuple[Pair, ...]) -> bool:
    """Whether a sound run agrees with another, and has the better of any that it differs from."""
    others = [(p, p.b if p.a is run else p.a) for p in pairs if run in (p.a, p.b)]
    others = [(pair, other) for pair, other in others if _sound(other)]
    rivals = [other for pair, other in others if pair.differs.any()]
    allies = sum(pair.found.within_margin.all() and not pair.differs.any() for pair, _ in others)
    # Two copies of one bug must not outvote a backend whose density is known to be right.
    outranked = run.density.status != "passed" and "passed" in [r.density.status for r in rivals]
    return bool(_sound(run) and allies >= max(len(rivals), 1) and not outranked)
