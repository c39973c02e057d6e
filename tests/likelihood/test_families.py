"""Maximum likelihood for the other families and terms, against R's answers and by brute force."""

import json
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special
from tables import rdataset, research_survey, stem_cells

import ogive
from ogive import DataError, Model, ModelError
from ogive.cli import main

R = json.loads(Path(__file__).with_name("r_families.json").read_text())
STEM = {"weights": "n", "baselines": {"belief": "moderate"}, "family": "adjacent", "link": "logit"}
HOUSING = {
    "weights": "Freq",
    "levels": ["Low", "Medium", "High"],
    "baselines": {"Infl": "Low", "Type": "Tower", "Cont": "Low"},
    "family": "sequential",
    "link": "logit",
}
SATISFACTION = "Sat ~ Infl + Type + Cont"
STEPWISE = {
    "stem_adjacent": Model("support ~ belief", **STEM),
    "stem_adjacent_cs": Model("support ~ cs(belief)", **STEM),
    "housing_sequential_cs": Model("Sat ~ Infl + Type + cs(Cont)", **HOUSING),
    "housing_adjacent": Model(SATISFACTION, **HOUSING | {"family": "adjacent"}),
} | {
    f"housing_sequential_{link}": Model(SATISFACTION, **HOUSING | {"link": link})
    for link in ("logit", "probit", "cloglog")
}


def wine(formula="temp + contact", **options):
    model = Model(f"rating ~ {formula}", **{"link": "logit"} | options)
    return ogive.mle(model, rdataset("ordinal", "wine"))


def our_name(theirs, model, labels):
    name, _, step = theirs.partition(":")
    between = step and "|".join(labels[int(step) - 1 : int(step) + 1])
    if name == "threshold":
        return f"thresholds[{between}]"
    column = next(column for column in model.columns() if name.startswith(column))
    term = f"cs({column}, {between})" if step else column
    return f"{term}[{name.removeprefix(column)}]"


@pytest.mark.parametrize("case", STEPWISE)
def test_sequential_and_adjacent_fits_are_vgams(case):
    model, theirs = STEPWISE[case], R[case]
    found = ogive.mle(model, stem_cells() if "stem" in case else rdataset("MASS", "housing"))
    names = [our_name(name, model, found.design.levels.labels) for name in theirs["coef"]]
    assert found.loglik == pytest.approx(theirs["loglik"], abs=0.01)
    assert found.parameters == theirs["parameters"] == len(found.coef)
    assert found.coef[names].tolist() == pytest.approx(list(theirs["coef"].values()), abs=0.002)
    # VGAM's are from the expected information.
    assert found.se[names].tolist() == pytest.approx(list(theirs["se"].values()), rel=0.03)


def test_cs_in_the_cumulative_family_is_clms_nominal():
    found, theirs = wine("temp + cs(contact)"), R["wine_nominal"]
    steps = "1|2", "2|3", "3|4", "4|5"
    names = [f"thresholds[{x}]" for x in steps] + [f"cs(contact, {x})[yes]" for x in steps]
    names, signs = [*names, "temp[warm]"], np.repeat([1, -1, 1], [4, 4, 1])
    assert found.loglik == pytest.approx(theirs["loglik"], abs=0.01)
    assert [*found.coef[names] * signs] == pytest.approx([*theirs["coef"].values()], abs=0.002)
    assert [*found.se[names]] == pytest.approx([*theirs["se"].values()], rel=0.01)


@pytest.mark.parametrize("structure", ["equidistant", "symmetric"])
def test_structured_thresholds_are_clms(structure):
    found, theirs = wine(thresholds=structure), R[f"wine_{structure}"]
    cuts, errors = (x.filter(like="thresholds").to_numpy() for x in (found.coef, found.se))
    own = (
        [cuts[0], *np.diff(cuts)]
        if structure == "equidistant"
        else [*cuts[1:3], *np.diff(cuts)[::2]]
    )
    *thresholds, temp, contact = theirs["coef"].values()
    expected = thresholds + thresholds[-1:] * (len(own) - len(thresholds))
    assert own == pytest.approx(expected, abs=0.002)
    assert found.coef[["temp[warm]", "contact[yes]"]].tolist() == pytest.approx(
        [temp, contact], abs=0.002
    )
    assert errors[int(structure == "symmetric")] == pytest.approx(
        next(iter(theirs["se"].values())), rel=0.01
    )
    assert found.aic == pytest.approx(2 * theirs["parameters"] - 2 * theirs["loglik"], abs=0.02)


