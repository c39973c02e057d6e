"""`ogive export`."""

from argparse import Namespace

from ogive.cli import FINE
from ogive.cli.inputs import read_inputs
from ogive.files.export import export


def run(options: Namespace) -> int:
    inputs = read_inputs(options)
    files = export(inputs.model, inputs.table, options.out, options.backend, keep=inputs.paths)
    print(*files, sep="\n")
    return FINE
