import json
from dataclasses import fields, replace
from functools import cache
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray
from saved.write import answers, table
from tables import histograms, movie_model, survey

import ogive
from ogive.files import storage

LABELS = ["Q 1", "Q.1", "Q1", "a/b", "NA", "007", "Amélie"]
SURVEY = survey(200, items=7)
TABLE = SURVEY.assign(item=SURVEY["item"].map(lambda name: LABELS[int(name[1:])])).rename(
    columns={"x": "km/h", "item": "film / show", "z": "draw"}
)
FORMAT_1 = Path(__file__).with_name("format-1.nc")
EARLIER = sorted(Path(__file__).with_name("saved").glob("*.nc"))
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
    fitted("awkward names").save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


@pytest.mark.filterwarnings("ignore::ogive.ConvergenceWarning")
@pytest.mark.parametrize("case", CASES)
def test_a_loaded_fit_is_the_same_fit(case, tmp_path):
    fit, rows = fitted(case), CASES[case][1][:9]
    fit.save(tmp_path / "new" / "fit.nc")
    loaded = ogive.load(tmp_path / "new" / "fit.nc")
    assert np.array_equal(loaded.draws.values, fit.draws.values)
    assert loaded.model == fit.model and repr(loaded) == repr(fit)
    assert loaded.summary().equals(fit.summary())
    assert loaded.predict(rows).equals(fit.predict(rows))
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
    fit.save(tmp_path / "fit.nc")
    assert (tmp_path / "fit.nc").stat().st_size < 1.2 * fit.draws.values.nbytes


def record_of(path):
    with h5py.File(path) as file:
        return file["ogive/record"].asstr()[()]


def test_the_kept_files_hold_every_kind_and_field():
    records = "".join(record_of(path) for path in EARLIER if path.name.startswith("format-2"))
    for name, kind in storage.KINDS.items():
        saved = [field.name for field in fields(kind) if field.metadata.get("saved", True)]
        assert all(f'"{word}": ' in records for word in [name, *saved]), name


@pytest.mark.filterwarnings("ignore::ogive.ConvergenceWarning")
@pytest.mark.parametrize("path", EARLIER, ids=lambda path: path.stem)
def test_a_kept_file_gives_what_its_release_gave(path, tmp_path):
    fit, then = ogive.load(path), json.loads(path.with_suffix(".json").read_text())
    if path.name.startswith("format-1"):  # Its single bars made independent effects.
        then["model"]["formula"] = then["model"]["formula"].replace("x | g", "x || g")
    assert fit.model == ogive.Model(**then["model"])
    assert len(ogive.lower(fit.model, table()).correlations) == len(fit.design.correlations)
    assert fit.design.levels.missing == tuple(map(str, fit.model.missing))
    fit.save(tmp_path / "again.nc")
    for loaded in fit, ogive.load(tmp_path / "again.nc"):
        for name, now in answers(loaded, then["rows"]).items():
            assert now == pytest.approx(then["answers"][name], rel=1e-8), name


@pytest.mark.filterwarnings("ignore::ogive.ConvergenceWarning")
def test_thinning_and_the_samplers_statistics_are_kept(tmp_path):
    plain, energy = fitted("histograms"), np.random.default_rng(0).normal(size=(2, 100))
    stats = {"energy": energy, "diverging": energy > 2, "tree_depth": np.full((2, 100), 3)}
    fit = replace(plain, draws=replace(plain.draws, thinning=4, stats=stats))
    fit.save(tmp_path / "fit.nc")
    loaded = ogive.load(tmp_path / "fit.nc")
    assert loaded.draws.thinning == 4 and "energy" not in plain.idata.sample_stats
    with xarray.open_datatree(tmp_path / "fit.nc") as opened:
        for tree in opened, loaded.idata:
            assert tree["posterior"].attrs["thinning"] == 4
            assert tree["sample_stats"]["energy"].dims == ("chain", "draw")
            for name, values in stats.items():
                np.testing.assert_array_equal(
                    tree["sample_stats"][name].values, values, strict=True
                )
    with h5py.File(tmp_path / "fit.nc", "r+") as file:
        file["sample_stats/energy"][0, 0] += 1
    with pytest.raises(ogive.DataError, match="damaged"):
        ogive.load(tmp_path / "fit.nc")


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ('"GroupTerm"', '"TensorTerm"', "TensorTerm"),
        ('"row_set"', '"new": 1, "row_set"', "Thresholds"),
    ],
)
def test_a_part_from_a_later_release_is_named(saved, old, new, named):
    record = record_of(saved).replace(old, new)
    with h5py.File(saved, "r+") as file:
        file["ogive/record"][()] = record
    with pytest.raises(ogive.DataError, match=f"{named}.*upgrade"):
        ogive.load(saved)


@pytest.mark.filterwarnings("ignore::ogive.ConvergenceWarning")
def test_a_file_of_format_1_opens_whole():
    fit, then = ogive.load(FORMAT_1), json.loads(FORMAT_1.with_suffix(".json").read_text())
    assert fit.model == ogive.Model("y ~ x * h + (1 | g)", scale="h", levels=["lo", "mid", "hi"])
    assert fit.summary()["mean"].to_dict() == pytest.approx(then["means"])
    assert fit.groups("g")["mu"].to_dict() == pytest.approx(then["groups"])
    assert fit.loo().elpd == pytest.approx(then["elpd"])
    assert fit.draws.thinning == 1 and fit.draws.stats == {}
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
        file.attrs["ogive_format"] = 3
    with pytest.raises(ogive.DataError, match=r"format 3.*upgrade"):
        ogive.load(saved)


def test_a_changed_draw_is_noticed(tmp_path):
    fitted("histograms").save(tmp_path / "fit.nc")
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
        fitted("histograms").save(saved)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]
