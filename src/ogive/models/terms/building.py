"""From a formula's effects to terms: contrasts for factors, centring and scaling for numbers."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations

import numpy as np
from scipy import sparse

from ogive import limits
from ogive.arrays import Bools, Floats, Ints
from ogive.errors import ModelError
from ogive.models.coding import Coding, Columns, Factor, Part, Shift, product, sorted_distinct
from ogive.models.formula import Effect, Variable
from ogive.models.matrices import term_matrix
from ogive.models.prior import Prior
from ogive.models.terms.base import Term
from ogive.models.terms.group import GroupTerm
from ogive.models.terms.linear import LinearTerm

# A location term with one of these names would clash with a result or a class of priors.
_RESERVED = {
    *("thresholds", "threshold", "chain", "draw", "mu", "sigma", "alpha", "beta"),
    *("location", "scale", "sd", "Intercept"),
}
_UNSET = Prior("uniform")


@dataclass(frozen=True, eq=False)
class Rows:
    """The distinct rows that terms are built on."""

    columns: Columns
    factors: dict[str, Factor]
    weight: Floats

    def mean(self, values: Floats) -> float:
        return float((values * self.weight).sum() / self.weight.sum())

    def sd(self, values: Floats) -> float:
        return self.mean((values - self.mean(values)) ** 2) ** 0.5


def code_factors(
    parameter: str, effects: Sequence[Effect], rows: Rows, implied: bool
) -> list[Term]:
    """Terms with raw numbers and no prior yet. `implied`: thresholds stand for the intercept."""
    terms: list[Term] = []
    present = {effect.key for effect in effects}
    has_constant = implied and Effect(()).key in present
    for effect in effects:
        if effect.by:
            terms += _grouped(parameter, effect, rows, present)
        elif effect.product or not implied:
            terms.append(_fixed(parameter, effect, rows, present, has_constant))
            has_constant |= terms[-1].coding.baseline
    return terms


def without_unused_levels(rows: Rows, terms: Sequence[Term]) -> Rows:
    """Drop the levels that have no row and no coefficient: they would pass for the baseline."""
    names = {name for term in terms for name, _ in term.coding.only}
    for coding in (term.coding for term in terms):
        for name, codes in zip(coding.factors, coding.combinations.T, strict=True):
            if not coding.grouped and not np.bincount(codes, None, len(rows.factors[name])).all():
                names.add(name)
    for name in names:
        used, codes = np.unique(rows.columns[name], return_inverse=True)
        if len(used) < len(factor := rows.factors[name]):
            factor = factor.take(used)
            rows = Rows({**rows.columns, name: codes}, rows.factors | {name: factor}, rows.weight)
    return rows


def _name(parameter: str, text: str) -> str:
    if parameter == "location" and text not in _RESERVED:
        name = text or "Intercept"
    else:
        name = f"{parameter}.{text or 'Intercept'}"
    return name.replace("/", "_")  # A netCDF name cannot hold a slash.


def _split(effect: Effect, rows: Rows) -> tuple[list[Variable], tuple[Part, ...]]:
    """The effect's factors, and its numbers with powers written out."""
    factors = [v for v in effect.product if v.column in rows.factors]
    numbers = [v for v in effect.product if v.column not in rows.factors]
    parts = (Part((replace(v, power=1),), 0.0) for v in numbers for _ in range(v.power))
    return factors, tuple(parts)


def _contrasted(effect: Effect, factors: list[Variable], present: set) -> list[bool]:
    """R's rule: a factor loses its first level if the effect without it is in the model."""
    return [(effect.key[0] - {factor}, effect.key[1]) in present for factor in factors]


def _seen(names: Sequence[str], rows: Rows) -> Ints:
    """The combinations of levels that have a row, sorted."""
    codes = [rows.columns[name] for name in names]
    first = sorted_distinct(codes)[1]
    return np.column_stack([column[first] for column in codes])


def _declared(names: Sequence[str], rows: Rows) -> Ints:
    """As `_seen`, but a lone factor keeps the levels that it declares without data."""
    if len(names) == 1:
        return np.arange(len(rows.factors[names[0]]))[:, None]
    return _seen(names, rows)


def _at_baseline(combined: Ints, names: Sequence[str], contrasted: list[bool], rows: Rows) -> Bools:
    """The combinations in which a contrasted factor is at its first level with answers."""
    first = [rows.columns[name][rows.weight > 0].min() for name in names]
    return ((combined == first) & np.array(contrasted, bool)).any(axis=1)


def _fixed(parameter: str, effect: Effect, rows: Rows, present: set, has_constant: bool) -> Term:
    factors, parts = _split(effect, rows)
    name = _name(parameter, ":".join(map(str, effect.product)))
    names = tuple(factor.column for factor in factors)
    if not factors:
        coding = Coding((), np.empty((0, 0), int), parts, baseline=not parts)
        return LinearTerm(name, parameter, 1, None, None, _UNSET, coding)
    contrasted = _contrasted(effect, factors, present)
    if has_constant and not parts and len(factors) == 1:
        contrasted = [True]
    combined = _seen(names, rows) if any(contrasted) else _declared(names, rows)
    dropped = _at_baseline(combined, names, contrasted, rows)
    if has_constant and not parts and not any(contrasted):
        dropped[0] = True
    if dropped.all():
        raise ModelError(
            f"The term {name!r} is constant in these rows; remove it from the formula."
        )
    combined = np.concatenate([combined[~dropped], combined[dropped]])
    coding = Coding(names, combined, parts, baseline=not parts and not dropped.any())
    size = int((~dropped).sum())
    index = np.minimum(coding.lookup(rows.columns), size)
    return LinearTerm(name, parameter, size, index, None, _UNSET, coding)


