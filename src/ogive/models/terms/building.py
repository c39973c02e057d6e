"""From a formula's effects to terms: contrasts for factors, centring and scaling for numbers."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations

import numpy as np
from scipy import sparse

from ogive import limits
from ogive.arrays import Bools, Floats, Ints
from ogive.errors import ModelError
from ogive.models import splines
from ogive.models.coding import Coding, Factor, Part, Shift, product, sorted_distinct
from ogive.models.formula import Effect
from ogive.models.matrices import term_matrix
from ogive.models.prior import Prior
from ogive.models.terms.base import Term
from ogive.models.terms.group import GroupTerm
from ogive.models.terms.linear import LinearTerm
from ogive.models.terms.monotonic import MonotonicTerm
from ogive.models.terms.smooth import SmoothTerm
from ogive.models.variables import Columns, Variable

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
    parameter: str,
    effects: Sequence[Effect],
    rows: Rows,
    implied: bool,
    margins: Sequence[Effect] = (),
) -> list[Term]:
    """Terms with raw numbers and no prior yet.

    `implied`: thresholds stand for the intercept. `margins` are effects coded elsewhere.
    """
    terms: list[Term] = []
    present = {effect.key[:2] for effect in [*effects, *margins]}
    has_constant = implied and Effect(()) in effects
    # A bar's effects lie together, in the order in which the bars first appear.
    bars = [effect.bar for effect in effects]
    places = {
        effect: bars.index(effect.bar) if effect.bar else at for at, effect in enumerate(effects)
    }
    for effect in sorted(effects, key=places.__getitem__):
        effect = replace(effect, product=tuple(_with_knots(v, rows) for v in effect.product))
        if effect.by:
            terms += _grouped(parameter, effect, rows, present)
        elif [variable.transform for variable in effect.product] == ["s"]:
            terms += _smooth(parameter, effect.product[0], rows)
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


def _with_knots(variable: Variable, rows: Rows) -> Variable:
    if variable.transform != "ns":
        return variable
    x = rows.columns[variable.column]
    knots, heights = splines.natural_basis(variable.column, x, rows.weight, variable.size)
    return _of_basis(variable, variable.number, knots, heights)


def _of_basis(variable: Variable, number: int, knots: Floats, heights: Floats) -> Variable:
    own = tuple(heights[:, number - 1].tolist())
    return replace(variable, number=number, knots=tuple(knots.tolist()), heights=own)


def _smooth(parameter: str, variable: Variable, rows: Rows) -> Iterator[Term]:
    x = rows.columns[variable.column]
    knots, heights = splines.penalised_basis(variable.column, x, rows.weight, variable.size)
    for number in range(1, heights.shape[1] + 1):
        one = _of_basis(variable, number, knots, heights)
        coding = Coding((), np.empty((0, 0), int), (Part((one,), 0.0),))
        name = _name(parameter, str(one))
        yield SmoothTerm(name, parameter, 1, None, None, _UNSET, coding, pooled=True)


def _split(effect: Effect, rows: Rows) -> tuple[list[Variable], tuple[Part, ...]]:
    """The effect's factors, and its numbers with powers written out."""
    factors = [v for v in effect.product if v.column in rows.factors]
    numbers = [v for v in effect.product if v.column not in rows.factors]
    parts = (Part((replace(v, power=1),), 0.0) for v in numbers for _ in range(v.power))
    return factors, tuple(parts)


def _contrasted(effect: Effect, factors: list[Variable], present: set) -> list[bool]:
    """R's rule: a factor loses its first level if the effect without it is in the model."""
    product = frozenset(replace(variable, knots=(), heights=()) for variable in effect.product)
    return [(product - {factor}, effect.key[1]) in present for factor in factors]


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
    is_monotonic = factors[0].transform == "mo"
    if is_monotonic or (has_constant and not parts and len(factors) == 1):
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
    kind = MonotonicTerm if is_monotonic and size > 1 else LinearTerm
    return kind(name, parameter, size, index, None, _UNSET, coding)


def _grouped(parameter: str, effect: Effect, rows: Rows, present: set) -> Iterator[Term]:
    """One pooled term, or one for each level of a factor on the left of the bar."""
    factors, parts = _split(effect, rows)
    by = tuple(variable.column for variable in effect.by)
    coding = Coding(by, _declared(by, rows), parts, grouped=True, bar=effect.bar)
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
    fixed = [t for t in terms if not (t.coding.grouped or t.has_joint_prior) and can_absorb(t)]
    partners, scaled = {t.name: bar for bar in correlated(terms) for t in bar}, []
    for term in terms:
        if term.name in partners and term.coding.parts:
            margins = [t for t in partners[term.name] if t.coding.only == term.coding.only]
            term = _standardised(term, margins, rows, implied=False)
        elif term.coding.parts and not isinstance(term, SmoothTerm):
            term = _standardised(term, None if term.coding.grouped else fixed, rows, implied)
        scaled.append(replace(term, x=term.coding.x(rows.columns)))
    return scaled


def correlated(terms: Sequence[Term]) -> list[list[Term]]:
    """The terms of each bar that has several."""
    bars = defaultdict(list)
    for term in terms:
        bars[term.parameter, term.coding.bar].append(term)
    return [alike for (_, bar), alike in bars.items() if bar and len(alike) > 1]


def _standardised(term: Term, margins: list[Term] | None, rows: Rows, implied: bool) -> Term:
    """Without `margins`, the centring is part of the model and is never undone."""
    raw = term.coding.parts
    values = [product(part.variables, rows.columns) for part in raw]
    apart = tuple(replace(p, centre=rows.mean(v)) for p, v in zip(raw, values, strict=True))
    for part, value in zip(apart, values, strict=True):
        [variable] = part.variables
        if rows.sd(value) <= 1e-13 * abs(part.centre) and variable.transform != "offset":
            what = variable.written if variable.expression else f"Column {variable.column!r}"
            raise ModelError(
                f"{what} is constant, so it has no effect to estimate; remove it from the formula."
            )
    whole = (Part(tuple(p.variables[0] for p in raw), rows.mean(reduce(np.multiply, values))),)
    coding = replace(term.coding, parts=apart)
    if margins is not None:
        for parts in (apart, whole, raw):
            shifts = [] if parts is raw else _shifts(term, parts, margins, rows, implied)
            if shifts is not None:
                coding = replace(coding, parts=parts, shifts=tuple(shifts))
                break
    spread = rows.sd(np.asarray(replace(coding, only=()).x(rows.columns)))
    is_flat = spread <= 1e-13 * abs(whole[0].centre) and len(raw) == 1  # Only an offset can be.
    return replace(term, coding=replace(coding, spread=1.0 if is_flat else spread or 1.0))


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
