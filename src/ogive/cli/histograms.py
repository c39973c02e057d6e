"""`ogive histograms`."""

from argparse import Namespace
from dataclasses import asdict

from ogive.cli import FINE
from ogive.cli.inputs import reading
from ogive.cli.output import Output, check_out
from ogive.files.reading import read
from ogive.research.histograms import study_histograms


def run(options: Namespace) -> int:
    keywords = {k: getattr(options, k) for k in ("weights", "levels", "missing", "baseline")}
    table = read(options.table, **reading(options))
    tables = ["correlations", "films", "departures"]
    figures = ["fits", "parameters", "locations", "residuals", "shapes"]
    check_out(options, [options.table], tables, [], figures)
    study = study_histograms(table, options.response, options.group, **keywords)
    baselines = {name: asdict(line) for name, line in study.baselines.items()}
    facts = {"notes": study.notes, "empty": study.empty, "baselines": baselines}
    output = Output([study.text(options.departures)], facts)
    output.add("summary", study.summary())
    output.add("correlations", study.correlations())
    output.add("films", study.films)
    output.figures = {
        "fits": study.plot_fits,
        "parameters": study.plot_parameters,
        "locations": study.plot_locations,
    }
    if study.baseline:
        output.add("departures", study.departures(options.departures))
        output.figures |= {"residuals": study.plot_residuals, "shapes": study.plot_shapes}
    output.deliver(options, [options.table])
    return FINE
