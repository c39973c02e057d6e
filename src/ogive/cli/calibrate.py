"""`ogive calibrate`."""

from argparse import Namespace
from pathlib import Path

from ogive.cli import DISAGREE, FINE, UNDECIDED
from ogive.cli.inputs import read_inputs
from ogive.cli.output import Output, check_out
from ogive.comparisons.calibration import calibrate
from ogive.errors import OgiveError
from ogive.files import replacing
from ogive.parallel import cluster

_CODES = {"calibrated": FINE, "miscalibrated": DISAGREE, "inconclusive": UNDECIDED}


def run(options: Namespace) -> int:
    inputs = read_inputs(options)
    plot = Path(options.out, "calibration.png") if options.out else None
    if plot and plot.exists() and any(map(plot.samefile, inputs.paths)):
        raise OgiveError(f"{str(plot)!r} is an input; choose another --out.")
    check_out(options, inputs.paths, ["quantities", "runs", "ranks"], [])
    with cluster(options.scheduler) as executor:
        result = calibrate(
            inputs.model,
            inputs.table,
            options.backend,
            runs=options.runs,
            seed=options.seed,
            executor=executor,
            store=options.store,
            progress=not options.quiet,
        )
    output = Output([str(result)], result.to_dict())
    output.add("quantities", result.table)
    output.add("runs", result.runs)
    if plot:
        output.add("ranks", result.ranks)
    output.deliver(options, inputs.paths)
    if plot and not result.ranks.empty:
        with replacing(plot) as temporary:
            result.plot().savefig(temporary, format="png", dpi=120)
    return _CODES[result.verdict]
