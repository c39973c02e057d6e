import ctypes
import json
import os
import signal
import subprocess
import sys
import time
from functools import cache

import numpy as np
import psutil
import pytest
from clock import HANG_SECONDS, UNLIMITED, until
from tables import histograms, movie_model

import ogive
from ogive._runtime.isolation import Worker
from ogive.comparisons.samplers.timing import Benchmark

MODEL = movie_model()
TABLE = histograms((4, 6, 9, 7, 4), (2, 3, 5, 9, 11))
HEEDS_CTRL_C = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
HUNG = """
import os, subprocess, sys
import pandas as pd, ogive

def hung(design, settings):
    child = subprocess.Popen(["sleep", "3600"], start_new_session=True)
    print(os.getpid(), child.pid, flush=True)
    sum(range(10**15))  # Never lets go of the interpreter.

ogive.validate(ogive.Model("y ~ 1"), pd.DataFrame({"y": [1, 2, 2]}), [hung], isolate=True)
"""


@cache
def pool():
    """Nearly independent draws, with which a sampler needs nothing compiled."""
    return ogive.fit(MODEL, TABLE, draws=20_000, seed=1).canonical


def sampler(shift=0.0, seconds=0.0):
    values = pool() + shift * pool().std(axis=0)

    def sample(design, settings):
        time.sleep(seconds)
        shape = settings.chains, settings.draws
        return values[np.random.default_rng(settings.seed).integers(len(values), size=shape)]

    return sample


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_the_fastest_is_not_recommended_if_it_is_wrong():
    slow, before = sampler(seconds=0.3), set(psutil.Process().children())
    backends = {"wrong": sampler(shift=0.5), "gibbs": "gibbs", "slow": lambda *job: slow(*job)}
    found = ogive.benchmark(MODEL, TABLE, backends, draws=2000, seed=1, budget=UNLIMITED)
    table = found.table
    assert table["validated"].to_dict() == {"wrong": False, "gibbs": True, "slow": True}
    rates = table.filter(like="per_second").min(axis=1)
    assert found.recommended == rates[1:].idxmax() and "not considered: 'wrong'" in str(found)
    assert (table["peak_mb"] > 30).all() and (table["compile_seconds"] >= 0).all()
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["recommended"]
    assert set(psutil.Process().children()) <= before


@pytest.mark.parametrize(
    "backends",
    [
        lambda: ["gibbs"],
        lambda: {"right": sampler(), "wrong": sampler(0.5)},
        lambda: {"gibbs": "gibbs", "wrong": sampler(0.5), "also wrong": sampler(0.5)},
    ],
)
def test_if_nothing_is_validated_nothing_is_recommended(backends):
    found = Benchmark(ogive.validate(MODEL, TABLE, backends(), seed=1, budget=UNLIMITED))
    assert found.recommended is None and "none was validated" in str(found)


def test_a_crash_is_reported_with_its_cause_while_the_others_finish():
    backends = {"crash": lambda *_: ctypes.string_at(0), "error": lambda *_: 1 / 0}
    found = ogive.validate(
        MODEL, TABLE, backends | {"fine": sampler()}, isolate=True, seed=1, budget=UNLIMITED
    )
    assert found.verdict == "inconclusive" and list(found.fits) == ["fine"]
    assert "'crash' could not run: Its process crashed (Segmentation fault)" in found.reasons[0]
    assert "ZeroDivisionError" in found.reasons[1]


def test_a_hang_is_stopped():
    hung = {"hung": lambda *_: time.sleep(HANG_SECONDS)}
    assert "stopped after 1 s" in str(ogive.validate(MODEL, TABLE, hung, isolate=True, timeout=1))


def test_a_worker_keeps_its_state_and_counts_its_children():
    class Holder:
        def start(self):
            code = "x = b'x' * 200_000_000; print(flush=True); input()"
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self.child = subprocess.Popen([sys.executable, "-c", code], **pipes)
            self.child.stdout.readline()

        def pids(self):
            return os.getpid(), self.child.pid

    worker = Worker(Holder)
    try:
        worker.call("start", limit=HANG_SECONDS)
        pids = worker.call("pids", limit=HANG_SECONDS)
        assert worker.peak_bytes > 200e6 > psutil.Process(pids[0]).memory_info().rss
    finally:
        worker.close()
    until(lambda: not any(map(alive, pids)))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_child_outlives_a_script_that_has_no_main_guard(ending, tmp_path):
    (tmp_path / "script.py").write_text(f"{HEEDS_CTRL_C}\n{HUNG}")
    with subprocess.Popen(
        [sys.executable, tmp_path / "script.py"],
        stderr=subprocess.PIPE,
    ) as script:
        pids = [int(word) for word in script.stderr.readline().split()]
        assert len(pids) == 2 and all(map(alive, pids))
        script.send_signal(ending)
        script.communicate(timeout=HANG_SECONDS)  # Ends once every process has let go of stderr.
    until(lambda: not any(map(alive, pids)))
