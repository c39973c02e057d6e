from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import ndtr
from tables import movie_model, survey

import ogive
from ogive.backends.base import Density
from ogive.comparisons.samplers.density_check import check_density
from ogive.comparisons.samplers.small_design import small_design
from ogive.models.outputs import from_user, parameter_names, to_user
from ogive.models.reference import log_density, log_prior


def in_user_units(design, user):
    """The density of a program that knows only the raw columns and the parameters' names."""
    names, cells = parameter_names(design), design.cells
    mu = np.zeros((len(user), design.rows))
    for term in design.terms:
        x = 1.0
        for part in term.coding.parts:
            column = design.columns[part.variables[0].column]
            x = x * (column - term.coding.grouped * np.average(column, weights=design.row_counts))
        for name, code in term.coding.only:
            x = x * (design.columns[name] == code)
        for row in range(design.rows):
            labels = [design.factors[f].labels[design.columns[f][row]] for f in term.coding.factors]
            name = f"{term.name}[{':'.join(labels)}]" if labels else term.name
            if name in names:
                mu[:, row] += user[:, names.index(name)] * np.broadcast_to(x, design.rows)[row]
    cuts = np.pad(user[:, design.threshold_slice], [(0, 0), (1, 1)], constant_values=np.inf)
    cuts[:, 0] = -np.inf
    lower, upper = (cuts[:, cells.y + side] - mu[:, cells.row] for side in (0, 1))
    shares = ndtr(upper) - ndtr(lower)
    return np.log(shares) @ cells.count + log_prior(design, from_user(design, user))


def backend(jacobian=1.0, tilt=0.0, slope=1.0, user_units=False):
    """SDs and threshold gaps on the log scale, with a fault wherever an option is changed."""

    def density(design):
        logs = list(design.sd_positions.values())
        cuts = np.arange(design.size)[design.threshold_slice]

        def constrained(u):
            values = u.copy()
            values[:, logs + list(cuts[1:])] = np.exp(u[:, logs + list(cuts[1:])])
            values[:, cuts] = values[:, cuts].cumsum(axis=1)
            return values

        def to_canonical(u):
            return from_user(design, constrained(u)) if user_units else constrained(u)

        def logp(u):
            own = (in_user_units if user_units else log_density)(design, constrained(u))
            volume = jacobian * u[:, logs].sum(axis=1) + u[:, cuts[1:]].sum(axis=1)
            return 17 + own + volume + tilt * np.tanh(u[:, 0])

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


@pytest.mark.parametrize("origin", [0, 2000])
@pytest.mark.parametrize(
    "terms", ["x", "x * f + (1 | item)", "x * z + f * h", "f + x:f", "x + (1 + x + h || rater)"]
)
def test_a_program_in_the_users_units_passes_by_from_user(terms, origin):
    table = survey()
    design = ogive.lower(ogive.Model(f"y ~ {terms}"), table.assign(x=table["x"] + origin))
    assert check_density(design, backend(user_units=True)).status == "passed"
    assert check_density(design, backend(user_units=True, tilt=0.01)).status == "failed"


@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("x * item + log(x) + (1 | rater / h)", {"scale": "z + f", "thresholds": "pinned"}),
        ("x + (1 + f | rater)", {"thresholds_by": "item"}),
        ("x:item + z", {"priors": {"z": "constant(1)"}}),
    ],
)
def test_the_small_design_describes_its_own_rows(terms, options):
    small = small_design(ogive.lower(ogive.Model(f"y ~ {terms}", **options), survey(2000)))
    for name, factor in small.factors.items():
        assert set(small.columns[name]) == set(range(len(factor)))
    assert len(set(parameter_names(small))) == small.size
    values = np.random.default_rng(0).normal(size=(3, small.size))
    np.testing.assert_allclose(from_user(small, to_user(small, values)), values)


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
