"""What is refused as unidentified or improper, and what only looks so."""

import numpy as np
import pandas as pd
import pytest
from montecarlo import errors_of_mean
from tables import survey

import ogive
from ogive import Model, ModelError

SURVEY = survey().assign(twice=lambda table: 2 * table["x"], row=lambda table: table.index)
POOLED = Model("y ~ 1 + (1 | g)", scale="(1 | g)", family="gaussian")
UNPOOLED = Model("y ~ 0 + g", scale="0 + g", family="gaussian")
SHARED_MEAN = Model("y ~ 1", scale="(1 | g)", family="gaussian")


@pytest.mark.parametrize(
    ("formula", "scale", "priors"),
    [
        ("y ~ x + z", "0 + h", {}),
        ("y ~ x + z", "0 + h", {"z": "constant(0)"}),
        ("y ~ x + twice", "0 + h", {"twice": "constant(1)"}),  # The slope of x takes it up.
        ("y ~ 0 + f", "0 + h", {"f": "constant(1)"}),  # The thresholds do.
        ("y ~ x", "0 + h + z", {"scale.z": "constant(0.5)"}),
        ("y ~ x", "0 + h + (1 | rater)", {"sd": "constant(1)"}),
        ("y ~ x + (1 | row)", "0 + h", {"sd": "constant(1)"}),
        ("y ~ f + (1 | f)", "0 + h", {"sd": "constant(1)"}),
    ],
)
def test_a_constant_that_gives_no_unit_leaves_the_scale_unidentified(formula, scale, priors):
    with pytest.raises(ModelError, match=r"'scale\.h' is not identified"):
        ogive.lower(Model(formula, scale=scale, priors=priors), SURVEY)


@pytest.mark.parametrize(
    ("formula", "priors"),
    [("y ~ x + z", {"z": "constant(0.5)"}), ("y ~ x + (1 | rater)", {"sd": "constant(1)"})],
)
def test_a_constant_that_gives_a_unit_frees_every_sigma(formula, priors):
    design = ogive.lower(Model(formula, scale="0 + h", priors=priors), SURVEY)
    assert design.terms[-1].size == SURVEY["h"].nunique()


def spectra(rows=150, bands=60):
    """Smooth curves with a trace of noise, and a response that depends on them."""
    rng, at = np.random.default_rng(0), np.linspace(0, 1, bands)
    peaks = np.exp(-(((at - np.linspace(0, 1, 6)[:, None]) / 0.3) ** 2))
    x = rng.normal(size=(rows, 6)) @ peaks + 3e-6 * rng.normal(size=(rows, bands))
    table = pd.DataFrame(x).add_prefix("x")
    return table.assign(y=x[:, 5] - x[:, 40] + rng.normal(size=rows)), " + ".join(table)


def test_nearly_dependent_predictors_give_the_exact_posterior():
    table, terms = spectra()
    x = np.column_stack([np.ones(len(table)), table.drop(columns="y")])
    assert 1e6 < np.linalg.cond(x) < 1e8
    priors = {"location": "normal(0, 2)", "Intercept": "normal(0, 2)", "scale": "constant(0)"}
    fit = ogive.fit(Model(f"y ~ {terms}", family="gaussian", priors=priors), table, seed=1)
    exact = np.linalg.solve(x.T @ x + np.eye(x.shape[1]) / 4, x.T @ table["y"])
    assert fit.converged and errors_of_mean(fit.values, exact).max() < 4
    assert errors_of_mean(fit.values, 0).max() > 4


@pytest.mark.parametrize("kept_as", [np.float64, np.float32])
@pytest.mark.parametrize("factor", ["", " + g"], ids=["dense", "sparse"])
def test_dependence_to_within_rounding_is_refused_by_name(kept_as, factor):
    table = survey(900)
    table["sum"] = (table["x"] / 3 + table["z"]).astype(kept_as).astype(float)
    table["g"] = [f"g{row // 3}" for row in table.index]
    with pytest.raises(ModelError, match="'sum' is not identified: it repeats 'x', 'z';"):
        ogive.lower(Model(f"y ~ x + z{factor} + sum"), table)


def test_exact_dependence_is_found_among_near_ones():
    table, terms = spectra()
    table["sum"] = table["x3"] + table["x50"]
    with pytest.raises(ModelError, match="'sum' is not identified: it repeats 'x3', 'x50';"):
        ogive.lower(Model(f"y ~ {terms} + sum", family="gaussian"), table)


def with_ties(groups, answers, tied, equal):
    """Groups of varied `answers`, after `tied` groups that each give one answer `equal` times."""
    rng = np.random.default_rng(0)
    y = [np.full(equal, 3.0)] * tied
    y += [3 + rng.normal() + rng.normal(size=answers) for _ in range(groups)]
    names = np.repeat([f"g{at}" for at in range(len(y))], list(map(len, y)))
    return pd.DataFrame({"g": names, "y": np.concatenate(y)})


@pytest.mark.parametrize(
    ("model", "table", "tied"),
    [
        (POOLED, with_ties(220, 3, 80, 3), "80 of the 300"),
        (POOLED, with_ties(39, 20, 1, 25), "1 of the 40"),
        (SHARED_MEAN, with_ties(20, 5, 8, 5), "8 of the 28"),
        (UNPOOLED, with_ties(5, 8, 1, 40), "1 of the 6"),
    ],
)
def test_groups_of_equal_answers_are_named_as_the_cause(model, table, tied):
    message = f"In {tied} groups .*'g0'.* all the same.* sigma collapses to 0.* ordinal model"
    for refusing in ogive.fit, ogive.kfold, lambda *_: ogive.compare_grid({"m": model}, table):
        with pytest.raises(ModelError, match=message):
            refusing(model, table)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "table"),
    [
        (POOLED, with_ties(60, 3, 3, 2)),
        (SHARED_MEAN, with_ties(60, 3, 1, 2)),
        (Model("y ~ (1 | g)", family="gaussian"), with_ties(20, 3, 20, 3)),
        (
            Model("y ~ (1|g)", scale="(1|g)", family="gaussian", priors={"sd": "half_normal(0.1)"}),
            with_ties(20, 3, 8, 3),
        ),
    ],
)
def test_ties_that_the_rest_or_the_prior_holds_still_fit(model, table):
    assert ogive.fit(model, table, seed=1).converged


@pytest.mark.filterwarnings("ignore::ogive.ConvergenceWarning")
def test_a_few_ties_in_an_unpooled_group_are_fitted_rightly_or_flagged():
    """Five spare ties move log sigma down by five prior variances, into a narrow funnel."""
    fits = [ogive.fit(UNPOOLED, with_ties(5, 8, 2, 6), seed=seed) for seed in range(1, 5)]
    sound = [fit for fit in fits if fit.converged]
    assert len(sound) > len(fits) / 2
    for fit in sound:
        [prior] = (term.prior for term in fit.design.terms if term.parameter == "scale")
        at = fit.names.index("sigma[g0]")
        draws, ess = np.log(fit.values[..., at]), fit.summary()["ess_bulk"]["sigma[g0]"]
        error = draws.std() / ess**0.5
        assert abs(draws.mean() - (prior.loc - 5 * prior.scale**2)) < 4 * error
        assert abs(draws.mean() - (prior.loc - 6 * prior.scale**2)) > 4 * error
