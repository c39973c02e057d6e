"""The least-squares fits of a collection of histograms, and their tables."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import kolmogorov

from ogive.arrays import Floats
from ogive.errors import DataError, check_whole
from ogive.models.links.stable import LIMITS, s1_shift
from ogive.quoting import printable
from ogive.research.least_squares import Baseline
from ogive.text import table_text

FEWEST_FILMS = 10  # For the six constants of a baseline.
_MOMENTS = {"s0": "mean", "s1": "mean", "gamma": "sd", "beta": "skewness", "alpha": "kurtosis"}


@dataclass(frozen=True, eq=False, repr=False)
class HistogramFits:
    """Fits of each film that has votes: "stable", "normal", "baseline" and "paper_baseline"."""

    counts: pd.DataFrame  # [film, category]
    ratings: Floats  # Where the categories lie.
    laws: dict[str, Floats]
    expected: dict[str, Floats]  # Shares [film, category].
    baselines: dict[str, Baseline]
    baseline: str | None  # The one that films are held against.
    empty: list[Any]
    notes: list[str]

    @cached_property
    def shares(self) -> Floats:
        return self.counts.div(self.counts.sum(axis=1), axis=0).to_numpy()

    @cached_property
    def moments(self) -> pd.DataFrame:
        """Each film's number of votes, and their mean, sd, skewness and excess kurtosis."""
        mean = self.shares @ self.ratings
        gaps = self.ratings - mean[:, None]
        second, third, fourth = ((self.shares * gaps**power).sum(axis=1) for power in (2, 3, 4))
        spread = np.where(second > 0, second, np.nan)
        shape = {"skewness": third / spread**1.5, "kurtosis": fourth / spread**2 - 3}
        return pd.DataFrame({"n": self.counts.sum(axis=1), "mean": mean, "sd": second**0.5} | shape)

    @cached_property
    def fits(self) -> dict[str, pd.DataFrame]:
        """By fit, each film's parameters, `sse`, `r2` and Kolmogorov-Smirnov test."""
        return {name: self._table(name) for name in self.laws}

    @property
    def films(self) -> pd.DataFrame:
        """The moments and the four-parameter fit, then the other fits under their names."""
        others = (
            table.drop(columns=["alpha", "at_limit"]).add_prefix(f"{name}_")
            for name, table in self.fits.items()
            if name != "stable"
        )
        return pd.concat([self.moments, self.fits["stable"], *others], axis=1)

    def summary(self) -> pd.DataFrame:
        """For each fit, the means over films, and the share that pass the test at 5%."""
        names = ["alpha", "beta", "gamma", "s0", "sse", "r2", "ks_passes"]
        means = {name: table[names].mean() for name, table in self.fits.items()}
        return pd.DataFrame(means).T.rename_axis("fit")

    def correlations(self) -> pd.DataFrame:
        """Each of the four parameters against the raw moment that it resembles, over films."""
        both = pd.concat([self.fits["stable"][list(_MOMENTS)], self.moments], axis=1)
        table = pd.Series(_MOMENTS, name="moment").rename_axis("parameter").to_frame()
        for method in "pearson", "spearman":
            matrix = both.corr(method)
            table[method] = [matrix.loc[pair] for pair in _MOMENTS.items()]
        return table

    def departures(self, most: int = 10) -> pd.DataFrame:
        """The films that the baseline fits worst, with the rating that it misses most."""
        check_whole("most", most, 1)
        residuals = self.residuals()
        worst = residuals.abs().to_numpy().argmax(axis=1)
        table = self.moments[["n", "mean"]].assign(
            **self.fits[str(self.baseline)][["sse", "r2"]],
            worst_rating=residuals.columns[worst],
            excess_share=residuals.to_numpy()[np.arange(len(worst)), worst],
        )
        return table.nlargest(most, "sse")

    def residuals(self) -> pd.DataFrame:
        """The observed shares less the baseline's: [film, category]."""
        if self.baseline is None:
            raise DataError(f"These films have no baseline; give at least {FEWEST_FILMS}.")
        gaps = self.shares - self.expected[self.baseline]
        return pd.DataFrame(gaps, self.counts.index, self.counts.columns)

    def _table(self, name: str) -> pd.DataFrame:
        s0, log_gamma, alpha, beta = self.laws[name].T
        gamma, gaps = np.exp(log_gamma), self.shares - self.expected[name]
        sse, total = (gaps**2).sum(axis=1), self.shares.var(axis=1) * len(self.ratings)
        distance = np.abs(gaps.cumsum(axis=1)).max(axis=1)
        # Two samples of n votes each: the observed ones, and the expected.
        p = kolmogorov(distance * np.sqrt(self.moments["n"].to_numpy() / 2))
        columns = {
            "alpha": alpha,
            "beta": beta,
            "gamma": gamma,
            "s0": s0,
            "s1": s0 - s1_shift(gamma, alpha, beta),
            "sse": sse,
            "r2": 1 - sse / np.where(total > 1e-20, total, np.nan),
            "ks": distance,
            "ks_p": p,
            "ks_passes": p >= 0.05,
            "at_limit": np.isin(alpha, list(LIMITS)) & (name == "stable"),
        }
        return pd.DataFrame(columns, self.counts.index)

    def __repr__(self) -> str:
        return self.text()

    def text(self, departures: int = 10) -> str:
        summary = self.summary()
        summary["sse"] = summary["sse"].map("{:.5f}".format)
        summary["r2"] = summary["r2"].map("{:.4f}".format)
        parts = [
            "\n".join(map(printable, self.notes)),
            f"Means over films:\n{table_text(summary)}",
            "\n".join(f"{name}, in S1: {line}" for name, line in self.baselines.items()),
            f"Correlations with the raw moments:\n{table_text(self.correlations())}",
        ]
        if self.baseline:
            parts.append(
                f"Furthest from the {self.baseline}:\n{table_text(self.departures(departures))}"
            )
        return "\n\n".join(filter(None, parts))
