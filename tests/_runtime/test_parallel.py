import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import metropolis
import numpy as np
import psutil
import pytest
from clock import HANG_SECONDS, until
from distributed import LocalCluster

import ogive
from ogive._runtime import machine, parallel, resuming
from ogive._runtime.fingerprints import fingerprint
from ogive._runtime.parallel import cluster, run_tasks
from ogive._runtime.resuming import Store

# No `__main__` guard. Tasks from the fourth on wait until the file "go" exists.
SCRIPT = """
import os, time
from ogive._runtime.parallel import run_tasks
from ogive._runtime.resuming import Store

def square(x):
    while x >= 3 and not os.path.exists("go"):
        time.sleep(0.05)
    with open("calls", "a") as file:
        print(x, file=file)
    return {"y": x * x}

with Store() as store:
    print([int(r["y"]) for r in run_tasks(square, [(x,) for x in range(6)], store=store)])
"""
# Its task has a child and a temporary file, and then never lets go of the interpreter.
HUNG = """
import os, subprocess, tempfile
from ogive._runtime.parallel import run_tasks
from ogive._runtime.resuming import Store

def hung():
    subprocess.Popen(["sleep", "3600"], start_new_session=True)
    print(tempfile.mkstemp()[1], flush=True)
    sum(range(10**15))

run_tasks(hung, [()], store=Store())
"""


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("OGIVE_CACHE", str(tmp_path / "cache"))


def ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def in_a_thread(function, tasks, store=None):
    with ThreadPoolExecutor(1) as executor:
        return run_tasks(function, tasks, executor=executor, store=Store(store))


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_leaves_no_child_and_resumes(tmp_path, sent):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "script.py"]
    with psutil.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as first:
        try:
            until(lambda: len(list(tmp_path.rglob("*.npz"))) == 3)
            children = first.children(recursive=True)
            first.send_signal(sent)
            until(lambda: all(map(ended, [first, *children])))
        finally:
            (tmp_path / "go").touch()
    assert children
    again = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert again.stdout == "[0, 1, 4, 9, 16, 25]\n"
    assert sorted((tmp_path / "calls").read_text().split()) == list("012345")
    assert not list(tmp_path.rglob("*.npz"))


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGINT])
def test_a_hung_task_leaves_no_process_or_file(tmp_path, sent):
    (scratch := tmp_path / "scratch").mkdir()
    environment = os.environ | {"TMPDIR": str(scratch)}
    command = [sys.executable, "-c", HUNG]
    with psutil.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as script:
        assert script.stderr.readline().startswith(str(scratch))
        children = script.children(recursive=True)
        script.send_signal(sent)
        script.communicate(timeout=HANG_SECONDS)
    until(lambda: all(map(ended, children)))
    assert children and not list(scratch.iterdir())


def test_the_processes_last_across_tasks_and_end_with_the_run(monkeypatch):
    monkeypatch.setattr(parallel, "cores", lambda: 2)
    before = set(psutil.Process().children())
    results = run_tasks(lambda _: {"pid": os.getpid()}, [(x,) for x in range(8)], store=Store())
    pids = {int(result["pid"]) for result in results}
    assert len(pids) <= 2 and os.getpid() not in pids
    assert set(psutil.Process().children()) <= before


