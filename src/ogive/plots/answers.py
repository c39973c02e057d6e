"""Plots of the answers: their histograms, and the latent curves behind them."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ogive.arrays import Floats
from ogive.drawing import style
from ogive.drawing.style import BLUE, FONT, GREY, PALE, finish, new_plot, new_rows, short
from ogive.errors import ModelError
from ogive.models import reference
from ogive.plots.groups import Levels, Result, chosen, groups_of
from ogive.results.checks import Check, predictive_check
from ogive.results.fit import Fit
from ogive.results.ladder import Ladder, is_continuous

_MOST_HISTOGRAMS, _MOST_CURVES, _MOST_BANDS = 9, 10, 20
_REACH = 2.5  # In sigmas, either way.


def histograms(
    fit: Result, factor: str | None = None, levels: Levels = None, *, check: Check | None = None
) -> Figure:
    """Observed against fitted counts, for `levels` or else for those that fit worst.

    `check` is a result of `fit.check` to draw, such as that of the prior.
    """
    check = check or _check(fit, factor)
    index, categories = check.observed.index, check.observed.columns
    at = index.get_indexer(check.table.index) if levels is None else chosen(index, levels)
    at = at[:_MOST_HISTOGRAMS]
    columns = 2 if len(at) == 4 else min(len(at), 3)
    rows, x = -(-len(at) // columns), np.arange(len(categories))
    names = style.shortened(categories.tolist(), 16)
    upright = (max(map(len, names)) + 1) * len(names) <= 66 / columns
    step = 1 if upright else -(-len(names) * columns // 30)
    height = (1.6 if rows > 1 else 2.2) + (0 if upright else 0.07 * max(map(len, names)))
    figure, panels = new_plot(1.0 + height * rows, len(at), columns)
    titles = style.shortened(index[at].tolist(), 20 if columns == 3 else 34)
    for one, axes, title in zip(at, panels, titles, strict=True):
        axes.bar(x, check.observed.iloc[one], color=PALE)
        axes.vlines(x, check.lower.iloc[one], check.upper.iloc[one], color=BLUE)
        axes.plot(x, check.expected.iloc[one], "o", color=BLUE, ms=3.5)
        axes.set_xticks(x[::step], names[::step], rotation=0 if upright else 90)
        axes.set_title(title, fontsize=FONT)
        axes.set(xlabel="Answer", ylabel="Count")
    which = "fit worst" if levels is None else "were asked for first"
    notes = [
        "Bars are observed. Points and lines are the model's mean and interval for new data.",
        f"Of {len(index):,} groups, all but the {len(at)} that {which} are left out."
        * (len(index) > len(at)),
    ]
    title = f"Observed against {'prior predictive' if check.prior else 'fitted'} histograms"
    return finish(figure, title, notes, check.prior or fit.converged)


def bands(fit: Result, factor: str | None = None, *, check: Check | None = None) -> Figure:
    """Each band's average answer against the model's, by `factor` or else where it fits worst.

    `check` is a result of `fit.check` to draw.
    """
    check = check or _check(fit, factor)
    sizes = check.bands.groupby(level=0, sort=False).size()
    worst_first = sizes.index if check.prior else check.tests.index
    name = next((name for name in worst_first if sizes[name] > 1), worst_first[0])
    whole = check.bands.loc[name]
    at = np.sort(np.argsort(-whole["z"].abs().fillna(0).to_numpy())[:_MOST_BANDS])
    table, rows = whole.iloc[at], np.arange(len(at))
    figure, axes = new_rows(table.index.tolist(), str(name), 0.4)
    axes.hlines(rows, table["lower"], table["upper"], color=PALE, lw=6)
    handles = axes.plot(table["expected"], rows, "|", color=BLUE, ms=11, mew=2)
    handles += axes.plot(table["average"], rows, "o", color="black", ms=4)
    style.legend(axes, handles, ["model", "observed"])
    axes.set_xlabel("Average answer")
    notes = [
        "Bars are where the model puts the average of new answers.",
        f"Of {len(whole):,} groups, all but the {len(at)} that fit worst are left out."
        * (len(whole) > len(at)),
    ]
    return finish(figure, "Observed against expected averages", notes, check.prior or fit.converged)


def _check(fit: Result, factor: str | None) -> Check:
    table = fit.table if isinstance(fit, Fit) else None
    return predictive_check(fit.design, fit.canonical, factor, 0.95, fit.seed, fit.model, table)


def latent_curves(fit: Result, factor: str | None = None, levels: Levels = None) -> Figure:
    """Latent distributions and the thresholds that cut them into answers, at posterior means.

    Without `levels` it draws up to 10 groups, evenly spaced from the highest rank to the lowest.
    """
    design, rule, link = fit.design, fit.design.thresholds, fit.design.family.link
    if not design.has_latent_score:
        raise ModelError(
            "With cs(), or in the sequential and adjacent families, no one latent score gives the "
            "answers; draw `conditional` or `histograms` instead."
        )
    cuts = reference.thresholds(design, fit.values.mean(axis=(0, 1)))
    whole = groups_of(fit, factor) if factor or design.factors else _overall(fit, cuts)
    if levels is None:
        spaced = np.linspace(0, len(whole) - 1, min(len(whole), _MOST_CURVES)).round().astype(int)
        at = np.argsort(whole["rank"].to_numpy(), kind="stable")[spaced]
    else:
        at = chosen(whole.index, levels)[:_MOST_CURVES]
    table, by_set = whole.iloc[at], rule.by is not None and rule.by == whole.index.name
    figure, axes = new_rows(table.index.tolist(), str(table.index.name), 0.5 + 0.2 * len(at))
    reach = _REACH * table["sigma"]
    ends = np.r_[table["mu"] - reach, table["mu"] + reach, cuts]
    x = np.linspace(ends.min(), ends.max(), 150)
    for row, one in enumerate(at):
        mu, sigma, *shapes = table.iloc[row][["mu", "sigma", *link.shapes]]
        near = np.union1d(x, mu + sigma * np.linspace(-_REACH, _REACH, 61))
        density = link.density((near - mu) / sigma, shapes)
        curve = row - 0.85 * density / density.max()
        axes.fill_between(near, row, curve, color=BLUE, alpha=0.2, lw=0)
        axes.plot(near, curve, color=BLUE, lw=1.2)
        start = one if by_set else 0
        edges = cuts[rule.offsets[start] : rule.offsets[start + 1]]
        edges = edges[Ladder(design.levels).landmarks] if is_continuous(design) else edges
        axes.vlines(edges, row - 1, row, color=GREY, lw=0.8, linestyles="--")
    axes.set(xlabel="Latent score", ylim=(len(at) - 0.9, -1))
    notes = [
        "Dashed lines are the thresholds: the areas between them are the shares of the answers, "
        f"from {short(design.levels.labels[0])} to {short(design.levels.labels[-1])}."
        if len(cuts)
        else "",
        "Curves are scaled to one height, with other predictors at their means.",
        f"{len(whole) - len(at):,} of {len(whole):,} groups are left out." * (len(whole) > len(at)),
    ]
    if is_continuous(design):
        notes.append("Only the thresholds near each tenth of the categories are drawn.")
    if rule.by and not by_set:
        notes.append(f"The thresholds are those of {short(design.factors[rule.by].labels[0])}.")
    return finish(figure, "Latent curves", notes, fit.converged)


def _overall(fit: Result, cuts: Floats) -> pd.DataFrame:
    """The one group of a model without factors, on the origin of the reported `cuts`."""
    design, mean = fit.design, fit.canonical.mean(axis=0)
    row = {
        name: np.average(reference.predictor(design, mean, name), weights=design.row_counts)
        for name in design.parameters
    }
    shift = (cuts - reference.thresholds(design, mean))[:1].sum()
    row |= {"mu": row["location"] + shift, "sigma": np.exp(row["scale"]), "rank": 1}
    return pd.DataFrame(row, pd.Index(["all"], name="Answers"))
