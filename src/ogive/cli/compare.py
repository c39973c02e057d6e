"""`ogive compare`."""

from argparse import Namespace

from ogive.backends import check_backend
from ogive.cli import FINE, UNDECIDED
from ogive.cli.inputs import read_inputs, sampling
from ogive.cli.output import Output
from ogive.comparisons.ranking import compare
from ogive.errors import ModelError
from ogive.fitting import fit


def run(options: Namespace) -> int:
    check_backend(options.backend)
    inputs = read_inputs(options, both_named=True)
    if len(inputs.models) < 2:
        raise ModelError("Give two or more models to compare, as formulas or .toml files.")
    fits = {
        name: fit(model, inputs.table, options.backend, **sampling(options))
        for name, model in inputs.models.items()
    }
    output = Output()
    output.add("loo", compare(fits), "Models by leave-one-out cross-validation, best first:")
    output.text.append("\n".join(next(iter(fits.values())).notes))
    output.text += [f"{name!r}: {one.status}" for name, one in fits.items() if not one.converged]
    output.deliver(options, inputs.paths)
    return FINE if all(one.converged for one in fits.values()) else UNDECIDED