@pytest.mark.parametrize(("quota", "cores"), [("max 100000", 8), ("150000 100000", 2)])
def test_a_containers_quota_limits_the_cores(quota, cores, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(machine.Path, "read_text", lambda _: quota)
    assert machine.cores() == cores


def test_an_error_in_another_process_keeps_its_type_and_traceback():
    class Awkward(Exception):
        def __init__(self, first, second):  # It pickles, but cannot be loaded.
            super().__init__(first + second)

    def awkward():
        raise Awkward("no ", "luck")

    with pytest.raises(ZeroDivisionError) as raised:
        run_tasks(lambda x: {"y": 1 / x}, [(0,)], store=Store())
    assert "in <lambda>" in raised.value.__notes__[0]
    with pytest.raises(ogive.BackendError, match="Awkward: no luck"):
        run_tasks(awkward, [()], store=Store())


def test_a_store_is_kept_and_only_a_damaged_result_is_recomputed(tmp_path, monkeypatch):
    def unrepeatable(x):
        return {"token": os.urandom(8).hex(), "x": np.arange(x)}

    def tokens():
        results = in_a_thread(unrepeatable, [(x,) for x in range(4)], store=tmp_path)
        assert [len(result["x"]) for result in results] == [0, 1, 2, 3]
        return {str(result["token"]) for result in results}

    first = tokens()
    assert tokens() == first
    damaged = next(tmp_path.rglob("*.npz"))
    damaged.write_bytes(damaged.read_bytes()[:-30])
    assert len(tokens() & first) == 3
    monkeypatch.setattr(resuming, "own_code", lambda: "another version")
    assert not tokens() & first


def test_a_fingerprint_follows_code_closures_globals_and_data():
    def defined(source):
        scope = {"__name__": "__main__"}
        exec(source, scope)
        return fingerprint(scope["f"])

    def closure(k):
        return lambda: k

    source = "k = 1\ndef helper(x): return x + k\ndef f(x, y=2): return helper(x) * 3"
    edits = [("k = 1", "k = 4"), ("x + k", "x - k"), ("y=2", "y=5"), ("* 3", "* 6")]
    assert defined(source) == defined(f"unused = 0\n{source}")
    assert len({defined(source), *(defined(source.replace(*edit)) for edit in edits)}) == 5
    assert len({fingerprint(closure(k)) for k in (1, 1, 1.0, "1")}) == 3
    assert len({fingerprint(metropolis.Metropolis(bug)) for bug in (None, None, "other")}) == 2
    tables = metropolis.table(), metropolis.table(), metropolis.table().assign(n1=9)
    assert len({fingerprint(ogive.lower(metropolis.model(), table)) for table in tables}) == 2


def test_failures_are_named():
    class Unloadable:
        def __reduce__(self):
            return int, ("no number",)

    lock = threading.Lock()
    with pytest.raises(ZeroDivisionError):
        in_a_thread(lambda x: {"y": 1 / x}, [(1,), (0,)])
    with pytest.raises(ogive.BackendError, match="worker crashed"):
        run_tasks(lambda: os._exit(1), [()], store=Store())
    with pytest.raises(ogive.BackendError, match="cannot load the work"):
        run_tasks(dict, [(Unloadable(),)], store=Store())
    with pytest.raises(ogive.BackendError, match="cannot be sent"):
        run_tasks(lambda: {"y": lock.locked()}, [()], store=Store())


def test_a_hang_with_many_tasks_waiting_is_the_only_error(capfd, caplog):
    with pytest.raises(ogive.BackendError, match="No fit has finished"):
        run_tasks(time.sleep, [(HANG_SECONDS,)] * 500, store=Store(), timeout=1)
    assert not capfd.readouterr().err and not caplog.records


def test_a_client_that_has_closed_is_explained():
    layout = {"n_workers": 0, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**layout) as empty, empty.get_client() as client:
        executor = client.get_executor()
    with pytest.raises(ogive.BackendError, match="cut off"):
        run_tasks(dict, [()], executor=executor, store=Store())


def test_a_cluster_that_cannot_be_had_is_explained(monkeypatch):
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(ogive.OgiveError, match="Cannot reach"), cluster(address):
            pass
        monkeypatch.setitem(sys.modules, "distributed", None)
        with pytest.raises(ogive.OgiveError, match="`dask` extra"), cluster(address):
            pass


@pytest.mark.slow
def test_a_dask_cluster_that_loses_a_worker_gets_the_local_result(tmp_path):
    def mortal(design, settings):
        """Once some runs have finished, the first worker to notice dies in mid-task."""
        if len(list((tmp_path / "store").rglob("*.npz"))) >= 4:
            try:
                with (tmp_path / "victim").open("x") as file:
                    file.write(str(os.getpid()))
            except FileExistsError:
                pass
            else:
                os.kill(os.getpid(), signal.SIGKILL)
        return metropolis.Metropolis()(design, settings)

    def calibrate(**options):
        return ogive.calibrate(
            metropolis.model(), metropolis.table(), mortal, runs=40, seed=1, **options
        )

    local = calibrate()
    with ThreadPoolExecutor(3) as threads:
        threaded = calibrate(executor=threads)
    layout = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with LocalCluster(**layout, dashboard_address="127.0.0.1:0") as workers:
        pids = [worker.pid for worker in workers.workers.values()]
        with cluster(workers.scheduler_address) as executor:
            remote = calibrate(executor=executor, store=tmp_path / "store")
    assert int((tmp_path / "victim").read_text()) in pids
    assert len(local.ranks) == 40
    for other in threaded, remote:
        assert other.ranks.equals(local.ranks) and other.runs.equals(local.runs)
