"""`ogive calibrate`."""

from argparse import Namespace

from ogive._runtime.parallel import cluster
from ogive.cli.inputs import read_inputs
from ogive.cli.output import VERDICT_CODES, Output, check_out
from ogive.comparisons.calibration import calibrate


def run(options: Namespace) -> int:
    inputs = read_inputs(options)
    check_out(options, inputs.paths, ["quantities", "runs", "ranks"], [], ["calibration"])
    with cluster(options.scheduler) as executor:
        result = calibrate(
            inputs.model,
            inputs.table,
            options.backend,
            runs=options.runs,
            seed=options.seed,
            executor=executor,
            store=options.store,
            timeout=options.timeout,
            progress=not options.quiet,
        )
    output = Output([str(result)], result.to_dict())
    output.add("quantities", result.table)
    output.add("runs", result.runs)
    if options.out:
        output.add("ranks", result.ranks)
    if not result.ranks.empty:
        output.figures["calibration"] = result.plot
    output.deliver(options, inputs.paths)
    return VERDICT_CODES[result.verdict]
