"""Maximum likelihood against R's ordinal::clm. This is the evidence for the shared lowering."""

import numpy as np
import pytest
from scipy import sparse
from tables import movie_model, rdataset, reference_json, survey, wine_slopes, wines

import ogive
from ogive import Model
from ogive.data import STARS
from ogive.models.matrices import inverse_diagonal


def case(name):
    data, link = name.split("_")[:2]
    if data == "movies":
        model = Model(f"{STARS} ~ movie", link=link, baselines={"movie": "The Whole Truth"})
        return model, ogive.movies().rename(columns={"Descrip": "movie"})
    if data == "housing":
        options = {"levels": ["Low", "Medium", "High"], "weights": "Freq"}
        options["baselines"] = {"Infl": "Low", "Type": "Tower", "Cont": "Low"}
        return Model("Sat ~ Infl + Type + Cont", link=link, **options), rdataset("MASS", "housing")
    table, columns = wines().copy(), wines().columns[:11]
    table[columns] = (table[columns] - table[columns].mean()) / table[columns].std()
    return Model(
        f"quality ~ {wine_slopes()}", link=link, scale="alcohol" if "scale" in name else "1"
    ), table


def r_name(name):
    if name == "scale.alcohol":
        return "alcohol.1"
    return (
        name.removeprefix("thresholds").replace("[", "").rstrip("]")
        if "[" in name
        else name.replace(" ", ".")
    )


@pytest.mark.parametrize(
    "name",
    [
        *("movies_probit", "movies_logit", "wine_logit", "wine_probit_scale_alcohol"),
        *(f"housing_{link}" for link in ("logit", "probit", "cloglog", "cauchit")),
    ],
)
def test_matches_clm(name):
    expected, found = reference_json("r_ordinal")[name], ogive.mle(*case(name))
    assert found.loglik == pytest.approx(expected["loglik"], abs=0.01)
    assert found.coef.rename(r_name).to_dict() == pytest.approx(expected["coef"], abs=0.002)
    assert found.se.rename(r_name).to_dict() == pytest.approx(expected["se"], rel=0.01)
    assert found.aic == pytest.approx(2 * len(expected["coef"]) - 2 * expected["loglik"], abs=0.02)


def test_matches_clm_with_pinned_thresholds():
    expected = reference_json("r_ordinal")["movies_probit_scale_pinned"]
    found = ogive.mle(movie_model(), ogive.movies())
    assert found.loglik == pytest.approx(expected["loglik"], abs=0.01)
    films = found.design.factors["Descrip"].labels
    wanted = [expected[name][film] for name in ("mu", "sigma") for film in films]
    wanted += expected["thresholds"][1:3]
    assert found.coef.tolist() == pytest.approx(wanted, abs=0.002)


def test_gaussian_is_least_squares():
    data = survey()
    found = ogive.mle(Model("score ~ x * z", family="gaussian"), data)
    design = np.column_stack([np.ones(len(data)), data["x"], data["z"], data["x"] * data["z"]])
    coef, squares = np.linalg.lstsq(design, data["score"])[:2]
    variance = squares.item() / len(data)
    assert found.coef.tolist() == pytest.approx([*coef, variance**0.5], abs=1e-5)
    se = np.sqrt(variance * np.diag(np.linalg.inv(design.T @ design)))
    assert found.se.tolist()[:4] == pytest.approx(se, rel=1e-4)


def test_loglog_mirrors_cloglog():
    data = survey()
    up = ogive.mle(Model("y ~ x", link="cloglog"), data)
    down = ogive.mle(Model("y ~ x", link="loglog"), data.assign(y=5 - data["y"]))
    assert (down.loglik, down.coef["x"]) == pytest.approx((up.loglik, -up.coef["x"]), abs=1e-5)


def test_group_terms_are_refused():
    with pytest.raises(ogive.ModelError, match="group term"):
        ogive.mle(Model("y ~ (1 | rater)"), survey())


@pytest.mark.parametrize("shared", [0, 3])
def test_the_inverse_diagonal_of_many_groups_is_that_of_the_dense_inverse(shared):
    rng = np.random.default_rng(0)
    groups = sparse.block_diag(
        [sparse.coo_array(rng.normal(size=(6, rng.integers(1, 4)))) for _ in range(200)]
    )
    x = np.hstack([groups.toarray(), rng.normal(size=(1200, shared))])
    x = x[:, rng.permutation(x.shape[1])]
    found = inverse_diagonal(sparse.csr_array(x.T @ x))
    np.testing.assert_allclose(found, np.linalg.inv(x.T @ x).diagonal(), rtol=1e-9)
