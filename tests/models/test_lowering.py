"""Responses and formulas: what a table means, and what is refused."""

import numpy as np
import pandas as pd
import pytest
from tables import histograms, movie_model, survey

import ogive
from ogive import DataError, Model, ModelError
from ogive.models import reference
from ogive.models.formula import parse_effects
from ogive.models.outputs import from_user, named, to_user
from ogive.models.reference import draw_prior

GROUPS = ["Q 1", "Q.1", "Q1", "a/b", "NA", "007", "Amélie"]


@pytest.fixture(params=["in memory", "from a file"])
def table(request, tmp_path):
    """Builds a table, and in half the tests sends it through a CSV file."""

    def build(**columns):
        frame = pd.DataFrame(columns)
        if request.param == "in memory":
            return frame
        frame.to_csv(tmp_path / "table.csv", index=False)
        return ogive.read(tmp_path / "table.csv")

    return build


def levels(data, **options):
    return ogive.lower(Model("y ~ 1", **options), data).levels.labels


def test_codings_give_one_posterior_under_the_users_labels(table):
    y, x = np.array([0, 1, 2, 2, 1, 0, 2, 2]), np.arange(8)
    fits = [ogive.fit(Model("y ~ x"), table(y=c, x=x), seed=1) for c in (y, y + 1, y + 1.0)]
    assert all(np.array_equal(fit.values, fits[0].values) for fit in fits)
    assert [fit.names[1] for fit in fits] == ["thresholds[0|1]", *["thresholds[1|2]"] * 2]


@pytest.mark.parametrize(
    "scale", [range(-2, 3), range(1, 11), np.arange(0.5, 5.1, 0.5), range(0, 101, 25)]
)
def test_numeric_levels_keep_their_order_as_text(table, scale):
    texts = [f"{value:g}" for value in scale]
    assert levels(table(y=sorted(texts))) == tuple(texts)


def test_a_single_unseen_level_is_kept(table):
    design = ogive.lower(Model("y ~ 1"), table(y=[1, 2, 4, 5]))
    assert design.levels.labels == tuple("12345") and design.cells.y.tolist() == [0, 1, 3, 4]


def test_declared_levels_need_not_be_seen(table):
    data = table(y=[2, 3, 4] * 5)
    fit = ogive.fit(Model("y ~ 1", levels=[1, 2, 3, 4, 5]), data, seed=1)
    shares = fit.predict(data.head(1)).filter(regex=r"^p_\d$")
    assert fit.idata.posterior["thresholds"].shape[-1] == 4 and shares.shape == (1, 5)
    assert shares.sum(axis=1).item() == pytest.approx(1)


@pytest.mark.parametrize("stray", [9, 99, -9])
def test_a_stray_code_is_named(table, stray):
    data = table(y=[1, 2, 3, stray, 4, 5])
    with pytest.raises(DataError, match=rf"'{stray}' in data row 4.*`missing`.*`levels`"):
        levels(data)
    assert levels(data, missing=[stray]) == tuple("12345")


def test_repeated_labels_are_added_and_said(table):
    data = table(**histograms([1, 2, 3, 4, 5], [1] * 5, [2] * 5).assign(Descrip=["a", "b", "a"]))
    fit = ogive.fit(movie_model(), data, seed=1)
    assert fit.groups()["n"].to_dict() == {"a": 25, "b": 5}
    assert "added to an earlier row" in repr(fit)


def test_default_priors_follow_a_100_point_scale(table):
    rng = np.random.default_rng(1)
    x = rng.normal(size=100)
    data = table(x=x, y=np.clip(np.round(50 + 15 * x + rng.normal(0, 8, 100)), 1, 100))
    slope = (
        ogive.fit(Model("y ~ x", thresholds="fixed", levels=range(1, 101)), data, seed=1)
        .summary()
        .loc["x"]
    )
    assert abs(slope["mean"] - 15) < 3 * slope["sd"] < 3


def test_half_stars_are_reported_in_stars():
    data = pd.DataFrame({"y": np.repeat(np.arange(0.5, 5.1, 0.5), 20)})
    posterior = ogive.fit(ogive.heteroscedastic_probit("y"), data, seed=1).idata.posterior
    assert posterior["thresholds"].values[0, 0, [0, -1]].tolist() == [0.75, 4.75]
    assert float(posterior["mu"].mean()) == pytest.approx(2.75, abs=0.05)


