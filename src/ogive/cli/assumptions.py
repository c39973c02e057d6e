"""`ogive assumptions`."""

from argparse import Namespace

from ogive.cli import FINE, UNDECIDED
from ogive.cli.inputs import read_inputs, sampling
from ogive.cli.output import Output, check_out
from ogive.comparisons.models.assumptions import assumptions


def run(options: Namespace) -> int:
    inputs = read_inputs(options)
    check_out(options, inputs.paths, ["assumptions"], [])
    result = assumptions(inputs.model, inputs.table, refits=options.refits, **sampling(options))
    facts = {key: getattr(result, key) for key in ("sentence", "better", "skipped", "seed")}
    facts["models"] = {name: model.to_dict() for name, model in result.models.items()}
    output = Output([repr(result)], facts)
    output.add("assumptions", result.table)
    output.deliver(options, inputs.paths)
    return UNDECIDED if result.doubted else FINE
