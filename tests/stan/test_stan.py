"""What is particular to Stan: its source, its build cache and its processes."""

import logging
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import psutil
import pytest
from clock import HANG_SECONDS, until
from tables import histograms, movie_model, shared

import ogive
from ogive.backends import nuts, stan
from ogive.backends.base import Settings
from ogive.errors import BackendError
from ogive.programs import program
from ogive.stan.build import executable
from ogive.stan.install import find_cmdstan, install_cmdstan
from ogive.stan.runs import runner

SHORT = Settings(chains=3, draws=50, warmup=100, seed=1)


@pytest.fixture
def design():
    return ogive.lower(movie_model(), histograms([10, 20, 30, 20, 10], [5, 10, 20, 40, 30]))


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """An empty folder that takes every temporary file."""
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return folder


@pytest.fixture
def no_cmdstan(tmp_path, monkeypatch):
    monkeypatch.delenv("CMDSTAN", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("OGIVE_CACHE", str(tmp_path / "cache"))


def fake_cmdstan(folder, release):
    (folder / "bin").mkdir(parents=True)
    (folder / "bin" / "stanc").touch()
    (folder / "makefile").write_text(f"CMDSTAN_VERSION := {release}\n")
    return folder


def test_a_users_own_program_compiles_with_its_checks(tmp_path, monkeypatch):
    monkeypatch.setenv("CMDSTAN", str(find_cmdstan()))  # It sets this for cmdstanpy.
    text = "data { int at; } generated quantities { real answer = {41.0, 42.0}[at]; }"
    (tmp_path / "mine.stan").write_text(text)
    model, options = ogive.compile_stan(tmp_path / "mine.stan"), {"chains": 1, "fixed_param": True}
    assert model.sample({"at": 2}, **options).stan_variable("answer")[0] == 42
    with pytest.raises(RuntimeError, match="out of range"):
        model.sample({"at": 3}, **options)


def test_a_missing_cmdstan_names_the_command_and_downloads_nothing(design, no_cmdstan, tmp_path):
    with pytest.raises(BackendError, match="`ogive install-stan`"):
        stan.sample(design, SHORT)
    assert not any(tmp_path.iterdir())


def test_an_interrupted_install_is_not_used(no_cmdstan, tmp_path):
    fake_cmdstan(tmp_path / "cache" / "cmdstan" / "bin" / "cmdstan", "2.39.0")
    assert find_cmdstan() is None


def test_the_users_own_cmdstan_comes_first(no_cmdstan, tmp_path, monkeypatch):
    fake_cmdstan(tmp_path / ".cmdstan" / "cmdstan-2.9.0", "2.9.0")
    assert find_cmdstan() is None
    newest = fake_cmdstan(tmp_path / ".cmdstan" / "cmdstan-2.38.0", "2.38.0")
    assert install_cmdstan() == newest
    monkeypatch.setenv("CMDSTAN", str(fake_cmdstan(tmp_path / "named", "2.37.0")))
    assert find_cmdstan() == tmp_path / "named"
    monkeypatch.setenv("CMDSTAN", str(tmp_path / "nowhere"))
    with pytest.raises(BackendError, match="nowhere"):
        find_cmdstan()


@pytest.mark.slow
def test_the_cache_takes_spaces_two_builds_at_once_and_damage(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("CMDSTAN", str(find_cmdstan()))
    monkeypatch.setenv("OGIVE_CACHE", str(tmp_path / "my cache"))
    source = "generated quantities { real answer = 42; }"  # The quickest to compile.

    def answer(_):
        with runner(executable(source, progress=True), {}) as ready:
            options = {"chains": 1, "iter_sampling": 1, "show_progress": False}
            fit = ready.model.sample(fixed_param=True, output_dir=ready.folder, **options)
            return fit.stan_variable("answer").item()

    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(answer, range(2))) == [42, 42]
    compiled = executable(source, progress=True)
    assert compiled.is_relative_to(tmp_path / "my cache")
    assert capfd.readouterr().err.count("compiling") == 1

    compiled.write_bytes(compiled.read_bytes()[:100_000])
    assert answer(0) == 42


def test_failures_are_reported_with_their_cause(design):
    with pytest.raises(BackendError, match="undeclared"):
        executable("model { target += undeclared; }")
    compiled = executable(program(design, "stan").text)
    with pytest.raises(BackendError, match="n_Descrip"), runner(compiled, {}) as ready:
        ready.sample(0, {}, print)


def test_the_seed_alone_decides_the_draws(design, monkeypatch):
    first = stan.sample(design, SHORT).values
    monkeypatch.setattr(nuts, "cores", lambda: 1)
    np.testing.assert_array_equal(stan.sample(design, SHORT).values, first)
    assert not np.isin(stan.sample(design, replace(SHORT, seed=2)).values, first).any()
    assert not np.isin(first[0], first[1:]).any()


@pytest.mark.parametrize("threads", [None, "7"])
def test_a_fit_is_silent_and_leaves_nothing_behind(
    design, threads, scratch, capfd, caplog, monkeypatch
):
    monkeypatch.delenv("STAN_NUM_THREADS", raising=False)
    if threads:
        monkeypatch.setenv("STAN_NUM_THREADS", threads)
    environment = dict(os.environ)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(stan.sample, [design] * 2, [SHORT, replace(SHORT, warmup=1)]))
    assert capfd.readouterr() == ("", "")
    assert not caplog.records
    assert not logging.getLogger("cmdstanpy").disabled
    stan.sample(design, replace(SHORT, progress=True))
    out, err = capfd.readouterr()
    assert not out and "stan" in err
    assert os.environ == environment
    assert not any(scratch.iterdir())


