"""The default priors let the data speak, however many categories or items there are."""

import numpy as np
import pandas as pd
import pytest
from default_priors import measure
from montecarlo import errors_of_mean
from tables import rdataset, survey

import ogive
from ogive.backends import load_backend
from ogive.backends.base import Settings
from ogive.backends.gibbs.logdensity.information import Fisher
from ogive.backends.gibbs.logdensity.target import Target
from ogive.models import reference
from ogive.models.design import Cells
from ogive.models.reference import draw_prior

SORTED_NORMAL = {"thresholds": "normal(0, 5)"}


@pytest.mark.slow
def test_a_slope_is_not_inflated_by_many_categories():
    assert measure("slope-probit-101-100", 16)["x"].passed
    assert not measure("slope-probit-101-100", 16, priors=SORTED_NORMAL)["x"].passed


@pytest.mark.slow
def test_a_trait_is_not_stretched_by_many_items():
    assert all(result.passed for result in measure("many-items-5", 4).values())
    assert not measure("many-items-5", 4, priors=SORTED_NORMAL)["difficulty"].passed


@pytest.mark.slow
def test_a_level_for_every_value_gives_the_maximum_likelihood_slope():
    table = rdataset("MASS", "Boston")

    def distance(priors):
        levels = sorted(set(table["medv"]))
        model = ogive.Model("medv ~ rm + lstat + crim", link="logit", levels=levels, priors=priors)
        fit, found = ogive.fit(model, table, chains=1, draws=400, seed=1), ogive.mle(model, table)
        return (
            abs(fit.values[..., fit.names.index("rm")].mean() - found.coef["rm"]) / found.se["rm"]
        )

    assert distance({}) < 0.5 < distance(SORTED_NORMAL)


@pytest.mark.parametrize(
    ("rule", "categories", "expected"),
    [
        ("free", 5, "normal(0, 5), in order"),
        ("free", 6, "logistic_normal(1.5, 0, 5)"),
        ("free", 101, "logistic_normal(2, 0, 5)"),
        ("pinned", 5, "uniform, in order"),
        ("pinned", 7, "logistic_normal(1.7)"),
    ],
)
def test_the_default_is_printed_as_it_can_be_written(rule, categories, expected, tmp_path):
    table = survey(categories=categories)
    fit = ogive.fit(ogive.Model("y ~ z", thresholds=rule), table, chains=1, draws=10, seed=1)
    assert fit.priors["thresholds"] == expected
    priors = {"thresholds": expected.removesuffix(", in order")}
    written = ogive.lower(ogive.Model("y ~ z", thresholds=rule, priors=priors), table)
    fit.save(tmp_path / "fit.nc")
    loaded = ogive.load(tmp_path / "fit.nc").design
    assert written.thresholds.prior == loaded.thresholds.prior == fit.design.thresholds.prior


@pytest.mark.parametrize(
    ("rule", "priors", "words"),
    [
        ("pinned", {"thresholds": "logistic_normal(1, 0, 5)"}, r"write logistic_normal\(1\)"),
        ("free", {"thresholds": "logistic_normal(0)"}, "positive"),
        ("free", {"thresholds": "logistic_normal(1, 2)"}, "needs numbers"),
        ("free", {"z": "logistic_normal(1)"}, "suits thresholds only"),
    ],
)
def test_a_misplaced_logistic_normal_is_refused(rule, priors, words):
    with pytest.raises(ogive.ModelError, match=words):
        ogive.lower(ogive.Model("y ~ z", thresholds=rule, priors=priors), survey())


@pytest.mark.parametrize(
    ("backend", "rule"), [("gibbs", "free"), ("gibbs", "pinned"), ("albert-chib", "pinned")]
)
def test_log_gaps_follow_their_prior_without_data(backend, rule):
    design = ogive.lower(ogive.Model("y ~ 1", thresholds=rule), survey(categories=7))
    empty = design.with_cells(Cells(design.cells.row, design.cells.y, 0 * design.cells.count))
    sampled = load_backend(backend).sample(empty, Settings(draws=5000, seed=1)).values
    drawn = draw_prior(design, 20_000, np.random.default_rng(1))[None]
    for values in sampled, drawn:
        variance = np.log(np.diff(reference.thresholds(design, values))).var(axis=-1, ddof=1)
        # Flat thresholds would give pi^2 / 6.
        errors = [errors_of_mean(variance[..., None], x)[0] for x in (1.7**2, np.pi**2 / 6)]
        assert errors[0] < 4 < errors[1]


def test_the_information_stays_positive_near_a_tie():
    design = ogive.lower(ogive.Model("y ~ z", levels=range(1, 13)), survey(categories=10))
    target = Target(design)

    def information(log_gap):
        u = np.full(target.size, -1.0)
        u[design.size - 1] = log_gap
        return Fisher(target)(target.visit(u[None])).diagonal()[: design.size]

    assert information(-36) == pytest.approx(information(-15), rel=1e-3)


def test_thresholds_rounded_to_a_tie_keep_a_finite_density():
    design = ogive.lower(
        ogive.Model("y ~ 1", levels=range(6)), pd.DataFrame({"y": [0, 1, 3, 4, 5]})
    )
    assert np.isfinite(reference.log_density(design, np.array([-1.0, 0.0, 0.0, 0.5, 1.0])))
    assert reference.log_prior(design, np.array([-1.0, 0.1, 0.0, 0.5, 1.0])) == -np.inf
