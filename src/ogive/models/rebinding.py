"""A fitted Design on other rows, coded exactly as the fitted ones were."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from ogive.arrays import Bools, Floats, Ints
from ogive.errors import DataError, suggestion
from ogive.models import table as tables
from ogive.models.coding import Factor
from ogive.models.design import Cells, Design
from ogive.models.predictors import is_date, read_numbers, refuse_codes


def read_rows(
    design: Design, table: pd.DataFrame, names: list[str]
) -> tuple[dict[str, Floats | Ints], dict[str, Factor], Bools]:
    """Those predictors of the complete rows, the factors with any new levels, and which rows."""
    columns, factors, complete = {}, {}, np.ones(len(table), bool)
    missing = set(design.levels.missing)
    for name in names:
        given, fitted = tables.column(table, name), design.columns[name]
        if name in design.factors:
            columns[name], factors[name] = _levels(given, design.factors[name], missing)
            complete &= columns[name] >= 0
        else:
            columns[name] = read_numbers(given, missing, fitted).values
            complete &= ~np.isnan(columns[name])
            if not design.family.link.heavy_tails:
                unseen = np.where(np.isin(columns[name], fitted), np.nan, columns[name])
                refuse_codes(given, unseen, fitted)
    return {name: values[complete] for name, values in columns.items()}, factors, complete


def _levels(given: pd.Series, known: Factor, missing: set[str]) -> tuple[Ints, Factor]:
    """Each row's level, and the fitted levels followed by the new ones."""
    level, seen = tables.factor(given)
    places, new = tables.positions_in(known, seen, str(given.name)), dict[str, int]()
    for at in (at for at, place in enumerate(places) if place < 0):
        text = seen.labels[at]
        if is_date(text) and is_date(known.labels[0]) and _shape(text) != _shape(known.labels[0]):
            problem = f"and the fit has dates like {known.labels[0]!r}; write them that way"
            tables.refuse(given, level == at, problem)
        if not missing & set(map(tables.key, [text, *seen.codes[at : at + 1]])):
            places[at] = new.setdefault(text, len(known) + len(new))
    return np.array([*places, -1])[level], Factor(known.labels + tuple(new))


def _shape(date: str) -> str:
    return re.sub(r"\w+", "", date)[:2]


def rebind(
    design: Design, columns: dict[str, Floats | Ints], factors: dict[str, Factor], rows: int
) -> Design:
    """The design on `rows` new rows with no cells. Group terms grow to take in unseen levels."""

    def refuse(names: tuple[str, ...], unseen: Bools) -> None:
        if not unseen.any():
            return
        level = ":".join(factors[name].labels[columns[name][unseen][0]] for name in names)
        hint = "leave it out." if names[1:] else suggestion(level, design.factors[names[0]].labels)
        raise DataError(
            f"The fit has no level {level!r} of {':'.join(names)!r}, and only a pooled term such "
            f"as (1 | group) can predict an unseen one; {hint}"
        )

    by = design.thresholds.by
    for name in [name for t in design.terms for name, _ in t.coding.only] + ([by] if by else []):
        refuse((name,), columns[name] >= len(design.factors[name]))
    moved = replace(
        design,
        terms=tuple(term.at(columns) for term in design.terms),
        constants=tuple(term.at(columns) for term in design.constants),
        thresholds=replace(design.thresholds, row_set=columns[by] if by else np.zeros(rows, int)),
        factors=factors,
        columns=columns,
    )
    for term in moved.terms + moved.constants:
        if term.index is not None:
            refuse(term.coding.factors, term.index < 0)
    return moved.with_cells(Cells(np.empty(0, int), np.empty(0, int), np.empty(0)))


def with_new_effects(
    design: Design, moved: Design, values: Floats, rng: np.random.Generator | None
) -> Floats:
    """Draws [draw, parameter] for a rebound design: an unseen group gets one new effect a draw.

    Without `rng` that effect is zero.
    """
    if moved.size == design.size:
        return values
    by_name = dict(design.split(values))
    pairs = zip(design.group_terms, moved.group_terms, strict=True)
    unseen = {old: new.size - old.size for old, new in pairs}
    fresh = {term.name: np.zeros((len(values), size)) for term, size in unseen.items()}
    for name, effects in (design.new_effects(by_name, unseen, rng) if rng else fresh).items():
        by_name[name] = np.hstack([by_name[name], effects])
    return moved.join(by_name, len(values))
