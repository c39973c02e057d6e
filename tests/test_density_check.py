from types import SimpleNamespace

import numpy as np
import pytest
from tables import movie_model, survey

import ogive
from ogive.backends.base import Density
from ogive.comparisons.density_check import check_density, small_design
from ogive.models.reference import log_density


def backend(jacobian=1.0, tilt=0.0, slope=1.0):
    """SDs and threshold gaps on the log scale, with a fault wherever an option is changed."""

    def density(design):
        logs = list(design.sd_positions.values())
        cuts = np.arange(design.size)[design.threshold_slice]

        def to_canonical(u):
            values = u.copy()
            values[:, logs + list(cuts[1:])] = np.exp(u[:, logs + list(cuts[1:])])
            values[:, cuts] = values[:, cuts].cumsum(axis=1)
            return values

        def logp(u):
            volume = jacobian * u[:, logs].sum(axis=1) + u[:, cuts[1:]].sum(axis=1)
            return 17 + log_density(design, to_canonical(u)) + volume + tilt * np.tanh(u[:, 0])

        def gradient(u):
            steps = 1e-6 * np.eye(design.size)
            return slope * np.array([logp(x + steps) - logp(x - steps) for x in u]) / 2e-6

        return Density(logp, gradient, to_canonical)

    return SimpleNamespace(density=density)


@pytest.fixture(scope="module", params=["probit", "cloglog", "gaussian"])
def crossed(request):
    response, options = "y", {"link": request.param}
    if request.param == "gaussian":
        response, options = "score", {"family": "gaussian"}
    formula = f"{response} ~ x + f + (1 | rater) + (1 + z | item)"
    return ogive.lower(ogive.Model(formula, scale="h", **options), survey(3000, 300, 40))


def test_a_correct_density_passes(crossed):
    assert check_density(crossed, backend()).status == "passed"


@pytest.mark.parametrize("fault", [{"jacobian": 0.0}, {"jacobian": 0.99}, {"tilt": 0.01}])
def test_a_dropped_jacobian_or_a_slight_tilt_fails(crossed, fault):
    assert check_density(crossed, backend(**fault)).status == "failed"


def test_a_wrong_gradient_is_told_apart(crossed):
    assert check_density(crossed, backend(slope=0.9)).status == "wrong gradient"


def test_the_small_design_keeps_the_structure(crossed):
    small = small_design(crossed)
    assert small.size < 40 < crossed.size and small.rows < 15
    for own, full in zip(small.terms, crossed.terms, strict=True):
        assert (own.name, own.prior, own.pooled) == (full.name, full.prior, full.pooled)
        if full.index is not None:
            assert set(own.index) == set(range(own.size + (full.size in full.index)))


def test_few_of_many_threshold_sets_are_kept():
    model = ogive.Model("y ~ (1 | rater)", thresholds_by="item")
    design = ogive.lower(model, survey(2000, items=50))
    small = small_design(design)
    assert 2 <= len(small.thresholds.categories) < 10
    assert (
        small.cells.y < small.thresholds.categories[small.thresholds.row_set[small.cells.row]]
    ).all()


def test_real_backends_are_checked_by_name():
    design = ogive.lower(movie_model(), ogive.movies())
    assert check_density(design, "gibbs").status == "passed"
    assert check_density(design, "albert-chib").status == "none"
