import io
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import metropolis
import numpy as np
import pytest
from clock import UNLIMITED
from metropolis import BUGS, Metropolis
from scipy import stats

import ogive
from ogive.backends import load_backend
from ogive.cli import main
from ogive.comparisons.samplers.bands import Bands, counts_below
from ogive.models.reference import draw_prior


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("OGIVE_CACHE", str(tmp_path / "cache"))


def calibrate(backend, runs, table=None, **options):
    table = metropolis.table() if table is None else table
    with ThreadPoolExecutor(1) as executor:
        return ogive.calibrate(
            metropolis.model(), table, backend, runs=runs, seed=1, executor=executor, **options
        )


@cache
def of_gibbs():
    return calibrate("gibbs", 100)


def ignores_the_data(design, settings):
    rng = np.random.default_rng(settings.seed)
    values = draw_prior(design, settings.chains * settings.draws, rng)
    return values.reshape(settings.chains, settings.draws, -1)


@pytest.mark.parametrize(("runs", "bins"), [(60, 50), (400, 20)])
def test_bands_are_left_as_often_as_they_claim(runs, bins):
    bands, trials = Bands(runs, bins), 20_000
    counts = counts_below(np.random.default_rng(0).integers(bins, size=(runs, trials)), bins)
    low, high = bands.limits(0.05)
    outside = ((counts < low) | (counts > high)).any(axis=1)
    assert (outside == (bands.p_values(counts) <= 0.05)).all()
    assert abs(outside.mean() - 0.05) < 4 * np.sqrt(0.05 * 0.95 / trials)
    low, high = stats.binom.interval(0.95, runs, bands.shares)  # Pointwise bands would not do.
    assert ((counts < low) | (counts > high)).any(axis=1).mean() > 0.15


@pytest.mark.slow
def test_gibbs_is_calibrated():
    result = of_gibbs()
    assert result.verdict == "calibrated", result
    assert {"mu[A]", "thresholds[2|3]", "log likelihood"} <= set(result.table.index)
    assert str(result).startswith("'gibbs' is calibrated")
    data = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert sum(data["counts"].values()) == len(data["runs"]) == 100


@pytest.mark.slow
@pytest.mark.parametrize("bug", [None, *BUGS])
def test_each_planted_bug_is_caught_by_validate_and_by_calibrate(bug):
    backends = ["gibbs", Metropolis(bug)]
    validated = ogive.validate(
        metropolis.model(), metropolis.table(), backends, seed=1, budget=UNLIMITED
    )
    assert validated.verdict == ("disagree" if bug else "agree"), validated
    # A fault in the spread takes more runs to show than a bias does.
    result = calibrate(Metropolis(bug), 400 if bug == BUGS[2] else 120, chains=2)
    assert result.verdict == ("miscalibrated" if bug else "calibrated"), result
    faults = {None: "stay within", BUGS[0]: "too high", BUGS[1]: "too low", BUGS[2]: "too narrowly"}
    assert faults[bug] in result.reasons[0]


def test_only_the_log_likelihood_shows_a_sampler_that_ignores_the_data():
    table = calibrate(ignores_the_data, 100).table
    assert table.index[table["result"] == "outside"].tolist() == ["log likelihood"]


@pytest.mark.slow
def test_autocorrelation_raises_no_false_alarm():
    def sticky(design, settings):
        short = replace(settings, draws=settings.draws // 50 + 1)
        return np.repeat(load_backend("gibbs").sample(design, short).values, 50, axis=1)

    result = calibrate(sticky, 60, draws=400)
    assert result.verdict == "calibrated", result
    # The 49 ranked draws are now further apart than the sampler sticks, unlike the first 1,800.
    assert result.runs["draws"].min() > 49 * 50


def test_failed_and_unconverged_runs_are_counted_and_forbid_a_pass():
    def unreliable(design, settings):
        luck = int(design.cells.count @ design.cells.y) % 10
        if luck == 0:
            raise RuntimeError("no licence")
        if luck == 1:
            return np.ones((4, 100, design.size))
        return Metropolis()(design, settings)

    result = calibrate(unreliable, 80)
    failed, unconverged = result.counts["failed"], result.counts["not converged"]
    assert failed and unconverged and len(result.ranks) == 80 - failed - unconverged >= 50
    assert result.verdict == "inconclusive"
    assert f"{failed} of 80 runs failed" in str(result) and "no licence" in str(result)
    assert f"{unconverged} of 80 runs did not converge" in str(result)


def test_a_backend_that_never_runs_is_inconclusive_and_is_not_stored(tmp_path):
    result = calibrate(lambda design, settings: np.zeros(3), 3, store=tmp_path)
    assert result.verdict == "inconclusive" and "shape (3,)" in str(result)
    assert result.to_dict()["quantities"] == [] and not list(tmp_path.rglob("*.npz"))
    with pytest.raises(ogive.OgiveError, match="nothing to plot"):
        result.plot()


def test_the_plot_keeps_labels_as_text():
    table = metropolis.table().assign(film=[r"$\nosuch$", "b", "c"])
    figure = calibrate(Metropolis(), 5, table).plot()
    figure.savefig(io.BytesIO(), format="png")
    assert r"mu[$\nosuch$]" in [axes.get_title() for axes in figure.axes]


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"backend": "gibs"}, "'gibbs'"), ({"runs": 0}, "runs"), ({"executor": 4}, "Executor")],
)
def test_bad_requests_are_refused(options, reason):
    with pytest.raises(ogive.OgiveError, match=reason):
        ogive.calibrate(metropolis.model(), metropolis.table(), **options)


def test_the_command_gives_the_same_ranks_on_local_processes(tmp_path, capsys):
    metropolis.table().to_csv(tmp_path / "films.csv", index=False)
    words = ["calibrate", tmp_path / "films.csv", "--response", "counts(n1:n5)", "--group", "film"]
    words += [f"--prior={name}={prior}" for name, prior in metropolis.model().priors.items()]
    words += ["--runs", 6, "--seed", 1, "--json", "--out", tmp_path / "out"]
    assert main(list(map(str, words))) == 3
    data = json.loads(capsys.readouterr().out)
    assert "Too few runs" in data["reasons"][1]
    assert [row["mu[A]"] for row in data["ranks"]] == of_gibbs().ranks["mu[A]"][:6].tolist()
    assert (tmp_path / "out" / "calibration.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_the_example_finds_its_bug():
    script = metropolis.__file__.replace("metropolis.py", "own_sampler.py")
    printed = subprocess.run([sys.executable, script], capture_output=True, text=True).stdout
    assert printed.index("The samplers disagree") < printed.index("The samplers agree")
    assert "'Metropolis' is miscalibrated" in printed