def test_a_natural_spline_has_rs_knots_and_likelihood():
    table = rdataset("ISLR", "Wage")
    levels = sorted(table["education"].unique())
    found = ogive.mle(
        Model("education ~ ns(age, 4) + jobclass", link="logit", levels=levels), table
    )
    assert found.loglik == pytest.approx(R["wage_spline"]["loglik"], abs=0.01)
    assert [*found.design.terms[0].coding.variables[0].knots[1:-1]] == R["wage_spline"]["knots"]
    # Beyond the data it goes on as a straight line.
    far = pd.DataFrame({"age": [80, 85, 90], "jobclass": table["jobclass"].iloc[0]})
    log_odds = special.logit(found.predict(far)[f"p_{levels[0]}"])
    assert np.diff(log_odds, 2) == pytest.approx(0, abs=1e-8) and np.ptp(log_odds) > 1e-3


def test_every_distinct_value_as_a_category_is_orms():
    table, theirs = rdataset("MASS", "Boston"), R["boston_continuous"]
    levels = sorted(table["medv"].unique())
    found = ogive.mle(Model("medv ~ rm + lstat + crim", link="logit", levels=levels), table)
    assert found.loglik == pytest.approx(theirs["loglik"], abs=0.01)
    assert found.coef[list(theirs["coef"])].to_dict() == pytest.approx(theirs["coef"], abs=0.002)


@pytest.mark.parametrize(("term", "other"), [("temp", "contact"), ("contact", "temp")])
def test_likelihood_ratios_are_clms(term, other):
    larger = {"nominal": wine(f"{other} + cs({term})"), "scale": wine(scale=term)}
    for name, df in ("nominal", 3), ("scale", 1):
        row = ogive.likelihood_ratio({"large": larger[name], "small": wine()}).loc["large"]
        assert row["statistic"] == pytest.approx(R["wine_tests"][name][term], abs=0.002)
        assert row["df"] == df and row["p_value"] == special.chdtrc(df, row["statistic"])


def test_a_level_without_an_end_of_the_scale_has_infinite_effects():
    found = wine("contact + cs(temp)")
    assert found.coef["cs(temp, 1|2)[warm]"] == found.coef["thresholds[4|5]"] == np.inf
    assert found.se[["contact[yes]", "cs(temp, 2|3)[warm]"]].between(0.4, 1.2).all()
    predicted = found.predict(pd.DataFrame({"temp": ["warm"], "contact": ["no"]})).iloc[0]
    assert predicted["p_1_upper"] < 1e-4 < 0.1 < predicted["p_3_lower"]
    contrast = found.contrasts("temp").iloc[0]
    assert np.isnan(contrast["mu"]) and contrast["expected_lower"] > 0
    assert found.groups("temp")["rank"].tolist() == [2, 1]


