"""The engine of every summary: predict on a grid, compare, then average.

A grid is the fitted rows, with some columns *held* at each of several settings. The effects of the
groups that a question names stay as they were fitted. The others are averaged over their
distribution, or set to zero.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from ogive._runtime.threads import in_threads
from ogive.arrays import Bools, Floats, Ints, chunks
from ogive.errors import ModelError, listing, suggestion
from ogive.models.coding import distinct, sorted_distinct
from ogive.models.design import Design, Term
from ogive.models.variables import Columns
from ogive.results.latent import (
    Outcomes,
    Posterior,
    check_groups,
    extras,
    matrices,
)

# From predictions [setting, row, outcome, draw] and weights [setting, row] to a weighted sum.
Reduction = Callable[[Floats, Floats], Floats]

# In CDFs, for all the settings of all the predictors: in every draw, and at the mean alone.
_IN_EVERY_DRAW, _AT_THE_MEAN = 60_000_000, 8_000_000
_FEWEST_ROWS, _FEWEST_DRAWS = 4, 1000
_CHUNK = 250_000  # Numbers, which stay in the cache.
_MOST_VALUES = 20  # Of a number that is to split the rows.


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows of the design that stand for those of a grid, with weights that sum to 1."""

    rows: Ints
    weight: Floats
    stands_for: Ints  # For each of the grid's rows, its place among these.


