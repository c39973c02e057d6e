"""Work in threads leaves the process's settings as they were, and silences no other thread."""

import os
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import matplotlib
import pytest
from numba.core import event
from threadpoolctl import threadpool_info, threadpool_limits

import ogive
from ogive._runtime.compiling import timed_compilation
from ogive._runtime.process_state import ignoring_warnings, one_blas_thread
from ogive.drawing.style import quiet_glyphs
from ogive.report.page import _svg_settings
from ogive.stan.runs import _quiet


def two_blas_threads():
    """From a thread that ends, since threadpoolctl heeds only the first that set a limit."""
    with ThreadPoolExecutor(1) as thread:
        thread.submit(threadpool_limits, 2, "blas").result()


def state():
    return {
        "filters": list(warnings.filters),
        "blas": [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"],
        "svg": [matplotlib.rcParams[key] for key in ("svg.fonttype", "svg.hashsalt")],
        "listeners": list(event._registered["numba:compiler_lock"]),
        "stan": os.environ.get("STAN_NUM_THREADS"),
    }


@contextmanager
def as_stan_runs():
    with _quiet:
        os.environ["STAN_NUM_THREADS"] = "7"
        yield


@contextmanager
def inside(context):
    """Holds another thread inside `context()`, and gives a function that lets it leave."""
    entered, leave = threading.Event(), threading.Event()

    def stay():
        with context():
            entered.set()
            leave.wait()

    def release():
        leave.set()
        staying.result()

    with ThreadPoolExecutor(1) as thread:
        staying = thread.submit(stay)
        staying.add_done_callback(lambda _: entered.set())
        entered.wait()
        try:
            yield release
        finally:
            release()


def overlapped(context):
    """The state before two threads overlap, when the first has left, and when both have."""
    two_blas_threads()
    with matplotlib.rc_context(), warnings.catch_warnings():
        before = state()
        with inside(context) as release_first, inside(context):
            release_first()
            between = state()
        return before, between, state()


@pytest.mark.parametrize(
    "context",
    [
        one_blas_thread,
        lambda: _svg_settings,
        ignoring_warnings,
        quiet_glyphs,
        timed_compilation,
        as_stan_runs,
    ],
)
def test_a_change_lasts_until_the_last_thread_leaves_and_no_longer(context):
    before, between, after = overlapped(context)
    assert between != before and after == before


@pytest.mark.parametrize(
    "context",
    [
        lambda: matplotlib.rc_context({"svg.hashsalt": "changed"}),
        lambda: warnings.catch_warnings(action="ignore"),
    ],
)
def test_saving_and_restoring_fails_that_check(context):
    before, _, after = overlapped(context)
    assert after != before


def test_only_the_thread_that_asked_is_silenced_and_the_others_keep_their_filters():
    with warnings.catch_warnings(record=True, action="always") as caught:
        with inside(ignoring_warnings):
            warnings.warn("heard", ogive.ConvergenceWarning, stacklevel=1)
            warnings.filterwarnings("ignore", "mine")
        with ignoring_warnings("hushed"):
            for text in "hushed", "mine", "other":
                warnings.warn(text, stacklevel=1)
    assert [str(one.message) for one in caught] == ["heard", "other"]


FITS_IN_THREADS = """
import warnings
from concurrent.futures import ThreadPoolExecutor, wait
import ogive
from test_process_state import state, two_blas_threads

table = ogive.movies().head(3)
named = ogive.proportional_odds, ogive.heteroscedastic_probit
models = {make.__name__: make("counts(n1:n5)", "Descrip") for make in named}
model = models["proportional_odds"]
short = ogive.fit(model, table, draws=10, seed=1)
ogive.compare_grid(models, table, executor=ThreadPoolExecutor(1))  # SciPy's imports add filters.
two_blas_threads()
warnings.simplefilter("error", ogive.ConvergenceWarning)
before, silenced = state(), 0
with ThreadPoolExecutor(2) as pool, ThreadPoolExecutor(3) as callers:
    work = [callers.submit(ogive.compare_grid, models, table, ["pymc"], executor=pool, refits=0)]
    work += [callers.submit(ogive.fit, model, table, seed=seed) for seed in range(6)]
    while wait(work, 0.2).not_done:
        try:
            short.warn_if_unconverged()
            silenced += 1
        except ogive.ConvergenceWarning:
            pass
assert not [each.result() for each in work][0].failures
assert not silenced and state() == before, (silenced, before, state())
import pytensor
assert pytensor.config.floatX == "float32"
"""


@pytest.mark.slow
def test_fits_in_threads_from_the_first_import_of_pymc():
    flags = f"{os.environ.get('PYTENSOR_FLAGS', '')},floatX=float32"
    settings = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTENSOR_FLAGS": flags}
    command = [sys.executable, "-c", FITS_IN_THREADS]
    ran = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
