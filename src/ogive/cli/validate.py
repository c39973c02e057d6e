"""`ogive validate`."""

from argparse import Namespace

from ogive.cli.inputs import backends, naming, read_inputs, runs_of_files, validating
from ogive.cli.output import VERDICT_CODES, check_out, noted
from ogive.comparisons.samplers.validation import validate


def run(options: Namespace) -> int:
    names, inputs = backends(options), read_inputs(options)
    words = options.draws or []
    options.draws = int(([word for word in words if word.isdecimal()] or [1000])[-1])
    files = [word for word in words if not word.isdecimal()]
    external = runs_of_files(files)
    paths = inputs.paths + [str(path) for own in external.values() for path in own]
    check_out(options, paths, ["backends", "differences"], [*names, *external])
    keywords = naming(options) | validating(options)
    result = validate(inputs.model, inputs.table, names, external=external, **keywords)
    output = noted(result, result.fits)
    output.add("backends", result.backends)
    output.add("differences", result.differences.set_index("parameter"))
    output.report_on(result)
    output.deliver(options, paths)
    return VERDICT_CODES[result.verdict]
