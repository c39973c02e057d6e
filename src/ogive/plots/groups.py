"""Plots of the levels of a factor: their latent means and spreads, and their ranks."""

from collections.abc import Mapping
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ogive.errors import ModelError
from ogive.plots import style
from ogive.plots.labels import name_points
from ogive.plots.style import BLUE, MOST_ROWS, ORANGE, PALE, finish, new_plot, new_rows, short
from ogive.results.fit import Fit
from ogive.results.grid import chosen_factor
from ogive.results.groups import latent_mean

_MU = "Latent mean, mu"
_CROWD = 60  # With more points than this, their intervals would hide them.
_TABLES: WeakKeyDictionary[Fit, dict[str, pd.DataFrame]] = WeakKeyDictionary()


def groups_of(fit: Fit, factor: str | None) -> pd.DataFrame:
    """`fit.groups` without its warning, worked out once for all the plots. Do not change it."""
    factor, known = chosen_factor(fit.design, factor), _TABLES.setdefault(fit, {})
    if factor not in known:
        known[factor] = fit.unchecked_groups(factor)
    return known[factor]


def plane(fit: Fit, factor: str | None = None) -> Figure:
    """Each group's latent mean against its latent spread."""
    labels = _MU, "Latent spread, sigma"
    return _scatter(fit, factor, ("mu", "sigma"), labels, "How high, and how divided")


def mean_against_mu(fit: Fit, factor: str | None = None) -> Figure:
    """Each group's plain mean rating against its latent mean."""
    labels = "Mean rating", _MU
    return _scatter(fit, factor, ("average", "mu"), labels, "Mean rating against latent mean")


def _scatter(
    fit: Fit, factor: str | None, columns: tuple[str, str], labels: tuple[str, str], title: str
) -> Figure:
    whole, (x, y) = groups_of(fit, factor), columns
    table = whole.dropna(subset=list(columns))
    figure, (axes,) = new_plot(5.0)
    few, decided = len(table) <= _CROWD, table["prior_decides"]
    if few:
        axes.vlines(table[x], table[f"{y}_lower"], table[f"{y}_upper"], color=PALE)
        if x != "average":
            axes.hlines(table[y], table[f"{x}_lower"], table[f"{x}_upper"], color=PALE)
    for rows, colour, shape in (table[~decided], BLUE, "o"), (table[decided], ORANGE, "^"):
        size, alpha = (24, 1.0) if len(rows) <= _CROWD else (8, max(0.25, _CROWD / len(rows)))
        axes.scatter(
            rows[x], rows[y], size, colour, marker=shape, alpha=alpha, lw=0, zorder=3
        ).set_rasterized(not few)
    axes.margins(0.1)
    if y == "sigma" and table[y].max() > 10 * table[y].min():
        style.log_scale(axes, "y")
    axes.set(xlabel=labels[0], ylabel=labels[1])
    notes = [
        f"{len(table):,} levels of {short(table.index.name)}.",
        "Lines are 95% intervals." if few else "Intervals are left out.",
        "Ringed points are named; the other names are left out." * (len(table) > 2),
        "Triangles are decided by the prior." * bool(decided.any()),
        f"{len(whole) - len(table):,} with no answers are left out." * (len(whole) > len(table)),
    ]
    finish(figure, title, notes, fit.converged)
    name_points(figure, axes, table[list(columns)].to_numpy(), table.index.tolist())
    return figure


def ranking(fit: Fit, factor: str | None = None) -> Figure:
    """Each group's latent mean with its interval, from the highest rank to the lowest."""
    whole = groups_of(fit, factor).sort_values("rank", kind="stable")
    table = whole.iloc[style.both_ends(len(whole))]
    figure, axes = new_rows(table.index.tolist(), str(table.index.name))
    rows, decided = np.arange(len(table)), table["prior_decides"].to_numpy()
    by = latent_mean(table)
    axes.hlines(rows, table[f"{by}_lower"], table[f"{by}_upper"], color=BLUE)
    axes.plot(table[by][~decided], rows[~decided], "o", color=BLUE, ms=4)
    axes.plot(table[by][decided], rows[decided], "^", color=ORANGE)
    axes.set_xlabel(_MU + ", less that of all answers" * (by != "mu"))
    notes = [
        "Lines are 95% intervals, and the order goes by their lower ends.",
        "Triangles are decided by the prior." * bool(decided.any()),
    ]
    if len(whole) > len(table):
        axes.axhline(len(table) / 2 - 0.5, color=style.GREY, ls=":", lw=1)
        notes.append(f"The middle {len(whole) - len(table):,} of {len(whole):,} are left out.")
    return finish(figure, "From the highest rated to the lowest", notes, fit.converged)


def rank_shifts(fits: Mapping[str, Fit], factor: str | None = None) -> Figure:
    """Each group's rank by its mean rating and under each model, in the first model's order."""
    if not (isinstance(fits, Mapping) and fits):
        raise ModelError("Give the fits by name, as in {'equal': fit_a, 'unequal': fit_b}.")
    tables = [groups_of(fit, factor) for fit in fits.values()]
    if any(set(table.index) != set(tables[0].index) for table in tables):
        raise ModelError("These fits have different groups; fit them all to one table.")
    whole = pd.concat(
        [tables[0]["rank_average"], *(table["rank"] for table in tables)], axis=1, ignore_index=True
    )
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
        "A model ranks by the lower end of mu's 95% interval.",
        f"Of {len(whole):,} groups, all but the {len(ranks)} that come highest in any ranking "
        "are left out." * (len(whole) > len(ranks)),
    ]
    converged = all(fit.converged for fit in fits.values())
    return finish(figure, "How the ranks shift between models", notes, converged)
