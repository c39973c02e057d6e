"""`ogive validate`."""

from argparse import Namespace

from ogive.cli.inputs import backends, read_inputs, validating
from ogive.cli.output import VERDICT_CODES, check_out, noted
from ogive.comparisons.validation import validate


def run(options: Namespace) -> int:
    names, inputs = backends(options), read_inputs(options)
    words = options.draws or []
    options.draws = int(([word for word in words if word.isdecimal()] or [1000])[-1])
    external = {word: word for word in words if not word.isdecimal()}
    paths = inputs.paths + list(external)
    check_out(options, paths, ["backends", "differences"], [*names, *external])
    result = validate(inputs.model, inputs.table, names, external=external, **validating(options))
    output = noted(result, result.fits)
    output.add("backends", result.backends)
    output.add("differences", result.differences.set_index("parameter"))
    output.report_on(result)
    output.deliver(options, paths)
    return VERDICT_CODES[result.verdict]
