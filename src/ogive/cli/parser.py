"""The commands and their options."""

import re
from argparse import ArgumentParser, ArgumentTypeError, RawDescriptionHelpFormatter
from functools import partial
from typing import Any, NoReturn

from ogive import limits
from ogive.backends import DEFAULT_BACKENDS, MODULES
from ogive.models.links import LINKS

_EXIT_CODES = "exit codes: 0 fine, 1 disagree, 2 bad input, 3 inconclusive or not converged"
_BACKENDS = ", ".join(MODULES)


class _Parser(ArgumentParser):
    def __init__(self, **keywords: Any) -> None:
        super().__init__(**keywords)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # So "-2,-1,0" is no option.

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"ogive: {message}; see '{self.prog} --help'.\n")


def build_parser() -> ArgumentParser:
    parser = _Parser(
        prog="ogive",
        description="Bayesian models of ratings and other ordered answers.",
        epilog=_EXIT_CODES,
    )
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, summary: str, example: str, *groups: Any) -> ArgumentParser:
        own = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.\n\nexample:\n  ogive {name} {example}",
            epilog=_EXIT_CODES,
            formatter_class=RawDescriptionHelpFormatter,
        )
        for add in groups:
            add(own)
        return own

    stars = "movies.csv --response 'counts(n1:n5)' --group Descrip"
    fitting = _model, _sampling, _backend, _nuts, _output
    validating = _sampling, _backends, _output
    summary = "fit two models to 284,671 movie ratings on four backends"
    command("demo", summary, "", *validating).set_defaults(out="results", seed=1)
    command("fit", "fit one model", stars, *fitting, _fit)
    summary = "predict new rows from a saved fit"
    command("predict", summary, "results/fit.nc new.csv", _reading, _output, _predict)
    summary = "say whether samplers agree on a model"
    command("validate", summary, stars, _model, _chains, _backends, _output, _validate, _naming)
    summary = "say whether sets of draws, of any model, agree"
    command("agree", summary, "mine.csv stan/output_*.csv", _agree, _naming, _output)
    summary = "say whether a hand-written Stan program is a model"
    example = "data.csv model.toml --program mine.stan --program-data data.json"
    command("check-program", summary, example, _model, _check_program, _naming)
    summary, models = "rank models by cross-validation", "data.csv first.toml second.toml"
    command("compare", summary, models, _model, _sampling, _cluster, _output, _refits, _compare)
    summary = "test proportional odds, equal scale, the link and the family"
    command("assumptions", summary, "data.csv model.toml", _model, _sampling, _refits, _output)
    summary = "time the backends on a model, and recommend one"
    command("benchmark", summary, stars, _model, *validating)
    summary = "test a backend by simulation-based calibration"
    command("calibrate", summary, stars, _model, _backend, _cluster, _output, _calibrate)
    questions = "bfi.csv --response 'items(A1:A5)' --reverse A1"
    summary = "rank persons and items by item response"
    command("items", summary, questions, *fitting)
    votes = "imdb.csv --response stars --group tconst --weights n"
    command("histograms", "fit stable laws by least squares", votes, _histograms, _output)

    export = command("export", "write a program that runs by itself", f"{stars} --out stan", _model)
    export.add_argument("--backend", default="stan", help="stan, pymc or numpyro; default: stan")
    export.add_argument("--out", required=True, metavar="DIR", help="the folder to write")
    command("install-stan", "install CmdStan, unless there is one already", "")
    return parser


