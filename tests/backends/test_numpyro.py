"""What is particular to the NumPyro backend."""

import signal
import threading
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from numpyro import handlers
from tables import histograms, movie_model, shared

import ogive
from ogive.backends import numpyro as backend
from ogive.backends.base import Settings
from ogive.backends.numpyro import nuts
from ogive.errors import BackendError
from ogive.models import reference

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


def test_other_counts_and_lengths_do_not_compile_again(design, caplog):
    backend.sample(design, SHORT)
    other = design.with_cells(replace(design.cells, count=np.arange(10.0)))
    with jax.log_compiles():
        draws = backend.sample(other, Settings(chains=2, draws=300, warmup=40))
    assert draws.values.shape == (2, 300, design.size)
    assert "Compiling" not in caplog.text


def test_ctrl_c_stops_a_long_run(design, monkeypatch):
    main, advance, done = threading.get_ident(), nuts._advance, []
    interrupting = threading.Lock()

    def counted(chain, steps, *rest):
        done.append(steps)
        if sum(done) > 1000 and interrupting.acquire(blocking=False):
            signal.pthread_kill(main, signal.SIGINT)
        return advance(chain, steps, *rest)

    monkeypatch.setattr(nuts, "_advance", counted)
    with pytest.raises(KeyboardInterrupt):
        backend.sample(design, replace(SHORT, draws=2_000_000))
    assert sum(done) < 2_000_000  # Of three times as many.


def test_a_density_that_is_never_finite_is_an_error(design):
    broken = design.with_cells(replace(design.cells, count=np.full(10, np.inf)))
    with np.errstate(all="ignore"), pytest.raises(BackendError, match="finite density"):
        backend.sample(broken, SHORT)


def test_the_public_model_names_its_sites_and_has_the_likelihood():
    table = histograms((3, 4, 5, 6, 7), (5, 4, 3, 2, 1), (1, 0, 2, 0, 3))
    design = ogive.lower(movie_model(pooled=True), table)
    with jax.enable_x64(True):
        model = handlers.substitute(
            backend.build_model(design),
            substitute_fn=lambda site: (
                np.full(site["fn"].event_shape, 0.3) if site["name"].startswith("raw(") else None
            ),
        )
        sites = handlers.trace(handlers.seed(model, 0)).get_trace()
    names = [*design.slices, *(f"sd({name})" for name in design.sd_positions)]
    parts = [np.asarray(sites[name]["value"]) for name in [*names, "thresholds"]]
    expected = reference.log_likelihood(design, np.concatenate([*parts[:-1], parts[-1][1:-1]]))
    assert float(sites["log p(data)"]["fn"].log_factor) == pytest.approx(expected, abs=1e-9)


def test_stable_cdf_matches_the_table():
    table = pd.read_csv(shared("reference/stable_cdf.csv"))
    with jax.enable_x64(True):
        cdf = np.asarray(backend.stable_cdf(*table[["x", "alpha", "beta"]].to_numpy().T))
    assert np.abs(cdf - table["cdf"]).max() < 1e-7
