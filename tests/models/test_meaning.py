"""A table is read as its owner meant it: codes and labels, gaps, dates, scales and row order."""

import csv
from datetime import date, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from tables import rdataset, survey

import ogive
from ogive import DataError, Model, ModelError
from ogive.cli import main

WRITERS = {"sav": pyreadstat.write_sav, "dta": pyreadstat.write_dta}
FORMATS = ["csv", "xlsx", "parquet", *WRITERS]


def saved(table, path, labels=None):
    """The table as `read` gives it back. Only SPSS and Stata keep the labels."""
    suffix = path.suffix[1:]
    if suffix in WRITERS:
        WRITERS[suffix](table, path, variable_value_labels=labels)
    else:
        getattr(table, f"to_{suffix.replace('xlsx', 'excel')}")(path, index=False)
    return ogive.read(path)


@pytest.fixture(params=list(WRITERS))
def labelled(request, tmp_path):
    return lambda labels, **columns: saved(
        pd.DataFrame(columns), tmp_path / f"table.{request.param}", labels
    )


def averages(model, table):
    return ogive.fit(model, table, seed=1).groups("g")["average"].tolist()


@pytest.mark.parametrize("missing", [9, "9", "no idea", "No Idea"])
def test_missing_takes_a_code_or_its_label(labelled, missing):
    labels = {"y": {1: "low", 2: "mid", 3: "high", 9: "no idea"}}
    table = labelled(labels, y=[1, 2, 3, 9] * 5).rename(columns={"y": "answer"})
    for levels in None, [1, 2, 3], ["low", "mid", "high"]:
        design = ogive.lower(Model("answer ~ 1", missing=[missing], levels=levels), table)
        assert design.levels.labels == ("low", "mid", "high")
        assert design.source.dropped == {"answer": 5} and not design.source.notes
    with pytest.raises(DataError, match=r"'no idea'.* 9 .*`missing`"):
        ogive.lower(Model("answer ~ 1"), table)


def test_a_label_for_no_answer_at_the_end_of_the_scale_is_refused(labelled):
    table = labelled({"y": {1: "low", 2: "mid", 3: "high", 4: "Don't know"}}, y=[1, 2, 3, 4] * 5)
    with pytest.raises(DataError, match="no answer"):
        ogive.lower(Model("y ~ 1"), table)
    assert len(ogive.lower(Model("y ~ 1", levels=[1, 2, 3, 4]), table).levels) == 4


@pytest.mark.parametrize(
    ("codes", "labels", "average"),
    [
        (range(11), {0: "not at all", 10: "wholly"}, 5.0),
        (range(101), {0: "cold", 100: "warm"}, 50.0),
        ([1, 2, 3], {0: "not asked", 1: "a", 2: "b", 3: "c", 8: "unsure", 9: "refused"}, 2.0),
    ],
)
def test_labelled_answers_are_scored_by_their_codes(labelled, codes, labels, average):
    columns = {"y": [*codes] * 4, "g": np.repeat([*"uv"], 2 * len(codes))}
    model = ogive.proportional_odds("y", "g")
    tables = labelled({"y": labels}, **columns), pd.DataFrame(columns)
    fits = [ogive.fit(model, table, draws=100, seed=1) for table in tables]
    assert np.array_equal(fits[0].values, fits[1].values)
    assert np.average(fits[0].design.levels.scores) == average
    assert fits[0].design.levels.labels[-1] == labels[max(codes)]


def test_a_saved_fit_keeps_the_codes(labelled, tmp_path):
    labels = {"y": {0: "no", 1: "maybe", 2: "yes"}, "g": {1: "north", 2: "south"}}
    table = labelled(labels, y=[0, 1, 2] * 8, g=[1, 2] * 12)
    ogive.fit(Model("y ~ g"), table, seed=1).save(tmp_path / "fit.nc")
    fit = ogive.load(tmp_path / "fit.nc")
    assert fit.groups()["average"].to_dict() == {"north": 1.0, "south": 1.0}
    assert fit.predict({"g": [2]}).iloc[0, -3:].equals(fit.predict({"g": ["south"]}).iloc[0, -3:])


