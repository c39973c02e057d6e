"""Plots against a predictor: what the model expects along it, and its slope in each group."""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ogive._runtime.process_state import ignoring_warnings
from ogive.drawing import style
from ogive.drawing.style import GREY, MOST_ROWS, finish, new_rows, short
from ogive.errors import ModelError, suggestion
from ogive.models.design import Design
from ogive.models.table import label
from ogive.plots.groups import Result
from ogive.results.ladder import is_continuous
from ogive.results.latent import outcome_names
from ogive.text import in_order

_MOST_LINES = len(style.COLOURS)
_MOST_LEVELS, _MOST_PANELS = 10, 12
_QUANTILE_LINES = {"q_10": ":", "q_50": "--", "q_90": ":"}
_BARE = 3  # A title of so few letters, such as a number, does not explain itself.
_DODGE = 0.5  # The share of the gap between levels over which their points are spread.


def conditional(
    fit: Result, predictor: str, by: str | None = None, *, groups: str = "population"
) -> Figure:
    """The expected rating and each category's probability against a number or a factor.

    `by` gives each of its levels a line. The numbers are those of `fit.conditional`.
    """
    _check_one(by)
    with _marked_instead():
        table = fit.conditional(predictor, by=by, groups=groups)
    values = table.index.get_level_values(-1).unique()
    lines, notes = _lines(table, by), []
    if len(lines) > _MOST_LINES:
        notes.append(f"All but the first {_MOST_LINES} of {len(lines):,} lines are left out.")
        lines = dict(list(lines.items())[:_MOST_LINES])
    levels = values if predictor in fit.design.factors or len(values) == 2 else None
    if levels is not None and len(levels) > _MOST_LEVELS:
        means = table["expected"].groupby(level=-1).mean().sort_values(ascending=False)
        levels = means.index[style.both_ends(len(means), _MOST_LEVELS)]
        notes.append(f"The middle {len(means) - len(levels):,} levels are left out.")
    every = [name[2:] for name in outcome_names(fit.design) if name.startswith("p_")]
    spaced = np.linspace(0, len(every) - 1, min(len(every), _MOST_PANELS)).round().astype(int)
    categories = [every[at] for at in spaced]
    if len(every) > len(categories) and not is_continuous(fit.design):
        notes.append(f"{len(every) - len(categories)} of {len(every)} answers are left out.")

    figure, top, panels = _layout(len(categories), levels)
    handles = _draw(top, lines, "expected", levels)
    top.set(xlabel=short(predictor, 40), ylabel="Expected rating")
    if by:
        style.legend(top, handles, [f"{short(by, 12)}: {name}" for name in lines])
    titles = style.shortened(categories, 14)
    if is_continuous(fit.design):
        titles = style.shortened([name.replace("above_", "Above ") for name in categories], 18)
        for name, dashes in _QUANTILE_LINES.items() if levels is None else ():
            for at, line in enumerate(lines.values()):
                top.plot(line[name], dashes, color=style.marker(at)["color"], lw=1)
        notes += ["Dashes are the median, and dots the 10% and 90% quantiles."] * (levels is None)
    if all(len(title) <= _BARE for title in titles):
        titles = [f"Answer {title}" for title in titles]
    for axes, category, title in zip(panels, categories, titles, strict=True):
        _draw(axes, lines, f"p_{category}", levels)
        axes.set(xlabel=short(predictor, 14), ylabel="Probability")
        axes.set_title(title, fontsize=style.FONT)
    for axes in panels[:1]:
        axes.set_ylim(bottom=0)
    marks = "Bands" if levels is None else "Lines"
    notes.insert(0, f"{marks} are 95% intervals. Other predictors are as in the fitted answers.")
    return finish(figure, f"The answers against {short(predictor, 30)}", notes, fit.converged)


