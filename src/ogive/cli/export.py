"""`ogive export`."""

from argparse import Namespace

from ogive.cli import FINE
from ogive.cli.inputs import read_inputs
from ogive.files.export import export_stan


def run(options: Namespace) -> int:
    inputs = read_inputs(options)
    print(*export_stan(inputs.model, inputs.table, options.out, keep=inputs.paths), sep="\n")
    return FINE
