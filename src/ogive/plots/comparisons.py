"""Plots that compare samplers, or models."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ogive.comparisons.models.grid import Grid
from ogive.comparisons.samplers.centred import CENTRED
from ogive.comparisons.samplers.timing import Benchmark
from ogive.comparisons.samplers.verdict import Validation
from ogive.drawing import style
from ogive.drawing.style import BLUE, FONT, GREY, MOST_ROWS, PALE, finish, new_rows, short
from ogive.errors import ModelError
from ogive.plots.parameters import MOST_PANELS, Names, positions
from ogive.results.fit import Fit

_MOST_POINTS = 400  # For each pair of backends.
_MOST_CATEGORIES = 12
_UNSETTLED = " (not converged)"


def backends(validation: Validation, parameters: Names = None) -> Figure:
    """Each backend's posterior, overlaid, above all their differences in Monte Carlo errors.

    By default the overlays are of the parameters whose centres differ most.
    """
    fits = {run.name: run for run in validation.runs if run.draws}
    if len(fits) < 2:
        raise ModelError("This plot takes two finished runs; add a backend, or external draws.")
    first, pairs = next(iter(fits.values())), validation.pairs
    if parameters is None:
        table = validation.differences
        named = table["parameter"][table["statistic"] == "centre"].drop_duplicates()
        named = named.str.removesuffix(CENTRED)
        parameters = named[named.isin(first.names)].head(MOST_PANELS).tolist() or first.names
    at = positions(first, parameters)[:MOST_PANELS]
    rows, low = -(-len(at) // 2), 1.0 + 0.22 * max(len(pairs), 2)
    figure = style.new_figure(1.5 + 1.6 * rows + low)
    grid = figure.add_gridspec(2, height_ratios=(0.4 + 1.6 * rows, low))
    above, below = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    for one, axes in zip(at, style.new_panels(above, len(at), min(len(at), 2)), strict=True):
        handles = []
        for kind, fit in enumerate(fits.values()):
            values = fit.values[..., one]
            values = values[np.isfinite(values)]
            span = np.quantile(values, [0.001, 0.999]) if len(values) else (0, 1)
            counts, edges = np.histogram(values, 24, (span[0], span[1]))
            density = counts / max(len(values), 1) / np.diff(edges)
            handles += axes.plot((edges[1:] + edges[:-1]) / 2, density, **style.line(kind))
        axes.set(xlabel=short(first.names[one], 44), ylabel="Density", ylim=(0, None))
    labels = [short(name, 14) + _UNSETTLED * (not fit.converged) for name, fit in fits.items()]
    columns = max(1, style.letters() // (style.widest(labels) + 6))
    above.legend(
        handles, labels, loc="outside upper right", ncols=columns, frameon=False, fontsize=FONT
    )

    (axes,) = style.new_panels(below)
    axes.axvspan(-2, 2, color=PALE, alpha=0.6, lw=0)
    for row, pair in enumerate(pairs):
        table = pair.table[(pair.table["statistic"] == "centre")]
        errors = table["mc_errors"].to_numpy()
        order = np.flatnonzero(np.isfinite(errors))
        order = order[np.argsort(errors[order])]
        kept = order[np.linspace(0, len(order) - 1, min(len(order), _MOST_POINTS)).astype(int)]
        jitter = (kept * 0.618 % 1 - 0.5) * 0.6
        differs = table["result"].to_numpy()[kept] == "differs"
        axes.plot(errors[kept], row + jitter, "o", color=BLUE, ms=2.5, alpha=0.6, mew=0)
        axes.plot(errors[kept][differs], row + jitter[differs], "x", color=style.RED, ms=5)
    axes.set_yticks(
        range(len(pairs)), [f"{short(p.a.name, 14)} less {short(p.b.name, 14)}" for p in pairs]
    )
    axes.set(ylim=(max(len(pairs), 1) - 0.4, -0.6), ylabel="Pair")
    axes.set_xlabel("Difference of centres, in Monte Carlo errors")
    size = len(first.names)
    notes = [
        f"Above: {len(at)} of {size:,} parameters; the rest are left out." * (size > len(at)),
        f"Below: {_MOST_POINTS} evenly ranked parameters, the extremes among them."
        if size >= _MOST_POINTS
        else "Below: a point for each parameter and gap.",
        "Between correct samplers nearly all fall in the band; a cross marks a proven difference.",
    ]
    stuck = [name for name, fit in fits.items() if not fit.converged]
    return finish(figure, f"Backends compared: {validation.verdict}", notes, not stuck, stuck)


def speed(result: Validation | Benchmark) -> Figure:
    """Each backend's effective draws a second, for its worst parameter."""
    whole = (result.validation if isinstance(result, Benchmark) else result).backends
    whole = whole.reindex(columns=["status", "ess_per_second"])
    table = whole[whole["ess_per_second"] > 0].sort_values("ess_per_second", ascending=False)
    if table.empty:
        raise ModelError("No backend was timed; run at least one, and not external draws alone.")
    sound, rates = table["status"] == "converged", table["ess_per_second"]
    figure, axes = new_rows(table.index.tolist(), "Backend", 0.2)
    for row, (rate, fine) in enumerate(zip(rates, sound, strict=True)):
        axes.barh(row, rate, 0.7, color=BLUE if fine else PALE, hatch="" if fine else "//")
        text = (f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}") + _UNSETTLED * (not fine)
        axes.annotate(
            text, (rate, row), (4, 0), textcoords="offset points", va="center", fontsize=FONT
        )
    axes.grid(False)
    axes.set_xlim(0, rates.max() * (1.25 if sound.all() else 2.2))
    axes.set_xlabel("Effective draws a second")
    rest = len(whole) - len(table)
    notes = [
        "Bulk ESS of the worst parameter, over the time of sampling without compilation.",
        f"{rest} that failed or had no timing are left out." * (rest > 0),
    ]
    return finish(figure, "Speed of the backends", notes, bool(sound.all()), table.index[~sound])


