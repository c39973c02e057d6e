"""The quick probabilities behind LOO, predictions and checks, against the reference."""

import numpy as np
import pytest
from scipy import stats
from tables import survey

import ogive
from ogive.models import reference
from ogive.models.links import LINKS
from ogive.models.links.base import link_named
from ogive.models.reference import draw_prior
from ogive.results.checks import predictive_check
from ogive.results.latent import Posterior, by_parameter
from ogive.results.loo import probability

MODELS = [
    {"formula": "y ~ 1"},
    {"formula": "y ~ x * f + (1 + z | rater)", "scale": "h + (1 | item)"},
    {"formula": "y ~ 0 + f", "scale": "0 + f", "thresholds": "pinned"},
    {"formula": "y ~ x", "thresholds": "fixed", "priors": {"scale": "constant(0.3)"}},
    {"formula": "y ~ (1 | rater)", "thresholds_by": "item"},
]


@pytest.mark.parametrize("link", [name for name in LINKS if not link_named(name).shapes])
@pytest.mark.parametrize("keywords", MODELS)
@pytest.mark.parametrize("spread", [0.2, 1.0])
def test_probabilities_are_the_references(link, keywords, spread):
    design = ogive.lower(ogive.Model(**keywords, link=link), survey(150))
    values = draw_prior(design, 21, np.random.default_rng(0))
    values[:, : design.threshold_slice.start] *= spread
    cells = design.cells.row, design.cells.y
    expected = np.exp(reference.log_probability(design, values, *cells)).T
    for layout in values, by_parameter(values):
        np.testing.assert_allclose(
            probability(Posterior(design, layout), *cells), expected, rtol=1e-8
        )


def test_a_draw_that_is_not_a_number_spoils_only_itself():
    design = ogive.lower(ogive.Model("y ~ x"), survey(20))
    values = np.array([[0.5, -1, 0, 1], [np.nan, -1, 0, 1]])
    p = probability(Posterior(design, values), design.cells.row, design.cells.y)
    assert (p[:, 0] > 0).all() and np.isnan(p[:, 1]).all()


@pytest.mark.parametrize("weights", [[1], [2, 4], [5, 30], [0, 1, 3, 9]])
def test_replications_are_multinomial_however_the_answers_are_split_into_rows(weights):
    table = survey(200).assign(n=np.resize(weights, 200))
    design = ogive.lower(ogive.Model("y ~ x", weights="n"), table)
    check = predictive_check(design, np.tile([0.0, -1, 0, 0.5], (1000, 1)), None, 0.8, 1)
    shares = np.diff(stats.norm.cdf([-np.inf, -1, 0, 0.5, np.inf]))
    law = stats.binom(table["n"].sum(), shares)
    np.testing.assert_allclose(check.expected.iloc[0], law.mean())
    # Four standard errors of the 10% point of 1,000 draws, and one for the counts' steps.
    allowed = 4 * 0.054 * law.std() + 1
    assert (abs(check.lower.iloc[0] - law.ppf(0.1)) < allowed).all()
    assert (abs(check.upper.iloc[0] - law.ppf(0.9)) < allowed).all()
    assert (abs(check.upper.iloc[0] - law.ppf(0.7)) > allowed).any()
