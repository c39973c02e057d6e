"""`ogive benchmark`."""

from argparse import Namespace

from ogive.cli.inputs import backends, read_inputs, validating
from ogive.cli.output import VERDICT_CODES, check_out, noted
from ogive.comparisons.samplers.timing import benchmark


def run(options: Namespace) -> int:
    names, inputs = backends(options), read_inputs(options)
    check_out(options, inputs.paths, ["benchmark"], [])
    found = benchmark(inputs.model, inputs.table, names, **validating(options))
    output = noted(found, found.validation.fits)
    output.add("benchmark", found.table)
    output.deliver(options, inputs.paths)
    return VERDICT_CODES[found.validation.verdict]
