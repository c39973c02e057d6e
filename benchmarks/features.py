"""The seconds of everything but sampling, from Python and from the command line.

    python benchmarks/features.py [small] [histograms] [regression]

The inputs are generated, and every fit has 4 chains of 1,000 draws.

    small        2,000 rows: two numbers and a factor of 20 levels, probit
    histograms   10,000,000 rows of 2,000 items, each with its own mean and spread
    regression   100,000 distinct rows: two numbers and a factor of 20 levels, logit

`python` is the best of up to three calls, and `x peer` divides it by the fastest peer's time:

    read         pandas, with its C engine and with pyarrow's
    diagnostics  arviz-stats on 200 parameters at most, scaled to all
    loo          arviz-stats' PSIS on 1,000 cells, scaled to all; their log-likelihood is given
    mle          statsmodels' OrderedModel, which has no model of the spread
    save, load   xarray on the posterior alone

`command` is a whole process. All but `mle` and `load` read, lower, sample and summarise, which is
what the `summary` row gives; `report` also saves, and `load` is `ogive predict` on one row.
"""

import copy
import io
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import pandas as pd
import xarray
from arviz_stats.base import array_stats
from measuring import OGIVE, parser, ratings, run, write_csv
from statsmodels.miscmodels.ordinal_model import OrderedModel

import ogive
from ogive.diagnostics import TAILS, diagnose
from ogive.models.reference import log_probability

NUMBERS = ["price", "age"]
REGRESSION = "rating ~ price + age + item"
# The table's size, and the model's keywords.
INPUTS = {
    "small": ((2_000, 20, NUMBERS), {"formula": REGRESSION}),
    "histograms": (
        (10_000_000, 2_000),
        {"formula": "rating ~ 0 + item", "scale": "0 + item", "thresholds": "pinned"},
    ),
    "regression": ((100_000, 20, NUMBERS), {"formula": REGRESSION, "link": "logit"}),
}
NEW_ROWS = 1_000


def seconds(work):
    times = []
    while len(times) < 3 and sum(times) < 1:
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def plots(fit):
    for name in "ranking", "histograms", "latent_curves", "traces":
        getattr(ogive.plots, name)(fit).savefig(io.BytesIO(), format="png")


def from_python(fit, table, folder):
    """Each call gets a copy of the fit, which knows that it has converged and nothing else."""
    fit.status  # noqa: B018
    calls = {
        "read": lambda _: ogive.read(folder / "table.csv"),
        "lower": lambda _: ogive.lower(fit.model, table),
        "diagnostics": lambda _: diagnose(fit.values),
        "summary": lambda own: own.summary(),
        "groups": lambda own: own.groups(),
        "loo": lambda own: own.loo(),
        "predict": lambda own: own.predict(table.head(NEW_ROWS)),
        "check": lambda own: own.check(),
        "mle": lambda _: ogive.mle(fit.model, table),
        "plots": plots,
        "report": lambda own: ogive.write_report(own, folder / "report.html"),
        "save": lambda own: own.save(folder / "fit.nc"),
        "load": lambda _: ogive.load(folder / "fit.nc"),
    }
    return {name: seconds(lambda call=call: call(copy.copy(fit))) for name, call in calls.items()}


def from_peers(fit, table, folder):
    some, cells, tree = fit.values[..., :200], fit.design.cells, fit.to_datatree()
    log_p = log_probability(fit.design, fit.canonical, cells.row[:1000], cells.y[:1000]).T.copy()

    def diagnostics():
        axes = {"chain_axis": 0, "draw_axis": 1}
        array_stats.rhat(some, **axes)
        array_stats.ess(some, **axes)
        array_stats.ess(some, method="tail", prob=TAILS, **axes)

    def mle():
        x = pd.get_dummies(table[[*NUMBERS, "item"]], drop_first=True, dtype=float)
        model = OrderedModel(table["rating"], x, distr=fit.model.link)
        return model.fit(method="lbfgs", maxiter=1000, disp=False).bse

    read = partial(pd.read_csv, folder / "table.csv")
    found = {
        "read": min(seconds(partial(read, engine=engine)) for engine in ("c", "pyarrow")),
        "diagnostics": seconds(diagnostics) * fit.design.size / some.shape[2],
        "loo": seconds(lambda: array_stats.psislw(log_p)) * len(cells) / len(log_p),
        "save": seconds(lambda: tree.to_netcdf(folder / "peer.nc", engine="h5netcdf")),
        "load": seconds(lambda: xarray.load_datatree(folder / "peer.nc", engine="h5netcdf")),
    }
    return found | ({"mle": seconds(mle)} if fit.model.scale == "1" else {})


def from_commands(keywords, table, folder):
    write_csv(table.head(NEW_ROWS), folder / "new.csv")
    write_csv(table.head(1), folder / "one.csv")
    fit = [*OGIVE, "fit", folder / "table.csv", "--seed=1"]
    fit += [f"--{name}={value}" for name, value in keywords.items()]
    commands = {
        "summary": fit,
        "groups": [*fit, "--groups=item"],
        "loo": [*fit, "--loo"],
        "predict": [*fit, "--predict", folder / "new.csv"],
        "check": [*fit, "--check"],
        "mle": [*fit, "--mle"],
        "report": [*fit, "--out", folder / "out"],
        "load": [*OGIVE, "predict", folder / "fit.nc", folder / "one.csv"],
    }
    return {name: run(command)[0] for name, command in commands.items()}


def measure(name, folder, commands):
    size, keywords = INPUTS[name]
    write_csv(ratings(*size), folder / "table.csv")
    table = ogive.read(folder / "table.csv")
    fit = ogive.fit(ogive.Model(**keywords), table, seed=1)
    print(f"{name}: {len(fit.design.cells):,} cells, {fit.design.size:,} parameters", flush=True)
    found = pd.DataFrame({"python": from_python(fit, table, folder)})
    found["x peer"] = found["python"] / pd.Series(from_peers(fit, table, folder))
    if commands:
        found["command"] = pd.Series(from_commands(keywords, table, folder))
    return found


def main():
    options = parser(__doc__)
    options.add_argument("inputs", nargs="*", help=f"any of {', '.join(INPUTS)}")
    options.add_argument("--no-commands", action="store_true", help="time Python alone")
    options = options.parse_args()
    if unknown := set(options.inputs) - set(INPUTS):
        sys.exit(f"There is no input {unknown.pop()!r}; choose from {', '.join(INPUTS)}.")
    warnings.simplefilter("ignore", ogive.ConvergenceWarning)
    tables = {}
    for name in options.inputs or INPUTS:
        with tempfile.TemporaryDirectory() as folder:
            tables[name] = measure(name, Path(folder), not options.no_commands)
    print(pd.concat(tables, axis=1).to_string(float_format="{:.3g}".format, na_rep=""))


if __name__ == "__main__":
    main()
