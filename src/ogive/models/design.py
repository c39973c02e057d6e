"""`Design`: a model bound to data, as a frozen record of arrays.

A *row* is a distinct combination of predictors. A *cell* is a row and a response, with a count.
The *canonical parameters* are one flat vector: each term's coefficients in order, then the SD of
each pooled term in order, then the estimated thresholds. Every backend returns draws of it.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ogive.arrays import Bools, Floats, Ints
from ogive.models.categories import Categories
from ogive.models.coding import Coding, Factor
from ogive.models.prior import Prior


@dataclass(frozen=True, eq=False)
class Term:
    """Adds `coefficients[index] * x` to one parameter of the latent distribution, row by row."""

    name: str
    parameter: str  # "location" (mu), "scale" (log sigma), "alpha" or "beta"
    size: int
    index: Ints | None  # None: one coefficient. The value `size` marks a baseline row: it adds 0.
    x: Floats | None  # Centred and scaled. None: ones.
    prior: Prior  # Of each coefficient, or of the SD if the term is pooled.
    pooled: bool  # The coefficients are normal(0, SD), and the SD is estimated.
    coding: Coding

    def contribution(self, coefficients: Floats, rows: Ints | slice = slice(None)) -> Floats:
        """What coefficients [..., size] add at `rows`; broadcastable to [..., rows]."""
        if self.index is not None:
            index = self.index[rows]
            coefficients = coefficients[..., np.minimum(index, self.size - 1)]
            coefficients[..., index == self.size] = 0.0
        return coefficients if self.x is None else coefficients * self.x[rows]


@dataclass(frozen=True, eq=False)
class Thresholds:
    """All sets of thresholds in one flat vector. The Gaussian family has one empty set."""

    rule: str  # "free", "pinned" (one set, outer two known), "fixed" (one set) or "none"
    offsets: Ints  # Set s is offsets[s]:offsets[s + 1].
    known: Floats  # NaN where estimated.
    row_set: Ints  # The set that each row uses.
    # normal or student_t: a sorted sample. uniform: flat and ordered (pinned only).
    # dirichlet: on the category probabilities at mu = 0 and sigma = 1 (free only).
    # logistic_normal: on the gaps' shares of a set's range, whose ends if free are a sorted pair.
    prior: Prior
    by: str | None  # The factor whose levels are the sets.
    levels: Ints  # [set, category]: the position in `Design.levels`, or -1 past the set's end.

    @cached_property
    def estimated(self) -> Bools:
        return np.isnan(self.known)

    @cached_property
    def categories(self) -> Ints:
        """The number of categories of each set."""
        return np.diff(self.offsets) + 1

    def complete(self, estimated: Floats) -> Floats:
        """All thresholds [..., len(known)] from the estimated ones."""
        full = np.tile(self.known, (*estimated.shape[:-1], 1))
        full[..., self.estimated] = estimated
        return full


@dataclass(frozen=True, eq=False)
class Cells:
    """The data: positive counts, sorted by row and then response. A row may have no cell."""

    row: Ints
    y: Ints | Floats  # The category within the row's set, from 0; or the Gaussian response.
    count: Floats

    def __len__(self) -> int:
        return len(self.row)


@dataclass(frozen=True, eq=False)
class Source:
    """Where the cells came from, so that models with different cells can be paired."""

    position: Ints  # The entry of the table: its row, or row * columns + column if it is wide.
    cell: Ints
    count: Floats
    dropped: dict[str, int]  # Rows (or answers, if wide) left out, by the column that was empty.
    notes: tuple[str, ...]
    # For some columns: a hash of the values, and one of their order too.
    digests: dict[str, tuple[int, int]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Design:
    """Everything a backend needs, and the labels that turn its draws back into answers."""

    link: str  # One of spec.LINKS, or "gaussian".
    terms: tuple[Term, ...]
    constants: tuple[Term, ...]  # Terms whose coefficients all equal `prior.loc`.
    thresholds: Thresholds
    cells: Cells
    unit: float  # The rough size of sigma, known before sampling.
    levels: Categories
    factors: dict[str, Factor]
    columns: dict[str, Floats | Ints]  # By row: a factor's codes, or a number as the user gave it.
    source: Source
    # Of the table that was lowered, if these are other cells. Programs take their form from it,
    # so that folds, calibration and the density check all run the program of the fit itself.
    lowered_answers_per_row: float | None = None

    @property
    def rows(self) -> int:
        return len(self.thresholds.row_set)

    @property
    def parameters(self) -> tuple[str, ...]:
        """The parameters of the latent distribution."""
        return ("location", "scale", "alpha", "beta")[: 4 if self.link == "stable" else 2]

    @cached_property
    def slices(self) -> dict[str, slice]:
        """Where each term's coefficients lie in the canonical vector."""
        stops = np.cumsum([term.size for term in self.terms]).tolist()
        return {t.name: slice(s - t.size, s) for t, s in zip(self.terms, stops, strict=True)}

    @cached_property
    def sd_positions(self) -> dict[str, int]:
        """Where each pooled term's SD lies in the canonical vector."""
        pooled = (term.name for term in self.terms if term.pooled)
        return {name: at for at, name in enumerate(pooled, sum(t.size for t in self.terms))}

    @cached_property
    def threshold_slice(self) -> slice:
        """Where the estimated thresholds lie in the canonical vector."""
        start = sum(term.size + term.pooled for term in self.terms)
        return slice(start, start + int(self.thresholds.estimated.sum()))

    @property
    def size(self) -> int:
        return self.threshold_slice.stop

    @cached_property
    def row_counts(self) -> Floats:
        return np.bincount(self.cells.row, self.cells.count, self.rows).astype(float)

    @property
    def answers_per_row(self) -> float:
        return self.lowered_answers_per_row or float(self.cells.count.sum()) / max(self.rows, 1)

    def coefficients(self, values: Floats, term: Term) -> Floats:
        """A term's part [..., term.size] of canonical parameters, or its constants."""
        if term.name in self.slices:
            return values[..., self.slices[term.name]]
        return np.full((*values.shape[:-1], term.size), term.prior.loc)

    def offset(self, parameter: str, rows: Ints | slice = slice(None)) -> Floats:
        """The part of a parameter that is known, by row."""
        offset = np.zeros(len(self.thresholds.row_set[rows]))
        for term in self.constants:
            if term.parameter == parameter:
                offset += term.contribution(np.full(term.size, term.prior.loc), rows)
        return offset

    def with_cells(self, cells: Cells) -> "Design":
        """The same model, priors and rows with other data, for folds and calibration."""
        kept = cells.count > 0
        cells = Cells(cells.row[kept], cells.y[kept], cells.count[kept])
        every = np.arange(len(cells))
        source = Source(every, every, cells.count, {}, ())
        return replace(
            self, cells=cells, source=source, lowered_answers_per_row=self.answers_per_row
        )


def collapse(row: Ints, y: Ints | Floats, count: Floats) -> tuple[Cells, Ints]:
    """Add up equal (row, y) entries. Also returns each entry's cell."""
    if y.dtype.kind == "f":
        values, y = np.unique(y, return_inverse=True)
    else:
        values = np.arange(y.max(initial=0) + 1)
    key = row.astype(np.int64) * len(values) + y
    if key.max(initial=0) < 8 * len(key):  # Counting is several times faster than sorting.
        seen = np.bincount(key) > 0
        keys, cell = np.flatnonzero(seen), (np.cumsum(seen) - 1)[key]
    else:
        keys, cell = np.unique(key, return_inverse=True)
    total = np.bincount(cell, count, len(keys)).astype(float)
    return Cells(keys // len(values), values[keys % len(values)], total), cell
