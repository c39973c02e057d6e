"""The figures of predictors and of groups draw the numbers that the tables give."""

import numpy as np
import pytest
from matplotlib.text import Annotation, Text
from tables import movie_model, survey
from test_plots import drawn, faults

import ogive
from ogive import Model, plots


@pytest.fixture(scope="module", params=["fit", "mle"])
def result(request):
    model = Model("y ~ x * h + f")
    return (
        ogive.mle(model, survey()) if request.param == "mle" else ogive.fit(model, survey(), seed=1)
    )


@pytest.fixture(scope="module")
def films():
    return ogive.fit(movie_model(), ogive.movies(), seed=1)


@pytest.mark.parametrize("predictor", ["x", "f"])
def test_conditional_draws_its_table(result, predictor, monkeypatch):
    figure, table = plots.conditional(result, predictor, "h"), result.conditional(predictor, by="h")
    for axes, column in zip(figure.axes, ["expected", "p_1", "p_2", "p_3", "p_4"], strict=True):
        for line, band, level in zip(axes.lines, axes.collections, "uv", strict=True):
            own = table.loc[level]
            np.testing.assert_allclose(line.get_ydata(), own[column])
            heights = np.concatenate([path.vertices[:, 1] for path in band.get_paths()])
            assert heights.max() == pytest.approx(own[f"{column}_upper"].max())
    assert not faults(figure, drawn(figure, monkeypatch))


def test_a_gaussian_model_has_only_the_expected_rating():
    fit = ogive.fit(Model("score ~ x", family="gaussian"), survey(), seed=1)
    (axes,) = plots.conditional(fit, "x").axes
    np.testing.assert_allclose(axes.lines[0].get_ydata(), fit.conditional("x")["expected"])


def test_slopes_are_for_one_sd_or_one_unit(result):
    wanted = result.slopes(by="h")["mean"].sort_values(ascending=False)
    for per, step in ("unit", 1), ("sd", survey()["x"].std(ddof=0)):
        points = plots.slopes(result, "h", per=per).axes[0].lines[-1]
        np.testing.assert_allclose(points.get_xdata(), wanted * step)


@pytest.mark.parametrize(
    "name", ["plane", "mean_against_mu", "ranking", "histograms", "bands", "latent_curves"]
)
def test_group_plots_take_either_result(result, name, monkeypatch):
    figure = getattr(plots, name)(result, "f")
    assert not faults(figure, drawn(figure, monkeypatch))


@pytest.mark.parametrize("plot", [plots.plane, plots.mean_against_mu])
def test_the_movie_figures_show_counts_a_trend_and_the_names_asked_for(films, plot):
    names = ["Priceless", "Doctor Thorne", "Room"]
    names = [next(film for film in films.groups().index if name in film) for name in names]
    figure = plot(films, names=names)
    (axes,), table = figure.axes, films.groups()
    assert len(figure.findobj(Annotation)) == len(names)
    points = axes.collections[-2]
    assert points.get_sizes().argmax() == table["n"].argmax() and np.ptp(points.get_sizes()) > 0
    x, y = points.get_offsets().T
    trend = axes.lines[0]
    np.testing.assert_allclose(
        trend.get_ydata(), np.polyval(np.polyfit(x, y, 1), trend.get_xdata())
    )
    assert not any("divided" in text.get_text() for text in figure.findobj(Text))
    assert not plot(films, names=[]).findobj(Annotation)
    with pytest.raises(ogive.ModelError, match="did you mean 'Priceless'"):
        plot(films, names=["Pricless"])


@pytest.mark.parametrize("by, rank", [("expected", "rank"), ("mu", "rank_mu")])
def test_rankings_follow_the_rank_asked_for(films, by, rank):
    table = films.groups().sort_values(rank, kind="stable")
    np.testing.assert_allclose(plots.ranking(films, by=by).axes[0].lines[0].get_xdata(), table[by])
    by_mean = plots.rank_shifts({"unequal": films}, by=by).axes[0].lines[0].get_xdata()
    assert by_mean.tolist() == table["rank_average"].tolist()
