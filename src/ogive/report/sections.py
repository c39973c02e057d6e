"""The parts of a report that are about one fit."""

from collections.abc import Mapping
from typing import Any

from ogive.likelihood import Mle
from ogive.models import description
from ogive.report import conclusions
from ogive.report.page import Block, Picture, Report
from ogive.results.fit import Fit
from ogive.results.loo import Loo


def picture(plot: str, alt: str, *arguments: Any, **keywords: Any) -> Picture:
    """One of `ogive.plots`, to be drawn when the page is."""
    from ogive import plots

    return Picture(lambda: getattr(plots, plot)(*arguments, **keywords), alt)


def add_loo(report: Report, loo: Loo) -> None:
    figures = {
        "elpd": f"{loo.elpd:,.1f}: the log probability of each answer when it is left out, summed",
        "SE": f"{loo.se:,.1f}: its error from having these answers and not others",
        "Monte Carlo error": f"{loo.mcse:.2f}: its error from having these draws",
        "p_loo": f"{loo.p_loo:,.1f}: the effective number of parameters",
    }
    report.conclusions.append(conclusions.about_loo(loo))
    report.sections.append(("Leave-one-out cross-validation", [figures, loo.trust]))


def add_estimates(report: Report, fit: Fit) -> None:
    caption = "Posterior means and 95% intervals."
    blocks: list[Block] = [
        report.table("summary", caption, fit.summary(), most=25, converged=fit.converged)
    ]
    # Where every coefficient is a group's own, the groups' plots have shown them.
    if any(not (term.coding.baseline or term.coding.grouped) for term in fit.design.terms):
        blocks.insert(0, picture("intervals", "Each coefficient with its 95% interval.", fit))
    if not fit.design.factors and fit.design.has_latent_score:
        alt = "The latent distribution, and the thresholds that cut it into answers."
        blocks.append(picture("latent_curves", alt, fit))
    traces = picture("traces", "The traces and ranks of the parameters that mix worst.", fit)
    report.sections += [("Estimates", blocks), ("Convergence", [fit.status, traces])]


def add_method(report: Report, fit: Fit | Mle, name: str | None = None) -> None:
    """The model's equation and priors, and for the first model how the table was understood."""
    if not report.methods:
        report.methods.append(("The data", [description.data_notes(fit.design)]))
    written = {key: _written(value) for key, value in fit.model.to_dict().items()}
    blocks: list[Block] = [written, description.equation(fit.model, fit.design)]
    if isinstance(fit, Fit):
        blocks += ["Priors:", fit.priors]
    report.methods.append((f"The model{f' “{name}”' if name else ''}", blocks))


def _written(value: object) -> str:
    if isinstance(value, Mapping):
        return "; ".join(f"{key}: {_written(own)}" for key, own in value.items())
    return ", ".join(map(str, value)) if isinstance(value, tuple) else str(value)


def add_runs(report: Report, fits: Mapping[str, Fit]) -> None:
    """How each fit was drawn, and an alarm for each that has not converged."""
    for label, fit in fits.items():
        chains, draws, _ = fit.draws.values.shape
        report.backends.add(fit.backend)
        report.run[f"Run of {label or fit.backend}"] = (
            f"{fit.backend}: {chains} chains of {draws:,} draws, seed {fit.seed}"
        )
        if not fit.converged:
            which = f"the numbers of “{label}”" if label else "these numbers"
            problems = " ".join(fit.convergence.problems)
            report.alarms.append(f"NOT CONVERGED: do not use {which}. {problems}")
