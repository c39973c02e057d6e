"""The commands and their options."""

import re
from argparse import ArgumentParser, ArgumentTypeError, RawDescriptionHelpFormatter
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
    demo = command(
        "demo",
        "fit two models to 284,671 movie ratings on four backends",
        "",
        _sampling,
        _backends,
        _output,
    )
    demo.set_defaults(out="results", seed=1)

    fit = command("fit", "fit one model", stars, _model, _sampling, _backend, _nuts, _output)
    fit.add_argument("--mle", action="store_true", help="maximum likelihood, and no sampling")
    fit.add_argument("--groups", metavar="FACTOR", help="also rank this factor's levels")
    fit.add_argument("--predict", metavar="FILE", help="also predict the rows of this table")
    fit.add_argument("--loo", action="store_true", help="also cross-validate")
    fit.add_argument("--effects", action="store_true", help="also give average effects")
    for name, summary in (
        ("--contrasts", "also compare this factor's levels"),
        ("--check", "also check the fit: by each predictor, or by any one column"),
        ("--prior-check", "the same, with those that the priors predict"),
    ):
        fit.add_argument(name, nargs="?", const="", metavar="COLUMN", help=summary)
    fit.add_argument("--against", metavar="LEVEL", help="contrast every level with this one")
    fit.add_argument("--slopes", action="store_true", help="also give the slopes in mu")
    fit.add_argument("--conditional", metavar="PREDICTOR", help="also predict along its range")
    fit.add_argument("--top", type=int, metavar="K", help="with --groups: the chance of the top K")
    _averaging(fit, "give contrasts, effects, slopes and --conditional within their levels")

    predict = command(
        "predict", "predict new rows from a saved fit", "results/fit.nc new.csv", _reading, _output
    )
    predict.add_argument("fit", metavar="FIT", help="a .nc file, from `ogive fit --out`")
    predict.add_argument("table", metavar="TABLE", help="the rows, with the model's predictors")
    predict.add_argument("--weights", metavar="COLUMN", help="average the rows, with these weights")
    _averaging(predict, "average the rows within their levels")

    validate = command(
        "validate",
        "say whether samplers agree on a model",
        stars,
        _model,
        _chains,
        _backends,
        _output,
    )
    validate.add_argument(
        "--draws",
        action="append",
        metavar="N|FILE",
        help="in each chain (default: 1000); or a netCDF or CSV file of your own sampler's draws",
    )

    compare = command(
        "compare",
        "rank models by cross-validation",
        "data.csv first.toml second.toml",
        _model,
        _sampling,
        _cluster,
        _output,
    )
    compare.add_argument(
        "--backends",
        "--backend",
        nargs="+",
        default=["gibbs"],
        metavar="NAME",
        help=f"any of {_BACKENDS}; default: gibbs",
    )
    compare.add_argument(
        "--refits",
        type=int,
        default=20,
        metavar="N",
        help="the most refits of cells with a high Pareto k, for each fit; default: %(default)s",
    )
    compare.add_argument("--folds", type=int, metavar="K", help="K-fold, in place of leave-one-out")
    compare.add_argument("--fold-by", metavar="FACTOR", help="with --folds: leave out whole groups")
    compare.add_argument(
        "--drivers", metavar="FACTOR", help="show which groups drive the difference"
    )

    command(
        "benchmark",
        "time the backends on a model, and recommend one",
        stars,
        _model,
        _sampling,
        _backends,
        _output,
    )

    calibrate = command(
        "calibrate",
        "test a backend by simulation-based calibration",
        stars,
        _model,
        _backend,
        _cluster,
        _output,
    )
    calibrate.add_argument("--runs", type=int, default=200, help="default: %(default)s")
    calibrate.add_argument("--seed", type=int, help="decides the result")

    questions = "bfi.csv --response 'items(A1:A5)' --reverse A1"
    summary = "rank persons and items by item response"
    command("items", summary, questions, _model, _sampling, _backend, _nuts, _output)
    votes = "imdb.csv --response stars --group tconst --weights n"
    command("histograms", "fit stable laws by least squares", votes, _histograms, _output)

    export = command("export", "write a program that runs by itself", f"{stars} --out stan", _model)
    export.add_argument("--backend", default="stan", help="stan, pymc or numpyro; default: stan")
    export.add_argument("--out", required=True, metavar="DIR", help="the folder to write")
    command("install-stan", "install CmdStan, unless there is one already", "")
    return parser