def loo_differences(comparison: pd.DataFrame | Grid) -> Figure:
    """How far each model predicts behind the best, from `compare` or `compare_grid`."""
    whole = comparison.table if isinstance(comparison, Grid) else comparison
    if not (isinstance(whole, pd.DataFrame) and "elpd_diff" in whole):
        raise ModelError("Give this plot the result of `compare` or of `compare_grid`.")
    table = whole.dropna(subset="elpd_diff").head(MOST_ROWS)
    labels = table.index.get_level_values(0).tolist()
    if table.index.nlevels > 1 and len(set(on := table.index.get_level_values(1))) > 1:
        labels = [f"{short(a, 18)}, {short(b, 10)}" for a, b in zip(labels, on, strict=True)]
    figure, axes = new_rows(labels, "Model")
    rows, gap, error = np.arange(len(table)), table["elpd_diff"], 2 * table["se_diff"]
    axes.axvline(0, color=GREY, lw=0.8)
    axes.hlines(rows, gap - error, gap + error, color=BLUE)
    axes.plot(gap, rows, "o", color=BLUE, ms=5)
    axes.set_xlabel("elpd, less that of the best model")
    rest = len(whole) - len(table)
    notes = [
        "Further right predicts held-out answers better. Lines are 2 standard errors either way.",
        f"{rest:,} that failed or came last are left out." * (rest > 0),
        "Some estimates are unreliable (high Pareto k)." * bool((table["high_k"] > 0).any()),
    ]
    return finish(figure, "Which model predicts better", notes, bool(table["converged"].all()))


def loo_calibration(fit: Fit) -> Figure:
    """For each category, how often it was chosen, against its leave-one-out probability."""
    table = fit.loo_calibration()
    categories = table.index.unique("category")
    shown = categories[:: -(-len(categories) // _MOST_CATEGORIES)]
    figure, panels = style.new_plot(1.2 + 2.0 * -(-len(shown) // 2), len(shown), 2)
    for category, axes in zip(shown, panels, strict=True):
        own = table.xs(category, level="category")
        axes.axline((0, 0), slope=1, color=GREY, lw=0.8)
        axes.vlines(own["predicted"], own["lower"], own["upper"], color=PALE, lw=4)
        for rows, mark, colour in (~own["outside"], "o", BLUE), (own["outside"], "x", style.RED):
            axes.plot(own["predicted"][rows], own["observed"][rows], mark, color=colour, ms=4)
        axes.set_title(short(category, style.letters(2)), loc="left", fontsize=FONT)
        axes.set(xlabel="Predicted", ylabel="Observed")
    notes = [
        "A point is a band of predicted probability. If the model is right, 95% lie on their bars.",
        f"{len(categories) - len(shown)} categories are left out." * (len(shown) < len(categories)),
    ]
    return finish(figure, "Calibration of held-out answers", notes, fit.converged)
