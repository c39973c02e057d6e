"""`Fit`: a labelled posterior, the same from every backend."""

import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ogive._runtime.resuming import Result
from ogive.arrays import COPIED_BYTES, Bools, Floats
from ogive.backends.base import Draws, Settings
from ogive.diagnostics import Convergence, Diagnostics, diagnose, judge, worse_of
from ogive.diagnostics.trajectories import cautions, energy_has_mixed
from ogive.errors import ConvergenceWarning, check_whole
from ogive.files import storage
from ogive.models import description, reference
from ogive.models.design import Design
from ogive.models.outputs import derived_thresholds, is_plain, outputs, recentred
from ogive.models.spec import Model
from ogive.quoting import printable
from ogive.results import inference_data, items, shapes
from ogive.results.checks import Check, predictive_check
from ogive.results.entries import Entries
from ogive.results.loo import Loo, loo
from ogive.results.loo_calibration import loo_calibration
from ogive.results.modes import modes_problem
from ogive.results.moments import COLUMNS, moments
from ogive.results.refits import default_refits, own_settings, refit_by_gibbs, with_refits
from ogive.results.sensitivity import prior_decides
from ogive.results.summaries import Summaries
from ogive.results.user_values import UserValues, in_user_units
from ogive.text import notebook_html, table_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from xarray import DataTree


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Summaries):
    """A posterior. If it has not converged, each method that gives numbers warns of it."""

    model: Model
    design: Design
    draws: Draws
    backend: str
    seed: int
    # For checks by columns that the model lacks. It is never saved.
    table: pd.DataFrame | None = field(default=None, kw_only=True)
    _loo_refits: dict[int, Result] = field(default_factory=dict, init=False)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves the table out too: its other columns may be private."""
        return vars(self) | {"table": None}

    @cached_property
    def values(self) -> Floats:
        """The estimated parameters in the user's units: [chain, draw, parameter]."""
        if is_plain(self.design):
            return self.draws.values
        return in_user_units(self.design, self.draws.values)

    def _sliced(self, canonical: Floats) -> Any:
        """`values` in the shape of `canonical`, for work on a few parameters at a time."""
        if canonical.nbytes > COPIED_BYTES and "values" not in vars(self):
            return UserValues(self.design, canonical)
        return self.values.reshape(canonical.shape)

    @property
    def canonical(self) -> Floats:
        """The Design's own parameters, with the chains joined: [draw, parameter]."""
        return self.draws.values.reshape(-1, self.design.size)

    @property
    def priors(self) -> dict[str, str]:
        """Every prior, defaults included, in the user's units."""
        return description.priors(self.design)

    @property
    def notes(self) -> list[str]:
        """How the table was understood: the order of the categories, and what was dropped."""
        return description.data_notes(self.design) + shapes.shape_notes(self.design, self.canonical)

    @cached_property
    def diagnostics(self) -> Diagnostics:
        return diagnose(self._sliced(self.draws.values))

    @cached_property
    def strict_diagnostics(self) -> Diagnostics:
        """The worse of `diagnostics`, and of the same with the predictors centred."""
        # At a far origin a threshold is mostly a multiple of the slope, which hides how it mixes.
        if not len(at := recentred(self.design)):
            return self.diagnostics
        return worse_of(self.diagnostics, at, diagnose(self.draws.values[..., at]))

    @cached_property
    def convergence(self) -> Convergence:
        reported = judge(self.diagnostics, self.names, self.draws.divergences, len(self.canonical))
        if reported.converged:
            centred = judge(self.strict_diagnostics, self.names, 0, len(self.canonical)).problems
            problems = tuple(f"With the predictors centred: {x}" for x in centred)
            reported = Convergence(not problems, problems)
        if not (reported.converged and energy_has_mixed(self.draws.stats)):
            reported = Convergence(False, (*reported.problems, *cautions(self.draws.stats)))
        # Separate modes are the cause of whatever else is amiss, and more draws are no remedy.
        cause = self.draws.problem
        if not (cause or reported.converged):
            cause = modes_problem(self.design, self.draws.values) or ""
        return Convergence(False, (cause,)) if cause else reported

    @property
    def converged(self) -> bool:
        return self.convergence.converged

    @cached_property
    def prior_decides(self) -> Bools:
        """For each parameter in `values`, whether the prior and not the data settles it."""
        return prior_decides(self.design, self.canonical)

    @cached_property
    def idata(self) -> "DataTree":
        """The `posterior` and `sample_stats`, for ArviZ.

        `posterior["thresholds"]` includes the known ones.
        """
        self.warn_if_unconverged(4)
        return inference_data.with_sample_stats(self.to_datatree(), self.design, self.draws)

    def to_arviz(self) -> "DataTree":
        """`idata` with `log_likelihood`, `observed_data` and `posterior_predictive`.

        Each has a variable `y`, with a value for every single answer in the table's order.
        """
        inference_data.check_room(self.design, self.draws)
        self.warn_if_unconverged()
        tree = inference_data.with_sample_stats(self.to_datatree(), self.design, self.draws)
        for name, group in inference_data.by_answer(self._entries, self.draws, self.seed).items():
            tree[name] = group
        return tree

    def to_datatree(self) -> "DataTree":
        """The draws as they are saved."""
        facts = {"backend": self.backend, "seed": self.seed, "converged": int(self.converged)}
        return inference_data.posterior_tree(self.design, self.draws, self.values, facts)

    @property
    def _entries(self) -> Entries:
        return Entries(self.model, self.design, None if self.table is None else self.table.index)

    def summary(self, interval: float = 0.95) -> pd.DataFrame:
        """A row for each estimated parameter: mean, sd, interval, ESS and R-hat."""
        self.warn_if_unconverged()
        return self._summary(interval)

    def _summary(self, interval: float) -> pd.DataFrame:
        design, limits = self.design, shapes.limit_column(self.design, self.canonical)
        table = _described(self.names, self._sliced(self.canonical), self.diagnostics, interval)
        table = table.assign(prior_decides=self.prior_decides, **limits)
        order = np.concatenate([output.positions for output in outputs(design)])
        if derived := derived_thresholds(design):
            at = list(derived.values())
            cuts = reference.thresholds(design, self.values)[..., at]
            decided = abs(design.thresholds.ties[at]) @ self.prior_decides[design.threshold_slice]
            more = _described(list(derived), cuts.reshape(-1, len(at)), diagnose(cuts), interval)
            more = more.assign(prior_decides=decided > 0, **{k: x[-1] for k, x in limits.items()})
            table, order[at] = pd.concat([table, more]), design.size + np.arange(len(at))
        return table.iloc[order[order >= 0]]

    def persons(self, interval: float = 0.95) -> pd.DataFrame:
        """For item response, each person's plain total and trait, and their ranks by both."""
        self.warn_if_unconverged()
        return items.persons_table(self.posterior, self.prior_decides, interval)

    def items(self, interval: float = 0.95) -> pd.DataFrame:
        """For item response, each item's plain total, discrimination and difficulty, and ranks."""
        self.warn_if_unconverged()
        return items.items_table(self.posterior, self._cuts, self.prior_decides, interval)

    @property
    def _cuts(self) -> Floats:
        return reference.thresholds(self.design, self.values.reshape(-1, self.design.size))

    def item_curves(self, items: Any = None) -> "Figure":
        """For item response, the chance of each answer against the trait, a panel for each item."""
        from ogive.results.item_curves import item_curves  # Matplotlib is slow to import.

        return item_curves(self.posterior, self._cuts, items, self.converged)

    def check(
        self,
        factor: str | None = None,
        prior: bool = False,
        interval: float = 0.95,
        *,
        data: Any = None,
    ) -> Check:
        """The answers against replications from the posterior, or from the prior.

        Args:
            factor: Any column of the table, or "fitted". A number is cut into bands. By default
                the check goes by each predictor and by the fitted value.
            prior: Draw the parameters from the priors.
            interval: The share of replications between `lower` and `upper`.
            data: The fitted table, if the model lacks the column and the fit was loaded.
        """
        if not prior:
            self.warn_if_unconverged()
        values = None if prior else self.canonical
        data = self.table if data is None else data
        return predictive_check(self.design, values, factor, interval, self.seed, self.model, data)

    def loo(self, refits: int | None = None) -> Loo:
        """Leave-one-out cross-validation, by single answer.

        Cells with a high Pareto k are refitted exactly, worst first, by the gibbs backend, and
        only once. Any that are left over raise a ConvergenceWarning.

        Args:
            refits: The most refits. By default 20, or fewer if at the fit's own speed they would
                take over a minute.
        """
        result = self.refitted_loo(refits)
        self.warn_if_unconverged()
        if result.high_k:
            remedy = "Allow more `refits`, or use `ogive.kfold`, which needs no Pareto k."
            warnings.warn(f"{result.trust} {remedy}", ConvergenceWarning, stacklevel=2)
        return replace(result, entries=self._entries)

    def loo_calibration(self, interval: float = 0.95) -> pd.DataFrame:
        """Whether each category is chosen as often as predicted, when an answer is left out.

        A row for each (category, band of predicted probability): its `n` answers, their mean
        `predicted` probability, and the `observed` share. For a calibrated model that share is
        between `lower` and `upper` with probability `interval`; `outside` marks the others.
        """
        self.warn_if_unconverged()
        table = loo_calibration(self.design, self.canonical, interval)
        if self.unchecked_loo.high_k:
            text = f"{self.unchecked_loo.trust} Their probabilities are too kind to the model."
            warnings.warn(text, ConvergenceWarning, stacklevel=2)
        return table

    def refitted_loo(self, refits: int | None = None) -> Loo:
        """`loo()` without the warnings, for tables that show convergence beside it."""
        plan, done = self.loo_plan(refits), self._loo_refits
        for cell, settings in plan.items():
            if cell not in done:
                done[cell] = refit_by_gibbs(self.design, settings, cell)
        results = {cell: done[cell] for cell in plan}
        return with_refits(self.unchecked_loo, self.design, self.draws.values, results)

    def loo_plan(self, refits: int | None) -> dict[int, Settings]:
        """The cells to refit, and how."""
        refits = default_refits(self.draws) if refits is None else refits
        check_whole("refits", refits, 0)
        if not self.converged:  # Its other cells are no better.
            return {}
        worst = np.argsort(-self.unchecked_loo.pareto_k, kind="stable")[: self.unchecked_loo.high_k]
        chains, length, _ = self.draws.values.shape
        settings = Settings(chains, length, self.seed)
        return {cell: own_settings(settings, cell) for cell in worst[:refits].tolist()}

    @cached_property
    def unchecked_loo(self) -> Loo:
        """PSIS-LOO from these draws alone, with no refit and no warning."""
        return loo(self.design, self.draws.values)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a netCDF file that `ogive.load` and ArviZ both open."""
        run = storage.Run(self.model, self.design, self.draws, self.backend, self.seed)
        storage.write(run, self.to_datatree(), self.values, path)

    @property
    def status(self) -> str:
        """Whether the fit converged, and if not, why and what to do."""
        if not self.converged:
            return f"NOT CONVERGED: do not use these numbers. {' '.join(self.convergence.problems)}"
        mixing = self.diagnostics
        verdict = (
            f"Converged: R-hat is at most {mixing.r_hat.max():.3f}, and ESS at least "
            f"{min(mixing.ess_bulk.min(), mixing.ess_tail.min()):,.0f}."
        )
        return " ".join([verdict, *cautions(self.draws.stats)])

    def warn_if_unconverged(self, depth: int = 3) -> None:
        if not self.converged:
            warnings.warn(self.status, ConvergenceWarning, stacklevel=depth)

    def _lines(self) -> list[str]:
        chains, draws, _ = self.draws.values.shape
        thinned = f" (1 in {self.draws.thinning} kept)" if self.draws.thinning > 1 else ""
        return [
            f"{self.backend}: {chains} chains of {draws:,} draws{thinned}, seed {self.seed}. "
            f"{self.status}",
            *self.notes,
            "",
            *description.equation(self.model, self.design),
            "",
            "Priors:",
            *(f"  {name}: {prior}" for name, prior in self.priors.items()),
            "",
        ]

    def __repr__(self) -> str:
        return "\n".join([*map(printable, self._lines()), table_text(self._summary(0.95), 80)])

    def _repr_html_(self) -> str:
        return notebook_html(self._lines(), self._summary(0.95))


def _described(
    names: list[str], values: Floats, mixing: Diagnostics, interval: float
) -> pd.DataFrame:
    table = pd.DataFrame(moments(values, interval), pd.Index(names, name="parameter"), COLUMNS)
    return table.assign(ess_bulk=mixing.ess_bulk, ess_tail=mixing.ess_tail, r_hat=mixing.r_hat)


def load(path: str | PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` wrote. It needs neither the table nor the backend."""
    return Fit(*storage.read(path))