@pytest.mark.parametrize("ages", [range(18, 68), [1, 2, 3, 4, 5] * 10])
def test_a_labelled_code_in_a_predictor(labelled, ages):
    table = labelled({"x": {999: "Refused"}}, y=[1, 2, 3] * 17, x=[*ages, 999])
    for missing in 999, "Refused":
        design = ogive.lower(Model("y ~ x", missing=[missing]), table)
        assert design.source.dropped == {"x": 1} and design.columns["x"].max() == max(ages)
    with pytest.raises(DataError, match=r"999 is labelled 'Refused'.*`missing`"):
        ogive.lower(Model("y ~ x"), table)


def test_a_code_for_the_response_is_not_taken_from_an_ordinary_predictor(labelled):
    labels = {"g": {code: f"region {code}" for code in range(1, 10)}}
    table = labelled(labels, y=[1, 2, 3, 9] * 9, x=np.arange(36) % 13, g=[*range(1, 10)] * 4)
    design = ogive.lower(Model("y ~ x + g", missing=[9]), table)
    assert design.source.dropped == {"y": 9} and len(design.factors["g"]) == 9
    assert "In 'x', '9' is an ordinary value, and was kept." in design.source.notes


@pytest.mark.parametrize("codes", [[7], [7, 8], [7, 8, 9], [-1]])
def test_codes_just_past_the_scale_are_refused(codes):
    table = pd.DataFrame({"y": [1, 2, 3, 4, 5] * 9 + codes * 5})
    with pytest.raises(DataError, match=rf"'{codes[0]}'.*`missing`.*`levels`"):
        ogive.lower(Model("y ~ 1"), table)
    assert len(ogive.lower(Model("y ~ 1", missing=codes), table).levels) == 5


@pytest.mark.parametrize("seen", [[1, 3, 4, 5], [1, 2, 3, 5], [0, *range(2, 9), 10], [-2, 0, 1, 2]])
def test_a_gap_before_a_usual_end_is_a_category(seen):
    design = ogive.lower(Model("y ~ 1"), pd.DataFrame({"y": seen}))
    assert design.levels.scores.tolist() == [*range(seen[0], seen[-1] + 1)]


@pytest.mark.parametrize("code", [-99, 99, 999, -9, 9998])
def test_a_far_code_in_a_predictor_is_refused(code):
    table = survey().assign(z=lambda t: t["z"].clip(-2, 2).mask(t.index < 10, code))
    with pytest.raises(DataError, match=rf"'{code}'.*`missing`.*I\(z\)"):
        ogive.lower(Model("y ~ z"), table)
    assert ogive.lower(Model("y ~ I(z)"), table).terms[0].name == "z"
    fit = ogive.fit(Model("y ~ z", missing=[code]), table, seed=1)
    assert np.array_equal(fit.values, ogive.fit(Model("y ~ z"), table[10:], seed=1).values)
    assert fit.predict({"z": [0, code]})["expected"].isna().tolist() == [False, True]


@pytest.mark.parametrize("separator", ",;")
def test_bare_na_is_a_gap_in_a_file_that_quotes_its_text(tmp_path, separator):
    lines = ['"","y","g"', '"1",1,"NA"', '"2",2,NA', '"3",3,"a,NA,b"', '"4",1,NA', '"5",2,"NA"']
    (tmp_path / "r.csv").write_text("\n".join(lines).replace(",", separator))
    design = ogive.lower(Model("y ~ g"), ogive.read(tmp_path / "r.csv"))
    assert design.source.dropped == {"g": 2}
    assert design.factors["g"].labels == ("NA", "a,NA,b".replace(",", separator))


DAYS = [date(2024, 1, 1) + timedelta(day) for day in range(6)] * 5


