"""Interrupts, kills, full disks, damaged caches and inputs past a limit, in real processes."""

import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from clock import HANG_SECONDS, UNLIMITED, until
from tables import movie_model, survey

import ogive
from ogive import limits
from ogive._runtime.interrupts import heeding_interrupts
from ogive._runtime.parallel import run_tasks
from ogive.cli import main
from ogive.comparisons.samplers import model_runs
from ogive.results.fit import Fit

OGIVE = [sys.executable, "-m", "ogive"]
STARS = ["movies.csv", "--response", "counts(n1:n5)", "--group", "Descrip"]
SLOPE = ["survey.csv", "y ~ x"]
KERNEL = """
from numba import njit
from ogive._runtime.compiling import cached

double = cached(njit(lambda x: 2 * x))
print(double(21), double(0.25), sum(double.stats.cache_hits.values()))
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ogive.movies().to_csv("movies.csv", index=False)
    survey().to_csv("survey.csv", index=False)


def after(setting, command):
    """The command, in a process that first runs a line. `preexec_fn` can deadlock beside JAX."""
    code = f"import os, resource, signal, sys; {setting}; os.execv(sys.argv[1], sys.argv[1:])"
    return [sys.executable, "-c", code, *command]


def run(command, caps=None, **options):
    for kind, most in (caps or {}).items():
        command = after(f"resource.setrlimit({kind}, ({most}, {most}))", command)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run(command, text=True, timeout=HANG_SECONDS, **pipes)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


@pytest.mark.parametrize(
    ("backend", "sent"),
    [("gibbs", signal.SIGINT), ("albert-chib", signal.SIGINT), ("stan", signal.SIGTERM)],
)
def test_a_signal_stops_a_long_fit_and_leaves_nothing(backend, sent, tmp_path):
    survey(rows=50_000).to_csv("survey.csv", index=False)
    model = STARS if backend == "albert-chib" else SLOPE
    (scratch := tmp_path / "scratch").mkdir()
    command = [*OGIVE, "fit", *model, "--backend", backend, "--draws", "1000000"]
    with psutil.Popen(
        after("signal.signal(signal.SIGINT, signal.SIG_DFL)", command),
        stderr=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(scratch)},
    ) as process:
        try:
            said = b""
            while b" draws" not in said:  # The progress bar.
                said += process.stderr.read1() or pytest.fail(said.decode())
            if backend == "stan":
                until(process.children)
            time.sleep(1.5)  # Into the sampling, as a rule; any moment must do.
            children = process.children(recursive=True)
            process.send_signal(sent)
            said = process.communicate(timeout=HANG_SECONDS)[1]
        finally:
            if process.poll() is None:
                process.kill()
    assert process.returncode == 130 and b"Interrupted" in said and b"Traceback" not in said
    assert b"100%" not in said
    assert bool(children) == (backend == "stan")
    assert not any(child.is_running() for child in children) and not list(scratch.iterdir())


def test_ctrl_c_within_a_finaliser_is_not_lost():
    class Unlucky:
        def __del__(self):
            raise KeyboardInterrupt

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), heeding_interrupts():
            Unlucky()
            until(lambda: False)
    finally:
        signal.signal(signal.SIGINT, before)


@pytest.mark.slow
@pytest.mark.parametrize("room_for_the_fit", [False, True])
def test_a_full_disk_leaves_the_earlier_result_whole(room_for_the_fit):
    words = ["fit", *SLOPE, "--out", "out", "--seed"]
    main([*words, "1"])
    earlier = contents("out")
    room = len(earlier["fit.nc"]) + (10_000 if room_for_the_fit else -10_000)
    ran = run([*OGIVE, *words, "2"], {resource.RLIMIT_FSIZE: room})
    assert ran.returncode == 2 and "File too large" in ran.stderr and "Converged" in ran.stdout
    assert contents("out") == earlier
    aside = list(Path("out").glob("unfinished-*"))
    assert len(aside) == room_for_the_fit
    if room_for_the_fit:
        assert str(aside[0]) in ran.stderr and ogive.load(aside[0] / "fit.nc").seed == 2


def test_a_kill_while_writing_leaves_both_fits():
    main(["fit", *SLOPE, "--seed", "1", "--out", "out"])
    earlier = contents("out")
    code = "import os, sys, ogive.cli, ogive.report.files as files\n"
    code += "files.render = lambda *_: os.kill(os.getpid(), 9)\nogive.cli.main(sys.argv[1:])"
    ran = run([sys.executable, "-c", code, "fit", *SLOPE, "--seed", "2", "--out", "out"])
    assert ran.returncode == -9 and contents("out") == earlier
    assert ogive.load(next(Path("out").glob("unfinished-*/fit.nc"))).seed == 2


@pytest.mark.parametrize(
    ("error", "code", "said"),
    [(MemoryError, 2, "Out of memory"), (KeyboardInterrupt, 130, ""), (KeyError, 2, "a fault in")],
)
def test_a_failure_after_sampling_keeps_the_fit(error, code, said, monkeypatch, capsys):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(Fit, "effects", fail)
    assert main(["fit", *SLOPE, "--seed", "2", "--effects", "--out", "out"]) == code
    [saved], message = Path("out").glob("*/fit.nc"), capsys.readouterr().err
    assert said in message and str(saved.parent) in message and ogive.load(saved).seed == 2


def test_results_that_cannot_be_printed_are_still_written():
    with open("/dev/full", "w") as full:
        ran = run([*OGIVE, "fit", *SLOPE, "--mle", "--out", "out"], stdout=full)
    assert ran.returncode == 2 and "No space left" in ran.stderr and "Traceback" not in ran.stderr
    assert "x" in pd.read_csv("out/summary.csv").iloc[:, 0].tolist()


def cut_short(paths):
    for path in paths:
        path.write_bytes(path.read_bytes()[:40])


def zeroed_within(paths):
    for path in paths:
        content = bytearray(path.read_bytes())
        at = content.index(b"\x7fELF") + 64  # Machine code, which still unpickles.
        content[at : at + 64] = bytes(64)
        path.write_bytes(content)


def swapped(paths):
    for path, content in zip(paths, [path.read_bytes() for path in paths][::-1], strict=True):
        path.write_bytes(content)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("damage", "files"),
    [(cut_short, "*.nbi"), (cut_short, "*.nbc"), (zeroed_within, "*.nbc"), (swapped, "*.nbc")],
)
def test_a_damaged_compile_cache_is_rebuilt(damage, files, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "a cache"))
    Path("kernel.py").write_text(KERNEL)
    command = [sys.executable, "kernel.py"]
    assert run(command).stdout == "42 0.5 0\n"
    damage(list(tmp_path.rglob(files)))
    mended = run(command)
    assert mended.stdout == "42 0.5 0\n" and ("damaged" in mended.stderr) == (damage != swapped)
    assert run(command).stdout == "42 0.5 2\n"


def test_a_compile_cache_without_room_only_costs_time(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    Path("kernel.py").write_text(KERNEL)
    ran = run([sys.executable, "kernel.py"], {resource.RLIMIT_FSIZE: 2_000})
    assert ran.stdout == "42 0.5 0\n" and "File too large" in ran.stderr


def test_an_interrupted_validation_resumes_from_its_finished_runs(tmp_path, monkeypatch):
    def validate(second, seed=1):
        backends = {"first": "gibbs", "second": second}
        return ogive.validate(movie_model(), ogive.movies(), backends, seed=seed, budget=UNLIMITED)

    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setenv("OGIVE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(model_runs, "_WORTH_KEEPING", 0)
    with pytest.raises(KeyboardInterrupt):
        validate(interrupted)
    [kept] = tmp_path.rglob("*.npz")
    with np.load(kept) as first:
        seconds = float(first["seconds"])  # No second run would take exactly as long.
    assert validate("gibbs", seed=2).fits["first"].draws.seconds != seconds and kept.exists()
    resumed = validate("gibbs")
    assert resumed.verdict == "agree" and resumed.fits["first"].draws.seconds == seconds
    assert not list(tmp_path.rglob("*.npz"))


def test_a_hung_backend_does_not_stop_a_grid(tmp_path, monkeypatch):
    monkeypatch.setenv("OGIVE_CACHE", str(tmp_path / "cache"))
    models = {"slope": ogive.Model("y ~ x"), "none": ogive.Model("y ~ 1")}

    def limited_if_hung(*arguments, label, timeout, **options):
        timeout = timeout if label == "hung" else HANG_SECONDS
        return run_tasks(*arguments, label=label, timeout=timeout, **options)

    monkeypatch.setattr("ogive.comparisons.models.grid.run_tasks", limited_if_hung)
    backends = {"hung": lambda *_: time.sleep(HANG_SECONDS), "gibbs": "gibbs"}
    grid = ogive.compare_grid(models, survey(), backends, timeout=2)
    assert set(grid.scores) == {("slope", "gibbs"), ("none", "gibbs")}
    assert "No fit has finished in 2 s" in grid.failures["slope", "hung"]


def test_the_draws_and_their_summary_are_the_same_on_one_core():
    survey(rows=20_000, raters=300).to_csv("survey.csv", index=False)
    words = ["fit", "survey.csv", "y ~ x + (1 | rater)", "--draws=150", "--seed=1", "--json"]
    alone = run(after("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])", [*OGIVE, *words]))
    assert '"ess_bulk"' in alone.stdout and alone.stdout == run([*OGIVE, *words]).stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["fit", "huge.csv", "y ~ x"], "the limit is 2,000 MB"),
        (["fit", "many.csv", "y ~ 1"], "10,000"),
        (["fit", "survey.csv", "y ~ " + "(" * 5_000 + "x" + ")" * 5_000], "20"),
        (["fit", "survey.csv", "y ~ " + "*".join(f"x{at}" for at in range(40))], "1,000"),
        (["fit", *SLOPE, "--chains", "1000000", "--draws", "4"], "1,000 chains"),
        (["fit", *STARS, "--draws", "1500000"], "need 3.6 GB, and the limit here is 2.0 GB"),
        (["validate", *STARS, "--draws", "1000000000"], "ask for fewer draws"),
        (["benchmark", *STARS, "--draws", "1000000000"], "ask for fewer draws"),
    ],
)
def test_past_a_limit_the_refusal_needs_little_memory_or_time(words, message, monkeypatch):
    with open("huge.csv", "wb") as sparse:
        sparse.truncate(limits.FILE_BYTES + 10**6)
    pd.DataFrame({"y": range(limits.CATEGORIES + 1)}).to_csv("many.csv", index=False)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # Each thread reserves address space.
    ran = run([*OGIVE, *words], {resource.RLIMIT_AS: 4 * 10**9, resource.RLIMIT_CPU: 20})
    assert (ran.returncode, ran.stdout, ran.stderr.count("\n")) == (2, "", 1), ran.stderr
    assert message in ran.stderr
