"""`ogive benchmark`."""

from argparse import Namespace

from ogive.cli.inputs import backends, read_inputs, validating
from ogive.cli.output import VERDICT_CODES, Output, check_out
from ogive.comparisons.timing import benchmark
from ogive.text import printable


def run(options: Namespace) -> int:
    names, inputs = backends(options), read_inputs(options)
    check_out(options, inputs.paths, ["benchmark"], [])
    found = benchmark(inputs.model, inputs.table, names, **validating(options))
    notes = [note for fit in list(found.validation.fits.values())[:1] for note in fit.notes]
    output = Output(
        [str(found), "\n".join(map(printable, notes))], found.to_dict() | {"notes": notes}
    )
    output.add("benchmark", found.table)
    output.deliver(options, inputs.paths)
    return VERDICT_CODES[found.validation.verdict]