@pytest.mark.parametrize(
    "form", ["objects", "csv", "xlsx", "parquet", "dta", "sav", "%d/%m/%Y", "%d %b %Y", "%b %d, %Y"]
)
def test_dates_are_refused_with_both_remedies(tmp_path, form):
    table = pd.DataFrame({"y": [1, 2, 3, 2, 1] * 6, "day": DAYS})
    if "%" in form:
        table["day"] = [day.strftime(form) for day in DAYS]
    elif form != "objects":
        table = saved(table, tmp_path / f"table.{form}")
    with pytest.raises(DataError, match=r"dates.*days since.*C\(day\)"):
        ogive.lower(Model("y ~ day"), table)
    assert len(ogive.lower(Model("y ~ C(day)"), table).factors["day"]) == 6


def graded(difficulties, persons=200):
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(persons, 1)) + rng.logistic(size=(persons, len(difficulties))) / 2
    answers = np.digitize(latent - difficulties, [-1.5, -0.5, 0.5, 1.5]) + 1
    return pd.DataFrame(answers).add_prefix("q")


@pytest.mark.parametrize("side", [1, -1])
def test_an_item_without_an_end_category_keeps_the_scale(side):
    table = graded(side * np.array([-1.2, -0.6, 0.0, 0.4]))
    table["q0"] = table["q0"].clip(*((2, 5) if side > 0 else (1, 4)))
    items = ogive.fit(ogive.item_response("items(q0:q3)"), table, seed=1).items()
    assert items["categories"].tolist() == [5] * 4
    for column in "difficulty", "difficulty_2", "difficulty_3":
        assert (side * items[column]).idxmin() == "q0"


def test_items_with_other_scales_have_their_own():
    table = graded([-1.2, 0, 0, 0, 0]).assign(
        q0=lambda t: t["q0"].clip(2),
        q3=lambda t: (t["q3"] > 3) * 1,
        q4=lambda t: t["q4"].clip(1, 4),
    )

    def sizes(**options):
        model = ogive.item_response("items(q0:q3)" if not options else "items(q0:q4)", **options)
        return ogive.lower(model, table).thresholds.categories.tolist()

    assert sizes() == [5, 5, 5, 2]
    assert sizes(item_levels={"q4": [1, 2, 3, 4]}) == [5, 5, 5, 2, 4]
    with pytest.raises(DataError, match="'q4' also has the answer '4'"):
        sizes(item_levels={"q4": [1, 2, 3]})


@pytest.mark.parametrize("times", [1, 20])
def test_a_category_that_one_arm_never_chose_is_unlikely_but_possible(times):
    counts = np.array([10, 12, 6, 2, 14, 11, 5, 0]) * times
    table = pd.DataFrame({"arm": np.repeat([*"ab"], 4), "y": [1, 2, 3, 4] * 2, "n": counts})
    fit = ogive.fit(Model("y ~ 1", thresholds_by="arm", weights="n"), table, seed=1)
    assert 0 < fit.predict({"arm": ["b"]})["p_4"].item() < 1 / (30 * times)


def test_the_wines_nominal_model_has_rs_aic():
    model = Model("rating ~ contact", link="logit", thresholds_by="temp")
    found = ogive.mle(model, rdataset("ordinal", "wine"))
    assert found.aic == pytest.approx(187.81, abs=0.01)
    assert found.coef[["thresholds[cold: 4|5]", "thresholds[warm: 1|2]"]].tolist() == [
        np.inf,
        -np.inf,
    ]


def test_ids_are_scored_by_their_place():
    counts = [70, 20, 7, 3, 5, 15, 40, 40]
    table = pd.DataFrame({"g": np.repeat([*"ab"], 4), "y": [9, 2, 4, 5] * 2, "n": counts})
    model = Model("y ~ g", levels=[9, 2, 4, 5], weights="n")
    assert averages(model, table) == pytest.approx([1.43, 3.15])


@pytest.mark.slow
def test_the_order_of_the_rows_does_not_change_a_posterior():
    model, soup = Model("SURENESS ~ PROD + (1 + PROD | RESP)"), rdataset("ordinal", "soup")
    tables = soup, soup.sort_values(["PROD", "SURENESS"], ascending=False)
    first, second = (ogive.fit(model, table, draws=100, seed=1) for table in tables)
    assert first.names == second.names and np.array_equal(first.values, second.values)


