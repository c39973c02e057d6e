"""A Design cut down to a few rows, for work that is too costly on the whole.

It is a Design like any other: its columns, factors, codes and shifts all describe its own rows.
"""

from dataclasses import replace

import numpy as np

from ogive.arrays import Bools, Floats, Ints
from ogive.models.coding import Shift
from ogive.models.design import Cells, Design, Term, Thresholds
from ogive.models.terms import MonotonicTerm
from ogive.models.variables import Columns

_FIRST_ROWS = 5
_LEAST_ANSWERS = 3  # In a row.
_MOST_ANSWERS = 200  # Many more would bury a Jacobian in rounding error.
_OUTLYING = 3  # SDs of a predictor. Further out, random coefficients overflow the density.
_MOST_SIZES = 4  # Of sets of thresholds. A program may have a special case for the smallest.


def small_design(design: Design) -> Design:
    """The same terms, priors, link and threshold rule on a few rows, with made-up answers."""
    rows = _few_rows(design)
    thresholds = _thresholds_at(design.thresholds, rows)
    cells = _made_up_cells(design, thresholds)
    levels = {name: np.unique(design.columns[name][rows]) for name in design.factors}
    columns = _columns_at(design, rows, levels, np.bincount(cells.row, cells.count))
    every = design.terms + design.constants
    kept = {term.name: _kept_combinations(term, rows, levels) for term in every}
    small = replace(
        design,
        terms=tuple(_term_at(term, columns, levels, kept) for term in design.terms),
        constants=tuple(_term_at(term, columns, levels, kept) for term in design.constants),
        thresholds=thresholds,
        factors={
            name: replace(factor, labels=tuple(factor.labels[at] for at in levels[name]))
            for name, factor in design.factors.items()
        },
        columns=columns,
        lowered_answers_per_row=design.answers_per_row,
    )
    return small.with_cells(cells)


def _few_rows(design: Design) -> Ints:
    """Rows that bring every term into play, with shared levels and baseline rows if it has any."""
    every = design.terms + design.constants
    outlying = np.zeros(design.rows, int)
    for term in every:
        if term.x is not None:
            outlying += np.abs(term.x) > _OUTLYING
    usual = np.flatnonzero(outlying == outlying.min())
    chosen = np.zeros(design.rows, bool)
    chosen[usual[np.linspace(0, len(usual) - 1, _FIRST_ROWS).astype(int)]] = True

    def include(wanted: Bools, least: int = 1) -> None:
        lacking = max(least - np.count_nonzero(wanted & chosen), 0)
        candidates = np.flatnonzero(wanted & ~chosen)
        chosen[candidates[np.argsort(outlying[candidates], kind="stable")[:lacking]]] = True

    for term in every:
        active = np.ones(design.rows, bool) if term.x is None else term.x != 0
        if term.index is not None:
            active &= term.index < term.size
            include(term.index == term.size)
            include(term.index == term.index[usual[0]], 2)
            if isinstance(term, MonotonicTerm):  # It needs two steps to have shares.
                include(term.index == 0)
                include(term.index == term.size - 1)
        include(active)
    for values in design.columns.values():
        include(values != values[usual[0]])
    sizes = design.thresholds.categories[design.thresholds.row_set]
    for size in [*np.unique(sizes)[:_MOST_SIZES], *[sizes.max()] * bool(design.steps)]:
        include(sizes == size)
    return np.flatnonzero(chosen)


def _made_up_cells(design: Design, thresholds: Thresholds) -> Cells:
    """About as many answers in a row as the table has, since sparse rows may take another path."""
    rng, rows = np.random.default_rng(0), len(thresholds.row_set)
    total = int(np.clip(design.answers_per_row, _LEAST_ANSWERS, _MOST_ANSWERS))
    if not design.family.discrete:
        row = np.repeat(np.arange(rows), _LEAST_ANSWERS)
        scores = rng.normal(design.cells.y.mean(), design.unit, (rows, _LEAST_ANSWERS))
        counts = np.full(len(row), np.ceil(total / _LEAST_ANSWERS))
        return Cells(row, np.sort(scores).ravel(), counts)
    sizes = thresholds.categories[thresholds.row_set]
    row, y = np.nonzero(np.arange(sizes.max()) < sizes[:, None])
    drawn = [rng.multinomial(total, np.full(size, 1 / size)) for size in sizes]
    return Cells(row, y, np.concatenate(drawn).astype(float))


