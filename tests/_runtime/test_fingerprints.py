"""A fingerprint follows the modules that a function imports, wherever it imports them."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from ogive._runtime.fingerprints import fingerprint
from ogive._runtime.parallel import run_tasks
from ogive._runtime.resuming import Store

FILES = {
    "kit/__init__.py": "",
    "kit/steps.py": "SIZE = 1\n\ndef step():\n    return SIZE\n",
    "kit/near.py": "def step():\n    from . import steps\n    return steps.step()\n",
    "kit/eager.py": "from .steps import step\n",
    "kit/unused.py": "SIZE = 1\n",
}
BODIES = [
    "import kit.steps; return kit.steps.step()",
    "import kit.steps as own; return own.step()",
    "from kit import steps; return steps.step()",
    "from kit.steps import SIZE; return SIZE",
    "from kit.near import step; return step()",
    "from kit.eager import step; return step()",
    "return (lambda: __import__('kit.steps').steps.step())()",
    "import importlib; return importlib.import_module('kit.steps').step()",
]


@pytest.fixture
def kit(tmp_path, monkeypatch):
    """Writes a package, and gives a function that edits one of its modules."""
    (tmp_path / "kit").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)

    def edit(name):
        path = tmp_path / "kit" / f"{name}.py"
        path.write_text(path.read_text().replace("SIZE = 1", "SIZE = 22"))

    yield edit
    forget_kit()


def forget_kit():
    for name in [name for name in sys.modules if name.partition(".")[0] == "kit"]:
        del sys.modules[name]


def defined(body):
    scope = {"__name__": "__main__"}
    exec(f"def f():\n    {body}", scope)
    return scope["f"]


@pytest.mark.parametrize("body", BODIES)
def test_an_edit_counts_before_and_after_the_module_is_loaded_again(kit, body):
    function = defined(body)
    first = fingerprint(function)
    kit("unused")
    assert function() == 1 and fingerprint(function) == first
    kit("steps")
    stale = fingerprint(function)  # This process still runs the old code, and a new one would not.
    forget_kit()
    assert function() == 22 and len({first, stale, fingerprint(function)}) == 3


def test_an_edit_on_disk_counts_for_a_function_that_is_sent_by_name(kit):
    from kit.eager import step

    before = fingerprint(step)
    kit("steps")
    assert fingerprint(step) != before


def test_another_process_has_the_same_fingerprints(kit):
    bodies = [*BODIES, "import tabnanny, pytest, not_installed; from scipy.io import wavfile"]
    script = f"""
from ogive._runtime.fingerprints import fingerprint
for body in {bodies!r}:
    exec("def f():\\n    " + body)
    print(fingerprint(f))
"""
    settings = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    there = subprocess.check_output([sys.executable, "-c", script], env=settings, text=True)
    assert there.split() == [fingerprint(defined(body)) for body in bodies]


def test_a_module_that_is_found_only_as_the_function_runs_is_never_trusted():
    function = defined("import sys; sys.path.append('elsewhere'); import not_installed")
    assert fingerprint(function) != fingerprint(function)


def test_a_store_is_reused_until_the_imported_module_changes(kit, tmp_path):
    function = defined("import os, kit.steps; return {'y': kit.steps.SIZE, 'run': os.urandom(8)}")

    def result():
        forget_kit()
        with ThreadPoolExecutor(1) as thread:
            [found] = run_tasks(function, [()], executor=thread, store=Store(tmp_path / "store"))
        return int(found["y"]), found["run"].item()

    assert result() == result()
    kit("steps")
    assert result()[0] == 22
