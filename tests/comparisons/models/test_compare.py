from functools import cache

import numpy as np
import pytest
from tables import survey

import ogive
from ogive.backends.base import Draws
from ogive.comparisons.models.ranking import stacking_weights
from ogive.comparisons.sampling import storable, stored_draws

TABLE = survey(600)


def fitted(formula, table=TABLE, draws=20, **options):
    return ogive.fit(ogive.Model(formula, **options), table, draws=draws, seed=0)


@cache
def fits():
    formulas = {"none": "y ~ 1", "factor": "y ~ f", "both": "y ~ x + f"}
    return {name: fitted(formula, draws=1000) for name, formula in formulas.items()}


def test_models_with_different_cells_are_paired_answer_by_answer():
    table = ogive.compare(fits())
    assert table.index[0] == "both" and table["elpd"].is_monotonic_decreasing
    rows = {name: fit.loo().pointwise.to_numpy() for name, fit in fits().items()}
    for name, own in rows.items():
        gap = own - rows["both"]
        assert table.loc[name, "elpd_diff"] == pytest.approx(gap.sum())
        assert table.loc[name, "se_diff"] == pytest.approx(np.sqrt(600 * gap.var(ddof=1)))
    assert table["weight"].sum() == pytest.approx(1) and table.loc["both", "weight"] > 0.8
    assert table["converged"].all() and not table["high_k"].any()
    assert table.loc["both", "p_loo"] == pytest.approx(6, abs=1)


def test_an_unconverged_fit_is_marked():
    with pytest.warns(ogive.ConvergenceWarning, match="'short': NOT CONVERGED"):
        table = ogive.compare({"long": fits()["none"], "short": fitted("y ~ 1")})
    assert table["converged"].to_dict() == {"long": True, "short": False}


@pytest.mark.parametrize("apart", [0.3, 0.003])
def test_stacking_finds_the_mixture_that_made_the_data(apart):
    shares = np.array([[0.5 + apart, 0.5 - apart], [0.5 - apart, 0.5 + apart], [0.1, 0.1]])
    weights = stacking_weights(np.log(shares), 1e6 * np.array([0.3, 0.7, 0]) @ shares)
    assert weights == pytest.approx([0.3, 0.7, 0], abs=1e-3)


@pytest.mark.parametrize(
    ("formula", "table", "options", "reason"),
    [
        ("y ~ x", TABLE.assign(x=TABLE.x.mask(TABLE.index < 3)), {}, "3 with no 'x'"),
        ("y ~ 1", TABLE[:-1], {}, "different data"),
        ("y ~ 1", TABLE.assign(y=5 - TABLE.y), {}, "different data"),
        ("y ~ 1", TABLE.assign(n=2), {"weights": "n"}, "different data"),
        ("y ~ 1", TABLE, {"levels": [1, 2, 3, 4, 5]}, "different categories"),
        ("y ~ 1", TABLE, {"family": "gaussian"}, "thresholds='fixed'"),
    ],
)
def test_fits_that_answer_different_questions_are_refused(formula, table, options, reason):
    with pytest.raises(ogive.OgiveError, match=reason):
        ogive.compare({"a": fits()["none"], "b": fitted(formula, table, **options)})


def test_the_metric_model_with_fixed_thresholds_is_comparable():
    metric = fitted("y ~ 1", draws=200, thresholds="fixed")
    assert len(ogive.compare({"ordinal": fits()["none"], "metric": metric})) == 2


def test_fits_need_names():
    with pytest.raises(ogive.ModelError, match="by name"):
        ogive.compare(list(fits().values()))


def test_draws_that_are_kept_on_disk_keep_the_samplers_statistics(tmp_path):
    draws = Draws(np.ones((2, 5, 3)), 1.0, thinning=3, stats={"energy": np.ones((2, 5))})
    np.savez(tmp_path / "draws.npz", allow_pickle=False, **storable(draws))
    with np.load(tmp_path / "draws.npz") as arrays:
        np.testing.assert_equal(vars(stored_draws(dict(arrays))), vars(draws))