def test_baselines(tmp_path, capsys):
    def name(table, **options):
        return ogive.mle(Model("y ~ h", **options), table).coef.index[0]

    table = survey().sort_values("h", ascending=False)
    assert name(table) == "h[v]" and name(table, baselines={"h": "v"}) == "h[u]"
    assert name(table.astype({"h": pd.CategoricalDtype([*"vu"])})) == "h[u]"
    for baselines, reason in ({"h": "w"}, "no level 'w'"), ({"f": "a"}, "names 'f'"):
        with pytest.raises(ModelError, match=reason):
            name(table, baselines=baselines)
    table.to_csv(tmp_path / "t.csv")
    assert main(["fit", str(tmp_path / "t.csv"), "y ~ h", "--mle", "--baseline", "h=v"]) == 0
    assert "h[u]" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("fitted", "asked"),
    [
        (["Leeds", "York", "Hull"], "leeds"),
        (["007", "012", "x1"], 7),
        (pd.to_datetime(["2024-01-01", "2024-02-01", "2024-03-01"]), "2024-01-01"),
        (["2024-01-01", "2024-02-01", "2024-03-01"], pd.Timestamp("2024-01-01")),
        ([7, 8, 9], "007"),
    ],
)
def test_another_spelling_is_the_fitted_level(fitted, asked, tmp_path, capsys):
    table = pd.DataFrame({"g": np.repeat(fitted, 10), "y": [1, 2] * 5 + [2, 3] * 10})
    fit = ogive.fit(Model("y ~ (1 | g)"), table, seed=1)
    found, wanted = (fit.predict({"g": [level, "other"]}) for level in (asked, fitted[0]))
    assert found["expected"].equals(wanted["expected"]) and found["new_g"].tolist() == [False, True]

    fit.save(tmp_path / "fit.nc")
    pd.DataFrame({"g": [asked]}).to_csv(tmp_path / "new.csv", index=False)
    main(
        [
            "predict",
            str(tmp_path / "fit.nc"),
            str(tmp_path / "new.csv"),
            "--out",
            str(tmp_path / "o"),
        ]
    )
    [row] = csv.DictReader((tmp_path / "o" / "predictions.csv").open(encoding="utf-8-sig"))
    assert (
        float(row["expected"]) == pytest.approx(wanted["expected"][0]) and row["new_g"] == "False"
    )


@pytest.mark.parametrize(
    ("fitted", "asked", "reason"),
    [
        (["007", "07", "x"], 7, "could be any of"),
        (["2024-01-01", "2024-02-01", "2024-03-01"], "01/02/2024", "dates like"),
    ],
)
def test_a_doubtful_level_is_refused(fitted, asked, reason):
    table = pd.DataFrame({"g": np.repeat(fitted, 10), "y": [1, 2, 3] * 10})
    with pytest.raises(DataError, match=reason):
        ogive.fit(Model("y ~ (1 | g)"), table, seed=1).predict({"g": [asked]})


def test_fits_of_a_table_in_two_orders_are_not_paired():
    one, other = (survey().sort_values(["y", by], ignore_index=True) for by in ("x", "z"))
    first = ogive.fit(Model("y ~ x"), one, seed=1)
    with pytest.raises(DataError, match="different orders"):
        ogive.compare({"x": first, "f": ogive.fit(Model("y ~ f"), other, seed=1)})
    changed = one.assign(x=np.exp(one["x"] / 5), more=1)
    assert len(ogive.compare({"x": first, "exp": ogive.fit(Model("y ~ x"), changed, seed=1)})) == 2


def test_a_label_that_is_merged_down_stands_in_each_row(tmp_path):
    book = openpyxl.Workbook()
    for row in [("g", "y"), ("a", 1), (None, 2), (None, 3), (None, 1), ("b", 2), (None, 3)]:
        book.active.append(row)
    book.active.merge_cells("A2:A5")
    book.save(tmp_path / "table.xlsx")
    assert ogive.read(tmp_path / "table.xlsx")["g"].fillna("").tolist() == [*"aaaab", ""]


