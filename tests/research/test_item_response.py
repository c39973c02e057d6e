"""Item response: its tables, its guard against reversed items, and partial votes."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import viewing_guides
from tables import rdataset
from viewing_guides import GUIDES, MODEL, PRIORS, simulated_votes

import ogive
from ogive.backends import gibbs
from ogive.cli import main
from ogive.models.outputs import parameter_names
from ogive.models.reference import log_density
from ogive.results.groups import cell_scores
from ogive.results.items import totals

NAMES = list("abcde")
SHARPNESS = np.array([0.8, 1.2, 1.6, 2.0, 2.5])
CUTS = [[0.5], [-0.5], [-1, 0.5], [-1, 0, 1], [0.0]]


def answers(persons, seed=0):
    """Items of two to four categories, with a tenth of the answers missing; and the traits."""
    rng = np.random.default_rng(seed)
    trait = rng.normal(size=persons)
    latent = trait[:, None] + rng.logistic(size=(persons, 5)) / SHARPNESS
    table = pd.DataFrame({n: np.digitize(latent[:, at], CUTS[at]) for at, n in enumerate(NAMES)})
    return table.mask(rng.random(table.shape) < 0.1), trait


def test_simulated_parameters_are_recovered():
    table, trait = answers(400)
    fit = ogive.fit(ogive.item_response(NAMES), table, seed=1)
    items, persons = fit.items(), fit.persons()
    assert items["categories"].tolist() == [2, 2, 3, 4, 2]
    assert items["total"].tolist() == table.sum().tolist()
    assert persons["total"].tolist() == table.sum(axis=1).tolist()
    for name, truth in ("discrimination", SHARPNESS), ("difficulty", list(map(np.mean, CUTS))):
        assert (abs(items[name] - truth) / items[f"{name}_sd"]).max() < 3
        assert (abs(items[name] - truth[::-1]) / items[f"{name}_sd"]).max() > 3
    covered = (persons["trait_lower"] < trait) & (trait < persons["trait_upper"])
    assert abs(covered.mean() - 0.95) < 3 * np.sqrt(0.95 * 0.05 / 400)
    # The last item's curve passes one half at its difficulty.
    x, y = fit.item_curves("e").axes[0].lines[0].get_data()
    assert np.interp(0.5, y, x) == pytest.approx(items.loc["e", "difficulty"], abs=0.02)


def test_long_and_wide_tables_lower_alike():
    wide = answers(30)[0]
    long = wide.reset_index(names="who").melt("who", var_name="what", value_name="y")
    first = ogive.lower(ogive.item_response(NAMES), wide)
    second = ogive.lower(ogive.item_response("y", person="who", item="what"), long)
    values = np.sort(np.random.default_rng(0).normal(size=first.size))
    assert parameter_names(first)[-8:] == parameter_names(second)[-8:]
    assert log_density(first, values) == pytest.approx(log_density(second, values))


@pytest.mark.parametrize(
    ("response", "options", "words"),
    [
        ("y", {"person": "who"}, "`item`"),
        (NAMES, {"item": "what"}, "leave out"),
        (NAMES, {"weights": "n"}, "own answers"),
        (["a"], {}, "two or more"),
    ],
)
def test_a_muddled_layout_is_refused(response, options, words):
    with pytest.raises(ogive.ModelError, match=words):
        ogive.item_response(response, **options)


@pytest.mark.parametrize(
    ("span", "declared", "blamed", "remedy"),
    [
        ("A1:A5", [], "Item 'A1' runs", ["A1"]),
        ("A1:A3", [], "Item 'A1' runs", ["A1"]),
        ("A1:A5", ["A1", "A2"], "Item 'A2' runs", ["A1"]),
        ("C1:C5", ["c4"], "Item 'C5' runs", ["C4", "C5"]),
        ("C1:C5", [], "Items 'C4', 'C5' run", ["C4", "C5"]),
    ],
)
def test_reversed_items_alone_are_named(span, declared, blamed, remedy):
    table = rdataset("psych", "bfi")
    with pytest.raises(ogive.DataError, match=blamed) as refusal:
        ogive.lower(ogive.item_response(f"items({span})", reverse=declared), table)
    assert f"reverse={remedy}" in str(refusal.value)
    ogive.lower(ogive.item_response(f"items({span})", reverse=remedy), table)


def test_noise_in_a_small_table_is_not_refused():
    rng, model = np.random.default_rng(0), ogive.item_response(GUIDES)
    for _ in range(100):
        table = pd.DataFrame(rng.random((22, 11)) < rng.uniform(0.05, 0.95, 11), columns=GUIDES)
        ogive.lower(model, table)
    table = pd.DataFrame(np.arange(22)[:, None] > np.arange(5, 16), columns=GUIDES)
    with pytest.raises(ogive.DataError, match="Item 'guide F' runs"):
        ogive.lower(model, table.assign(**{"guide F": ~table["guide F"]}))


def test_a_total_of_true_and_false_counts_the_trues():
    table = pd.DataFrame({"a": [True, False, True], "b": [False, False, True]})
    design = ogive.lower(ogive.item_response(["a", "b"], reverse=["b"]), table)
    assert totals(design, "person")["total"].tolist() == [2, 1, 1]


def test_partial_votes_are_categories_and_unanimity_stays_finite():
    votes = simulated_votes(1)[0].assign(**{"guide K": 1.0})
    votes.loc[0, GUIDES] = 1.0
    fit = ogive.fit(MODEL, votes, seed=1)
    items, persons = fit.items(), fit.persons()
    assert items["categories"].tolist() == votes[GUIDES].nunique().clip(lower=2).tolist()
    given, films = votes.set_index("film")[GUIDES], votes["film"]
    np.testing.assert_allclose(persons.loc[films, "total"], given.sum(axis=1))
    np.testing.assert_allclose(fit.groups("film").loc[films, "average"], given.mean(axis=1))
    assert persons.loc["film 1", "rank"] == 1
    assert persons["trait"].abs().max() < 4
    assert items.loc["guide K", "difficulty_rank"] == 11
    assert items.loc["guide K", "prior_decides"]


def test_imputation_draws_one_bar_for_each_item():
    table = pd.DataFrame({"a": [0, 0.3, 0.3, 0.8, 1, np.nan], "b": [0.3] * 6})
    tables = ogive.impute(ogive.item_response(["a", "b"]), table, 400, seed=1)
    a, b = np.array(tables).T
    assert np.isnan(a[5]).all()
    assert (np.diff(a[:5], axis=0) >= 0).all()
    expected = table["a"][:5].to_numpy()
    assert (
        abs(a[:5].mean(axis=1) - expected) <= 3 * np.sqrt(expected * (1 - expected) / 400)
    ).all()
    assert (a[1] != b[1]).any()
    with pytest.raises(ogive.DataError, match="from 0 to 1"):
        ogive.impute(ogive.item_response(["a", "b"]), 2 * table)


def test_pooling_judges_each_fit_alone():
    model = ogive.Model("counts(a, b) ~ 1")
    tables = pd.DataFrame({"a": [10], "b": [90]}), pd.DataFrame({"a": [90], "b": [10]})
    low, high = (ogive.fit(model, table, seed=1) for table in tables)
    pooled = ogive.pool([low, high])
    assert pooled.converged
    assert not ogive.Fit(model, low.design, pooled.draws, "gibbs", 1).converged
    assert pooled.summary()["sd"].item() > 1 > 4 * low.summary()["sd"].item()
    stuck = replace(high, draws=replace(high.draws, values=np.ones_like(high.draws.values)))
    assert "those at '1' failed" in ogive.pool([low, stuck]).status
    with pytest.raises(ogive.ModelError, match="cross-validate each"):
        ogive.compare({"pooled": pooled, "one": pooled})
    with pytest.raises(ogive.ModelError, match="different models"):
        ogive.pool([low, replace(high, model=replace(model, link="logit"))])


@pytest.mark.slow
def test_gibbs_is_calibrated(tmp_path):
    def stretched(design, settings):
        return 3 * gibbs.sample(design, settings).values

    at = np.arange(8)
    table = pd.DataFrame({"a": at % 2, "b": at % 3})
    model = ogive.item_response(["a", "b"], priors={"thresholds": "normal(0, 1.5)"})
    for backend, runs, wrong in ("gibbs", 40, False), (stretched, 15, True):
        with ThreadPoolExecutor(1) as executor:
            where = {"executor": executor, "store": tmp_path / str(runs)}
            found = ogive.calibrate(model, table, backend, runs=runs, seed=1, **where)
        assert (found.verdict == "miscalibrated") == wrong


def test_the_command_ranks_a_long_table(tmp_path, capsys):
    votes = simulated_votes(1)[0].melt("film", var_name="guide", value_name="vote")
    votes.to_csv(path := tmp_path / "votes.csv", index=False)
    words = f"--response vote --person film --item guide --seed 1 --json --quiet --out {tmp_path}"
    priors = [f"--prior={name}={prior}" for name, prior in PRIORS.items()]
    assert main(["items", str(path), *words.split(), *priors]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert [row["guide"] for row in printed["items"]] == GUIDES
    assert sum(row["total"] for row in printed["persons"]) == pytest.approx(votes["vote"].sum())
    assert (tmp_path / "item_curves.png").stat().st_size > 10_000


def test_the_example_says_that_it_is_simulated(tmp_path, capsys):
    viewing_guides.main([str(tmp_path / "guides.png"), "--tables", "2"])
    printed = capsys.readouterr().out
    assert printed.startswith("These votes are simulated.")
    assert [float(r) > 0.6 for r in re.findall(r"true standing: (\S+)", printed)] == [True, True]


def test_an_item_that_skips_a_category_keeps_its_scores():
    votes = pd.DataFrame({"a": [0, 0, 1, 1, 1, 0], "b": [0, 0.3, 0.5, 1, 1, 0.3]})
    design = ogive.lower(ogive.item_response(["a", "b"]), votes)
    assert cell_scores(design) @ design.cells.count == pytest.approx(votes.sum().sum())
