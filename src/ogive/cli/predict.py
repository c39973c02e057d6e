"""`ogive predict`."""

from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import pandas as pd

from ogive.cli import FINE, UNDECIDED
from ogive.cli.inputs import reading
from ogive.cli.output import Output
from ogive.comparisons.models.stacking import Stack
from ogive.errors import listing
from ogive.files.folder import Folder
from ogive.files.reading import read
from ogive.models import heuristics
from ogive.models.design import Design
from ogive.models.rebinding import read_rows
from ogive.models.table import has
from ogive.results.fit import Fit, load
from ogive.results.latent import Posterior, outcome_names
from ogive.results.prediction import Prediction
from ogive.results.summaries import Summaries


def run(options: Namespace) -> int:
    fit, paths = load(options.fit), [options.fit, options.table]
    if options.out:
        Folder(options.out, paths).check(["predictions.csv"])
    output = Output(data={"converged": fit.converged, "levels": fit.design.levels.labels})
    rows = read_new_rows(fit.design, options.table, **reading(options))
    keywords = {"by": options.by, "weights": options.weights, "groups": options.group_effects}
    add_predictions(output, fit, rows, **keywords)
    mark_if_unconverged(output, fit)
    output.deliver(options, paths, beside=True)
    return FINE if fit.converged else UNDECIDED


def read_new_rows(design: Design, path: str, **keywords: Any) -> pd.DataFrame:
    """Rows that the design can predict, or an error. An id such as 1.10 keeps its spelling."""
    text = [name for name, factor in design.factors.items() if not factor.numeric]
    rows = read(path, text=text, **keywords)
    Prediction(Posterior(design, heuristics.start(design)[None]), rows, 0, "typical")
    return rows


def add_predictions(
    output: Output, fit: Summaries | Stack, rows: pd.DataFrame, **keywords: Any
) -> None:
    """The keywords are those of `predict`."""
    table, notes = fit.predict(rows, **keywords), list(rows.attrs.get("notes", ()))
    if not (keywords.get("by") or keywords.get("weights")):
        table = table.rename(columns={name: f"{name} (given)" for name in ("row", "converged")})
        table.index = pd.RangeIndex(1, len(table) + 1, name="row")
        if gaps := int(table["expected"].isna().sum()):
            notes.append(f"No prediction for {gaps:,} rows with an empty predictor.")
    designs = [x.design for x in fit.fits.values()] if isinstance(fit, Stack) else [fit.design]
    notes += dict.fromkeys(note for design in designs for note in _unseen_levels(design, rows))
    names = [name for name in outcome_names(designs[0]) if name.startswith(("p_", "q_"))]
    bounds = [f"{name}_{end}" for name in names for end in ("lower", "upper")]
    output.add("predictions", table, "Predictions, with 95% intervals:", table.drop(columns=bounds))
    output.text += notes
    output.data["prediction_notes"] = notes


def _unseen_levels(design: Design, rows: pd.DataFrame) -> Iterator[str]:
    given = [name for name in design.factors if has(rows, name)]
    for name, factor in read_rows(design, rows, given)[1].items():
        if new := factor.labels[len(design.factors[name]) :]:
            yield f"Predicted as new levels of {name!r}, being unseen: {listing(new, 5)}."


def mark_if_unconverged(output: Output, fit: Fit) -> None:
    if not fit.converged:
        output.text.append(fit.status)
        output.tables = {
            name: table.assign(converged=False) for name, table in output.tables.items()
        }
