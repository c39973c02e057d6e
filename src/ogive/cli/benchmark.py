"""`ogive benchmark`."""

from argparse import Namespace

from ogive.cli.inputs import backends, read_inputs, sampling
from ogive.cli.output import VERDICT_CODES, Output, check_out
from ogive.comparisons.timing import benchmark


def run(options: Namespace) -> int:
    names, inputs = backends(options), read_inputs(options)
    check_out(options, inputs.paths, ["benchmark"], [])
    found = benchmark(inputs.model, inputs.table, names, budget=options.budget, **sampling(options))
    notes = [note for fit in list(found.validation.fits.values())[:1] for note in fit.notes]
    output = Output([str(found), "\n".join(notes)], found.to_dict() | {"notes": notes})
    output.add("benchmark", found.table)
    output.deliver(options, inputs.paths)
    return VERDICT_CODES[found.validation.verdict]
