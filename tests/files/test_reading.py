"""Files as people save them: the clean twin's table, or an error that names the cause."""

import json
import shlex

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from tables import movie_model, shared

import ogive
from ogive import DataError, Model, limits
from ogive.cli import main

HEAD = "film,price,low,mid,high\n"
BODY = "Amélie,2.5,1200,30,4\nNA,10.25,5,6000,7\n007,-3,8,9,10\n"
CLEAN = HEAD + BODY
TWIN = pd.DataFrame(
    {
        "film": ["Amélie", "NA", "007"],
        "price": [2.5, 10.25, -3],
        "low": [1200, 5, 8],
        "mid": [30, 6000, 9],
        "high": [4, 7, 10],
    }
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "quoted decimal commas": CLEAN.replace("2.5", '"2,5"').replace("10.25", '"10,25"'),
    "thousands commas": CLEAN.replace("1200", '"1,200"').replace("6000", '"6,000"'),
    "thousands points": EUROPEAN.replace("1200", "1.200").replace("6000", "6.000"),
    "thousands spaces": EUROPEAN.replace("1200", "1\u202f200").replace("6000", "6 000"),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "separate accents": CLEAN.replace("é", "e\u0301"),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "mac line ends": CLEAN.replace("\n", "\r"),
    "title": "Films, by stars\n\n" + CLEAN,
    "padded title": "Films,,,,\nExported:,today,,,\n,,,,\n" + CLEAN,
    "column groups": ",,Votes,,\n" + CLEAN,
    "units": HEAD + ",(EUR),(n),(n),(n)\n" + BODY,
    "blank rows": CLEAN.replace("\n", "\n\n") + ",,,,\n  \n",
    "stray spaces": CLEAN.replace(",", " , ").replace("007", '"007"').replace("2.5", '"2.5"'),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "total row": CLEAN + "Total,,1213,6039,21\n",
    "unnamed total row": CLEAN + ",,1213,6039,21\n",
    "foreign total row": CLEAN + "Yhteensä,9.75,1213,6039,21\n",
    "footnote": CLEAN + "\nSource: our survey\n",
    "qualtrics": HEAD
    + 'Which film?,"What did it\ncost?",A,B,C\n'
    + ",".join(['"{""ImportId"":""QID1""}"'] * 5)
    + f"\n{BODY}",
    "surveymonkey": "film,price,How many?,,\n,Response,low,mid,high\n" + BODY,
}
SCALE = {1: "poor", 2: "fair", 3: "good"}


@pytest.fixture
def read(tmp_path):
    def written(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return ogive.read(path, **options)

    return written


@pytest.fixture
def run(capsys):
    def command(*words):
        code = main([str(word) for word in words])
        out, err = capsys.readouterr()
        return json.loads(out) if code == 0 else err

    return command


@pytest.mark.parametrize("form", FORMS)
def test_a_text_file_gives_its_clean_twin(read, form):
    pd.testing.assert_frame_equal(read(FORMS[form]), TWIN)


@pytest.mark.parametrize("name", ["Müller", "Café", "£5", "São João", "“Ångström” €", "è"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_names_in_a_short_file(read, name, encoding):
    assert read(f"g,y\n{name},1\n".encode(encoding))["g"].item() == name


@pytest.mark.parametrize(
    ("content", "message", "option", "expected"),
    [
        ("g;x\na;7\nb;1.234\n", r"'x' has '1.234' on line 3.*decimal=", {"decimal": ","}, 1234),
        ("g;x\na;7\nb;1,234\n", r"'1,234' on line 3.*--decimal", {"decimal": ","}, 1.234),
        ("g,x\na,7\nb,1.200\n", r"'1.200' on line 3", {"decimal": "."}, 1.2),
        ('g,x\n"1,2",1.234\n', r"'1.234' on line 2", {"decimal": "."}, 1.234),
        ("g,x\na,1\nb,2\nTotal,9\n", r"line 4 says 'Total'.*totals=", {"totals": "keep"}, 9),
        ("g,x\na,1\nSubtotal,1\nb,2\n", r"line 3 says 'Subtotal'", {"totals": "drop"}, 2),
        ("a,b\ng,x\n1,2,3\nh,x\n4,5\n", r"line 3 .* 3 fields.*`header`", {"header": 4}, 5),
        ("g,x\nЃ,1\n".encode("cp1251"), "`encoding`", {"encoding": "cp1251"}, 1),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(
    read, content, message, option, expected
):
    with pytest.raises(DataError, match=message):
        read(content)
    assert read(content, **option)["x"].iloc[-1] == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEAD + "a,1,2,3\n" + BODY, "line 2 .* 4 fields"),
        (HEAD + "Red, White,1,2,3,4\n" + BODY, "line 2 .* 6 fields"),
        (CLEAN + "a\n" + BODY, "line 5 .* 1 fields"),
        ('y,g\n1,a\n2,"b\n3,c\n4,d\n', "quotation mark on line 3"),
        ("y,g\n" + "1,a\n" * 300 + '2,"b\n3,c\n', "quotation mark on line 302"),
        ("", "empty"),
        (HEAD, "no rows"),
        (bytes(100), "not plain text"),
    ],
)
def test_a_broken_file_is_refused(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "parquet", "sav", "dta"])
def test_a_file_of_the_wrong_kind_is_refused(tmp_path, suffix):
    (tmp_path / f"table.{suffix}").write_text(CLEAN, encoding="utf-8")
    with pytest.raises(DataError, match="save it again"):
        ogive.read(tmp_path / f"table.{suffix}")


def test_a_file_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 20)
    with pytest.raises(DataError, match="the limit is"):
        read(CLEAN)