def _fit(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--mle", action="store_true", help="maximum likelihood, and no sampling")
    add("--groups", metavar="FACTOR", help="also rank this factor's levels")
    add("--predict", metavar="FILE", help="also predict the rows of this table")
    add("--loo", action="store_true", help="also cross-validate")
    add("--loo-calibration", action="store_true", help="also check held-out probabilities")
    add("--effects", action="store_true", help="also give average effects")
    by_column = partial(add, nargs="?", const="", metavar="COLUMN")
    by_column("--contrasts", help="also compare this factor's levels")
    by_column("--check", help="also check the fit: by each predictor, or by any one column")
    by_column("--prior-check", help="the same, with those that the priors predict")
    add("--against", metavar="LEVEL", help="contrast every level with this one")
    add("--slopes", action="store_true", help="also give the slopes in mu")
    add("--conditional", metavar="PREDICTOR", help="also predict along its range")
    add("--top", type=int, metavar="K", help="with --groups: the chance of the top K")
    _averaging(parser, "give contrasts, effects, slopes and --conditional within their levels")


def _predict(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("fit", metavar="FIT", help="a .nc file, from `ogive fit --out`")
    add("table", metavar="TABLE", help="the rows, with the model's predictors")
    add("--weights", metavar="COLUMN", help="average the rows, with these weights")
    _averaging(parser, "average the rows within their levels")


def _validate(parser: ArgumentParser) -> None:
    meaning = "in each chain (default: 1000); or your own sampler's draws, as for `ogive agree`"
    parser.add_argument("--draws", action="append", metavar="N|FILE", help=meaning)


def _agree(parser: ArgumentParser) -> None:
    forms = "netCDF, CSV, CmdStan or CODA files, or a folder of the last two; NAME=PATH names a run"
    parser.add_argument("runs", nargs="+", metavar="DRAWS", help=forms)
    parser.add_argument("--variables", nargs="+", metavar="NAME", help="compare only these")


def _check_program(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--program", required=True, metavar="FILE", help="a .stan file")
    add("--program-data", metavar="FILE", help="its data, as JSON")
    add("--json", action="store_true", help="print JSON")
    parser.set_defaults(out=None)


def _naming(parser: ArgumentParser) -> None:
    add = partial(parser.add_argument, action="append", default=[])
    add("--rename", metavar="OLD=NEW", help="of a variable or an element")
    add("--derived", metavar="NAME=ARITHMETIC", help="such as 'gap=c[2] - c[1]'")


def _refits(parser: ArgumentParser) -> None:
    refits = "the most refits of cells with a high Pareto k, for each fit; default: %(default)s"
    parser.add_argument("--refits", type=int, default=20, metavar="N", help=refits)


def _compare(parser: ArgumentParser) -> None:
    add, choices = parser.add_argument, f"any of {_BACKENDS}; default: gibbs"
    add("--backends", "--backend", nargs="+", default=["gibbs"], metavar="NAME", help=choices)
    add(
        "--mle",
        action="store_true",
        help="likelihood-ratio tests of nested models, and no sampling",
    )
    add("--folds", type=int, metavar="K", help="K-fold, in place of leave-one-out")
    add("--fold-by", metavar="FACTOR", help="with --folds: leave out whole groups")
    theirs = "also rank another package's fit, by its pointwise log-likelihood"
    add("--log-lik", action="append", default=[], metavar="[NAME=]FILE", help=theirs)
    add("--predict", metavar="FILE", help="predict this table's rows from the stacked models")
    add("--drivers", metavar="FACTOR", help="show which groups drive the difference")


def _calibrate(parser: ArgumentParser) -> None:
    parser.add_argument("--runs", type=int, default=200, help="default: %(default)s")
    parser.add_argument("--seed", type=int, help="decides the result")


def _averaging(parser: ArgumentParser, by: str) -> None:
    parser.add_argument("--by", nargs="+", metavar="COLUMN", help=by)
    parser.add_argument(
        "--group-effects",
        choices=("population", "typical"),
        default="population",
        help="average over their distribution (the default), or set them to zero",
    )


def _model(parser: ArgumentParser) -> None:
    inputs = "the table, and the model as a .toml file or a formula such as 'rating ~ price'"
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help=inputs)
    group = parser.add_argument_group("model", "These options also override a model file.")
    add, repeatable = group.add_argument, partial(group.add_argument, action="append", default=[])
    repeatable("--model", metavar="FILE", help="a TOML model file")
    repeatable("--formula", help="such as 'rating ~ price + (1 | rater)'")
    add("--response", help="a column or 'counts(n1:n5)': fit the heteroscedastic probit to it")
    items = "as --response, for a block of questions: columns or FIRST:LAST, grouped by question"
    add("--items", nargs="+", metavar="COLUMN", help=items)
    add("--group", metavar="COLUMN", help="with --response: each level gets its own mu and sigma")
    add("--proportional-odds", action="store_true", help="with --response: one sigma, logit link")
    add("--pooled", action="store_true", help="with --response: shrink groups toward each other")
    add("--item-response", action="store_true", help="with --response: graded response or 2PL")
    add("--person", metavar="COLUMN", help="for item response: who answers")
    add("--item", metavar="COLUMN", help="for item response on a long table: what is answered")
    add("--stable", action="store_true", help="with --response: a stable law for each group")
    add("--scale", metavar="FORMULA", help="for log sigma")
    add("--link", help=f"{', '.join(LINKS[:-1])} or {LINKS[-1]}")
    add("--thresholds", help="free, equidistant, symmetric, pinned or fixed")
    add("--thresholds-by", metavar="COLUMN", help="each level has its own thresholds")
    add("--family", help="cumulative, sequential, adjacent or gaussian")
    add("--levels", nargs="+", metavar="LEVEL", help="the categories, lowest first")
    missing = "codes or labels that mean no answer"
    add("--missing", nargs="+", action="extend", metavar="VALUE", help=missing)
    add("--reverse", nargs="+", metavar="ITEM", help="items whose categories run the other way")
    add("--weights", metavar="COLUMN", help="frequencies")
    add("--sampling-weights", metavar="COLUMN", help="a survey's weights")
    baseline = "the level that the others are measured against"
    repeatable("--baseline", metavar="FACTOR=LEVEL", help=baseline)
    item_levels = "the categories of an item with a scale of its own"
    repeatable("--item-levels", metavar="ITEM=LEVEL,...", help=item_levels)
    repeatable("--prior", metavar="NAME=PRIOR", help="such as 'location=normal(0, 2)'")
    repeatable("--shape", metavar="NAME=FORMULA", help="such as 'alpha=0 + film'")
    _reading(parser)


def _reading(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("table", "Needed only if an error asks for one.").add_argument
    add("--sheet", metavar="NAME", help="of a workbook")
    add("--header", type=_lines, metavar="N[-M]", help="the line of the names; skip on to line M")
    add("--separator", metavar="CHARACTER", help="or 'tab'")
    add("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ','")
    add("--encoding", metavar="NAME", help="such as cp1251")
    add("--totals", choices=["keep", "drop"], help="rows that look like totals")


def _lines(word: str) -> list[int]:
    if not re.fullmatch(r"\d{1,9}(-\d{1,9})?", word):
        raise ArgumentTypeError(f"give a line's number, such as 3 or 3-4, not {word!r}")
    return [int(line) for line in word.split("-")]


def _histograms(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("table", metavar="INPUT", help="the table")
    add("--response", required=True, help="a column of ratings, or 'counts(n1:n10)'")
    add("--group", metavar="COLUMN", help="names the films; in a wide table, by default each row")
    add("--weights", metavar="COLUMN", help="a long table's counts")
    add("--levels", nargs="+", metavar="LEVEL", help="the ratings, lowest first")
    add("--missing", nargs="+", metavar="VALUE", help="ratings that mean no answer")
    add("--baseline", default="estimated", help="its constants: estimated (default) or paper")
    add("--departures", type=int, default=10, metavar="N", help="films to list; default: 10")
    _reading(parser)


def _chains(parser: ArgumentParser) -> None:
    parser.add_argument("--chains", type=int, default=4, help="default: %(default)s")
    parser.add_argument("--seed", type=int, help="decides the draws")


def _sampling(parser: ArgumentParser) -> None:
    _chains(parser)
    parser.add_argument(
        "--draws", type=int, default=1000, help="in each chain; default: %(default)s"
    )


def _cluster(parser: ArgumentParser) -> None:
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run the fits on a Dask cluster")
    parser.add_argument("--store", metavar="DIR", help="keep finished fits here, to resume from")
    hung = "with no fit finishing, after which a backend counts as hung; default: %(default)s"
    _seconds(parser, "--timeout", limits.SILENT_SECONDS, hung)


def _backend(parser: ArgumentParser) -> None:
    parser.add_argument("--backend", default="gibbs", help=f"{_BACKENDS}; default: %(default)s")


def _nuts(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("for pymc, numpyro and stan").add_argument
    add("--target-accept", type=float, metavar="P", help="higher takes smaller steps")
    add("--max-depth", type=int, metavar="N", help="of a tree; default: 10")
    add("--starts", metavar="FILE", help="JSON: a value for some parameters")


def _backends(parser: ArgumentParser) -> None:
    _nuts(parser)
    choices = f"any of {_BACKENDS}; default: {' '.join(DEFAULT_BACKENDS)}"
    parser.add_argument("--backends", nargs="+", metavar="NAME", help=choices)
    _seconds(parser, "--budget", 600, "for lengthening runs; default: %(default)s")
    hung = "after which one run is stopped as hung; default: 3 budgets, and at least 1800"
    _seconds(parser, "--timeout", None, hung)


def _seconds(parser: ArgumentParser, name: str, default: float | None, meaning: str) -> None:
    parser.add_argument(name, type=float, default=default, metavar="SECONDS", help=meaning)


def _output(parser: ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", help="write the results to this folder")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--quiet", action="store_true", help="show no progress")
