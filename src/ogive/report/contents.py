"""Which conclusions, pictures and tables each kind of result gets."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from ogive.comparisons.models.grid import Grid
from ogive.comparisons.models.ranking import compare
from ogive.comparisons.samplers.reasons import omissions
from ogive.comparisons.samplers.timing import Benchmark
from ogive.comparisons.samplers.verdict import Validation
from ogive.errors import ModelError
from ogive.likelihood import Mle
from ogive.report import conclusions
from ogive.report.findings import add_effects, add_findings
from ogive.report.page import Block, Report
from ogive.report.roles import roles
from ogive.report.sections import add_estimates, add_loo, add_method, add_runs, picture
from ogive.results.fit import Fit
from ogive.results.loo import Loo

RUNS_CAPTION = "Each run, with the R-hat and ESS of its worst parameter."


def fits_of(result: Any) -> dict[str, Fit]:
    """The fits in a result, by the labels of their files."""
    match result:
        case Fit():
            return {"": result}
        case Mle():
            return {}
        case Validation():
            return result.fits
        case Benchmark():
            return result.validation.fits
        case Grid():
            return {f"{model} {backend}": fit for (model, backend), fit in result.fits.items()}
        case Mapping() if result and all(isinstance(fit, Fit) for fit in result.values()):
            return {str(name): fit for name, fit in result.items()}
    raise ModelError(
        "Give a result of fit, mle, agree, validate, compare_grid or benchmark, or fits by name, "
        f"not {type(result).__name__}."
    )


def describe(result: Any, factor: str | None = None, loo: Loo | None = None) -> Report:
    fits = fits_of(result)
    match result:
        case Fit():
            report = Report(conclusions.question(result.model, roles(result.design, factor)))
            add_findings(report, result, factor)
            if loo:
                add_loo(report, loo)
            add_estimates(report, result)
            add_method(report, result)
        case Mle():
            report = _maximum_likelihood(result)
        case Validation():
            report = _validation(result, factor)
        case Benchmark():
            report = _validation(result.validation, factor)
            report.conclusions.insert(0, result.reason)
            table = report.table("benchmark", "Each backend's last run.", result.table)
            report.sections.insert(0, ("Timings", [table]))
        case _:
            report = _comparison(result, factor)
    add_runs(report, fits)
    return report


def _maximum_likelihood(found: Mle) -> Report:
    parts = roles(found.design)
    report = Report(conclusions.question(found.model, parts))
    report.conclusions += [
        *add_effects(report, found, parts),
        f"Maximum likelihood gives a log-likelihood of {found.loglik:,.3f} (AIC {found.aic:,.3f}). "
        "Intervals are from the normal approximation.",
        conclusions.about_answers(found.design),
    ]
    caption = "Estimates and standard errors. A positive coefficient of mu means higher answers."
    table = report.table("summary", caption, found.summary())
    report.sections.append(("Estimates", [table]))
    add_method(report, found)
    return report


def _validation(validation: Validation, factor: str | None) -> Report:
    report = Report(f"Do the samplers agree? Verdict: {validation.verdict}")
    if validation.seed is not None:
        report.run["Seed"] = str(validation.seed)
    report.conclusions.append(conclusions.about_verdict(validation))
    report.conclusions += omissions(validation.runs)
    add_verdict(report, validation)
    if validation.verdict != "agree":
        report.conclusions.append("The reasons, and what to do about them, follow.")
    if fit := next(iter(validation.fits.values()), None):
        if validation.verdict == "agree":
            add_findings(report, fit, factor)
            add_estimates(report, fit)
        add_method(report, fit)
    return report


def add_verdict(report: Report, validation: Validation, model: str | None = None) -> None:
    """A section on the samplers. Given the name of one `model` among several, it is brief."""
    blocks: list[Block] = [*validation.reasons]
    if validation.pairs:
        alt = "Each backend's posterior, overlaid, and their differences in Monte Carlo errors."
        blocks.append(picture("backends", alt, validation))
    if model is None:
        blocks.append(report.table("backends", RUNS_CAPTION, validation.backends))
        if validation.pairs:
            table = validation.differences.set_index("parameter")
            blocks.append(
                report.table("differences", "Differences, the worst first.", table, most=10)
            )
        if not all(run.is_given or run.failure for run in validation.runs):
            blocks.append(picture("speed", "Each backend's effective draws a second.", validation))
        if unsettled := next((x for x in validation.runs if x.draws and not x.converged), None):
            alt = f"The chains of “{unsettled.name}”, which have not converged."
            blocks += [alt, picture("traces", alt, unsettled)]
    report.sections.append((f"The samplers{f' on the {model}' if model else ''}", blocks))


def _comparison(result: Grid | Mapping[str, Fit], factor: str | None) -> Report:
    report, name = Report("Which model predicts better?"), "loo"
    if isinstance(result, Grid):
        whole = result.table
        finished = whole.dropna(subset="elpd")
        backend = (1 + finished["converged"]).groupby(level="backend", sort=False).sum().idxmax()
        table = pd.DataFrame(finished.xs(backend, level="backend"))
        fits = {model: result.fits[model, str(backend)] for model in table.index}
        name = "kfold" if "fold" in result.method else name
        report.run["Method"] = result.method
    else:
        whole = table = compare(result)
        fits = {model: result[model] for model in table.index}
    add_ranking(report, name, whole, table)
    if isinstance(result, Grid):
        report.conclusions += result.problems
    (best, fit), *_ = fits.items()
    if table["converged"].all():
        add_findings(report, fit, factor, best)
    for shown in roles(fit.design, factor).ranked[:1]:
        alike = {model: one for model, one in fits.items() if shown in roles(one.design).rated}
        if len(alike) > 1:
            alt = "Each group's rank by its mean rating and under each model."
            report.sections.append(("Ranks", [picture("rank_shifts", alt, alike, shown)]))
    for model, one in fits.items():
        add_method(report, one, model)
    return report


def add_ranking(report: Report, name: str, whole: pd.DataFrame, table: pd.DataFrame) -> None:
    """A section on the models. The conclusion goes by `table`, one backend's part of `whole`."""
    report.conclusions.append(conclusions.about_models(table))
    blocks: list[Block] = [
        "Each model is scored on answers that were held out of its fit. The score, elpd, is the "
        "sum of their log probabilities, so higher is better.",
        picture("loo_differences", "How far each model predicts behind the best one.", whole),
        report.table(name, "The best first.", whole, whole.dropna(axis=1, how="all")),
    ]
    report.sections.append(("Which model predicts better", blocks))