def test_labels_stay_text_and_numbers_have_gaps(read):
    table = read("id,code,y,x\n1.10,007,1,NA\n1.1,7,NA,1.50\n1.2,NA,2,1.5\n1.2,7,3,2\n")
    design = ogive.lower(Model("y ~ x"), table)
    assert design.source.dropped == {"y": 1, "x": 1} and not design.factors
    assert table["id"].tolist() == ["1.10", "1.1", "1.2", "1.2"]
    assert table["code"].tolist() == ["007", "7", "NA", "7"]
    assert read("id\n12345678901234567\n12345678901234568\n")["id"].nunique() == 2


def test_a_long_column_is_read_as_a_short_one_is(read):
    x = np.random.default_rng(1).normal(size=20_000)
    for form in "{!r}", "{:.5f}":
        texts = [form.format(value) for value in x.tolist()]
        assert read("x\n" + "\n".join(texts))["x"].tolist() == list(map(float, texts))
    ids = [f"{a}.{b}" for a in range(1, 2000) for b in range(1, 11)]
    assert read("id\n" + "\n".join(ids))["id"].tolist() == ids


def test_a_repeated_name_is_refused_only_if_it_is_used(read):
    table = read("Y,x,x\n1,1,2\n2,3,4\n")
    assert len(ogive.lower(Model("y ~ 1"), table).levels) == 2
    with pytest.raises(DataError, match="two columns named 'x'"):
        ogive.lower(Model("y ~ x"), table)


def test_an_error_names_the_line_in_the_file(read):
    table = read('Title\n\ny;x;note\n1;1,5;"two\nlines"\n\n2;2,5;\n3;oops;\n1;3,5;\n')
    with pytest.raises(DataError, match=r"'x' has 'oops' in data row 3 \(line 8 of the file\)"):
        ogive.lower(Model("y ~ x"), table)
    with pytest.raises(DataError, match="in data row 2, which"):
        ogive.lower(Model("y ~ x"), table.iloc[1:])


def test_prices_with_a_unit_do_not_become_a_factor(read):
    table = read("y,x\n" + "".join(f"{at % 3},${at}.50\n" for at in range(20)))
    with pytest.raises(DataError, match=r"'\$0.50'.*C\(\)"):
        ogive.lower(Model("y ~ x"), table)


def test_excel(tmp_path):
    path, twin = tmp_path / "book.xlsx", TWIN.assign(price=[1.234, 2.345, 3.456])
    with pd.ExcelWriter(path) as book:
        pd.DataFrame().to_excel(book, sheet_name="Empty")
        twin.to_excel(book, sheet_name="Films", index=False, startrow=2, startcol=1)
        book.sheets["Films"]["A1"] = "A title"
    pd.testing.assert_frame_equal(ogive.read(path), twin)
    with pd.ExcelWriter(path, mode="a") as book:
        twin.head(1).to_excel(book, sheet_name="Other")
    with pytest.raises(DataError, match=r"'Films', 'Other'.*sheet="):
        ogive.read(path)
    for sheet in "Films", 2:
        pd.testing.assert_frame_equal(ogive.read(path, sheet=sheet, decimal=","), twin)


