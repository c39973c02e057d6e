"""Every plot, with 2 groups and with many: named axes, no overlaps, and labels kept as text."""

import subprocess
import sys
import warnings
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from tables import histograms, movie_model, survey

import ogive
from ogive import plots
from ogive.data import STARS
from ogive.drawing.style import for_phones, shortened

pytestmark = pytest.mark.filterwarnings("ignore::ogive.ConvergenceWarning")
AWKWARD = ["<script>alert(1)</script>", "$x_$", "=1+1", "東京物語"]


@cache
def arguments(groups):
    """What each plot takes. The run with many groups is too short to converge."""
    rng = np.random.default_rng(0)
    titles = [f"{i} tales with a title far too long for any axis" for i in range(groups)]
    table = histograms(*rng.integers(5, 60, (groups, 5))).assign(
        Descrip=(AWKWARD + titles)[:groups]
    )
    truth = {
        "mu": rng.normal(3.5, 0.8, groups),
        "sigma": np.exp(rng.normal(0.3, 0.3, groups)),
        "thresholds": [1.5, 2.4, 3.3, 4.5],
    }
    table = ogive.simulate(movie_model(), table, truth, seed=1)
    settings = {"draws": 1000 if groups == 2 else 30, "seed": 1}
    twice = {"$a_$": "gibbs", "b": "gibbs"}
    checked = ogive.validate(movie_model(), table, twice, budget=0, **settings)
    fit = checked.fits["b"]
    equal = ogive.fit(ogive.proportional_odds(STARS, "Descrip"), table, **settings)
    twice_rated = pd.concat([table.assign(x=0.0), table.assign(x=1.0)])
    sloped = ogive.fit(ogive.Model(f"{STARS} ~ x * Descrip"), twice_rated, **settings)
    fits = {"$m_$": fit, "equal": equal}
    return dict.fromkeys(plots.__all__, (fit,)) | {
        "backends": (checked,),
        "speed": (checked,),
        "rank_shifts": (fits,),
        "loo_differences": (ogive.compare(fits, refits=0),),
        "recovery": (fit, truth),
        "conditional": (fit, "Descrip"),
        "slopes": (sloped, "Descrip"),
    }


def drawn(figure, monkeypatch):
    """Each text that the figure really draws, with its box."""
    found, draw = {}, Text.draw

    def recording(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text():
            found[text] = text.get_window_extent(renderer)

    with monkeypatch.context() as patch, warnings.catch_warnings():
        patch.setattr(Text, "draw", recording)
        warnings.simplefilter("error", UserWarning)
        figure.canvas.draw()
    return found


def faults(figure, texts):
    boxes = {text: box.padded(-0.5) for text, box in texts.items()}
    clashes = [(a, b) for a, b in combinations(boxes, 2) if boxes[a].overlaps(boxes[b])]
    cut = [text for text, box in boxes.items() if figure.bbox.count_contains(box.corners()) < 4]
    unnamed = [axes for axes in figure.axes if not (axes.get_xlabel() and axes.get_ylabel())]
    return clashes + cut + unnamed


@pytest.mark.parametrize("groups", [2, 500])
@pytest.mark.parametrize("name", plots.__all__)
def test_each_plot_is_readable(name, groups, monkeypatch):
    given = arguments(groups)[name]
    figure = getattr(plots, name)(*given)
    texts = drawn(figure, monkeypatch)
    assert isinstance(figure, Figure) and figure.axes and not faults(figure, texts)
    words = " ".join(" ".join(text.get_text().split()) for text in texts)
    assert ("NOT CONVERGED" in words) == (groups > 2)
    assert not any(text.get_parse_math() for text in texts if "$" in text.get_text())
    without_groups = "speed", "loo_differences", "loo_calibration"
    if groups > 2 and name not in without_groups:
        assert "left out" in words
    if groups == 2 and name not in (*without_groups, "recovery", "backends", "traces"):
        assert "$x_$" in words
        assert ("<script>" if name == "conditional" else "<script>alert(1)</script>") in words


@pytest.mark.parametrize("name", plots.__all__)
def test_each_plot_fits_a_phone(name, monkeypatch):
    with for_phones():
        figure = getattr(plots, name)(*arguments(500)[name])
    assert not faults(figure, drawn(figure, monkeypatch))


def test_the_check_sees_an_overlap_and_an_unnamed_axis(monkeypatch):
    figure = plots.ranking(*arguments(2)["ranking"])
    figure.text(0.6, 0.5, "one"), figure.text(0.6, 0.5, "two")
    figure.axes[0].set_xlabel("")
    assert len(faults(figure, drawn(figure, monkeypatch))) == 2


def test_the_plane_shows_the_groups_table():
    (fit,) = arguments(2)["plane"]
    points = np.vstack([c.get_offsets() for c in plots.plane(fit).axes[0].collections[2:]])
    np.testing.assert_allclose(points, fit.groups()[["mu", "sigma"]])


def test_recovery_counts_the_intervals_that_hold_the_truth():
    fit, _ = arguments(2)["recovery"]
    mu = fit.groups()["mu"].to_numpy()
    assert "for 2 of 2" in plots.recovery(fit, {"mu": mu}).get_supxlabel()
    assert "for 1 of 2" in plots.recovery(fit, {"mu": mu + np.array([0, 5])}).get_supxlabel()


@pytest.mark.parametrize(
    "model",
    [
        ogive.Model("y ~ x", link="cloglog"),
        ogive.Model("score ~ x + f", family="gaussian"),
        ogive.Model("y ~ (1 | rater)", thresholds_by="f"),
    ],
    ids=repr,
)
def test_other_kinds_of_model(model, monkeypatch):
    fit = ogive.fit(model, survey(), draws=50, seed=1)
    factor = "f" if "f" in fit.design.factors else None
    for figure in plots.latent_curves(fit, factor), plots.histograms(fit, factor):
        assert not faults(figure, drawn(figure, monkeypatch))


def test_shortened_labels_stay_apart():
    stem = "Please state whether you view this one favourably or not: "
    assert shortened([stem + "Han Solo", stem + "Yoda"], 30) == ["… not: Han Solo", "… not: Yoda"]
    alike = ["other", *(f"{'a' * 30}{middle}{'z' * 30}" for middle in "xy")]
    assert len(set(found := shortened(alike, 24))) == 3 and max(map(len, found)) <= 24


def test_unknown_names_are_refused():
    (fit,) = arguments(2)["traces"]
    with pytest.raises(ogive.ModelError, match="did you mean 'sigma'"):
        plots.traces(fit, "sigm")
    with pytest.raises(ogive.ModelError, match="no level 'absent'"):
        plots.histograms(fit, levels=["absent"])


def test_only_a_plot_loads_matplotlib_and_none_loads_pyplot(tmp_path):
    survey().to_csv(tmp_path / "survey.csv", index=False)
    script = """
import sys, ogive, ogive.cli
ogive.cli.main(["fit", "survey.csv", "y ~ f", "--quiet"])
assert "matplotlib" not in sys.modules
fit = ogive.fit(ogive.Model("y ~ f"), ogive.read("survey.csv"))
assert ogive.plots.ranking(fit)._repr_png_().startswith(b"\\x89PNG")
assert "matplotlib" in sys.modules and "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
