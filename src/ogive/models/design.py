"""`Design`: a model bound to data, made of terms, thresholds and a family.

A *row* is a distinct combination of predictors. A *cell* is a row and a response, with a count.
The *canonical parameters* are one flat vector, of the `unknowns` end to end. Every backend returns
draws of it.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.models.categories import Categories
from ogive.models.coding import Factor
from ogive.models.correlation import Correlation
from ogive.models.families.base import Family
from ogive.models.ordered_sets import OrderedSets, ordered_sets
from ogive.models.parameters import Parameter, Values, step_name
from ogive.models.terms import GroupTerm, NominalTerm, Term
from ogive.models.thresholds import Thresholds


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
    digests: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    columns: tuple[str, ...] = ()  # The response's.
    answers: Floats | None = None  # With sampling weights: `count`, before it was weighted.

    @property
    def squared_weights(self) -> Floats | None:
        """Each entry's sum of its answers' squared sampling weights."""
        return None if self.answers is None else self.count**2 / self.answers


@dataclass(frozen=True, eq=False)
class Design:
    """Everything a backend needs, and the labels that turn its draws back into answers."""

    family: Family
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
    lowered_answers_per_row: float | None = field(default=None, metadata={"saved": False})
    correlations: tuple[Correlation, ...] = ()
    weighted: bool = False  # By sampling weights, so that the counts are not whole answers.

    @property
    def link(self) -> str:
        """One of LINKS, or "gaussian"."""
        return self.family.link_name

    @property
    def rows(self) -> int:
        return len(self.thresholds.row_set)

    @property
    def parameters(self) -> tuple[str, ...]:
        """The parameters of the latent distribution."""
        return ("location", "scale", *self.family.link.shapes)

    @cached_property
    def steps(self) -> tuple[str, ...]:
        """With cs(), the predictor that is added to mu at each threshold of a set."""
        is_specific = any(term.step is not None for term in self.terms + self.constants)
        return tuple(map(step_name, range((self.thresholds.categories.max() - 1) * is_specific)))

    @property
    def has_latent_score(self) -> bool:
        """Whether every row's answers come from one score, cut by its set of thresholds."""
        return self.family.ordered and not self.steps

    @cached_property
    def nominal_terms(self) -> list[NominalTerm]:
        return [term for term in self.terms if isinstance(term, NominalTerm)]

    @cached_property
    def ordered_sets(self) -> OrderedSets:
        return ordered_sets(self.thresholds, self.family.ordered, self.nominal_terms, self.layout)

    @property
    def group_terms(self) -> list[GroupTerm]:
        return [term for term in self.terms if isinstance(term, GroupTerm)]

    @cached_property
    def unknowns(self) -> tuple[Parameter, ...]:
        """Each term's coefficients, then the parameters of their priors, then the thresholds."""
        by_term = [term.unknowns for term in self.terms]
        of_priors = [unknown for unknowns in by_term for unknown in unknowns[1:]]
        of_priors += [unknown for one in self.correlations for unknown in one.unknowns]
        return (*(unknowns[0] for unknowns in by_term), *of_priors, *self.thresholds.unknowns)

    @cached_property
    def layout(self) -> dict[str, slice]:
        """Where each unknown lies in the canonical vector."""
        stops = accumulate(unknown.size for unknown in self.unknowns)
        return {u.name: slice(s - u.size, s) for u, s in zip(self.unknowns, stops, strict=True)}

    @cached_property
    def size(self) -> int:
        return sum(unknown.size for unknown in self.unknowns)

    @cached_property
    def slices(self) -> dict[str, slice]:
        """The `layout` of the terms' coefficients."""
        return {term.name: self.layout[term.name] for term in self.terms}

    @cached_property
    def sd_positions(self) -> dict[str, int]:
        """Where each pooled term's SD lies."""
        return {u.name: self.layout[u.times].start for u in self.unknowns if u.times}

    @cached_property
    def pools(self) -> dict[int, slice]:
        """By an SD's position, those of all the coefficients that share it."""
        pools: dict[int, slice] = {}
        for name, sd in self.sd_positions.items():
            own = self.slices[name]
            pools[sd] = slice(pools.get(sd, own).start, own.stop)
        return pools

    @cached_property
    def covariance_positions(self) -> list[int]:
        """Where the SDs of correlated terms lie, and their correlations."""
        names = (name for one in self.correlations for name in one.sd_names + one.names)
        return [self.layout[name].start for name in names]

    def with_correlated(self, names: Iterable[str]) -> set[str]:
        """The names of some terms, and of those that are correlated with them."""
        names = set(names)
        return names.union(*(one.terms for one in self.correlations if names & set(one.terms)))

    def new_effects(
        self, values: Values, groups: Mapping[GroupTerm, int], rng: np.random.Generator
    ) -> Values:
        """Each term's effects [..., group], for so many groups of which nothing is known."""
        shapes = {term: (*values[term.name].shape[:-1], size) for term, size in groups.items()}
        effects = {term.name: term.new_effects(values, shapes[term], rng) for term in groups}
        for one in self.correlations:
            if one.terms[0] in effects:
                effects |= one.correlated(values, effects)
        return effects

    @property
    def threshold_slice(self) -> slice:
        return self.layout.get("thresholds", slice(self.size, self.size))

    @cached_property
    def threshold_positions(self) -> Ints:
        """Where each threshold lies, or -1 if it is not estimated."""
        estimated = self.thresholds.estimated
        return np.where(estimated, np.cumsum(estimated) - 1 + self.threshold_slice.start, -1)

    def split(self, values: Floats) -> Values:
        """Canonical parameters [..., size] as a view for each unknown."""
        batch, layout = values.shape[:-1], self.layout
        return {u.name: values[..., layout[u.name]].reshape(batch + u.shape) for u in self.unknowns}

    def join(self, values: Values, draws: int) -> Floats:
        """The inverse of `split`: [draw, size]."""
        return np.hstack([values[u.name].reshape(draws, u.size) for u in self.unknowns])

    @cached_property
    def row_counts(self) -> Floats:
        return np.bincount(self.cells.row, self.cells.count, self.rows).astype(float)

    @property
    def answers_per_row(self) -> float:
        return self.lowered_answers_per_row or float(self.cells.count.sum()) / max(self.rows, 1)

    def recoded(self, table: Ints | Floats) -> Ints | Floats:
        """Each cell's entry in `table` [set, category], or else its measurement."""
        return self.family.recode(table, self.thresholds.row_set[self.cells.row], self.cells.y)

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

    def with_cells(self, cells: Cells) -> Design:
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