def test_parquet(tmp_path):
    twin = TWIN.assign(y=pd.Categorical(["good", "poor", "fair"], SCALE.values(), ordered=True))
    twin.set_index("film").to_parquet(tmp_path / "table.parquet")
    pd.testing.assert_frame_equal(ogive.read(tmp_path / "table.parquet"), twin)


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_value_labels_give_the_order_and_declared_missing_values_are_gaps(tmp_path, suffix):
    path, gap = tmp_path / f"table.{suffix}", 9 if suffix == "sav" else "a"
    table = pd.DataFrame({"y": [3, 1, gap, 2, 3], "age": [20.5, 31, 44, 50, 61]})
    labels = {"variable_value_labels": {"y": {gap: "refused", **SCALE}}}
    if suffix == "sav":
        pyreadstat.write_sav(table, path, missing_ranges={"y": [gap]}, **labels)
    else:
        pyreadstat.write_dta(table, path, missing_user_values={"y": [gap]}, **labels)
    found = ogive.read(path)
    design = ogive.lower(Model("y ~ age"), found)
    assert design.levels.labels == tuple(SCALE.values()) and design.source.dropped == {"y": 1}
    assert found["y"].dropna().tolist() == ["good", "poor", "fair", "good"]


def test_a_title_row_gives_the_clean_files_fit():
    paths = "data/messy/movies_title_row.csv", "data/tables/movies.csv"
    messy, clean = (ogive.fit(movie_model(), ogive.read(shared(p)), seed=1) for p in paths)
    assert messy.names == clean.names and np.array_equal(messy.values, clean.values)


def test_a_surveymonkey_export_is_fitted_with_what_the_error_says_to_type(run):
    fit = "fit", shared("data/messy/surveymonkey.csv"), "--seed", 1, "--json"
    question = "--response", "Jar Jar Binks", "--group", "Gender"
    order = shlex.split(run(*fit, *question).split("command line,")[1])
    assert order[1:3] == ["Very unfavorably", "Somewhat unfavorably"]
    assert order[-3:] == ["Very favorably", "--missing", "Unfamiliar (N/A)"]

    found = run(*fit, *question, *order, "--contrasts")
    assert {row["Gender"]: row["n"] for row in found["groups"]} == {"Male": 372, "Female": 325}
    assert found["contrasts"][0]["level"] == "Male" and found["contrasts"][0]["p_higher"] < 0.01
    found = run(*fit, "--items", "Han Solo:Yoda", *order)
    ranks = {row["item"]: row["rank"] for row in found["groups"]}
    assert len(ranks) == ranks["Jar Jar Binks"] == 14


@pytest.mark.parametrize(
    ("levels", "missing", "words"),
    [
        (["-1", "0", "1"], ["-9", "-8"], "--levels -1 0 1 --missing -9 -8"),
        (["-1", "0", "1"], ["-9", "-8"], "--levels -1,0,1 --missing -9,-8"),
        (
            ["No, sir", "No", "Yes"],
            ["No, n/a"],
            "--levels 'No, sir' No Yes --missing 'No, n/a'",
        ),
    ],
)
def test_levels_on_the_command_line(run, tmp_path, levels, missing, words):
    pd.DataFrame({"y": (levels + missing) * 3}).to_csv(tmp_path / "y.csv", index=False)
    found = run("fit", tmp_path / "y.csv", "y ~ 1", *shlex.split(words), "--seed", 1, "--json")
    assert found["levels"] == levels and found["dropped"] == {"y": 3 * len(missing)}


def test_a_fit_says_which_lines_were_skipped(run, tmp_path):
    (tmp_path / "films.csv").write_text("Films\n" + FORMS["total row"], encoding="utf-8")
    found = run("fit", tmp_path / "films.csv", "counts(low:high) ~ 1", "--seed", 1, "--json")
    assert found["notes"][0].startswith("7,273 answers")
    assert "Skipped the totals on line 6." in found["notes"]


def test_the_table_can_be_changed(tmp_path):
    (path := tmp_path / "plain.csv").write_text("whole,gaps,word\n1,2,a\n20,,b\n3,NA,c\n")
    table = ogive.read(path)
    assert [dtype.kind for dtype in table.dtypes] == ["i", "f", "O"]
    table.loc[0, "whole"], table.loc[1, "gaps"] = 7, 8
    assert table["whole"].tolist() == [7, 20, 3] and table["gaps"].sum() == 10
