"""What a user can set on the NUTS backends, and what their trajectories say of a run."""

import json
from dataclasses import replace

import numpy as np
import pytest
from clock import UNLIMITED
from synthetic import chains
from tables import histograms, movie_model, survey

import ogive
from ogive.backends import NUTS_BACKENDS
from ogive.cli import main
from ogive.diagnostics.trajectories import e_bfmi

pytestmark = pytest.mark.filterwarnings("ignore::ogive.ConvergenceWarning")

TABLE = histograms((30, 40, 50, 60, 70), (50, 40, 30, 20, 10))


def fitted(backend, options, **keywords):
    return ogive.fit(movie_model(), TABLE, backend, seed=1, options=options, **keywords)


@pytest.mark.slow
@pytest.mark.parametrize("backend", NUTS_BACKENDS)
def test_a_higher_target_takes_smaller_steps(backend):
    low, high = (fitted(backend, {"target_accept": p}).draws.stats for p in (0.6, 0.99))
    assert high["step_size"].max() < low["step_size"].min()
    assert high["acceptance_rate"].mean() > 0.97 > low["acceptance_rate"].mean()
    assert 0.7 < e_bfmi(high) < 1.5 and not high["reached_max_treedepth"].any()


@pytest.mark.parametrize("backend", NUTS_BACKENDS)
def test_a_low_limit_on_the_depth_holds_and_is_reported(backend):
    fit = fitted(backend, {"max_depth": 2, "target_accept": 0.99})
    assert fit.idata.sample_stats["tree_depth"].max() == 2
    assert "reached the maximum tree depth of 2; raise `max_depth`" in fit.status


@pytest.mark.parametrize("backend", NUTS_BACKENDS)
def test_each_chain_begins_where_it_is_told(backend):
    starts = [{"mu": [-20, 30]}, {"mu": {"g1": -20, "g0": 30}, "sigma": 3}]
    fit = fitted(backend, {"starts": starts, "max_depth": 1}, chains=2, draws=4, warmup=1)
    assert np.sign(fit.values[:, 0, :2] - 3).tolist() == [[-1, 1], [1, -1]]


@pytest.mark.parametrize(
    ("backend", "options", "words"),
    [
        ("stan", {"adapt_delta": 0.9}, "no option 'adapt_delta'"),
        ("stan", {"target_accept": 99}, "between 0 and 1"),
        ("stan", {"max_depth": 2.5}, "max_depth"),
        ("stan", {"max_depth": 100}, "limit"),
        ("stan", {"starts": {"nu": 1}}, "no parameter 'nu'"),
        ("stan", {"starts": {"mu": [1, 2, 3]}}, "2 values, not 3"),
        ("stan", {"starts": {"sigma": -1}}, "within their priors"),
        ("stan", {"starts": {"thresholds": [1.5, 3, 2, 4.5]}}, "in order"),
        ("stan", {"starts": "zero"}, "as a dict"),
        ("stan", 0.99, "as a dict"),
        ("gibbs", {"target_accept": 0.9}, "tunes itself"),
    ],
)
def test_bad_options_are_refused(backend, options, words):
    with pytest.raises(ogive.ModelError, match=words):
        fitted(backend, options)


def test_the_command_line_has_the_options(tmp_path, capsys):
    TABLE.to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "starts.json").write_text(json.dumps({"mu": 3}), encoding="utf-8-sig")
    words = ["fit", str(tmp_path / "t.csv"), "--response", "counts(n1:n5)", "--group", "Descrip"]
    words += ["--backend", "stan", "--seed", "1", "--target-accept", "0.99", "--max-depth", "2"]
    main([*words, "--starts", str(tmp_path / "starts.json")])
    assert "maximum tree depth of 2" in capsys.readouterr().out
    assert main([*words, "--starts", str(tmp_path / "t.csv")]) == 2


@pytest.mark.slow
def test_validate_raises_the_target_of_a_run_that_diverges():
    model, options = ogive.Model("y ~ x + f + (1 | rater)"), {"target_accept": 0.2}
    table = survey(raters=3)
    assert "diverged" in ogive.fit(model, table, "stan", seed=1, options=options).status
    backends = ["gibbs", "stan"]
    result = ogive.validate(model, table, backends, seed=1, options=options, budget=UNLIMITED)
    assert result.verdict == "agree", result
    assert "'stan' diverged, so its target acceptance was raised to 0.9" in str(result)
    assert result.backends.loc["stan", "e_bfmi"] > 0.3


@pytest.mark.parametrize(
    ("memory", "converged", "cautioned"),
    [(0.5, True, False), (0.9, True, True), (0.995, False, True)],
)
def test_a_slow_energy_is_a_caution_and_one_that_has_not_mixed_a_failure(
    memory, converged, cautioned
):
    fit, energy = fitted("gibbs", None), chains(1, size=1, memory=memory)[..., 0]
    assert e_bfmi({"energy": energy}) == pytest.approx(2 * (1 - memory), abs=0.1)
    fit = replace(fit, draws=replace(fit.draws, stats={"energy": energy}))
    assert (fit.converged, "E-BFMI" in fit.status) == (converged, cautioned)


def test_a_fit_records_its_thinning(tmp_path):
    model = ogive.item_response("y", person="rater", item="h")
    fit = ogive.fit(model, survey(60, raters=30), "numpyro", draws=20, warmup=20, seed=1)
    fit.save(tmp_path / "fit.nc")
    assert ogive.load(tmp_path / "fit.nc").draws.thinning == 3 and "1 in 3 kept" in repr(fit)
