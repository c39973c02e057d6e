"""`mle`: maximum likelihood with standard errors, to check against R's polr and clm."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ogive.arrays import Bools, Floats, Ints, chunks
from ogive.errors import DataError, ModelError, listing
from ogive.likelihood.search import highest_maximum
from ogive.likelihood.surface import Surface, of_free
from ogive.models import description, heuristics, reference
from ogive.models.design import Design
from ogive.models.lowering import lower
from ogive.models.matrices import inverse_diagonal, normal_draws, solver
from ogive.models.outputs import parameter_names, to_user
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
    free: Ints  # Those that are used and off their bounds,
    information: sparse.csr_array  # and their observed information.
    seed: int = 0
    converged = True

    @cached_property
    def canonical(self) -> Floats:
        """The estimate, and then draws from its normal approximation: [draw, parameter]."""
        design, values = self.design, np.tile(self.estimate, (_DRAWS, 1))
        rng = np.random.default_rng(self.seed)
        values[1:, self.free] += normal_draws(self.information, _DRAWS - 1, rng)
        for term in design.terms:
            part = values[:, design.slices[term.name]]
            np.clip(part, *design.family.link.shapes.get(term.parameter, (None, np.inf)), out=part)
        cuts = design.thresholds.complete(values[:, design.threshold_slice])
        for one_set in np.split(cuts, design.thresholds.offsets[1:-1], axis=1):
            one_set.sort(axis=1)
        values[:, design.threshold_slice] = cuts[:, design.thresholds.estimated]
        return values

    @property
    def posterior(self) -> Posterior:
        return Posterior(self.design, self.canonical, plug_in=True)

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
    whole = lower(model, data)
    _check_estimable(model, whole, data)
    design, place = _without_unchosen(whole)
    names = pd.Index(parameter_names(design))
    surface = Surface(design)
    values, free = highest_maximum(surface)
    information = surface.derivatives(values, observed=True)[1]
    information = of_free(information, free, 1e-12 / surface.units**2)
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
    names = pd.Index(parameter_names(whole), name="parameter")
    coef, se = np.append(coef, [-np.inf, np.inf])[place], np.append(se, [np.nan, np.nan])[place]
    by_name = pd.Series(coef, names), pd.Series(se, names)
    return Mle(model, design, *by_name, loglik, values, free, information)


def _without_unchosen(design: Design) -> tuple[Design, Ints]:
    """The design with each set of thresholds cut down to the categories that its answers use.

    At the maximum an unchosen category has no width. So also returns where each parameter's value
    lies among the others', with -2 for minus infinity and -1 for infinity.
    """
    sets, cells, start = design.thresholds, design.cells, design.threshold_slice.start
    if not sets.by:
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
    if grouped := [term.name for term in design.group_terms]:
        raise ModelError(f"`mle` cannot fit the group term {grouped[0]!r}; use ogive.fit.")
    if not design.thresholds.estimated.any():
        return
    sets, chosen = design.thresholds, np.zeros(len(design.levels), bool)
    chosen[design.recoded(sets.levels)] = True
    if not chosen.all():
        _check_separation(model, design, data, np.flatnonzero(chosen))
        raise DataError(
            f"Nobody chose {design.levels.labels[int(np.argmin(chosen))]!r}, so its threshold has "
            "no maximum; leave it out of `levels`, or use ogive.fit."
        )
    for at, counts in enumerate(heuristics.category_counts(design)):
        if np.count_nonzero(counts) < 2:
            raise DataError(
                f"All answers of {design.factors[str(sets.by)].labels[at]!r} are alike, so its "
                "thresholds have no maximum; use ogive.fit."
            )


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