def test_thresholds_a_billionth_apart_stay_ordered():
    table = histograms([2e9, 0, 1e9, 1e9, 1e9])
    design = ogive.lower(ogive.Model("counts(n1, n2, n3, n4, n5) ~ 1"), table)
    gaps = np.diff(stan.sample(design, Settings(chains=1, draws=500)).values[0])
    assert np.median(gaps[:, 0]) < 1e-9
    assert gaps.min() > 0


@pytest.mark.parametrize(("child", "cache"), [("program-", None), ("cc1plus", "empty")])
def test_an_interrupt_leaves_no_process_or_file(child, cache, design, scratch, monkeypatch):
    if cache:
        monkeypatch.setenv("CMDSTAN", str(find_cmdstan()))
        monkeypatch.setenv("OGIVE_CACHE", str(scratch.with_name(cache)))
    else:
        executable(program(design, "stan").text)
    script = """
import signal, ogive
from ogive.backends import base, stan
signal.signal(signal.SIGINT, signal.default_int_handler)
design = ogive.lower(ogive.heteroscedastic_probit("counts(n1:n5)", "Descrip"), ogive.movies())
stan.sample(design, base.Settings(chains=64, warmup=10**8))
"""
    with psutil.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as fit:
        try:
            children = []
            while not any(name_of(c).startswith((child, "clang")) for c in children):
                assert fit.poll() is None
                time.sleep(0.2)
                children = fit.children(recursive=True)
        finally:
            fit.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in fit.communicate(timeout=HANG_SECONDS)[1]
    until(lambda: not any(map(name_of, children)))
    assert not any(scratch.iterdir())


def test_an_interrupted_build_leaves_no_half_file_in_cmdstan(no_cmdstan, tmp_path, monkeypatch):
    cmdstan = fake_cmdstan(tmp_path / "own", "2.39.0")
    with (cmdstan / "makefile").open("a") as makefile:
        makefile.write("%/program: header.gch ; touch $@\n")
        # More than a pipe holds, so that the signal comes once ogive is waiting for make.
        makefile.write("header.gch: ; touch $@; head -c 2000000 /dev/zero >&2; ")
        makefile.write(f"kill -INT {os.getpid()}; sleep {HANG_SECONDS}\n")
    monkeypatch.setenv("CMDSTAN", str(cmdstan))
    with pytest.raises(KeyboardInterrupt):
        executable("")
    assert not (cmdstan / "header.gch").exists()


def name_of(process):
    """The name of a process, or nothing once it has ended."""
    try:
        return "" if process.status() == psutil.STATUS_ZOMBIE else process.name()
    except psutil.NoSuchProcess:
        return ""


def test_the_stable_cdf_matches_the_reference_table():
    table = pd.DataFrame({"y": [1]})
    for x, alpha, beta, cdf in pd.read_csv(shared("reference/stable_cdf.csv")).to_numpy().tolist():
        priors = {"alpha": f"constant({alpha})", "beta": f"constant({beta})"}
        priors |= {"scale": "constant(0)", "location": "normal(0, 1e9)"}
        model = ogive.Model(
            "y ~ 1", link="stable", thresholds="fixed", levels=[1, 2], priors=priors
        )
        density = stan.density(ogive.lower(model, table))
        # One lowest answer has probability F(1.5 - location).
        share = np.exp(density.logp(np.array([[1.5 - x]])).item())
        assert (share - 1e-8) / (1 - 2e-8) == pytest.approx(cdf, abs=1e-7)
