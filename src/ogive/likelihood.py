"""`mle`: maximum likelihood with standard errors, to check against R's polr and clm."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ogive.arrays import Bools, Floats, Ints, chunks
from ogive.backends import hints
from ogive.backends.starts import starts
from ogive.errors import DataError, ModelError, listing
from ogive.models import description, reference
from ogive.models.defaults import SHAPE_RANGES
from ogive.models.design import Design, Term
from ogive.models.lowering import lower
from ogive.models.matrices import inverse_diagonal, solver, term_matrix
from ogive.models.outputs import parameter_names, to_user
from ogive.models.spec import Model
from ogive.text import notebook_html, printable, table_text

_STEP = 2e-4  # Of finite differences: errors of truncation and of rounding are both near 1e-8.
_SAME_MAXIMUM = 0.5  # In latent units: a coefficient that differs by less is not worth a search.
_UNBOUNDED = 300  # A standard error of this many latent units means that there is no maximum.


@dataclass(frozen=True, eq=False, repr=False)
class Mle:
    model: Model
    design: Design
    coef: pd.Series  # In the user's units, under the names that a Fit uses.
    se: pd.Series  # From the observed information. NaN for an estimate on a bound.
    loglik: float

    @property
    def aic(self) -> float:
        return 2 * self.coef.count() - 2 * self.loglik

    def summary(self) -> pd.DataFrame:
        return pd.DataFrame({"estimate": self.coef, "se": self.se, "z": self.coef / self.se})

    def _lines(self) -> list[str]:
        return [
            f"Maximum likelihood: log-likelihood {self.loglik:,.3f}, AIC {self.aic:,.3f}.",
            *description.data_notes(self.design),
            "",
            *description.equation(self.model, self.design),
            "",
        ]

    def __repr__(self) -> str:
        return "\n".join([*map(printable, self._lines()), table_text(self.summary())])

    def _repr_html_(self) -> str:
        return notebook_html(self._lines(), self.summary())


def mle(model: Model, data: Any) -> Mle:
    """Maximise the likelihood of a model without group terms. Only constant priors count."""
    design = lower(model, data)
    names = pd.Index(parameter_names(design), name="parameter")
    _check_estimable(model, design, data)
    surface = _Surface(design)
    values, free = _highest_maximum(surface)
    information = surface.derivatives(values, observed=True)[1]
    information = _of_free(information, free, 1e-12 / surface.units**2)
    variance, solve = inverse_diagonal(information), solver(information)
    lost = ~((variance > 0) & (variance < (_UNBOUNDED * surface.units[free]) ** 2))
    if lost.any() and _is_unbounded(surface, free, solve(lost * 1.0), lost):
        raise DataError(
            f"The likelihood has no maximum, because of separation in "
            f"{listing(names[free[lost]], 6)}: the estimates run off to infinity; "
            "use ogive.fit, whose prior keeps them finite."
        )
    rates = _user_rates(design, values, surface.units)[:, free]
    se = np.sqrt(rates**2 @ variance)
    mixed = np.flatnonzero(np.diff(rates.indptr) > 1)  # These need the covariances too.
    for part in chunks(len(mixed), design.size, 2_000_000):
        columns = rates[mixed[part]].T.toarray()
        se[mixed[part]] = np.sqrt(np.sum(columns * solve(columns), axis=0))
    coef = np.where(surface.used, to_user(design, values), np.nan)
    se[se == 0] = np.nan
    loglik = float(reference.log_likelihood(design, values))
    return Mle(model, design, pd.Series(coef, names), pd.Series(se, names), loglik)


def _is_unbounded(surface: "_Surface", free: Ints, direction: Floats, lost: Bools) -> bool:
    """Whether a standard error along a direction moves some answer's own predictors that far.

    Nearly collinear slopes have vast errors too, but those cancel in every row.
    """
    variance, step = direction @ lost, np.zeros(surface.design.size)
    if not variance > 0:
        return True
    step[free] = direction / np.sqrt(variance) / surface.units[free]
    return any(np.abs(own @ step).max() > _UNBOUNDED / 10 for own in surface.jacobians)


def _check_estimable(model: Model, design: Design, data: Any) -> None:
    if grouped := [term.name for term in design.terms if term.coding.grouped]:
        raise ModelError(f"`mle` cannot fit the group term {grouped[0]!r}; use ogive.fit.")
    if not design.thresholds.estimated.any():
        return
    for order, counts in zip(design.thresholds.levels, hints.category_counts(design), strict=True):
        if not counts.all():
            _check_separation(model, design, data, order[: len(counts)][counts > 0])
            raise DataError(
                f"Nobody chose {design.levels.labels[order[np.argmin(counts)]]!r}, so its "
                "threshold has no maximum; leave it out of `levels`, or use ogive.fit."
            )


def _check_separation(model: Model, design: Design, data: Any, chosen: Ints) -> None:
    """Separation can be why a category is empty, and is then the fault to name."""
    plain = model.thresholds == "free" and model.response.form == "column"
    if plain and len(chosen) > 1 and not model.thresholds_by:
        levels = [design.levels.labels[at] for at in chosen]
        # A row of weight 0 may still name one of the others.
        others = [text for text in design.levels.labels if text not in levels]
        mle(replace(model, levels=levels, missing=[*model.missing, *others]), data)


def _of_free(information: sparse.sparray, free: Floats, ridge: Floats) -> sparse.csr_array:
    return sparse.csr_array(information + sparse.diags_array(ridge))[free][:, free]


def _user_rates(design: Design, values: Floats, units: Floats) -> sparse.csr_array:
    """d user / d canonical. Only a term that was centred changes anything but itself."""

    def change(step: Floats) -> Floats:
        step = step * units * 1e-4
        return (to_user(design, values + step) - to_user(design, values - step)) / 2e-4

    centred = np.zeros(design.size, bool)
    for term in design.terms:
        centred[design.slices[term.name]] = bool(term.coding.shifts)
    rates, every = sparse.diags_array(change(~centred) / units).tocsr(), np.flatnonzero(centred)
    for part in chunks(len(every), design.size, 2_000_000):
        steps = every[part, None] == np.arange(design.size)
        rates += sparse.csr_array(change(steps).T / units[every[part]]) @ sparse.csr_array(steps)
    return rates


def _highest_maximum(surface: "_Surface") -> tuple[Floats, Floats]:
    """The best of the maxima from starts that differ in kind, and from crossing those."""
    design, found = surface.design, []

    def height(maximum: tuple[Floats, Floats]) -> float:
        return float(reference.log_likelihood(design, maximum[0]))

    def climb(start: Floats) -> None:
        with suppress(_UnsettledError):  # A poor start may lead nowhere.
            found.append(surface.maximum(start))
            found.sort(key=height, reverse=True)

    for start in starts(design):
        climb(start)
    if not found:
        raise DataError("The search for the maximum did not settle; use ogive.fit instead.")
    for other, _ in found[1:]:
        for term in design.terms:
            if (crossed := _crossed(design, term, found[0][0], other)) is not None:
                climb(crossed)
    return found[0]


def _crossed(design: Design, term: Term, best: Floats, other: Floats) -> Floats | None:
    """The best maximum with a slope from another, or with those of its levels that fit better."""
    own, cells = design.slices[term.name], design.cells
    taken = np.abs(other[own] - best[own]) > _SAME_MAXIMUM * design.unit
    start = best.copy()
    start[own] = other[own]
    if term.index is not None and taken.any():
        with np.errstate(all="ignore"):
            new, old = (
                reference.log_probability(design, x, cells.row, cells.y) for x in (start, best)
            )
        gain = np.bincount(term.index[cells.row], cells.count * (new - old), term.size + 1)
        taken &= gain[: term.size] > 0
    start[own] = np.where(taken, other[own], best[own])
    return start if taken.any() else None


class _UnsettledError(Exception):
    pass


class _Surface:
    """The log-likelihood. A cell depends on a few ingredients, each linear in the parameters."""

    def __init__(self, design: Design) -> None:
        self.design, cells = design, design.cells
        self.units = np.full(design.size, design.unit)
        self.lower, self.upper = np.full(design.size, -np.inf), np.full(design.size, np.inf)
        rest = sparse.csr_array((len(cells), design.size - design.threshold_slice.start))
        self.jacobians = []
        for parameter in design.parameters:
            blocks = [
                term_matrix(term.size, term.index, term.x, design.rows)[cells.row]
                if term.parameter == parameter
                else sparse.csr_array((len(cells), term.size))
                for term in design.terms
            ]
            self.jacobians.append(sparse.hstack([*blocks, rest], format="csr"))
        if design.link != "gaussian":
            estimated = design.thresholds.estimated
            positions = np.where(
                estimated, np.cumsum(estimated) - 1 + design.threshold_slice.start, design.size
            )
            for edge in reference.edges(design, cells.row, cells.y):
                index = np.append(positions, design.size)[edge]
                self.jacobians.append(term_matrix(design.size, index, None, len(cells)))
        for term in design.terms:
            own = design.slices[term.name]
            self.units[own] = design.unit if term.parameter == "location" else 1.0
            self.lower[own], self.upper[own] = SHAPE_RANGES.get(term.parameter, (-np.inf, np.inf))
        self.used = np.sum([abs(jacobian).sum(axis=0) for jacobian in self.jacobians], axis=0) > 0

    def derivatives(self, values: Floats, observed: bool) -> tuple[Floats, sparse.sparray]:
        """The gradient; and the observed information, or the safer outer product of scores."""
        design, cells = self.design, self.design.cells
        centre = reference.ingredients(design, values, cells.row, cells.y)
        width = np.exp(centre[1])
        if design.link != "gaussian":
            width = np.minimum(width, 10 * (centre[-1] - centre[-2]))
        steps = [
            _STEP * (1.0 if 0 < i < len(design.parameters) else width) for i in range(len(centre))
        ]

        def moved(sign: int, *which: int) -> Floats:
            shifted = [x + sign * steps[i] if i in which else x for i, x in enumerate(centre)]
            return reference.log_probability_from(design, cells.row, cells.y, shifted)

        def weighted(i: int, j: int, weight: Floats) -> sparse.sparray:
            return self.jacobians[i].T @ (self.jacobians[j] * (cells.count * weight)[:, None])

        active = [i for i, jacobian in enumerate(self.jacobians) if jacobian.nnz]
        up, down = {i: moved(1, i) for i in active}, {i: moved(-1, i) for i in active}
        scores: Any = sum(
            self.jacobians[i] * ((up[i] - down[i]) / (2 * steps[i]))[:, None] for i in active
        )
        gradient = cells.count @ scores
        if not observed:
            return gradient, scores.T @ (scores * cells.count[:, None])
        middle = 2 * moved(0)
        bend = {i: up[i] + down[i] - middle for i in active}
        information = -sum(weighted(i, i, bend[i] / steps[i] ** 2) for i in active)
        for i, j in combinations(active, 2):
            both = moved(1, i, j) + moved(-1, i, j) - middle - bend[i] - bend[j]
            half = weighted(i, j, both / (2 * steps[i] * steps[j]))
            information = information - half - half.T
        return gradient, information

    def maximum(self, start: Floats) -> tuple[Floats, Floats]:
        """Damped Newton steps. Also returns the parameters that are used and off their bounds."""
        values, observed = start, False
        loglik = reference.log_likelihood(self.design, values)
        for _ in range(500):
            with np.errstate(all="ignore"):
                gradient, information = self.derivatives(values, observed)
            pressing = np.where(gradient > 0, values >= self.upper, values <= self.lower)
            free = np.flatnonzero(self.used & ~pressing)
            # Damping by the gradient keeps steps to a few units, and fades out near the maximum.
            ridge = np.abs(gradient) / (3 * self.units + np.abs(values)) + 1e-12 / self.units**2
            ridge += 2 * np.maximum(-information.diagonal(), 0)  # Between two peaks, it bends up.
            step = np.zeros(len(values))
            step[free] = solver(_of_free(information, free, ridge))(gradient[free])
            gain = float(step @ gradient)
            if observed and abs(gain) < 1e-9 + 1e-15 * abs(loglik):
                return values, free
            for halving in range(30):
                trial = np.clip(values + step / 2**halving, self.lower, self.upper)
                with np.errstate(all="ignore"):
                    found = reference.log_likelihood(self.design, trial)
                if found > loglik:
                    values, loglik = trial, found
                    break
            else:
                if observed and abs(gain) < 1e-4:  # Rounding hides any further gain.
                    return values, free
            observed = (halving < 3) if observed else (gain < len(free) or halving > 0)
        raise _UnsettledError