def slopes(
    fit: Result, by: str | None = None, predictor: str | None = None, *, per: str = "sd"
) -> Figure:
    """The slope of mu in each numeric predictor, for each level of `by`: `fit.slopes`.

    With `predictor`, or over 7 levels, each level has a row, for that predictor or else for the
    one whose slopes differ most. `per` is "sd", for one SD of the predictor, or "unit".
    """
    _check_one(by)
    if per not in ("sd", "unit"):
        raise ModelError(f"Give `per` as 'sd' or 'unit', not {per!r}.")
    with _marked_instead():
        table = fit.slopes(by=by)
    owners = table.index.get_level_values(-1)
    names = owners.unique()
    if predictor is not None and predictor not in names:
        raise ModelError(f"There is no slope of {predictor!r}; {suggestion(predictor, names)}")
    in_sds = table.mul(owners.map({name: _sd(fit.design, name) for name in names}), axis=0)
    table = in_sds if per == "sd" else table
    lines = _lines(table, by)
    if by and (predictor or len(lines) > _MOST_LINES or len(names) == 1):
        predictor = predictor or in_sds["mean"].groupby(level=-1).std().fillna(0).idxmax()
        part = table.xs(predictor, level=-1)
        lines, name = {"": in_order(part, "mean")[::-1]}, by
        every = lines[""].index
    else:
        every, name = pd.Index([predictor]) if predictor else names, "Predictor"
    shown = every[style.both_ends(len(every), MOST_ROWS)]

    figure, axes = new_rows(shown.tolist(), name, 0.08 * len(shown) * (len(lines) - 1))
    axes.axvline(0, color=GREY, lw=0.8)
    handles = []
    for at, part in enumerate(line.reindex(shown) for line in lines.values()):
        rows = np.arange(len(shown)) + _nudge(at, len(lines))
        axes.hlines(rows, part["lower"], part["upper"], color=style.marker(at)["color"])
        handles += axes.plot(part["mean"], rows, ls="", ms=4, **style.marker(at))
    if len(lines) > 1:
        style.legend(axes, handles, lines)
    quantity = "log odds" if fit.design.family.link.log_odds else "mu"
    axes.set_xlabel(f"Change in {quantity} for one {'SD' if per == 'sd' else 'unit'} more")
    notes = ["Lines are 95% intervals."]
    if len(every) > len(shown):
        notes.append(f"The middle {len(every) - len(shown):,} of {len(every):,} are left out.")
    title = "Slopes" + f" of {short(predictor)}" * bool(predictor) + f" by {short(by)}" * bool(by)
    return finish(figure, title, notes, fit.converged)


def _marked_instead() -> AbstractContextManager[None]:
    """A figure's title says that a fit has not converged, in place of the warning."""
    return ignoring_warnings("NOT CONVERGED")


def _check_one(by: object) -> None:
    if not (by is None or isinstance(by, str)):
        raise ModelError(f"A plot takes the name of one column as `by`, not {by!r}.")


def _lines(table: pd.DataFrame, by: str | None) -> dict[str, pd.DataFrame]:
    if not by:
        return {"": table}
    return {label(key): part.droplevel(0) for key, part in table.groupby(level=0, sort=False)}


def _layout(categories: int, levels: pd.Index | None) -> tuple[style.Plot, Axes, list[Axes]]:
    """A wide panel, and under it one for each category."""
    columns = 2 if categories in (2, 4) or (levels is not None and len(levels) > 5) else 3
    rows = -(-categories // columns)
    ticks = [] if levels is None else style.shortened(levels.tolist(), 14)
    longest = max(map(len, ticks), default=0)
    # How many letters fit across a phone, and the inches that upright ones then take.
    turned = [(longest + 1) * len(ticks) > 42 / across for across in (1, columns)]
    heights = [2.6 + 0.07 * longest * turned[0], rows * (1.9 + 0.07 * longest * turned[1])]
    figure = style.new_figure(0.6 + sum(heights))
    parts: Any = figure.subfigures(2, height_ratios=heights) if rows else [figure]
    (top,) = style.new_panels(parts[0])
    panels = list(style.new_panels(parts[1], categories, columns, sharey=True)) if rows else []
    for axes in [top, *panels] if ticks else []:
        axes.set_xticks(range(len(ticks)), ticks, rotation=90 * turned[axes is not top])
        axes.set_xlim(-0.5, len(ticks) - 0.5)
    return figure, top, panels


def _draw(
    axes: Axes, lines: dict[str, pd.DataFrame], column: str, levels: pd.Index | None
) -> list[Artist]:
    handles: list[Artist] = []
    for at, table in enumerate(lines.values()):
        part = table if levels is None else table.reindex(levels)
        ends, colour = (part[f"{column}_lower"], part[f"{column}_upper"]), style.line(at)["color"]
        if levels is None:
            axes.fill_between(part.index, *ends, color=colour, alpha=0.18, lw=0)
            handles += axes.plot(part.index, part[column], **style.line(at))
        else:
            x = np.arange(len(levels)) + _nudge(at, len(lines))
            axes.vlines(x, *ends, color=colour)
            handles += axes.plot(x, part[column], ls="", ms=4, **style.marker(at))
    return handles


def _nudge(at: int, lines: int) -> float:
    return _DODGE * ((at + 0.5) / lines - 0.5)


def _sd(design: Design, name: str) -> float:
    return float(np.cov(design.columns[name], aweights=design.row_counts, ddof=0)) ** 0.5