def test_a_missing_value_that_matches_nothing_is_noted():
    table = pd.DataFrame({"y": ["no", "yes", "unsure"] * 3})
    model = Model("y ~ 1", levels=["no", "yes"], missing=["unsure", "no opnion"])
    assert "In `missing`, 'no opnion' matched nothing." in ogive.fit(model, table, seed=1).notes


def random_table(rng):
    """A survey with codes for no answer; its value labels; and a model, which may not list them."""
    rows, low, size = 60, rng.integers(2), rng.choice([3, 5, 7])
    code, far = rng.choice([9, 99, -9]), rng.choice([999, -99])
    table = pd.DataFrame(
        {
            "y": low + rng.permutation(rows) % size,
            "x": np.round(rng.normal(size=rows), 2),
            "age": rng.integers(18, 70, rows),
            "g": rng.choice([2, 3, 5], rows),
            "town": rng.choice(["York", "leeds", "Ålesund", "Hull 2"], rows),
        }
    )
    coded = rng.random() < 0.7
    if coded:
        table.loc[rng.choice(rows, 4), "y"], table.loc[rng.choice(rows, 3), "age"] = code, far
    named = range(low, low + size) if rng.random() < 0.5 else [low, low + size - 1]
    labels = {
        "y": {int(k): f"point {rng.integers(1000)}" for k in named} | {int(code): "skipped"},
        "age": {int(far): "withheld"},
        "g": {2: "north", 3: "east", 5: "west", 6: "unused"},
    }
    missing = [code, far][: rng.choice([0, 1, 2, 2, 2])]
    options = {"thresholds": rng.choice(["free", "pinned"]), "missing": missing}
    return table, labels, Model("y ~ x + age + C(g) + (1 | town)", scale="town", **options)


def without_labels(model, table):
    """What a Design holds besides its labels, or the column that is refused."""
    try:
        design = ogive.lower(model, table)
    except DataError as error:
        return str(error).split()[:2]
    arrays = [
        design.levels.scores,
        np.nan_to_num(design.thresholds.known),
        *vars(design.cells).values(),
    ]
    arrays += [x for term in design.terms for x in (term.index, term.x) if x is not None]
    terms = [(term.name, term.size, term.prior) for term in design.terms]
    return [terms, design.source.dropped, design.factors["town"], *(x.tolist() for x in arrays)]


def test_every_format_and_row_order_gives_one_design(tmp_path):
    refused = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        table, labels, model = random_table(rng)
        expected = without_labels(model, table)
        refused += expected[0] == "Column"
        for form, own in [
            *((form, None) for form in FORMATS),
            *((form, labels) for form in WRITERS),
        ]:
            shuffled = table.iloc[rng.permutation(len(table))]
            found = without_labels(model, saved(shuffled, tmp_path / f"table.{form}", own))
            assert found == expected, (seed, form, own)
        other = table.assign(x=table["x"].to_numpy()[::-1])
        assert expected[0] == "Column" or without_labels(model, other) != expected
    assert 0 < refused < 15


@pytest.mark.parametrize("slip", ["LEEDS", "Leeds.", "\uff2ceeds"])
def test_levels_that_look_alike_are_named(slip):
    table = pd.DataFrame({"shop": ["Leeds", "York"] * 6, "y": [1, 2, 3] * 4})
    assert "separate levels" not in " ".join(ogive.fit(Model("y ~ shop"), table).notes)
    table.loc[[0, 2, 4], "shop"] = slip
    [note] = (n for n in ogive.fit(Model("y ~ shop"), table).notes if "separate levels" in n)
    assert f"'{slip}'" in note and "'Leeds'" in note


def test_a_label_survives_an_output_that_lacks_its_letters(tmp_path, monkeypatch):
    table = pd.DataFrame({"shop": ["Köln", "York"] * 6, "y": [1, 2, 3] * 4})
    table.to_csv(tmp_path / "t.csv", index=False)
    with open(tmp_path / "out.txt", "w", encoding="ascii") as out:
        monkeypatch.setattr("sys.stdout", out)
        assert main(["fit", str(tmp_path / "t.csv"), "y ~ shop", "--mle"]) == 0
    assert "K\\xf6ln" in (tmp_path / "out.txt").read_text()
