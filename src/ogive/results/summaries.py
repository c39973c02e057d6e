"""The questions that a posterior and a maximum-likelihood fit both answer."""

from typing import Any

import pandas as pd

from ogive.arrays import Floats
from ogive.models.design import Design
from ogive.results import items, shapes
from ogive.results.contrasts import contrasts_table
from ogive.results.effects import effects_table
from ogive.results.groups import chosen_factor, groups_table
from ogive.results.prediction import Prediction


class Summaries:
    design: Design
    seed: int

    def groups(self, factor: str | None = None, interval: float = 0.95) -> pd.DataFrame:
        """A row for each level of a factor, with the other predictors at their means.

        `n` and `average` describe its answers, and `mu` and `sigma` its latent distribution.
        `rank` goes by `mu_lower`, so that a lone five-star rating does not top the list;
        `rank_average` goes by `average`; `rank_lower` and `rank_upper` bound its place by `mu`.
        With free thresholds `rank` goes by `mu_relative`: `mu` less its mean over all answers.
        """
        factor = chosen_factor(self.design, factor)
        self.warn_if_unconverged()
        table = groups_table(self.design, self.canonical, self.prior_decides, factor, interval)
        if self.design.thresholds.by:
            table = table.assign(**items.totals(self.design, factor))
        if self.design.link == "stable":
            table = table.assign(
                **shapes.shape_columns(self.design, self.canonical, factor, interval)
            )
        return table

    def contrasts(
        self, factor: str | None = None, against: object = None, interval: float = 0.95
    ) -> pd.DataFrame:
        """A row for each (level, against): the first less the second, in mu and expected rating.

        `p_higher` is the probability that the first has the higher mu. The other predictors are
        at their means, as in `groups`. Without `against`, up to 15 levels give every pair, and
        more give each level against the next one down.
        """
        factor = chosen_factor(self.design, factor)
        self.warn_if_unconverged()
        return contrasts_table(self.design, self.canonical, factor, against, interval)

    def effects(self, interval: float = 0.95) -> pd.DataFrame:
        """A row for each (predictor, change, outcome): its effect, averaged over the answers.

        The outcomes are `p_<category>` and `expected`. A number's effect is a slope per unit,
        and a factor's is the change from its first level.
        """
        self.warn_if_unconverged()
        return effects_table(self.design, self.canonical, interval, self.seed)

    def predict(self, data: Any, interval: float = 0.95) -> pd.DataFrame:
        """For each row of `data`: each category's probability, and the expected rating.

        The columns are `p_<category>` and `expected`, then the same with `_lower` and `_upper`.
        An unseen level of a pooled term gets a new effect in each draw, shared by its rows, and is
        marked in the column `new_<factor>`.
        """
        self.warn_if_unconverged()
        return Prediction(self.design, self.canonical, data, self.seed).table(interval)

    def predict_draws(self, data: Any) -> Floats:
        """The draws behind `predict`: [draw, row, each category and then the expected rating]."""
        self.warn_if_unconverged()
        return Prediction(self.design, self.canonical, data, self.seed).draws()
