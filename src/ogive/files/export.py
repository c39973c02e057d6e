"""A model as a Stan, PyMC or NumPyro program: the very one that its backend samples."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from ogive import programs
from ogive._runtime.atomic import write_text
from ogive.backends import load_backend, nuts
from ogive.backends.base import Settings
from ogive.errors import ModelError, OgiveError, suggestion
from ogive.files.folder import Folder
from ogive.models.lowering import lower
from ogive.models.response import response_columns
from ogive.models.spec import Model
from ogive.models.table import as_table
from ogive.programs.program import Program
from ogive.programs.syntax import SYNTAX
from ogive.text import as_json, csv_text


def source(model: Model, data: Any, backend: str = "stan") -> str:
    """The program that "stan", "pymc" or "numpyro" samples, as text."""
    return _program(model, data, backend).text


def export(
    model: Model,
    data: Any,
    folder: str | os.PathLike[str],
    backend: str = "stan",
    *,
    keep: Sequence[str] = (),
) -> list[Path]:
    """Write a folder that runs without ogive, by `python run.py`, and return its files.

    Args:
        model: What to export.
        data: A DataFrame.
        folder: Where to write. It is made if need be. An edited file is never replaced.
        backend: "stan", "pymc" or "numpyro". It need not be installed.
        keep: Files that must not be replaced, such as the table's.
    """
    program, settings = _program(model, data, backend), Settings(seed=1)
    results = [*program.statements, *program.reports]
    dims = {x.name: [one.name for one in x.shape] for x in results if x.name in program.recorded}
    script = Path(program.syntax.template).with_name("run.py.jinja").as_posix()
    texts = {
        program.syntax.file: program.text,
        "data.json": as_json(program.data | ({"predict": 1} if backend == "stan" else {})),
        "parameters.csv": csv_text(_parameters(program, backend)),
        "rows.csv": csv_text(_rows(program, response_columns(model, as_table(data)))),
        "labels.json": as_json({"coords": program.coords, "dims": dims}),
        "starts.json": as_json(nuts.initial_values(program, settings)),
        "run.py": program.render(script, tuned=nuts.tuning(program.design, settings)),
    }
    place = Folder(folder, keep)
    place.check(texts)
    for other in {syntax.file for syntax in SYNTAX.values()} - set(texts):
        if (place.path / other).exists():  # Its data would be replaced by another language's.
            raise OgiveError(f"{str(place.path)!r} holds a {other}; choose another folder.")
    with place.replacing(beside=True) as draft:
        for name, text in texts.items():
            write_text(draft / name, text)
    return [place.path / name for name in texts]


def export_stan(
    model: Model, data: Any, folder: str | os.PathLike[str], *, keep: Sequence[str] = ()
) -> list[Path]:
    """`export`, for Stan."""
    return export(model, data, folder, "stan", keep=keep)


def pymc_model(model: Model, data: Any) -> Any:
    """The `pymc.Model` that `source(model, data, "pymc")` builds."""
    return cast(Any, load_backend("pymc")).build_model(_program(model, data, "pymc"))


def numpyro_model(model: Model, data: Any) -> Callable[..., None]:
    """The function of `source(model, data, "numpyro")`, with its data bound.

    Run it after `numpyro.enable_x64()`.
    """
    return cast(Any, load_backend("numpyro")).build_model(_program(model, data, "numpyro"))


def _program(model: Model, data: Any, backend: str) -> Program:
    if not isinstance(backend, str) or backend not in SYNTAX:
        raise ModelError(f"There is no program for {backend!r}; {suggestion(backend, SYNTAX)}")
    return programs.program(lower(model, data), backend)


def _parameters(program: Program, backend: str) -> pd.DataFrame:
    """Each estimated parameter, as a fit names it and as the program does."""
    names = {}
    for output in program.outputs.values():
        variable, elements = program.names[output.name], output.element_names()
        for at in np.flatnonzero(output.positions >= 0).tolist():
            place = "" if output.labels is None else f"[{at + program.syntax.first_index}]"
            names[elements[at]] = variable + place
    table = pd.Series(names, name=backend).rename_axis("parameter").to_frame()
    # Scripts for release 0.1.0 apply these two to Stan's outputs.
    return table.assign(weight=1.0, transform="") if backend == "stan" else table


def _rows(program: Program, responses: list[str]) -> pd.DataFrame:
    """Which row and column of the table each observation, or each of its counts, came from."""
    source, cells = program.design.source, program.design.cells
    first, entry = program.syntax.first_index, np.argsort(source.cell, kind="stable")
    if program.form == "answers":
        entry = np.repeat(entry, source.count[entry].astype(int))
        places = {"observation": np.arange(len(entry)) + first}
    elif program.form == "cells":
        places = {"observation": source.cell[entry] + first}
    else:
        cell = source.cell[entry]
        places = {"observation": cells.row[cell] + first, "category": cells.y[cell] + first}
    row, column = np.divmod(source.position[entry], len(responses))
    answers = source.count if source.answers is None else source.answers
    count = 1 if program.form == "answers" else answers[entry].astype(np.int64)
    table = pd.DataFrame(places | {"row": row, "column": np.array(responses, object)[column]})
    return table.assign(answers=count).set_index("observation")
