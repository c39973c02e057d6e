"""What is particular to the NumPyro backend."""

import signal
import threading
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from montecarlo import worst_error
from numpyro.infer import MCMC, NUTS
from tables import histograms, movie_model, shared, survey

import ogive
from ogive.backends import gibbs, nuts
from ogive.backends import numpyro as backend
from ogive.backends.base import Settings
from ogive.errors import BackendError
from ogive.programs import program
from ogive.programs.program import Program

SHORT = Settings(chains=3, draws=50, warmup=150, seed=3)


@pytest.fixture(scope="module")
def design():
    return ogive.lower(movie_model(), histograms((30, 40, 50, 60, 70), (50, 40, 30, 20, 10)))


def test_runs_in_float64_and_leaves_the_callers_float32(design, capfd):
    assert jax.numpy.ones(1).dtype == np.float32
    values = backend.sample(design, SHORT).values
    assert (values != values.astype(np.float32)).all()
    assert jax.numpy.ones(1).dtype == np.float32
    assert capfd.readouterr() == ("", "")


def test_progress_goes_to_stderr(design, capfd):
    backend.sample(design, replace(SHORT, progress=True))
    out, err = capfd.readouterr()
    assert not out and "numpyro" in err


def test_the_seed_alone_decides_the_draws(design, monkeypatch):
    monkeypatch.setattr(nuts, "cores", lambda: 3)
    values = backend.sample(design, SHORT).values
    monkeypatch.setattr(nuts, "cores", lambda: 1)
    assert np.array_equal(backend.sample(design, SHORT).values, values)
    assert (backend.sample(design, replace(SHORT, seed=4)).values != values).all()
    assert (values[0] != values[1]).all()


def test_other_counts_lengths_and_targets_do_not_compile_again(design, caplog):
    backend.sample(design, SHORT)
    other = design.with_cells(replace(design.cells, count=np.arange(10.0)))
    with jax.log_compiles():
        draws = backend.sample(other, replace(SHORT, chains=2, draws=300, target_accept=0.9))
    assert draws.values.shape == (2, 300, design.size)
    assert "Compiling" not in caplog.text


def test_a_fold_has_the_whole_tables_compilation_and_only_its_own_answers(caplog):
    model, settings = ogive.Model("y ~ x"), Settings(seed=1)
    whole = ogive.lower(model, survey(200))
    fold = whole.with_cells(replace(whole.cells, count=1.0 * (np.arange(200) % 2)))
    backend.sample(whole, settings)
    with jax.log_compiles():
        draws = backend.sample(fold, settings).values
    assert "Compiling" not in caplog.text
    exact = [gibbs.sample(one, replace(settings, draws=20_000)).values for one in (fold, whole)]
    right, wrong = (worst_error(draws, x.mean(axis=(0, 1)), x.std(axis=(0, 1))) for x in exact)
    assert right < 4 < wrong


def test_it_is_numpyros_own_mcmc_that_runs(design, monkeypatch):
    run, kernels = MCMC.run, []
    monkeypatch.setattr(MCMC, "run", lambda *a, **k: kernels.append(a[0].sampler) or run(*a, **k))
    backend.sample(design, replace(SHORT, warmup=151))
    assert [type(kernel) for kernel in kernels] == [NUTS]


def test_ctrl_c_stops_a_long_run(design, monkeypatch):
    main, convert, blocks = threading.get_ident(), Program.to_canonical, []
    interrupting = threading.Lock()

    def counted(*arguments):
        blocks.append(True)
        if len(blocks) > 40 and interrupting.acquire(blocking=False):
            signal.pthread_kill(main, signal.SIGINT)
        return convert(*arguments)

    monkeypatch.setattr(Program, "to_canonical", counted)
    with pytest.raises(KeyboardInterrupt):
        backend.sample(design, replace(SHORT, draws=2_000_000))
    assert len(blocks) * backend._BLOCK < 2_000_000  # Of three times as many.


def test_a_density_that_is_never_finite_is_an_error(design):
    broken = design.with_cells(replace(design.cells, count=np.full(10, np.inf)))
    with np.errstate(all="ignore"), pytest.raises(BackendError, match="finite density"):
        backend.sample(broken, SHORT)


def test_stable_cdf_matches_the_table():
    table = pd.read_csv(shared("reference/stable_cdf.csv"))
    stable = program(ogive.lower(ogive.Model("y ~ 1", link="stable"), survey()), "numpyro")
    quadrature = stable.data["node"], stable.data["node_weight"]
    with jax.enable_x64(True):
        below = nuts.defined(stable.text, "stable_below")
        cdf = np.asarray(below(*table[["x", "alpha", "beta"]].to_numpy().T, *quadrature))
    assert np.abs(cdf - table["cdf"]).max() < 1e-7
