import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from montecarlo import errors_of_mean
from tables import histograms, movie_model, survey

import ogive
from ogive.cli import main
from ogive.models.outputs import parameter_names, to_user
from ogive.stan.build import executable
from ogive.stan.install import find_cmdstan

SURVEY = survey(150)
MODEL = ogive.Model("y ~ x * f + (1 + z | item)", scale="h")
HISTOGRAMS = histograms((4, 6, 9, 7, 4), (2, 3, 5, 9, 11))


def in_our_units(folder, draws):
    """The recipe that the docs give. `draws` has a column for each of Stan's outputs."""
    rows = pd.read_csv(folder / "parameters.csv", dtype={"stan": str})
    terms = draws.assign(**{"1": 1.0})[rows["stan"]] * rows["weight"].to_numpy()
    ours = terms.T.groupby(rows["parameter"].to_numpy()).sum().T
    logged = rows.loc[rows["transform"] == "exp", "parameter"].unique().tolist()
    ours[logged] = np.exp(ours[logged])
    return ours


@pytest.mark.parametrize(("model", "table"), [(MODEL, SURVEY), (movie_model(), HISTOGRAMS)])
def test_the_table_turns_stans_outputs_into_ours(model, table, tmp_path):
    ogive.export_stan(model, table, tmp_path)
    design = ogive.lower(model, table)
    values = np.random.default_rng(0).normal(size=(3, design.size))
    sds, first = len(design.sd_positions), design.threshold_slice.start
    outputs = {
        "coefficient": values[:, : first - sds],
        "sd": values[:, first - sds : first],
        "threshold": design.thresholds.complete(values[:, first:]),
    }
    draws = pd.DataFrame(
        {f"{name}[{at}]": x for name, all_ in outputs.items() for at, x in enumerate(all_.T, 1)}
    )
    ours = in_our_units(tmp_path, draws)[parameter_names(design)]
    np.testing.assert_allclose(ours, to_user(design, values), atol=1e-12)


@pytest.mark.skipif(find_cmdstan() is None, reason="needs CmdStan")
def test_cmdstan_runs_the_export_to_our_posterior(tmp_path):
    model = ogive.Model("y ~ x + f", thresholds="pinned")
    ogive.export_stan(model, SURVEY, tmp_path)
    program = executable((tmp_path / "model.stan").read_text())
    words = ["sample", "random", "seed=1", "data", "file=data.json", "output", "file=0.csv"]
    subprocess.run([program, *words], cwd=tmp_path, check=True, capture_output=True)
    draws = pd.read_csv(tmp_path / "0.csv", comment="#")
    draws.columns = draws.columns.str.replace(r"\.(\d+)", r"[\1]", regex=True)
    fit = ogive.fit(model, SURVEY, draws=20_000, seed=1)
    ours = in_our_units(tmp_path, draws)[fit.names].to_numpy()[None]
    assert errors_of_mean(ours, fit.values.mean(axis=(0, 1))).max() < 4
    assert errors_of_mean(ours, fit.canonical.mean(axis=0)).max() > 4


def test_the_command_writes_strict_json_and_spares_its_input(tmp_path, capsys):
    SURVEY.to_csv(tmp_path / "survey.csv", index=False)
    assert main(["export", str(tmp_path / "survey.csv"), "y ~ x", "--out", str(tmp_path)]) == 0
    assert "model.stan" in capsys.readouterr().out
    data = json.loads((tmp_path / "data.json").read_text(), parse_constant=pytest.fail)
    assert sum(data["count"]) == 150
    table = shutil.copy(tmp_path / "survey.csv", tmp_path / "parameters.csv")
    assert main(["export", str(table), "y ~ x", "--out", str(tmp_path)]) == 2
    assert table.read_text() == (tmp_path / "survey.csv").read_text()


def test_an_edited_program_is_not_replaced(tmp_path):
    for _ in range(2):
        program = ogive.export_stan(ogive.Model("y ~ x"), SURVEY, tmp_path)[0]
    program.write_text("mine")
    with pytest.raises(ogive.OgiveError, match="changed since"):
        ogive.export_stan(ogive.Model("y ~ x"), SURVEY, tmp_path)
    assert program.read_text() == "mine"


def test_python_users_get_the_pymc_and_numpyro_models():
    import jax
    from numpyro import handlers

    model = ogive.Model("y ~ x")
    assert {"x", "thresholds"} <= set(ogive.pymc_model(model, SURVEY).named_vars)
    with jax.enable_x64(True):
        function = handlers.substitute(
            ogive.numpyro_model(model, SURVEY),
            substitute_fn=lambda site: (
                np.zeros(site["fn"].shape()) if "raw" in site["name"] else None
            ),
        )
        assert handlers.trace(function).get_trace()["thresholds"]["value"].shape == (3,)
