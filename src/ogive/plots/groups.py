"""Plots of the levels of a factor: their latent means and spreads, and their ranks."""

from collections.abc import Mapping, Sequence
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ogive.arrays import Bools, Floats, Ints
from ogive.drawing import style
from ogive.drawing.style import BLUE, MOST_ROWS, ORANGE, PALE, finish, new_plot, new_rows, short
from ogive.errors import ModelError, suggestion
from ogive.likelihood import Mle
from ogive.models.table import label
from ogive.plots.labels import MOST_NAMED, name_points
from ogive.results.fit import Fit
from ogive.results.grid import chosen_factor
from ogive.results.groups import latent_mean
from ogive.text import in_order

Result = Fit | Mle
Levels = Sequence[object] | None

_MU = "Latent mean, mu"
_TRIANGLES = "Triangles are decided by the prior."
_CROWD = 60  # With more points than this, their intervals would hide them.
_LEAST_AREA, _MOST_AREA, _MOST_AREA_IN_A_CROWD = 6, 170, 60  # Square points.
_FEWEST_FOR_A_TREND = 5
_RANKS = {"expected": "rank", "mu": "rank_mu"}
_ORDERS = {
    "expected": "the expected rating, with groups of few answers drawn to the middle",
    "mu": "the lower end of mu's 95% interval",
}
_TABLES: WeakKeyDictionary[Result, dict[str, pd.DataFrame]] = WeakKeyDictionary()


def groups_of(fit: Result, factor: str | None) -> pd.DataFrame:
    """`fit.groups` without its warning, worked out once for all the plots. Do not change it."""
    factor, known = chosen_factor(fit.design, factor), _TABLES.setdefault(fit, {})
    if factor not in known:
        known[factor] = fit.unchecked_groups(factor)
    return known[factor]


def chosen(index: pd.Index, levels: Sequence[object]) -> Ints:
    """The places of the levels that a caller has named."""
    known = {label(level): at for at, level in enumerate(index)}
    names = [label(level) for level in ([levels] if isinstance(levels, str) else levels)]
    for name in names or [""]:
        if name not in known:
            raise ModelError(f"There is no level {name!r}; {suggestion(name, known)}")
    return np.array([known[name] for name in names])


def plane(fit: Result, factor: str | None = None, names: Levels = None) -> Figure:
    """Each group's latent mean against its latent spread, with its number of answers.

    `names` are the groups to name. By default they are those that stand out.
    """
    labels = {"mu": _MU, "sigma": "Latent spread, sigma"}
    return _scatter(fit, factor, names, labels, "Latent mean against latent spread")


def mean_against_mu(fit: Result, factor: str | None = None, names: Levels = None) -> Figure:
    """Each group's plain mean rating against its latent mean. `names` is as in `plane`."""
    labels = {"average": "Mean rating", "mu": _MU}
    return _scatter(fit, factor, names, labels, "Mean rating against latent mean")


def _scatter(
    fit: Result, factor: str | None, names: Levels, labels: dict[str, str], title: str
) -> Figure:
    whole, (x, y) = groups_of(fit, factor), labels
    table = whole.dropna(subset=[x, y])
    named = table if names is None else table.iloc[chosen(table.index, names) if len(names) else []]
    if names is not None and len(named) > MOST_NAMED:
        raise ModelError(f"A figure has room for {MOST_NAMED} names, not {len(named)}; give fewer.")
    figure, (axes,) = new_plot(5.2)
    few, decided = len(table) <= _CROWD, table["prior_decides"]
    if few:
        axes.vlines(table[x], table[f"{y}_lower"], table[f"{y}_upper"], color=PALE)
        if x != "average":
            axes.hlines(table[y], table[f"{x}_lower"], table[f"{x}_upper"], color=PALE)
    for rows, colour, shape in (table[~decided], BLUE, "o"), (table[decided], ORANGE, "^"):
        area, alpha = _areas(rows["n"], table), np.clip(_CROWD / max(len(rows), 1), 0.25, 0.7)
        axes.scatter(
            rows[x], rows[y], area, colour, marker=shape, alpha=alpha, lw=0, zorder=3
        ).set_rasterized(not few)
    axes.margins(0.1)
    logged = y == "sigma" and table[y].max() > 10 * table[y].min()
    if logged:
        style.log_scale(axes, "y")
    axes.set(xlabel=labels[x], ylabel=labels[y])
    _key_to_areas(axes, table)
    notes = [
        f"{len(table):,} levels of {short(table.index.name)}. Larger points have more answers.",
        "Pale lines are 95% intervals." if few else "Intervals are left out.",
        _trend(axes, table[x][~decided], table[y][~decided], logged),
        "Ringed points are named; the other names are left out."
        * (len(table) > 2 and len(named) > 0),
        _TRIANGLES * bool(decided.any()),
        f"{len(whole) - len(table):,} with no answers are left out." * (len(whole) > len(table)),
    ]
    finish(figure, title, notes, fit.converged)
    if len(named):
        name_points(figure, axes, named[[x, y]].to_numpy(), named.index.tolist())
    return figure


def _areas(n: Floats | pd.Series, table: pd.DataFrame) -> Floats:
    """By the root of the count, since counts span orders of magnitude."""
    most = _MOST_AREA if len(table) <= _CROWD else _MOST_AREA_IN_A_CROWD
    return np.maximum(most * np.sqrt(np.asarray(n) / table["n"].max()), _LEAST_AREA)


