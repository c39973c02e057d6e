"""`ogive check-program`."""

from argparse import Namespace

from ogive.cli.inputs import naming, read_inputs
from ogive.cli.output import VERDICT_CODES, Output
from ogive.comparisons.programs.checking import check_program


def run(options: Namespace) -> int:
    inputs, program = read_inputs(options), (options.program, options.program_data)
    result = check_program(inputs.model, inputs.table, *program, **naming(options))
    Output([str(result)], result.to_dict()).deliver(options)
    return VERDICT_CODES[result.verdict]
