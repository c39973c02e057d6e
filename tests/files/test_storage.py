import json
from dataclasses import fields
from functools import cache
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray
from tables import histograms, movie_model, survey

import ogive
from ogive.files import storage

LABELS = ["Q 1", "Q.1", "Q1", "a/b", "NA", "007", "Amélie"]
SURVEY = survey(200, items=7)
TABLE = SURVEY.assign(item=SURVEY["item"].map(lambda name: LABELS[int(name[1:])])).rename(
    columns={"x": "km/h", "item": "film / show", "z": "draw"}
)
FORMAT_1 = Path(__file__).with_name("format-1.nc")
CASES = {
    "awkward names": (
        ogive.Model("y ~ `km/h` * f + draw + (1 + draw | `film / show`)", scale="h"),
        TABLE,
    ),
    "histograms": (movie_model(), histograms((4, 6, 9, 7, 4), (2, 3, 5, 9, 11))),
    "gaussian": (
        ogive.Model("score ~ log(x) + sigma", family="gaussian", priors={"log(x)": "constant(1)"}),
        SURVEY.rename(columns={"z": "sigma"}),
    ),
    "items": (ogive.Model("y ~ (1 | rater)", thresholds_by="f", link="logit"), SURVEY),
}


@cache
def fitted(case):
    return ogive.fit(*CASES[case], chains=2, draws=100, seed=1)


@pytest.fixture
def saved(tmp_path):
    storage.save(fitted("awkward names"), tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


@pytest.mark.filterwarnings("ignore::ogive.ConvergenceWarning")
@pytest.mark.parametrize("case", CASES)
def test_a_loaded_fit_is_the_same_fit(case, tmp_path):
    fit, table = fitted(case), CASES[case][1]
    storage.save(fit, tmp_path / "new" / "fit.nc")
    loaded = ogive.load(tmp_path / "new" / "fit.nc")
    assert np.array_equal(loaded.draws.values, fit.draws.values)
    assert loaded.model == fit.model and repr(loaded) == repr(fit)
    assert loaded.summary().equals(fit.summary())
    assert loaded.predict(table[:9]).equals(fit.predict(table[:9]))
    for factor in fit.design.factors:
        assert loaded.groups(factor).equals(fit.groups(factor))
    assert np.array_equal(loaded.loo().pointwise, fit.loo().pointwise)
    assert not ogive.compare({"loaded": loaded, "fit": fit}, refits=0)["elpd_diff"].any()


@pytest.mark.filterwarnings("ignore")
def test_arviz_and_xarray_open_the_labelled_posterior(saved):
    import arviz

    fit = fitted("awkward names")
    with xarray.open_datatree(saved) as tree:
        for posterior in tree["posterior"], arviz.from_netcdf(saved).posterior:
            assert sorted(posterior["film _ show_level"].values) == sorted(LABELS)
            assert np.array_equal(posterior["km_h"], fit.values[..., fit.names.index("km_h")])


def test_group_effects_are_stored_once(tmp_path):
    fit = ogive.fit(ogive.Model("y ~ x + (1 | rater)"), survey(raters=200), draws=250, seed=1)
    storage.save(fit, tmp_path / "fit.nc")
    assert (tmp_path / "fit.nc").stat().st_size < 1.2 * fit.draws.values.nbytes


def test_the_layout_covers_every_field():
    for kind, names in storage.LAYOUT.values():
        assert set(names.split()) == {field.name for field in fields(kind)}


@pytest.mark.filterwarnings("ignore::ogive.ConvergenceWarning")
def test_a_file_of_format_1_opens_whole():
    fit, then = ogive.load(FORMAT_1), json.loads(FORMAT_1.with_suffix(".json").read_text())
    assert fit.model == ogive.Model("y ~ x * h + (1 | g)", scale="h", levels=["lo", "mid", "hi"])
    assert fit.summary()["mean"].to_dict() == pytest.approx(then["means"])
    assert fit.groups("g")["mu"].to_dict() == pytest.approx(then["groups"])
    assert fit.loo().elpd == pytest.approx(then["elpd"])
    row = pd.DataFrame({"x": [3.0], "h": ["v"], "g": ["a/b"]})
    assert fit.predict(row)["p_hi"].item() == pytest.approx(then["p_hi"])


def test_files_that_cannot_be_used_say_why(saved, tmp_path):
    whole, other = saved.read_bytes(), tmp_path / "other.nc"
    for content in whole[: len(whole) // 2], b"", b"y,x\n1,2\n":
        other.write_bytes(content)
        with pytest.raises(ogive.DataError, match="cut short, damaged or not a netCDF"):
            ogive.load(other)
    xarray.Dataset({"mu": 1.0}).to_netcdf(other, engine="h5netcdf")
    with pytest.raises(ogive.DataError, match="not written by"):
        ogive.load(other)
    with pytest.raises(ogive.DataError, match="no file"):
        ogive.load(tmp_path / "absent.nc")
    with h5py.File(saved, "r+") as file:
        file.attrs["ogive_format"] = 2
    with pytest.raises(ogive.DataError, match=r"format 2.*upgrade"):
        ogive.load(saved)


def test_a_changed_draw_is_noticed(tmp_path):
    storage.save(fitted("histograms"), tmp_path / "fit.nc")
    with h5py.File(tmp_path / "fit.nc", "r+") as file:
        file["posterior/mu"][0, 0, 0] += 1
    with pytest.raises(ogive.DataError, match="damaged"):
        ogive.load(tmp_path / "fit.nc")


def test_a_failed_save_leaves_the_earlier_file(saved, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(ogive.OgiveError, match="No space left"):
        storage.save(fitted("histograms"), saved)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]