def _key_to_areas(axes: Axes, table: pd.DataFrame) -> None:
    spaced = np.geomspace(max(table["n"].min(), 1), table["n"].max(), 3)
    counts = np.unique([round(float(f"{count:.1g}")) for count in spaced])
    handles = [
        Line2D([], [], ls="", marker="o", ms=area**0.5, color=BLUE, alpha=0.7, mew=0)
        for area in _areas(counts, table)
    ]
    style.legend(axes, handles, [f"n = {count:,}" for count in counts])


def _trend(axes: Axes, x: pd.Series, y: pd.Series, logged: bool) -> str:
    """Draw the least-squares line, and say what it is."""
    if len(x) < _FEWEST_FOR_A_TREND or np.allclose(x, x.iloc[0]) or np.allclose(y, y.iloc[0]):
        return ""
    height, ends = np.log(y) if logged else y, np.array([x.min(), x.max()])
    line = np.polynomial.Polynomial.fit(x, height, 1)(ends)
    axes.plot(ends, np.exp(line) if logged else line, "--", color=ORANGE, lw=1.2, scaley=False)
    return f"The dashed line is the trend (r = {np.corrcoef(x, height)[0, 1]:.2f})."


def ranking(fit: Result, factor: str | None = None, by: str = "expected") -> Figure:
    """Each group with its interval, from the first to the last by "expected" rating or by "mu"."""
    whole = in_order(groups_of(fit, factor), _rank(by))
    table = whole.iloc[style.both_ends(len(whole))]
    figure, axes = new_rows(table.index.tolist(), str(table.index.name))
    shown = latent_mean(table) if by == "mu" else by
    estimates = table[[shown, f"{shown}_lower", f"{shown}_upper"]].to_numpy().T
    triangles = draw_intervals(axes, estimates, table["prior_decides"].to_numpy())
    labels = {"expected": "Expected rating", "mu": _MU}
    axes.set_xlabel(labels.get(shown, f"{_MU}, less that of all answers"))
    notes = [f"Lines are 95% intervals. The order goes by {_ORDERS[by]}.", triangles]
    if len(whole) > len(table):
        axes.axhline(len(table) / 2 - 0.5, color=style.GREY, ls=":", lw=1)
        notes.append(f"The middle {len(whole) - len(table):,} of {len(whole):,} are left out.")
    highest = "latent mean" if by == "mu" else "rated"
    return finish(figure, f"From the highest {highest} to the lowest", notes, fit.converged)


def draw_intervals(axes: Axes, estimates: Floats, decided: Bools) -> str:
    """A row for each mean, lower and upper end. Returns the note on those the prior decides."""
    (mean, lower, upper), rows = estimates, np.arange(len(decided))
    axes.hlines(rows, lower, upper, color=BLUE)
    axes.plot(mean[~decided], rows[~decided], "o", color=BLUE, ms=4)
    axes.plot(mean[decided], rows[decided], "^", color=ORANGE)
    return _TRIANGLES * bool(decided.any())


def _rank(by: str) -> str:
    if by not in _RANKS:
        raise ModelError(f"Rank by 'expected' or by 'mu', not by {by!r}.")
    return _RANKS[by]


def rank_shifts(
    fits: Mapping[str, Result], factor: str | None = None, by: str = "expected"
) -> Figure:
    """Each group's rank by its mean rating and under each model, in the first model's order.

    The models rank by "expected" rating or by "mu".
    """
    if not (isinstance(fits, Mapping) and fits):
        raise ModelError("Give the fits by name, as in {'equal': fit_a, 'unequal': fit_b}.")
    tables = [groups_of(fit, factor) for fit in fits.values()]
    if any(set(table.index) != set(tables[0].index) for table in tables):
        raise ModelError("These fits have different groups; fit them all to one table.")
    columns = [tables[0]["rank_average"], *(table[_rank(by)] for table in tables)]
    whole = pd.concat(columns, axis=1, ignore_index=True)
    ranks = whole.iloc[np.argsort(whole.min(axis=1).to_numpy(), kind="stable")[:MOST_ROWS]]
    ranks = ranks.sort_values(1)
    figure, axes = new_rows(ranks.index.tolist(), str(tables[0].index.name), 0.15 * len(fits))
    rows = np.arange(len(ranks))
    axes.hlines(rows, ranks.min(axis=1), ranks.max(axis=1), color=PALE, lw=3)
    handles = axes.plot(ranks[0], rows, "|", color="black", ms=11, mew=1.5)
    for at in range(len(fits)):
        fill = "none" if at else "full"
        handles += axes.plot(
            ranks[at + 1], rows, ls="", ms=7 if at else 5, fillstyle=fill, **style.marker(at)
        )
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    if ranks.to_numpy().max() > 5 * MOST_ROWS:
        style.log_scale(axes, "x")
    axes.set_xlabel("Rank (1 is the highest)")
    style.legend(axes, handles, ["mean rating", *fits])
    notes = [
        f"A model ranks by {_ORDERS[by]}.",
        f"Of {len(whole):,} groups, all but the {len(ranks)} that come highest in any ranking "
        "are left out." * (len(whole) > len(ranks)),
    ]
    converged = all(fit.converged for fit in fits.values())
    return finish(figure, "How the ranks shift between models", notes, converged)
