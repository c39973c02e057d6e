"""y ~ normal(mu, sigma): the latent score is seen as it is."""

import numpy as np
from scipy.special import ndtr

from ogive.arrays import Floats, Ints
from ogive.models.categories import Categories
from ogive.models.families.base import VARIANCES, Conditions, Family, Mixture
from ogive.models.links import probit
from ogive.models.links.base import PlainLink
from ogive.models.thresholds import Thresholds


class Gaussian(Family):
    name, discrete = "gaussian", False

    @property
    def link(self) -> PlainLink:
        return probit.LINK

    def equation(self, thresholds: Thresholds) -> list[str]:
        return ["y ~ normal(mu, sigma)"]

    def remedy(self, thresholds: Thresholds) -> str:
        return "an ordinal model, or a transform of the response"

    def edges(self, thresholds: Thresholds, rows: Ints, y: Ints) -> tuple[Ints, ...]:
        return ()

    def log_probability(self, ingredients: list[Floats], y: Floats, categories: Ints) -> Floats:
        mu, log_sigma = ingredients
        return self.link.log_pdf((y - mu) * np.exp(-log_sigma)) - log_sigma

    def resolution(self, ingredients: list[Floats]) -> Floats:
        return np.exp(ingredients[1])

    def draw(
        self, given: Conditions, totals: Ints, rng: np.random.Generator
    ) -> tuple[Ints, Floats, Ints]:
        place = np.repeat(np.arange(len(totals)), totals)
        mu, log_sigma = given.take(place).predictors
        return place, rng.normal(mu, np.exp(log_sigma)), np.ones(len(place), int)

    def recode(self, table: Ints | Floats, sets: Ints, y: Floats) -> Floats:
        return y

    def outcome_names(self, levels: Categories) -> list[str]:
        return ["sigma", "expected"]

    def outcomes(self, mixture: Mixture, levels: Categories) -> Floats:
        latent = mixture.latent
        variance, scale_variance = (latent.get(name, 0.0) for name in VARIANCES.values())
        sigma = np.sqrt(np.exp(2 * latent.get("scale", 0.0) + 2 * scale_variance) + variance)
        return np.stack(np.broadcast_arrays(sigma, latent["location"]), axis=1)

    def superiority(self, outcomes: Floats, a: Ints, b: Ints) -> Floats:
        sigma, mean = outcomes[:, :, 0], outcomes[:, :, 1]
        return ndtr((mean[a] - mean[b]) / np.hypot(sigma[a], sigma[b]))

    def divided(self, outcomes: Floats, levels: Categories) -> Floats:
        return np.full(len(outcomes), np.nan)
