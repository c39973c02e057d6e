import json
import re
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xarray
from arviz_base import from_dict
from tables import histograms, movie_model, survey

import ogive
from ogive.backends import load_backend
from ogive.cli import main
from ogive.comparisons.samplers import model_runs
from ogive.files.draws.canonical import canonical_draws, read_for
from ogive.models.outputs import named, outputs
from ogive.report.contents import describe

MODEL = movie_model()
TABLE = histograms((4, 6, 9, 7, 4), (2, 3, 5, 9, 11), (9, 5, 4, 5, 7))


def validate(backends, budget=np.inf, **options):
    return ogive.validate(MODEL, TABLE, backends, seed=1, budget=budget, **options)


def read_draws(design, source):
    return canonical_draws(design, read_for(design, source))


def gibbs(design, settings):
    return load_backend("gibbs").sample(design, settings).values


def precise(design, settings):
    """A correct sampler whose draws are all but independent."""
    return gibbs(design, replace(settings, draws=8 * settings.draws))[:, ::8]


def sticky(design, settings):
    """A correct sampler that moves once in eight steps."""
    return np.repeat(gibbs(design, replace(settings, draws=settings.draws // 8 + 1)), 8, axis=1)


@cache
def finished():
    return ogive.fit(MODEL, TABLE, draws=3000, seed=7)


def arrays():
    return dict(named(finished().design, finished().values))


def tree():
    levelled = [output for output in outputs(finished().design) if output.labels]
    dims = {output.name: [output.dimension] for output in levelled}
    coords = {output.dimension: output.labels for output in levelled}
    return from_dict({"posterior": arrays()}, dims=dims, coords=coords)


def frame():
    table = pd.DataFrame(finished().values.reshape(12_000, -1), columns=finished().names)
    return table.assign(chain=np.repeat(range(4), 3000), draw=np.tile(range(3000), 4))


def test_gibbs_and_albert_chib_agree_on_a_small_table():
    result = validate(["gibbs", "albert-chib"])
    assert result.verdict == "agree", result
    assert str(result).startswith("The samplers agree")
    assert result.backends["density"].to_dict() == {"gibbs": "passed", "albert-chib": "none"}
    assert set(result.differences["result"]) == {"within margin"}
    assert "log density" in set(result.differences["parameter"])
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["verdict"] == "agree"


def test_albert_chib_on_the_movies_is_named_with_its_thresholds():
    problem = movie_model(), ogive.movies()
    external = {"gibbs": ogive.fit(*problem, seed=1)}
    result = ogive.validate(
        *problem, ["albert-chib"], external=external, chains=2, draws=100, seed=1, budget=0
    )
    assert result.verdict == "inconclusive"
    assert "'albert-chib' was not lengthened" in str(result)
    assert result.backends["status"].tolist() == ["not converged", "converged"]
    far = next(reason for reason in result.reasons if "posterior SD off" in reason)
    assert re.search(r"'thresholds\[2\|3\]' is \S+ in 'albert-chib' and 2.24", far)
    assert "posterior SDs apart" in far
    assert "use another backend" in str(result)


def test_only_the_run_that_needs_it_is_lengthened_and_a_seed_repeats_it():
    result, again = (validate([precise, sticky]) for _ in range(2))
    assert result.verdict == "agree", result
    assert result.backends.loc["precise", "draws"] == 4000
    assert result.backends.loc["sticky", "draws"] >= 8000
    assert result.differences.equals(again.differences)


def test_a_planted_bug_gets_disagree_and_stops_the_work():
    calls = []

    def biased(design, settings):
        calls.append(settings.draws)
        values = gibbs(design, settings)
        values[..., 1] += 0.5 * values[..., 1].std()
        return values

    result = validate(["gibbs", biased, sticky])
    assert result.verdict == "disagree" and calls == [1000]
    assert result.backends.loc["sticky", "draws"] < 5000
    worst = result.differences.iloc[0]
    assert (worst.parameter, worst.statistic, worst.result) == ("mu[g1]", "centre", "differs")
    assert worst.posterior_sds == pytest.approx(-0.5, abs=0.15)
    assert "'mu[g1]'" in result.reasons[0]


def test_a_wrong_density_gets_disagree_though_the_draws_are_right():
    real = load_backend("gibbs")

    def density(design):
        right = real.density(design)
        return replace(right, logp=lambda u: right.logp(u) - u[:, -1])

    result = validate({"a": "gibbs", "b": SimpleNamespace(sample=real.sample, density=density)})
    assert result.verdict == "disagree"
    assert "log density of 'b' departs" in str(result)


def test_a_stuck_chain_is_not_lengthened_and_never_agrees():
    def stuck(design, settings):
        values = gibbs(design, settings)
        values[0] = values[0, 0]
        return values

    result = validate(["gibbs", stuck])
    assert result.verdict == "inconclusive"
    assert result.backends["draws"].tolist() == [4000, 4000]


def test_twenty_draws_agree_only_once_lengthened():
    both = {"a": "gibbs", "b": "gibbs"}
    short = validate(both, draws=20, budget=0)
    assert short.verdict == "inconclusive" and "raise the budget" in str(short)
    assert validate(both, draws=20).verdict == "agree"


def test_lengthening_stays_within_memory(monkeypatch):
    monkeypatch.setattr(model_runs, "memory", lambda: 1e6)
    result = validate([gibbs, sticky])
    assert result.verdict == "inconclusive" and "more than memory holds" in str(result)


def test_a_backend_that_fails_is_reported_and_the_others_finish():
    def broken(design, settings):
        raise RuntimeError("no \x1b[31mlicence")

    result = validate({"x": broken, "y": lambda d, s: np.zeros(3), "a": "gibbs", "b": "gibbs"})
    assert result.verdict == "inconclusive" and list(result.fits) == ["a", "b"]
    assert r"'x' could not run: RuntimeError: no \x1b[31mlicence." in result.reasons
    assert "shape (3,)" in result.reasons[1]
    assert result.backends["status"].tolist() == ["failed", "failed", "converged", "converged"]
    assert validate([broken]).to_dict()["backends"][0]["r_hat"] is None


def test_one_run_cannot_agree():
    result = validate(["gibbs"])
    assert result.verdict == "inconclusive" and "two finished runs" in str(result)


@pytest.mark.parametrize(
    ("more", "options", "reason"),
    [
        (["stna"], {}, "did you mean 'stan'"),
        (["gibbs", "gibbs"], {}, "Two runs are called 'gibbs'"),
        ([], {"budget": -1}, "budget"),
        ([], {"external": "draws.nc"}, "a name"),
        ([], {"external": {"mine": "absent.nc"}}, "does not exist"),
    ],
)
def test_bad_requests_are_refused_before_any_work(more, options, reason):
    calls = []
    with pytest.raises(ogive.OgiveError, match=reason):
        validate([lambda design, settings: calls.append(1), *more], **options)
    assert not calls


def test_external_draws_stay_as_they_are_while_the_others_grow():
    result = validate([sticky], external={"mine": tree()})
    assert result.verdict == "agree", result
    assert result.backends.loc["mine", "draws"] == 12_000
    swapped = arrays() | {"mu": arrays()["mu"][..., ::-1]}
    assert validate(["gibbs"], external={"mine": swapped}).verdict == "disagree"


def test_every_form_of_external_draws_reads_the_same(tmp_path):
    tree().to_netcdf(tmp_path / "draws.nc", engine="h5netcdf")
    frame().sample(frac=1, random_state=0).to_csv(tmp_path / "draws.csv", index=False)
    posterior = tree()["posterior"].to_dataset()
    sources = [
        tree(),
        posterior.isel(Descrip_level=[2, 0, 1], threshold=[2, 1]).transpose("draw", ...),
        from_dict({"posterior": arrays()}),
        arrays() | {"thresholds": arrays()["thresholds"][..., 1:-1]},
        frame().drop(columns="draw"),
        tmp_path / "draws.nc",
        str(tmp_path / "draws.csv"),
    ]
    for source in sources:
        found = read_draws(finished().design, source)[0].values
        np.testing.assert_allclose(found, finished().draws.values, atol=1e-12)


def test_external_divergences_count():
    diverging = np.arange(12_000).reshape(4, -1) < 13
    source = from_dict({"posterior": arrays(), "sample_stats": {"diverging": diverging}})
    assert "13 of 12,000 draws diverged" in str(validate(["gibbs"], external={"mine": source}))


def test_divergences_are_counted_in_every_form(tmp_path):
    flags = np.arange(12_000).reshape(4, -1) % 5 == 0
    fit = replace(finished(), draws=replace(finished().draws, divergences=2400))
    fit.save(tmp_path / "fit.nc")
    with pytest.warns(ogive.ConvergenceWarning):
        idata = fit.idata
    earlier = xarray.load_datatree(tmp_path / "fit.nc", engine="h5netcdf")
    del earlier["posterior"].attrs["divergences"]  # As release 0.1.0 wrote it.
    words = np.where(flags.ravel(), "TRUE", "FALSE")
    frame().assign(divergent__=words).to_csv(tmp_path / "draws.csv", index=False)
    sources = [
        *(fit, idata, idata["posterior"], tmp_path / "fit.nc", earlier, tmp_path / "draws.csv"),
        frame().assign(divergent__=flags.ravel().astype(float)),
        frame().assign(diverging=flags.ravel(), divergent__=words),
        arrays() | {"diverging": flags},
        arrays() | {"sample_stats": {"divergent__": flags.tolist()}},
        {"posterior": arrays(), "sample_stats": {"diverging": flags}},
        from_dict({"posterior": arrays() | {"divergent__": flags}}),
    ]
    for source in sources:
        result = validate([], external={"mine": source, "sound": finished()})
        assert result.verdict == "inconclusive" and not result.not_compared
        assert result.backends["divergences"].tolist() == [2400, 0]
        assert "2,400 of 12,000 draws diverged" in str(result)


def test_a_slope_named_divergent_is_no_divergence():
    table = survey().rename(columns={"z": "divergent"})
    fit = ogive.fit(ogive.Model("y ~ divergent"), table, seed=1)
    assert read_draws(fit.design, fit.idata)[0].divergences == 0


def test_what_the_model_lacks_is_listed_as_not_compared(tmp_path, capsys):
    other = ogive.fit(MODEL, TABLE, draws=3000, seed=8)
    extra = {"rho": 0.8, "mu[g9]": 1, "log_lik[1]": 0, "log_lik[2]": 0, "lp__": 0}
    external = {"a": dict(other.idata.posterior) | {"rho": np.zeros((4, 3000))}}
    external["b"] = frame().assign(**extra)
    result = validate([], external=external)
    assert result.verdict == "agree"
    assert result.to_dict()["not_compared"] == {"a": ["rho"], "b": ["mu[g9]", "rho", "log_lik"]}
    assert "not compared" in str(result).splitlines()[0] and "'rho' in 'a'" in str(result)
    assert any("'rho' in 'a'" in line for line in describe(result).conclusions)
    assert "ompared" not in str(validate([], external={"a": other, "b": frame()}))

    TABLE.to_csv(table := tmp_path / "table.csv", index=False)
    external["b"].to_csv(draws := tmp_path / "draws.csv", index=False)
    model = ["--response", "counts(n1:n5)", "--group", "Descrip"]
    main(
        [
            "validate",
            str(table),
            *model,
            "--backends",
            "gibbs",
            "--draws",
            str(draws),
            "--seed",
            "1",
            "--budget",
            "0",
        ]
    )
    assert "does not estimate them: 'mu[g9]', 'rho', 'log_lik'" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (lambda: frame().drop(columns="mu[g1]"), r"lack 'mu\[g1\]'.*'thresholds', 'mu', 'sigma'"),
        (lambda: frame().drop(columns="chain"), "column 'chain'"),
        (lambda: frame()[1:], "differ in length"),
        (lambda: frame().assign(**{"mu[g0]": "x"}), "not an array of numbers"),
        (lambda: arrays() | {"mu": arrays()["mu"][..., :2]}, "levels 'g0', 'g1', 'g2'"),
        (lambda: arrays() | {"thresholds": arrays()["thresholds"] - 1}, "fixes .* at 1.5"),
        (lambda: tree().posterior.to_dataset().assign_coords(Descrip_level=[*"abc"]), "no level"),
        (lambda: frame().assign(diverging="perhaps"), "'diverging' must be 0 or 1"),
        (lambda: finished().values, "not ndarray"),
    ],
)
def test_mismatched_external_draws_get_a_clear_error(source, reason):
    with pytest.raises(ogive.DataError, match=reason):
        read_draws(finished().design, source())
