"""Exported folders run without ogive, as they are and once they are edited."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray
from clock import UNLIMITED
from cmdstanpy import CmdStanModel
from montecarlo import errors_of_mean
from tables import histograms, movie_model, survey

import ogive
from ogive.backends import NUTS_BACKENDS
from ogive.cli import main
from ogive.stan.build import executable
from ogive.stan.install import find_cmdstan

SURVEY = survey(150, raters=12)
MODEL = ogive.Model("y ~ x + f + (1 | rater)")
WITHOUT_OGIVE = "import runpy, sys; sys.modules['ogive'] = None; runpy.run_path('run.py')"
# What adds the slope of z, with the prior normal(0, 1), to each program.
EDITS = {
    "stan": {
        "\ndata {\n": "\ndata {\n  array[150] real z_data;\n",
        "\nparameters {\n": "\nparameters {\n  real z;\n",
        "\n  f ~": "\n  z ~ normal(0, 1);\n  f ~",
        "location = ": "location = z * to_vector(z_data) + ",
    },
    "pymc": {"location = ": 'location = pm.Normal("z", 0, 1) * np.array(data["z_data"]) + '},
    "numpyro": {
        "def model(": "def model(z_data, ",
        "location = ": 'location = numpyro.sample("z", dist.Normal(0, 1)) * z_data + ',
    },
}


def run(folder):
    environment = os.environ | {"CMDSTAN": str(find_cmdstan())}
    command = [sys.executable, "-c", WITHOUT_OGIVE]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return folder / "draws.nc"


@pytest.mark.slow
@pytest.mark.parametrize("backend", NUTS_BACKENDS)
def test_an_export_runs_alone_to_the_fits_posterior(backend, tmp_path):
    program = ogive.export(MODEL, SURVEY, tmp_path, backend)[0]
    assert program.read_text() == ogive.source(MODEL, SURVEY, backend)
    external = {"exported": run(tmp_path)}
    options = {"external": external, "seed": 1, "budget": UNLIMITED}
    assert ogive.validate(MODEL, SURVEY, ["gibbs"], **options).verdict == "agree"
    other = ogive.Model(MODEL.formula, link="logit")
    assert ogive.validate(other, SURVEY, ["gibbs"], **options).verdict == "disagree"


@pytest.mark.slow
@pytest.mark.parametrize("backend", NUTS_BACKENDS)
def test_a_term_can_be_added_by_editing_the_text(backend, tmp_path):
    table = SURVEY.assign(z=SURVEY["z"] + SURVEY["score"] / 2)
    program = ogive.export(MODEL, table, tmp_path, backend)[0]
    text = program.read_text()
    for old, new in EDITS[backend].items():
        assert old in text
        text = text.replace(old, new)
    program.write_text(text)
    data = json.loads((tmp_path / "data.json").read_text())
    data["z_data"] = table["z"].iloc[pd.read_csv(tmp_path / "rows.csv")["row"]].tolist()
    (tmp_path / "data.json").write_text(json.dumps(data))
    with xarray.open_datatree(run(tmp_path)) as tree:
        slope = tree["posterior"]["z"].to_numpy()[..., None]
    larger = ogive.Model(f"{MODEL.formula} + z", priors={"z": "normal(0, 1)"})
    expected = ogive.fit(larger, table, draws=20_000, seed=1).summary().loc["z", "mean"]
    assert errors_of_mean(slope, expected) < 4 < errors_of_mean(slope, 1.05 * expected)


def test_rows_lead_back_to_the_table(tmp_path):
    films = histograms((4, 0, 9, 7, 4), (2, 3, 5, 9, 11)).iloc[::-1]
    ogive.export(movie_model(), films, tmp_path / "counts")
    counts = np.array(json.loads((tmp_path / "counts" / "data.json").read_text())["counts"])
    rows = pd.read_csv(tmp_path / "counts" / "rows.csv")
    assert len(rows) == 9
    for row in rows.itertuples():
        assert counts[row.observation - 1, row.category - 1] == films[row.column].iloc[row.row]

    table = SURVEY.assign(n=np.arange(150) % 3)
    ogive.export(ogive.Model("y ~ x", weights="n"), table, tmp_path / "answers", "pymc")
    answers = json.loads((tmp_path / "answers" / "data.json").read_text())["y"]
    rows = pd.read_csv(tmp_path / "answers" / "rows.csv")
    assert (table["y"].iloc[rows["row"]] - 1).tolist() == answers and len(answers) == 150


def test_the_recipe_of_the_first_release_still_gives_our_parameters(tmp_path):
    program, data, parameters, *_ = ogive.export_stan(MODEL, SURVEY, tmp_path)
    stan = CmdStanModel(exe_file=executable(program.read_text()))
    draws = stan.sample(data, chains=1, seed=1, show_progress=False).draws_pd()
    rows = pd.read_csv(parameters, dtype={"stan": str})
    terms = draws.assign(**{"1": 1.0})[rows["stan"]] * rows["weight"].to_numpy()
    ours = terms.T.groupby(rows["parameter"].to_numpy()).sum().T
    assert not (rows["transform"] == "exp").any()
    fit = ogive.fit(MODEL, SURVEY, draws=20_000, seed=1)
    ours = ours[fit.names].to_numpy()[None]
    assert errors_of_mean(ours, fit.values.mean(axis=(0, 1))).max() < 4
    assert errors_of_mean(ours, fit.canonical.mean(axis=0)).max() > 4


def test_the_command_writes_strict_json_and_spares_its_input(tmp_path, capsys):
    SURVEY.to_csv(tmp_path / "survey.csv", index=False)
    words = ["export", str(tmp_path / "survey.csv"), "y ~ x", "--out"]
    assert main([*words, str(tmp_path)]) == 0
    assert "model.stan" in capsys.readouterr().out
    data = json.loads((tmp_path / "data.json").read_text(), parse_constant=pytest.fail)
    assert len(data["y"]) == 150
    assert main([*words, str(tmp_path / "jax"), "--backend", "numpyro"]) == 0
    assert "numpyro.sample" in (tmp_path / "jax" / "model.py").read_text()
    assert main([*words, str(tmp_path / "none"), "--backend", "gibbs"]) == 2
    assert main([*words, str(tmp_path), "--backend", "pymc"]) == 2
    assert "holds a model.stan" in capsys.readouterr().err
    table = shutil.copy(tmp_path / "survey.csv", tmp_path / "parameters.csv")
    assert main(["export", str(table), "y ~ x", "--out", str(tmp_path)]) == 2
    assert table.read_text() == (tmp_path / "survey.csv").read_text()


def test_an_edited_program_is_not_replaced(tmp_path):
    for _ in range(2):
        program = ogive.export(ogive.Model("y ~ x"), SURVEY, tmp_path)[0]
    program.write_text("mine")
    with pytest.raises(ogive.OgiveError, match="changed since"):
        ogive.export(ogive.Model("y ~ x"), SURVEY, tmp_path)
    assert program.read_text() == "mine"
