"""`ogive agree`."""

import os
from argparse import Namespace

from ogive.cli.inputs import naming, runs_of_files
from ogive.cli.output import VERDICT_CODES, Output, check_out
from ogive.comparisons.samplers.agreeing import agree
from ogive.errors import ModelError


def run(options: Namespace) -> int:
    runs = runs_of_files(options.runs)
    if len(runs) < 2:
        raise ModelError(
            "Those files are one run; give two or more. To hold its chains against each other, "
            "name each, as in a=chain_1.csv b=chain_2.csv."
        )
    paths = [os.fspath(path) for files in runs.values() for path in files]
    check_out(options, paths, ["backends", "differences"], [])
    result = agree(runs, variables=options.variables, **naming(options))
    output = Output([str(result)], result.to_dict())
    output.add("backends", result.backends)
    output.add("differences", result.differences.set_index("parameter"))
    output.report_on(result)
    output.deliver(options, paths)
    return VERDICT_CODES[result.verdict]
