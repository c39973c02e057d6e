"""Tables that users have and examples do not: unused levels, odd types, lopsided designs."""

import numpy as np
import pandas as pd
import pytest
from tables import survey

import ogive
from ogive import DataError, Model, ModelError
from ogive.models.lowering import lower
from ogive.text import table_text

pytestmark = pytest.mark.filterwarnings("ignore::ogive.ConvergenceWarning")
TRUTH = {"thresholds": [2, 3, 4], "x": 0.3}


def quick(formula, data, **options):
    return ogive.fit(Model(formula, **options), data, chains=1, draws=100, seed=1)


def test_an_unused_level_does_not_pass_for_the_baseline():
    data = survey()
    plain = quick("y ~ f", data.assign(f=pd.Categorical(data.f, list("abc"))))
    spare = quick("y ~ f", data.assign(f=pd.Categorical(data.f, list("zabqc"))))
    pd.testing.assert_frame_equal(spare.groups(), plain.groups())
    pd.testing.assert_frame_equal(spare.effects(), plain.effects())


def test_effects_start_from_a_level_with_answers():
    data = survey().sort_values("f").assign(n=lambda table: 1 * (table.f != "a"))
    changes = quick("y ~ f", data, weights="n").effects().index.unique("change")
    assert changes.tolist() == ["a vs b", "c vs b"]


def test_groups_hold_an_interacting_factor_at_its_overall_shares():
    data = survey()
    data = data[(data.f != "b") | (data.h == "u") | (data.index % 5 == 0)]
    fit = quick("score ~ f * h", data, family="gaussian")
    shares = data.h.value_counts(normalize=True)
    for level, mu in fit.groups("f").mu.items():
        cells = fit.predict(pd.DataFrame({"f": level, "h": shares.index})).expected
        assert mu == pytest.approx(cells.to_numpy() @ shares.to_numpy())


def test_a_nested_group_has_its_own_effect():
    data = survey().assign(rater=lambda table: table.h + table.rater)
    fit = quick("y ~ (1 | h / rater)", data)
    means = fit.summary()["mean"]
    for rater, mu in fit.groups("rater").mu.items():
        parent = rater[0]
        assert mu == pytest.approx(means[f"1|h[{parent}]"] + means[f"1|h:rater[{parent}:{rater}]"])


@pytest.mark.parametrize(
    ("fitted", "given"),
    [([False, True], [0, 1]), ([False, True], ["FALSE", "true"]), ([0, 1], [False, True])],
)
def test_another_spelling_is_not_a_new_group(fitted, given):
    data = survey()
    fit = quick("y ~ (1 | g)", data.assign(g=np.where(data.x > 10, *fitted)))
    found, expected = (fit.predict({"g": g}).drop(columns="g") for g in (given, fitted))
    pd.testing.assert_frame_equal(found, expected)


def test_long_ids_are_predicted_as_themselves():
    data = survey().assign(g=lambda table: 2**60 + (table.x > 10))
    expected = quick("y ~ C(g)", data).predict({"g": [2**60, 2**60 + 1]}).expected
    assert expected[1] > expected[0] + 0.3


def test_single_precision_levels_keep_their_labels():
    data = pd.DataFrame({"y": np.array([0.1, 0.2, 0.3], np.float32)})
    assert lower(Model("y ~ 1", levels=[0.1, 0.2, 0.3]), data).cells.y.tolist() == [0, 1, 2]


def test_malformed_tables_are_refused():
    for data in {"y": 1}, pd.DataFrame({("y", ""): [1, 2]}):
        with pytest.raises(DataError, match="column"):
            lower(Model("y ~ 1"), data)


def test_the_remedy_for_an_empty_combination_works():
    data = survey().sort_values(["f", "h"]).query("f != 'a' or h != 'u'")
    with pytest.raises(ModelError, match="combinations have no rows"):
        lower(Model("y ~ f * h"), data)
    assert lower(Model("y ~ f:h"), data).terms[0].size == 4


def test_simulated_words_can_be_fitted_again():
    data, model = survey(), Model("y ~ x")
    data["y"] = pd.Categorical.from_codes(data.y - 1, list("dcba"), ordered=True)
    again = ogive.mle(model, ogive.simulate(model, data, TRUTH, seed=1))
    assert abs(again.coef["x"] - TRUTH["x"]) < 4 * again.se["x"]


