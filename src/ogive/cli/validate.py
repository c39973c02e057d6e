"""`ogive validate`."""

from argparse import Namespace
from pathlib import Path

from ogive.cli.inputs import backends, read_inputs, validating
from ogive.cli.output import VERDICT_CODES, check_out, noted
from ogive.comparisons.samplers.validation import validate


def run(options: Namespace) -> int:
    names, inputs = backends(options), read_inputs(options)
    words = options.draws or []
    options.draws = int(([word for word in words if word.isdecimal()] or [1000])[-1])
    files = [word for word in words if not word.isdecimal()]
    external = _named(files)
    paths = inputs.paths + files
    check_out(options, paths, ["backends", "differences"], [*names, *external])
    result = validate(inputs.model, inputs.table, names, external=external, **validating(options))
    output = noted(result, result.fits)
    output.add("backends", result.backends)
    output.add("differences", result.differences.set_index("parameter"))
    output.report_on(result)
    output.deliver(options, paths)
    return VERDICT_CODES[result.verdict]


def _named(paths: list[str]) -> dict[str, str]:
    """A report is sent on, so it names the folders above a file only to tell two apart."""
    named = {Path(path).name if Path(path).is_absolute() else path: path for path in paths}
    return named if len(named) == len(set(paths)) else {path: path for path in paths}