def _grouped(parameter: str, effect: Effect, rows: Rows, present: set) -> Iterator[Term]:
    """One pooled term, or one for each level of a factor on the left of the bar."""
    factors, parts = _split(effect, rows)
    by = tuple(variable.column for variable in effect.by)
    coding = Coding(by, _declared(by, rows), parts, grouped=True)
    index = coding.lookup(rows.columns)
    names = [factor.column for factor in factors]
    cases = _seen(names, rows) if names else np.empty((1, 0), int)
    cases = cases[~_at_baseline(cases, names, _contrasted(effect, factors, present), rows)]
    if len(cases) > limits.TERMS:
        raise ModelError(f"Varying {':'.join(names)!r} by group needs too many SDs; use (1 | a:b).")
    for case in cases.tolist():
        only = dict(zip(names, case, strict=True))
        left = ":".join(
            f"{v}={rows.factors[v.column].labels[only[v.column]]}" if v.column in only else str(v)
            for v in effect.product
        )
        name = _name(parameter, f"{left or 1}|{':'.join(by)}")
        narrowed, size = replace(coding, only=tuple(only.items())), len(coding.combinations)
        yield GroupTerm(name, parameter, size, index, None, _UNSET, narrowed, pooled=True)


def standardise(
    terms: list[Term], rows: Rows, implied: bool, can_absorb: Callable[[Term], bool]
) -> list[Term]:
    """Centre and scale each term's numbers, wherever other terms can take up the difference."""
    margins = [term for term in terms if not term.coding.grouped and can_absorb(term)]
    scaled = [_standardised(t, margins, rows, implied) if t.coding.parts else t for t in terms]
    return [replace(term, x=term.coding.x(rows.columns)) for term in scaled]


def _standardised(term: Term, margins: list[Term], rows: Rows, implied: bool) -> Term:
    raw = term.coding.parts
    values = [product(part.variables, rows.columns) for part in raw]
    apart = tuple(replace(p, centre=rows.mean(v)) for p, v in zip(raw, values, strict=True))
    for part, value in zip(apart, values, strict=True):
        if rows.sd(value) <= 1e-13 * abs(part.centre):
            raise ModelError(
                f"Column {part.variables[0].column!r} is constant, so it has no effect to "
                "estimate; remove it from the formula."
            )
    whole = (Part(tuple(p.variables[0] for p in raw), rows.mean(reduce(np.multiply, values))),)
    coding = replace(term.coding, parts=apart)
    if not coding.grouped:  # There, centring is part of the model and is never undone.
        for parts in (apart, whole, raw):
            shifts = [] if parts is raw else _shifts(term, parts, margins, rows, implied)
            if shifts is not None:
                coding = replace(coding, parts=parts, shifts=tuple(shifts))
                break
    spread = rows.sd(np.asarray(replace(coding, only=()).x(rows.columns)))
    return replace(term, coding=replace(coding, spread=spread or 1.0))


def _shifts(
    term: Term, parts: tuple[Part, ...], margins: list[Term], rows: Rows, implied: bool
) -> list[Shift] | None:
    """Multiply out the centred parts, and write each lower power in the margins' coefficients."""
    shifts = []
    for size in range(len(parts)):
        alike = [margin for margin in margins if len(margin.coding.parts) == size]
        for kept in combinations(range(len(parts)), size):
            weight = np.prod([-part.centre for i, part in enumerate(parts) if i not in kept])
            power = _power([parts[i] for i in kept])
            targets = [margin for margin in alike if _power(margin.coding.parts) == power]
            expressed = _express(term, targets, len(rows.weight), implied and not kept)
            if expressed is None:
                return None
            shifts += [replace(shift, weight=shift.weight * weight) for shift in expressed]
    return shifts


def _power(parts: Sequence[Part]) -> Counter[Variable]:
    return Counter(variable for part in parts for variable in part.variables)


def _express(term: Term, targets: list[Term], rows: int, implied: bool) -> list[Shift] | None:
    """The term's level indicators as sums of the targets', or None if they are not."""
    every = np.arange(term.size)
    if implied and term.index is None:
        return [Shift("thresholds", every, every, np.ones(1))]
    for target in targets:
        if target.size == term.size and np.array_equal(target.index, term.index):  # type: ignore[arg-type]
            return [Shift(target.name, every, every, np.ones(term.size))]
    blocks = {t.name: term_matrix(t.size, t.index, None, rows) for t in targets}
    if implied:
        blocks["thresholds"] = term_matrix(1, None, None, rows)
    if not blocks:
        return None
    from scipy.sparse.linalg import spsolve

    basis = sparse.hstack(list(blocks.values()), format="csc")
    indicators = term_matrix(term.size, term.index, None, rows)
    # The ridge lets levels without rows through. The solution is whole numbers, so round it.
    gram = basis.T @ basis + 1e-9 * sparse.eye_array(basis.shape[1])
    solved = spsolve(gram.tocsc(), (basis.T @ indicators).tocsc())
    weights = sparse.csr_array(solved.reshape((-1, term.size))).rint()
    if abs(basis @ weights - indicators).max() > 0:
        return None
    shifts, start = [], 0
    for name, block in blocks.items():
        part = weights[start : start + block.shape[1]].tocoo()
        part.eliminate_zeros()
        shifts.append(Shift(name, part.row, part.col, part.data))
        start += block.shape[1]
    return shifts
