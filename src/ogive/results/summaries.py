"""The questions that a posterior and a maximum-likelihood fit both answer."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import pandas as pd

from ogive._runtime.process_state import one_blas_thread
from ogive.arrays import Bools, Floats
from ogive.models.design import Design
from ogive.models.outputs import parameter_names
from ogive.results import items, shapes
from ogive.results.contrasts import contrasts_table
from ogive.results.effects import conditional_table, effects_table, slopes_table
from ogive.results.grid import Question, chosen_factor
from ogive.results.groups import groups_table
from ogive.results.latent import Posterior
from ogive.results.prediction import Prediction

By = str | Iterable[str] | None


class Summaries(ABC):
    """Each summary predicts the fitted rows with a predictor changed, compares, and averages.

    `by` names predictors, and gives the summary within each of their levels. With
    groups="population", the group effects that a question does not name are averaged over their
    distribution; with "typical" they are zero.
    """

    design: Design
    seed: int

    @property
    @abstractmethod
    def canonical(self) -> Floats:
        """Draws [draw, parameter] of the Design's own parameters."""

    @property
    @abstractmethod
    def prior_decides(self) -> Bools: ...

    @abstractmethod
    def warn_if_unconverged(self, depth: int = 3) -> None: ...

    @cached_property
    def names(self) -> list[str]:
        """The name of each parameter in `values`."""
        return parameter_names(self.design)

    @property
    def posterior(self) -> Posterior:
        return Posterior(self.design, self.canonical)

    def groups(
        self,
        factor: str | None = None,
        interval: float = 0.95,
        *,
        groups: str = "population",
        top: int | None = None,
    ) -> pd.DataFrame:
        """A row for each level of a factor, as if all the fitted answers had been given to it.

        `n` and `average` describe its own answers, `mu` and `sigma` its latent distribution, and
        `expected` and `divided` the answers that the model predicts. `rank` goes by `expected`,
        within `rank_lower` and `rank_upper`, and `p_top_<top>` is its chance of being in the top.
        `rank_mu` goes by the lower end of mu's interval, and `rank_average` by `average`.
        """
        factor = chosen_factor(self.design, factor)
        self.warn_if_unconverged()
        return self.unchecked_groups(factor, interval, groups, top)

    def unchecked_groups(
        self,
        factor: str,
        interval: float = 0.95,
        groups: str = "population",
        top: int | None = None,
    ) -> pd.DataFrame:
        """`groups()` without the warning, for plots and pages that show convergence beside it."""
        with one_blas_thread():
            [grid] = Question(self.posterior, None, groups).grids(factor, in_shares=True)
            table = groups_table(grid, factor, self.prior_decides, interval, top)
            if self.design.thresholds.by:
                table = table.assign(**items.totals(self.design, factor))
            return table.assign(**shapes.shape_columns(grid, interval))

    def contrasts(
        self,
        factor: str | None = None,
        against: object = None,
        interval: float = 0.95,
        *,
        by: By = None,
        groups: str = "population",
    ) -> pd.DataFrame:
        """A row for each (level, against): the first less the second, in mu and expected rating.

        `p_higher` is the probability that the first has the higher mu, and `superiority` the
        chance that one answer to it is above one to the second. The logit adds `odds_ratio`.
        Without `against`, up to 15 levels give every pair, and more give each level against the
        next one down.
        """
        question = self._question(by, groups)
        factor = question.compared_factor(factor)
        with one_blas_thread():
            return contrasts_table(question, factor, against, interval)

    def effects(
        self, interval: float = 0.95, *, by: By = None, groups: str = "population"
    ) -> pd.DataFrame:
        """A row for each (predictor, change, outcome): its effect, averaged over the answers.

        The outcomes are `p_<category>` and `expected`. A number's effect is a slope per unit,
        and a factor's is the change from its first level.
        """
        with one_blas_thread():
            return effects_table(self._question(by, groups), interval)

    def slopes(self, interval: float = 0.95, *, by: By = None) -> pd.DataFrame:
        """A row for each numeric predictor: its average slope in mu. `by` a group adds its own."""
        return slopes_table(self._question(by, "typical"), interval)

    def conditional(
        self, predictor: str, interval: float = 0.95, *, by: By = None, groups: str = "population"
    ) -> pd.DataFrame:
        """The columns of `predict`, averaged over the answers, at each value of one predictor.

        The values are a factor's levels, or up to 25 across a number's range.
        """
        with one_blas_thread():
            return conditional_table(self._question(by, groups), predictor, interval)

    def predict(
        self,
        data: Any,
        interval: float = 0.95,
        *,
        by: By = None,
        weights: str | None = None,
        groups: str = "population",
    ) -> pd.DataFrame:
        """For each row of `data`: each category's probability, and the expected rating.

        The columns are the predictors; `p_<category>` and `expected`; and the same with `_lower`
        and `_upper`. An unseen level of a pooled term gets a new effect in each draw, shared by
        its rows, and is marked in `new_<factor>`. A column of groups may be left out.

        With `by` (columns of `data`) or `weights`, the rows are averaged: post-stratification.
        """
        self.warn_if_unconverged()
        with one_blas_thread():
            prediction = Prediction(self.posterior, data, self.seed, groups)
            if by is None and weights is None:
                return prediction.table(interval)
            return prediction.averaged_table(by_names(by), weights, interval)

    def predict_draws(
        self, data: Any, *, by: By = None, weights: str | None = None, groups: str = "population"
    ) -> Floats:
        """The draws behind `predict`: [draw, row, each category and then the expected rating]."""
        self.warn_if_unconverged()
        with one_blas_thread():
            prediction = Prediction(self.posterior, data, self.seed, groups)
            if by is None and weights is None:
                return prediction.draws().transpose(2, 0, 1)
            return prediction.averages(by_names(by), weights)[2].transpose(2, 0, 1)

    def _question(self, by: By, groups: str) -> Question:
        question = Question(self.posterior, by_names(by), groups)
        self.warn_if_unconverged(4)
        return question


def by_names(by: By) -> list[str]:
    return [by] if isinstance(by, str) else list(by or ())
