"""Which likelihoods have no maximum, and what becomes of categories that some set never chose."""

from dataclasses import replace

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.errors import DataError, ModelError
from ogive.models import heuristics
from ogive.models.design import Design


def check_unpenalised(design: Design) -> None:
    if grouped := [term.name for term in design.group_terms]:
        raise ModelError(f"`mle` cannot fit the group term {grouped[0]!r}; use ogive.fit.")
    if smooth := [term.pool for term in design.terms if term.pooled]:
        raise ModelError(f"`mle` cannot penalise {smooth[0]!r}; use ns(x, df), or ogive.fit.")


def check_sets(design: Design) -> None:
    """Only the cumulative family can do without a category, by giving it no width."""
    by = design.thresholds.by
    for at, counts in enumerate(heuristics.category_counts(design) if by else ()):
        level = design.factors[str(by)].labels[at]
        if np.count_nonzero(counts) < 2:
            raise DataError(
                f"All answers of {level!r} are alike, so its thresholds have no maximum; use "
                "ogive.fit."
            )
        if not (counts.all() or design.family.ordered or design.thresholds.structure):
            raise DataError(
                f"{level!r} has a category that nobody chose, so its thresholds have no maximum; "
                "give it `item_levels`, or use ogive.fit."
            )


def nominal_limits(design: Design) -> Floats:
    """By parameter 0, or an infinity or NaN where a level of cs() lacks an end of the scale."""
    limits, term = np.zeros(design.size), next(iter(design.nominal_terms), None)
    if term is None or term.index is None:
        return limits
    chosen = np.zeros((term.size + 1, len(design.levels)), bool)
    chosen[(term.index[design.cells.row] + 1) % len(chosen), design.cells.y] = True
    below, total = np.cumsum(chosen, axis=1), chosen.sum(axis=1, keepdims=True)
    if (gaps := ~chosen & (below > 0) & (below < total)).any():
        level, category = np.argwhere(gaps)[0]
        raise DataError(
            f"At {term.coding.labels(design.factors)[level - 1]!r} nobody chose "
            f"{design.levels.labels[category]!r}, so under cs() its thresholds would cross; use "
            "`thresholds_by` for that factor, or ogive.fit."
        )
    sets = np.select([below == 0, below == total], [-np.inf, np.inf])[:, :-1]
    with np.errstate(invalid="ignore"):
        limits[design.ordered_sets.positions] = np.append(sets[0], sets[0] - sets[1:])
    return limits


def check_uncrossed(design: Design, values: Floats) -> None:
    """A numeric cs() term's thresholds can cross where no answer lies between them."""
    for term in design.nominal_terms[:1]:
        if term.ends and np.diff(design.ordered_sets.values(values).reshape(2, -1)).min() < 0:
            raise DataError(
                f"At the maximum, thresholds cross within the range of {term.coding.numbers[0]!r}; "
                "use ogive.fit, which keeps them in order, or the sequential or adjacent family."
            )


def without_unchosen(design: Design) -> tuple[Design, Ints]:
    """The design with each set of thresholds cut down to the categories that its answers use.

    At the maximum an unchosen category has no width. So also returns where each parameter's value
    lies among the others', with -2 for minus infinity and -1 for infinity.
    """
    sets, cells, start = design.thresholds, design.cells, design.threshold_slice.start
    if not sets.by or sets.structure or not design.family.ordered:
        return design, np.arange(design.size)
    chosen = np.zeros(sets.levels.shape, bool)
    row_set = sets.row_set[cells.row]
    chosen[row_set, cells.y] = True
    below, sizes = np.cumsum(chosen, axis=1), chosen.sum(axis=1, keepdims=True)
    offsets = np.append(0, np.cumsum(sizes - 1))
    inner = start + offsets[:-1, None] + below - 1
    place = np.select([below == 0, below == sizes], [-2, -1], inner)
    exists = np.arange(len(design.levels)) < sets.categories[:, None] - 1
    order = np.argsort(~chosen, axis=1, kind="stable")
    levels = np.take_along_axis(np.where(chosen, sets.levels, -1), order, axis=1)
    sets = replace(sets, offsets=offsets, known=np.full(offsets[-1], np.nan), levels=levels)
    cells = replace(cells, y=below[row_set, cells.y] - 1)
    return replace(design, thresholds=sets, cells=cells), np.append(np.arange(start), place[exists])