def _averaging(parser: ArgumentParser, by: str) -> None:
    parser.add_argument("--by", nargs="+", metavar="COLUMN", help=by)
    parser.add_argument(
        "--group-effects",
        choices=("population", "typical"),
        default="population",
        help="average over their distribution (the default), or set them to zero",
    )


def _model(parser: ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="the table, and the model as a .toml file or a formula such as 'rating ~ price'",
    )
    add = parser.add_argument_group(
        "model", "These options also override a model file."
    ).add_argument
    add("--model", action="append", default=[], metavar="FILE", help="a TOML model file")
    add("--formula", action="append", default=[], help="such as 'rating ~ price + (1 | rater)'")
    add("--response", help="a column or 'counts(n1:n5)': fit the heteroscedastic probit to it")
    add(
        "--items",
        nargs="+",
        metavar="COLUMN",
        help="as --response, for a block of questions: columns or FIRST:LAST, grouped by question",
    )
    add("--group", metavar="COLUMN", help="with --response: each level gets its own mu and sigma")
    add("--proportional-odds", action="store_true", help="with --response: one sigma, logit link")
    add("--pooled", action="store_true", help="with --response: shrink groups toward each other")
    add("--item-response", action="store_true", help="with --response: graded response or 2PL")
    add("--person", metavar="COLUMN", help="for item response: who answers")
    add("--item", metavar="COLUMN", help="for item response on a long table: what is answered")
    add("--stable", action="store_true", help="with --response: a stable law for each group")
    add("--scale", metavar="FORMULA", help="for log sigma")
    add("--link", help=f"{', '.join(LINKS[:-1])} or {LINKS[-1]}")
    add("--thresholds", help="free, pinned or fixed")
    add("--thresholds-by", metavar="COLUMN", help="each level has its own thresholds")
    add("--family", help="ordinal or gaussian")
    add("--levels", nargs="+", metavar="LEVEL", help="the categories, lowest first")
    add(
        "--missing",
        nargs="+",
        action="extend",
        metavar="VALUE",
        help="codes or labels that mean no answer",
    )
    add("--reverse", nargs="+", metavar="ITEM", help="items whose categories run the other way")
    add("--weights", metavar="COLUMN", help="frequencies")
    for name, metavar, summary in (
        ("--baseline", "FACTOR=LEVEL", "the level that the others are measured against"),
        ("--item-levels", "ITEM=LEVEL,...", "the categories of an item with a scale of its own"),
    ):
        add(name, action="append", default=[], metavar=metavar, help=summary)
    add(
        "--prior",
        action="append",
        default=[],
        metavar="NAME=PRIOR",
        help="such as 'location=normal(0, 2)'",
    )
    add(
        "--shape",
        action="append",
        default=[],
        metavar="NAME=FORMULA",
        help="such as 'alpha=0 + film'",
    )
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
    parser.add_argument(
        "--timeout",
        type=float,
        default=limits.SILENT_SECONDS,
        metavar="SECONDS",
        help="with no fit finishing, after which a backend counts as hung; default: %(default)s",
    )


def _backend(parser: ArgumentParser) -> None:
    parser.add_argument("--backend", default="gibbs", help=f"{_BACKENDS}; default: %(default)s")


def _nuts(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("for pymc, numpyro and stan")
    group.add_argument(
        "--target-accept", type=float, metavar="P", help="higher takes smaller steps"
    )
    group.add_argument("--max-depth", type=int, metavar="N", help="of a tree; default: 10")
    group.add_argument("--starts", metavar="FILE", help="JSON: a value for some parameters")


def _backends(parser: ArgumentParser) -> None:
    _nuts(parser)
    parser.add_argument(
        "--backends",
        nargs="+",
        metavar="NAME",
        help=f"any of {_BACKENDS}; default: {' '.join(DEFAULT_BACKENDS)}",
    )
    parser.add_argument(
        "--budget",
        type=float,
        default=600,
        metavar="SECONDS",
        help="for lengthening runs; default: %(default)s",
    )
    parser.add_argument(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help="after which one run is stopped as hung; default: 3 budgets, and at least 1800",
    )


def _output(parser: ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", help="write the results to this folder")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--quiet", action="store_true", help="show no progress")