def test_only_nested_fits_are_tested(tmp_path, capsys):
    chain = {"even": wine("temp", thresholds="equidistant"), "free": wine("temp"), "both": wine()}
    assert ogive.likelihood_ratio(chain)["df"].tolist()[1:] == [2, 1]
    assert len(ogive.likelihood_ratio({"metric": wine(thresholds="fixed"), "free": wine()})) == 2
    for other in wine("temp + C(judge)"), wine(link="probit"), wine(family="adjacent"):
        with pytest.raises(ModelError, match="not a special case"):
            ogive.likelihood_ratio({"contact": wine("contact"), "other": other})
    rdataset("ordinal", "wine").to_csv(path := tmp_path / "wine.csv", index=False)
    formulas = "rating ~ temp + contact", "rating ~ temp + cs(contact)"
    assert main(["compare", str(path), *formulas, "--link", "logit", "--mle", "--json"]) == 0
    row = json.loads(capsys.readouterr().out)["likelihood_ratio"][1]
    assert row["statistic"] == pytest.approx(R["wine_tests"]["nominal"]["contact"], abs=0.002)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_monotonic_maximum_is_the_best_of_all_mergers_that_keep_order(sign):
    table = research_survey(rows=300)
    table["grade"] = sign * (np.digitize(table["x"], [8, 10, 12]) + table["grade"]) // 2
    steps, found = np.unique(table["grade"], return_inverse=True)[1], []
    table["grade"] = steps = np.choose(steps, [0, 2, 1, 3])
    for rises in product([0, 1], repeat=3):
        merged = table.assign(grade=np.cumsum([0, *rises])[steps])
        fit = ogive.mle(Model("y ~ z" + " + C(grade)" * any(rises)), merged)
        if abs(np.sign(np.diff(fit.coef.filter(like="grade"), prepend=0)).sum()) == sum(rises):
            found.append(fit.loglik)
    own = ogive.mle(Model("y ~ z + mo(grade)"), table)
    assert own.loglik == pytest.approx(max(found), abs=1e-5)
    assert own.loglik < ogive.mle(Model("y ~ z + C(grade)"), table).loglik - 0.1
    assert np.sign(own.coef["mo(grade)[3]"]) == sign
    pairs = own.contrasts("grade")
    assert (pairs["mu"] == 0).any() and (pairs["mu_upper"] > pairs["mu_lower"]).all()


def test_arithmetic_and_offsets_are_those_of_ready_made_columns():
    table = research_survey().eval("ratio = z / x**2").eval("logged = log(x + 1)")
    written = ogive.mle(Model("y ~ I(z / x ** 2) + log(x + 1) + offset(0.5 * z)"), table)
    ready = ogive.mle(Model("y ~ ratio + logged + z", priors={"z": "constant(0.5)"}), table)
    assert written.coef.index[:2].tolist() == ["I(z over x^2)", "log(x+1)"]
    assert written.coef.tolist() == pytest.approx(ready.coef.tolist(), abs=1e-5)


def test_sampling_weights_come_near_svyolr():
    table, theirs = rdataset("carData", "CES11"), R["ces_survey"]
    options = {"levels": ["not", "notvery", "somewhat", "very"], "baselines": {"urban": "urban"}}
    model = Model("importance ~ gender + urban", link="logit", sampling_weights="weight", **options)
    coef, se = (np.array(list(theirs[key].values())) for key in ("coef", "se"))
    assert ogive.mle(model, table).coef.tolist() == pytest.approx(coef, abs=0.002)
    fit = ogive.fit(model, table, seed=1)
    summary = fit.summary().loc[fit.names]
    assert (abs(summary["mean"] - coef) < se / 4).all() and (
        abs(summary["sd"] / se - 1) < 0.15
    ).all()
    assert "no strata or clusters" in repr(fit)
    by_province = ogive.mle(replace(model, formula="importance ~ urban + province"), table)
    assert "weights differ by 'province'" in repr(by_province)
    assert by_province.groups("province")["n"].sum() == len(table)
    unweighted = ogive.mle(replace(model, sampling_weights=None), table)
    assert (abs(unweighted.coef - coef) > se / 4).any()
    with pytest.raises(DataError, match="`sampling_weights`"):
        ogive.lower(replace(model, sampling_weights=None, weights="weight"), table)


def test_what_has_no_maximum_is_named():
    table = research_survey()
    with pytest.raises(ModelError, match=r"cannot penalise 's\(x\)'"):
        ogive.mle(Model("y ~ s(x)"), table)
    with pytest.raises(DataError, match=r"At 'b' nobody chose '2'"):
        ogive.mle(Model("y ~ cs(f)"), table.query("f != 'b' or y != 2"))
