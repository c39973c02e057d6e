"""Plots of one fit's parameters: their intervals, their chains, and their true values."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ogive.arrays import Ints
from ogive.comparisons.samplers.runs import Run
from ogive.drawing import style
from ogive.drawing.style import FONT, GREY, MOST_ROWS, finish, new_plot, new_rows, short
from ogive.errors import ModelError, suggestion
from ogive.files.draws.named import stem
from ogive.models.outputs import outputs
from ogive.models.terms import SmoothTerm
from ogive.plots.groups import draw_intervals
from ogive.results.fit import Fit
from ogive.results.moments import moments

Names = str | Sequence[str] | None
MOST_PANELS = 4
_TRACED_DRAWS, _RANK_BINS = 500, 20


def positions(fit: Fit | Run, parameters: str | Sequence[str]) -> Ints:
    """Where named parameters lie in `fit.values`. "mu" stands for every "mu[...]"."""
    known: dict[str, list[int]] = {}
    for at, name in enumerate(fit.names):
        for key in {name, stem(name), name.rpartition("[")[0] or name}:
            known.setdefault(key, []).append(at)
    names = [parameters] if isinstance(parameters, str) else list(parameters)
    for name in names or [""]:
        if name not in known:
            raise ModelError(f"This fit estimates no {name!r}; {suggestion(name, known)}")
    return np.concatenate([known[name] for name in names])


def _estimates(fit: Fit, at: Ints) -> np.ndarray:
    """The means, and the lower and the upper ends of the 95% intervals."""
    return moments(fit.values.reshape(-1, len(fit.names))[:, at], 0.95).T[[0, 2, 3]]


def intervals(fit: Fit, parameters: Names = None) -> Figure:
    """Means and 95% intervals. By default, of the coefficients of terms with up to 20."""
    if parameters is None:
        shown = [o for o in outputs(fit.design) if o.positions.max() >= 0]
        shown = [o for o in shown if o.name != "thresholds"] or shown
        smooth = {term.name for term in fit.design.terms if isinstance(term, SmoothTerm)}
        shown = [o for o in shown if o.name not in smooth]
        few = [o for o in shown if len(o.positions) <= MOST_ROWS / 2]
        parameters = [output.name for output in few or shown]
    at = positions(fit, parameters)[:MOST_ROWS]
    figure, axes = new_rows([fit.names[one] for one in at], "Parameter")
    axes.axvline(0, color=GREY, lw=0.8)
    triangles = draw_intervals(axes, _estimates(fit, at), fit.prior_decides[at])
    axes.set_xlabel("Posterior mean and 95% interval")
    rest = len(fit.names) - len(at)
    notes = [
        "A slope is for one unit of its own predictor."
        * any(term.coding.parts for term in fit.design.terms),
        triangles,
        f"{rest:,} of {len(fit.names):,} parameters are left out." * (rest > 0),
    ]
    return finish(figure, "Coefficients", notes, fit.converged)


def traces(fit: Fit | Run, parameters: Names = None) -> Figure:
    """Each chain's draws and their ranks. By default, of the parameters with the worst R-hat."""
    worst = np.argsort(-np.nan_to_num(fit.diagnostics.r_hat, nan=np.inf), kind="stable")
    at = (worst if parameters is None else positions(fit, parameters))[:MOST_PANELS]
    chains, draws, size = fit.values.shape
    figure, panels = new_plot(1.2 + 1.45 * len(at), 2 * len(at), 2, width_ratios=(3, 2))
    shown = np.arange(0, draws, step := -(-draws // _TRACED_DRAWS))
    edges = np.linspace(0, 1, _RANK_BINS + 1)
    for one, (trace, ranks) in zip(at, panels.reshape(-1, 2), strict=True):
        values = fit.values[..., one]
        places = (values.ravel().argsort().argsort().reshape(values.shape) + 0.5) / values.size
        for chain in range(chains):
            colour = style.line(chain)["color"]
            trace.plot(shown + 1, values[chain, shown], color=colour, lw=0.5, alpha=0.8)
            ranks.stairs(
                np.histogram(places[chain], edges)[0], edges, baseline=None, **style.line(chain)
            )
        ranks.axhline(draws / _RANK_BINS, color=GREY, lw=0.8)
        trace.set_title(short(fit.names[one], style.letters(2) + 4), loc="left", fontsize=FONT)
        ranks.set_title(f"R-hat {fit.diagnostics.r_hat[one]:.3f}", loc="left", fontsize=FONT)
        trace.set(xlabel="Draw", ylabel="Value")
        ranks.set(xlabel="Rank in all chains", ylabel="Draws", ylim=(0, None))
    which = "with the worst R-hat" if parameters is None else "asked for first"
    notes = [
        "A colour is a chain. Chains that mix overlap on the left, and are level on the right.",
        f"Of {size:,} parameters, all but the {len(at)} {which} are left out." * (size > len(at)),
        f"The traces show one draw in {step}." * (step > 1),
    ]
    return finish(figure, "Traces and ranks", notes, fit.converged)


def recovery(fit: Fit, truth: Mapping[str, Any]) -> Figure:
    """Estimates against known values, such as `simulate`'s `attrs["parameters"]`."""
    known = {output.name: output.positions for output in outputs(fit.design)}
    true = np.full(len(fit.names) + 1, np.nan)  # What is not estimated lands in the last place.
    for name, value in truth.items():
        where = known[name] if name in known else positions(fit, name)
        if np.size(value) not in (1, len(where)):
            raise ModelError(f"Give {name!r} {len(where)} values, not {np.size(value)}.")
        true[where] = value
    at = np.flatnonzero(np.isfinite(true[:-1]))
    if not len(at):
        raise ModelError("Give the true value of at least one estimated parameter.")
    true, (mean, lower, upper) = true[at], _estimates(fit, at)
    covered, few = (lower <= true) & (true <= upper), len(at) <= 200
    figure, (axes,) = new_plot(5.0)
    axes.axline((true[0], true[0]), slope=1, color=GREY, lw=0.8)
    handles = []
    for kind, rows in enumerate([covered, ~covered]):
        look = style.marker(kind) | {"ms": 4 if few else 2, "rasterized": not few}
        if few:
            axes.vlines(true[rows], lower[rows], upper[rows], color=look["color"], alpha=0.5)
        handles += axes.plot(true[rows], mean[rows], ls="", **look)
    style.legend(axes, handles, ["interval holds the truth", "interval misses it"])
    axes.set(xlabel="True value", ylabel="Posterior mean")
    notes = [
        f"The 95% interval holds the truth for {covered.sum():,} of {len(at):,} parameters.",
        "The intervals' lines are left out." * (not few),
    ]
    return finish(figure, "Recovery of known parameters", notes, fit.converged)