class Question:
    """What the grids of one call share: the draws, the strata, and how groups are treated."""

    def __init__(self, posterior: Posterior, by: list[str] | None, groups: str) -> None:
        check_groups(groups)
        design = posterior.design
        keyed = replace(design.thresholds, levels=design.thresholds.keyed_levels)
        self.design = replace(design, thresholds=keyed)
        self.posterior, self.groups = replace(posterior, design=self.design), groups
        self.by = by or []
        for name in self.by:
            if name not in design.columns:
                known = suggestion(name, design.columns) if design.columns else "leave out `by`."
                raise ModelError(f"This model has no predictor {name!r} to split by; {known}")
            if name not in design.factors and len(np.unique(design.columns[name])) > _MOST_VALUES:
                raise ModelError(
                    f"{name!r} has over {_MOST_VALUES} values, too many to split by; use "
                    "`conditional`, or `predict` at the values that you want."
                )
        self.terms = design.terms + design.constants
        self.columns = {term.name: columns_of(term) for term in self.terms}
        self._matrices: dict[frozenset[str], dict[str, sparse.csr_array]] = {}
        self._thinned: dict[int, Posterior] = {}

    @cached_property
    def strata(self) -> list[tuple[tuple, Ints]]:
        """The labels and the rows of each combination of `by` that has answers."""
        design, used = self.design, np.flatnonzero(self.design.row_counts)
        if not self.by:
            return [((), used)]
        key, first = sorted_distinct([design.columns[name][used] for name in self.by])
        labels = [shown(design, name, design.columns[name][used[first]]) for name in self.by]
        rows = np.split(used[np.argsort(key, kind="stable")], np.cumsum(np.bincount(key))[:-1])
        return list(zip(zip(*labels, strict=True), rows, strict=True))

    def compared_factor(self, name: str | None) -> str:
        """The factor that the user means; with only one besides `by`, they need not name it."""
        others = [other for other in self.design.factors if other not in self.by]
        name = chosen_factor(self.design, others[0] if not name and len(others) == 1 else name)
        self.check_not_by(name)
        return name

    def check_not_by(self, name: str) -> None:
        if name in self.by:
            raise ModelError(f"{name!r} cannot be both varied and in `by`; leave it out of `by`.")

    def grids(
        self, name: str | None = None, values: Floats | None = None, in_shares: bool = False
    ) -> Iterator[Grid]:
        """A grid for each stratum, with one column held at each of its levels, or of `values`."""
        held: Columns = {}
        if name is not None:
            held = levels_with_parents(self.design, name) if values is None else {name: values}
        named = {*held, *self.by}
        # A factor that only occurs within another, as room in (1 | school / room), names both.
        if not any(term.coding.factors == (name,) for term in self.terms):
            named |= {f for t in self.terms if name in t.coding.factors for f in t.coding.factors}
        others = [t for t in self.design.group_terms if not set(t.coding.factors) <= named]
        outcomes = Outcomes(
            self.posterior, others if self.groups == "population" else (), in_shares
        )
        for labels, rows in self.strata:
            yield Grid(self, labels, rows, held, frozenset(t.name for t in others), outcomes)

    def fitted_matrices(self, others: frozenset[str]) -> dict[str, sparse.csr_array]:
        if others not in self._matrices:
            self._matrices[others] = self.matrices(self.terms, self.design.rows, others)
        return self._matrices[others]

    def matrices(
        self, terms: Iterable[Term], rows: int, others: frozenset[str]
    ) -> dict[str, sparse.csr_array]:
        kept = (t for t in terms if self.groups == "population" or t.name not in others)
        return matrices(self.design, kept, rows, others)

    def affordable(self, cost: int) -> Posterior:
        """The draws, thinned if each costs so many CDFs that all would take long."""
        draws = len(self.posterior.values)
        step = max(1, min(draws // _FEWEST_DRAWS, cost * draws // _IN_EVERY_DRAW + 1))
        return self._thinned.setdefault(step, self.posterior.thinned(step))


class Grid:
    """One stratum's rows, at each setting of the held columns."""

    def __init__(
        self,
        question: Question,
        labels: tuple,
        rows: Ints,
        held: Columns,
        others: frozenset[str],
        outcomes: Outcomes,
    ) -> None:
        self.question, self.labels, self.held, self.others = question, labels, held, others
        self.design, self.outcomes = question.design, outcomes
        design, columns = self.design, dict(question.columns)
        for term in question.terms:  # An effect that is averaged over needs no level.
            if term.name in others:
                columns[term.name] = columns_of(term, levels=False)
        touched = {name for name, own in columns.items() if not own.isdisjoint(held)}
        touched |= design.with_correlated(touched & others)  # Their variance has cross terms.
        self.moved = [term for term in question.terms if term.name in touched]
        needed = set().union(*columns.values(), [design.thresholds.by]).difference(held)
        key, first = distinct(
            [values[rows] for name, values in design.columns.items() if name in needed]
            or [np.zeros(len(rows), int)]
        )
        counts = design.row_counts[rows]
        self.rows, self.weight = rows[first], np.bincount(key, counts / counts.sum())
        # A nested level is found only in its parent's stratum.
        self.size = len(next(iter(held.values()), [0]))
        self.present = np.ones(self.size, bool)
        for name in set(question.by) & set(held):
            self.present &= held[name] == design.columns[name][rows[0]]
        # The budget is shared out alike whatever is asked, so that every method gives one number.
        sharers = len(question.strata) * (max(len(predictors(design)), 1) if held else 2)
        self.cost = outcomes.cost * sharers * int(max(self.present.sum(), 1))
        self.posterior = question.affordable(self.cost * min(len(self.rows), _FEWEST_ROWS))

    def average(self, settings: Ints, reduction: Reduction | None = None) -> Floats:
        """[setting, outcome, draw]; or with a reduction, what it gives."""
        return self.corrected(partial(self._reduced, settings, reduction or weighted_sum))

    def corrected(self, work: Callable[[Posterior, Sample], Floats]) -> Floats:
        """An average over the rows, by draw.

        On a large grid each draw uses a sample of the rows, whose error is measured at the
        posterior mean and taken away. The sample then decides only the intervals' widths.
        """
        few, many = self._samples
        average = work(self.posterior, few)
        if len(few.rows) < len(many.rows):
            centre = self.posterior.at_the_mean
            average += work(centre, many) - work(centre, few)
        return average

    def in_parts(self, items: Ints, work: Callable[[Ints], Floats]) -> Floats:
        """`work` on the chunks of some settings, or of pairs of them, joined."""
        width = len(self.posterior.values) * self.outcomes.width
        self._samples  # noqa: B018  (once, before the threads want them)
        parts = [items[part] for part in chunks(len(items), width, 2 * _CHUNK)]
        return np.concatenate(list(in_threads(work, parts)))

    def mean_of(self, parameter: str, settings: Ints) -> Floats:
        """[setting, draw]: mu, log sigma, alpha or beta, averaged over all the rows exactly.

        With cs(), mu is averaged over the thresholds too.
        """
        total = np.zeros((len(settings), len(self.posterior.values)))
        total += self._still_means.get(parameter, 0.0)
        for term in self.moved:
            if term.parameter == parameter and term.name not in self.others:
                total += self.posterior.times(self._mean_matrix(term, settings))
        for step in self.design.steps if parameter == "location" else ():
            total += self.mean_of(step, settings) / len(self.design.steps)
        return total if self.posterior.finite_mu or parameter != "location" else total * np.nan

    def unmoved(self, posterior: Posterior, rows: Ints) -> dict[str, Floats]:
        """The Latent of the terms that no held column touches, at some of the design's rows."""
        fitted = self.question.fitted_matrices(self.others)
        return {part: self._still(posterior, matrix[rows]) for part, matrix in fitted.items()}

    @cached_property
    def _still_means(self) -> dict[str, Floats]:
        weight = sparse.csr_array(self.weight[None])
        return {
            part: self._still(self.posterior, weight @ matrix[self.rows])
            for part, matrix in self.question.fitted_matrices(self.others).items()
        }

    @cached_property
    def _is_still(self) -> Bools:
        design = self.design
        still = np.ones(design.size, bool)
        for term in self.moved:
            still[design.slices.get(term.name, slice(0))] = False
        moved = {term.name for term in self.moved}
        return np.append(still, [name not in moved for name, _ in extras(design)])

    def _still(self, posterior: Posterior, matrix: sparse.csr_array) -> Floats:
        """The product without the moved terms, whose entries in `matrix` become zero."""
        matrix.data *= self._is_still[matrix.indices]
        return posterior.times(matrix)

    @cached_property
    def _samples(self) -> tuple[Sample, Sample]:
        sizes = [_IN_EVERY_DRAW // len(self.posterior.values), _AT_THE_MEAN]
        few, many = (max(_FEWEST_ROWS, most // self.cost) for most in sizes)
        whole = Sample(self.rows, self.weight, np.arange(len(self.rows)))
        if len(self.rows) <= few or any(map(self._lacks_combinations, self.moved)):
            return whole, whole
        mu = self.unmoved(self.posterior.at_the_mean, self.rows).get("location", self.rows[:, None])
        order = np.lexsort([mu[:, 0], self.design.thresholds.row_set[self.rows]])
        return self._sample(order, few), whole if len(order) <= many else self._sample(order, many)

    def _sample(self, order: Ints, size: int) -> Sample:
        """The middle row of each of some bands of equal weight."""
        middles = np.cumsum(self.weight[order]) - self.weight[order] / 2
        _, first, band = np.unique((middles * size).astype(int), True, True)
        weight, stands_for = np.bincount(band, self.weight[order]), np.empty(len(order), int)
        stands_for[order] = band
        chosen = (first + np.append(first[1:], len(order))) // 2
        return Sample(self.rows[order[chosen]], weight, stands_for)

    def _lacks_combinations(self, term: Term) -> bool:
        factors = term.coding.factors
        whole = np.prod([len(self.design.factors[name]) for name in factors])
        crossed = term.name not in self.others and not set(factors) <= set(self.held)
        return bool(crossed and len(term.coding.combinations) < whole)

    def _crossed(self, names: Iterable[str], settings: Ints, rows: Ints) -> Columns:
        """Columns for each row at each setting, with the rows changing faster."""
        return {
            name: np.repeat(self.held[name][settings], len(rows))
            if name in self.held
            else np.tile(self.design.columns[name][rows], len(settings))
            for name in names
        }

    def _at(self, term: Term, settings: Ints, rows: Ints) -> Term:
        """The term on those rows and settings. Its index is -1 where it lacks the combination."""
        columns = self._crossed(self.question.columns[term.name], settings, rows)
        has_levels = term.index is not None and term.name not in self.others
        index = term.coding.lookup(columns) if has_levels else None
        return replace(term, index=index, x=term.coding.x(columns))

    def _reduced(
        self, settings: Ints, reduction: Reduction, posterior: Posterior, sample: Sample
    ) -> Floats:
        count, rows, design = len(settings), sample.rows, self.design
        terms = [self._at(term, settings, rows) for term in self.moved]
        weight = _weights(terms, sample.weight, count)
        moved = self.question.matrices(terms, weight.size, self.others)
        by = design.thresholds.by
        sets = self._crossed([by], settings, rows)[by] if by else np.zeros(weight.size, int)
        draws = len(posterior.values)

        def work(part: slice) -> Floats:
            at = np.arange(weight.size).reshape(weight.shape)[:, part].ravel()
            latent = posterior.latent(moved, at)
            for name, piece in self.unmoved(posterior, rows[part]).items():
                both = latent.setdefault(name, np.zeros((len(at), draws)))
                both.reshape(count, -1, draws)[:] += piece
            outcomes = self.outcomes(latent, sets[at], posterior.cuts)
            return reduction(outcomes.reshape(count, -1, *outcomes.shape[1:]), weight[:, part])

        width = count * draws * self.outcomes.width
        return sum(in_threads(work, chunks(len(rows), width, 4 * _CHUNK)))  # type: ignore[return-value]

    def _mean_matrix(self, term: Term, settings: Ints) -> sparse.csr_array:
        """A term's matrix with a row for each setting, averaged over the grid's rows."""
        x_moves = not columns_of(term, levels=False).isdisjoint(self.held)
        names = (columns_of(term) if x_moves else set(term.coding.factors)).difference(self.held)
        columns = [self.design.columns[name][self.rows] for name in sorted(names)]
        key, first = distinct(columns or [np.zeros(len(self.rows), int)])
        share, varied = np.bincount(key, self.weight), self._at(term, settings, self.rows[first])
        if term.x is not None and not x_moves:
            x = np.bincount(key, self.weight * term.x[self.rows]) / share
            varied = replace(varied, x=np.tile(x, len(settings)))
        weight = np.nan_to_num(_weights([varied], share, len(settings)))
        starts = np.arange(len(settings) + 1) * len(share)
        mean = sparse.csr_array((weight.ravel(), np.arange(weight.size), starts))
        return mean @ matrices(self.design, [varied], weight.size)[term.parameter]


def weighted_sum(predictions: Floats, weight: Floats) -> Floats:
    if weight.shape[1] == 1:
        return predictions[:, 0] * weight[..., None]
    return np.einsum("srqd,sr->sqd", predictions, weight)


def _weights(terms: Iterable[Term], weight: Floats, settings: int) -> Floats:
    """[setting, row]. Each setting is averaged over the rows where all its combinations exist."""
    weights = np.tile(weight, (settings, 1))
    for term in terms:
        if term.index is not None:
            weights *= term.index.reshape(weights.shape) >= 0
    with np.errstate(invalid="ignore"):
        return weights / weights.sum(axis=1, keepdims=True)


def columns_of(term: Term, levels: bool = True) -> set[str]:
    """The columns that a term's x depends on, and with `levels` those of its index."""
    names = set(term.coding.numbers)
    return names | {name for name, _ in term.coding.only} | set(term.coding.factors * levels)


def unpooled_factors(design: Design) -> set[str]:
    """The factors that some term needs a fitted level of."""
    terms = design.terms + design.constants
    fixed = {name for term in terms if not term.coding.grouped for name in term.coding.factors}
    return fixed | {name for term in terms for name, _ in term.coding.only}


def predictors(design: Design) -> list[str]:
    """The columns that have an effect to report: all but those that only name pooled groups."""
    fixed, by = unpooled_factors(design), design.thresholds.by
    if by and not any(term.coding.factors == (by,) for term in design.group_terms):
        fixed.add(by)
    return [name for name in design.columns if name in fixed or name not in design.factors]


def levels_with_parents(design: Design, factor: str) -> dict[str, Floats | Ints]:
    """Each level of a factor, with the value of each column that is constant within its levels."""
    level, size = design.columns[factor], len(design.factors[factor])
    # A level without rows is given the parents of the row with the most answers.
    row = np.full(size, np.argmax(design.row_counts))
    row[level] = np.arange(design.rows)
    twin = row[level]
    held = {name: x[row] for name, x in design.columns.items() if np.array_equal(x[twin], x)}
    return held | {factor: np.arange(size)}


def chosen_factor(design: Design, name: str | None) -> str:
    """The factor that the user means; with only one, they need not name it."""
    if not design.factors:
        raise ModelError("This model has no factor; add one to its formula, as in 'y ~ C(group)'.")
    if name is None and len(design.factors) > 1:
        raise ModelError(f"Name the factor that you want, one of {listing(design.factors)}.")
    if name is not None and name not in design.factors:
        raise ModelError(f"This model has no factor {name!r}; {suggestion(name, design.factors)}")
    return name or next(iter(design.factors))


def shown(design: Design, name: str, values: Floats | Ints) -> Floats:
    """A column's values as the user knows them."""
    if name in design.factors:
        return design.factors[name].index().to_numpy()[values]
    whole = np.all((values % 1 == 0) & (np.abs(values) < 2**53))
    return values.astype(int) if whole else values
