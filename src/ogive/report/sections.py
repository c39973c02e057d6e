"""The parts of a report that are about one fit."""

from collections.abc import Mapping
from typing import Any

from ogive.likelihood import Mle
from ogive.models import description
from ogive.report import conclusions
from ogive.report.page import Block, Picture, Report
from ogive.results.checks import predictive_check
from ogive.results.fit import Fit
from ogive.results.grid import chosen_factor
from ogive.results.groups import latent_mean

# The tables that these sections can add.
TABLES = ("summary", "groups", "groups-2", "groups-3", "misfit")


def picture(plot: str, alt: str, *arguments: Any, **keywords: Any) -> Picture:
    """One of `ogive.plots`, to be drawn when the page is."""
    from ogive import plots

    return Picture(lambda: getattr(plots, plot)(*arguments, **keywords), alt)


def rated_factors(fit: Fit, first: str | None = None) -> list[str]:
    """The factors whose levels differ in mu, after the one that the user named."""
    terms = sorted(fit.design.terms, key=lambda term: term.coding.grouped)
    names = [
        name
        for term in terms
        if term.parameter == "location" and (term.x is None or not term.coding.grouped)
        for name in term.coding.factors
        if len(fit.design.factors[name]) > 1
    ]
    return list(dict.fromkeys(([chosen_factor(fit.design, first)] if first else []) + names))


def add_findings(
    report: Report, fit: Fit, factor: str | None, model: str | None = None, brief: bool = False
) -> None:
    """What a fit says of its groups and slopes, and how well it fits."""
    from ogive.plots.groups import groups_of

    factors, said = rated_factors(fit, factor)[:3], []
    for name, table_name in zip(factors, TABLES[1:], strict=False):
        groups = groups_of(fit, name)
        if name in rated_factors(fit):
            said.append(conclusions.about_groups(fit, groups))
        blocks: list[Block] = [
            "Behind each answer the model supposes a latent score: mu is a group's mean score, "
            "and sigma is how far its scores spread."
        ] * (name == factors[0])
        if not brief:
            alt = f"The latent mean of each level of {name}, with its interval, in rank order."
            blocks.append(picture("ranking", alt, fit, name))
        if name == factors[0]:
            if any(t.parameter == "scale" and name in t.coding.factors for t in fit.design.terms):
                alt = "Each group's latent mean against its latent spread."
                blocks.append(picture("plane", alt, fit, name))
            if len(groups) > 2:
                alt = "Each group's mean rating against its latent mean."
                blocks.append(picture("mean_against_mu", alt, fit, name))
            if not brief:
                alt = "Latent distributions, and the thresholds that cut them into answers."
                blocks.append(picture("latent_curves", alt, fit, name))
        by = latent_mean(groups)
        caption = f"Ranked by the lower end of {by}'s 95% interval, so that few answers cannot win."
        caption += " It is mu less the mean mu of all answers." * (by != "mu")
        columns = ["rank", "n", "average", by, f"{by}_lower", f"{by}_upper", "sigma"]
        shown = groups.sort_values("rank", kind="stable")[[*columns, "prior_decides"]]
        blocks.append(
            report.table(table_name, caption, groups, shown, most=15, converged=fit.converged)
        )
        report.sections.append((f"By {name}" + f", under “{model}”" * bool(model), blocks))
    said += conclusions.about_slopes(fit) + _add_check(report, fit, next(iter(factors), None))
    if not fit.converged:
        said = ["No conclusion can be drawn until the fit has converged."]
    elif model and said:
        said[0] = f"Under “{model}”: {said[0]}"
    report.conclusions += [*said, conclusions.about_answers(fit.design)]


def _add_check(report: Report, fit: Fit, factor: str | None) -> list[str]:
    """Add the predictive check. Returns a caution, if the conclusion needs one."""
    check = predictive_check(fit.design, fit.canonical, factor, 0.95, fit.seed)
    caption = "A small p_value means that the model would rarely produce such a histogram."
    blocks: list[Block] = [
        check.heading,
        picture("histograms", "Observed counts against the fitted ones.", fit, check=check),
        report.table("misfit", caption, check.table, most=10, converged=fit.converged),
    ]
    report.sections.append(("How well the model fits", blocks))
    # Chance alone flags one in a hundred.
    poor, size = int((check.table["p_value"] < 0.01).sum()), len(check.table)
    caution = f"The model misses the shape of the answers in {poor:,} of {size:,} histograms"
    return [f"{caution}, so take its numbers as approximate."] * (poor > 0.05 * size)


def add_estimates(report: Report, fit: Fit) -> None:
    caption = "Posterior means and 95% intervals."
    blocks: list[Block] = [
        report.table("summary", caption, fit.summary(), most=25, converged=fit.converged)
    ]
    # Where every coefficient is a group's own, the groups' plots have shown them.
    if any(not (term.coding.baseline or term.coding.grouped) for term in fit.design.terms):
        blocks.insert(0, picture("intervals", "Each coefficient with its 95% interval.", fit))
    if not rated_factors(fit) and len(fit.design.factors) < 2:
        alt = "The latent distribution, and the thresholds that cut it into answers."
        blocks.append(picture("latent_curves", alt, fit))
    traces = picture("traces", "The traces and ranks of the parameters that mix worst.", fit)
    report.sections += [("Estimates", blocks), ("Convergence", [fit.status, traces])]


def add_method(report: Report, fit: Fit | Mle, name: str | None = None) -> None:
    """The model's equation and priors, and for the first model how the table was understood."""
    if not report.methods:
        report.methods.append(("The data", [description.data_notes(fit.design)]))
    written = {key: str(value) for key, value in fit.model.to_dict().items()}
    blocks: list[Block] = [written, description.equation(fit.model, fit.design)]
    if isinstance(fit, Fit):
        blocks += ["Priors:", fit.priors]
    report.methods.append((f"The model{f' “{name}”' if name else ''}", blocks))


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
