"""`mle`: maximum likelihood with standard errors, to check against R's polr and clm."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ogive.arrays import Bools, Floats, Ints, chunks
from ogive.errors import DataError, listing
from ogive.likelihood import estimable
from ogive.likelihood.search import best_directions
from ogive.likelihood.surface import Surface, of_free
from ogive.models import description, reference
from ogive.models.design import Design
from ogive.models.lowering import lower
from ogive.models.matrices import inverse_diagonal, normal_draws, solver
from ogive.models.outputs import derived_thresholds, outputs, parameter_names, to_user
from ogive.models.spec import Model
from ogive.quoting import printable
from ogive.results.latent import Posterior
from ogive.results.summaries import Summaries
from ogive.text import notebook_html, table_text

_DRAWS = 4000
_UNBOUNDED = 300  # A standard error of this many latent units means that there is no maximum.


@dataclass(frozen=True, eq=False, repr=False)
class Mle(Summaries):
    """Maximum likelihood. Its summaries are at the estimates, with the normal approximation's
    intervals."""

    model: Model
    design: Design
    coef: pd.Series  # In the user's units, under the names that a Fit uses.
    se: pd.Series  # From the observed information. NaN for an estimate on a bound.
    loglik: float
    estimate: Floats  # Of the canonical parameters.
    free: Ints  # Those that vary,
    information: sparse.csr_array  # and their observed information.
    basis: sparse.csr_array  # As in Surface: those two are in its coordinates,
    bounds: tuple[Floats, Floats]  # as are these.
    whole: Design  # Before any unchosen category was taken out.
    parameters: int
    seed: int = 0
    converged = True

    @cached_property
    def canonical(self) -> Floats:
        """The estimate, and then draws from its normal approximation: [draw, parameter]."""
        design, points = self.design, np.tile(solver(self.basis)(self.estimate), (_DRAWS, 1))
        rng = np.random.default_rng(self.seed)
        points[1:, self.free] += normal_draws(self.information, _DRAWS - 1, rng)
        values = np.ascontiguousarray(np.clip(points, *self.bounds) @ self.basis.T)
        ordered = design.ordered_sets
        cuts = ordered.sets.complete(ordered.values(values))
        for one_set in np.split(cuts, ordered.sets.offsets[1:-1], axis=1):
            one_set.sort(axis=1)
        values[:, ordered.positions] = ordered.parameters(cuts[:, ordered.sets.estimated])
        return values

    @property
    def posterior(self) -> Posterior:
        finite = not estimable.nominal_limits(self.design).any()
        return Posterior(self.design, self.canonical, plug_in=True, finite_mu=finite)

    @cached_property
    def values(self) -> Floats:
        """`canonical` in the user's units, as one chain."""
        return to_user(self.design, self.canonical)[None]

    @property
    def prior_decides(self) -> Bools:
        return np.zeros(self.design.size, bool)

    def warn_if_unconverged(self, depth: int = 3) -> None:
        """A search that does not settle is refused."""

    @property
    def aic(self) -> float:
        return 2 * self.parameters - 2 * self.loglik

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
    """Maximum likelihood, without group terms or smooths. Only constant priors count."""
    whole = lower(model, data)
    _check_estimable(model, whole, data)
    design, place = estimable.without_unchosen(whole)
    limits = estimable.nominal_limits(design)
    surface, values, free = best_directions(design)
    estimable.check_uncrossed(design, values)
    free = np.union1d(free, surface.steps)  # A step that is held at 0 is no more certain for that.
    information = surface.derivatives(values, observed=True)[1]
    information = of_free(information, free, 1e-12 / surface.units**2)
    variance, solve = inverse_diagonal(information), solver(information)
    finite = limits[free] == 0
    lost = finite & ~((variance > 0) & (variance < (_UNBOUNDED * surface.units[free]) ** 2))
    if lost.any() and _is_unbounded(surface, free, solve(lost * 1.0), lost):
        named = listing(pd.Index(parameter_names(design))[free[lost]], 6)
        raise DataError(
            f"The likelihood has no maximum, because of separation in {named}: the estimates run "
            "off to infinity; use ogive.fit, whose prior keeps them finite."
        )
    # Each is by parameter, and then by each threshold that follows from a structure.
    ties = design.thresholds.ties[list(derived_thresholds(design).values())]
    rates = (_user_rates(design, values, surface.units) @ surface.basis)[:, free]
    rates = sparse.vstack([rates, ties @ rates[design.threshold_slice]], "csr")
    user, se = to_user(design, values), _errors(rates, variance, solve)
    se[: design.size][limits != 0] = np.nan
    coef = np.where(limits == 0, np.where(surface.used, user, np.nan), limits)
    coef = _by_name(whole, place, np.append(coef, ties @ user[design.threshold_slice]), np.inf)
    return Mle(
        model=model,
        design=design,
        coef=coef,
        se=_by_name(whole, place, se, np.nan),
        loglik=float(reference.log_likelihood(design, values)),
        estimate=values,
        free=free[finite],
        information=information[finite][:, finite],
        basis=surface.basis,
        bounds=(surface.lower, surface.upper),
        whole=whole,
        parameters=int(coef.count() + np.isnan(limits).sum() - ties.shape[0]),
    )


