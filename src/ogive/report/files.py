"""The files of a report: its fits, tables, figures and page."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ogive._runtime.atomic import replacing, write_text
from ogive.files.folder import PAGE
from ogive.report.page import Report, render
from ogive.results.fit import Fit
from ogive.text import csv_text

MOST_CSV_NUMBERS = 5_000_000  # About 60 MB. Past this, only the netCDF file holds the draws.


def write_results(
    folder: Path,
    tables: Mapping[str, pd.DataFrame],
    fits: Mapping[str, Fit],
    describe: Callable[[], Report] | None = None,
    figures: Mapping[str, Callable[[], Any]] | None = None,
) -> None:
    """The fits come first, since they cost the most to make again, and the page last."""
    written: dict[str, str] = {}  # What each file holds.

    def write_tables(named: Mapping[str, pd.DataFrame]) -> None:
        for name, table in named.items():
            if f"{name}.csv" not in written:
                write_text(folder / f"{name}.csv", csv_text(table))
                written[f"{name}.csv"] = f"A table of {len(table):,} row{'s' * (len(table) != 1)}."

    files = list(zip(fits.values(), fit_files(fits), strict=True))
    for fit, (saved, _) in files:
        fit.save(folder / saved)
        written[saved] = "The whole fit, for ogive.load and ArviZ."
    write_tables(tables)
    for fit, (saved, draws) in files:
        if fit.draws.values.size > MOST_CSV_NUMBERS:
            written[saved] += f" With over {MOST_CSV_NUMBERS:,} numbers, its draws have no CSV."
        else:
            write_draws(fit, folder / draws)
            written[draws] = "A row for each draw."
    for name, draw in (figures or {}).items():
        with replacing(folder / f"{name}.png") as temporary:
            draw().savefig(temporary, format="png", dpi=120)
    if describe:
        report = describe()
        write_tables(report.tables)
        report.add_remaining(tables)
        write_text(folder / PAGE, render(report, written))


def file_names(tables: Iterable[str], fits: Iterable[str], figures: Iterable[str]) -> list[str]:
    """What `write_results` may write."""
    names = [PAGE, *(f"{name}.csv" for name in tables), *(f"{name}.png" for name in figures)]
    return names + [name for pair in fit_files(fits) for name in pair]


def fit_files(labels: Iterable[str]) -> list[tuple[str, str]]:
    """The names of each fit's netCDF file and CSV of draws. No label can leave the folder."""
    ends: list[str] = []
    for label in labels:
        end = "-" + re.sub("[^a-z0-9]+", "-", label.lower())[:60].strip("-") if label else ""
        while end in ends or end == "-":
            end += f"-{len(ends) + 1}"
        ends.append(end)
    return [(f"fit{end}.nc", f"draws{end}.csv") for end in ends]


def write_draws(fit: Fit, path: Path) -> None:
    """A row for each draw, in the layout that `validate` reads."""
    chains, draws, size = fit.values.shape
    flag = "" if fit.converged else ",False"
    names = ["draw", *fit.names] + ["converged"] * (not fit.converged)
    header = csv_text(pd.DataFrame(columns=names).rename_axis("chain")).rstrip("\n")
    numbers = np.indices((chains, draws)).reshape(2, -1).T
    rows = np.hstack([numbers, fit.values.reshape(-1, size)])
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        # Several times quicker than pandas.
        np.savetxt(file, rows, "%d,%d" + ",%.10g" * size + flag, header=header, comments="")
