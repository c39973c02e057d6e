"""What is particular to the PyMC backend."""

import faulthandler
import os
import signal
import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from clock import HANG_SECONDS
from tables import histograms, movie_model, shared

import ogive
from ogive._runtime.progress import progress_bar
from ogive.backends import load_backend
from ogive.backends import pymc as backend
from ogive.backends.base import Settings
from ogive.models import reference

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
    monkeypatch.setattr(backend, "cores", lambda: 3)
    values = backend.sample(design, SHORT).values
    monkeypatch.setattr(backend, "cores", lambda: 1)
    monkeypatch.delattr(backend.nutpie, "compile_pymc_model")  # Once is enough.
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

    monkeypatch.setattr(backend, "progress_bar", recorded)
    values = backend.sample(design, replace(long, progress=True)).values
    out, err = capfd.readouterr()
    assert not out and "pymc" in err
    assert bars[0].n == bars[0].total
    assert np.array_equal(values[:, : SHORT.draws], backend.sample(design, SHORT).values)


def test_ctrl_c_stops_a_long_run(design, monkeypatch):
    start, cancelled = backend.nutpie.sample, []

    def watched(*arguments, **options):
        sampler = start(*arguments, **options)
        wait, cancel = sampler.wait, sampler.cancel

        def interrupted_wait():
            threading.Timer(
                0.1, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]
            ).start()
            return wait()

        def watched_cancel():
            sampler.cancel = cancel
            with pytest.raises(TimeoutError):  # It is still running.
                wait(timeout=0.001)
            cancelled.append(cancel())

        sampler.wait, sampler.cancel = interrupted_wait, watched_cancel
        return sampler

    monkeypatch.setattr(backend.nutpie, "sample", watched)
    with pytest.raises(KeyboardInterrupt):
        backend.sample(design, replace(SHORT, draws=2_000_000))
    assert cancelled


@pytest.mark.parametrize("kept", [0, 20])
def test_a_damaged_compile_cache_is_named(design, kept, tmp_path, monkeypatch):
    from pytensor.link.numba import cache

    backend.density(design)
    folder = cache.NUMBA_CACHE_PATH
    for index in folder.glob("*.nbi"):
        (tmp_path / index.name).write_bytes(index.read_bytes()[:kept])
    monkeypatch.setattr(cache, "NUMBA_CACHE_PATH", tmp_path)
    with pytest.raises(ogive.BackendError, match="cache is damaged") as caught:
        backend.sample(design.with_cells(design.cells), SHORT)
    assert f"delete {folder} " in str(caught.value)


def test_the_public_model_names_its_variables_and_has_the_likelihood():
    table = histograms((3, 4, 5, 6, 7), (5, 4, 3, 2, 1), (1, 0, 2, 0, 3))
    design = ogive.lower(movie_model(pooled=True), table)
    model = backend.build_model(design)
    point = {raw: np.full(raw.type.shape, 0.3) for raw in model.free_RVs}
    names = [*design.slices, *(f"sd({name})" for name in design.sd_positions)]
    *parts, cuts, found = (
        model[name].eval(point, mode="FAST_COMPILE", on_unused_input="ignore")
        for name in [*names, "thresholds", "log p(data)"]
    )
    expected = reference.log_likelihood(design, np.concatenate([*parts, cuts[1:-1]]))
    assert found == pytest.approx(expected, abs=1e-9)


def test_stable_cdf_matches_the_table():
    table = pd.read_csv(shared("reference/stable_cdf.csv"))
    cdf = backend.stable_cdf(*table[["x", "alpha", "beta"]].to_numpy().T)
    assert np.abs(cdf.eval(mode="FAST_COMPILE") - table["cdf"]).max() < 1e-7