def test_words_need_an_order(table):
    words = ["never", "sometimes", "often"]
    with pytest.raises(DataError, match=r"levels=\['never', 'sometimes', 'often'\]"):
        levels(table(y=words))
    assert levels(table(y=[" Never", "OFTEN", "some times"]), levels=words) == tuple(words)
    assert levels(pd.DataFrame({"y": pd.Categorical(sorted(words), words, ordered=True)})) == tuple(
        words
    )
    with pytest.raises(DataError, match="order"):
        levels(pd.DataFrame({"y": pd.Categorical(words)}))


def test_gaps_are_dropped_and_counted(table):
    y = pd.Series([1, 2, 3, np.nan, None, pd.NA, "", 1, 2, 3], dtype=object)
    design = ogive.lower(Model("y ~ g"), table(y=y, g=[*"ababaaab", None, " "]))
    assert design.source.dropped == {"y": 4, "g": 2}
    assert design.factors["g"].labels == ("a", "b") and len(design.levels) == 3


def test_fits_that_dropped_different_rows_are_not_compared(table):
    data = table(y=[1, 2, 3, 1, 2, 3], x=[1, 2, 3, 4, 5, None])
    with pytest.raises(DataError, match="dropped different rows"):
        ogive.compare({f: ogive.fit(Model(f), data, seed=1) for f in ("y ~ 1", "y ~ x")})


def test_equal_counts_give_the_quartiles(table):
    found = ogive.mle(Model("y ~ 1"), table(y=[1, 2, 3, 4] * 5))
    assert found.coef.tolist() == pytest.approx([-0.6745, 0, 0.6745], abs=1e-4)


def test_higher_ratings_mean_a_positive_slope(table):
    fit = ogive.fit(Model("y ~ x"), table(x=[0, 0, 0, 1, 1, 1], y=[1, 1, 2, 2, 3, 3]), seed=1)
    assert fit.summary().loc["x", "lower"] > 0


def test_separation_is_flagged_and_named(table):
    data = table(x=[0, 0, 0, 1, 1, 1], y=[1, 1, 1, 3, 3, 3])
    slope = ogive.fit(Model("y ~ x"), data, seed=1).summary().loc["x"]
    assert np.isfinite(slope["mean"]) and slope["prior_decides"]
    with pytest.raises(DataError, match=r"separation.*'x'"):
        ogive.mle(Model("y ~ x"), data)
    assert not ogive.fit(Model("y ~ x"), survey(), seed=1).summary()["prior_decides"].any()


@pytest.mark.parametrize("bad", [[7] * 6, [2, 4, 6, 8, 10, 14]], ids=["constant", "duplicate"])
def test_a_useless_predictor_is_named(table, bad):
    with pytest.raises(ModelError, match="'bad'"):
        ogive.lower(Model("y ~ x + bad"), table(y=[1, 2, 3] * 2, x=[1, 2, 3, 4, 5, 7], bad=bad))


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["gibbs", "pymc", "numpyro", "stan", "albert-chib"])
@pytest.mark.filterwarnings("ignore::ogive.ConvergenceWarning")
def test_group_labels_survive(table, backend):
    data = table(**histograms(*[[3, 4, 5, 4, 3]] * 7).assign(Descrip=GROUPS))
    fit = ogive.fit(movie_model(), data, backend, chains=1, draws=20, warmup=20, seed=1)
    labels = fit.groups("Descrip").index.tolist()
    assert sorted(labels) == sorted(GROUPS)
    assert fit.idata.posterior["mu"].coords["Descrip_level"].values.tolist() == labels


def test_unseen_groups(table):
    fit = ogive.fit(Model("y ~ f + (1 | rater)"), survey(), seed=1)
    draws = fit.predict_draws(table(f=["a"] * 4, rater=["new", "new", "other", "r1"]))[..., -1]
    assert np.array_equal(draws[:, 0], draws[:, 1])
    assert abs(np.corrcoef(draws[:, 0], draws[:, 2])[0, 1]) < 0.5
    assert draws[:, 0].std() > 1.3 * draws[:, 3].std()
    with pytest.raises(DataError, match="'zzz'"):
        fit.predict(table(f=["zzz"], rater=["r1"]))


@pytest.mark.parametrize(("centre", "spread"), [(50_000, 300), (0.997, 0.002)])
def test_a_predictors_unit_and_origin_do_not_matter(centre, spread):
    model, data = Model("y ~ z * f + I(z^2) + (1 + z | item)", scale="z"), survey()
    plain, moved = (
        ogive.lower(model, d) for d in (data, data.assign(z=centre + spread * data["z"]))
    )
    values = draw_prior(plain, 5, np.random.default_rng(1)) / 10
    np.testing.assert_allclose(
        *(reference.log_density(d, values) for d in (plain, moved)), rtol=1e-8
    )


