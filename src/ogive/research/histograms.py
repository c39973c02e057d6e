"""The classical study of a collection of rating histograms (Lorenz 2009)."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import kolmogorov

from ogive.arrays import Floats
from ogive.errors import DataError, ModelError, check_whole, listing, suggestion
from ogive.models.description import data_notes
from ogive.models.lowering import lower
from ogive.models.named import spanning, stable_opinions
from ogive.models.table import as_table
from ogive.quoting import printable
from ogive.research import least_squares
from ogive.research.least_squares import PAPER, Baseline
from ogive.results.shapes import LIMITS, s1_shift
from ogive.text import table_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FEWEST_FILMS = 10  # For the six constants of a baseline.
_BASELINES = {"estimated": "baseline", "paper": "paper_baseline"}
_MOMENTS = {"s0": "mean", "s1": "mean", "gamma": "sd", "beta": "skewness", "alpha": "kurtosis"}


@dataclass(frozen=True, eq=False, repr=False)
class HistogramStudy:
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
            raise DataError(f"These films have no baseline; give at least {_FEWEST_FILMS}.")
        gaps = self.shares - self.expected[self.baseline]
        return pd.DataFrame(gaps, self.counts.index, self.counts.columns)

    def plot_fits(self, films: Iterable[Any] | None = None) -> "Figure":
        """Histograms with their fits. By default, of twelve films from the lowest to the best."""
        from ogive.research.figures import fitted_histograms

        return fitted_histograms(self, films)

    def plot_parameters(self) -> "Figure":
        """Each film's alpha, beta and gamma against its location, with the baselines."""
        from ogive.research.figures import parameters_by_location

        return parameters_by_location(self)

    def plot_residuals(self) -> "Figure":
        """The baseline's residuals, by rating and by the film's mean."""
        from ogive.research.figures import baseline_residuals

        return baseline_residuals(self)

    def plot_shapes(self) -> "Figure":
        """The baseline's histogram at nine locations, each with the films that lie nearest."""
        from ogive.research.figures import baseline_shapes

        return baseline_shapes(self)

    def plot_locations(self) -> "Figure":
        """Each film's location against its mean rating, with the baselines."""
        from ogive.research.figures import location_by_mean

        return location_by_mean(self)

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
        summary["sse"], summary["r2"] = (
            summary["sse"].map("{:.5f}".format),
            summary["r2"].map("{:.4f}".format),
        )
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


def study_histograms(
    data: Any,
    response: str | Iterable[str],
    group: str | None = None,
    *,
    weights: str | None = None,
    levels: Iterable[Any] | None = None,
    missing: Iterable[Any] = (),
    baseline: str = "estimated",
) -> HistogramStudy:
    """Fit the stable law, the normal and a one-parameter baseline to each histogram.

    Args:
        data: A DataFrame.
        response: For a wide table, the columns of counts, as a list or as "counts(n1:n10)". For a
            long table, the column of ratings.
        group: The column that names the films. In a wide table, by default each row is one.
        weights: In a long table, the column of counts.
        levels: The ratings, lowest first.
        missing: Ratings that mean "no answer".
        baseline: Whose constants the films are held against: "estimated" or "paper".
    """
    if baseline not in _BASELINES:
        raise ModelError(f"Unknown baseline {baseline!r}; {suggestion(baseline, _BASELINES)}")
    response = response if isinstance(response, str) else spanning("counts", response)
    options = {"weights": weights, "levels": levels, "missing": missing}
    counts, ratings, notes = _histograms(as_table(data), response, group, options)
    voted = counts.sum(axis=1) > 0
    counts, empty = counts[voted], counts.index[~voted].tolist()
    left_out = f" Left out {len(empty):,} with none: {listing(empty)}." * bool(empty)
    notes.append(f"Fitted {len(counts):,} histograms with votes.{left_out}")

    ten_stars = np.array_equal(ratings, np.arange(1, 11))
    if baseline == "paper" and not ten_stars:
        raise DataError("The paper's constants are for 1 to 10 stars; use the estimated baseline.")
    shares = counts.div(counts.sum(axis=1), axis=0).to_numpy()
    edges = (ratings[1:] + ratings[:-1]) / 2
    laws = {
        "stable": least_squares.fit_stable(shares, edges),
        "normal": least_squares.fit_normal(shares, edges),
    }
    for limit, meaning in LIMITS.items():
        if pressed := int((laws["stable"][:, 2] == limit).sum()):
            notes.append(f"AT THE LIMIT of {limit:g}: alpha in {pressed:,} of them; {meaning}.")
    baselines = {}
    if len(counts) >= _FEWEST_FILMS:
        baselines["baseline"] = Baseline.through(laws["stable"])
    else:
        notes.append(f"Estimating a baseline takes at least {_FEWEST_FILMS} histograms.")
    if ten_stars:
        baselines["paper_baseline"] = PAPER
    laws |= {k: least_squares.fit_baseline(shares, edges, line) for k, line in baselines.items()}
    expected = {name: least_squares.bins(law, edges)[0] for name, law in laws.items()}
    chosen = next((name for name in (_BASELINES[baseline], *baselines) if name in laws), None)
    return HistogramStudy(counts, ratings, laws, expected, baselines, chosen, empty, notes)


def _histograms(
    table: pd.DataFrame, response: str, group: str | None, options: dict[str, Any]
) -> tuple[pd.DataFrame, Floats, list[str]]:
    """Counts [film, category], where the categories lie, and how the table was understood."""
    if group is None:
        if stable_opinions(response).response.form != "counts":
            raise ModelError("Name the column that tells a long table's films apart as `group`.")
        group = "row" if "row" not in table else "row of the table"
        table = table.assign(
            **{group: table.index.to_flat_index() if table.index.is_unique else range(len(table))}
        )
    design = lower(stable_opinions(response, group, **options), table)
    if len(design.levels) < 5:
        raise DataError(
            f"Four parameters need at least 5 categories, and there are {len(design.levels)}; "
            "declare the whole scale in `levels`, or use heteroscedastic_probit."
        )
    films, cells = design.factors[group], design.cells
    counts = np.zeros((len(films), len(design.levels)), np.int64)
    counts[design.columns[group][cells.row], cells.y] = cells.count
    frame = pd.DataFrame(counts, films.index(group), design.levels.index("rating"))
    return frame, design.levels.positions, data_notes(design)
