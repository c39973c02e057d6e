"""`ogive predict`."""

from argparse import Namespace
from typing import Any

import pandas as pd

from ogive.cli import FINE, UNDECIDED
from ogive.cli.inputs import reading
from ogive.cli.output import Output
from ogive.errors import listing
from ogive.folder import Folder
from ogive.models.design import Design
from ogive.models.rebinding import read_rows, rebind
from ogive.models.table import column
from ogive.reading import read
from ogive.results.fit import Fit
from ogive.storage import load


def run(options: Namespace) -> int:
    fit, paths = load(options.fit), [options.fit, options.table]
    if options.out:
        Folder(options.out, paths).check(["predictions.csv"])
    output = Output(data={"converged": fit.converged, "levels": fit.design.levels.labels})
    add_predictions(output, fit, read_new_rows(fit.design, options.table, **reading(options)))
    mark_if_unconverged(output, fit)
    output.deliver(options, paths, beside=True)
    return FINE if fit.converged else UNDECIDED


def read_new_rows(design: Design, path: str, **keywords: Any) -> pd.DataFrame:
    """Rows that the design can predict, or an error. An id such as 1.10 keeps its spelling."""
    text = [name for name, factor in design.factors.items() if not factor.numeric]
    rows = read(path, text=text, **keywords)
    columns, factors, complete = read_rows(design, rows)
    rebind(design, columns, factors, int(complete.sum()))
    return rows


def add_predictions(output: Output, fit: Fit, rows: pd.DataFrame) -> None:
    found = fit.predict(rows)
    predictors = {
        f"{name} (given)" if name in (*found, "row", "converged") else name: column(rows, name)
        for name in fit.design.columns
    }
    table = pd.concat([pd.DataFrame(predictors, rows.index), found], axis=1)
    table.index = pd.RangeIndex(1, len(table) + 1, name="row")
    bounds = [
        f"p_{label}_{end}" for label in fit.design.levels.labels for end in ("lower", "upper")
    ]
    output.add("predictions", table, "Predictions, with 95% intervals:", table.drop(columns=bounds))
    notes = list(rows.attrs.get("notes", ()))
    if gaps := int(found["expected"].isna().sum()):
        notes.append(f"No prediction for {gaps:,} rows with an empty predictor.")
    for name, factor in read_rows(fit.design, rows)[1].items():
        if new := factor.labels[len(fit.design.factors[name]) :]:
            notes.append(f"Predicted as new levels of {name!r}, being unseen: {listing(new, 5)}.")
    output.text += notes
    output.data["prediction_notes"] = notes


def mark_if_unconverged(output: Output, fit: Fit) -> None:
    if not fit.converged:
        output.text.append(fit.status)
        output.tables = {
            name: table.assign(converged=False) for name, table in output.tables.items()
        }
