"""What is particular to the PyMC backend."""

import faulthandler
import os
import signal
import threading
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from clock import HANG_SECONDS
from tables import histograms, movie_model, shared, survey

import ogive
from ogive._runtime.progress import progress_bar
from ogive.backends import load_backend, nuts
from ogive.backends import pymc as backend
from ogive.backends.base import Settings
from ogive.programs import program

SHORT = Settings(chains=3, draws=50, warmup=150, seed=3)


@pytest.fixture(scope="module")
def design():
    return ogive.lower(movie_model(), histograms((30, 40, 50, 60, 70), (50, 40, 30, 20, 10)))


def test_runs_after_numpyro_without_a_fork_or_a_word(design, capfd):
    load_backend("numpyro").sample(design, SHORT)
    forks = []
    os.register_at_fork(before=lambda: forks.append(True))
    # A hang must end the test run.
    faulthandler.dump_traceback_later(HANG_SECONDS, exit=True, file=2)
    try:
        draws = backend.sample(design, SHORT)
    finally:
        faulthandler.cancel_dump_traceback_later()
    assert draws.values.shape == (3, 50, design.size)
    assert not forks
    assert capfd.readouterr() == ("", "")


def test_the_seed_alone_decides_the_draws(design, monkeypatch):
    monkeypatch.setattr(nuts, "cores", lambda: 3)
    values = backend.sample(design, SHORT).values
    monkeypatch.setattr(nuts, "cores", lambda: 1)
    monkeypatch.delattr(backend.nutpie, "compile_pymc_model")  # Once is enough.
    other = design.with_cells(replace(design.cells, count=design.cells.count[::-1]))
    assert (backend.sample(other, SHORT).values != values).all()
    again = backend.sample(design, SHORT)
    assert np.array_equal(again.values, values)
    assert (backend.sample(design, replace(SHORT, seed=4)).values != values).all()
    assert (values[0] != values[1]).all()


def test_progress_goes_to_stderr_and_counts_draws(design, capfd, monkeypatch):
    long = replace(SHORT, draws=60_000)
    bars = []

    def recorded(*arguments):
        bars.append(progress_bar(*arguments))
        return bars[-1]

    monkeypatch.setattr(nuts, "progress_bar", recorded)
    values = backend.sample(design, replace(long, progress=True)).values
    out, err = capfd.readouterr()
    assert not out and "pymc" in err
    assert bars[0].n == bars[0].total
    assert np.array_equal(values[:, : SHORT.draws], backend.sample(design, SHORT).values)


def test_ctrl_c_stops_a_long_run(design, monkeypatch):
    main, start, samplers = threading.get_ident(), backend.nutpie.sample, []
    interrupting = threading.Lock()

    def watched(*arguments, **options):
        sampler = start(*arguments, **options)  # Not the list's last, which another chain may add.
        samplers.append(sampler)
        if interrupting.acquire(blocking=False):
            threading.Timer(0.1, signal.pthread_kill, [main, signal.SIGINT]).start()
        return sampler

    monkeypatch.setattr(backend.nutpie, "sample", watched)
    with pytest.raises(KeyboardInterrupt):
        backend.sample(design, replace(SHORT, draws=20_000_000))
    assert samplers
    for sampler in samplers:
        with suppress(ValueError):  # One that was still running would raise TimeoutError.
            sampler.wait(timeout=5)


@pytest.mark.parametrize("kept", [0, 20])
def test_a_damaged_compile_cache_is_named(design, kept, tmp_path, monkeypatch):
    from pytensor.link.numba import cache

    backend.prepare(design, SHORT)
    monkeypatch.setattr(backend, "_compiled", {})
    folder = cache.NUMBA_CACHE_PATH
    for index in folder.glob("*.nbi"):
        (tmp_path / index.name).write_bytes(index.read_bytes()[:kept])
    monkeypatch.setattr(cache, "NUMBA_CACHE_PATH", tmp_path)
    with pytest.raises(ogive.BackendError, match="cache is damaged") as caught:
        backend.sample(design, SHORT)
    assert f"delete {folder} " in str(caught.value)


def test_stable_cdf_matches_the_table():
    table = pd.read_csv(shared("reference/stable_cdf.csv"))
    stable = program(ogive.lower(ogive.Model("y ~ 1", link="stable"), survey()), "pymc")
    given = *table[["x", "alpha", "beta"]].to_numpy().T, stable.data["node"]
    arguments = map(backend.pytensor.tensor.as_tensor, (*given, stable.data["node_weight"]))
    cdf = nuts.defined(stable.text, "stable_below")(*arguments)
    assert np.abs(cdf.eval(mode="FAST_COMPILE") - table["cdf"]).max() < 1e-7
