"""The classical study of a collection of rating histograms (Lorenz 2009)."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ogive.arrays import Floats
from ogive.errors import DataError, ModelError, listing, suggestion
from ogive.models.description import data_notes
from ogive.models.links.stable import LIMITS
from ogive.models.lowering import lower
from ogive.models.named import spanning, stable_opinions
from ogive.models.table import as_table
from ogive.research import least_squares
from ogive.research.histogram_fits import FEWEST_FILMS, HistogramFits
from ogive.research.least_squares import PAPER, Baseline

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BASELINES = {"estimated": "baseline", "paper": "paper_baseline"}


class HistogramStudy(HistogramFits):
    """The fits, with their plots. Matplotlib is imported only for those."""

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
    if len(counts) >= FEWEST_FILMS:
        baselines["baseline"] = Baseline.through(laws["stable"])
    else:
        notes.append(f"Estimating a baseline takes at least {FEWEST_FILMS} histograms.")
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
