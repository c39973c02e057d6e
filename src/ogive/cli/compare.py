"""`ogive compare`."""

import re
from argparse import Namespace
from collections.abc import Iterable

from ogive._runtime.parallel import cluster
from ogive.cli import FINE, UNDECIDED
from ogive.cli.inputs import Inputs, backends, read_inputs, runs_of_files, sampling
from ogive.cli.output import Output, check_out
from ogive.cli.predict import add_predictions, read_new_rows
from ogive.comparisons.models.grid import Grid, compare_grid
from ogive.comparisons.models.nested import likelihood_ratio
from ogive.comparisons.models.ranking import compare
from ogive.comparisons.models.stacking import stack
from ogive.errors import ModelError
from ogive.likelihood import mle
from ogive.models import table as tables
from ogive.models.lowering import lower
from ogive.quoting import printable

_CELL_COUNT = re.compile(r"[\d,]+ answers in [\d,]+ cells\.")


def run(options: Namespace) -> int:
    names, inputs = backends(options), read_inputs(options, both_named=True)
    if options.mle:
        return _likelihood_ratio(options, inputs)
    foreign = runs_of_files(options.log_lik)
    if foreign and options.folds:
        raise ModelError("--log-lik gives leave-one-out scores; leave --folds out.")
    if len(inputs.models) + len(foreign) < 2:
        raise ModelError("Give two or more models to compare, as formulas or .toml files.")
    wide = any(model.response.form == "items" for model in inputs.models.values())
    if options.drivers and not wide:  # Refuse a misspelt name before the sampling.
        tables.column(inputs.table, options.drivers)
    name = "loo" if options.folds is None else "kfold"
    fits = [f"{model} {backend}" for backend in names for model in inputs.models]
    asked = {"drivers": options.drivers, "with_others": foreign, "predictions": options.predict}
    paths = inputs.paths + [options.predict] * bool(options.predict)
    paths += [str(path) for files in foreign.values() for path in files]
    check_out(options, paths, [name, *(table for table in asked if asked[table])], fits)
    for model in inputs.models.values() if options.predict else ():
        shared = {"decimal": options.decimal, "encoding": options.encoding}
        new_rows = read_new_rows(lower(model, inputs.table), options.predict, **shared)
    with cluster(options.scheduler) as executor:
        grid = compare_grid(
            inputs.models,
            inputs.table,
            names,
            refits=options.refits,
            folds=options.folds,
            fold_by=options.fold_by,
            executor=executor,
            store=options.store,
            timeout=options.timeout,
            **sampling(options),
        )
    notes = _merged(fit.notes for fit in grid.fits.values())
    facts = {"method": grid.method, "seed": grid.seed, "problems": grid.problems, "notes": notes}
    output = Output([str(grid), "\n".join(map(printable, notes))], facts)
    output.add(name, grid.table)
    output.report_on(grid)
    try:
        if options.drivers and len(grid.scores) > len({backend for _, backend in grid.scores}):
            drivers = grid.drivers(options.drivers)
            output.add("drivers", drivers, "The groups that differ most:", drivers.head(20))
        backend, doubted = _first_finished(grid), bool(grid.problems)
        scores = {model: score for (model, on), score in grid.scores.items() if on == backend}
        if foreign:
            table = compare(scores | foreign)
            output.add("with_others", table, "With the other fits:")
            doubted |= bool(table["high_k"].any() or not table["converged"].all())
        if options.predict:
            weights = grid.table["weight"].xs(backend, level="backend")[list(scores)]
            stacked = stack({model: grid.fits[model, backend] for model in scores}, weights)
            add_predictions(output, stacked, new_rows)
    finally:  # The ranking is not lost to an error in what follows from it.
        output.deliver(options, paths)
    return UNDECIDED if doubted else FINE


def _likelihood_ratio(options: Namespace, inputs: Inputs) -> int:
    if options.folds or options.log_lik or options.predict or options.drivers:
        raise ModelError(
            "--mle cross-validates nothing; leave out --folds, --log-lik, --predict and --drivers."
        )
    check_out(options, inputs.paths, ["likelihood_ratio"], [])
    fits = {name: mle(model, inputs.table) for name, model in inputs.models.items()}
    output = Output([], {})
    output.add("likelihood_ratio", likelihood_ratio(fits), "Each model against the one above it:")
    output.deliver(options, inputs.paths)
    return FINE


def _first_finished(grid: Grid) -> str:
    """The first backend of those on which the most models finished."""
    finished = [backend for _, backend in grid.scores]
    return max(grid.backends, key=finished.count)


def _merged(notes: Iterable[list[str]]) -> list[str]:
    """Each fit's notes, once. The models only sort the same answers into other cells."""
    first, *others = notes
    extra = [note for other in others for note in other if not _CELL_COUNT.fullmatch(note)]
    return list(dict.fromkeys(first + extra))
