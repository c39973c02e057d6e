"""`Calibration`: the verdict on the ranks of the true values, with its reasons and its tables."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ogive.arrays import Floats, Ints
from ogive.comparisons.samplers.agreement import FALSE_ALARMS
from ogive.comparisons.samplers.bands import Bands, counts_below
from ogive.errors import BackendError, check_whole, listing
from ogive.quoting import printable
from ogive.text import records, table_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BINS = 50  # A true value is ranked among BINS - 1 draws.
LEAST_RUNS = 50  # Fewer would pass a sampler that is off by most of a posterior SD.
MOST_UNRANKED = 0.05
_STATUSES = ("ranked", "not converged", "failed")


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """What `calibrate` found. Printing it gives the verdict, the reasons and the worst quantities.

    Attributes:
        ranks: For each ranked run and each quantity, how many of 49 draws lie below the truth.
        runs: A row for every run: its status, draws, least ESS, divergences and problem.
    """

    backend: str
    ranks: pd.DataFrame
    runs: pd.DataFrame
    seed: int
    seconds: float

    @cached_property
    def counts(self) -> dict[str, int]:
        """How many runs were ranked, did not converge, and failed."""
        return {status: int((self.runs["status"] == status).sum()) for status in _STATUSES}

    @cached_property
    def _bands(self) -> Bands:
        return Bands(len(self.ranks), BINS)

    @cached_property
    def _below(self) -> Ints:
        return counts_below(self.ranks.to_numpy(), BINS)

    @property
    def _level(self) -> float:
        return FALSE_ALARMS / self.ranks.shape[1]

    @cached_property
    def band(self) -> tuple[Floats, Floats]:
        """The limits of the ECDF less the uniform one, at 1/50, ..., 49/50."""
        low, high = (x / len(self.ranks) for x in self._bands.limits(self._level))
        return low - self._bands.shares, high - self._bands.shares

    @cached_property
    def _table(self) -> pd.DataFrame:
        if self.ranks.empty:
            return pd.DataFrame(columns=["quantity", "bias", "width", "p_value", "result"])
        grid = ndtri((np.arange(BINS) + 0.5) / BINS)
        scores = grid[self.ranks.to_numpy()] / grid.std()
        p = self._bands.p_values(self._below)
        table = pd.DataFrame(
            {
                "quantity": self.ranks.columns,
                "bias": -scores.mean(axis=0),
                "width": 1 / np.maximum(scores.std(axis=0), 0.01),
                "p_value": np.minimum(p * len(p), 1),
                "result": np.where(p <= self._level, "outside", "within"),
            }
        )
        return table.iloc[np.argsort(p, kind="stable")]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each quantity, worst first.

        `bias` is how far the draws sit above the truth, in posterior SDs, and `width` is their
        spread over the right one; both are rough, being read from ranks. `p_value` allows for
        the number of quantities. `result` says whether the ECDF is within its band.
        """
        return self._table.set_index("quantity")

    @cached_property
    def verdict(self) -> str:
        """One of "calibrated", "miscalibrated" and "inconclusive"."""
        if (self._table["result"] == "outside").any():
            return "miscalibrated"
        enough = len(self.ranks) >= max(LEAST_RUNS, (1 - MOST_UNRANKED) * len(self.runs))
        return "calibrated" if enough else "inconclusive"

    @cached_property
    def reasons(self) -> tuple[str, ...]:
        """The grounds for the verdict, as sentences."""
        return (*self._rank_reasons(), *self._run_reasons())

    def _rank_reasons(self) -> Iterator[str]:
        runs, quantities = self.ranks.shape
        outside = self._table[self._table["result"] == "outside"]
        if len(outside):
            worst = "; ".join(
                f"{row.quantity!r} is drawn {_fault(row.bias, row.width)}"
                for row in outside.head(3).itertuples()
            )
            yield (
                f"In {runs:,} runs, the ranks of {len(outside):,} of {quantities:,} quantities "
                f"leave their bands: {worst}. Check the priors, Jacobians and proposal ratios."
            )
        elif runs:
            shift = ndtri(min(0.5 + self.band[1][BINS // 2 - 1], 0.99))
            yield (
                f"In {runs:,} runs, the ranks of all {quantities:,} quantities stay within their "
                f"{1 - FALSE_ALARMS:.0%} simultaneous bands. A bias below about {shift:.2f} "
                "posterior SD would not show."
            )
            if "log likelihood" not in self.ranks:
                yield "Nor would a sampler that ignores the data; `log_likelihood` tests that."
        if self.verdict == "inconclusive" and len(self.runs) < LEAST_RUNS:
            yield f"Too few runs were made to show calibration; ask for at least {LEAST_RUNS}."

    def _run_reasons(self) -> Iterator[str]:
        for status, verb in ("not converged", "did not converge"), ("failed", "failed"):
            rows = self.runs[self.runs["status"] == status]
            if len(rows):
                yield (
                    f"{len(rows):,} of {len(self.runs):,} runs {verb} and have no ranks (runs "
                    f"{listing(rows.index, 5)}), most often because: {rows['problem'].mode()[0]}."
                )
        if self.verdict == "inconclusive" and len(self.runs) >= LEAST_RUNS:
            yield (
                f"Calibration needs ranks from {1 - MOST_UNRANKED:.0%} of the runs and from at "
                f"least {LEAST_RUNS}; mend the cause of any failures, or use priors that give "
                "plausible data, or another backend."
            )
        if divergent := int(self.runs.loc[self.ranks.index, "divergent"].sum()):
            yield f"{divergent:,} of the ranked runs had divergences."

    def plot(self, most: int = 12) -> "Figure":
        """The ECDF of the ranks less the uniform one, with its band, for the worst quantities."""
        from matplotlib.figure import Figure

        check_whole("most", most, 1)
        if self.ranks.empty:
            raise BackendError("No run was ranked, so there is nothing to plot; see the reasons.")
        shown = self._table.head(most)
        columns = min(len(shown), 4)
        rows = -(-len(shown) // columns)
        figure = Figure((max(2.8 * columns, 6), 2.1 * rows + 0.9), layout="constrained")
        text: dict[str, Any] = {"parse_math": False, "usetex": False}
        shares, (low, high) = self._bands.shares, self.band
        x = np.pad(shares, 1, constant_values=(0, 1))
        for place, row in enumerate(shown.itertuples(), 1):
            axes = figure.add_subplot(rows, columns, place)
            axes.fill_between(x, np.pad(low, 1), np.pad(high, 1), color="0.87", lw=0)
            gap = self._below[row.Index] / len(self.ranks) - shares
            outside = row.result == "outside"
            axes.plot(x, np.pad(gap, 1), color="#d55e00" if outside else "#0072b2")
            name = printable(row.quantity)
            name = name if len(name) <= 30 else f"{name[:18]}...{name[-9:]}"
            axes.set_title(name + " (outside)" * outside, fontsize=9, **text)
        figure.suptitle(f"{self._headline} ({len(self.ranks):,} runs)", **text)
        figure.supxlabel("Fractional rank of the true value")
        figure.supylabel("ECDF less uniform")
        return figure

    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON. What is not finite becomes None."""
        return {
            "verdict": self.verdict,
            "reasons": list(self.reasons),
            "backend": self.backend,
            "seed": self.seed,
            "seconds": self.seconds,
            "counts": self.counts,
            "quantities": records(self.table),
            "runs": records(self.runs),
        }

    @property
    def _headline(self) -> str:
        if self.verdict == "inconclusive":
            return f"The calibration of {self.backend!r} is inconclusive"
        return f"{self.backend!r} is {self.verdict}"

    def __str__(self) -> str:
        reasons = "\n".join(f"- {reason}" for reason in self.reasons)
        table = "" if self.ranks.empty else f"\n\n{table_text(self.table, 12)}"
        return f"{self._headline} (seed {self.seed}).\n{reasons}{table}"

    __repr__ = __str__


def _fault(bias: float, width: float) -> str:
    if abs(bias) >= abs(np.log(width)):
        return f"too {'high' if bias > 0 else 'low'}, by about {abs(bias):.2f} posterior SD"
    return f"too {'widely' if width > 1 else 'narrowly'}, at about {width:.2f} times its spread"