def test_an_empty_response_is_simulated():
    model = Model("y ~ x", levels=[1, 2, 3, 4])
    assert set(ogive.simulate(model, survey().assign(y=np.nan), TRUTH, seed=1).y) == {1, 2, 3, 4}


@pytest.mark.parametrize(
    "options", [{"parameters": [1]}, {"parameters": TRUTH | {"x": "a"}}, {"seed": -1}]
)
def test_bad_arguments_of_simulate_are_refused(options):
    with pytest.raises(ModelError, match="Give"):
        ogive.simulate(Model("y ~ x"), survey(), **options)


def test_printed_estimates_keep_their_digits_in_any_unit():
    table = pd.DataFrame({"mean": [49997.6, 0.4685], "lower": [2e-6, 1.5], "mu": [1e-6, 3e-6]})
    assert {"49,997.6", "0.4685", "2.000e-06", "3.000e-06"} <= set(table_text(table).split())


def test_simulate_matches_labelled_values_to_their_levels():
    data, model = survey(), Model("y ~ 0 + f", thresholds="fixed")
    for order in "abc", "cba":
        mu = pd.Series({"a": 1, "b": 2, "c": 4})[list(order)]
        made = ogive.simulate(model, data, {"mu": mu, "sigma": 0.01}, seed=1)
        assert made.y.tolist() == data.f.map(mu).tolist()


def test_simulate_does_not_ignore_other_pinned_thresholds():
    given = {"thresholds": [0, 2, 9], "mu": 2, "sigma": 1}
    with pytest.raises(ModelError, match=r"1\.5, any, 3\.5"):
        ogive.simulate(Model("y ~ 1", thresholds="pinned"), survey(), given)


def test_booleans_stay_booleans():
    data = pd.DataFrame({"y": [True, False] * 4, "b": [True, None, False, True] * 2})
    assert lower(Model("y ~ b"), data).factors["b"].labels == ("False", "True")
    assert ogive.simulate(Model("y ~ 1"), data, {"thresholds": -9}, seed=1).y.mean() == 1


def test_mle_names_a_category_whose_rows_have_no_weight():
    data = pd.DataFrame({"y": [1, 2, 3], "n": [4, 5, 0]})
    with pytest.raises(DataError, match="Nobody chose '3'"):
        ogive.mle(Model("y ~ 1", weights="n"), data)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("formula", ["y ~ film", "y ~ film + year"])
def test_a_rank_depends_on_no_baseline_and_no_origin(formula, order):
    counts = {"lone": [0, 0, 0, 1, 0], "good": [5, 10, 30, 70, 85], "fair": [20, 40, 80, 40, 20]}
    rows = [(film, y + 1) for film, own in counts.items() for y in np.repeat(range(5), own)]
    table = pd.DataFrame(rows[::order], columns=["film", "y"])
    table["year"] = np.random.default_rng(0).normal(2015, 1, len(table))
    groups = ogive.fit(ogive.Model(formula), table, seed=1).groups("film")
    assert groups["rank"].to_dict() == {"good": 1, "lone": 2, "fair": 3}
    assert groups["rank_mu"].to_dict() == {"good": 1, "fair": 2, "lone": 3}
    assert groups["mu_relative"] @ groups["n"] == pytest.approx(0, abs=1e-6)


def test_codes_for_no_answer_are_not_taken_for_values():
    table = pd.DataFrame({"y": [1, 2, 3, 4, 5, -1] * 3, "price": [*range(17), -99]})
    with pytest.raises(ogive.DataError, match=r"'-1'.*`missing`"):
        ogive.lower(ogive.Model("y ~ 1"), table)
    with pytest.raises(ogive.DataError, match=r"'price' has '-99' in data row 18"):
        ogive.lower(ogive.Model("y ~ price", missing=[-1]), table.assign(y=table["y"].abs()))
    model = ogive.Model("y ~ price", missing=[-1, 9], levels=range(1, 7))
    assert "Nobody chose '6'." in ogive.fit(model, table[:-1], seed=1).notes


def test_simulate_finds_the_response_as_a_fit_does():
    exact, folded = (ogive.simulate(Model(f"{y} ~ x"), survey(), seed=1) for y in "yY")
    pd.testing.assert_frame_equal(folded, exact)
