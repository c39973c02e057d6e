"""`ogive compare`."""

import re
from argparse import Namespace
from collections.abc import Iterable

from ogive._runtime.parallel import cluster
from ogive.cli import FINE, UNDECIDED
from ogive.cli.inputs import backends, read_inputs, sampling
from ogive.cli.output import Output, check_out
from ogive.comparisons.models.grid import compare_grid
from ogive.errors import ModelError
from ogive.models import table as tables
from ogive.quoting import printable

_CELL_COUNT = re.compile(r"[\d,]+ answers in [\d,]+ cells\.")


def run(options: Namespace) -> int:
    names, inputs = backends(options), read_inputs(options, both_named=True)
    if len(inputs.models) < 2:
        raise ModelError("Give two or more models to compare, as formulas or .toml files.")
    wide = any(model.response.form == "items" for model in inputs.models.values())
    if options.drivers and not wide:  # Refuse a misspelt name before the sampling.
        tables.column(inputs.table, options.drivers)
    name = "loo" if options.folds is None else "kfold"
    fits = [f"{model} {backend}" for backend in names for model in inputs.models]
    check_out(options, inputs.paths, [name] + ["drivers"] * bool(options.drivers), fits)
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
    finally:  # The ranking is not lost to an error in the drivers.
        output.deliver(options, inputs.paths)
    return UNDECIDED if grid.problems else FINE


def _merged(notes: Iterable[list[str]]) -> list[str]:
    """Each fit's notes, once. The models only sort the same answers into other cells."""
    first, *others = notes
    extra = [note for other in others for note in other if not _CELL_COUNT.fullmatch(note)]
    return list(dict.fromkeys(first + extra))
