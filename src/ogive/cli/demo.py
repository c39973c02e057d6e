"""`ogive demo`: the whole job on the built-in movie ratings."""

import sys
from argparse import Namespace

import pandas as pd

from ogive.cli import FINE, UNDECIDED
from ogive.cli.inputs import backends, validating
from ogive.cli.output import VERDICT_CODES, Output, check_out
from ogive.comparisons.models.ranking import compare
from ogive.comparisons.samplers.validation import validate
from ogive.comparisons.samplers.verdict import Validation
from ogive.data import STARS, movies
from ogive.errors import BackendError
from ogive.models.named import heteroscedastic_probit, proportional_odds
from ogive.report import conclusions, contents, findings, sections
from ogive.report.page import Report
from ogive.results.fit import Fit
from ogive.stan.install import install_cmdstan

_READING = """\
Both models rank by the lower end of mu's 95% interval; a positive shift is a rise from the rank
by mean stars. A high mu with a high sigma means more answers at the ends, and not a better film."""


def run(options: Namespace) -> int:
    names, table = backends(options), movies()
    models = {
        "heteroscedastic probit": heteroscedastic_probit(STARS, group="Descrip"),
        "proportional odds": proportional_odds(STARS, group="Descrip"),
    }
    labels = [f"{model} {backend}" for model in models for backend in names]
    check_out(options, [], ["verdict", "loo", "rankings"], labels)
    if "stan" in names:
        try:
            install_cmdstan()
        except BackendError as error:  # The other backends can still run.
            print(f"ogive: {error}", file=sys.stderr)
    results = {
        name: validate(model, table, names, **validating(options)) for name, model in models.items()
    }
    output = Output(
        [f"284,671 Amazon ratings of {len(table)} titles, from Liddell & Kruschke (2018)."],
        {"validation": {name: result.to_dict() for name, result in results.items()}},
    )
    rows, sound = {}, {}
    for name, result in results.items():
        output.text.append(f"Verdict on the {name}: {result.verdict}\n{result}")
        rows[name] = result.backends.assign(verdict=result.verdict)
        output.fits |= {f"{name} {backend}": fit for backend, fit in result.fits.items()}
        if converged := [fit for fit in result.fits.values() if fit.converged]:
            sound[name] = converged[0]
    output.add("verdict", pd.concat(rows, names=["model"]))
    if len(sound) == len(models):
        output.add("loo", compare(sound), "Models by leave-one-rating-out cross-validation:")
        output.add("rankings", _rankings(*sound.values()), "The films, ranked three ways:")
        output.text.append(_READING)
    output.report = lambda: _report(output, results, sound)
    output.deliver(options)
    codes = {VERDICT_CODES[result.verdict] for result in results.values()}
    if len(sound) < len(models):
        codes.add(UNDECIDED)
    return min(codes - {FINE}, default=FINE)


def _report(output: Output, results: dict[str, Validation], sound: dict[str, Fit]) -> Report:
    report, tables = Report("Which film is rated highest?"), output.tables
    report.origin["From"] = output.text[0]
    if "loo" in tables and all(result.verdict != "disagree" for result in results.values()):
        best = tables["loo"].index[0]
        findings.add_findings(report, sound[best], None, best, brief=True)
        contents.add_ranking(report, "loo", tables["loo"], tables["loo"])
        shifts = sections.picture("rank_shifts", "Each film's rank, in three ways.", sound, by="mu")
        shown = _leading(tables["rankings"], "by_stars", "by_odds", "by_mu")
        table = report.table("rankings", " ".join(_READING.split()), tables["rankings"], shown)
        report.sections.insert(0, ("The films, ranked three ways", [shifts, table]))
    said = {name: conclusions.about_verdict(result) for name, result in results.items()}
    said = {"two models": next(iter(said.values()))} if len(set(said.values())) == 1 else said
    report.conclusions += [f"On the {name}: {verdict}" for name, verdict in said.items()]
    for name, result in results.items():
        report.run[f"Seed of the {name}"] = str(result.seed)
        contents.add_verdict(report, result, name)
        for fit in list(result.fits.values())[:1]:
            sections.add_method(report, fit, name)
    name, first = next(iter(results.items()))
    speed = sections.picture("speed", f"Each backend's speed on the {name}.", first)
    shown = _leading(tables["verdict"], "verdict")
    runs = report.table("verdict", contents.RUNS_CAPTION, tables["verdict"], shown)
    report.sections.append(("The backends", [speed, runs]))
    sections.add_runs(report, output.fits)
    return report


def _leading(table: pd.DataFrame, *columns: str) -> pd.DataFrame:
    """The table with these columns first, where a phone shows them."""
    return table[[*columns, *table.columns.drop(list(columns))]]


def _rankings(unequal: Fit, equal: Fit) -> pd.DataFrame:
    latent, odds = unequal.groups(), equal.groups()
    table = latent[["n", "average", "mu", "sigma"]].assign(
        by_stars=latent["rank_average"],
        by_odds=odds["rank_mu"],
        by_mu=latent["rank_mu"],
        odds_shift=latent["rank_average"] - odds["rank_mu"],
        mu_shift=latent["rank_average"] - latent["rank_mu"],
        prior_decides=latent["prior_decides"],
    )
    return table.sort_values("by_mu").rename_axis("film")