@pytest.mark.parametrize("rule", ["free", "pinned"])
def test_coefficients_come_back_in_the_users_units(rule):
    data = survey().head(60)
    design = ogive.lower(Model("y ~ x * z + I(x^2) + f / z", thresholds=rule), data)
    values = draw_prior(design, 1, np.random.default_rng(1))[0]
    b = named(design, to_user(design, values))
    f = np.vstack([np.zeros(2), np.eye(2)])[design.columns["f"]]
    x, z = design.columns["x"], design.columns["z"]
    mu = b.get("Intercept", 0) + f @ b["f"] + b["x"] * x + b["x^2"] * x**2
    mu += (b["z"] + b["x:z"] * x + f @ b["f:z"]) * z
    inside = reference.thresholds(design, values)[1] - reference.predictor(
        design, values, "location"
    )
    np.testing.assert_allclose(b["thresholds"][1] - mu, inside)
    np.testing.assert_allclose(from_user(design, to_user(design, values)), values)


def test_a_users_prior_is_in_the_coefficients_own_units():
    fit = ogive.fit(Model("y ~ x * z", priors={"x": "normal(2, 0.001)"}), survey(), seed=1)
    assert fit.summary().loc["x", "mean"] == pytest.approx(2, abs=0.01)
    assert fit.priors["x"] == "normal(2, 0.001)"


def test_two_categories():
    data = survey(categories=2)
    assert ogive.lower(ogive.proportional_odds("y", "f"), data).thresholds.rule == "free"
    with pytest.raises(ModelError, match="not identified"):
        ogive.lower(ogive.heteroscedastic_probit("y", "f"), data)
    with pytest.raises(ModelError, match=r"'scale\.f' is not identified"):
        ogive.lower(Model("y ~ f", scale="f"), data)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Model("y ~ 0 + f"), "'f' is not identified"),
        (Model("y ~ f", scale="0 + f"), "'scale.f' is not identified"),
        (Model("y ~ f + (1 | f)"), r"SD of '1\|f' is not identified"),
        (Model("y ~ (1 | score)"), "each group has one answer"),
        (Model("y ~ ratr"), "did you mean 'rater'"),
        (Model("y ~ log(z)"), r"log\(z\) is undefined"),
        (Model("y ~ x", priors={"xx": "normal(0, 1)"}), "did you mean 'x'"),
        (Model("y ~ x", priors={"x": "precision_gamma(1, 1)"}), "prior for a sigma"),
        (Model("y ~ x", priors={"thresholds": "uniform"}), "cannot have the prior"),
        (Model("y ~ x", weights="z"), "whole number"),
        (Model("score ~ x", thresholds="pinned"), "400 categories, and over 256 need"),
    ],
)
def test_refusals(model, message):
    with pytest.raises(ogive.OgiveError, match=message):
        ogive.lower(model, survey())


def test_a_large_factor_is_an_index():
    n = 100_000
    data = pd.DataFrame(
        {"g": np.arange(2 * n) // 2, "x": np.arange(2 * n) % 7, "y": np.arange(2 * n) % 3}
    )
    design = ogive.lower(Model("y ~ C(g) + x"), data)
    assert [(t.size, np.shape(t.index)) for t in design.terms] == [(n - 1, (2 * n,)), (1, ())]


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("a * b", "a + b + a:b"),
        ("a / b", "a + a:b"),
        ("(a + b + c)^2", "a + b + c + a:b + a:c + b:c"),
        ("a * b - a:b - 1", "0 + a + b"),
        ("(x || g)", "(1 || g) + (0 + x || g)"),
        ("(1 | a / b)", "(1 | a) + (1 | a:b)"),
        ("~ factor(`a`)", "1 + C(a)"),
    ],
)
def test_formulas_expand_as_in_r(text, same):
    assert parse_effects(text) == parse_effects(same)


@pytest.mark.parametrize(
    "text", ["__import__('os').getcwd()", "x +", "(1 | )", "x y", "eval(x)", "I(x.y())"]
)
def test_a_formula_is_not_python(text):
    with pytest.raises(ModelError):
        Model(f"y ~ {text}")


def test_a_model_file_has_the_same_keys(tmp_path):
    path = tmp_path / "model.toml"
    path.write_text('formula = "y ~ x"\nlevels = [1, 2]\n[priors]\nx = "normal(0, 1)"\n')
    assert Model.from_toml(path) == Model("y ~ x", levels=[1, 2], priors={"x": "normal(0, 1)"})
    path.write_text('formula = "y ~ x"\nlnk = "logit"\n')
    with pytest.raises(ModelError, match="did you mean 'link'"):
        Model.from_toml(path)
