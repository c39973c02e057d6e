"""The plots of the histogram study. Each is a Figure that pyplot never sees."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ogive.drawing.panels import chosen_panels, titled_panels
from ogive.drawing.style import COLOURS, Plot, finish
from ogive.models.table import label
from ogive.research.histogram_fits import HistogramFits

_SHAPES, _LIKE_FILMS = 9, 20
_STYLES: dict[str, dict[str, Any]] = {
    "stable": {"color": COLOURS[0], "marker": "o", "markersize": 3},
    "normal": {"color": COLOURS[2], "linestyle": ":"},
    "baseline": {"color": COLOURS[5], "linestyle": "--"},
    "paper_baseline": {"color": "black", "linestyle": "-."},
}


def fitted_histograms(study: HistogramFits, films: Iterable[Any] | None) -> Figure:
    names = list(map(label, study.counts.index))
    order = np.argsort(study.moments["mean"].to_numpy())
    places = np.unique(((np.arange(12) + 0.5) / 12 * len(order)).astype(int))
    chosen = chosen_panels(films, names, order[places])
    figure, panels = titled_panels([names[at] for at in chosen], sharey=False)
    ratings = study.ratings
    for axes, at in zip(panels, chosen, strict=True):
        width = 0.85 * (ratings[1] - ratings[0])
        axes.bar(ratings, study.shares[at], width, color="0.82", label="votes")
        for name in filter(None, ("stable", "normal", study.baseline)):
            axes.plot(ratings, study.expected[name][at], label=name, **_STYLES[name])
        axes.set_xticks(ratings[:: 1 + len(ratings) // 12])
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    figure.supxlabel("Rating")
    figure.supylabel("Share of votes")
    return finish(figure, "Least-squares fits", (), True)


def parameters_by_location(study: HistogramFits) -> Figure:
    figure = Plot((11, 6.5), layout="constrained")
    grid = figure.subplots(2, 3, sharex="row", sharey="col")
    span, stable = _location_span(study), study.fits["stable"]
    widest = 1.5 * stable["gamma"].quantile(0.99)
    for row, form in zip(grid, ("s0", "s1"), strict=True):
        hidden = int((~stable[form].between(*span) | (stable["gamma"] > widest)).sum())
        for axes, name in zip(row, ("alpha", "beta", "gamma"), strict=True):
            axes.scatter(stable[form], stable[name], **_dots(len(stable)))
            for baseline in study.baselines:
                line = study.fits[baseline].sort_values("s1")
                axes.plot(line[form], line[name], label=baseline, **_STYLES[baseline])
            beyond = f" ({hidden:,} films off the axes)" * bool(hidden)
            axes.set(xlim=span, xlabel=f"{form.upper()} location{beyond}", ylabel=name)
    grid[0, 2].set_ylim(0, widest)
    if study.baselines:
        figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return finish(figure, "Stable parameters against location", (), True)


def baseline_residuals(study: HistogramFits) -> Figure:
    residuals, ratings = study.residuals().to_numpy(), study.ratings
    figure = Plot((11, 4.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    step = ratings[1] - ratings[0]
    left.axhline(0, color="0.7", linewidth=1)
    left.boxplot(
        residuals,
        positions=ratings,
        widths=0.6 * step,
        whis=(5, 95),
        showfliers=False,
        manage_ticks=False,
    )
    left.set(xlabel="Rating", ylabel="Observed less expected share")
    left.set_title("Quartiles and 5% to 95% of films")
    means = study.moments["mean"].to_numpy()
    bands = np.array_split(np.argsort(means), min(len(means), 20))
    image = np.array([residuals[band].mean(axis=0) for band in bands])
    reach, places = np.abs(image).max(), np.arange(len(bands))
    extent = ratings[0] - step / 2, ratings[-1] + step / 2, -0.5, len(bands) - 0.5
    mesh = right.imshow(
        image, "RdBu_r", vmin=-reach, vmax=reach, aspect="auto", origin="lower", extent=extent
    )
    right.set_yticks(places[::2], [f"{means[band].mean():.1f}" for band in bands[::2]])
    right.set(xlabel="Rating", ylabel="Mean rating", title="Equal bands of films")
    for axes in left, right:
        axes.set_xticks(ratings[:: 1 + len(ratings) // 12])
    figure.colorbar(mesh, label="Mean residual")
    return finish(figure, f"Residuals of the {str(study.baseline).replace('_', ' ')}", (), True)


def baseline_shapes(study: HistogramFits) -> Figure:
    shapes, ratings = study.shares - study.residuals().to_numpy(), study.ratings
    location = study.fits[str(study.baseline)]["s1"].to_numpy()
    # Evenly spaced, so that the rare films at either end have panels too.
    low, high = np.quantile(location, [0.01, 0.99])
    places = np.linspace(low, high, max(1, min(_SHAPES, len(location) // 3)))
    centres = np.unique(np.abs(location[:, None] - places).argmin(axis=0))
    centres = centres[np.argsort(location[centres])]
    like = min(_LIKE_FILMS, len(location) // len(centres))
    titles = [f"S1 location {location[at]:.1f}" for at in centres]
    figure, panels = titled_panels(titles, sharey=True)
    for axes, at in zip(panels, centres, strict=True):
        nearest = np.argsort(np.abs(location - location[at]), kind="stable")[:like]
        films = axes.plot(ratings, study.shares[nearest].T, color="0.6", linewidth=0.6, alpha=0.6)
        shape = axes.plot(ratings, shapes[at], linewidth=2, **_STYLES[str(study.baseline)])
        axes.set_xticks(ratings[:: 1 + len(ratings) // 12])
    names = [f"the {like} nearest films", str(study.baseline)]
    figure.legend([films[0], *shape], names, loc="outside right center")
    figure.supxlabel("Rating")
    figure.supylabel("Share of votes")
    return finish(figure, "The baseline's shapes, and films of like location", (), True)


def location_by_mean(study: HistogramFits) -> Figure:
    figure = Plot((11, 5), layout="constrained")
    stable, means = study.fits["stable"], study.moments["mean"]
    span, ends = _location_span(study), study.ratings[[0, -1]]
    for axes, form in zip(figure.subplots(1, 2), ("s0", "s1"), strict=True):
        axes.plot(ends, ends, color="0.6", linewidth=1, label="location = mean")
        axes.scatter(means, stable[form], label="stable", **_dots(len(stable)))
        for name in study.baselines:
            order = np.argsort(study.fits[name]["s1"].to_numpy())
            expected = study.expected[name][order] @ study.ratings
            axes.plot(expected, study.fits[name][form].iloc[order], label=name, **_STYLES[name])
        hidden = int((~stable[form].between(*span)).sum())
        beyond = f" ({hidden:,} films off the axes)" * bool(hidden)
        axes.set(ylim=span, xlabel="Mean rating", ylabel=f"{form.upper()} location{beyond}")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return finish(figure, "Location against mean rating", (), True)


def _location_span(study: HistogramFits) -> tuple[float, float]:
    step = study.ratings[1] - study.ratings[0]
    return study.ratings[0] - 2 * step, study.ratings[-1] + 2 * step


def _dots(films: int) -> dict[str, Any]:
    alpha = np.clip(30 / films**0.55, 0.1, 1)
    return {"s": 6, "alpha": alpha, "linewidths": 0, "color": _STYLES["stable"]["color"]}