def _columns_at(
    design: Design, rows: Ints, levels: dict[str, Ints], counts: Floats
) -> dict[str, Floats | Ints]:
    """Factors recoded to the levels kept; numbers moved so that they keep their mean and SD.

    A program that centres the predictors by itself then finds the centres that the terms have.
    """
    variables = [v for term in design.terms + design.constants for v in term.coding.variables]
    # Moved, these might leave their transform's domain, or the range in which cs() keeps order.
    transformed = {name for v in variables if not v.is_plain for name in v.columns}
    transformed |= {name for term in design.nominal_terms for name in term.coding.numbers}
    columns = {}
    for name, whole in design.columns.items():
        values = whole[rows]
        if name in levels:
            values = np.searchsorted(levels[name], values)
        elif name not in transformed and np.ptp(values) > 0:
            mean, sd = _mean_and_sd(whole, design.row_counts)
            small_mean, small_sd = _mean_and_sd(values, counts)
            values = mean + sd * (values - small_mean) / small_sd
        columns[name] = values
    return columns


def _mean_and_sd(values: Floats, counts: Floats) -> tuple[float, float]:
    mean = np.average(values, weights=counts)
    return float(mean), float(np.average((values - mean) ** 2, weights=counts) ** 0.5)


def _kept_combinations(term: Term, rows: Ints, levels: dict[str, Ints]) -> Ints:
    """The groups that the rows have, or all of a fixed term's combinations of the levels kept."""
    coding = term.coding
    if term.index is None:
        return np.zeros(1, int)
    if coding.grouped:
        return np.unique(term.index[rows])
    codes = zip(coding.factors, coding.combinations.T, strict=True)
    return np.flatnonzero(np.all([np.isin(code, levels[name]) for name, code in codes], axis=0))


def _term_at(term: Term, columns: Columns, levels: dict[str, Ints], kept: dict[str, Ints]) -> Term:
    coding, held = term.coding, kept[term.name]
    coding = replace(
        coding,
        only=tuple((name, int(np.searchsorted(levels[name], code))) for name, code in coding.only),
        shifts=tuple(_shift_at(shift, held, kept) for shift in coding.shifts),
    )
    if term.index is not None:
        codes = zip(coding.factors, coding.combinations[held].T, strict=True)
        recoded = [np.searchsorted(levels[name], code) for name, code in codes]
        coding = replace(coding, combinations=np.column_stack(recoded))
        size = int(np.count_nonzero(held < term.size))
        term = replace(term, size=size, index=np.minimum(coding.lookup(columns), size))
    return replace(term, x=coding.x(columns), coding=coding)


def _shift_at(shift: Shift, held: Ints, kept: dict[str, Ints]) -> Shift:
    """A coefficient that is not kept touches no row that is, so its entries can go."""
    target = kept.get(shift.target, np.zeros(1, int))  # The thresholds move as one.
    used = np.isin(shift.of, held) & np.isin(shift.to, target)
    to, of = np.searchsorted(target, shift.to[used]), np.searchsorted(held, shift.of[used])
    return Shift(shift.target, to, of, shift.weight[used])


def _thresholds_at(thresholds: Thresholds, rows: Ints) -> Thresholds:
    sets, row_set = np.unique(thresholds.row_set[rows], return_inverse=True)
    known = [thresholds.known[thresholds.offsets[s] : thresholds.offsets[s + 1]] for s in sets]
    return replace(
        thresholds,
        offsets=np.cumsum([0, *map(len, known)]),
        known=np.concatenate(known),
        row_set=row_set,
        levels=thresholds.levels[sets],
    )