def _by_name(whole: Design, place: Ints, values: Floats, infinity: float) -> pd.Series:
    """`place` is as `without_unchosen` gives it. The thresholds come last, in their order."""
    names, derived = parameter_names(whole), derived_thresholds(whole)
    place = np.append(place, whole.size + np.arange(len(derived)))
    index = pd.Index([*names, *derived], name="parameter")
    found = pd.Series(np.append(values, [-infinity, infinity])[place], index)
    if not derived:
        return found
    return found[names[: whole.threshold_slice.start] + outputs(whole)[0].element_names()]


def _errors(rates: sparse.csr_array, variance: Floats, solve: Callable[[Floats], Floats]) -> Floats:
    """The standard errors of what has these derivatives; NaN for what is held."""
    se = np.sqrt(np.abs(rates**2 @ variance))
    mixed = np.flatnonzero(np.diff(rates.indptr) > 1)  # These need the covariances too.
    for part in chunks(len(mixed), len(se), 2_000_000):
        columns = rates[mixed[part]].T.toarray()
        se[mixed[part]] = np.sqrt(np.abs(np.sum(columns * solve(columns), axis=0)))
    return np.where(se == 0, np.nan, se)


def _is_unbounded(surface: Surface, free: Ints, direction: Floats, lost: Bools) -> bool:
    """Whether a standard error along a direction moves some answer's own predictors that far.

    Nearly collinear slopes have vast errors too, but those cancel in every row.
    """
    variance, step = direction @ lost, np.zeros(surface.design.size)
    if not variance > 0:
        return True
    step[free] = direction / np.sqrt(variance) / surface.units[free]
    return any(np.abs(rates @ step).max() > _UNBOUNDED / 10 for rates in surface.jacobians)


def _check_estimable(model: Model, design: Design, data: Any) -> None:
    estimable.check_unpenalised(design)
    if not design.thresholds.estimated.any():
        return
    sets, chosen = design.thresholds, np.zeros(len(design.levels), bool)
    chosen[design.recoded(sets.levels)] = True
    if not (chosen.all() or sets.structure):
        _check_separation(model, design, data, np.flatnonzero(chosen))
        raise DataError(
            f"Nobody chose {design.levels.labels[int(np.argmin(chosen))]!r}, so its threshold has "
            "no maximum; leave it out of `levels`, or use ogive.fit."
        )
    estimable.check_sets(design)


def _check_separation(model: Model, design: Design, data: Any, chosen: Ints) -> None:
    """Separation can be why a category is empty, and is then the fault to name."""
    plain = model.thresholds == "free" and model.response.form == "column"
    if plain and len(chosen) > 1 and not model.thresholds_by:
        levels = [design.levels.labels[at] for at in chosen]
        # A row of weight 0 may still name one of the others.
        others = [text for text in design.levels.labels if text not in levels]
        mle(replace(model, levels=levels, missing=[*model.missing, *others]), data)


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
